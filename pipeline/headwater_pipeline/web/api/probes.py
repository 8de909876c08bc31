"""What Prometheus and an orchestrator ask."""

import time

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.store import StoreError
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import services


def metrics(request: Request) -> Response:
    return Response(generate_latest(), headers={"content-type": CONTENT_TYPE_LATEST})


async def healthz(request: Request) -> Json:
    return Json({"status": "ok"})


def readyz(request: Request) -> Json:
    """Ready means that input is taken. A store in trouble is only mentioned, since input does not need it."""
    if problem := services(request).ingest.problem():
        return Json({"status": "not ready", "error": problem}, 503, {"Retry-After": "2"})
    try:
        services(request).store.query("SELECT 1")
    except StoreError:
        return Json({"status": "ready", "store": "unreachable"})
    return Json({"status": "ready", "store": "failing" if services(request).store.failing else "ok"})


def store_health(request: Request) -> Json:
    """For `headwater doctor`. `clock_ahead_s` is the store's clock less ours."""
    store = services(request).store
    [row] = store.query("SELECT version() AS version, toUnixTimestamp64Milli(now64()) AS now_ms")
    ahead = row["now_ms"] / 1000 - time.time()
    return Json({"version": row["version"], "clock_ahead_s": ahead, "failing": dict(store.failing)})


routes = [
    Route("/metrics", metrics),
    Route("/healthz", healthz),
    Route("/readyz", readyz),
    Route("/api/store", store_health),
]
