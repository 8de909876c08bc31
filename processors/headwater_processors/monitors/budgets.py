"""A budget: what has been spent in a calendar day or month, and where its pace leads."""

from headwater_processors.findings import FindingBook
from headwater_processors.monitors.samples import merge
from headwater_processors.monitors.series import Series, shown
from headwater_schemas.rules.monitors import Budget
from headwater_schemas.rules.windows import local_day, local_month
from headwater_schemas.tally import Cell, Sums
from headwater_schemas.times import iso

# A pace means little until this share of the period has gone and of the budget is spent, or half of the budget is.
_EARLY = 0.1
# The warning ends once the pace leads to no more than this share of the budget.
_EASED = 0.9
_ROUNDING = 1e-9


def period_of(budget: Budget, now: float) -> tuple[float, float]:
    return local_day(now, budget.zone) if budget.per == "day" else local_month(now, budget.zone)


def add_to_budget(series: Series, budget: Budget, cell: Cell) -> None:
    merge(series.steps.setdefault(period_of(budget, cell.start)[0], Sums()), cell.sums)


def review_budget(series: Series, budget: Budget, book: FindingBook, now: float) -> float | None:
    """Returns when to look again, or None if the series can be forgotten."""
    start, end = period_of(budget, now)
    if any(earlier < start for earlier in series.steps):
        series.steps = {start: series.steps[start]} if start in series.steps else {}
        series.resolve(book, now, f"A new {budget.per} has begun.")
    if not series.steps:
        return None
    sums, limit, length = series.steps[start], budget.limit, end - start
    spent, gone = sums.total, max(now - start, 1.0) / length
    unit, period = " tokens" if budget.field == "tokens" else "", "today" if budget.per == "day" else "this month"
    so_far = f"{shown(spent, budget.field)}{unit} spent{series.subject(budget)} {period}"
    data = {"value": round(spent, 9), "limit": limit, "field": budget.field, "projected": round(spent / gone, 9)}
    span = {"since": iso(start), "until": iso(end), "example_runs": [run for run in sums.runs[1:] if run]}
    if spent > limit * (1 + _ROUNDING):
        detail = f"{so_far}, over the budget of {shown(limit, budget.field)}."
        series.report(budget, book, now, "alert", detail, data | span)
        return end
    if series.reported.startswith("alert"):
        series.resolve(book, now, "The budget was raised.")
    eases_at = start + length * spent / (_EASED * limit)
    is_telling = spent >= limit / 2 or (spent >= _EARLY * limit and now >= start + _EARLY * length)
    if budget.pace and is_telling and spent > gone * limit:
        passes_at = iso(start + (now - start) * limit / spent)[:16].replace("T", " ")
        detail = f"{so_far}. At this pace, the budget of {shown(limit, budget.field)} is passed at {passes_at} UTC."
        series.report(budget, book, now, "warn", detail, data | span)
    elif series.reported and (now >= eases_at or not budget.pace):
        series.resolve(book, now, "The pace no longer passes the budget.")
    return min(at for at in (end, start + _EARLY * length, eases_at if series.reported else end) if at > now)
