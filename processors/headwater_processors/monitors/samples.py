"""What one call, run or score gives a rule, and adding such values up."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product

from headwater_processors.monitors.cells import Cells, Filling
from headwater_schemas.event import Event
from headwater_schemas.flags import flags_of
from headwater_schemas.rules.monitors import Counted, Filter, Monitor
from headwater_schemas.rules.section import matches
from headwater_schemas.run import RunSummary
from headwater_schemas.tally import Cell, Sums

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
    labels = {name: label_of(item, name) for name in rule.by}
    for name, _ in rule.where:
        labels[name] = label_of(item, name)
    return labels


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


def add_value(
    cells: Cells, rule: Counted, project: str, labels: Labels, at: float, value: float, run_id: str | None
) -> None:
    """What lacks a label that the rule is split by belongs to no group, and is left out."""
    if rule.where and not passes(rule.where, labels):
        return
    start = at // rule.step * rule.step
    for group in product(*[labels[name] for name in rule.by]):
        key = f"{rule.key}\0{project}\0{round(start * 1000)}\0{group!r}"
        filling = cells.filling.get(key)
        if filling is None:
            filling = cells.filling[key] = Filling(project, Cell(rule.key, group, start, Sums()), {})
        merge(filling.cell.sums, Sums(1, value, value, value, [], (run_id, run_id)))
        if isinstance(rule, Monitor) and rule.percentile is not None:
            rounded = _rounded(value, rule)
            filling.bins[rounded] = filling.bins.get(rounded, 0) + 1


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
