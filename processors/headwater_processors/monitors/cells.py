"""Values that are being added up, until they go out as tallies."""

from collections.abc import Iterator

from msgspec import Struct, field

from headwater_schemas.tally import Cell, Tally

_CELLS_A_RECORD = 100


class Filling(Struct, array_like=True, gc=False):
    project: str
    cell: Cell
    bins: dict[float, int]


class Cells(Struct):
    filling: dict[str, Filling] = field(default_factory=dict)

    def take(self, arrived: float) -> Iterator[Tally]:
        by_project: dict[str, list[Cell]] = {}
        for filling in self.filling.values():
            filling.cell.sums.bins = list(filling.bins.items())
            by_project.setdefault(filling.project, []).append(filling.cell)
        self.filling = {}
        for project, cells in by_project.items():
            for first in range(0, len(cells), _CELLS_A_RECORD):
                yield Tally(project=project, arrived=arrived, cells=cells[first : first + _CELLS_A_RECORD])
