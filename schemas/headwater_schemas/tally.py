"""Calls and scores added up for the monitors, on their way from the runs stage to their project's."""

import math

from msgspec import Struct, field

from headwater_schemas.record import Record


class Sums(Struct, array_like=True, gc=False):
    count: int = 0
    total: float = 0.0
    least: float = math.inf
    most: float = -math.inf
    # For a percentile, how often each value came, after rounding.
    bins: list[tuple[float, int]] = field(default_factory=list)
    # The runs with the least and the most.
    runs: tuple[str | None, str | None] = (None, None)


class Cell(Struct, array_like=True, gc=False):
    """What one rule counts, for one value of its labels, in one step of time."""

    rule: str
    group: tuple[str, ...]
    start: float
    sums: Sums


class Tally(Record, kw_only=True):
    arrived: float
    cells: list[Cell]
