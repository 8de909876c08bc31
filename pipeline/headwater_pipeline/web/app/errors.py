"""What a request that cannot be answered gets."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import StoreError
from headwater_pipeline.web import pages
from headwater_pipeline.web.replies import Json

log = logging.getLogger(__name__)

EXPECTED = (HTTPException, NotFound, BadQuery, Unavailable, StoreError, ClientDisconnect)


def explain(request: Request, error: Exception) -> Response:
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
