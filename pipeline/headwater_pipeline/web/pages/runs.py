"""The list of runs, and one run."""

from dataclasses import replace
from itertools import pairwise

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.agents import agent_names
from headwater_pipeline.queries.errors import NotFound
from headwater_pipeline.queries.incidents import incidents_holding
from headwater_pipeline.queries.rates import Scope, run_rates
from headwater_pipeline.queries.recordings import MAX_LISTED, view_recording
from headwater_pipeline.queries.runs import OUTCOMES, get_run, last_failures, list_runs
from headwater_pipeline.queries.transcripts import CALLS_A_PAGE, get_transcripts
from headwater_pipeline.web.pages.drawing.graphs import Drawing, draw_graph
from headwater_pipeline.web.pages.drawing.timeline import describe_event, draw_timeline, without_ticks
from headwater_pipeline.web.pages.listing import Paged, Ranked, page_number, paged
from headwater_pipeline.web.pages.rendering import Page, asked_id
from headwater_pipeline.web.services import services
from headwater_processors.runs.labels import error_text
from headwater_schemas.event import LABELS, Event
from headwater_schemas.run import RunSummary

_MAX_LINES, _MAX_FAILURES = 500, 100
_STORY = ("goal", "plan", "memory", "verification", "recovery", "approval", "checkpoint", "run_end")


def runs(request: Request) -> Response:
    page = Page(request)
    labels = {name: value for name in LABELS if (value := page.asked(name))}
    found = paged(
        request,
        lambda limit, offset: list_runs(
            page.store,
            page.project,
            labels=labels,
            flag=page.asked("flag"),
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
    options["agent"] = agent_names(page.store, page.project)[page.project]
    only = {name: value for name, value in labels.items() if name not in options}
    return page.render("runs.html", found=found, only=only, options=options | {"outcome": OUTCOMES})


def run(request: Request) -> Response:
    store, run_id, number = services(request).store, asked_id(request, "run"), page_number(request)
    detail = get_run(store, run_id, request.query_params.get("project") or None, texts=False)
    summary, project = detail.summary, detail.summary.project
    # What went wrong is often at the end, past the events that were read.
    failures = last_failures(store, project, run_id, _MAX_FAILURES) if detail.more_events else []
    told = without_ticks(detail.events)
    story = [event for event in told if event.type in _STORY or event.status == "error" or event.flags]
    story = _joined(story[: _MAX_LINES - _MAX_FAILURES], story[-_MAX_FAILURES:], failures)
    said = get_transcripts(store, project, [run_id], offset=(number - 1) * CALLS_A_PAGE)[run_id]
    return Page(request, project).render(
        "run.html",
        detail=detail,
        run=summary,
        failure=_failure(summary, story),
        incidents=incidents_holding(store, project, [each.id for each in detail.findings]),
        ranked=[Ranked(each) for each in detail.findings],
        transcript=Paged(said.parts, number, said.more),
        timeline=draw_timeline(replace(detail, events=_joined(detail.events, failures))),
        graph=_graph(summary),
        recording=view_recording(store, run_id, project),
        decisions_a_page=MAX_LISTED,
        story=[describe_event(event, summary.started_at) for event in story],
        lines=[describe_event(event, summary.started_at) for event in told[:_MAX_LINES]],
    )


def decisions(request: Request) -> Response:
    store, run_id = services(request).store, asked_id(request, "run")
    project = get_run(store, run_id, request.query_params.get("project") or None, texts=False).summary.project
    if (view := view_recording(store, run_id, project, (page_number(request) - 1) * MAX_LISTED)) is None:
        raise NotFound(f"run {run_id!r:.300} of project {project!r} was not recorded")
    return Page(request, project).render("decisions.html", recording=view, decisions_a_page=MAX_LISTED)


def _joined(*lists: list[Event]) -> list[Event]:
    """In order, with each event once."""
    return list({(event.agent, event.event_id): event for events in lists for event in events}.values())


def _failure(run: RunSummary, story: list[Event]) -> dict[str, str | None] | None:
    """Where it went wrong. A summary from an earlier release does not say, so its last failed call stands in."""
    if run.outcome not in ("error", "abandoned"):
        return None
    agent, tool, error = run.failed_agent, run.failed_tool, run.error
    calls = [event for event in story if event.status == "error" and event.type in ("llm_call", "tool_call")]
    if calls and not agent:
        agent, tool, error = calls[-1].agent, calls[-1].tool, error_text(calls[-1])
    # The summary holds only the start of a long error.
    whole = (
        each.detail
        for each in reversed(story)
        if error_text(each) == error and (each.detail or "") not in (error or "")
    )
    facts = {"failed_agent": agent, "failed_tool": tool, "error": error, "whole": next(whole, None)}
    return facts | {"outcome": run.outcome, "reason": run.reason}


def _graph(run: RunSummary) -> list[Drawing]:
    edges = [(handoff.sender, handoff.receiver) for handoff in run.handoffs]
    critical = [run.graph[index].agent for index in run.critical_path]
    roles = dict.fromkeys(critical, ("info", "critical path"))
    roles |= {turn.agent: ("alert", "failed") for turn in run.graph if turn.failed}
    marked = {edge: "info" for edge in pairwise(critical) if edge in edges}
    return draw_graph(edges, roles, marked, run.route) if edges else []
