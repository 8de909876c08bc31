"""The loops over a component's rows. They run for every value of every run.

Rows and tables are kept as packed floats. As objects they would be spread over memory, and fetching them would cost
more than all the arithmetic.
"""

import math
from typing import TYPE_CHECKING, Final

from librt.strings import BytesWriter, read_f64_le, write_f64_le
from mypy_extensions import i64

from headwater_processors.drift.measures import ROUTE, Row
from headwater_schemas.drift import POSITION

if TYPE_CHECKING:
    from headwater_processors.drift.series import Component, Series

HISTORY: Final = 250
_KEPT_SCORES: Final = 100
_SCORE: Final = POSITION[ROUTE]["score"]

# Packed, with NaN for None. A checkpoint in format 1 has lists.
KeptRow = bytes | Row


def observe(component: "Component", run: int, row: Row, bar: float) -> bool:
    """Keep the row, and move each series' CUSUMs. Returns whether any that is not resting is above `bar`."""
    packed, suspect = BytesWriter(), False
    for series, value in zip(component.series, row):  # noqa: B905 - mypyc knows `zip` only without the keyword
        write_f64_le(packed, math.nan if value is None else value)
        if value is not None and _move(series, value) > bar and series.rests_until <= run:
            suspect = True
    component.runs.append(run)
    component.rows.append(packed.getvalue())
    component.count = count = component.count + 1
    if not count % 32 and len(component.runs) > HISTORY:
        _forget(component)
    return suspect


def _move(series: "Series", value: float) -> float:
    """Returns the higher of its two CUSUMs."""
    if (constant := series.constant) is not None:
        if value == constant:
            return 0.0
        series.constant = None
    table = series.table or _tabulate(series)
    # The steps of the bin below each cut come before it, and the last cut is infinite.
    at: i64 = 0
    while read_f64_le(table, at + 16) < value:
        at += 24
    risen, fallen = series.rise, series.fall
    rise, fall = risen + read_f64_le(table, at), fallen + read_f64_le(table, at + 8)
    # Both rest at zero much of the time.
    if rise > 0.0 or risen:
        series.rise = rise if rise > 0.0 else 0.0
    if fall > 0.0 or fallen:
        series.fall = fall if fall > 0.0 else 0.0
    return rise if rise > fall else fall


def _tabulate(series: "Series") -> bytes:
    table = BytesWriter()
    for place, (rise, fall) in enumerate(series.steps):
        write_f64_le(table, rise)
        write_f64_le(table, fall)
        write_f64_le(table, series.cuts[place] if place < len(series.cuts) else math.inf)
    series.table = table.getvalue()
    return series.table


def value_at(row: KeptRow, index: int) -> float | None:
    if not isinstance(row, bytes):
        return row[index]
    value = read_f64_le(row, 8 * index)
    return None if math.isnan(value) else value


def known_values(runs: list[int], rows: list[KeptRow], index: int) -> tuple[list[int], list[float]]:
    """The runs whose row has a value at `index`, and those values."""
    known_runs, values = [], []
    for run, row in zip(runs, rows):  # noqa: B905
        # Many metrics never have a value, and are asked for again and again.
        if isinstance(row, bytes) and math.isnan(read_f64_le(row, 8 * index)):
            continue
        if (value := value_at(row, index)) is not None:
            known_runs.append(run)
            values.append(value)
    return known_runs, values


def _forget(component: "Component") -> None:
    runs, rows = component.runs, component.rows
    old, kept = len(runs) - HISTORY, []
    if component.kind == ROUTE:
        # Often only a sample of runs is scored, so the latest of those outlive the others.
        scored = [place for place, row in enumerate(rows) if value_at(row, _SCORE) is not None]
        kept = [place for place in scored[-_KEPT_SCORES:] if place < old]
    runs[:old] = [runs[place] for place in kept]
    rows[:old] = [rows[place] for place in kept]
