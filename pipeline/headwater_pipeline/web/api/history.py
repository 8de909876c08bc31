"""Stored events out, for `headwater backtest`."""

import time

from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.history import Cursor, stored_events
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.times import parse_time


def get_history(request: Request) -> Json:
    """`next` holds the parameters to add for the next page. `until` is now, unless it is given."""
    asked = request.query_params
    try:
        since, until = parse_time(asked.get("since") or 0), parse_time(asked.get("until") or time.time())
    except ValueError as error:
        raise BadQuery(f"since and until must be times: {error}") from None
    after = Cursor(*(asked.get(f"after_{name}", "") for name in Cursor._fields))
    limit = integer_parameter(request, "limit", 5000, most=20_000)
    events, cursor = stored_events(services(request).store, asked.get("project") or None, since, until, after, limit)
    following = cursor and {f"after_{name}": value for name, value in cursor._asdict().items()}
    return Json({"events": events, "until": until, "next": following})


routes = [Route("/api/history", get_history)]
