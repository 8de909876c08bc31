"""The incidents, one incident, and how often people were told. Notifications link here."""

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries import incidents as stored
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.runs import list_runs
from headwater_pipeline.queries.surroundings import changes_before
from headwater_pipeline.web.pages.listing import paged, ranked, up_to_now
from headwater_pipeline.web.pages.rendering import Page
from headwater_pipeline.web.services import services
from headwater_schemas.times import parse_time

_MAX_FINDINGS = 200


def incidents(request: Request) -> Response:
    page = Page(request)
    store, project, since = page.store, page.project_or_all, page.since("30d")
    state = page.asked("state") or "all"
    found = paged(
        request,
        lambda limit, offset: stored.list_incidents(
            store, project, state=state, since=since, limit=limit, offset=offset
        ),
    )
    return page.render(
        "incidents.html",
        project=project,
        found=found._replace(rows=up_to_now(store, found.rows)),
        counts=stored.count_notifications(store, project, since),
        raised=stored.raised_thresholds(store, project),
        windows=stored.list_maintenance(store, project),
    )


def incident(request: Request) -> Response:
    found = stored.get_incident(services(request).store, request.path_params["id"])
    page, examples = Page(request, found.project), found.evidence.example_runs
    agent = found.latest_cause.name if found.latest_cause.kind == "agent" else None
    findings = list_findings(page.store, found.project, state="all", ids=found.findings[:_MAX_FINDINGS])
    return page.render(
        "incident.html",
        incident=up_to_now(page.store, [found])[0],
        changes=changes_before(page.store, found.project, parse_time(found.opened_at), agent),
        actions=stored.possible_actions(found),
        ranked=ranked(sorted(findings, key=lambda each: found.findings.index(each.id))),
        runs={row["run_id"]: row for row in list_runs(page.store, found.project, ids=examples)} if examples else {},
    )
