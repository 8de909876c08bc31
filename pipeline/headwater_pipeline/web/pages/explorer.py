"""Any metric of any agent, handoff or route, custom ratios, and thresholds."""

from collections import defaultdict
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.drift import list_series
from headwater_pipeline.queries.explorer import current_value, get_metric, list_thresholds
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.drawing.words import arrowed
from headwater_pipeline.web.pages.rendering import Page
from headwater_schemas.thresholds import describe_metric

_USUAL_WINDOW = 20
_KINDS = {"route": "Whole run", "agent": "Agent {}", "handoff": "Handoff {}", "choice": "Choice {}"}


def explore(request: Request) -> Response:
    page = Page(request)
    store, project = page.store, page.project
    known = list_series(store, project) if project else []
    if not known:
        return page.render("explore.html", metric=None)
    rows = {row["series"]: row for row in known}
    task_type = request.query_params.get("task_type", known[0]["task_type"])
    of_task = [row for row in known if row["task_type"] == task_type] or known
    series = page.asked("series") or next((row for row in of_task if row["metric"] == "wall_ms"), of_task[0])["series"]
    per, is_share = page.asked("per"), series in rows and rows[series]["unit"] == "share"
    metric = get_metric(store, project, series, per, page.since("all"), 60 if is_share else 300)
    saved = list_thresholds(store, project)
    limits = [
        (each.limit, f"{each.name}: {each.direction}")
        for each in saved
        if (each.series, each.per) == (series, per) and each.limit is not None
    ]
    return page.render(
        "explore.html",
        metric=metric,
        chart=time_chart(metric, limits=limits, height=320),
        task_types=sorted({row["task_type"] for row in known}),
        groups=_by_component([row for row in known if row["task_type"] == metric["task_type"]]),
        now=current_value(store, project, series, per, _USUAL_WINDOW),
        window=_USUAL_WINDOW,
        saved=[
            (
                each,
                *describe_metric(each.series, each.per),
                current_value(store, project, each.series, each.per, each.runs),
            )
            for each in saved
        ],
        crossed={each.data["name"]: each for each in list_findings(store, project, codes=["threshold_crossed"])},
    )


def _by_component(rows: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: list(_KINDS).index(row["kind"])):
        groups[_KINDS[row["kind"]].format(arrowed(row["component"]))].append(row)
    return groups
