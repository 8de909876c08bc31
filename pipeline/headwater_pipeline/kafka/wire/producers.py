"""Records that need no stamps: input as any producer would send it, and rows for the sink."""

from collections.abc import Iterable

import msgspec

from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import EVENTS, REJECTED, RESULTS, SPANS, Topic
from headwater_pipeline.kafka.wire.envelope import RECORD_BYTES, VERSION, Envelope
from headwater_pipeline.store.rows import rows_by_table
from headwater_schemas.encoding import encode_event, joined_lines
from headwater_schemas.event import Event
from headwater_schemas.record import Record, Rejected
from headwater_schemas.span import Span

_encode = msgspec.json.Encoder().encode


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
