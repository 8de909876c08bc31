"""Anthropic's messages."""

from headwater.integrations.models.apis.messages import Json, at, items
from headwater.integrations.models.apis.reader import THINKING, Counts, Reader, count, total


def _tokens(usage: Json) -> Counts:
    fresh = count(usage, "input_tokens")
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    return {
        # This API leaves cache reads and writes out of its input count.
        "input_tokens": None if fresh is None else total(fresh, read, written),
        "output_tokens": count(usage, "output_tokens"),
        "cached_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": count(usage, "cache_creation", "ephemeral_1h_input_tokens") or None,
        "reasoning_tokens": count(usage, "output_tokens_details", "thinking_tokens"),
    }


class AnthropicReader(Reader):
    def read_body(self, body: Json) -> None:
        self._read_envelope(body)
        self.finish_reason = body.get("stop_reason")
        self.answer.add(body.get("content"))

    def read_event(self, event: Json) -> str:
        kind, index, delta = event.get("type"), event.get("index"), event.get("delta") or {}
        if kind == "message_start":
            self._read_envelope(event.get("message") or {})
            self.usage.pop("output_tokens", None)  # A placeholder: the real count comes last.
            return ""
        self._read_envelope(event)
        self.finish_reason = delta.get("stop_reason") or self.finish_reason
        self.done = kind == "message_stop"
        if kind == "content_block_start":
            block = at(event, "content_block", "type")
            self.hidden_work = block if block == "compaction" else None if block == "text" else THINKING
            return self.answer.add(event.get("content_block"), index)
        if kind == "content_block_stop":
            call = self.answer.calls.get(index)
            self.hidden_work = call.name if call and not call.is_function else THINKING
        elif "partial_json" in delta:  # The provider holds each argument back until it is whole.
            self.hidden_work = THINKING
            return self.answer.call(index, None, None, delta["partial_json"])
        elif "thinking" in delta:
            self.hidden_work = THINKING
            return self.answer.write("reasoning", delta["thinking"])
        return self.answer.write("text", delta.get("text"))

    def tokens(self) -> Counts:
        passes = [_tokens(usage) for usage in (self.usage, *self._iterations("compaction"))]
        return {name: total(*(each[name] for each in passes)) for name in passes[0]}

    def side_calls(self) -> list[Json]:
        return [{"model": usage.get("model"), **_tokens(usage)} for usage in self._iterations("advisor_message")]

    def _iterations(self, kind: str) -> list[Json]:
        """Passes of these kinds are billed, but left out of the usage around them."""
        return [each for each in items(self.usage.get("iterations")) if each.get("type") == kind]
