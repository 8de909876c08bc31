"""The records that come with every run, in blocks for their tables."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import astuple

from headwater_pipeline.columns.layouts import Layout, layout_of
from headwater_pipeline.columns.writing import Block
from headwater_schemas.drift import DriftPoints
from headwater_schemas.record import Record
from headwater_schemas.run import OpenRun, RunSummary

LAYOUTS: Final[dict[type[Record], Layout]] = {kind: layout_of(kind) for kind in (RunSummary, OpenRun, DriftPoints)}
NOT_STORED: Final = "supersedes"


def record_blocks(records: Sequence[Record], size: int) -> list[bytes]:
    """Records of one kind in `LAYOUTS`. A block ends with the record that takes it past `size` bytes."""
    blocks, done = [], 0
    while done < len(records):
        block = Block()
        layout = next(layout for kind, layout in LAYOUTS.items() if isinstance(records[done], kind))
        columns = [make(name) for name, make in layout.items()]
        while done < len(records) and not block.is_full(size):
            values = astuple(records[done])
            for place, column in enumerate(columns):
                if (value := values[place]) is not None and column.name != NOT_STORED:
                    block.put(column, value)
            block.end_row()
            done += 1
        blocks.append(block.encode())
    return blocks


class RecordBlocks:
    """Gathers records for `record_blocks`. A compiled worker has the same in C, which writes each as it comes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._records: list[Record] = []

    def add(self, record: Record) -> None:
        self._records.append(record)

    def take(self) -> list[bytes]:
        records, self._records = self._records, []
        return record_blocks(records, self._size)
