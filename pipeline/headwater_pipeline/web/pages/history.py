"""How things went over time: trends, versions, changes, and the input that was set aside."""

from itertools import groupby
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.compare import compare_versions
from headwater_pipeline.queries.drift import list_changes, list_versions
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.rates import Scope, agent_rates, handoff_rates, run_rates, trend
from headwater_pipeline.queries.scores import score_trends
from headwater_pipeline.queries.upkeep import list_rejected
from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.drawing.words import moment
from headwater_pipeline.web.pages.listing import paged
from headwater_pipeline.web.pages.rendering import Page
from headwater_schemas.drift import DRIFT_CODES

_TRENDS = (
    ("task_success", "Task success", "share"),
    ("cost_per_task_usd", "Cost a task", "usd"),
    ("latency_p95_ms", "Latency, 95th percentile", "ms"),
    ("score", "Score", "score"),
    ("steps_per_task", "Steps a task", "count"),
    ("tool_success", "Tool success", "share"),
    ("retry_rate", "Retries", "share"),
    ("recovery_rate", "Recovery", "share"),
    ("replan_rate", "Replanning", "share"),
    ("verification_pass_rate", "Verification passes", "share"),
    ("human_intervention_rate", "Human intervention", "share"),
    ("memory_precision", "Memory retrieval precision", "share"),
    ("repeated_action_rate", "Repeated actions", "share"),
)
_HANDOFF_ORDERS = ("count", "payload_tokens", "wait_ms", "unanswered_share")
_MAX_ROWS, _MAX_CHANGES = 100, 500


def trends(request: Request) -> Response:
    page = Page(request)
    store, order = page.store, page.asked("order") or "count"
    if order not in _HANDOFF_ORDERS:
        raise BadQuery(f"order must be one of {', '.join(_HANDOFF_ORDERS)}, not {order!r:.40}")
    scope = Scope(page.project, page.since("7d"), page.asked("task_type"))
    steps, overall = trend(store, scope, points=60), next(iter(run_rates(store, scope)), {})
    versions = list_versions(store, page.project, scope.since)
    charted = [
        (title, unit, overall[name], time_chart(_series(steps, name, unit) | {"versions": versions}, height=120))
        for name, title, unit in _TRENDS
        if overall.get(name) is not None
    ]
    for name, points in score_trends(store, scope, steps[0]["step_s"] if steps else 3600).items():
        mean = sum(point["value"] * point["runs"] for point in points) / sum(point["runs"] for point in points)
        chart = time_chart({"points": points, "unit": "score", "smooth": False, "versions": versions}, height=120)
        charted.append((f"Score: {name}", "score", mean, chart))
    drifting = list_findings(store, page.project, codes=DRIFT_CODES)
    return page.render(
        "trends.html",
        overall=overall,
        charted=charted,
        task_types=sorted({row["task_type"] for row in run_rates(store, Scope(page.project), ["task_type"])} - {""}),
        agents=agent_rates(store, scope, limit=_MAX_ROWS),
        handoffs=sorted(handoff_rates(store, scope), key=lambda row: -(row[order] or 0))[:_MAX_ROWS],
        order=order,
        # Of several findings that name a component, the most severe stands.
        roots={each.data["root"]: each for each in reversed(drifting)},
        moved={signal["component"]: each for each in reversed(drifting) for signal in each.data["signals"]},
    )


def compare(request: Request) -> Response:
    page = Page(request)
    store, project = page.store, page.project
    versions, comparison = list_versions(store, project), None
    if len(versions) > 1:
        base, target = page.asked("base"), page.asked("target")
        pairing = "first" if target == versions[0]["version"] else "previous"
        if base is None or base != target:
            scope = page.asked("task_type"), page.asked("environment")
            comparison = compare_versions(store, project, base, target, pairing, *scope)[0]
    return page.render(
        "compare.html",
        versions=versions,
        comparison=comparison,
        rates={row["version"]: row for row in run_rates(store, Scope(project), ["version"])},
    )


def changes(request: Request) -> Response:
    page = Page(request)
    store, since = page.store, page.since("all")
    listed = list_changes(store, page.project, since, limit=_MAX_CHANGES)
    triggered = {
        (trigger["component"], trigger["what"], trigger["after"], trigger["ts"][:19]): finding
        for finding in list_findings(store, page.project, state="all", codes=DRIFT_CODES, since=since)[::-1]
        if (trigger := finding.data["trigger"])
    }
    entries: list[dict[str, Any]] = [
        row | {"finding": triggered.get((row["component"], row["what"], row["after"], row["ts"][:19]))}
        for row in listed
    ]
    entries += [{"ts": row["first_at"], "version": row["version"]} for row in list_versions(store, page.project, since)]
    entries.sort(key=lambda row: row["ts"], reverse=True)
    days = [(day, list(rows)) for day, rows in groupby(entries, lambda row: moment(row["ts"]).rsplit(" ", 2)[0])]
    return page.render("changes.html", days=days, cut_at=_MAX_CHANGES if len(listed) == _MAX_CHANGES else None)


def rejected(request: Request) -> Response:
    """Every project's: input that cannot be read often does not say whose it is."""
    page = Page(request)
    return page.render(
        "rejected.html", found=paged(request, lambda limit, offset: list_rejected(page.store, None, limit, offset))
    )


def _series(steps: list[dict[str, Any]], name: str, unit: str) -> dict[str, Any]:
    points = [{"at": row["at"], "value": row[name], "runs": row["runs"]} for row in steps if row.get(name) is not None]
    return {"points": points, "unit": unit, "smooth": False}
