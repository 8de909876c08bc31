"""Stored runs out, as OTLP/JSON with one request a line."""

from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.ingest.otlp.export import export_run
from headwater_pipeline.queries.export import stored_runs
from headwater_pipeline.web.replies import integer_parameter
from headwater_pipeline.web.services import services


def get_export(request: Request) -> Response:
    """A full page has a `Link` header that leads to the next."""
    asked = request.query_params
    limit = integer_parameter(request, "limit", 100, most=1000)
    after = (asked.get("after_project", ""), asked.get("after_run", ""))
    runs = stored_runs(
        services(request).store, asked.get("project"), asked.get("run_id"), asked.get("range"), after, limit
    )
    headers = {}
    if runs and len(runs) == limit:
        project, run_id = list(runs)[-1]
        following = urlencode({**asked, "after_project": project, "after_run": run_id})
        headers["Link"] = f'</api/export?{following}>; rel="next"'
    body = b"".join(line for events in runs.values() for line in export_run(events))
    return Response(body, headers=headers, media_type="application/x-ndjson")


routes = [Route("/api/export", get_export)]
