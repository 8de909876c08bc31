"""Events in a block. Columns whose names start with `_` are for the stages, and ClickHouse skips them."""

import sys
from collections.abc import Container
from typing import Any, Final

import msgspec
from librt.strings import BytesWriter, read_i64_le, write_i64_le
from mypy_extensions import i64

from headwater_pipeline.columns.layouts import layout_of
from headwater_pipeline.columns.reading import Reader
from headwater_pipeline.columns.writing import Block, Column, Counts, Hashes, Names
from headwater_schemas.event import Event, PlanTask
from headwater_schemas.narrow import Narrowing

# Which values of an event's tuple to store: pairs of bytes, its place there and its place in an `Event`.
Plan = bytes

_LAYOUT: Final = layout_of(Event)
_FIELDS: Final = list(_LAYOUT)
# An array cannot be null, so a column with this before its name marks the lists that are empty, not absent.
EMPTY: Final = "_empty_"
_PARSERS: Final[dict[str, Any]] = {
    "params": msgspec.json.Decoder(dict[str, Any]).decode,
    "tasks": msgspec.json.Decoder(list[PlanTask]).decode,
    "relevant": bool,
}
PARSED_FIELDS: Final = frozenset(_PARSERS)


def plan_for(struct: type[Event], wanted: Container[str] = _LAYOUT) -> Plan:
    fields = enumerate(struct.__struct_fields__)
    return b"".join([bytes([place, _FIELDS.index(name)]) for place, name in fields if name in wanted])


class EventBlock:
    def __init__(self) -> None:
        self.block = Block()
        self._columns: list[Column | None] = [None] * len(_FIELDS)
        self._empty_lists: dict[str, Column] = {}
        self._sources, self._stamps, self._digests = Names("_source"), Counts("_stamp"), Hashes("_digest")

    def add(self, source: str, stamp: int, digest: bytes, values: tuple[Any, ...], plan: Plan) -> None:
        """`values` is the event as a tuple, and `digest` is what tells a producer's repeats."""
        block = self.block
        block.put(self._sources, source)
        block.put(self._stamps, stamp)
        block.put(self._digests, digest)
        for at in range(0, len(plan), 2):
            value = values[plan[at]]
            if value is not None:
                column = self._columns[plan[at + 1]] or self._begin(plan[at + 1])
                block.put(column, value)
                if column.is_nested and not value and isinstance(value, list):
                    block.put(self._empty_lists.setdefault(column.name, Counts(EMPTY + column.name)), 1)
        block.end_row()

    def _begin(self, place: int) -> Column:
        column = self._columns[place] = _LAYOUT[_FIELDS[place]](_FIELDS[place])
        return column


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
