"""JSON Lines between stages. In plain Python this is the cheapest format, since msgspec does all the work."""

from collections.abc import Iterator
from typing import Final

import msgspec
from confluent_kafka import Message

from headwater_pipeline.engine.topology import AGENTS, RUNS
from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import Topic
from headwater_pipeline.kafka.wire.envelope import LINES, RECORD_BYTES, VERSION, Envelope, partition_of
from headwater_pipeline.kafka.wire.interface import Blocks
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_processors.processor import Output
from headwater_schemas.encoding import joined_lines
from headwater_schemas.event import Event

_REMEMBERED_OWNERS: Final = 16_384
_encode: Final = msgspec.json.Encoder().encode


class Batch:
    """What waits for one partition of a stage. Stages act only on a tick, so items travel with the next one."""

    def __init__(self, outbox: Outbox, topic: str, partition: int) -> None:
        self._outbox, self._topic, self._partition = outbox, topic, partition
        self._by_source: dict[str, tuple[list[int], list[bytes]]] = {}
        self._size = 0

    def add(self, source: str, stamp: int, line: bytes) -> None:
        stamps, lines = self._by_source.get(source) or ([], [])
        # The traces stage, after a crash, writes again what it wrote before.
        if stamps and stamp <= stamps[-1]:
            return
        if self._size + len(line) > RECORD_BYTES:
            self.send({}, 0)
            stamps, lines = [], []
        if not stamps:
            self._by_source[source] = stamps, lines
        stamps.append(stamp)
        lines.append(line)
        self._size += len(line)

    def send(self, clocks: dict[int, float], sources: int) -> None:
        if not (self._by_source or clocks):
            return
        envelope = Envelope(VERSION, [(name, stamps) for name, (stamps, _) in self._by_source.items()], clocks, sources)
        value = b"\n".join([b"\n".join(lines) for _, lines in self._by_source.values()])
        self._outbox.send(self._topic, self._partition, value, headers=envelope.headers())
        self._by_source, self._size = {}, 0


class LineRouter:
    def __init__(self, outbox: Outbox, topics: dict[str, Topic]) -> None:
        self._by_agent, self._by_run = (
            [Batch(outbox, topic.name, each) for each in range(topic.partitions)]
            for topic in (topics[AGENTS.topic], topics[RUNS.topic])
        )
        self._room = min(topics[AGENTS.topic].room, topics[RUNS.topic].room)
        self._owners: dict[tuple[str, str], int] = {}

    def scan(
        self, source: str, partition: int, messages: list[Message], start: int, now: float, admission: Admission
    ) -> tuple[int, int, int]:
        return start, 0, 0

    def add(self, source: str, stamp: int, event: Event) -> None:
        if len(line := _encode(event)) > self._room:
            line = fitted(event, _encode, self._room)
        if event.type not in AGENTS.skips:
            self._by_agent[self._owner(event.project, AGENTS.key(event))].add(source, stamp, line)
        # The sink stores the events of this topic, so it gets them all.
        self._by_run[self._owner(event.project, RUNS.key(event))].add(source, stamp, line)

    def send(self, clocks: dict[int, float], sources: int) -> None:
        for batch in self._by_agent + self._by_run:
            batch.send(clocks, sources)

    def _owner(self, project: str, name: str) -> int:
        owner = self._owners.get((project, name))
        if owner is None:
            if len(self._owners) >= _REMEMBERED_OWNERS:
                self._owners.clear()
            owner = self._owners[project, name] = partition_of(project, name, len(self._by_run))
        return owner


class LinesFormat:
    name = LINES

    def event_router(self, outbox: Outbox, topics: dict[str, Topic]) -> LineRouter:
        return LineRouter(outbox, topics)

    def table_blocks(self) -> dict[type, Blocks]:
        return {}

    def encode(self, item: Output) -> bytes:
        return _encode(item)

    def join(self, items: list[bytes]) -> Iterator[tuple[bytes, int]]:
        return ((block, block.count(b"\n") + 1) for block in joined_lines(items, RECORD_BYTES))
