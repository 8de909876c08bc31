"""Runs and their rates."""

import time

from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.rates import Scope, agent_rates, handoff_rates, run_rates, trend
from headwater_pipeline.queries.runs import MAX_EVENTS, get_run, list_runs
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services


def _scope(request: Request) -> Scope:
    """Raises NotFound for an unknown project and BadQuery for a bad range."""
    asked = request.query_params
    project = asked.get("project") or None
    require_project(services(request).store, project)
    seconds = parse_range(asked.get("range") or None)
    since = None if seconds is None else time.time() - seconds
    return Scope(project, since, asked.get("task_type") or None, asked.get("version") or None)


def runs(request: Request) -> Json:
    asked, scope = request.query_params, _scope(request)
    limit = integer_parameter(request, "limit", 50, most=10_000)
    found = list_runs(
        services(request).store,
        scope.project,
        task_type=scope.task_type,
        version=scope.version,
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
    Route("/api/rates", rates),
    Route("/api/rates/trend", rates_over_time),
]
