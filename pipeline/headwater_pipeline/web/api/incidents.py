"""Incidents, and what a person does about them. Each action is an event, which the incident stage applies."""

import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.queries import incidents as stored
from headwater_pipeline.queries.drift import only_project
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.scope import require_project, start_of_range
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.durations import parse_duration
from headwater_schemas.event import NO_AGENT, Event
from headwater_schemas.limits import MAX_NAME_LENGTH
from headwater_schemas.times import iso

# Windows are read back from their events, which are kept for 30 days.
MAX_QUIET_DAYS = 28
_DEFAULT_QUIET = "1h"

_Label = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] | None


class _Signed(msgspec.Struct):
    by: _Label = None
    note: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    length: str | None = msgspec.field(default=None, name="for")


class _Window(_Signed, forbid_unknown_fields=True):
    """A mistyped `service` must not silence the whole project."""

    service: _Label = None
    environment: _Label = None


Body = TypeVar("Body", bound=_Signed)


def incidents(request: Request) -> Json:
    asked, limit = request.query_params, integer_parameter(request, "limit", stored.DEFAULT_LIMIT, most=100_000)
    found = stored.list_incidents(
        services(request).store,
        asked.get("project") or None,
        state=asked.get("state") or "open",
        min_severity=asked.get("min_severity") or "warn",
        environment=asked.get("environment"),
        since=start_of_range(asked.get("range")),
        limit=limit + 1,
        offset=integer_parameter(request, "offset", 0),
    )
    return Json({"incidents": found[:limit], "more": len(found) > limit})


def incident(request: Request) -> Json:
    return Json(stored.get_incident(services(request).store, request.path_params["id"]))


def notifications(request: Request) -> Json:
    store, project = services(request).store, _project(request)
    counts = stored.count_notifications(store, project, start_of_range(request.query_params.get("range") or "30d"))
    raised = [
        {"incident": each.id, "project": each.project, "title": each.title, "threshold": each.raised_threshold}
        for each in stored.raised_thresholds(store, project)
    ]
    return Json(counts | {"raised_thresholds": raised})


def _triage(action: str) -> Callable[[Request], Awaitable[Json]]:
    async def act(request: Request) -> Json:
        body = await _read(request, _Signed)
        until = _end(request, body) if action == "snooze" else None
        found = await run_in_threadpool(stored.get_incident, services(request).store, request.path_params["id"])
        stored.check_action(found, action)
        await _send(request, body, project=found.project, id=found.id, action=action, deadline=until)
        return Json({"id": found.id, "action": action, "until": until and iso(until), "revision": found.revision}, 202)

    return act


async def windows(request: Request) -> Json:
    await services(request).ingest.settle()
    listed = await run_in_threadpool(lambda: stored.list_maintenance(services(request).store, _project(request)))
    return Json({"maintenance": listed})


async def begin_window(request: Request) -> Json:
    body, asked = await _read(request, _Window), request.query_params
    until, window_id = _end(request, body), uuid.uuid4().hex[:16]
    project = await run_in_threadpool(only_project, services(request).store, asked.get("project") or None)
    scope = {
        name: (asked.get(name) or getattr(body, name) or "").strip() or None for name in ("service", "environment")
    }
    if any(len(value or "") > MAX_NAME_LENGTH for value in scope.values()):
        raise BadQuery(f"a service or an environment has at most {MAX_NAME_LENGTH} characters")
    await _send(request, body, project=project, id=window_id, action="maintenance", deadline=until, **scope)
    return Json({"id": window_id, "project": project, "until": iso(until), **scope}, 202)


async def end_window(request: Request) -> Json:
    body, window_id = await _read(request, _Signed), request.path_params["id"]
    await services(request).ingest.settle()
    listed = await run_in_threadpool(stored.list_maintenance, services(request).store, None)
    if (window := next((each for each in listed if each["id"] == window_id), None)) is None:
        raise NotFound(f"no maintenance window in force has the id {window_id!r:.60}")
    scope = {name: window[name] for name in ("id", "project", "service", "environment")}
    # Well past, since the stage's clock runs behind this one.
    await _send(request, body, action="maintenance", deadline=time.time() - 86400, **scope)
    return Json({"id": window_id}, 202)


async def check_token(request: Request) -> Response:
    """Changes nothing. Whoever gets this far may write, which a page asks before it keeps a token."""
    return Response(status_code=204)


def _project(request: Request) -> str | None:
    project = request.query_params.get("project") or None
    require_project(services(request).store, project)
    return project


async def _read(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode((await read_body(request)).strip() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise BadQuery(f'the body must be JSON such as {{"by": "ana", "note": "..."}}: {error}') from None


def _end(request: Request, body: _Signed) -> float:
    try:
        seconds = parse_duration(request.query_params.get("for") or body.length or _DEFAULT_QUIET)
    except ValueError as error:
        raise BadQuery(f"for: {error}") from None
    if not 0 < seconds <= MAX_QUIET_DAYS * 86400:
        raise BadQuery(f"for must be from 1s to {MAX_QUIET_DAYS}d")
    return round(time.time() + seconds, 3)


async def _send(request: Request, body: _Signed, **fields: Any) -> None:
    by, note = ((text or "").strip() or None for text in (body.by, body.note))
    own: dict[str, Any] = {"ts": round(time.time(), 6), "event_id": uuid.uuid4().hex, "approver": by, "reason": note}
    await services(request).ingest.events([Event(type="triage", agent=NO_AGENT, **own, **fields)])


routes = [
    Route("/api/incidents", incidents),
    Route("/api/incidents/{id}", incident),
    *(
        Route(f"/api/incidents/{{id}}/{action.replace('_', '-')}", _triage(action), methods=["POST"])
        for action in ("ack", "snooze", "resolve", "false_alarm", "restore")
    ),
    Route("/api/notifications", notifications),
    Route("/api/maintenance", windows),
    Route("/api/maintenance", begin_window, methods=["POST"]),
    Route("/api/maintenance/{id}/end", end_window, methods=["POST"]),
    Route("/api/token", check_token, methods=["POST"]),
]
