"""What can be noticed in a call that was answered."""

from headwater import flags
from headwater.integrations.models import requests
from headwater.integrations.models.apis.messages import Json, ToolRequest, entries_of, messages_in
from headwater.integrations.models.apis.reader import Reader

PROBE_TOKENS = 16  # A call that is allowed no more is a health check, or warms a cache.
USER_MESSAGES = 3
MAX_ENTRIES_READ = 12


def flags_of(body: Json, reader: Reader) -> list[str]:
    answer = reader.answer
    arguments = [call.arguments for call in answer.calls.values() if call.is_function]
    return flags.answer_flags(
        answer.text,
        str(reader.finish_reason),
        refused=bool(answer.refusal),
        tool_arguments=arguments,
        other_output=answer.has_media or len(arguments) < len(answer.calls),
        wants_json=requests.wants_json(body),
    )


def flags_of_user(body: Json) -> list[str]:
    """Only if the user has just spoken."""
    said: list[str] = []
    for entry in reversed(entries_of(body)[-MAX_ENTRIES_READ:]):
        if said and isinstance(entry, dict) and entry.get("role") != "user":
            continue
        messages = list(messages_in(entry))
        if [message.role for message in messages] == ["user"]:
            said.insert(0, messages[0].text)
        if len(said) in (0, USER_MESSAGES):
            break
    return flags.user_flags(said)


def is_lost(reader: Reader, found: list[str]) -> bool:
    """Whether the tokens ran out before the answer began."""
    if "truncated" not in found or "empty" not in found:
        return False
    made = reader.tokens().get("output_tokens")
    return made is None or made > PROBE_TOKENS


def calls_of_unknown_tools(body: Json, reader: Reader) -> list[ToolRequest]:
    calls = [call for call in reader.answer.calls.values() if call.is_function]
    offered = requests.offered_tools(body) if calls else None
    return [] if offered is None else [call for call in calls if call.name not in offered]
