"""The flags of a model's answer: the provider's own word first, then what the text shows."""

import json
from collections.abc import Sequence

from headwater.flags.degeneration import is_garbled, is_repetitive
from headwater.flags.refusals import is_refusal

_REASONS = {
    "truncated": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "refusal": "refusal content_filter content_filtered guardrail_intervened safety prohibited_content blocklist spii "
    "recitation image_safety image_prohibited_content model_armor",
    "malformed": "malformed_function_call malformed_tool_use malformed_model_output unexpected_tool_call",
}
_BY_REASON = {reason: flag for flag, reasons in _REASONS.items() for reason in reasons.split()}
# The model acted, or will go on, so it owes no text.
_UNFINISHED = frozenset({"tool_calls", "tool_call", "tool_use", "function_call", "pause_turn", "compaction"})
# Longer JSON is not checked: parsing it would cost the caller too much.
_MAX_JSON = 65536


def answer_flags(
    text: str | None,
    reason: str | None = None,
    *,
    refused: bool = False,
    tool_arguments: Sequence[object] = (),
    other_output: bool = False,
    wants_json: bool = False,
) -> list[str]:
    """`text` is None if it is not known, and "" if there was none. `reason` is the provider's finish reason.

    `refused` says that the provider's refusal field is set. `tool_arguments` has an item for each tool call, of which
    only text can be malformed. `other_output` is an image, audio, or a tool that the provider ran; reasoning is not.
    """
    reason = reason.lower().replace("-", "_").rpartition(".")[2] if reason else ""
    stated = "refusal" if refused else _BY_REASON.get(reason)
    flags = [stated] if stated else []
    if stated == "refusal":
        return flags
    if text is not None and (not text or text.isspace()):
        if not (tool_arguments or other_output or reason in _UNFINISHED):
            flags.append("empty")
    elif text:
        # Beside a tool call, "I can't find it, so I will search" is no end of the work.
        if not tool_arguments and is_refusal(text):
            flags.append("refusal")
        if is_repetitive(text):
            flags.append("repetitive")
        if is_garbled(text):
            flags.append("garbled")
    # JSON that was cut is broken too, but the cut is the cause.
    if stated is None and any(map(_is_broken_json, tool_arguments or ([text] if wants_json and not flags else ()))):
        flags.append("malformed")
    return flags


def _is_broken_json(value: object) -> bool:
    # Some providers give a call without arguments as "".
    if not isinstance(value, str) or len(value) > _MAX_JSON or not value.strip():
        return False
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        return True
    return False
