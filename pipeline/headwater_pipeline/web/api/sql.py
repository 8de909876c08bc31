"""Read-only SQL. It is a GET, so that the read token is enough."""

from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.queries.sql import DEFAULT_ROWS, MAX_ROWS, Busy, run_sql
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services


def sql(request: Request) -> Json:
    limit = integer_parameter(request, "limit", DEFAULT_ROWS, most=MAX_ROWS)
    try:
        return Json(run_sql(services(request).store, request.query_params.get("q", ""), limit))
    except Busy as error:
        raise Unavailable(str(error), status=429) from None


routes = [Route("/api/sql", sql)]
