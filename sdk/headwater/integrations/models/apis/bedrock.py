"""Amazon Bedrock: Converse, and InvokeModel, whose bodies are in each model maker's own form."""

import base64

import orjson

from headwater.integrations.models.apis.anthropic import AnthropicReader
from headwater.integrations.models.apis.messages import Json, at, items
from headwater.integrations.models.apis.openai import ChatReader
from headwater.integrations.models.apis.reader import THINKING, Counts, Reader, count, first, total

METRICS = "amazon-bedrock-invocationMetrics"
_CONVERSE_KEYS = frozenset({"output", "messageStart", "contentBlockStart", "contentBlockDelta"})


def failure_in(event: Json) -> Json | None:
    kind = next(iter(event), "")
    return {"type": kind, "message": at(event, kind, "message")} if kind.endswith(("Exception", "Error")) else None


def unwrapped(event: Json) -> Json:
    """The model's own event inside one of InvokeModel's."""
    inner: Json = orjson.loads(base64.b64decode(event["chunk"]["bytes"]))
    return inner


def bedrock_tokens(usage: Json) -> Counts:
    """Under Converse's names, or those of InvokeModel's metrics. Both leave the cache out of the input."""

    def named(name: str) -> int | None:
        return first(count(usage, f"{name}Tokens"), count(usage, f"{name}TokenCount"))

    read, written = named("cacheReadInput"), named("cacheWriteInput")
    hour = [count(each, "inputTokens") for each in items(usage.get("cacheDetails")) if each.get("ttl") == "1h"]
    return {
        "input_tokens": total(named("input"), read, written),
        "output_tokens": named("output"),
        "cached_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": total(*hour),
    }


class ConverseReader(Reader):
    def read_event(self, event: Json) -> str:
        facts = event.get("metadata") or event.get("messageStop") or event
        self.done = "metadata" in event
        self._read_usage(facts.get("usage"))
        self._tier = at(facts, "serviceTier", "type") or self._tier
        self.finish_reason = facts.get("stopReason") or self.finish_reason
        if stopped := event.get("contentBlockStop"):
            call = self.answer.calls.get(stopped.get("contentBlockIndex"))
            self.hidden_work = call.name if call and not call.is_function else THINKING
        if block := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            part = block.get("start") or block.get("delta") or {}
            self.hidden_work = None if "text" in part else THINKING
            return self.answer.add(part, block.get("contentBlockIndex"))
        return self.answer.add(at(event, "output", "message", "content"))

    def tokens(self) -> Counts:
        return bedrock_tokens(self.usage)


class CompletionReader(Reader):
    """Llama, Mistral, Cohere and Titan. Bedrock gives their counts in its headers or metrics."""

    def read_event(self, event: Json) -> str:
        result = next(iter(items(event.get("outputs") or event.get("results") or event.get("generations"))), event)
        reasons = map(result.get, ("stop_reason", "finish_reason", "completionReason"))
        self.finish_reason = next(filter(None, reasons), self.finish_reason)
        return self.answer.write("text", result.get("generation") or result.get("text") or result.get("outputText"))

    def tokens(self) -> Counts:
        return {}


def reader_for(first_event: Json) -> Reader:
    """For InvokeModel, by the form of its body or first event."""
    if "choices" in first_event:
        return ChatReader()
    if first_event.get("type") in ("message", "message_start"):
        return AnthropicReader()
    return CompletionReader() if _CONVERSE_KEYS.isdisjoint(first_event) else ConverseReader()
