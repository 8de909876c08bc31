"""A model call's tokens, cost and service tier. Input includes the cache, and output includes reasoning.

Instrumentations pass on each provider's own way of counting, and a long prompt can push their counts off the span. So
every source is read, made whole by itself, and the largest of each count is kept.
"""

from typing import Any, NamedTuple

from headwater_pipeline.ingest.otlp.vendors import USAGE_OBJECT
from headwater_pipeline.ingest.otlp.wire.raw import Attributes, amount, as_list, as_object, count, first, text
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.span import Span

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
_WRITTEN = (
    "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write", "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.details.cache_write_tokens",
    "ai.usage.inputTokenDetails.cacheWriteTokens", "gen_ai.usage.details.cache_creation_input_tokens",
    "gen_ai.usage.input_tokens.cache_write",
)  # fmt: skip
_HOUR = (
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens", "gen_ai.usage.cache_creation.ephemeral_1h_input_tokens",
    "gen_ai.usage.details.ephemeral_1h_input_tokens",
)  # fmt: skip
# Google ADK wrote this beside Gemini's output count, which leaves thinking out.
_THINKING = "gen_ai.usage.experimental.reasoning_tokens"
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens", "llm.token_count.completion_details.reasoning",
    "gen_ai.usage.details.reasoning_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens",
    "ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens", "gen_ai.usage.output_tokens.reasoning",
    "gen_ai.usage.details.thoughts_tokens", _THINKING,
)  # fmt: skip
_TOTAL = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens", "ai.usage.totalTokens")
_ANY_COUNT = frozenset((*_INPUT, *_OUTPUT, USAGE_OBJECT))
# Its input count is Bedrock's own, and its total comes from that, so no number shows the cache to be outside.
_CACHE_OUTSIDE_SCOPE = "opentelemetry.instrumentation.bedrock"

_COST = (
    "gen_ai.usage.cost", "gen_ai.cost.total_cost", "litellm.cost.total", "gen_ai.usage.total_cost", "llm.cost.total",
    "operation.cost",
)  # fmt: skip
_TIER_ANSWERED = (
    "openai.response.service_tier", "gen_ai.openai.response.service_tier", "anthropic.response.service_tier",
    "gen_ai.response.service_tier",
)  # fmt: skip
_TIER_ASKED = ("openai.request.service_tier", "gen_ai.openai.request.service_tier", "gen_ai.request.service_tier")
_STANDARD_TIERS = ("default", "standard", "standard_only", "auto", "on_demand")
_CACHE_HIT = ("litellm.cache_hit", "gen_ai.response.cache_hit", "llm.cache_hit")


class _Counts(NamedTuple):
    input: int
    output: int
    cached: int | None
    written: int | None
    hour: int | None
    reasoning: int | None


def has_usage(attributes: Attributes) -> bool:
    return not attributes.keys().isdisjoint(_ANY_COUNT)


def read_usage(span: Span, attributes: Attributes, request: Attributes, reply: Attributes) -> None:
    """`request` and `reply` are the bodies, as far as the span holds them. The model and provider have been read."""
    # The Vercel AI SDK keeps what only one provider says under that provider's name.
    by_provider = as_object(attributes.get("ai.response.providerMetadata"))
    own = next((each for each in by_provider.values() if each and type(each) is dict), {})
    metadata = as_object(reply.get("response_metadata"))
    objects = (
        first(reply, "usage", "usage_metadata", "usageMetadata"),
        first(metadata, "token_usage", "usage"),
        first(own, "usage", "usageMetadata"),
        attributes.get(USAGE_OBJECT),
    )
    stated = [as_object(usage) for usage in objects if usage]
    claude = "claude" in (span.model or "") or "bedrock" in (span.provider or "")
    found = [_from_attributes(span, attributes, own, claude), *(_from_object(usage, claude) for usage in stated)]
    if counts := [each for each in found if each]:
        (
            span.input_tokens, span.output_tokens, span.cached_tokens, span.cache_write_tokens,
            span.cache_write_1h_tokens, span.reasoning_tokens,
        ) = counts[0] if len(counts) == 1 else map(_largest, zip(*counts, strict=True))  # fmt: skip
    span.service_tier = _tier(attributes, request, [reply, metadata, own, *stated])
    # LangChain marks an answer from its cache with a cost of nothing.
    if first(attributes, *_CACHE_HIT) in (True, "True", "true") or (stated and stated[0].get("total_cost") == 0):
        span.cache_hit, span.cost_usd = True, 0.0
    else:
        billed = next((cost for usage in (*stated, by_provider.get("gateway")) if (cost := _cost(usage))), None)
        span.cost_usd = billed or next(
            (cost for key in _COST if key in attributes and (cost := amount(attributes, key))), None
        )


def _largest(values: tuple[int | None, ...]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _from_attributes(span: Span, attributes: Attributes, own: Attributes, claude: bool) -> _Counts | None:
    tokens_in, tokens_out = count(attributes, *_INPUT), count(attributes, *_OUTPUT)
    if tokens_in is None and tokens_out is None:
        return None
    cached, written = count(attributes, *_CACHED), count(attributes, *_WRITTEN)
    outside = span.scope == _CACHE_OUTSIDE_SCOPE
    if "ai.operationId" in attributes and "ai.usage.inputTokenDetails.noCacheTokens" not in attributes:
        # Before version 6, the Vercel AI SDK passes on Anthropic's and Bedrock's own input count.
        outside = "anthropic" in (span.provider or "") or "bedrock" in (span.provider or "")
        written = count(own, "cacheCreationInputTokens") or count(as_object(own.get("usage")), "cacheWriteInputTokens")
    given = _Counts(
        tokens_in or 0, tokens_out or 0, cached, written, count(attributes, *_HOUR), count(attributes, *_REASONING)
    )
    whole = _whole(given, count(attributes, *_TOTAL), claude, outside, _THINKING in attributes)
    if extra := count(attributes, "anthropic.usage.compaction.input_tokens"):
        made = count(attributes, "anthropic.usage.compaction.output_tokens") or 0
        return _sum(whole, _Counts(extra, made, None, None, None, None))
    return whole


def _from_object(usage: Attributes, claude: bool, nested: bool = False) -> _Counts | None:
    """A provider's usage object, or LangChain's, MLflow's or Langfuse's."""
    tokens_in = count(usage, "prompt_tokens", "input_tokens", "prompt_token_count", "promptTokenCount", "inputTokens")
    tokens_out = count(
        usage, "completion_tokens", "output_tokens", "candidates_token_count", "candidatesTokenCount", "outputTokens"
    )
    total = count(usage, "total_tokens", "total_token_count", "totalTokenCount", "totalTokens", "total")
    if tokens_in is None and tokens_out is None:
        return _from_parts(usage, total)
    details = usage
    for name in ("prompt_tokens", "input_tokens", "input_token", "completion_tokens", "output_tokens", "output_token"):
        if type(inner := usage.get(f"{name}_details")) is dict:
            details = details | inner
    thinking = count(usage, "thoughts_token_count", "thoughtsTokenCount")
    given = _Counts(
        tokens_in or 0,
        tokens_out or 0,
        count(
            details, "cached_tokens", "cache_read", "cache_read_input_tokens", "cache_read_tokens",
            "cacheReadInputTokens", "cached_content_token_count", "cachedContentTokenCount", "prompt_cache_hit_tokens",
        ),
        count(
            details, "cache_creation_input_tokens", "cache_creation", "cache_creation_tokens", "cache_write_tokens",
            "cacheWriteInputTokens",
        ),
        count(
            as_object(first(details, "cache_creation_token_details", "cache_creation")) or details,
            "ephemeral_1h_input_tokens",
        ),
        thinking or count(details, "reasoning_tokens", "reasoning"),
    )  # fmt: skip
    # Anthropic's own object has no total, and leaves the cache out. MLflow's has a total.
    outside = "inputTokens" in usage or ("input_tokens" in usage and total is None and "cached_tokens" not in details)
    whole = _whole(given, total, claude, outside, thinking is not None)
    for step in () if nested else as_list(usage.get("iterations"))[:64]:
        # Compaction is billed, and is left out of the counts above.
        if type(step) is dict and step.get("type") == "compaction" and (more := _from_object(step, claude, True)):
            whole = _sum(whole, more)
    return whole


def _from_parts(usage: Attributes, total: int | None) -> _Counts | None:
    """Langfuse's counts do not overlap: `input` is what is left beside `input_cache_read` and the like."""
    if "input" not in usage and "output" not in usage:
        return None
    parts = {name: count(usage, name) or 0 for name in usage}

    def added(*words: str) -> int:
        # The lengths of a cache write only divide `input_cache_creation` further.
        fitting = (name for name in parts if "ephemeral" not in name and not name.endswith(("_5m", "_1h")))
        return min(sum(parts[name] for name in fitting if any(word in name for word in words)), MAX_NUMBER)

    tokens_in, tokens_out = added("input"), added("output")
    if total and tokens_in + tokens_out > total:
        # Older releases did not subtract them.
        tokens_in, tokens_out = parts.get("input", 0), parts.get("output", 0)
    hour = next((tokens for name, tokens in parts.items() if "_1h" in name), None)
    cached, written = added("cache_read", "cached"), added("cache_creation", "cache_write")
    given = _Counts(tokens_in, tokens_out, cached, written or None, hour, added("reasoning") or None)
    return _whole(given, total, False, False, False)


def _whole(given: _Counts, total: int | None, claude: bool, cache_outside: bool, reasoning_outside: bool) -> _Counts:
    """Add what the provider counts beside its input and output, as far as the numbers or the caller show it."""
    tokens_in, tokens_out, cached, written, hour, reasoning = given
    cache, thought = (cached or 0) + (written or 0), reasoning or 0
    rest = (total or 0) - tokens_in - tokens_out
    if cache and (cache_outside or cache > tokens_in or (rest in (cache, cache + thought) and rest != thought)):
        tokens_in, rest = tokens_in + cache, rest - cache
    if thought and (reasoning_outside or thought > tokens_out or rest >= thought):
        tokens_out, rest = tokens_out + thought, rest - thought
    if rest > 0 and claude:
        # Claude's output includes its thinking, so what is missing is the cache.
        tokens_in, cached = tokens_in + rest, (cached or 0) + rest
    elif rest > 0 and thought:
        # What Gemini's own tools put in the prompt.
        tokens_in += rest
    elif rest > 0:
        tokens_out, reasoning = tokens_out + rest, rest
    return _Counts(
        min(tokens_in, MAX_NUMBER),
        min(tokens_out, MAX_NUMBER),
        cached and min(cached, MAX_NUMBER),
        written,
        hour,
        reasoning,
    )


def _sum(one: _Counts, other: _Counts) -> _Counts:
    return _Counts._make(
        mine if theirs is None else min((mine or 0) + theirs, MAX_NUMBER)
        for mine, theirs in zip(one, other, strict=True)
    )


def _cost(usage: Any) -> float | None:
    """What OpenRouter, Vercel's gateway, Perplexity or xAI says that the call cost."""
    if type(usage) is not dict:
        return None
    if ticks := amount(usage, "cost_in_usd_ticks"):
        return ticks / 1e10
    cost = amount(as_object(usage.get("cost")), "total_cost") or amount(usage, "cost")
    if usage.get("is_byok") is True:
        # With the user's own key, OpenRouter's cost is only its fee.
        upstream = amount(as_object(usage.get("cost_details")), "upstream_inference_cost")
        return min((cost or 0) + (upstream or 0), MAX_NUMBER)
    return cost


def _tier(attributes: Attributes, request: Attributes, answered: list[Attributes]) -> str | None:
    """The tier that served the call, else the one that was asked for."""
    if attributes.get("speed") == "fast" or any(part.get("speed") == "fast" for part in answered):
        return "fast"
    said = (text(part, "service_tier", "serviceTier", "traffic_type", "trafficType") for part in answered if part)
    tier = text(attributes, *_TIER_ANSWERED) or next(filter(None, said), None)
    tier = (tier or text(attributes, *_TIER_ASKED) or text(request, "service_tier") or "").lower()
    return None if tier in _STANDARD_TIERS else tier.removeprefix("on_demand_") or None
