"""The list of runs, and one run."""

from itertools import pairwise

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.agents import list_agents
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.rates import Scope, run_rates
from headwater_pipeline.queries.recordings import view_recording
from headwater_pipeline.queries.runs import OUTCOMES, get_run, list_runs
from headwater_pipeline.web.pages.drawing.graphs import Drawing, draw_graph
from headwater_pipeline.web.pages.drawing.timeline import describe_event, draw_timeline, without_ticks
from headwater_pipeline.web.pages.listing import Ranked, paged
from headwater_pipeline.web.pages.rendering import Page
from headwater_pipeline.web.services import services
from headwater_schemas.run import RunSummary

_MAX_LINES = 500
_STORY = ("goal", "plan", "memory", "verification", "recovery", "approval", "checkpoint", "run_end")


def runs(request: Request) -> Response:
    page = Page(request)
    found = paged(
        request,
        lambda limit, offset: list_runs(
            page.store,
            page.project,
            task_type=page.asked("task_type"),
            version=page.asked("version"),
            outcome=page.asked("outcome"),
            agent=page.asked("agent"),
            code=page.asked("code"),
            search=page.asked("search"),
            since=page.since("all"),
            limit=limit,
            offset=offset,
        ),
    )
    groups = run_rates(page.store, Scope(page.project), ["task_type", "version"])
    options = {name: sorted({row[name] for row in groups} - {""}) for name in ("task_type", "version")}
    options["agent"] = sorted(row["agent"] for row in list_agents(page.store, page.project))
    return page.render("runs.html", found=found, options=options | {"outcome": OUTCOMES})


def run(request: Request) -> Response:
    if not (run_id := request.query_params.get("id")):
        raise BadQuery("name a run with ?id=")
    store = services(request).store
    detail = get_run(store, run_id, request.query_params.get("project") or None)
    summary = detail.summary
    told = without_ticks(detail.events)
    story = [event for event in told if event.type in _STORY or event.status == "error"]
    return Page(request, summary.project).render(
        "run.html",
        detail=detail,
        run=summary,
        ranked=[Ranked(each) for each in detail.findings],
        timeline=draw_timeline(detail),
        graph=_graph(summary),
        recording=view_recording(store, run_id, summary.project),
        story=[describe_event(event, summary.started_at) for event in story[:_MAX_LINES]],
        lines=[describe_event(event, summary.started_at) for event in told[:_MAX_LINES]],
    )


def _graph(run: RunSummary) -> list[Drawing]:
    edges = [(handoff.sender, handoff.receiver) for handoff in run.handoffs]
    critical = [run.graph[index].agent for index in run.critical_path]
    roles = dict.fromkeys(critical, ("info", "critical path"))
    roles |= {turn.agent: ("alert", "failed") for turn in run.graph if turn.failed}
    marked = {edge: "info" for edge in pairwise(critical) if edge in edges}
    return draw_graph(edges, roles, marked, run.route) if edges else []
