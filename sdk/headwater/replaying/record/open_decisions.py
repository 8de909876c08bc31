"""Decisions that have begun, and listen for how they end."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from headwater.core.safety import harmless
from headwater.replaying.format.calls import Call
from headwater.replaying.format.recordings import Decision
from headwater.replaying.format.responses import is_complete, stored_response
from headwater.replaying.format.values import encode
from headwater.tracing.outcomes import steering_reason
from headwater.tracing.spans import UNSET, ToolCall

if TYPE_CHECKING:
    from headwater.replaying.record.recorder import Recorder


class OpenDecision:
    def __init__(self, recorder: "Recorder", call: Call, id: str, inside: list[str | None]) -> None:
        self.recorder, self.id, self.inside, self.at = recorder, id, inside, recorder.now()
        self.decision = Decision(0, call.kind, call.name, call.via, call.agent, input=call.input)

    def elapsed_ms(self) -> float:
        return round((self.recorder.now() - self.at) * 1000, 1)

    def complete(self) -> None:
        """Put what has come into the decision."""

    def _end(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit):
            self.decision.ending = "closed"
        elif error is not None and steering_reason(error) == "cancelled" and not isinstance(error, KeyboardInterrupt):
            self.decision.ending = "cancelled"
        elif isinstance(error, KeyboardInterrupt):  # Raised again, it would stop the test runner.
            self.decision.ending = "unfinished"
        elif error is not None:
            self.decision.error = encode(error)
        self.recorder.finish(self)


class OpenRequest(OpenDecision):
    on_failure: Callable[[], object]

    def __init__(self, recorder: "Recorder", call: Call, id: str, inside: list[str | None]) -> None:
        super().__init__(recorder, call, id, inside)
        self._sent = recorder.now()
        self._response: tuple[int, Mapping[str, str]] | None = None
        self._chunks: list[tuple[float, bytes]] = []

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        self._response = status, headers

    def on_chunk(self, data: bytes) -> None:
        self._chunks.append((round((self.recorder.now() - self._sent) * 1000, 1), data))

    def on_end(self, error: BaseException | None) -> None:
        status = self._response[0] if self._response else None
        if status is not None and 300 <= status < 400:  # The request that follows the redirect is the decision.
            self.recorder.forget(self)
            return
        if status is None or status >= 400 or isinstance(error, Exception):
            self.on_failure()
        self._end(error)

    def complete(self) -> None:
        if self._response:
            self.decision.output = stored_response(*self._response, self._chunks)
            if is_complete(self.decision.output):
                self.decision.ending = "done"
        self._chunks = []


class OpenFunction(OpenDecision):
    def __init__(self, recorder: "Recorder", call: Call, id: str, inside: list[str | None]) -> None:
        super().__init__(recorder, call, id, inside)
        if call.via == "generator":
            self.decision.output = []

    def on_item(self, item: Any) -> None:
        self.decision.output.append(encode(item))
        self.decision.item_ms.append(self.elapsed_ms())

    @harmless
    def on_close(self, call: ToolCall) -> None:
        if call.form != "generator" and call.result is not UNSET:
            self.decision.output = encode(call.result)
        self.decision.metadata = encode({key: item for key, item in call.fields.items() if key != "result_hash"})
        self._end(call.error)
