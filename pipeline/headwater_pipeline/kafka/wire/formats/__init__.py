"""The one place that chooses a format for writing, and a reader for whatever was written."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

import msgspec

from headwater_pipeline.compiled import is_compiled
from headwater_pipeline.engine.topology import StageSpec, fields_read
from headwater_pipeline.kafka.wire.envelope import ARRAY, COLUMNS, Envelope
from headwater_pipeline.kafka.wire.event_reader import EventReader
from headwater_pipeline.kafka.wire.interface import RecordFormat
from headwater_pipeline.kafka.wire.lines import LinesFormat
from headwater_schemas.event import Event, EventType


def chosen_format() -> RecordFormat:
    """The binary formats cost less only where C writes them."""
    if not is_compiled():
        return LinesFormat()
    from headwater_pipeline.kafka.wire.native.binary import BinaryFormat

    return BinaryFormat()


@cache
def _event_reader(spec: StageSpec) -> Callable[[bytes, dict[str, int]], tuple[list[Event], bytes]]:
    unread = set(Event.__struct_fields__).difference(*(fields_read(spec, kind) for kind in get_args(EventType)))
    if not is_compiled():
        return EventReader(unread).unseen
    from headwater_pipeline.kafka.wire.native.event_reader import NativeEventReader

    return NativeEventReader(unread).unseen


class ItemReader:
    """Reads a stage's records in any format, since workers of both kinds may share the topics."""

    def __init__(self, spec: StageSpec) -> None:
        self._spec = spec
        self._lines = msgspec.json.Decoder(spec.item_type)
        self._array = msgspec.msgpack.Decoder(list[spec.item_type])  # type: ignore[name-defined]

    def unseen(self, envelope: Envelope, value: bytes, marks: dict[str, int]) -> tuple[list[Any], bytes | None]:
        """The items with a stamp above their source's mark, which it raises. Blocks also give events' digests."""
        if envelope.format == COLUMNS:
            return _event_reader(self._spec)(value, marks)
        items = self._array.decode(value) if envelope.format == ARRAY else self._lines.decode_lines(value)
        unseen, start = [], 0
        for source, stamps in envelope.stamps:
            mark = marks.get(source, -1)
            unseen += items[start + bisect_right(stamps, mark) : start + len(stamps)]
            marks[source] = max(mark, stamps[-1])
            start += len(stamps)
        return unseen, None
