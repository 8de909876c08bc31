"""OpenAI's chat and Responses APIs, and the many servers that follow them."""

from headwater.integrations.models.apis.messages import Json, at, items
from headwater.integrations.models.apis.reader import THINKING, Counts, Reader, count, first

_WRITTEN_ITEMS = ("message", "reasoning", "function_call", "custom_tool_call")


def _tokens(usage: Json, input_name: str, output_name: str) -> Counts:
    given, made = count(usage, input_name), count(usage, output_name)
    details = usage.get(f"{input_name}_details")
    reasoning = first(count(usage, f"{output_name}_details", "reasoning_tokens"), count(usage, "reasoning_tokens"))
    read = first(
        count(details, "cached_tokens"),
        *(count(usage, name) for name in ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens")),
    )
    written = first(
        count(details, "cache_write_tokens"),
        count(details, "cache_creation_tokens"),
        count(usage, "cache_creation_input_tokens"),
    )
    if given is not None:
        # Some servers leave reasoning, or the cache, out of the two counts. Their total then gives it away.
        whole = count(usage, "total_tokens")
        beside = (whole or 0) - given - (made or 0)
        if beside > 0 and beside == (read or 0) + (written or 0):
            given += beside
        elif beside > 0:
            made, reasoning = (made or 0) + beside, reasoning or (None if made is None else beside)
        elif reasoning and made is not None and reasoning > made:
            made += reasoning
    hour = first(
        count(details, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
        count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
    )
    return {
        "input_tokens": given,
        "output_tokens": made,
        "cached_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": hour or None,
        "reasoning_tokens": reasoning,
    }


class ChatReader(Reader):
    def read_event(self, event: Json) -> str:
        self._read_envelope(event)
        output = ""
        for choice in items(event.get("choices")):
            self.error = choice.get("error") or self.error
            message = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            if choice.get("index"):  # Of several answers, the first is the one that is kept.
                output += type(self.answer)().add_chat(message)
                continue
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            output += self.answer.add_chat(message)
            if any(map(message.get, ("reasoning_content", "reasoning", "reasoning_details", "tool_calls"))):
                self.hidden_work = THINKING
        return output

    def tokens(self) -> Counts:
        return _tokens(self.usage, "prompt_tokens", "completion_tokens")


class ResponsesReader(Reader):
    is_background = False
    completed_at: float | None = None
    _hosted_tool: str | None = None

    def read_body(self, body: Json) -> None:
        self._read_envelope(body)
        self.is_background, self.completed_at = body.get("background") is True, body.get("completed_at")
        if body.get("status") in ("completed", "incomplete", "failed", "cancelled"):
            self.done = True
            self.finish_reason = at(body, "incomplete_details", "reason") or body["status"]
        if body.get("output"):
            self.answer = type(self.answer)()
            self.answer.add(body["output"])

    def read_event(self, event: Json) -> str:
        kind, item = str(event.get("type")), event.get("item") or {}
        if kind == "error" or event.get("error"):
            self.error = event.get("error") or event
        elif isinstance(event.get("response"), dict):
            self.read_body(event["response"])
        elif kind == "response.output_item.added" and item.get("type") not in _WRITTEN_ITEMS:
            self._hosted_tool = str(item.get("name") or item.get("type")).removesuffix("_call")
        elif kind == "response.output_item.done":
            self.hidden_work, self._hosted_tool = THINKING, None
            if item.get("type") != "message":
                self.answer.add(item)
        elif item.get("type") in _WRITTEN_ITEMS[1:] or kind.startswith(("response.reasoning", "response.function")):
            self.hidden_work = THINKING
        self.hidden_work, delta = self._hosted_tool or self.hidden_work, event.get("delta")
        if kind == "response.output_text.delta":
            return self.answer.write("text", delta)
        return delta if isinstance(delta, str) and kind != "response.audio.delta" else ""

    def tokens(self) -> Counts:
        return _tokens(self.usage, "input_tokens", "output_tokens")
