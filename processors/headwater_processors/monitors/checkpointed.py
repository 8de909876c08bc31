"""What the tallies keep in a checkpoint."""

import math

from msgspec import Struct, field

from headwater_processors.monitors.cells import Cells
from headwater_processors.runs.archive import Generations


class Waiting(Struct, array_like=True, gc=False):
    """A value whose rule needs a label that its run has not given yet."""

    rule: str
    at: float
    value: float
    labels: dict[str, list[str]]


class LabelledRun(Struct, array_like=True, gc=False):
    labels: dict[str, str] = field(default_factory=dict)
    waiting: list[Waiting] = field(default_factory=list)


class TallyState(Struct):
    cells: Cells = field(default_factory=Cells)
    flush_at: float = math.inf
    runs: Generations[str, LabelledRun] = field(default_factory=Generations)
