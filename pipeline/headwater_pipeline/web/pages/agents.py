"""One agent, and all agents live."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.agents import get_agent
from headwater_pipeline.queries.drift import get_series, list_series
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.runs import list_runs
from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.listing import ranked
from headwater_pipeline.web.pages.rendering import Page

_CHARTED = ("output_tokens", "input_tokens", "latency_ms", "cost_usd", "error_rate", "tool_error_rate")


def agent(request: Request) -> Response:
    page = Page(request)
    store, project, name, since = page.store, page.project, page.asked("name"), page.since("24h")
    if name is None:
        raise BadQuery("name an agent with ?name=")
    status = None
    with suppress(NotFound):
        status = get_agent(store, project, name)
    found = list_findings(store, project, state="all", agent=name, since=since, limit=500)
    own = [row for row in list_series(store, project) if row["kind"] == "agent" and row["component"] == name]
    task_types = sorted({row["task_type"] for row in own})
    task_type = request.query_params.get("task_type", task_types[0] if own else "")
    charted = [
        get_series(store, project, row["series"], since, points=40 if row["unit"] == "share" else 150)
        for row in own
        if row["task_type"] == task_type and row["metric"] in _CHARTED
    ]
    # Looking for the runs of an agent that has none would read every run.
    runs = list_runs(store, project, agent=name, limit=8) if own else []
    return page.render(
        "agent.html",
        name=name,
        status=status,
        ranked=ranked(each for each in found if not each.resolved_at),
        resolved=ranked(each for each in found if each.resolved_at),
        task_types=task_types,
        task_type=task_type,
        charted=[(series, time_chart(series)) for series in charted],
        runs=runs,
    )


def live(request: Request) -> Response:
    return Page(request).render("live.html")
