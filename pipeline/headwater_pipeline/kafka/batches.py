"""What waits for one partition of a stage. Stages act only on a tick, so items travel with the next one."""

from typing import Any

from headwater_pipeline.columns.events import EventBlock, Plan
from headwater_pipeline.kafka.envelope import COLUMNS, LINES, VERSION, Envelope
from headwater_pipeline.kafka.outbox import Outbox
from headwater_pipeline.kafka.publishing import RECORD_BYTES


class Batch:
    """Items as JSON Lines."""

    def __init__(self, outbox: Outbox, topic: str, partition: int) -> None:
        self._outbox, self._topic, self._partition = outbox, topic, partition
        self._by_source: dict[str, tuple[list[int], list[bytes]]] = {}
        self._size = 0

    def add(self, source: str, stamp: int, line: bytes) -> None:
        stamps, lines = self._by_source.get(source) or self._by_source.setdefault(source, ([], []))
        # The traces stage, after a crash, writes again what it wrote before.
        if stamps and stamp <= stamps[-1]:
            return
        stamps.append(stamp)
        lines.append(line)
        self._size += len(line)
        if self._size > RECORD_BYTES:
            self.send({}, 0)

    def send(self, clocks: dict[int, float], sources: int) -> None:
        if not (self._by_source or clocks):
            return
        envelope = Envelope(VERSION, [(name, stamps) for name, (stamps, _) in self._by_source.items()], clocks, sources)
        value = b"\n".join([b"\n".join(lines) for _, lines in self._by_source.values()])
        self._outbox.send(self._topic, self._partition, value, headers=envelope.headers())
        self._by_source, self._size = {}, 0


class ColumnBatch:
    """Events as a block of columns."""

    def __init__(self, outbox: Outbox, topic: str, partition: int) -> None:
        self._outbox, self._topic, self._partition = outbox, topic, partition
        self._events = EventBlock()

    def add(self, source: str, stamp: int, digest: bytes, values: tuple[Any, ...], plan: Plan) -> None:
        self._events.add(source, stamp, digest, values, plan)
        if self._events.block.is_full(RECORD_BYTES):
            self.send({}, 0)

    def send(self, clocks: dict[int, float], sources: int) -> None:
        block = self._events.block
        send_block(self._outbox, self._topic, self._partition, block.encode() if block.rows else b"", clocks, sources)
        self._events = EventBlock()


def send_block(
    outbox: Outbox, topic: str, partition: int, block: bytes, clocks: dict[int, float], sources: int
) -> None:
    """Events, a tick, or both."""
    if block or clocks:
        envelope = Envelope(VERSION, [], clocks, sources, format=COLUMNS if block else LINES)
        outbox.send(topic, partition, block, headers=envelope.headers())
