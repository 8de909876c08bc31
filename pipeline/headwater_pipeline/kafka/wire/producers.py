"""Records that need no stamps: input as any producer would send it, and rows for the sink."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import msgspec

from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import EVENTS, REJECTED, RESULTS, SPANS, Topic
from headwater_pipeline.kafka.wire.envelope import GROWN, RECORD_BYTES, VERSION, Envelope
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_pipeline.store.rows import rows_by_table
from headwater_schemas.encoding import encode_event, joined_lines
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.record import Record, Rejected
from headwater_schemas.span import Span

_encode = msgspec.json.Encoder().encode


def send_records(outbox: Outbox, topics: dict[str, Topic], records: Sequence[Record], spread: int = 0) -> None:
    """Rows for the sink. Writing one twice does no harm, so they need no stamps."""
    for table, json_lines in rows_by_table(records).items():
        topic = topics[REJECTED if table == Rejected.TABLE else RESULTS]
        headers = Envelope(VERSION, table=table).headers()
        blocks: Iterable[bytes] = [json_lines]
        if len(json_lines) > RECORD_BYTES:
            rows = (fitted(each, _encode, topic.room) for each in records if table == each.TABLE)
            blocks = joined_lines(rows, RECORD_BYTES)
        for block in blocks:
            outbox.send(topic.name, spread % topic.partitions, block, headers=headers)


def send_events(outbox: Outbox, topics: dict[str, Topic], events: Iterable[Event], spread: int = 0) -> None:
    """As any producer would. Those with the same `spread` keep their order."""
    topic = topics[EVENTS]
    lines = (fitted(event, encode_event, topic.room) for event in events)
    for is_grown, stretch in groupby(lines, lambda line: len(line) > MAX_EVENT_BYTES):
        for block in stretch if is_grown else joined_lines(stretch, RECORD_BYTES):
            outbox.send(topic.name, spread % topic.partitions, block, key=GROWN if is_grown else None)


def send_spans(outbox: Outbox, topics: dict[str, Topic], spans: Iterable[Span]) -> None:
    for block in joined_lines((fitted(span, _encode, topics[SPANS].room) for span in spans), RECORD_BYTES):
        outbox.send(topics[SPANS].name, outbox.mark() % topics[SPANS].partitions, block)
