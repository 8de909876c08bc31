"""The format of a compiled worker: blocks of columns for events and tables, and MessagePack for other items."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import Topic
from headwater_pipeline.kafka.wire.envelope import ARRAY, RECORD_BYTES
from headwater_pipeline.kafka.wire.interface import Blocks, EventRouter
from headwater_pipeline.kafka.wire.native.layouts import STORED_AS_COLUMNS, layout_of
from headwater_processors.processor import Output
from headwater_schemas.run import RunSummary

_pack = msgspec.msgpack.Encoder().encode


class BinaryFormat:
    """What needs the C code is imported on use, so that the tests can put its twins in its place."""

    name = ARRAY

    def event_router(self, outbox: Outbox, topics: dict[str, Topic]) -> EventRouter:
        from headwater_pipeline.kafka.wire.native.scanner import ScanningRouter

        return ScanningRouter(outbox, topics)

    def table_blocks(self) -> dict[type, Blocks]:
        from headwater_pipeline.kafka.wire.native import _native

        to_json = msgspec.json.Encoder().encode
        return {
            kind: _native.RecordBlocks(kind, tuple(layout_of(kind).items()), RECORD_BYTES, to_json)
            for kind in STORED_AS_COLUMNS
        }

    def encode(self, item: Output) -> bytes:
        # No later stage reads a graph, and that is a third of a summary.
        return _pack(replace(item, graph=[], parallel=[], critical_path=[]) if isinstance(item, RunSummary) else item)

    def join(self, items: list[bytes]) -> Iterator[tuple[bytes, int]]:
        start = size = 0
        for end, item in enumerate(items, 1):
            size += len(item)
            if end == len(items) or size + len(items[end]) > RECORD_BYTES:
                yield _pack([msgspec.Raw(each) for each in items[start:end]]), end - start
                start, size = end, 0
