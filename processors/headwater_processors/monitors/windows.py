"""A monitor: one measure over a moving window, against its levels."""

import math
from fractions import Fraction

from headwater_processors.findings import FindingBook
from headwater_processors.monitors.samples import merge
from headwater_processors.monitors.series import Series, shown
from headwater_schemas.finding import Severity
from headwater_schemas.rules.monitors import Monitor
from headwater_schemas.tally import Cell, Sums
from headwater_schemas.times import iso

# A value that hovers at its limit would otherwise page again and again.
CALM_SECONDS = 60.0
# A group that has had no value for this long past its window is taken to be gone, not broken.
GONE_SECONDS = 86400.0
_THINGS = {"llm_call": "model calls", "tool_call": "tool calls", "step": "turns", "run": "runs", "score": "scores"}


def window_start(monitor: Monitor, now: float) -> float:
    return (now - monitor.window.seconds) // monitor.step * monitor.step


def add_to_window(series: Series, cell: Cell) -> None:
    merge(series.steps.setdefault(cell.start, Sums()), cell.sums)
    for value, count in cell.sums.bins:
        series.bins[value] = series.bins.get(value, 0) + count


def review_window(series: Series, monitor: Monitor, book: FindingBook, now: float, patience: float) -> float | None:
    """Returns when to look again, or None if the series can be forgotten. An absence must stand for `patience`."""
    _expire(series, window_start(monitor, now))
    count = sum(step.count for step in series.steps.values())
    is_whole = now >= series.since + monitor.window.seconds
    value = _measure(series, monitor, count, is_whole)
    severity = None if value is None else _severity(monitor, value)
    if not count and is_whole and monitor.no_data in ("warn", "alert") and severity != "alert":
        severity, value = "alert" if monitor.no_data == "alert" else "warn", None
    gone_at = series.fed_at + monitor.window.seconds + GONE_SECONDS if monitor.by else math.inf
    if now >= gone_at:
        series.resolve(book, now, "It has had no data for over a day, and is no longer watched.")
        return None

    due = [gone_at, math.inf if is_whole else series.since + monitor.window.seconds]
    if series.steps:
        due.append(min(series.steps) + monitor.step + monitor.window.seconds)
    is_kept = monitor.no_data == "keep" and count < monitor.min_count
    if is_kept or bool(severity) == bool(series.reported):
        series.differs_since = math.inf
    else:
        series.differs_since = min(series.differs_since, now)
    if severity and not is_kept:
        waits = not series.reported and (value is None or monitor.direction < 0)
        if waits and now < series.differs_since + patience:
            due.append(series.differs_since + patience)
        else:
            series.differs_since = math.inf
            _report(series, monitor, book, now, severity, value, count)
    elif series.reported and not is_kept:
        due.append(calm_at := series.differs_since + min(CALM_SECONDS, monitor.window.seconds))
        if now >= calm_at:
            why = "There is too little data to judge it." if value is None else "The value is back within its limit."
            series.resolve(book, now, why)
    is_needed = series.steps or series.reported or severity or not is_whole or not monitor.by
    return min((at for at in due if at > now), default=math.inf) if is_needed else None


def _expire(series: Series, start: float) -> None:
    for old in [old for old in series.steps if old < start]:
        for value, count in series.steps.pop(old).bins:
            series.bins[value] -= count
            if not series.bins[value]:
                del series.bins[value]


def _measure(series: Series, monitor: Monitor, count: int, is_whole: bool) -> float | None:
    """None if there is too little to say."""
    steps, measure = series.steps.values(), monitor.measure
    if measure in ("count", "sum"):
        # Nothing is too low until a whole window has been watched.
        is_known = (is_whole or monitor.direction > 0) and (count >= monitor.min_count or monitor.min_count == 1)
        return _tidy(math.fsum(step.total for step in steps)) if is_known else None
    if count < monitor.min_count:
        return None
    if measure in ("mean", "rate"):
        return _tidy(math.fsum(step.total for step in steps) / count)
    if measure in ("min", "max"):
        return min(step.least for step in steps) if measure == "min" else max(step.most for step in steps)
    beyond = count - math.ceil(Fraction(measure[1:]) * count / 100)
    for value in sorted(series.bins, reverse=True):
        if (beyond := beyond - series.bins[value]) < 0:
            return value
    return None


def _tidy(value: float) -> float:
    """Ten calls of $0.10 make $1, and do not pass it."""
    return float(f"{value:.12g}")


def _severity(monitor: Monitor, value: float) -> Severity | None:
    if monitor.alert is not None and monitor.direction * (value - monitor.alert) > 0:
        return "alert"
    return "warn" if monitor.warn is not None and monitor.direction * (value - monitor.warn) > 0 else None


def _report(
    series: Series, monitor: Monitor, book: FindingBook, now: float, severity: Severity, value: float | None, count: int
) -> None:
    things, period = _THINGS[monitor.of[0]] + series.subject(monitor), f"in the last {monitor.window.text.strip()}"
    limit = None if value is None else monitor.alert if severity == "alert" else monitor.warn
    if value is None or limit is None:
        detail = f"there have been no {things} {period}."
    else:
        is_rate, side = monitor.measure == "rate", "above" if monitor.direction > 0 else "below"
        figure, level = (f"{100 * each:.3g}%" if is_rate else shown(each, monitor.field) for each in (value, limit))
        if monitor.measure == "count":
            measured = f"there were {figure} {things}"
        elif is_rate:
            when = " and ".join(f"{name} {' or '.join(values)}" for name, values in monitor.when)
            measured = f"{figure} of {count:,} {things} had {when}"
        else:
            measured = f"the {monitor.measure} of {monitor.field} was {figure} over {count:,} {things}"
        detail = f"{measured} {period}, {side} the limit of {level}."
    worst = sorted(series.steps.values(), key=lambda step: -step.most if monitor.direction > 0 else step.least)
    examples = dict.fromkeys(run for step in worst if (run := step.runs[monitor.direction > 0]))
    data = {"measure": monitor.measure, "field": monitor.field, "value": value, "limit": limit, "count": count}
    span = {"since": iso(max(0.0, window_start(monitor, now))), "until": iso(now), "example_runs": list(examples)[:3]}
    series.report(monitor, book, now, severity, detail, data | span)
