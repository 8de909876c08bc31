"""Exact totals, and cost by any label."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.costs import DEFAULT_LIMIT, DIMENSIONS, get_costs
from headwater_pipeline.queries.totals import stored_totals
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services


async def totals(request: Request) -> Json:
    await services(request).ingest.settle()
    project = request.query_params.get("project") or None
    return Json(await run_in_threadpool(stored_totals, services(request).store, project))


async def costs(request: Request) -> Json:
    asked, limit = request.query_params, integer_parameter(request, "limit", DEFAULT_LIMIT, most=100_000)
    only = {name: asked[name] for name in DIMENSIONS if asked.get(name)}
    scope = (asked.get("by") or "model", asked.get("project") or None, asked.get("range") or None)
    await services(request).ingest.settle()
    return Json(await run_in_threadpool(get_costs, services(request).store, *scope, only, limit))


routes = [Route("/api/totals", totals), Route("/api/costs", costs)]
