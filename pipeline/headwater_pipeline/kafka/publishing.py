"""Send a stage's outputs to their topics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from headwater_pipeline.columns.records import LAYOUTS, RecordBlocks
from headwater_pipeline.compiled import is_compiled
from headwater_pipeline.kafka.envelope import (
    ARRAY,
    COLUMNS,
    FROM_TRACES,
    LINES,
    STAMP_BITS,
    VERSION,
    Envelope,
    partition_of,
)
from headwater_pipeline.kafka.outbox import Outbox
from headwater_pipeline.kafka.topics import BY_PROJECT, EVENTS, FINDINGS, REJECTED, RESULTS, SPANS, Topic
from headwater_pipeline.store.rows import rows_by_table
from headwater_processors.processor import Output
from headwater_schemas.drift import DriftPoints
from headwater_schemas.encoding import encode_event, joined_lines
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.record import Notice, Record, Rejected
from headwater_schemas.run import OpenRun, RunSummary
from headwater_schemas.span import Span

if TYPE_CHECKING:
    from headwater_pipeline.columns import _native

# Under a broker's default limit, since a topic that was there before us may have it.
RECORD_BYTES = 512 * 1024

_SUMMARIES_A_TICK = 500
_FOR_DRIFT = (RunSummary, Notice)
_encode = msgspec.json.Encoder().encode
_pack = msgspec.msgpack.Encoder().encode


def send_records(outbox: Outbox, topics: dict[str, Topic], records: Iterable[Record], spread: int = 0) -> None:
    """Rows for the sink. Writing one twice does no harm, so they need no stamps."""
    for table, json_lines in rows_by_table(records).items():
        topic = topics[REJECTED if table == Rejected.TABLE else RESULTS]
        headers = Envelope(VERSION, table=table).headers()
        blocks = (
            [json_lines] if len(json_lines) <= RECORD_BYTES else joined_lines(json_lines.splitlines(), RECORD_BYTES)
        )
        for block in blocks:
            outbox.send(topic.name, spread % topic.partitions, block, headers=headers)


def send_events(outbox: Outbox, topics: dict[str, Topic], events: Iterable[Event], spread: int = 0) -> None:
    """As any producer would. Those with the same `spread` keep their order."""
    for block in joined_lines(map(encode_event, events), RECORD_BYTES):
        outbox.send(topics[EVENTS].name, spread % topics[EVENTS].partitions, block)


def send_spans(outbox: Outbox, topics: dict[str, Topic], spans: Iterable[Span]) -> None:
    for block in joined_lines(map(_encode, spans), RECORD_BYTES):
        outbox.send(topics[SPANS].name, outbox.mark() % topics[SPANS].partitions, block)


def _without_graph(summary: RunSummary) -> RunSummary:
    """The drift stage reads no graph, and that is a third of a summary."""
    return replace(summary, graph=[], parallel=[], critical_path=[])


def _arrays(items: list[bytes]) -> Iterator[tuple[bytes, int]]:
    """Items in MessagePack, as arrays of at most RECORD_BYTES or of one item, each with its length."""
    start = size = 0
    for end, item in enumerate(items, 1):
        size += len(item)
        if end == len(items) or size + len(items[end]) > RECORD_BYTES:
            yield _pack([msgspec.Raw(each) for each in items[start:end]]), end - start
            start, size = end, 0


def _record_blocks(kind: type[Record]) -> "RecordBlocks | _native.RecordBlocks":
    if not is_compiled():
        return RecordBlocks(RECORD_BYTES)
    from headwater_pipeline.columns.native import native_record_blocks

    return native_record_blocks(kind, RECORD_BYTES)


class Publisher:
    """One stage partition's outputs. Given the same outputs for the same offsets, it gives the same stamps.

    `compact` sends summaries and drift's values in binary formats, which cost less once the code is compiled.
    """

    def __init__(
        self, outbox: Outbox, topics: dict[str, Topic], origin: Topic, partition: int, compact: bool = False
    ) -> None:
        self._outbox, self._topics, self._partition = outbox, topics, partition
        self._source = f"{origin.incarnation}/{partition}"
        self._sources = origin.partitions
        self._compact = compact
        self.last_stamp = 0
        self._unticked = 0
        self._for_drift: dict[int, list[bytes]] = defaultdict(list)
        self._blocks = {kind: _record_blocks(kind) for kind in LAYOUTS} if compact else {}
        self._is_holding = False

    def encode(self, outputs: Sequence[Output]) -> list[Output]:
        """The outlet for processors. What it does not return waits as bytes for the next `publish`."""
        if not self._compact:
            return list(outputs)
        others: list[Output] = []
        for output in outputs:
            if isinstance(output, RunSummary):
                self._queue_for_drift(output.project, _pack(_without_graph(output)))
                self._blocks[RunSummary].add(output)
            elif type(output) is DriftPoints or type(output) is OpenRun:
                self._blocks[type(output)].add(output)
            elif isinstance(output, Notice):
                self._queue_for_drift(output.project, _pack(output))
            else:
                others.append(output)
        self._is_holding |= len(others) < len(outputs)
        return others

    def publish(self, outputs: Sequence[Output], offset: int) -> None:
        if not (outputs or self._is_holding):
            return
        others, self._is_holding = self.encode(outputs), False
        # From the offset, so that stamps still rise if a checkpoint is lost.
        self.last_stamp = max(self.last_stamp, offset << STAMP_BITS)
        for output in others:
            if isinstance(output, Finding):
                owner = partition_of(output.project, "", self._topics[FINDINGS].partitions)
                self._send(FINDINGS, owner, [_encode(output)], output.project.encode())
            elif isinstance(output, _FOR_DRIFT):
                self._queue_for_drift(output.project, _encode(output))
        for owner, items in self._for_drift.items():
            self._send_to_drift(owner, items)
        self._for_drift.clear()
        events = [encode_event(each) for each in others if isinstance(each, Event)]
        self._send(EVENTS, self._partition % self._topics[EVENTS].partitions, events, FROM_TRACES)
        self._store([each for each in others if isinstance(each, Record)])

    def owes_tick(self) -> bool:
        """Whether the drift stage is holding enough summaries to be worth one."""
        return self._unticked >= _SUMMARIES_A_TICK

    def pass_on(self, clock: float) -> None:
        """The tick for the drift stage."""
        self._unticked = 0
        headers = Envelope(VERSION, clocks={self._partition: clock}, sources=self._sources).headers()
        for partition in range(self._topics[BY_PROJECT].partitions):
            self._outbox.send(self._topics[BY_PROJECT].name, partition, b"", headers=headers)

    def _queue_for_drift(self, project: str, item: bytes) -> None:
        self._for_drift[partition_of(project, "", self._topics[BY_PROJECT].partitions)].append(item)

    def _send_to_drift(self, partition: int, items: list[bytes]) -> None:
        self._unticked += len(items)
        if not self._compact:
            self._send(BY_PROJECT, partition, items)
            return
        for block, count in _arrays(items):
            headers = self._stamp(count, ARRAY).headers()
            self._outbox.send(self._topics[BY_PROJECT].name, partition, block, headers=headers)

    def _store(self, records: list[Record]) -> None:
        topic = self._topics[RESULTS]
        for kind, blocks in self._blocks.items():
            for block in blocks.take():
                headers = Envelope(VERSION, table=kind.TABLE, format=COLUMNS).headers()
                self._outbox.send(topic.name, self._partition % topic.partitions, block, headers=headers)
        send_records(self._outbox, self._topics, records, self._partition)

    def _send(self, topic: str, partition: int, lines: list[bytes], key: bytes | None = None) -> None:
        for block in joined_lines(lines, RECORD_BYTES):
            headers = self._stamp(block.count(b"\n") + 1, LINES).headers()
            self._outbox.send(self._topics[topic].name, partition, block, key=key, headers=headers)

    def _stamp(self, count: int, form: str) -> Envelope:
        """The envelope of a record with the next `count` outputs."""
        first = self.last_stamp + 1
        self.last_stamp += count
        return Envelope(VERSION, [(self._source, list(range(first, first + count)))], format=form)
