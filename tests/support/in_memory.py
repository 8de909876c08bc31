"""Intake and the stages as a worker wires them, with lists in place of Kafka's partitions."""

from collections import defaultdict, deque

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from headwater_pipeline.engine.stage import Stage
from headwater_pipeline.engine.topology import STAGES
from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.topics import BY_RUN, EVENTS, REJECTED, RESULTS, STAGE_INPUTS, Topic
from headwater_pipeline.kafka.intake.router import Regrouper
from headwater_pipeline.kafka.stages.partition import Detecting, Partition, Progress
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_pipeline.kafka.wire.envelope import COLUMNS, read_envelope
from headwater_pipeline.store.rows import EVENTS_TABLE
from headwater_pipeline.store.writer import Writer
from headwater_processors.processor import Placement
from headwater_schemas.rules import parse_rules
from tests.support.twins.formats import format_for

TOPICS = {name: Topic(name, 2, name) for name in (*STAGE_INPUTS.values(), EVENTS, RESULTS, REJECTED)}


class InMemory:
    """With `restart`, each partition is restored from its checkpoint after every record.

    With `outlet`, as in a worker, summaries and drift's values go early to the publisher, and not to `outputs`.
    """

    def __init__(self, rules, now, compact, restart=False, outlet=False):
        self.now, self.compact, self.restart, self.outlet = now, compact, restart, outlet
        self.records, self.outputs, self._unread, self._offset = defaultdict(list), [], deque(), 0
        self._intake = Regrouper(self, TOPICS, Admission(parse_rules(rules)), format_for(compact))
        self._partitions = {}
        for spec in STAGES:
            for number in range(2):
                partition = Partition(*self._parts(spec, number), Progress(rules, now))
                partition.configure()
                self._partitions[STAGE_INPUTS[spec.name], number] = spec, partition

    def send(self, topic, partition, value, headers, key=None):
        self.records[topic].append((read_envelope(headers), value))
        self._unread.append((topic, partition, read_envelope(headers), value))

    def take(self, payloads, again=False):
        """`again` is a redelivery of the same number of records."""
        first, stamp = self._offset - len(payloads) * again, (TIMESTAMP_LOG_APPEND_TIME, round(self.now * 1000))
        messages = [
            Message(partition=0, offset=at, value=each, timestamp=stamp) for at, each in enumerate(payloads, first)
        ]
        self._intake.take(EVENTS, 0, messages, self.now)
        self._offset = first + len(payloads)
        return self

    def wait(self, *steps):
        for seconds in steps:
            self.now += seconds
            self._intake.send(EVENTS, {0: self.now - 0.001}, 1)
            while self._unread:
                self._apply(*self._unread.popleft())
        return self

    def store_in(self, store):
        """As the sink does: one insert for each table and format."""
        blocks = defaultdict(list)
        for envelope, value in self.records[BY_RUN] + self.records[RESULTS]:
            if value:
                blocks[envelope.table or EVENTS_TABLE, envelope.format].append(value)
        for (table, form), values in blocks.items():
            if form == COLUMNS:
                assert Writer(store).try_insert_columns(table, values)
            else:
                store.insert(table, b"\n".join(values))

    def _parts(self, spec, number):
        publisher = Publisher(self, TOPICS, spec, number, format_for(self.compact))
        return (
            spec.name,
            Detecting(Stage(spec, Placement(number, outlet=publisher.encode if self.outlet else None))),
            publisher,
        )

    def _apply(self, topic, number, envelope, value):
        if (topic, number) in self._partitions:
            spec, partition = self._partitions[topic, number]
            self.outputs += partition.apply(partition.progress.next_offset, envelope, value)
            if self.restart:
                partition = Partition.restored(*self._parts(spec, number), partition.checkpoint())
                partition.configure()
                self._partitions[topic, number] = spec, partition
