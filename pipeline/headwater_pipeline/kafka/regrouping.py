"""Intake's work on each record: decode, validate, price, stamp, and sort into a batch for each owner."""

from collections.abc import Sequence

import msgspec
from confluent_kafka import Message

from headwater_pipeline.inputs import decode_spans
from headwater_pipeline.kafka.envelope import FROM_TRACES, STAMP_BITS, VERSION, Envelope, partition_of, read_envelope
from headwater_pipeline.kafka.outbox import Outbox
from headwater_pipeline.kafka.publishing import RECORD_BYTES, send_records
from headwater_pipeline.kafka.topics import BY_AGENT, BY_RUN, BY_TRACE, EVENTS, SPANS, Topic
from headwater_pipeline.metrics.pipeline import EVENTS as EVENTS_ACCEPTED
from headwater_pipeline.pricing import Pricer
from headwater_pipeline.rejects import set_aside
from headwater_pipeline.repeats import OUR_ID_PREFIX
from headwater_pipeline.stage import CONTROL_TYPES
from headwater_schemas.decoding import BadInput, decode_payload

_encode = msgspec.json.Encoder().encode


class Batch:
    """What waits for one partition of a stage. Stages act only on a tick, so items travel with the next one."""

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


class Regrouper:
    def __init__(self, outbox: Outbox, topics: dict[str, Topic], pricer: Pricer) -> None:
        self._outbox, self._topics = outbox, topics
        self.pricer = pricer
        self._by_agent, self._by_run, self._by_trace = (
            [Batch(outbox, topics[name].name, partition) for partition in range(topics[name].partitions)]
            for name in (BY_AGENT, BY_RUN, BY_TRACE)
        )

    def take(self, topic: str, partition: int, messages: Sequence[Message], now: float) -> None:
        """Records of one partition of the events or spans topic, in order."""
        source = f"{self._topics[topic].incarnation}/{partition}"
        (self._take_events if topic == EVENTS else self._take_spans)(source, messages, now)

    def send(self, topic: str, clocks: dict[int, float], sources: int) -> None:
        """Send what waits from that topic, with a tick for every partition downstream."""
        for batch in self._by_agent + self._by_run if topic == EVENTS else self._by_trace:
            batch.send(clocks, sources)

    def _take_events(self, own_source: str, messages: Sequence[Message], now: float) -> None:
        by_agent, by_run, owners, price = self._by_agent, self._by_run, len(self._by_run), self.pricer.price
        accepted = 0
        for message in messages:
            events, bad = decode_payload(message.value() or b"")
            appended = message.timestamp()[1]
            arrived = _arrival(appended, now)
            source, stamp = own_source, (message.offset() or 0) << STAMP_BITS
            if bad:
                self._set_aside(EVENTS, message, bad, arrived)
            if message.key() == FROM_TRACES and (envelope := read_envelope(message.headers())) and envelope.stamps:
                source, stamp = envelope.stamps[0][0], envelope.stamps[0][1][0]
            for event in events:
                event.arrived = arrived
                if event.event_id is None:
                    event.event_id = f"{OUR_ID_PREFIX}{appended}-{message.partition()}-{stamp}"
                kind, project, run_id = event.type, event.project, event.run_id
                if kind == "llm_call" and event.cost_usd is None:
                    price(event)
                line, owner = _encode(event), partition_of(project, event.agent, owners)
                if kind not in CONTROL_TYPES:
                    by_agent[owner].add(source, stamp, line)
                by_run[owner if run_id is None else partition_of(project, run_id, owners)].add(source, stamp, line)
                stamp += 1
            accepted += len(events)
        EVENTS_ACCEPTED.inc(accepted)

    def _take_spans(self, source: str, messages: Sequence[Message], now: float) -> None:
        for message in messages:
            spans, bad = decode_spans(message.value() or b"")
            arrived = _arrival(message.timestamp()[1], now)
            for stamp, span in enumerate(spans, (message.offset() or 0) << STAMP_BITS):
                span.arrived = arrived
                self._by_trace[partition_of(span.project, "", len(self._by_trace))].add(source, stamp, _encode(span))
            self._set_aside(SPANS, message, bad, arrived)

    def _set_aside(self, topic: str, message: Message, bad: list[BadInput], arrived: float) -> None:
        place = f"{message.partition()}:{message.offset()}"
        origin = self._topics[topic]
        rejected = set_aside(bad, f"{origin.name}:{place}", f"{origin.incarnation}:{place}", arrived)
        send_records(self._outbox, self._topics, rejected, message.partition() or 0)


def _arrival(appended_ms: int, now: float) -> float:
    """A record from before the topic had LogAppendTime bears its producer's time, which may be anything."""
    arrived = appended_ms / 1000
    return arrived if 0 < arrived < now + 60 else now
