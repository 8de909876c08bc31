"""Send a stage's outputs to their topics."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from headwater_pipeline.engine.topology import NOTIFIER, StageSpec, as_item, by_project, followers, takers
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import EVENTS, RESULTS, Topic
from headwater_pipeline.kafka.wire.envelope import COLUMNS, FROM_TRACES, STAMP_BITS, VERSION, Envelope, partition_of
from headwater_pipeline.kafka.wire.interface import Blocks, RecordFormat
from headwater_pipeline.kafka.wire.lines import LinesFormat
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_pipeline.kafka.wire.producers import send_records
from headwater_processors.processor import Output
from headwater_schemas.encoding import encode_event
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.record import Record

_ITEMS_A_TICK = 500
# Other programs read the findings topic, and intake reads the events topic.
_PLAIN = LinesFormat()


class Publisher:
    """One stage partition's outputs. Given the same outputs for the same offsets, it gives the same stamps."""

    def __init__(
        self, outbox: Outbox, topics: dict[str, Topic], spec: StageSpec, partition: int, form: RecordFormat = _PLAIN
    ) -> None:
        self._outbox, self._topics, self._spec, self._partition, self._format = outbox, topics, spec, partition, form
        self._source = f"{topics[spec.topic].incarnation}/{partition}"
        self._followers = followers(spec.name)
        self.last_stamp = 0
        self._unticked = 0
        self._for_stages: dict[tuple[str, int], list[bytes]] = defaultdict(list)
        # Stamped, and waiting for `flush`.
        self._stamped: dict[tuple[str, int], tuple[list[bytes], list[int]]] = defaultdict(lambda: ([], []))
        self._blocks = form.table_blocks()
        self._blocks_by_class: dict[type, Blocks | None] = {}
        # What the blocks hold, in case one turns out too large.
        self._in_blocks: list[Any] = []
        self._rows: list[Record] = []
        self._is_holding = False

    def encode(self, outputs: Sequence[Output]) -> list[Output]:
        """The outlet for processors. What it does not return waits as bytes for the next `publish`."""
        if not self._blocks:
            return list(outputs)
        others: list[Output] = []
        for output in outputs:
            if blocks := self._blocks_for(type(output)):
                self._queue_for_stages(output)
                blocks.add(output)
                self._in_blocks.append(output)
            elif isinstance(output, Record) and output.TABLE is None and takers(self._spec, type(output)):
                self._queue_for_stages(output)
            else:
                others.append(output)
        self._is_holding |= len(others) < len(outputs)
        return others

    def publish(self, outputs: Sequence[Output], offset: int) -> None:
        """Findings go at once. A stage that ticks others keeps the rest for that tick, before which none is read."""
        if not (outputs or self._is_holding):
            return
        others, self._is_holding = self.encode(outputs), False
        # From the offset, so that stamps still rise if a checkpoint is lost.
        self.last_stamp = max(self.last_stamp, offset << STAMP_BITS)
        for output in others:
            if isinstance(output, Finding):
                owner = self._owner(NOTIFIER, output)
                line = fitted(output, _PLAIN.encode, self._topics[NOTIFIER.topic].room)
                self._send(NOTIFIER.topic, owner, [line], self._stamps(1), _PLAIN, output.project.encode())
            self._queue_for_stages(output)
        for place, items in self._for_stages.items():
            self._unticked += len(items)
            waiting, stamps = self._stamped[place]
            waiting += items
            stamps += self._stamps(len(items))
        self._for_stages.clear()
        events = [fitted(each, encode_event, MAX_EVENT_BYTES) for each in others if isinstance(each, Event)]
        spread = self._partition % self._topics[EVENTS].partitions
        self._send(EVENTS, spread, events, self._stamps(len(events)), _PLAIN, FROM_TRACES)
        self._rows += [each for each in others if isinstance(each, Record)]
        if not self._followers:
            self.flush()

    def flush(self) -> None:
        """Send all that has been published. It must come before a checkpoint."""
        for (topic, owner), (items, stamps) in self._stamped.items():
            self._send(topic, owner, items, stamps, self._format)
        self._stamped.clear()
        if self._rows or self._in_blocks:
            rows, self._rows = self._rows, []
            self._store(rows)

    def pass_on(self, before: float, clock: float) -> None:
        """Tick the stages that follow this one: once a second, since ticks are not free, or when many items wait."""
        if int(clock) == int(before) and self._unticked < _ITEMS_A_TICK:
            return
        self._unticked = 0
        self.flush()
        for follower in self._followers:
            topic = self._topics[follower.topic]
            if follower.key is self._spec.key is by_project:
                # A project stays in its partition, which has this one source.
                headers, partitions = Envelope(VERSION, clocks={0: clock}, sources=1).headers(), [self._partition]
            else:
                sources = self._topics[self._spec.topic].partitions
                headers = Envelope(VERSION, clocks={self._partition: clock}, sources=sources).headers()
                partitions = list(range(topic.partitions))
            for partition in partitions:
                self._outbox.send(topic.name, partition, b"", headers=headers)

    def _blocks_for(self, kind: type) -> Blocks | None:
        if kind not in self._blocks_by_class:
            self._blocks_by_class[kind] = next(
                (own for base, own in self._blocks.items() if issubclass(kind, base)), None
            )
        return self._blocks_by_class[kind]

    def _owner(self, spec: StageSpec, output: Output) -> int:
        return partition_of(output.project, spec.key(output), self._topics[spec.topic].partitions)

    def _queue_for_stages(self, output: Output) -> None:
        for spec in takers(self._spec, type(output)):
            item = fitted(as_item(output), self._format.encode, self._topics[spec.topic].room)
            self._for_stages[spec.topic, self._owner(spec, output)].append(item)

    def _store(self, records: list[Record]) -> None:
        topic = self._topics[RESULTS]
        for kind, blocks in self._blocks.items():
            assert issubclass(kind, Record)
            taken = blocks.take()
            if any(len(block) > topic.room for block in taken):
                # As JSON, each row can be cut by itself.
                records += [each for each in self._in_blocks if isinstance(each, kind)]
                continue
            for block in taken:
                headers = Envelope(VERSION, table=kind.TABLE, format=COLUMNS).headers()
                self._outbox.send(topic.name, self._partition % topic.partitions, block, headers=headers)
        self._in_blocks.clear()
        send_records(self._outbox, self._topics, records, self._partition)

    def _stamps(self, count: int) -> list[int]:
        self.last_stamp += count
        return list(range(self.last_stamp - count + 1, self.last_stamp + 1))

    def _send(
        self,
        topic: str,
        partition: int,
        items: list[bytes],
        stamps: list[int],
        form: RecordFormat,
        key: bytes | None = None,
    ) -> None:
        start = 0
        for value, count in form.join(items):
            envelope = Envelope(VERSION, [(self._source, stamps[start : start + count])], format=form.name)
            start += count
            self._outbox.send(self._topics[topic].name, partition, value, key=key, headers=envelope.headers())
