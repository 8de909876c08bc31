"""What is stored, out: runs as OTLP/JSON with one request a line, and events for `headwater backtest`."""

import time
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.ingest.otlp.export import export_run
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.export import stored_runs
from headwater_pipeline.queries.history import Cursor, stored_events
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.times import parse_time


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


def get_history(request: Request) -> Json:
    """`next` holds the parameters to add for the next page. `until` is now, unless it is given."""
    asked = request.query_params
    try:
        since, until = parse_time(asked.get("since") or 0), parse_time(asked.get("until") or time.time())
    except ValueError as error:
        raise BadQuery(f"since and until must be times: {error}") from None
    after = Cursor(*(asked.get(f"after_{name}", "") for name in Cursor._fields))
    limit = integer_parameter(request, "limit", 5000, most=20_000)
    events, cursor = stored_events(services(request).store, asked.get("project") or None, since, until, after, limit)
    following = cursor and {f"after_{name}": value for name, value in cursor._asdict().items()}
    return Json({"events": events, "until": until, "next": following})


routes = [Route("/api/export", get_export), Route("/api/history", get_history)]
