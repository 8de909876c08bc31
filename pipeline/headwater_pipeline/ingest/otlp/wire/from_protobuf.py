"""OTLP's binary encoding."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from xxhash import xxh3_128_hexdigest

from headwater_pipeline.ingest.otlp.wire.raw import (
    MAX_REQUEST_SPANS,
    Attributes,
    Batch,
    RawLog,
    RawSpan,
    Signal,
    TooLarge,
    Unreadable,
)

MAX_SPAN_BYTES = 4 * 1024 * 1024
_MAX_PARTS = 1_000_000
_TOO_LARGE = f"over the limit of {MAX_SPAN_BYTES} for one that is not nearly all text"
_NOT_CONTROL = bytes(range(32, 256))
_MALFORMED = "not an OTLP request in protobuf; for JSON, send Content-Type: application/json"
# At each level of the envelope, field 1 describes the group and field 2 holds its members.
_DESCRIPTION, _MEMBERS = 1, 2
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_FAILED = Status.STATUS_CODE_ERROR

_Member = TypeVar("_Member", Span, LogRecord)


def read_protobuf(body: bytes, signal: Signal = "traces") -> list[Batch]:
    """Raises ValueError if the envelope is broken. A broken span costs only itself.

    The library would build a whole request at once, at up to a hundred times its size. So the envelope is opened
    here, and the library gets one span at a time.
    """
    reader, batches = _Reader(), []
    read = reader.log if signal == "logs" else reader.span
    try:
        for group in reader.fields(memoryview(body)).get(1, ()):
            fields = reader.fields(group)
            resource = _attributes(Resource.FromString(_description(fields)).attributes)
            for part in map(reader.fields, fields.get(_MEMBERS, ())):
                scope = InstrumentationScope.FromString(_description(part)).name
                batches.append(Batch(resource, scope, [read(data) for data in part.get(_MEMBERS, ())]))
    except (DecodeError, IndexError):
        raise ValueError(_MALFORMED) from None
    return batches


class _Reader:
    """Counts what one request makes us build."""

    def __init__(self) -> None:
        self._fields = self._parts = 0

    def fields(self, data: memoryview) -> dict[int, list[memoryview]]:
        """A message's length-delimited fields, by number."""
        found: dict[int, list[memoryview]] = {}
        for number, value in _split(data):
            self._fields += 1
            if self._fields > MAX_REQUEST_SPANS:
                raise TooLarge
            found.setdefault(number, []).append(value)
        return found

    def span(self, data: memoryview) -> RawSpan | Unreadable:
        span = _decoded(Span, "a span", data)
        if isinstance(span, Unreadable):
            return span
        attributes, events, links, status = span.attributes, span.events, span.links, span.status
        self._count(len(attributes) + len(events) + len(links))
        return RawSpan(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            span.flags,
            status.code == _FAILED,
            status.message,
            _attributes(attributes),
            [(event.name, _attributes(event.attributes)) for event in events] if events else [],
            [(link.trace_id.hex(), link.span_id.hex()) for link in links] if links else [],
        )

    def log(self, data: memoryview) -> RawLog | Unreadable:
        record = _decoded(LogRecord, "a log record", data)
        if isinstance(record, Unreadable):
            return record
        self._count(len(record.attributes))
        return RawLog(
            record.trace_id.hex(),
            record.span_id.hex(),
            record.event_name,
            record.time_unix_nano or record.observed_time_unix_nano,
            _value(record.body),
            _attributes(record.attributes),
            xxh3_128_hexdigest(data),
        )

    def _count(self, parts: int) -> None:
        self._parts += parts
        if self._parts > _MAX_PARTS:
            raise TooLarge


def _decoded(kind: type[_Member], what: str, data: memoryview) -> _Member | Unreadable:
    if _is_too_large(data):
        return Unreadable(f"{what} of {len(data)} bytes is {_TOO_LARGE}", bytes(data))
    try:
        return kind.FromString(bytes(data))
    except DecodeError:
        return Unreadable(f"{what} is not valid protobuf, or has text that is not UTF-8", bytes(data))


def _is_too_large(data: memoryview) -> bool:
    """A long prompt takes no more memory than its bytes. Small values do, and each has a control byte as length."""
    return len(data) > MAX_SPAN_BYTES and len(bytes(data).translate(None, _NOT_CONTROL)) > _MAX_PARTS


def _split(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Fields of other wire types come with the number 0. Raises ValueError or IndexError."""
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        wire_type = tag & 7
        if wire_type == _VARINT:
            size, position = 0, _varint(data, position)[1]
        elif wire_type == _DELIMITED:
            size, position = _varint(data, position)
        else:
            size = _FIXED_SIZES.get(wire_type, len(data))
        if tag < 8 or position + size > len(data):
            raise ValueError(_MALFORMED)
        yield tag >> 3 if wire_type == _DELIMITED else 0, data[position : position + size]
        position += size


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        value, position = value | (byte & 0x7F) << shift, position + 1
        if byte < 0x80:
            return value, position
    raise ValueError(_MALFORMED)


def _description(fields: dict[int, list[memoryview]]) -> bytes:
    data = b"".join(fields.get(_DESCRIPTION, ()))
    if len(data) > MAX_SPAN_BYTES:
        raise TooLarge
    return data


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind is None or kind == "bytes_value" else getattr(value, kind)
