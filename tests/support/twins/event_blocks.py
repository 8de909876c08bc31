"""The scanner's twin: events to blocks of columns."""

from collections.abc import Container
from typing import Any

from msgspec.json import decode, encode
from msgspec.structs import astuple

from headwater_pipeline.engine.deduplication import digest_of
from headwater_pipeline.engine.topology import AGENTS, RUNS, fields_read
from headwater_pipeline.kafka.wire.envelope import RECORD_BYTES, partition_of
from headwater_pipeline.kafka.wire.event_reader import EMPTY
from headwater_pipeline.kafka.wire.native.layouts import send_block
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_schemas.event import Event
from tests.support.twins.column_writers import Block, Column, Counts, Hashes, Names, writers_of

# Which values of an event's tuple to store: pairs of bytes, its place there and its place in an `Event`.
Plan = bytes

_LAYOUT = writers_of(Event)
_FIELDS = list(_LAYOUT)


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


class ColumnRouter:
    def __init__(self, outbox, topics):
        self._outbox, self._topics = outbox, topics
        self._blocks = {
            (spec.topic, each): EventBlock() for spec in (AGENTS, RUNS) for each in range(topics[spec.topic].partitions)
        }

    def scan(self, source, partition, messages, start, now, admission):
        return start, 0, 0

    def add(self, source, stamp, event):
        if len(encode(event)) > (room := self._topics[RUNS.topic].room - RECORD_BYTES):
            event = decode(fitted(event, encode, room), type=Event)
        for spec, fields in ((AGENTS, fields_read(AGENTS, event.type)), (RUNS, _LAYOUT)):
            if fields:
                place = spec.topic, partition_of(event.project, spec.key(event), self._topics[spec.topic].partitions)
                self._blocks[place].add(source, stamp, digest_of(event), astuple(event), plan_for(type(event), fields))
                if self._blocks[place].block.is_full(RECORD_BYTES):
                    self._send(place, {}, 0)

    def send(self, clocks, sources):
        for place in self._blocks:
            self._send(place, clocks, sources)

    def _send(self, place, clocks, sources):
        block, self._blocks[place] = self._blocks[place].block, EventBlock()
        name = self._topics[place[0]].name
        send_block(self._outbox, name, place[1], block.encode() if block.rows else b"", clocks, sources)
