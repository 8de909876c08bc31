"""OTLP's binary encoding."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from headwater_pipeline.otlp.raw import MAX_REQUEST_SPANS, Attributes, Batch, RawSpan, TooLarge


def read_protobuf(body: bytes) -> list[Batch]:
    """Raises ValueError. The protobuf library limits nesting."""
    try:
        # The same on the wire as ExportTraceServiceRequest.
        request = TracesData.FromString(body)
    except DecodeError:
        raise ValueError(
            "not an OTLP trace request in protobuf; for JSON, send Content-Type: application/json"
        ) from None
    if (
        sum(1 + sum(1 + len(part.spans) for part in group.scope_spans) for group in request.resource_spans)
        > MAX_REQUEST_SPANS
    ):
        raise TooLarge
    batches = []
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        batches += [
            Batch(resource, part.scope.name, [_span(span) for span in part.spans]) for part in group.scope_spans
        ]
    return batches


def _span(span: Span) -> RawSpan:
    status, events, links = span.status, span.events, span.links
    return RawSpan(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.flags,
        status.code == Status.STATUS_CODE_ERROR,
        status.message,
        _attributes(span.attributes),
        [(event.name, _attributes(event.attributes)) for event in events] if events else [],
        [(link.trace_id.hex(), link.span_id.hex()) for link in links] if links else [],
    )


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind is None or kind == "bytes_value" else getattr(value, kind)
