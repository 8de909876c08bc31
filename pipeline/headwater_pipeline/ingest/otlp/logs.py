"""GenAI events that come as log records. Each is read as a span is, and becomes a note on the span that it names."""

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from headwater_pipeline.ingest.otlp.evaluations import EVALUATION
from headwater_pipeline.ingest.otlp.wire.raw import RawLog, RawSpan, amount, as_object, text

_DETAILS = "gen_ai.client.inference.operation.details"
_MESSAGES = frozenset(
    {"gen_ai.system.message", "gen_ai.user.message", "gen_ai.assistant.message", "gen_ai.tool.message", "gen_ai.choice"}
)
_CLAUDE_CODE = ("claude_code.api_request", "claude_code.api_error", "claude_code.tool_result")


def as_spans(records: list[RawLog]) -> list[RawSpan]:
    """The parent of each is the span that its records name, if any. Other records than GenAI events are passed over."""
    spans: list[RawSpan] = []
    conversations: dict[tuple[str, str], RawSpan] = {}
    for record in records:
        name = record.name or text(record.attributes, "event.name") or ""
        if record.body in _CLAUDE_CODE or name in _CLAUDE_CODE:
            # What it names is the turn, not the call that it reports.
            spans.append(_span(record._replace(trace_id=""), record.body if record.body in _CLAUDE_CODE else name))
        elif name == _DETAILS or EVALUATION in record.attributes:
            spans.append(_span(record, name))
        elif name in _MESSAGES and record.span_id.strip("0"):
            key = (record.trace_id, record.span_id)
            if key not in conversations:
                conversations[key] = _span(record._replace(attributes={"gen_ai.operation.name": "chat"}), name)
            conversations[key].events.append((name, record.attributes | as_object(record.body)))
    return [*spans, *conversations.values()]


def _span(record: RawLog, name: str) -> RawSpan:
    attributes, traced = record.attributes, record.trace_id.strip("0")
    if name == _DETAILS:
        attributes.setdefault("gen_ai.operation.name", "chat")
    took = int((amount(attributes, "duration_ms") or 0) * 1e6)
    return RawSpan(
        trace_id=record.trace_id if traced else xxh3_128_hexdigest(record.digest.encode()),
        span_id=xxh3_64_hexdigest(record.digest.encode()),
        parent_id=record.span_id if traced else "",
        name=name,
        start_ns=record.time_ns - took,
        end_ns=record.time_ns,
        flags=0,
        failed="error.type" in attributes,
        message="",
        attributes=attributes,
        events=[],
        links=[],
    )
