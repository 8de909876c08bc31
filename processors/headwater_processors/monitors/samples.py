"""What one call, run or score gives a rule, and adding such values up."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from msgspec import Struct, field

from headwater_schemas.event import Event
from headwater_schemas.flags import flags_of
from headwater_schemas.rules.monitors import Counted, Filter, Monitor
from headwater_schemas.rules.section import matches
from headwater_schemas.run import RunSummary
from headwater_schemas.tally import Cell, Sums, Tally

_CELLS_A_RECORD = 100

# The values of each label. Most have one, a list such as `flag` has any number, and an absent one has none.
Labels = dict[str, Sequence[str]]


def value_of(rule: Counted, item: Event | RunSummary) -> float | None:
    """None if the item does not say."""
    if rule.when:
        return float(passes(rule.when, {name: label_of(item, name) for name, _ in rule.when}))
    if rule.field is None:
        return 1.0
    if rule.field == "tokens":
        is_known = item.input_tokens is not None or item.output_tokens is not None
        return float((item.input_tokens or 0) + (item.output_tokens or 0)) if is_known else None
    value = item.wall_ms if rule.field == "duration_ms" and isinstance(item, RunSummary) else getattr(item, rule.field)
    return None if value is None else float(value)


def labels_of(rule: Counted, item: Event | RunSummary) -> Labels:
    return {name: label_of(item, name) for name in (*rule.by, *(name for name, _ in rule.where))}


def label_of(item: Event | RunSummary, name: str) -> Sequence[str]:
    if name == "flag":
        return item.flags if isinstance(item, RunSummary) else flags_of(item)
    value = getattr(item, "codes" if name == "code" else name)
    if isinstance(value, list):
        return value
    return (value[:256],) if value else ("ok",) if name == "status" else ()


def passes(wanted: Filter, labels: Labels) -> bool:
    return all(
        any(matches(pattern, value) for value in labels[name] for pattern in patterns) for name, patterns in wanted
    )


class _Filling(Struct, array_like=True, gc=False):
    project: str
    cell: Cell
    bins: dict[float, int]


class Cells(Struct):
    """Values that are being added up."""

    filling: dict[str, _Filling] = field(default_factory=dict)

    def add(self, rule: Counted, project: str, labels: Labels, at: float, value: float, run_id: str | None) -> None:
        """What lacks a label that the rule is split by belongs to no group, and is left out."""
        if not passes(rule.where, labels):
            return
        start = at // rule.step * rule.step
        for group in product(*(labels[name] for name in rule.by)):
            key = repr((rule.key, project, start, group))
            filling = self.filling.get(key)
            if filling is None:
                filling = self.filling[key] = _Filling(project, Cell(rule.key, group, start, Sums()), {})
            merge(filling.cell.sums, Sums(1, value, value, value, [], (run_id, run_id)))
            if isinstance(rule, Monitor) and rule.percentile is not None:
                rounded = _rounded(value, rule)
                filling.bins[rounded] = filling.bins.get(rounded, 0) + 1

    def take(self, arrived: float) -> Iterator[Tally]:
        by_project: dict[str, list[Cell]] = {}
        for filling in self.filling.values():
            filling.cell.sums.bins = list(filling.bins.items())
            by_project.setdefault(filling.project, []).append(filling.cell)
        self.filling = {}
        for project, cells in by_project.items():
            for first in range(0, len(cells), _CELLS_A_RECORD):
                yield Tally(project=project, arrived=arrived, cells=cells[first : first + _CELLS_A_RECORD])


def merge(sums: Sums, more: Sums) -> None:
    sums.count += more.count
    sums.total += more.total
    if more.least <= sums.least:
        sums.least, sums.runs = more.least, (more.runs[0], sums.runs[1])
    if more.most >= sums.most:
        sums.most, sums.runs = more.most, (sums.runs[0], more.runs[1])
    if more.bins:
        sums.bins = list((Counter(dict(sums.bins)) + Counter(dict(more.bins))).items())


def _rounded(value: float, monitor: Monitor) -> float:
    """To a round number within 1.5%, but never across one of the monitor's levels, so that the verdict is exact."""
    digits, _, exponent = f"{value:.3e}".partition("e")
    leading = 100 * float(digits)
    step = 2 if abs(leading) < 200 else 5 if abs(leading) < 500 else 10
    rounded = float(f"{round(leading / step) * step}e{int(exponent) - 2}")
    for level in (monitor.warn, monitor.alert):
        if level is not None and (value > level, value < level) != (rounded > level, rounded < level):
            rounded = math.nextafter(level, value)
    return rounded
