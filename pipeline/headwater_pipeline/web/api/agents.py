"""Each agent's live status."""

from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.agents import MAX_SERIES_SECONDS, agent_series, agents_since, get_agent
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services
from headwater_schemas.event import DEFAULT_PROJECT

DEFAULT_LIMIT = 2000


def agents(request: Request) -> Json:
    store, project = services(request).store, request.query_params.get("project") or None
    require_project(store, project)
    cursor, offset = integer_parameter(request, "cursor", 0, most=10**17), integer_parameter(request, "offset", 0)
    limit = integer_parameter(request, "limit", DEFAULT_LIMIT, most=10_000)
    return Json(agents_since(store, cursor, project, limit=limit, offset=offset))


def series(request: Request) -> Json:
    store, asked = services(request).store, request.query_params
    project, agent = asked.get("project") or DEFAULT_PROJECT, asked.get("agent")
    if not agent:
        raise BadQuery("give ?agent=NAME")
    seconds = integer_parameter(request, "seconds", 300, most=MAX_SERIES_SECONDS)
    return Json({"agent": get_agent(store, project, agent), "series": agent_series(store, project, agent, seconds)})


routes = [Route("/api/agents", agents), Route("/api/agents/series", series)]
