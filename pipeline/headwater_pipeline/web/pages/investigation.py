"""One finding: the component at fault, the evidence, and where to look next. Alerts link here."""

import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.drift import MAX_RUNS, get_series, list_series
from headwater_pipeline.queries.errors import NotFound
from headwater_pipeline.queries.explorer import get_metric
from headwater_pipeline.queries.findings import get_finding
from headwater_pipeline.queries.incidents import incidents_holding
from headwater_pipeline.queries.live import rates_between
from headwater_pipeline.queries.runs import get_run, list_runs
from headwater_pipeline.queries.surroundings import changes_before, counts_failures, last_events, span_around
from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.drawing.graphs import Drawing, Edge, draw_graph
from headwater_pipeline.web.pages.drawing.timeline import describe_event, draw_timeline, without_ticks
from headwater_pipeline.web.pages.listing import ranked_open
from headwater_pipeline.web.pages.rendering import Page
from headwater_pipeline.web.services import services
from headwater_schemas.drift import DRIFT_CODES, SeriesName
from headwater_schemas.finding import Finding
from headwater_schemas.headlines import next_checks
from headwater_schemas.incident import Evidence
from headwater_schemas.times import parse_time

_FIRST_CHARTS = 4
_STREAM_CODES = ("stall", "spike", "thrash")


def investigation(request: Request) -> Response:
    finding = get_finding(services(request).store, request.path_params["id"])
    page = Page(request, finding.project)
    shared = {"finding": finding, "ranked": ranked_open(page.store, page.project), "checks": next_checks(finding)}
    shared["incidents"] = incidents_holding(page.store, page.project, [finding.id])
    if finding.code in DRIFT_CODES:
        return page.render("finding_drift.html", **shared, **_drift(page, finding))
    return page.render("finding_other.html", **shared, **_other(page, finding))


def _drift(page: Page, finding: Finding) -> dict[str, Any]:
    data, store = finding.data, page.store
    signals, onset = data["signals"], data["onset"]
    spans = {
        task_type: span_around(store, page.project, task_type, parse_time(onset))
        for task_type in {signal["task_type"] for signal in signals}
    }
    charted = []
    for signal in signals if page.asked("signals") == "all" else _most_telling(signals):
        # A finding outlives its series, and its numbers are still worth showing then.
        chart = None
        with suppress(NotFound):
            series = get_series(store, page.project, signal["series"], *spans[signal["task_type"]], points=MAX_RUNS)
            chart = time_chart(series, onset)
        charted.append((signal, chart))
    return {
        "charted": charted,
        "graph": _causal_graph(page, finding, spans),
        "examples": data["example_runs"],
        "changes": data["related_changes"],
    }


def _most_telling(signals: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The root's first signal, the outcomes that it hurt, then the rest in their order."""
    return sorted(signals, key=lambda each: (each is not signals[0], each["role"] != "outcome"))[:_FIRST_CHARTS]


def _causal_graph(page: Page, finding: Finding, task_types: Iterable[str]) -> list[Drawing]:
    data = finding.data
    known = [row for row in list_series(page.store, page.project) if row["task_type"] in task_types]
    handoffs = [SeriesName.parse(row["series"]).component.split("/") for row in known if row["kind"] == "handoff"]
    edges = [(unquote(sender), unquote(receiver)) for _, sender, receiver in handoffs]
    path: list[str] = data["path"]
    roles = dict.fromkeys(path, ("warn", "passes it on")) | dict.fromkeys(path[-1:], ("warn", "symptom"))
    marked: dict[Edge, str] = dict.fromkeys(pairwise(path), "warn")
    if finding.agent and data["root"] == finding.agent:
        roles[finding.agent] = ("alert", "root cause" if data["clear_cause"] else "symptom")
    elif finding.agent:
        roles[finding.agent] = ("alert", "root: its handoff")
        marked[finding.agent, data["root"].removeprefix(f"{finding.agent}->")] = "alert"
    return draw_graph(edges, roles, marked) if edges or marked else []


def _other(page: Page, finding: Finding) -> dict[str, Any]:
    store, project, agent, opened = page.store, page.project, finding.agent, parse_time(finding.opened_at)
    shown: dict[str, Any] = dict.fromkeys(("chart", "chart_title", "timeline", "detail", "events", "run_events"))
    shown["examples"] = finding.data.get("example_runs", [])
    if finding.run_id:
        shown["examples"] = [finding.run_id]
        with suppress(NotFound):
            detail = get_run(store, finding.run_id, project, texts=False)
            told = detail.events if finding.code in _STREAM_CODES else without_ticks(detail.events)
            shown |= {"detail": detail, "timeline": draw_timeline(detail)}
            shown["run_events"] = [describe_event(each, detail.summary.started_at) for each in told[-10:]]
    elif finding.code == "threshold_crossed":
        with suppress(NotFound):
            metric = get_metric(store, project, finding.data["series"], finding.data["per"], opened - 86400, 100)
            shown["chart"] = time_chart(metric, limits=[(finding.data["limit"], "limit")], height=200)
            shown["chart_title"] = metric["title"]
    elif agent:
        until = parse_time(finding.resolved_at) + 60 if finding.resolved_at else time.time()
        shown["events"] = last_events(store, finding, until)
        shown["are_failures"] = counts_failures(finding)
        if not shown["events"]:
            shown["examples"] = [row["run_id"] for row in list_runs(store, project, agent=agent, until=until, limit=3)]
    if finding.code in _STREAM_CODES and agent:
        points = rates_between(store, project, agent, opened - 180, opened + 300)
        shown["chart"] = time_chart({"points": points, "unit": "count", "smooth": False}, finding.opened_at, "opened")
        shown["chart_title"] = f"Tokens a second, over all streams of {agent}"
    # A signal's finding holds the same evidence as its incident.
    signal = (
        msgspec.convert(finding.data["evidence"], Evidence)
        if "cause" in finding.data and "evidence" in finding.data
        else None
    )
    return shown | {"signal": signal, "changes": changes_before(store, project, opened, agent)}
