"""One response of a model as it arrives: its framing, what its API's reader finds, and what its headers add."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from headwater.core.safety import harmless
from headwater.integrations.models.apis import READERS, bedrock
from headwater.integrations.models.apis.embeddings import without_vectors
from headwater.integrations.models.apis.framing import AwsEventSplitter, EventSplitter
from headwater.integrations.models.apis.messages import Json, items
from headwater.integrations.models.apis.reader import dollars, word
from headwater.integrations.models.failures import provider_failure, transport_failure
from headwater.tracing.exchange import Exchange

MAX_BODY_BYTES = 16 * 2**20
MAX_EMBEDDINGS_BYTES = 256 * 2**20  # The largest batch that OpenAI takes, of its longest vectors, is half of this.
_CACHE_HEADERS = ("x-openrouter-cache-status", "x-portkey-cache-status", "helicone-cache", "cf-aig-cache-status")
_BEDROCK_HEADERS = {
    "inputTokens": "x-amzn-bedrock-input-token-count",
    "outputTokens": "x-amzn-bedrock-output-token-count",
    "cacheReadInputTokens": "x-amzn-bedrock-cache-read-input-token-count",
    "cacheWriteInputTokens": "x-amzn-bedrock-cache-write-input-token-count",
}


class Response:
    def __init__(self, exchange: Exchange, on_event: Callable[[str], object] = len) -> None:
        """`on_event` is called with the output in each event of a stream."""
        self.reader = READERS[exchange.api]()
        self.status = 0
        self._api, self._streamed, self._on_event = exchange.api, exchange.streamed, on_event
        self._form_is_known = exchange.api != "invoke"
        self._headers: Mapping[str, str] = {}
        self._splitter: EventSplitter | AwsEventSplitter | None = None
        self._body = bytearray()
        self._metrics: Json = {}

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._headers = status, headers
        kind = headers.get("content-type", "").lower()
        if "amazon.eventstream" in kind:
            self._splitter = AwsEventSplitter()
        # Some compatible servers label a stream as plain text, and some answer a streamed request whole.
        elif "event-stream" in kind or (self._streamed and status < 300 and not kind.startswith("application/json")):
            self._splitter = EventSplitter()

    def feed(self, data: bytes) -> None:
        if self._splitter:
            for event in self._splitter.feed(data):
                self._read_event(event)
        elif len(self._body) < (MAX_EMBEDDINGS_BYTES if self._api == "embeddings" else MAX_BODY_BYTES):
            self._body += data

    def end(self, error: BaseException | None) -> None:
        if self._splitter is None:
            self._read_body()
        elif error is None:
            self.feed(b"\n\n")  # The last event may lack its blank line.

    @harmless
    def _read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.reader.done = True
        elif data.startswith(b"{"):
            event = orjson.loads(data)
            if isinstance(self._splitter, AwsEventSplitter):
                if failure := bedrock.failure_in(event):
                    self.reader.error = failure
                    return
                event = bedrock.unwrapped(event) if "chunk" in event else event
                self._metrics = event.get(bedrock.METRICS) or self._metrics
            self._learn_form(event)
            self.reader.hidden_work = None
            self._on_event(self.reader.read_event(event))

    @harmless
    def _read_body(self) -> None:
        try:
            body = (without_vectors if self._api == "embeddings" else orjson.loads)(self._body)
        except ValueError:
            return
        finally:
            self._body = bytearray()
        for part in items(body if isinstance(body, list) else [body]):  # Gemini can stream an array.
            self._learn_form(part)
            self.reader.read_body(part)
            if self.status >= 400 and not isinstance(self.reader.error, dict):
                self.reader.error = {"type": self._aws_error(), "message": self.reader.error, **part}

    def _learn_form(self, event: Json) -> None:
        if not self._form_is_known:
            self.reader, self._form_is_known = bedrock.reader_for(event), True

    def _aws_error(self) -> str:
        return self._headers.get("x-amzn-errortype", "").partition(":")[0]

    def verdict(self, error: BaseException | None) -> dict[str, Any]:
        reader = self.reader
        if self.status >= 400 or reader.error:
            return provider_failure(self.status, reader.error)
        if error is not None:
            return transport_failure(error)
        if self._splitter and not (reader.done or reader.finish_reason):
            return {"status": "error", "error_class": "incomplete_stream", "detail": "the stream ended early"}
        return {"status": "ok", "reason": word(reader.finish_reason)}

    def charges(self) -> dict[str, Any]:
        """The fields that a price is worked out from, or that state it."""
        reader, headers = self.reader, self._headers
        if self.status >= 300 or not self.status:
            return {}
        fields: dict[str, Any] = reader.tokens()
        if fields.get("input_tokens") is None:
            stated = {name: headers.get(header, "") for name, header in _BEDROCK_HEADERS.items()}
            counts = self._metrics or {name: int(text) for name, text in stated.items() if text.isdecimal()}
            fields |= {name: value for name, value in bedrock.bedrock_tokens(counts).items() if value is not None}
        tier = headers.get("x-amzn-bedrock-service-tier", "default")
        fields["service_tier"] = reader.service_tier() if tier == "default" else tier
        fields["cost_usd"] = reader.stated_cost()
        with contextlib.suppress(KeyError, ValueError):  # Before a stream, LiteLLM's proxy says 0.
            fields["cost_usd"] = dollars(float(headers["x-litellm-response-cost"])) or fields["cost_usd"]
        if headers.get("x-litellm-cache-key") or any(
            headers.get(name, "").upper().endswith("HIT") for name in _CACHE_HEADERS
        ):
            fields |= {"cache_hit": True, "cost_usd": 0.0}
        return fields
