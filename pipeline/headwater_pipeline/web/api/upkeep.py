"""Rejected input, and deletion."""

import time

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.metrics.pipeline import REJECTED
from headwater_pipeline.queries.erasure import delete_user
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.upkeep import delete_project, delete_rejected, delete_run, list_rejected
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.limits import MAX_REJECTED_BYTES
from headwater_schemas.record import Rejected

_REJECTED = msgspec.json.Decoder(Rejected)


def rejected(request: Request) -> Json:
    rows = list_rejected(
        services(request).store,
        request.query_params.get("project") or None,
        integer_parameter(request, "limit", 100, most=1000),
        integer_parameter(request, "offset", 0),
        integer_parameter(request, "length", 2000, most=MAX_REJECTED_BYTES),
    )
    return Json({"rejected": rows})


async def keep_rejected(request: Request) -> Json:
    """For `headwater send`, which has read the file itself and so knows each bad line's number and reason."""
    try:
        rows = _REJECTED.decode_lines(await read_body(request))
    except (ValueError, RecursionError) as error:
        raise BadQuery(f"the body is not rejected input: {error}") from None
    if not all(0 <= row.line < 2**32 and 0 <= row.size < 2**63 for row in rows):
        raise BadQuery("a line's number or size is out of range")
    for row in rows:
        row.arrived, row.raw = time.time(), row.raw[:MAX_REJECTED_BYTES]
    await services(request).ingest.records(rows)
    REJECTED.inc(len(rows))
    return Json({"kept": len(rows)}, 202)


def forget_rejected(request: Request) -> Json:
    ids = request.query_params.getlist("id")
    if not ids:
        raise BadQuery("give the id of each rejected input to delete, as ?id=")
    delete_rejected(services(request).store, ids)
    return Json({"deleted": ids})


async def forget(request: Request) -> Json:
    project, run_id, user_id = map(request.query_params.get, ("project", "run_id", "user_id"))
    # A mistyped `user_id` must not delete the whole project.
    if unknown := request.query_params.keys() - {"project", "run_id", "user_id"}:
        raise BadQuery(f"this takes project, and run_id or user_id, not {min(unknown)!r:.40}")
    await services(request).ingest.settle()
    store = services(request).store
    if user_id is not None and run_id is None:
        return Json(await run_in_threadpool(delete_user, store, project or None, user_id))
    if not project or user_id is not None:
        raise BadQuery("give ?project=, with ?run_id= to delete only that run; or ?user_id= to delete a user")
    if run_id is None:
        return Json({"tables": await run_in_threadpool(delete_project, store, project)})
    return Json({"tables": await run_in_threadpool(delete_run, store, project, run_id)})


routes = [
    Route("/api/rejected", rejected),
    Route("/api/rejected", forget_rejected, methods=["DELETE"]),
    Route("/api/rejected", keep_rejected, methods=["POST"]),
    Route("/api/rejected/dismiss", forget_rejected, methods=["POST"]),
    Route("/api/data", forget, methods=["DELETE"]),
]
