"""What was noticed in a call or turn: its `flags`, and what older senders give in other fields."""

from typing import Final

from headwater_schemas.event import Event

MAX_FLAGS: Final = 8
MAX_FLAG_LENGTH: Final = 64
# The fields that `flags_of` reads.
FLAG_FIELDS: Final = ("flags", "reason", "result_bytes", "status")
_BY_FINISH_REASON: Final = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "truncated"),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "safety", "guardrail_intervened"), "refusal"),
}
# As large as `null`, or as `[]` in quotes.
_EMPTY_BYTES: Final = 4


def flags_of(event: Event) -> list[str]:
    """Distinct, in lower case. Usually there are none."""
    flags = [flag.strip().lower()[:MAX_FLAG_LENGTH] for flag in event.flags[:MAX_FLAGS]] if event.flags else []
    if event.type == "llm_call":
        if event.reason and (flag := _BY_FINISH_REASON.get(event.reason.lower())):
            flags.append(flag)
    elif event.type == "tool_call":
        size = event.result_bytes
        if size is not None and size <= _EMPTY_BYTES and event.status != "error":
            flags.append("empty")
    return [flag for flag in dict.fromkeys(flags) if flag] if flags else flags
