"""A model call's usage, and how the model was set up, under every name that these have had."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import Any

from xxhash import xxh3_64_hexdigest

from headwater_pipeline.ingest.otlp.raw import (
    Attributes,
    RawSpan,
    amount,
    as_list,
    as_object,
    count,
    first,
    parsed,
    text,
)
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.span import Span

MODEL_KEYS = (
    "gen_ai.response.model", "llm.model_name", "ai.response.model", "gen_ai.request.model", "ai.model.id",
    "embedding.model_name", "llm.response.model", "llm.request.model", "langfuse.observation.model.name", "model",
)  # fmt: skip
_PROVIDER = ("ai.model.provider", "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_INPUT = (
    "gen_ai.usage.input_tokens", "llm.token_count.prompt", "gen_ai.usage.prompt_tokens", "ai.usage.inputTokens",
    "ai.usage.promptTokens", "ai.usage.tokens", "llm.usage.prompt_tokens", "gen_ai.response.prompt_tokens",
)  # fmt: skip
_OUTPUT = (
    "gen_ai.usage.output_tokens", "llm.token_count.completion", "gen_ai.usage.completion_tokens",
    "ai.usage.outputTokens", "ai.usage.completionTokens", "llm.usage.completion_tokens",
    "gen_ai.response.completion_tokens",
)  # fmt: skip
_CACHED = (
    "gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read",
    "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.details.cache_read_tokens",
    "ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens", "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.cached_tokens", "gen_ai.usage.details.cache_read_input_tokens",
)  # fmt: skip
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write", "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.details.cache_write_tokens",
    "ai.usage.inputTokenDetails.cacheWriteTokens", "gen_ai.usage.details.cache_creation_input_tokens",
)  # fmt: skip
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens", "llm.token_count.completion_details.reasoning",
    "gen_ai.usage.details.reasoning_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens",
    "ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens", "gen_ai.usage.output_tokens.reasoning",
)  # fmt: skip
_USAGE = frozenset(_INPUT + _OUTPUT)
_FIRST_TOKEN_MS = ("ai.response.msToFirstChunk", "gen_ai.server.time_to_first_token")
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


def has_usage(attributes: Attributes) -> bool:
    return not attributes.keys().isdisjoint(_USAGE)


def read_model_call(span: Span, raw: RawSpan) -> None:
    attributes = raw.attributes
    read_setup(span, raw)
    span.provider = text(attributes, *_PROVIDER)
    span.response_id = text(attributes, "gen_ai.response.id", "ai.response.id")
    if span.response_id is None and type(output := attributes.get("output.value")) is str:
        span.response_id = found[1] if (found := _RESPONSE_ID.search(output)) else None
    span.cost_usd = amount(attributes, "operation.cost", "llm.cost.total", "gen_ai.usage.cost") or None
    seconds = amount(attributes, *_FIRST_TOKEN_S)
    span.ttft_ms = amount(attributes, *_FIRST_TOKEN_MS) if seconds is None else min(seconds, 1e9) * 1000
    tokens_in, tokens_out = count(attributes, *_INPUT), count(attributes, *_OUTPUT)
    if tokens_in is not None or tokens_out is not None:
        # Some instrumentations leave a zero out.
        span.input_tokens, span.output_tokens = tokens_in or 0, tokens_out or 0
        span.cached_tokens = count(attributes, *_CACHED)
        span.cache_write_tokens = count(attributes, *_CACHE_WRITE)
        span.reasoning_tokens = count(attributes, *_REASONING)
        if "ai.operationId" in attributes and "ai.usage.inputTokenDetails.noCacheTokens" not in attributes:
            _add_anthropic_cache(span, attributes)


def _add_anthropic_cache(span: Span, attributes: Attributes) -> None:
    """Before version 6, the Vercel AI SDK passes on Anthropic's own input count, which leaves the cache out."""
    if "anthropic" in (span.provider or ""):
        metadata = as_object(as_object(attributes.get("ai.response.providerMetadata")).get("anthropic"))
        usage = as_object(metadata.get("usage"))
        span.cached_tokens = span.cached_tokens or count(usage, "cache_read_input_tokens")
        span.cache_write_tokens = count(metadata, "cacheCreationInputTokens")
        whole = (span.input_tokens or 0) + (span.cached_tokens or 0) + (span.cache_write_tokens or 0)
        span.input_tokens = min(whole, MAX_NUMBER)


def read_setup(span: Span, raw: RawSpan) -> None:
    attributes = raw.attributes
    span.model = text(attributes, *MODEL_KEYS)
    span.tools = _tool_names(attributes) or None
    given = as_object(attributes.get("llm.invocation_parameters"))
    params = {name: amount(given, name) if given else amount(attributes, key) for name, key in _PARAMS.items()}
    span.params = {name: value for name, value in params.items() if value is not None} or None
    span.prompt_version = text(attributes, "headwater.prompt_version", "llm.prompt_template.version")
    if span.prompt_version is None and (prompt := _plain(_system_prompt(raw))) and prompt != "__REDACTED__":
        span.prompt_version = _fingerprint(prompt[:65536])


def _system_prompt(raw: RawSpan) -> Any:
    attributes = raw.attributes
    if instructions := first(attributes, "gen_ai.system_instructions", "system_prompt"):
        return instructions
    for message in ("llm.input_messages.0.message.", "gen_ai.prompt.0."):
        if attributes.get(message + "role") in _SYSTEM_ROLES:
            return first(attributes, message + "content", message + "contents.0.message_content.text")
    for name, event in raw.events:
        if name == "gen_ai.system.message" or "gen_ai.system_instructions" in event:
            return first(event, "content", "gen_ai.system_instructions")
    messages = as_list(first(attributes, "gen_ai.input.messages", "ai.prompt.messages"))
    opening = as_object(messages[0]) if messages else {}
    if opening.get("role") in _SYSTEM_ROLES:
        return first(opening, "content", "parts")
    return as_object(as_object(attributes.get("gcp.vertex.agent.llm_request")).get("config")).get("system_instruction")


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


def _tool_names(attributes: Attributes) -> list[str]:
    offered = as_list(first(attributes, "gen_ai.tool.definitions", "gen_ai.agent.tools", "ai.prompt.tools"))
    offered = offered[:_MAX_TOOLS]
    for keys in _NUMBERED_TOOLS:
        if keys[0] in attributes:
            offered = [attributes[key] for key in takewhile(attributes.__contains__, keys)]
    return sorted({name for tool in offered if (name := _tool_name(tool))})


def _tool_name(tool: Any) -> str | None:
    tool = parsed(tool)
    name = text(as_object(tool.get("function")) or tool, "name") if type(tool) is dict else tool
    return name[:128] if type(name) is str else None
