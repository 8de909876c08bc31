"""The geometry of time charts. Templates draw it: x is in percent of the width, and y in pixels."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headwater_pipeline.web.pages.drawing.words import amount, moment
from headwater_schemas.times import parse_time

Row = dict[str, Any]

_TOP, _AXIS = 18, 20
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 300, 900, 1800, *(3600 * hours for hours in (1, 2, 6, 12, 24, 48, 168, 720)))
_SMOOTHED_OVER = 9
# A rate shows only over several runs, so it gets fewer dots.
_MOST_DOTS, _MOST_DOTS_OF_A_RATE = 300, 40
# Markers closer than this, in percent, share the room for one label.
_LABEL_ROOM = 16


class Dot(NamedTuple):
    x: float
    y: float
    tone: str
    title: str
    run_id: str | None


class Marker(NamedTuple):
    x: float
    tone: str
    label: str
    title: str


@dataclass
class Chart:
    height: int
    bottom: float
    summary: str
    top: float = _TOP
    levels: list[tuple[float, str]] = field(default_factory=list)
    times: list[tuple[float, str]] = field(default_factory=list)
    # Left, width, top, height and the y of the centre.
    bands: list[tuple[float, float, float, float, float]] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    # A tone and a path.
    trends: list[tuple[str, str]] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    limits: list[tuple[float, str]] = field(default_factory=list)


def time_chart(
    series: Row,
    onset: str | None = None,
    onset_label: str = "onset",
    limits: Sequence[tuple[float, str]] = (),
    height: int = 150,
) -> Chart | None:
    """`series` is as `get_series` gives it; only `points` and `unit` are required. None if it has no points.

    With `smooth` false in it, the line goes through every point. With an onset, give it the runs unmerged.
    """
    points, unit, smooth = series["points"], series["unit"], series.get("smooth", True)
    if not points:
        return None
    began = parse_time(onset) if onset else math.inf
    if onset and smooth:
        points = _merged_apart(points, began, unit)
    times, values = [parse_time(point["at"]) for point in points], [point["value"] for point in points]
    bands = series.get("bands", [])
    marked = [band[edge] for band in bands for edge in ("low", "high") if band[edge] is not None]
    levels = _levels(values, [*marked, *(limit for limit, _ in limits)], unit)
    first, last = (times[0], times[-1]) if times[-1] > times[0] else (times[0] - 30, times[0] + 30)
    lowest, highest = amount(min(values), unit), amount(max(values), unit)
    chart = Chart(height, height - _AXIS, f"From {lowest} to {highest}, and last {amount(values[-1], unit)}")

    def x(at: float) -> float:
        return round(min(100, max(0, (at - first) / (last - first) * 100)), 2)

    def y(value: float) -> float:
        share = min(1, max(0, (value - levels[0]) / (levels[-1] - levels[0])))
        return round(chart.bottom - share * (chart.bottom - _TOP), 1)

    chart.levels = [(y(level), amount(level, unit, short=True)) for level in levels]
    chart.times = [(x(at), label) for at, label in _time_ticks(first, last) if 4 < x(at) < 96]
    chart.times[:1] = [(at, f"{label} UTC") for at, label in chart.times[:1]]
    chart.limits = [(y(limit), label) for limit, label in limits]
    edges = [*(x(parse_time(band["at"])) for band in bands), 100]
    chart.bands = [
        (left, round(right - left, 2), y(band["high"]), max(1, y(band["low"]) - y(band["high"])), y(band["center"]))
        for band, left, right in zip(bands, edges, edges[1:], strict=False)
        if None not in (band["center"], band["low"], band["high"])
    ]
    chart.dots = [
        Dot(x(at), y(point["value"]), "alert" if at >= began else "info", _title(point, unit), point.get("run_id"))
        for at, point in zip(times, points, strict=True)
    ]
    before, after = ([(dot.x, dot.y) for dot in chart.dots if dot.tone == tone] for tone in ("info", "alert"))
    # Each side of the onset is smoothed apart, so that the step is drawn where it happened.
    lines = (_smoothed(before, unit), _smoothed(after, unit)) if smooth else (before + after[:1], after)
    chart.trends = [(tone, _path(line)) for tone, line in zip(("info", "alert"), lines, strict=True) if line]
    chart.markers = _labelled(
        [
            Marker(x(at), tone, label, title)
            for at, tone, label, title in _marks(series, onset, onset_label)
            if first < at <= last
        ]
    )
    return chart


def sparkline(values: Sequence[float | None]) -> str:
    """A path in a box of 100 by 20 whose floor is zero. Unknown values are passed over."""
    peak = max((value for value in values if value is not None), default=0) or 1
    step = 100 / max(1, len(values) - 1)
    return _path([(i * step, 20 - value / peak * 20) for i, value in enumerate(values) if value is not None])


def _path(corners: Sequence[tuple[float, float]]) -> str:
    return "".join(f"{'L' if index else 'M'}{x:.2f},{y:.1f}" for index, (x, y) in enumerate(corners))


def _title(point: Row, unit: str) -> str:
    runs = f" over {point['runs']:,} runs" if point.get("runs", 1) > 1 else ""
    return f"{amount(point['value'], unit)}{runs}, {moment(point['at'])}"


def _levels(values: list[float], marked: list[float], unit: str) -> list[float]:
    """Round grid lines. A few far outliers are drawn at the top edge, so that they do not flatten the rest."""
    ordered = sorted(values)
    low = min([0, ordered[0], *marked])
    high = max([min(ordered[-1], 3 * ordered[int(len(ordered) * 0.98)]) or ordered[-1], *marked])
    if high - low < 1e-12:
        high = low + 1
    if unit in ("share", "score") and low == 0 and 0.6 < high <= 1:
        return [0, 0.5, 1]
    size = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(size * times for times in (1, 2, 5, 10, 20) if size * times * 4 >= high - low)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _time_ticks(first: float, last: float) -> list[tuple[float, str]]:
    step = next((each for each in _TIME_STEPS if each * 5 >= last - first), math.ceil((last - first) / 4))
    ticks = []
    for at in range(math.ceil(first / step) * step, int(last) + 1, step):
        when = datetime.fromtimestamp(at, UTC)
        is_date = step >= 86400 or at % 86400 == 0
        ticks.append((float(at), f"{when.day} {when:%b}" if is_date else f"{when:%X}"[: 8 if step < 60 else 5]))
    return ticks


def _typical(values: list[float], unit: str) -> float:
    return statistics.fmean(values) if unit in ("share", "count", "score") else statistics.median(values)


def _merged_apart(points: list[Row], onset: float, unit: str) -> list[Row]:
    """Neighbours as one dot, but never across the onset: that would show the harm before it began."""
    size = math.ceil(len(points) / (_MOST_DOTS_OF_A_RATE if unit == "share" else _MOST_DOTS))
    split = bisect_left(points, onset, key=lambda point: parse_time(point["at"]))
    groups = [side[at : at + size] for side in (points[:split], points[split:]) for at in range(0, len(side), size)]
    return [
        group[len(group) // 2] | {"value": _typical([each["value"] for each in group], unit), "runs": len(group)}
        for group in groups
    ]


def _smoothed(corners: list[tuple[float, float]], unit: str) -> list[tuple[float, float]]:
    reach = min(_SMOOTHED_OVER // 2, len(corners) // 4)
    return [
        (x, _typical([y for _, y in corners[max(0, index - reach) : index + reach + 1]], unit))
        for index, (x, _) in enumerate(corners)
    ]


def _marks(series: Row, onset: str | None, onset_label: str) -> list[tuple[float, str, str, str]]:
    """The most important first."""
    marks = [(onset, "alert", onset_label, onset_label.capitalize())] if onset else []
    marks += [(each["first_at"], "plain", each["version"], each["version"]) for each in series.get("versions", [])]
    marks += [
        (each["ts"], "plain", each["what"], f"{each['component']} {each['what']}: {each['after']}")
        for each in series.get("changes", [])[:20]
    ]
    return [(parse_time(at), tone, label, f"{title}, {moment(at)}") for at, tone, label, title in marks]


def _labelled(markers: list[Marker]) -> list[Marker]:
    """The onset's label stands to the right of its line and the others' to the left, so they never meet."""
    kept: list[Marker] = []
    for marker in markers:
        gaps = [abs(other.x - marker.x) for other in kept if other.tone == marker.tone]
        if min(gaps, default=100) > 1:
            kept.append(marker if min(gaps, default=100) > _LABEL_ROOM else marker._replace(label=""))
    return kept[::-1]
