"""Requests and files of OTLP to spans. Bad input comes back beside its neighbours, with a reason."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import orjson

from headwater_pipeline.ingest.otlp.dialects import Origin, carried_events, read_origin, to_span
from headwater_pipeline.ingest.otlp.from_json import read_json
from headwater_pipeline.ingest.otlp.raw import Batch, RawSpan, TooLarge, Unreadable
from headwater_schemas.decoding import BadInput
from headwater_schemas.span import Span
from headwater_schemas.splitting import is_document, split_document, split_lines, to_utf8
from headwater_schemas.times import LATEST

Decoded = tuple[list[Span], list[BadInput]]

_OTLP_KEY = re.compile(
    rb'(?:^|\n)[\s\[]*\{\s*"(?:resourceSpans|resource_spans|batches"\s*:\s*\[\s*\{\s*"resource)"\s*:'
)
_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_SPAN_ID = re.compile(r"(?!0{16})[0-9a-f]{16}")
# Spans that end on different threads reach the exporter this far out of order.
_ORDER_SLACK_NS = 5_000_000
_ENOUGH_TO_SHOW_ORDER = 4


class MalformedRequest(ValueError):
    """The request as a whole cannot be read. `status` is the HTTP answer to it."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


def is_otlp(head: bytes) -> bool:
    """Whether UTF-8 text that starts like this is OTLP/JSON, as opposed to events."""
    return _OTLP_KEY.search(head[:65536]) is not None


def parse_request(body: bytes, content_type: str, project: str | None = None) -> Decoded:
    """`project` is for resources without `headwater.project`. Raises MalformedRequest."""
    try:
        if "json" in content_type.lower():
            batches = read_json(to_utf8(body))
        else:
            # Imported here so that reading a file does not pay for protobuf.
            from headwater_pipeline.ingest.otlp.from_protobuf import read_protobuf

            batches = read_protobuf(body)
    except TooLarge as error:
        raise MalformedRequest(str(error), 413) from None
    except ValueError as error:
        raise MalformedRequest(str(error)) from None
    return _convert(batches, project)


def decode_request(body: bytes, content_type: str, project: str | None = None) -> Decoded:
    """As `parse_request`, but a broken request is one more bad input."""
    try:
        return parse_request(body, content_type, project)
    except MalformedRequest as error:
        return [], [BadInput(1, str(error), body)]


def read_spans(chunks: Iterable[bytes]) -> Iterator[Decoded]:
    """One result a request, from UTF-8 blocks that end at line ends. An indented document is read whole."""
    for line, request in _split_requests(iter(chunks)):
        spans, bad = decode_request(request, "application/json")
        yield spans, [item._replace(line=line) for item in bad]


def _split_requests(chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    head = b""
    for chunk in chunks:
        if (head := head + chunk).strip():
            break
    if is_document(head):
        yield from split_document(b"".join(chain([head], chunks)))
        return
    line = 1
    for chunk in chain([head], chunks):
        yield from split_lines(chunk, line)
        line += chunk.count(b"\n")


def _convert(batches: list[Batch], project: str | None) -> Decoded:
    spans, bad = [], []
    valid: list[tuple[Origin, list[RawSpan]]] = []
    for batch in batches:
        valid.append((read_origin(batch.resource, batch.scope, project), []))
        for raw in batch.spans:
            checked = raw if isinstance(raw, Unreadable) else _check(raw)
            if isinstance(checked, Unreadable):
                bad.append(BadInput(1, checked.reason, checked.raw))
            else:
                valid[-1][1].append(checked)
    covered_from = _covered_from([group for _, group in valid])
    for origin, group in valid:
        for raw in group:
            span = to_span(raw, origin)
            span.whole = raw.start_ns >= covered_from
            spans.append(span)
            if raw.events:
                spans += carried_events(span, raw)
    return spans, bad


def _check(raw: RawSpan) -> RawSpan | Unreadable:
    if not _TRACE_ID.fullmatch(raw.trace_id):
        problem = "traceId must be 16 bytes, not all zero"
    elif not _SPAN_ID.fullmatch(raw.span_id):
        problem = "spanId must be 8 bytes, not all zero"
    elif raw.parent_id.strip("0") and not _SPAN_ID.fullmatch(raw.parent_id):
        problem = "parentSpanId must be 8 bytes, or empty"
    elif not 1e17 <= (raw.end_ns or raw.start_ns) < (LATEST - 1) * 1e9:
        problem = "endTimeUnixNano must be nanoseconds since 1970, between the years 1973 and 2199"
    else:
        return raw
    try:
        shown = orjson.dumps(
            {name: str(value) if type(value) is int else value for name, value in raw._asdict().items()}
        )
    except orjson.JSONEncodeError:
        shown = b""
    return Unreadable(f"span {raw.name!r:.80}: {problem}", shown)


def _covered_from(groups: list[list[RawSpan]]) -> float:
    """Exporters send spans in the order that they end, so such a request has all that ended after its first."""
    ends = [[raw.end_ns for raw in group] for group in groups if group]
    in_order = all(before <= after + _ORDER_SLACK_NS for group in ends for before, after in pairwise(group))
    if in_order and sum(map(len, ends)) >= _ENOUGH_TO_SHOW_ORDER:
        return min(group[0] for group in ends)
    return float("inf")
