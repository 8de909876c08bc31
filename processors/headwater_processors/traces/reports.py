"""Several reports of one call, from spans and log records, made into one."""

from typing import Any

from msgspec.structs import replace

from headwater_processors.traces.state import Trace
from headwater_schemas.span import Span

CALL_KINDS = ("llm", "usage")
COUNTS = (
    "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "cache_write_1h_tokens", "reasoning_tokens",
)  # fmt: skip
_FACTS = (
    "model", "provider", "cost_usd", "ttft_ms", "prompt_version", "tools", "params", "response_id", "service_tier",
    "reason", "unknown_tools",
)  # fmt: skip


def merged(span: Span, other: Span) -> Span:
    """The larger of each count, as one report may leave cached tokens out."""
    both = replace(span)
    for name in COUNTS:
        if (theirs := getattr(other, name)) is not None:
            setattr(both, name, max(theirs, getattr(span, name) or 0))
    for name in _FACTS:
        if getattr(span, name) is None:
            setattr(both, name, getattr(other, name))
    if other.flags is not None:
        both.flags = list(dict.fromkeys((*(span.flags or ()), *other.flags)))
    if other.cache_hit:
        both.cache_hit, both.cost_usd = True, 0.0
    return both


def with_notes(trace: Trace, span: Span) -> Span:
    for note_id in trace.notes.get(span.span_id, ()):
        note = trace.spans[note_id]
        if span.failed:
            break
        if span.kind != "tool":
            span = merged(span, note)
        elif note.failed and note.model is None:
            span = replace(span, failed=True, error_class=note.error_class, detail=note.detail, flags=None)
    return span


def call_fields(call: Span) -> dict[str, Any]:
    """Those of its `llm_call`."""
    return {
        "model": call.model,
        "provider": call.provider,
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cached_tokens": call.cached_tokens,
        "cache_write_tokens": call.cache_write_tokens,
        "cache_write_1h_tokens": call.cache_write_1h_tokens,
        "reasoning_tokens": call.reasoning_tokens,
        "cost_usd": call.cost_usd,
        "service_tier": call.service_tier,
        "cache_hit": call.cache_hit,
        "ttft_ms": call.ttft_ms,
        "response_id": call.response_id,
        "prompt_version": call.prompt_version,
        "reason": call.reason,
        "operation": call.operation,
        "flags": call.flags or None,
    }
