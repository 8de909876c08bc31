"""Intake's work on each record: decode, validate, price, stamp, and sort into a batch for each owner."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.ingest.inputs import decode_spans
from headwater_pipeline.kafka.broker.config import MAX_RECORD_BYTES
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import BY_TRACE, EVENTS, SPANS, Topic
from headwater_pipeline.kafka.wire.envelope import FROM_TRACES, GROWN, STAMP_BITS, Envelope, partition_of, read_envelope
from headwater_pipeline.kafka.wire.interface import RecordFormat
from headwater_pipeline.kafka.wire.lines import Batch
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_pipeline.kafka.wire.producers import send_records
from headwater_pipeline.metrics.pipeline import EVENTS as EVENTS_ACCEPTED
from headwater_schemas.decoding import BadInput, decode_event, decode_payload

_encode = msgspec.json.Encoder().encode


class Regrouper:
    def __init__(self, outbox: Outbox, topics: dict[str, Topic], admission: Admission, form: RecordFormat) -> None:
        self._outbox, self._topics = outbox, topics
        self.admission = admission
        # How many events have been taken since the last tick.
        self.unticked = 0
        self._has_spans, self._spans_ticked_at = False, 0
        self._router = form.event_router(outbox, topics)
        self._by_trace = [Batch(outbox, topics[BY_TRACE].name, each) for each in range(topics[BY_TRACE].partitions)]

    def take(self, topic: str, partition: int, messages: Sequence[Message], now: float) -> None:
        """Records of one partition of the events or spans topic, in order."""
        source = f"{self._topics[topic].incarnation}/{partition}"
        if topic == EVENTS:
            self._take_events(source, partition, list(messages), now)
        else:
            self._take_spans(source, list(messages), now)

    def send(self, topic: str, clocks: dict[int, float], sources: int) -> None:
        """Send what waits from that topic, with a tick for every partition downstream."""
        if topic == EVENTS:
            self._router.send(clocks, sources)
            self.unticked = 0
        elif self._spans_need(clocks):
            for batch in self._by_trace:
                batch.send(clocks, sources)

    def _spans_need(self, clocks: dict[int, float]) -> bool:
        """Many send no spans at all, and then one tick a second will do."""
        clock = max(clocks.values(), default=0.0)
        if clocks and not self._has_spans and int(clock) == self._spans_ticked_at:
            return False
        self._spans_ticked_at = int(clock)
        return True

    def _take_events(self, source: str, partition: int, messages: list[Message], now: float) -> None:
        accepted = place = 0
        while place < len(messages):
            place, count, taken = self._router.scan(source, partition, messages, place, now, self.admission)
            accepted += count
            if place < len(messages):
                accepted += self._decode(source, messages[place], now, taken)
                place += 1
        self.unticked += accepted
        EVENTS_ACCEPTED.inc(accepted)

    def _decode(self, source: str, message: Message, now: float, taken: int) -> int:
        """Route the record's events, but for the first `taken`. Returns how many it has."""
        events, bad = decode_payload(message.value() or b"")
        if bad and message.key() == GROWN:
            with suppress(ValueError):
                events, bad = [decode_event(message.value() or b"", MAX_RECORD_BYTES)], []
        appended: int = message.timestamp()[1]
        stamp: int = (message.offset() or 0) << STAMP_BITS
        arrived = _arrival(appended, now)
        if bad:
            self._set_aside(EVENTS, message, bad, arrived)
        if (envelope := _from_traces(message)) and envelope.stamps:
            source, stamp = envelope.stamps[0][0], envelope.stamps[0][1][0]
        stamp += taken
        for event in events[taken:] if taken else events:
            self.admission.admit(event, arrived, f"{appended}-{message.partition()}-{stamp}")
            self._router.add(source, stamp, event)
            stamp += 1
        return len(events)

    def _take_spans(self, source: str, messages: list[Message], now: float) -> None:
        self._has_spans = True
        for message in messages:
            spans, bad = decode_spans(message.value() or b"")
            arrived = _arrival(message.timestamp()[1], now)
            for stamp, span in enumerate(spans, (message.offset() or 0) << STAMP_BITS):
                span.arrived = arrived
                line = fitted(span, _encode, self._topics[BY_TRACE].room)
                self._by_trace[partition_of(span.project, "", len(self._by_trace))].add(source, stamp, line)
            self._set_aside(SPANS, message, bad, arrived)

    def _set_aside(self, topic: str, message: Message, bad: list[BadInput], arrived: float) -> None:
        place = f"{message.partition()}:{message.offset()}"
        origin = self._topics[topic]
        rejected = set_aside(bad, f"{origin.name}:{place}", f"{origin.incarnation}:{place}", arrived)
        send_records(self._outbox, self._topics, rejected, message.partition() or 0)


def by_place(messages: list[Message]) -> tuple[dict[tuple[str, int], list[Message]], list[Message]]:
    """The records of each topic and partition, and apart from them the errors. Records mostly come in stretches."""
    records: dict[tuple[str, int], list[Message]] = {}
    errors: list[Message] = []
    stretch: list[Message] = []
    last_topic, last_partition = "", -1
    for message in messages:
        if message.error() is not None:
            errors.append(message)
            continue
        topic, partition = message.topic() or "", message.partition() or 0
        if partition != last_partition or topic != last_topic:
            stretch, last_topic, last_partition = records.setdefault((topic, partition), []), topic, partition
        stretch.append(message)
    return records, errors


def _from_traces(message: Message) -> Envelope | None:
    key = message.key()
    return read_envelope(message.headers()) if key is not None and key == FROM_TRACES else None


def _arrival(appended_ms: int, now: float) -> float:
    """A record from before the topic had LogAppendTime bears its producer's time, which may be anything."""
    arrived = appended_ms / 1000
    return arrived if 0 < arrived < now + 60 else now
