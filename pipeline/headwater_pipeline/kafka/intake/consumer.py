"""Read the events and spans topics, feed the stages, and send the ticks that are their only clock."""

import logging
import threading
import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from headwater_pipeline.engine.outage_grace import OutageGrace
from headwater_pipeline.engine.stage import TICK_SECONDS
from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.bookmarks import Bookmarks
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.consumers import group_consumer, report_error
from headwater_pipeline.kafka.broker.offsets import Offsets, Place
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topic_watch import TopicWatch
from headwater_pipeline.kafka.broker.topics import BY_AGENT, EVENTS, SPANS, Topic
from headwater_pipeline.kafka.intake.router import Regrouper, by_place
from headwater_pipeline.kafka.intake.watermarks import EndProber, Probe, Source, advance_clocks
from headwater_pipeline.kafka.wire.envelope import MAX_ROWS
from headwater_pipeline.kafka.wire.formats import chosen_format
from headwater_pipeline.metrics.pipeline import CONSUMER_LAG, forget_partition
from headwater_pipeline.rules.watcher import RulesWatcher

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 1.0
_POLL_SECONDS = 0.05
# The broker may have come back just before this worker did, so a restart counts as a short outage.
_RESTART_OUTAGE = 5.0
# A probe this recent shows that there has been no outage since.
_FRESH_SECONDS = 1.0
_BLOCKED_SECONDS = 10.0
_BLOCKED_REPEAT_SECONDS = 60.0
_STAGE_NAMES = {EVENTS: "intake", SPANS: "span-intake"}


class Intake:
    """Stateless: after a crash it sends again from its last commit, and the stages drop what they have seen."""

    def __init__(self, config: KafkaConfig, topics: dict[str, Topic], rules: RulesWatcher) -> None:
        self._rules = rules
        self._outbox = Outbox(config)
        self._regrouper = Regrouper(self._outbox, topics, Admission(rules.rules), chosen_format())
        self._consumer = group_consumer(config, "intake", enable_partition_eof=True, fetch_wait_max_ms=50)
        self._short_names = {topics[name].name: name for name in (EVENTS, SPANS)}
        self._partitions = {topics[name].name: topics[name].partitions for name in (EVENTS, SPANS)}
        self._bookmarks = Bookmarks(self._consumer, {topics[name]: stage for name, stage in _STAGE_NAMES.items()})
        self._watch = TopicWatch(config, topics)
        # What fills one block for each partition, with room for an uneven spread and the last records read.
        self._events_a_tick = topics[BY_AGENT].partitions * MAX_ROWS * 3 // 4
        self._sources: dict[Place, Source] = {}
        self._uncommitted: tuple[int, list[TopicPartition]] | None = None
        self._committed_at = self.ticked_at = 0.0
        offsets = Offsets(config)
        is_first_start = offsets.ends([(topics[BY_AGENT].name, 0)]) == {(topics[BY_AGENT].name, 0): 0}
        self._grace = OutageGrace(time.time() - (0 if is_first_start else _RESTART_OUTAGE))
        self.prober = EndProber(offsets, self._outbox, self._places(), self._grace)

    def run(self, stop: threading.Event) -> None:
        """Until `stop`. Raises if a record cannot be delivered, the consumer fails for good, or the topics change."""
        self._consumer.subscribe(list(self._short_names), self._assigned, self._revoked, self._revoked)
        seen_probe = None
        try:
            while not stop.is_set():
                self._take(self._consumer.consume(2000, _POLL_SECONDS))
                self._follow_topics()
                if time.monotonic() - self.ticked_at >= TICK_SECONDS - _POLL_SECONDS:
                    self.prober.wanted.set()
                # A tick follows each fresh probe, so none pile up while the broker is away.
                if (probe := self.prober.latest) and probe is not seen_probe:
                    seen_probe, self.ticked_at = probe, time.monotonic()
                    self.prober.wanted.clear()
                    self._tick(probe)
                elif probe and self._is_flooded(probe):
                    self._tick(probe)
                self._commit_delivered()
            self._outbox.close()
        finally:
            self._consumer.close()

    def _follow_topics(self) -> None:
        """A stage must wait for the clock of a new partition from now on, though no one reads it yet."""
        self._watch.poll()
        for topic, known in self._partitions.items():
            if (count := self._watch.partitions[topic]) > known:
                log.info("%s has grown from %d to %d partitions", topic, known, count)
                self._partitions[topic] = count
                self.prober.places = self._places()

    def _is_flooded(self, probe: Probe) -> bool:
        """A backlog is read at many times its rate. With more ticks, the stages hold less of it at once."""
        is_fresh = self._outbox.broker_time() - probe.at < _FRESH_SECONDS
        return is_fresh and self._regrouper.unticked >= self._events_a_tick

    def _places(self) -> list[Place]:
        return [(topic, partition) for topic, count in self._partitions.items() for partition in range(count)]

    def _take(self, messages: list[Message]) -> None:
        grouped, errors = by_place(messages)
        now = self._outbox.broker_time()
        for (topic, partition), records in grouped.items():
            if source := self._sources.get((topic, partition)):
                self._regrouper.take(self._short_names[topic], partition, records, now)
                position, last = (records[-1].offset() or 0) + 1, min(now, records[-1].timestamp()[1] / 1000)
                if self._bookmarks.read((topic, partition), records[0].offset() or 0, position):
                    source.lost_records_before(min(now, records[0].timestamp()[1] / 1000))
                source.read_records(position, last, (min(now, each.timestamp()[1] / 1000) for each in records), now)
        for message in errors:
            self._note_error(message)

    def _note_error(self, message: Message) -> None:
        error, place = message.error(), (message.topic() or "", message.partition() or 0)
        if error and error.code() != KafkaError._PARTITION_EOF:
            report_error("Intake", message, error)
        elif (source := self._sources.get(place)) and (end := message.offset() or 0) >= (source.position or 0):
            self._bookmarks.read(place, end, end)
            source.read_to(end)

    def _tell_of_blocked(self, probe: Probe) -> None:
        for (topic, partition), source in self._sources.items():
            if source.position is None or (unread := probe.ends.get((topic, partition), 0) - source.position) <= 0:
                continue
            source.blocked_since = source.blocked_since or probe.at
            if probe.at - source.blocked_since > _BLOCKED_SECONDS:
                source.blocked_since = probe.at + _BLOCKED_REPEAT_SECONDS - _BLOCKED_SECONDS
                log.warning(
                    "The clock stands, since %s:%d has %d records that Kafka does not give out. Most likely a producer "
                    "has left a transaction open at offset %d.",
                    *(topic, partition, unread, source.position),
                )

    def _tick(self, probe: Probe) -> None:
        if self._rules.rules is not self._regrouper.admission.rules:
            self._regrouper.admission = Admission(self._rules.rules)
        clocks = advance_clocks(self._sources, probe, self._grace.ceiling)
        self._tell_of_blocked(probe)
        for topic, name in self._short_names.items():
            of_topic = {partition: clock for (owner, partition), clock in clocks.items() if owner == topic}
            self._regrouper.send(name, of_topic, self._partitions[topic])
        positions = {place: each.position for place, each in self._sources.items() if each.position is not None}
        if self._uncommitted is None and time.monotonic() - self._committed_at >= _COMMIT_SECONDS and positions:
            self._uncommitted = self._outbox.mark(), self._bookmarks.to_commit(positions)
            for (topic, partition), position in positions.items():
                lag = max(0, probe.ends.get((topic, partition), 0) - position)
                CONSUMER_LAG.labels(_STAGE_NAMES[self._short_names[topic]], str(partition)).set(lag)

    def _commit_delivered(self) -> None:
        self._outbox.poll()
        if self._uncommitted and self._outbox.is_delivered(self._uncommitted[0]):
            # A commit that fails only means that more is read again.
            with suppress(KafkaException):
                self._consumer.commit(offsets=self._uncommitted[1], asynchronous=True)
            self._uncommitted, self._committed_at = None, time.monotonic()

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._sources |= {(each.topic, each.partition): Source() for each in partitions}
        self._bookmarks.resume(partitions)

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        # If they come back they are read again from the commit, and a batch must never hold stamps that fall.
        for name in self._short_names.values():
            self._regrouper.send(name, {}, 0)
        self._uncommitted = None
        for each in partitions:
            self._sources.pop((each.topic, each.partition), None)
            forget_partition(_STAGE_NAMES[self._short_names[each.topic]], each.partition)
