"""Drift findings, the series behind them, changes, and versions side by side."""

import time
import uuid

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries import drift
from headwater_pipeline.queries.compare import compare_versions
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.event import Event

_MAX_REASON = 300


def findings(request: Request) -> Json:
    asked, store = request.query_params, services(request).store
    project, severity = asked.get("project") or None, asked.get("min_severity") or "info"
    found = drift.list_drift(store, project, asked.get("range") or None, severity)
    return Json({"findings": found, "series": drift.count_series(store, project)})


def finding(request: Request) -> Json:
    project = request.query_params.get("project") or None
    return Json(drift.get_drift(services(request).store, request.path_params["id"], project))


async def accept(request: Request) -> Json:
    project, reason = request.query_params.get("project") or None, request.query_params.get("reason")
    found = await run_in_threadpool(drift.get_drift, services(request).store, request.path_params["id"], project)
    if found.resolved_at:
        raise BadQuery(f"finding {found.id} is already resolved")
    event = Event(
        ts=round(time.time(), 6),
        type="accept",
        project=found.project,
        agent=found.agent or "headwater",
        event_id=uuid.uuid4().hex,
        id=found.id,
        reason=reason[:_MAX_REASON] if reason else None,
    )
    await services(request).ingest.events([event])
    return Json({"accepted": found.id}, status_code=202)


def series(request: Request) -> Json:
    store, project = services(request).store, drift.only_project(services(request).store, _project(request))
    if name := request.query_params.get("name"):
        points = integer_parameter(request, "points", 400)
        return Json(drift.get_series(store, project, name, _since(request), points=points))
    return Json({"series": drift.list_series(store, project)})


def changes(request: Request) -> Json:
    store, limit = services(request).store, integer_parameter(request, "limit", 500)
    require_project(store, _project(request))
    return Json({"changes": drift.list_changes(store, _project(request), _since(request), limit=limit)})


def compare(request: Request) -> Json:
    asked, store = request.query_params, services(request).store
    project = drift.only_project(store, _project(request))
    base, target, task_type = (asked.get(name) or None for name in ("base", "target", "task_type"))
    pairing, environment = asked.get("pairing") or "first", asked.get("environment") or None
    comparisons = compare_versions(store, project, base, target, pairing, task_type, environment)
    return Json({"project": project, "comparisons": comparisons})


def _project(request: Request) -> str | None:
    return request.query_params.get("project") or None


def _since(request: Request) -> float | None:
    seconds = parse_range(request.query_params.get("range") or None)
    return None if seconds is None else time.time() - seconds


routes = [
    Route("/api/drift", findings),
    Route("/api/drift/{id:path}/accept", accept, methods=["POST"]),
    Route("/api/drift/{id:path}", finding),
    Route("/api/series", series),
    Route("/api/changes", changes),
    Route("/api/compare", compare),
]
