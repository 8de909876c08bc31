"""Cost by any label, against the period before."""

from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.costs import DIMENSIONS, get_costs
from headwater_pipeline.queries.scope import parse_range
from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.rendering import Page
from headwater_schemas.times import iso, parse_time

_MAX_ROWS = 100


def costs(request: Request) -> Response:
    page = Page(request)
    time_range, since = page.asked("range") or "7d", page.since("7d")
    only = {name: value for name in DIMENSIONS if name != "project" and (value := page.asked(name))}
    found = get_costs(page.store, page.asked("by") or "model", page.project_or_all, time_range, only, _MAX_ROWS)
    spent = {int(parse_time(row["at"])): row["cost_usd"] for row in found["steps"]}
    # A step with no calls cost nothing, which the line should show.
    times = {*spent, *(near for at in spent for near in (at - found["step_s"], at + found["step_s"]))}
    points = [{"at": iso(at), "value": spent.get(at, 0)} for at in sorted(times)[1:-1]]
    length, first = parse_range(time_range), found["first_call_at"]
    return page.render(
        "costs.html",
        project=page.project_or_all,
        costs=found,
        only=only,
        dimensions=[name for name in DIMENSIONS if name != "app_run_id" and (name != "project" or page.spans_projects)],
        chart=time_chart({"points": points, "unit": "usd", "smooth": False}),
        has_previous=since is not None,
        is_previous_short=bool(since and length and first and parse_time(first) > since - 0.9 * length),
    )
