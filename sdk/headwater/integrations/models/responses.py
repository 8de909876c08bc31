"""Read each API's responses, whole or streamed, into the same few facts."""

from typing import Any

from headwater.tracing.exchange import Api

Json = dict[str, Any]


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(usage: Json, *path: str) -> int | None:
    value = _at(usage, *path)
    return value if type(value) is int and value >= 0 else None


def _join(*parts: object) -> str:
    return "".join(part for part in parts if isinstance(part, str))


class Reader:
    """Fed a whole body or each event of a stream. Both methods return the output that they found."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.response_id: str | None = None
        self.finish_reason: str | None = None
        self.error: Any = None
        self.done = False  # Nothing more of interest will come.
        self._usage: Json = {}

    def read_body(self, body: Json) -> str:
        raise NotImplementedError

    def read_event(self, event: Json) -> str:
        raise NotImplementedError

    def tokens(self) -> dict[str, int | None]:
        """Counts in which cached tokens are part of input, and reasoning is part of output. None is unknown."""
        raise NotImplementedError

    def _read_envelope(self, body: Json) -> None:
        self.model = body.get("model") or self.model
        self.response_id = body.get("id") or self.response_id
        self.error = body.get("error") or self.error
        # Streams repeat running totals, so the last of each count stands.
        usage = body.get("usage") or _at(body, "x_groq", "usage") or {}
        self._usage.update({name: value for name, value in usage.items() if value is not None})


class ChatReader(Reader):
    def read_body(self, body: Json) -> str:
        self._read_envelope(body)
        output = []
        for choice in body.get("choices") or []:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            message = choice.get("delta") or choice.get("message") or {}
            output += [choice.get("text"), message.get("reasoning_content") or message.get("reasoning")]
            output += [message.get("content"), message.get("refusal")]
            for call in message.get("tool_calls") or []:
                output += [_at(call, "function", "name"), _at(call, "function", "arguments")]
        return _join(*output)

    def read_event(self, event: Json) -> str:
        return self.read_body(event)

    def tokens(self) -> dict[str, int | None]:
        usage = self._usage
        cached = _count(usage, "prompt_tokens_details", "cached_tokens")
        return {
            "input_tokens": _count(usage, "prompt_tokens"),
            "output_tokens": _count(usage, "completion_tokens"),
            "cached_tokens": _count(usage, "prompt_cache_hit_tokens") if cached is None else cached,
            "cache_write_tokens": _count(usage, "prompt_tokens_details", "cache_write_tokens"),
            "reasoning_tokens": _count(usage, "completion_tokens_details", "reasoning_tokens"),
        }


class ResponsesReader(Reader):
    def read_body(self, body: Json) -> str:
        self._read_envelope(body)
        if body.get("status") in ("completed", "incomplete", "failed"):
            self.done = True
            self.finish_reason = _at(body, "incomplete_details", "reason") or body["status"]
        output = []
        for item in body.get("output") or []:
            output += [item.get("name"), item.get("arguments")]
            output += [_at(part, "text") for part in item.get("content") or []]
        return _join(*output)

    def read_event(self, event: Json) -> str:
        if event.get("type") == "error" or event.get("error"):
            self.error = event.get("error") or event
        elif isinstance(event.get("response"), dict):
            self.read_body(event["response"])
        return "" if event.get("type") == "response.audio.delta" else _join(event.get("delta"))

    def tokens(self) -> dict[str, int | None]:
        usage = self._usage
        return {
            "input_tokens": _count(usage, "input_tokens"),
            "output_tokens": _count(usage, "output_tokens"),
            "cached_tokens": _count(usage, "input_tokens_details", "cached_tokens"),
            "cache_write_tokens": _count(usage, "input_tokens_details", "cache_write_tokens"),
            "reasoning_tokens": _count(usage, "output_tokens_details", "reasoning_tokens"),
        }


class AnthropicReader(Reader):
    def read_body(self, body: Json) -> str:
        self._read_envelope(body)
        self.finish_reason = body.get("stop_reason")
        return "".join(map(self._output, body.get("content") or []))

    def read_event(self, event: Json) -> str:
        if event.get("type") == "message_start":
            self._read_envelope(event.get("message") or {})
            self._usage.pop("output_tokens", None)  # A placeholder: the real count comes last.
            return ""
        self._read_envelope(event)
        self.finish_reason = _at(event, "delta", "stop_reason") or self.finish_reason
        self.done = event.get("type") == "message_stop"
        return self._output(event.get("delta") or event.get("content_block") or {})

    @staticmethod
    def _output(block: Json) -> str:
        return _join(*(block.get(key) for key in ("thinking", "text", "name", "partial_json")))

    def tokens(self) -> dict[str, int | None]:
        usage = self._usage
        fresh = _count(usage, "input_tokens")
        read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
        return {
            # This API leaves cache reads and writes out of its input count.
            "input_tokens": None if fresh is None else fresh + (read or 0) + (written or 0),
            "output_tokens": _count(usage, "output_tokens"),
            "cached_tokens": read,
            "cache_write_tokens": written,
            "reasoning_tokens": _count(usage, "output_tokens_details", "thinking_tokens"),
        }


READERS: dict[Api, type[Reader]] = {"chat": ChatReader, "responses": ResponsesReader, "anthropic": AnthropicReader}
