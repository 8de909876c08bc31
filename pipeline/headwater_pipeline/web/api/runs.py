"""Runs, their recordings and their rates, and the conversations and users that they belong to."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.queries.conversations import RUNS_A_PAGE, get_conversation, get_user
from headwater_pipeline.queries.rates import Scope, agent_rates, handoff_rates, run_rates, trend
from headwater_pipeline.queries.recordings import find_recording
from headwater_pipeline.queries.runs import MAX_EVENTS, get_run, list_runs
from headwater_pipeline.queries.scope import parse_range, require_project, start_of_range
from headwater_pipeline.queries.search import search
from headwater_pipeline.queries.transcripts import CALLS_A_PAGE, get_transcripts
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.event import LABELS


def _scope(request: Request) -> Scope:
    """Raises NotFound for an unknown project and BadQuery for a bad range."""
    asked = request.query_params
    project = asked.get("project") or None
    require_project(services(request).store, project)
    since = start_of_range(asked.get("range"))
    return Scope(project, since, asked.get("task_type") or None, asked.get("version") or None)


def _page(request: Request, default: int) -> tuple[int, int]:
    return integer_parameter(request, "limit", default, most=200), integer_parameter(request, "offset", 0)


def runs(request: Request) -> Json:
    asked, scope = request.query_params, _scope(request)
    limit = integer_parameter(request, "limit", 50, most=10_000)
    found = list_runs(
        services(request).store,
        scope.project,
        labels={name: asked.get(name) or None for name in LABELS},
        flag=asked.get("flag"),
        since=scope.since,
        outcome=asked.get("outcome") or None,
        agent=asked.get("agent") or None,
        code=asked.get("code") or None,
        search=asked.get("search") or None,
        limit=limit + 1,
        offset=integer_parameter(request, "offset", 0),
    )
    return Json({"runs": found[:limit], "more": len(found) > limit})


def run(request: Request) -> Json:
    events = integer_parameter(request, "events", MAX_EVENTS, most=100_000)
    return Json(get_run(services(request).store, request.path_params["id"], _scope(request).project, events))


def transcript(request: Request) -> Json:
    store, run_id = services(request).store, request.path_params["id"]
    project = get_run(store, run_id, _scope(request).project, texts=False).summary.project
    return Json(get_transcripts(store, project, [run_id], *_page(request, CALLS_A_PAGE))[run_id])


async def recording(request: Request) -> Response:
    await services(request).ingest.settle()
    store, project = services(request).store, request.query_params.get("project") or None
    data = await run_in_threadpool(lambda: find_recording(store, request.path_params["id"], project).to_bytes())
    return Response(data, media_type="application/json")


def conversation(request: Request) -> Json:
    store, project = services(request).store, _scope(request).project
    return Json(get_conversation(store, request.path_params["id"], project, *_page(request, RUNS_A_PAGE)))


def user(request: Request) -> Json:
    store, project = services(request).store, _scope(request).project
    return Json(get_user(store, request.path_params["id"], project, *_page(request, RUNS_A_PAGE)))


def matches(request: Request) -> Json:
    asked = request.query_params
    thorough = asked.get("thorough", "").lower() not in ("", "0", "false")
    found = search(services(request).store, asked.get("q", ""), asked.get("project") or None, thorough)
    return Json({"matches": [each._asdict() for each in found]})


def rates(request: Request) -> Json:
    store, scope, by = services(request).store, _scope(request), request.query_params.getlist("by")
    return Json(
        {
            "runs": run_rates(store, scope, by),
            "agents": agent_rates(store, scope, by),
            "handoffs": handoff_rates(store, scope, by),
        }
    )


def rates_over_time(request: Request) -> Json:
    step = parse_range(request.query_params.get("step") or None)
    return Json({"trend": trend(services(request).store, _scope(request), None if step is None else int(step))})


routes = [
    Route("/api/runs", runs),
    Route("/api/runs/{id:path}", run),
    Route("/api/transcripts/{id:path}", transcript),
    Route("/api/recordings/{id:path}", recording),
    Route("/api/conversations/{id:path}", conversation),
    Route("/api/users/{id:path}", user),
    Route("/api/search", matches),
    Route("/api/rates", rates),
    Route("/api/rates/trend", rates_over_time),
]
