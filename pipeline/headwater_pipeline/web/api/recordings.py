"""A run's recording: as the file that a replay reads, and as a page."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.recordings import find_recording, view_recording
from headwater_pipeline.queries.runs import get_run
from headwater_pipeline.web.pages.rendering import Page
from headwater_pipeline.web.services import services


async def recording(request: Request) -> Response:
    await services(request).ingest.settle()
    store, project = services(request).store, request.query_params.get("project") or None
    data = await run_in_threadpool(lambda: find_recording(store, request.path_params["id"], project).to_bytes())
    return Response(data, media_type="application/json")


def decisions(request: Request) -> Response:
    if not (run_id := request.query_params.get("id")):
        raise BadQuery("name a run with ?id=")
    run = get_run(services(request).store, run_id, request.query_params.get("project") or None)
    page = Page(request, run.summary.project)
    if (view := view_recording(page.store, run_id, page.project)) is None:
        raise NotFound(f"run {run_id!r:.300} of project {page.project!r} was not recorded")
    return page.render("decisions.html", recording=view)


routes = [Route("/api/recordings/{id:path}", recording), Route("/decisions", decisions)]
