"""Kafka to ClickHouse. It keeps no state: every table drops repeats, so at least once is exactly once."""

import logging
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress

from confluent_kafka import KafkaException, Message, TopicPartition

from headwater_pipeline.kafka.broker.bookmarks import Bookmarks
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.consumers import group_consumer, report_error
from headwater_pipeline.kafka.broker.topics import BY_RUN, FINDINGS, REJECTED, RESULTS, Topic
from headwater_pipeline.kafka.wire.envelope import COLUMNS, LINES, read_envelope
from headwater_pipeline.metrics.pipeline import CONSUMER_LAG, forget_partition
from headwater_pipeline.store import Store
from headwater_pipeline.store.rows import EVENTS_TABLE, FINDINGS_TABLE
from headwater_pipeline.store.writer import Writer
from headwater_schemas.incident import Incident

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 1.0
_HURRY_SECONDS = 0.3
_BUSY_SECONDS = 4.0
_BUSY_BYTES = 1024 * 1024
_FLUSH_BYTES = 32 * 1024 * 1024
_RETRY_SECONDS = 2.0
_HURRIED = (FINDINGS_TABLE, str(Incident.TABLE))
_ALERT = re.compile(rb'"severity":"alert"')
_ALERT_OR_WARNING = re.compile(rb'"severity":"(?:alert|warn)"')


class Sink:
    def __init__(self, config: KafkaConfig, topics: dict[str, Topic], store: Store, group: str) -> None:
        self._consumer = group_consumer(config, group, fetch_wait_max_ms=100)
        self._writer = Writer(store)
        self._names = {topics[name].name: name for name in (BY_RUN, FINDINGS, RESULTS, REJECTED)}
        self._bookmarks = Bookmarks(self._consumer, {topics[name]: f"sink-{name}" for name in self._names.values()})
        self._fixed_tables = {topics[BY_RUN].name: EVENTS_TABLE, topics[FINDINGS].name: FINDINGS_TABLE}
        # By table and format.
        self._blocks: dict[tuple[str, str], list[bytes]] = defaultdict(list)
        self._size = 0
        self._taken_at = 0.0
        self._positions: dict[tuple[str, int], int] = {}

    def run(self, stop: threading.Event) -> None:
        """Until `stop`. While a table fails the others go on, until 32 MiB wait. Then Kafka keeps the rows."""
        self._consumer.subscribe(list(self._names), self._assigned, self._revoked, self._revoked)
        flushed_at = hurried_at = time.monotonic()
        try:
            while not stop.is_set():
                for message in self._consumer.consume(64, 0.1):
                    self._take(message)
                if self._news_is_due(time.monotonic() - hurried_at):
                    for table in _HURRIED:
                        self._write(table, LINES)
                    hurried_at = time.monotonic()
                if self._flush_is_due(time.monotonic() - flushed_at):
                    flushed_at = time.monotonic()
                    while not self._flush():
                        flushed_at = time.monotonic() + _RETRY_SECONDS
                        if self._size <= _FLUSH_BYTES or stop.wait(_RETRY_SECONDS):
                            break
            self._flush()
        finally:
            self._consumer.close()

    def _news_is_due(self, waited: float) -> bool:
        """A notification links to them, so warnings do not wait for the other rows, and incidents hardly at all."""
        findings, incidents = (self._blocks.get((table, LINES), []) for table in _HURRIED)
        if waited < _HURRY_SECONDS or not (findings or incidents):
            return False
        urgent = _ALERT_OR_WARNING if waited >= _FLUSH_SECONDS else _ALERT
        return bool(incidents) or any(map(urgent.search, findings))

    def _flush_is_due(self, waited: float) -> bool:
        """Each insert and each merge has a fixed cost, so heavy traffic goes in fewer, larger parts."""
        is_busy = self._size > _BUSY_BYTES and time.monotonic() - self._taken_at < _FLUSH_SECONDS
        return self._size > _FLUSH_BYTES or waited >= (_BUSY_SECONDS if is_busy else _FLUSH_SECONDS)

    def _take(self, message: Message) -> None:
        if error := message.error():
            report_error("Sink", message, error)
            return
        topic, value = message.topic() or "", message.value()
        place, offset = (topic, message.partition() or 0), message.offset() or 0
        self._bookmarks.read(place, offset, offset + 1)
        self._positions[place] = offset + 1
        if not value:
            return
        envelope = read_envelope(message.headers())
        if envelope and (table := self._fixed_tables.get(topic) or envelope.table):
            self._blocks[table, envelope.format].append(value)
            self._size += len(value)
            self._taken_at = time.monotonic()
        else:
            log.warning("Skipped a record in %s that Headwater did not write, at %s", topic, message.offset())

    def _write(self, table: str, form: str) -> None:
        if not (blocks := self._blocks.get((table, form))):
            return
        if form == COLUMNS:
            is_written = self._writer.try_insert_columns(table, blocks)
        else:
            is_written = self._writer.try_insert(
                table, b"\n".join(block.removesuffix(b"\n") for block in blocks) + b"\n"
            )
        if is_written:
            del self._blocks[table, form]

    def _flush(self) -> bool:
        """Rows first, then offsets."""
        for table, form in list(self._blocks):
            self._write(table, form)
        self._size = sum(len(block) for blocks in self._blocks.values() for block in blocks)
        if self._blocks:
            return False
        positions = self._bookmarks.to_commit(self._positions)
        self._positions.clear()
        # A commit that fails only means that some rows are written again.
        with suppress(KafkaException):
            for each in positions:
                end = self._consumer.get_watermark_offsets(each, cached=True)[1]
                CONSUMER_LAG.labels(self._label(each), str(each.partition)).set(max(0, end - each.offset))
            if positions:
                self._consumer.commit(offsets=positions, asynchronous=True)
        return True

    def _assigned(self, _: object, partitions: list[TopicPartition]) -> None:
        self._bookmarks.resume(partitions)

    def _revoked(self, _: object, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self._positions.pop((each.topic, each.partition), None)
            forget_partition(self._label(each), each.partition)

    def _label(self, partition: TopicPartition) -> str:
        return f"sink-{self._names[partition.topic]}"
