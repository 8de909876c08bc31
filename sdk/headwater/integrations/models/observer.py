"""Turn one exchange with a model into its `llm_call` and, if it is streamed, live events."""

from collections.abc import Mapping
from typing import Any

import orjson

from headwater.core.safety import harmless
from headwater.delivery import client
from headwater.integrations.models.failures import provider_failure, transport_failure
from headwater.integrations.models.requests import configuration_of, conversation_of, provider_of
from headwater.integrations.models.responses import READERS
from headwater.integrations.models.sse import EventSplitter
from headwater.tracing.content import BYTES_PER_TOKEN, MAX_CONTENT_BYTES, describe
from headwater.tracing.exchange import Exchange
from headwater.tracing.spans import Run, Span, enclosing_turn
from headwater.tracing.streams import Activity, excuse_silence

MAX_BODY_BYTES = 16 * 2**20


class ModelCall(Span):
    event_type = "llm_call"

    def __init__(self, exchange: Exchange) -> None:
        position = exchange.position
        self._configuration = configuration_of(exchange.body)
        self._requested = exchange.body.get("model")
        self._turn = enclosing_turn(position)
        self._reader = READERS[exchange.api]()
        self._status = 0
        self._splitter: EventSplitter | None = None
        self._body = bytearray()
        self._output = ""
        fields = {
            "provider": provider_of(exchange),
            "attempt": exchange.attempt,
            "prompt_version": self._configuration["prompt_version"],
            **(describe("prompt", conversation_of(exchange.body)) or {}),
        }
        # Streams are told apart by run. Without one, concurrent calls would pass for a spike and hide a hang.
        self._own_run = None
        if exchange.streamed and position.run_id is None:
            position = self._own_run = Run(client.settings().labels.get("task_type", "model_call"), parent=position)
        super().__init__(position, {}, fields)
        self._activity = Activity(self) if exchange.streamed else excuse_silence(self, "model")
        self._streamed = exchange.streamed

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        self._status = status
        kind = headers.get("content-type", "").lower()
        # Some compatible servers label a stream as plain text, and some answer a streamed request whole.
        if "event-stream" in kind or (self._streamed and status < 300 and not kind.startswith("application/json")):
            self._splitter = EventSplitter()

    def on_chunk(self, data: bytes) -> None:
        if self.closed:
            return
        if self._splitter is None:
            if len(self._body) < MAX_BODY_BYTES:
                self._body += data
            return
        for event in self._splitter.feed(data):
            self._read_event(event)
        if self._reader.done or self._reader.error:  # The client may stop reading here.
            self._end(None)

    def on_end(self, error: BaseException | None) -> None:
        if self.closed:
            return
        if self._splitter is None:
            self._read_body()
        elif error is None:
            self.on_chunk(b"\n\n")  # The last event may lack its blank line.
        self._end(error)

    @harmless
    def _read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self._reader.done = True
        elif data.startswith(b"{") and (output := self._reader.read_event(orjson.loads(data))):
            self.fields.setdefault("ttft_ms", self.elapsed_ms())
            if len(self._output) < MAX_CONTENT_BYTES:
                self._output += output
            if self._activity:
                self._activity.tokens(max(1, len(output) / BYTES_PER_TOKEN))

    @harmless
    def _read_body(self) -> None:
        try:
            body = orjson.loads(self._body)
        except ValueError:
            return
        finally:
            self._body = bytearray()
        if isinstance(body, dict):
            self._output = self._reader.read_body(body)
            if self._status >= 400:
                self._reader.error = self._reader.error or body

    def _end(self, error: BaseException | None) -> None:
        if self._activity:
            self._activity.close()
        ending = self._verdict(error)
        reader = self._reader
        if 300 <= self._status < 400:  # The client follows a redirect with a new request, which is the call.
            self.closed, ending = True, {}
        if self._turn:
            # A failed call knows only the name it asked for, which would look like a change of model.
            answered = 200 <= self._status < 300 and ending.get("status") != "error"
            model = (reader.model or self._requested) if answered else None
            self._turn.note_model_call({**self._configuration, "model": model})
        if self._output:
            self.set(**describe("response", self._output) or {})
        self.set(model=reader.model or self._requested, response_id=reader.response_id, **reader.tokens())
        self.close(**ending)
        if self._own_run:
            self._own_run.close(**ending)

    def _verdict(self, error: BaseException | None) -> dict[str, Any]:
        reader = self._reader
        if self._status >= 400 or reader.error:
            return provider_failure(self._status, reader.error)
        if error is not None:
            return transport_failure(error)
        if self._splitter and not (reader.done or reader.finish_reason):
            return {"status": "error", "error_class": "incomplete_stream", "detail": "the stream ended early"}
        return {"status": "ok", "reason": reader.finish_reason}

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        return {}  # The verdict has said it all.
