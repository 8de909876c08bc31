"""Assemble the routes, the pages and the middleware."""

import importlib
import logging
import pkgutil

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import StoreError
from headwater_pipeline.web import api, pages
from headwater_pipeline.web.guard import Access, Guard
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import Services
from headwater_pipeline.web.throttle import DEFAULT_BYTES_PER_SECOND, Throttle

log = logging.getLogger(__name__)

_EXPECTED = (HTTPException, NotFound, BadQuery, Unavailable, StoreError, ClientDisconnect)


def create_app(services: Services, access: Access, bytes_per_second: int = DEFAULT_BYTES_PER_SECOND) -> Starlette:
    routes: list[BaseRoute] = []
    for module in pkgutil.iter_modules(api.__path__):
        routes += importlib.import_module(f"{api.__name__}.{module.name}").routes
    app = Starlette(
        routes=[*routes, *pages.routes],
        middleware=[
            Middleware(
                CORSMiddleware, allow_origins=access.origins, allow_methods=["GET", "POST"], allow_headers=["*"]
            ),
            Middleware(Guard, access),
            Middleware(Throttle, bytes_per_second),
        ],
        exception_handlers=dict.fromkeys(_EXPECTED, _explain),
    )
    app.state.services = services
    app.state.needs_write_token = access.write_token is not None
    return app


def _explain(request: Request, error: Exception) -> Response:
    """JSON `{error}` for programs, and a page for a browser."""
    status, message, headers = 400, str(error), {}
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, NotFound):
        status = 404
    elif isinstance(error, Unavailable):
        status, headers = error.status, {"Retry-After": str(error.retry_after)}
    elif isinstance(error, StoreError) and error.unreachable:
        status, message, headers = 503, "ClickHouse cannot be reached; paging does not need it", {"Retry-After": "5"}
    elif isinstance(error, StoreError):
        log.error("A query for %r failed: %s", request.url.path, error)
        status, message = 500, "ClickHouse refused a query; the server's log has the cause"
    if request.url.path.startswith(("/api/", "/v1/")):
        return Json({"error": message}, status, headers)
    return pages.error_page(request, status, message)
