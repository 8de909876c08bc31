"""What needs attention."""

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.agents import agent_names, list_agents
from headwater_pipeline.queries.drift import list_changes
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.incidents import list_incidents, list_maintenance
from headwater_pipeline.queries.rates import Scope, run_rates, trend
from headwater_pipeline.queries.surroundings import count_open, last_active
from headwater_pipeline.queries.upkeep import list_rejected
from headwater_pipeline.web.pages.listing import Ranked, paged, ranked_open, up_to_now
from headwater_pipeline.web.pages.rendering import Page

_MAX_INCIDENTS = 500


def overview(request: Request) -> Response:
    page = Page(request)
    store, project = page.store, page.project
    if not page.projects:
        return page.render("welcome.html", rejected=list_rejected(store, limit=1))
    if page.spans_projects:
        return _every_project(page)
    scope = Scope(project, page.since("24h"))
    incidents = up_to_now(store, list_incidents(store, project, limit=_MAX_INCIDENTS))
    return page.render(
        "overview.html",
        incidents=incidents,
        windows=list_maintenance(store, project),
        counts=count_open(store)[project],
        last_active=last_active(store, project),
        ranked=ranked_open(store, project),
        agents=list_agents(store, project, limit=51),
        rates=next(iter(run_rates(store, scope)), None),
        trend=trend(store, scope, points=40),
        changes=list_changes(store, project, limit=5),
        rejected=list_rejected(store, project, limit=1),
    )


def findings(request: Request) -> Response:
    page = Page(request)
    state, code = page.asked("state") or "open", page.asked("code")
    project = page.project_or_all
    found = paged(
        request,
        lambda limit, offset: list_findings(
            page.store,
            project,
            state=state,
            min_severity=page.asked("severity") or "info",
            codes=[code] if code and code.strip() else [],
            agent_like=page.asked("agent"),
            order=page.asked("order") or ("severity" if state == "open" else "newest"),
            since=page.since("7d"),
            limit=limit,
            offset=offset,
        ),
    )
    ranked = [Ranked(each) for each in found.rows]
    return page.render("findings.html", project=project, found=found, ranked=ranked, state=state)


def _every_project(page: Page) -> Response:
    counts, incidents = count_open(page.store), list_incidents(page.store, limit=_MAX_INCIDENTS)
    return page.render(
        "projects.html",
        project=None,
        ordered=sorted(page.projects, key=lambda name: (-counts[name]["alert"], -counts[name]["warn"])),
        counts=counts,
        incidents=up_to_now(page.store, incidents),
        windows=list_maintenance(page.store, None),
        agents=agent_names(page.store, None, 21),
        ranked=ranked_open(page.store, None),
        rates={row["project"]: row for row in run_rates(page.store, Scope(since=page.since("24h")), ["project"])},
    )
