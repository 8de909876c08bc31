"""Requests and files of OTLP to spans. Bad input comes back beside its neighbours, with a reason."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import orjson

from headwater_pipeline.ingest.otlp.dialects import Origin, carried_spans, read_origin, to_note, to_span
from headwater_pipeline.ingest.otlp.evaluations import EVALUATION, scores
from headwater_pipeline.ingest.otlp.logs import as_spans
from headwater_pipeline.ingest.otlp.vendors import conventional
from headwater_pipeline.ingest.otlp.wire.from_json import read_json
from headwater_pipeline.ingest.otlp.wire.raw import EARLIEST_NS, Batch, RawLog, RawSpan, Signal, TooLarge, Unreadable
from headwater_schemas.decoding import BadInput
from headwater_schemas.span import Span
from headwater_schemas.splitting import is_document, split_document, split_lines, to_utf8
from headwater_schemas.times import LATEST

Decoded = tuple[list[Span], list[BadInput]]

_OTLP_KEY = re.compile(
    rb'(?:^|\n)[\s\[]*\{\s*"(?:resourceSpans|resource_spans|resourceLogs|resource_logs|batches"\s*:\s*\[\s*\{\s*"resource)"\s*:'
)
_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_SPAN_ID = re.compile(r"(?!0{16})[0-9a-f]{16}")
# Spans that end on different threads reach the exporter this far out of order.
_ORDER_SLACK_NS = 5_000_000
_LATEST_NS = int(LATEST - 1) * 10**9
_ENOUGH_TO_SHOW_ORDER = 4


class MalformedRequest(ValueError):
    """The request as a whole cannot be read. `status` is the HTTP answer to it."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


def is_otlp(head: bytes) -> bool:
    """Whether UTF-8 text that starts like this is OTLP/JSON, as opposed to events."""
    return _OTLP_KEY.search(head[:65536]) is not None


def parse_request(
    body: bytes, content_type: str, project: str | None = None, signal: Signal | None = "traces"
) -> Decoded:
    """`project` is for resources without `headwater.project`. JSON may be of either signal. Raises MalformedRequest."""
    try:
        if "json" in content_type.lower():
            batches = read_json(to_utf8(body), signal)
        else:
            # Imported here so that reading a file does not pay for protobuf.
            from headwater_pipeline.ingest.otlp.wire.from_protobuf import read_protobuf

            batches = read_protobuf(body, signal or "traces")
    except ValueError as error:
        raise MalformedRequest(str(error), 413 if isinstance(error, TooLarge) else 400) from None
    return _convert(batches, project)


def decode_request(body: bytes, content_type: str, project: str | None = None) -> Decoded:
    """As `parse_request`, for traces or logs, but a broken request is one more bad input."""
    try:
        return parse_request(body, content_type, project, None)
    except MalformedRequest as error:
        return [], [BadInput(1, str(error), body)]


def read_spans(chunks: Iterable[bytes]) -> Iterator[Decoded]:
    """One result a request, from UTF-8 blocks that end at line ends. An indented document is read whole."""
    any_read, logs = False, b""
    for line, request in _split_requests(iter(chunks)):
        spans, bad = decode_request(request, "application/json")
        any_read = any_read or bool(spans or bad)
        if not any_read and (b'"logRecords"' in request or b'"log_records"' in request):
            logs = request
        yield spans, [item._replace(line=line) for item in bad]
    if logs and not any_read:
        yield [], [BadInput(1, "none of these log records is a GenAI event", logs)]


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
    spans: list[Span] = []
    bad: list[BadInput] = []
    valid: list[tuple[Origin, list[RawSpan]]] = []
    for batch in batches:
        origin = read_origin(batch.resource, batch.scope, project)
        valid.append((origin, _checked([item for item in batch.items if not isinstance(item, RawLog)], bad)))
        for raw in _checked(as_spans([item for item in batch.items if isinstance(item, RawLog)]), bad):
            note = to_note(raw := conventional(raw), origin)
            spans += scores(note, raw, bad) if EVALUATION in raw.attributes else [note]
    covered_from = _covered_from([group for _, group in valid])
    for origin, group in valid:
        for raw in map(conventional, group):
            span = to_span(raw, origin)
            span.whole = covered_from is not None and raw.start_ns >= covered_from
            spans.append(span)
            if raw.events or raw.failed or EVALUATION in raw.attributes:
                spans += carried_spans(span, raw) + scores(span, raw, bad)
    return spans, bad


def _checked(items: Iterable[RawSpan | Unreadable], bad: list[BadInput]) -> list[RawSpan]:
    checked = [item if isinstance(item, Unreadable) else _check(item) for item in items]
    bad += [BadInput(1, item.reason, item.raw) for item in checked if isinstance(item, Unreadable)]
    return [item for item in checked if not isinstance(item, Unreadable)]


def _check(raw: RawSpan) -> RawSpan | Unreadable:
    if not _TRACE_ID.fullmatch(raw.trace_id):
        problem = "traceId must be 16 bytes, not all zero"
    elif not _SPAN_ID.fullmatch(raw.span_id):
        problem = "spanId must be 8 bytes, not all zero"
    elif raw.parent_id.strip("0") and not _SPAN_ID.fullmatch(raw.parent_id):
        problem = "parentSpanId must be 8 bytes, or empty"
    elif not EARLIEST_NS <= (raw.end_ns or raw.start_ns) < _LATEST_NS:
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


def _covered_from(groups: list[list[RawSpan]]) -> int | None:
    """Exporters send spans in the order that they end, so such a request has all that ended after its first."""
    ends = [[raw.end_ns for raw in group] for group in groups if group]
    in_order = all(before <= after + _ORDER_SLACK_NS for group in ends for before, after in pairwise(group))
    if in_order and sum(map(len, ends)) >= _ENOUGH_TO_SHOW_ORDER:
        return min(group[0] for group in ends)
    return None
