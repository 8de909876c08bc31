"""Findings and projects."""

from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.queries.findings import DEFAULT_LIMIT, get_finding, list_findings
from headwater_pipeline.queries.scope import list_projects
from headwater_pipeline.web.replies import Json, integer_parameter
from headwater_pipeline.web.services import services


def findings(request: Request) -> Json:
    asked = request.query_params
    limit = integer_parameter(request, "limit", DEFAULT_LIMIT, most=100_000)
    found = list_findings(
        services(request).store,
        asked.get("project") or None,
        state=asked.get("state") or "open",
        min_severity=asked.get("min_severity") or "info",
        codes=asked.getlist("code"),
        agent_like=asked.get("agent"),
        run_id=asked.get("run_id") or None,
        order=asked.get("order") or "severity",
        limit=limit + 1,
        offset=integer_parameter(request, "offset", 0),
    )
    return Json({"findings": found[:limit], "more": len(found) > limit})


def finding(request: Request) -> Json:
    return Json(get_finding(services(request).store, request.path_params["id"]))


def projects(request: Request) -> Json:
    return Json({"projects": list_projects(services(request).store)})


routes = [
    Route("/api/findings", findings),
    Route("/api/findings/{id}", finding),
    Route("/api/projects", projects),
]
