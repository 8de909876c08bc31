"""A model call: how the model was set up, what it used, and what can be noticed in its answer."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import Any

from xxhash import xxh3_64_hexdigest

from headwater.flags import answer_flags, user_flags
from headwater_pipeline.ingest.otlp.labels import user_of_request
from headwater_pipeline.ingest.otlp.messages import (
    Answer,
    is_withheld,
    read_answer,
    read_prompt,
    read_reply,
    read_request,
    role_of,
    unwrapped,
    users_words,
)
from headwater_pipeline.ingest.otlp.tool_calls import digest
from headwater_pipeline.ingest.otlp.usage import read_usage
from headwater_pipeline.ingest.otlp.wire.raw import (
    Attributes,
    RawSpan,
    amount,
    as_list,
    as_object,
    first,
    parsed,
    text,
)
from headwater_schemas.span import Span

MODEL_KEYS = (
    "gen_ai.response.model", "llm.model_name", "ai.response.model", "gen_ai.request.model", "ai.model.id",
    "embedding.model_name", "llm.response.model", "llm.request.model", "langfuse.observation.model.name", "model",
)  # fmt: skip
_PROVIDER = ("ai.model.provider", "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_FIRST_TOKEN_MS = ("ai.response.msToFirstChunk", "gen_ai.server.time_to_first_token", "ttft_ms")
_FIRST_TOKEN_S = ("gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk")
_PARAMS = {name: f"gen_ai.request.{name}" for name in ("temperature", "top_p", "max_tokens")}
_RESPONSE_ID = re.compile(r'"id": ?"((?:chatcmpl|resp|msg)[-_][\w-]{1,100})"')
# What a template fills in afresh on each call, without the prompt having changed.
_VOLATILE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?|\d\d?:\d\d(?::\d\d)?|[0-9a-f]{8}-[0-9a-f-]{27}")
_SYSTEM_ROLES = ("system", "developer")
_MAX_TOOLS = 128
_NUMBERED_TOOLS = [
    [pattern.format(number) for number in range(_MAX_TOOLS)]
    for pattern in ("llm.tools.{}.tool.json_schema", "llm.request.functions.{}.name")
]


def read_model_call(span: Span, raw: RawSpan) -> None:
    attributes = raw.attributes
    request, reply = read_request(attributes), read_reply(attributes)
    prompt, offered = read_prompt(raw, request), _tool_names(attributes, request)
    _read_setup(span, raw, request, prompt, offered)
    metadata = as_object(reply.get("response_metadata"))
    span.model = span.model or text(reply, "model") or text(metadata, "model_name") or text(request, "model")
    span.provider = text(attributes, *_PROVIDER)
    span.response_id = text(attributes, "gen_ai.response.id", "ai.response.id")
    if span.response_id is None and type(output := attributes.get("output.value")) is str:
        span.response_id = found[1] if (found := _RESPONSE_ID.search(output)) else None
    seconds = amount(attributes, *_FIRST_TOKEN_S)
    span.ttft_ms = amount(attributes, *_FIRST_TOKEN_MS) if seconds is None else min(seconds, 1e9) * 1000
    read_usage(span, attributes, request, reply)
    if user := user_of_request(request):
        span.labels = {"user_id": user} | (span.labels or {})
    if reply.get("status") in ("queued", "in_progress") and not span.output_tokens:
        # A response that runs in the background counts when it is fetched, finished.
        span.kind = "structure"
    elif span.kind == "usage" and "embed" in f"{span.name} {span.model}".lower():
        span.operation = "embeddings"
    elif not span.failed and (span.kind == "llm" or span.output_tokens):
        _review(span, raw, request, prompt, read_answer(raw, reply), offered)


def _review(
    span: Span, raw: RawSpan, request: Attributes, prompt: list[Any], answer: Answer, offered: list[str | None]
) -> None:
    asked_for = raw.attributes.get("gen_ai.output.type") or as_object(request.get("response_format")).get("type")
    flags = answer_flags(
        answer.text,
        answer.reason,
        refused=answer.refused,
        tool_arguments=[arguments for _, arguments in answer.calls],
        other_output=answer.other_output,
        wants_json=asked_for in ("json", "json_object", "json_schema"),
    )
    flags += user_flags(users_words(prompt))
    span.reason = answer.reason
    span.flags = flags if flags or answer.calls or answer.text is not None else None
    # A definition without a name may stand for any number of tools.
    if answer.calls and offered and None not in offered and len(offered) < _MAX_TOOLS:
        unknown = [(name, digest(parsed(given))) for name, given in answer.calls if name and name[:128] not in offered]
        span.unknown_tools = unknown or None


def read_setup(span: Span, raw: RawSpan) -> None:
    """For an agent's span, whose input is its task and not a request."""
    settings = as_object(raw.attributes.get("llm.invocation_parameters"))
    _read_setup(span, raw, settings, read_prompt(raw, {}), _tool_names(raw.attributes, {}))


def _read_setup(span: Span, raw: RawSpan, request: Attributes, prompt: list[Any], offered: list[str | None]) -> None:
    attributes = raw.attributes
    span.model = text(attributes, *MODEL_KEYS)
    span.tools = sorted({name for name in offered if name}) or None
    span.params = {
        name: value
        for name, key in _PARAMS.items()
        if (value := amount(request, name) if name in request else amount(attributes, key)) is not None
    } or None
    span.prompt_version = text(attributes, "headwater.prompt_version", "llm.prompt_template.version")
    if span.prompt_version is None and (system := _plain(_system_prompt(raw, request, prompt))):
        span.prompt_version = None if is_withheld(system) else _fingerprint(system[:65536])


def _system_prompt(raw: RawSpan, request: Attributes, prompt: list[Any]) -> Any:
    attributes = raw.attributes
    if instructions := first(attributes, "gen_ai.system_instructions", "system_prompt"):
        return instructions
    for message in ("llm.input_messages.0.message.", "gen_ai.prompt.0."):
        if attributes.get(message + "role") in _SYSTEM_ROLES:
            return first(attributes, message + "content", message + "contents.0.message_content.text")
    for name, event in raw.events:
        if name == "gen_ai.system.message" or "gen_ai.system_instructions" in event:
            return first(event, "content", "gen_ai.system_instructions")
    if prompt and role_of(opening := unwrapped(prompt[0])) in _SYSTEM_ROLES:
        return first(opening, "content", "parts")
    return first(request, "system", "instructions") or as_object(request.get("config")).get("system_instruction")


def _plain(prompt: Any) -> str:
    """The text alone, so that one prompt has one fingerprint in every dialect."""
    parts = parsed(prompt)
    if type(parts) is not list:
        return prompt if type(prompt) is str else ""
    texts = (first(part, "content", "text") if type(part) is dict else part for part in parts)
    return "\n".join(item for item in texts if type(item) is str)


@lru_cache(256)
def _fingerprint(prompt: str) -> str:
    return xxh3_64_hexdigest(_VOLATILE.sub("#", prompt).encode())[:12]


def _tool_names(attributes: Attributes, request: Attributes) -> list[str | None]:
    offered = first(attributes, "gen_ai.tool.definitions", "gen_ai.agent.tools", "ai.prompt.tools")
    listed = as_list(offered or request.get("tools"))
    for keys in _NUMBERED_TOOLS if not listed else ():
        if keys[0] in attributes:
            listed = [attributes[key] for key in takewhile(attributes.__contains__, keys)]
    return [_tool_name(tool) for tool in listed[:_MAX_TOOLS]]


def _tool_name(tool: Any) -> str | None:
    tool = parsed(tool)
    name = text(as_object(tool.get("function")) or tool, "name") if type(tool) is dict else tool
    return name[:128] if type(name) is str else None
