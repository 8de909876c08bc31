"""Read the events in a block, in plain Python.

Columns whose names start with `_` are for the stages, and ClickHouse skips them.
"""

import sys
from collections.abc import Container
from typing import Any, Final

import msgspec
from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

from headwater_pipeline.store.block_reader import Reader
from headwater_schemas.event import Event, PlanTask
from headwater_schemas.narrow import Narrowing

# An array cannot be null, so a column with this before its name marks the lists that are empty, not absent.
EMPTY: Final = "_empty_"
_PARSERS: Final[dict[str, Any]] = {
    "params": msgspec.json.Decoder(dict[str, Any]).decode,
    "tasks": msgspec.json.Decoder(list[PlanTask]).decode,
    **{each.name: bool for each in msgspec.structs.fields(Event) if each.type == bool | None},
}
PARSED_FIELDS: Final = frozenset(_PARSERS)


class EventReader:
    """Gives narrow events, without the fields that are `unread`. One reader should serve all of a stage."""

    def __init__(self, unread: Container[str] = ()) -> None:
        self._unread = unread
        self._narrowing = Narrowing(Event)

    def unseen(self, block: bytes, marks: dict[str, int]) -> tuple[list[Event], bytes]:
        """The events with a stamp above their source's mark, and their digests in a row. It raises the marks."""
        reader = Reader(block)
        sources, stamps, digests = reader.column()[1], reader.fixed_column(), reader.fixed_column()
        events = self._events(reader, reader.columns - 3)
        unseen, unseen_digests = [], BytesWriter()
        source = ""
        mark: i64 = -1
        for row, event in enumerate(events):
            if sources[row] is not source:
                if source:
                    marks[source] = mark
                source = sources[row]
                mark = marks.get(source, -1)
            if (stamp := read_i64_le(stamps, 8 * row)) > mark:
                mark = stamp
                unseen.append(event)
                write_i64_le(unseen_digests, read_i64_le(digests, 8 * row))
        marks[source] = mark
        return unseen, unseen_digests.getvalue()

    def _events(self, reader: Reader, count: int) -> list[Event]:
        columns = [parsed(*reader.column(self._unread)) for _ in range(count)]
        self._narrowing.make_room([name for name, values in columns if values])
        copy = self._narrowing.struct(ts=0.0, agent="", type="run").__copy__
        events: list[Event] = [copy() for _ in range(reader.rows)]
        for name, values in columns:
            for event, value in zip(events, values):  # noqa: B905 - a column that is unread has no values
                if value is not None:
                    setattr(event, name, value)
        return events


def parsed(name: str, values: list[Any]) -> tuple[str, list[Any]]:
    if name.startswith(EMPTY):
        name, values = name[len(EMPTY) :], [value and [] for value in values]
    elif parse := _PARSERS.get(name):
        values = [None if value is None else parse(value) for value in values]
    return sys.intern(name), values
