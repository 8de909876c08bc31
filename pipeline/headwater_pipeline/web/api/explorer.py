"""Custom metrics, and the thresholds on them."""

import time
from typing import Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.drift import list_series
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.explorer import get_metric, list_thresholds
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.event import DEFAULT_PROJECT, Event
from headwater_schemas.thresholds import EVENT_ID_PREFIX, MAX_THRESHOLDS, Threshold, ThresholdName, describe_metric

Body = TypeVar("Body")


class _Named(msgspec.Struct):
    name: ThresholdName


def metric(request: Request) -> Json:
    asked, seconds = request.query_params, parse_range(request.query_params.get("range") or None)
    return Json(
        get_metric(
            services(request).store,
            _project(request),
            asked.get("series", ""),
            asked.get("per") or None,
            time.time() - seconds if seconds else None,
            integer_parameter(request, "points", 200),
        )
    )


def thresholds(request: Request) -> Json:
    return Json({"thresholds": list_thresholds(services(request).store, _project(request))})


async def save(request: Request) -> Json:
    threshold = _with_share_checked(await _read(request, Threshold), request.query_params.get("shares") == "percent")
    project = await run_in_threadpool(_check_new, request, threshold)
    return await _send(request, project, threshold.name, msgspec.to_builtins(threshold))


async def delete(request: Request) -> Json:
    name, project = (await _read(request, _Named)).name, await run_in_threadpool(_project, request)
    if name not in [each.name for each in await run_in_threadpool(list_thresholds, services(request).store, project)]:
        raise NotFound(f"project {project!r} has no saved metric {name!r}")
    return await _send(request, project, name, None)


def _project(request: Request) -> str:
    project = request.query_params.get("project") or DEFAULT_PROJECT
    require_project(services(request).store, project)
    return project


def _with_share_checked(threshold: Threshold, in_percent: bool) -> Threshold:
    """A limit that a share can never cross, or always does, is a mistake of unit."""
    if threshold.limit is None or describe_metric(threshold.series, threshold.per)[1] != "share":
        return threshold
    most = 100 if in_percent else 1
    if not 0 <= threshold.limit <= most:
        scale = "in percent, from 0 to 100" if in_percent else "from 0 to 1, so 90% is 0.9"
        raise BadQuery(f"the limit on a share is {scale}; {threshold.limit:g} is outside that")
    return msgspec.structs.replace(threshold, limit=threshold.limit / most)


def _check_new(request: Request, threshold: Threshold) -> str:
    """A limit on a mistyped series would never alert, so it is refused. Returns the project."""
    store, project = services(request).store, _project(request)
    known = {None, *(each["series"] for each in list_series(store, project))}
    if missing := [each for each in (threshold.series, threshold.per) if each not in known]:
        raise NotFound(f"project {project!r} has no series {missing[0]!r:.300}")
    if sum(each.name != threshold.name for each in list_thresholds(store, project)) >= MAX_THRESHOLDS:
        raise BadQuery(f"a project can have {MAX_THRESHOLDS} saved metrics: delete one first")
    return project


async def _read(request: Request, kind: type[Body]) -> Body:
    try:
        # A form sends its numbers as text.
        return msgspec.json.decode(await read_body(request), type=kind, strict=False)
    except (ValueError, RecursionError) as error:
        raise BadQuery(f"the body is not valid: {error}") from None


async def _send(request: Request, project: str, name: str, params: dict[str, Any] | None) -> Json:
    event = Event(
        ts=time.time(), agent="headwater", type="accept", project=project, id=EVENT_ID_PREFIX + name, params=params
    )
    await services(request).ingest.events([event])
    return Json({"name": name, "definition": params}, 202)


routes = [
    Route("/api/metric", metric),
    Route("/api/thresholds", thresholds),
    Route("/api/thresholds", save, methods=["POST"]),
    Route("/api/thresholds/delete", delete, methods=["POST"]),
]
