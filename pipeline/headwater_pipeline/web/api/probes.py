"""What Prometheus and an orchestrator ask."""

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
    """Ready means that input is taken. A store that is away is only mentioned, since input does not need it."""
    if problem := services(request).ingest.problem():
        return Json({"status": "not ready", "error": problem}, 503, {"Retry-After": "2"})
    try:
        services(request).store.query("SELECT 1")
    except StoreError:
        return Json({"status": "ready", "store": "unreachable"})
    return Json({"status": "ready", "store": "ok"})


routes = [Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)]
