"""A model call's prompt and answer, in whichever shape a span holds them. They are read for flags, and not kept."""

import re
from dataclasses import dataclass, field
from typing import Any

from headwater_pipeline.ingest.otlp.wire.raw import Attributes, RawSpan, as_list, as_object, first, parsed, text

# What instrumentations write in place of content that they were told to withhold.
_PLACEHOLDER = re.compile(
    r"[\W_]*(?:redacted|omitted|hidden|masked|filtered|scrubbed|withheld|removed|not specified|not serializable"
    r"|object object|content (?:redacted|omitted|hidden|not recorded)|redacted.by.\w+|scrubbed due to .+"
    r"|fully masked .+)[\W_]+|redacted(?:.by.\w+)?|N/A|\*{3,}",
    re.IGNORECASE,
)
_REASON_KEYS = (
    "gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "llm.finish_reason", "ai.response.finishReason",
    "anthropic.message.stop_reason", "gen_ai.response.stop_reason", "llm.response.finish_reason",
    "llm.response.stop_reason", "gen_ai.completion.0.finish_reason",
)  # fmt: skip
_REASON_FIELDS = ("finish_reason", "stop_reason", "finishReason", "stopReason")
_TEXT_PARTS = (None, "text", "output_text", "input_text")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_CALL_PARTS = ("tool_call", "tool-call", "tool_use", "function_call")
_CALL_FIELDS = ("function_call", "functionCall", "toolUse")
_PROVIDERS_CALLS = ("srvtoolu_", "mcptoolu_")
_USER_ROLES = ("user", "human")
_MAX_PARTS = 64
_MAX_FLAT_MESSAGES = 1024
# OpenInference's and older OpenLLMetry's attributes for a list of messages, and for a tool call's name and arguments.
_FLAT_PROMPTS = [
    [pattern.format(number) for number in range(_MAX_FLAT_MESSAGES)]
    for pattern in ("llm.input_messages.{}.message.", "gen_ai.prompt.{}.")
]
_FLAT_ANSWERS = {
    "llm.output_messages.0.message.": "tool_calls.{}.tool_call.function.",
    "gen_ai.completion.0.": "tool_calls.{}.",
}


@dataclass(slots=True)
class Answer:
    # None if the span does not show it.
    text: str | None = None
    reason: str | None = None
    refused: bool = False
    # The name and arguments of each tool call.
    calls: list[tuple[str | None, Any]] = field(default_factory=list)
    other_output: bool = False


def is_withheld(value: Any) -> bool:
    return type(value) is str and len(value) < 80 and _PLACEHOLDER.fullmatch(value) is not None


def unwrapped(message: Any) -> Attributes:
    """LangChain serializes a message's fields inside one or the other of these."""
    if type(message) is not dict:
        return {}
    inner = message.get("kwargs") or message.get("data")
    return inner if type(inner) is dict and "content" in inner else message


def read_reply(attributes: Attributes) -> Attributes:
    """The provider's reply, or LangChain's message for it."""
    reply = parsed(first(attributes, "output.value", "gcp.vertex.agent.llm_response"))
    if type(reply) is not dict:
        return {"output": reply} if type(reply) is list else {}
    if generations := as_list(reply.get("generations")):
        generation = as_object(next(iter(as_list(generations[0])), None))
        return as_object(generation.get("generation_info")) | unwrapped(generation.get("message"))
    return reply


def read_answer(raw: RawSpan, reply: Attributes) -> Answer:
    attributes, answer = raw.attributes, Answer()
    choice = next((event for name, event in raw.events if name == "gen_ai.choice"), {}) if raw.events else {}
    listed = as_list(_attribute(raw, "gen_ai.output.messages"))
    # The choice or candidate, else the reply itself.
    body = as_object(next(iter(listed or as_list(first(reply, "choices", "candidates"))), None)) or choice or reply
    message = parsed(first(body, "message", "output", "content"))
    if type(message) is dict:
        _read_message(answer, as_object(message.get("message")) or message)
    elif "content" in body or "parts" in body:
        _read_message(answer, body)
    elif message is not None:
        _read_content(answer, message)
    if answer.text is None and not answer.calls:
        _read_flat_answer(answer, attributes)
    reasons = parsed(first(attributes, *_REASON_KEYS))
    reason = reasons[0] if type(reasons) is list and reasons else reasons
    # Some instrumentations call every reply of the Responses API a `stop`.
    answer.reason = (
        text(as_object(reply.get("incomplete_details")), "reason")
        or (reason[:64] if type(reason) is str else None)
        or text(body, *_REASON_FIELDS)
        or text(as_object(reply.get("response_metadata")) or reply, *_REASON_FIELDS)
    )
    return answer


def _attribute(raw: RawSpan, key: str) -> Any:
    """The conventions allow content on the span or on an event of it."""
    if key in raw.attributes or not raw.events:
        return raw.attributes.get(key)
    return next((event[key] for _, event in raw.events if key in event), None)


def _read_message(answer: Answer, message: Attributes) -> None:
    if "parts" in message or "content" in message:
        _read_content(answer, first(message, "parts", "content") or "")
    extras = as_object(message.get("additional_kwargs"))
    answer.refused = answer.refused or bool(message.get("refusal") or extras.get("refusal"))
    answer.other_output = answer.other_output or any(map(message.get, ("audio", "images", "function_call")))
    listed = (*as_list(message.get("tool_calls")), *as_list(message.get("invalid_tool_calls")))
    # LangChain repeats the content's tool calls here.
    answer.calls = [_call(call) for call in listed[:_MAX_PARTS] if type(call) is dict] or answer.calls


def _read_content(answer: Answer, content: Any) -> None:
    texts: list[Any] = []
    parts = list(content[:_MAX_PARTS]) if type(content) is list else [content]
    for part in parts:
        if type(part) is not dict:
            texts.append(part)
        elif (kind := part.get("type")) == "message" and len(parts) < 4 * _MAX_PARTS:
            parts += as_list(part.get("content"))[:_MAX_PARTS]
        elif kind in _CALL_PARTS or (kind is None and any(map(part.get, _CALL_FIELDS))):
            _add_call(answer, part)
        elif kind == "refusal":
            answer.refused = True
        elif kind in _THOUGHTS or part.get("thought") or "reasoningContent" in part:
            continue
        elif kind in _TEXT_PARTS and (kind or "text" in part):
            texts.append(first(part, "text", "content"))
        else:
            answer.other_output = True
    # A part without its text is how some instrumentations withhold it.
    if all(type(each) is str and not is_withheld(each) for each in texts):
        answer.text = "".join(texts)


def _add_call(answer: Answer, call: Attributes) -> None:
    """A tool that the provider ran itself is not the application's to offer."""
    if call.get("builtin") or call.get("providerExecuted") or str(call.get("id")).startswith(_PROVIDERS_CALLS):
        answer.other_output = True
    else:
        answer.calls.append(_call(call))


def _call(call: Attributes) -> tuple[str | None, Any]:
    call = as_object(first(call, "function", *_CALL_FIELDS)) or call
    arguments = first(call, "arguments", "args", "input")
    return text(call, "name", "toolName"), None if is_withheld(arguments) else arguments


def _read_flat_answer(answer: Answer, attributes: Attributes) -> None:
    if "ai.response.toolCalls" in attributes:
        calls = as_list(attributes["ai.response.toolCalls"])
        for call in calls[:_MAX_PARTS]:
            _add_call(answer, as_object(call))
    content = first(attributes, "ai.response.text", "ai.response.object")
    for prefix, call_prefix in _FLAT_ANSWERS.items():
        if prefix + "role" in attributes or prefix + "content" in attributes:
            content = _flat_text(attributes, prefix)
            for number in range(_MAX_PARTS):
                if (name := text(attributes, (call := prefix + call_prefix.format(number)) + "name")) is None:
                    break
                answer.calls.append(_call({"name": name, "arguments": attributes.get(call + "arguments")}))
    if type(content) is str and not is_withheld(content):
        answer.text = content


def _flat_text(attributes: Attributes, prefix: str) -> Any:
    return first(attributes, prefix + "content", prefix + "contents.0.message_content.text")


def read_request(attributes: Attributes) -> Attributes:
    """The request's body or settings. A bare list is its messages."""
    request = parsed(first(attributes, "input.value", "gcp.vertex.agent.llm_request"))
    body = request if type(request) is dict else {"messages": request} if type(request) is list else {}
    return as_object(attributes.get("llm.invocation_parameters")) | body


def read_prompt(raw: RawSpan, request: Attributes) -> list[Any]:
    """The messages, oldest first. Each may still be in LangChain's wrapping."""
    attributes = raw.attributes
    if messages := as_list(_attribute(raw, "gen_ai.input.messages") or attributes.get("ai.prompt.messages")):
        return messages
    if type(given := first(request, "messages", "input", "contents")) is list and given:
        return given[0] if type(given[0]) is list else given
    for prefixes in _FLAT_PROMPTS:
        for prefix in prefixes:
            if (role := attributes.get(prefix + "role")) is None:
                break
            messages.append({"role": role, "content": _flat_text(attributes, prefix)})
    return messages or [
        {"role": name.split(".")[1], "content": parsed(event.get("content"))}
        for name, event in raw.events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]


def role_of(message: Attributes) -> Any:
    return message.get("role") or message.get("type")


def users_words(messages: list[Any]) -> list[str]:
    """The user's last two messages, or none unless the prompt ends with one."""
    said: list[str] = []
    for message in map(unwrapped, reversed(messages[-_MAX_PARTS:])):
        words = Answer()
        if role_of(message) in _USER_ROLES:
            _read_content(words, first(message, "parts", "content"))
        if words.text:
            said.insert(0, words.text)
        if len(said) in (0, 2):
            break
    return said
