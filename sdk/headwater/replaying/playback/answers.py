"""Turn a recorded decision, or the cut in its place, into what the caller gets."""

import asyncio
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from headwater.integrations.models.apis import READERS
from headwater.integrations.models.requests import conversation_of
from headwater.replaying.format.calls import Call
from headwater.replaying.format.classes import fill
from headwater.replaying.format.errors import ContextOverflow
from headwater.replaying.format.recordings import Decision
from headwater.replaying.format.responses import chunks_of
from headwater.replaying.format.shapes import SHAPES
from headwater.replaying.format.shapes.base import Json, words
from headwater.replaying.format.values import decode
from headwater.replaying.playback import cuts
from headwater.tracing.content import BYTES_PER_TOKEN, canonical
from headwater.tracing.exchange import Reply
from headwater.tracing.interception import Answer

# How much longer than in the recording the application may take to cancel a call.
CANCEL_GRACE_SECONDS = 10


@dataclasses.dataclass(frozen=True)
class Overflow(cuts.Cut):
    """A `ContextTruncation` that the prompt did not fit."""

    tokens: int
    window: int


def prompt_tokens(call: Call, unchanged: Decision | None) -> int:
    """Estimated from its size. For the very prompt that was recorded, no fewer than the provider counted."""
    read = [conversation_of(call.input), call.input.get("tools")] if call.is_http else call.input
    estimate = len(canonical(read)) // BYTES_PER_TOKEN
    if unchanged and call.is_http and (body := SHAPES[call.via].body_of(unchanged.output)):
        reader = READERS[call.via]()  # type: ignore[index]
        reader.read_body(body)
        return max(estimate, reader.tokens()["input_tokens"] or 0)
    return estimate


@dataclasses.dataclass(frozen=True)
class Answerer:
    decision: Decision
    cut: cuts.Cut | None
    diverge: Callable[[str], BaseException]
    paced: bool = False

    def reply(self, request: Json) -> Reply:
        """Raises what the transport raised, if no response came."""
        decision = self.decision
        response = self._cut_response(request) if self.cut else self._recorded_response(request)
        if response is None:
            if decision.ending != "cancelled":
                raise self._ending()
            response = {"status": 200, "headers": {}, "events": []}
        # The client's own retries were folded into the decision, so its outcome is final.
        headers = {**response["headers"], "x-should-retry": "false"}
        return Reply(self._chunks(response), response["status"], headers)

    def _chunks(self, response: Json) -> Iterator[bytes | float]:
        yield from chunks_of(response, paced=self.paced)
        if self.cut is None and (self.decision.error or self.decision.ending != "done"):
            if self.decision.ending == "cancelled":
                yield self._patience()
            raise self._ending()

    def _recorded_response(self, request: Json) -> Json | None:
        response: Json | None = self.decision.output
        shape = SHAPES[self.decision.via]
        if request.get("stream", False) != self.decision.input.get("stream", False) and (
            body := shape.body_of(response)
        ):
            return shape.response(body, request)
        return response

    def _cut_response(self, request: Json) -> Json:
        cut, shape, id = self.cut, SHAPES[self.decision.via], f"replay{self.decision.number}"
        headers = {"content-type": "application/json"}
        if isinstance(cut, Overflow):
            return {"status": 400, "headers": headers, "body": shape.overflow(cut.tokens, cut.window)}
        assert isinstance(cut, cuts.ModelAnswer)
        if not isinstance(cut, cuts.MockResponse):
            body = shape.body_of(self.decision.output)
        elif cut.status >= 400:
            failure = cut.body or shape.failure(cut.status, cut.api_fields.get("text", f"HTTP {cut.status}"))
            return {"status": cut.status, "headers": headers, "body": failure}
        else:
            body = cut.body
        body = {**shape.blank(request, id), **(body or {})}
        shape.edit(body, cut.api_fields, id)
        return shape.response(body, request)

    def answer(self, *, can_wait: bool) -> Answer:
        """Raises what the function raised, or is to raise."""
        decision = self.decision
        if self.cut:
            return Answer(self._cut_value())
        stall = self._stall if can_wait and decision.ending == "cancelled" else None
        if decision.via == "generator":
            return Answer(decode(decision.output) if stall else self._items(), stall)
        if stall is None and (decision.error or decision.ending != "done"):
            raise self._ending()
        return Answer(decode(decision.output), stall)

    def _items(self) -> Iterator[Any]:
        yield from map(decode, self.decision.output)
        if self.decision.error or self.decision.ending != "done":
            raise self._ending()

    def _cut_value(self) -> Any:
        cut, streams = self.cut, self.decision.via == "generator"
        if isinstance(cut, cuts.ToolResult):
            return cut.value
        if isinstance(cut, cuts.ToolError):
            raise cut.exception()
        if isinstance(cut, Overflow):
            raise ContextOverflow(f"the maximum context length is {cut.window} tokens, and the prompt has {cut.tokens}")
        assert isinstance(cut, cuts.ModelAnswer)
        text = cut.api_fields.get("text")
        if isinstance(cut, cuts.MockResponse):
            if cut.status >= 400:
                raise RuntimeError(text or f"HTTP {cut.status}")
            if cut.body is not None:
                return cut.body
        if isinstance(text, str) and len(cut.fields) == 1:
            if streams:
                return words(text)
            if isinstance(cut, cuts.MockResponse) or isinstance(self.decision.output, str):
                return text
        if isinstance(cut, cuts.MockResponse):
            return [cut.fields] if streams else cut.fields
        return self._with_fields(decode(self.decision.output), cut.fields)

    def _with_fields(self, value: Any, fields: dict[str, Any]) -> Any:
        if isinstance(value, dict):
            value.update(fields)
        elif not all(hasattr(value, name) for name in fields):
            raise self.diverge(f"the answer of {self.decision} has no {' and '.join(fields)} to replace")
        elif isinstance(value, tuple):
            return value._replace(**fields)  # type: ignore[attr-defined]
        else:
            fill(value, fields)
        return value

    def _patience(self) -> float:
        return self.decision.duration_ms / 1000 + CANCEL_GRACE_SECONDS

    async def _stall(self) -> None:
        await asyncio.sleep(self._patience())
        raise self._ending()

    def _ending(self) -> BaseException:
        error = decode(self.decision.error)
        if isinstance(error, BaseException):
            return error
        how = {"closed": "its caller stopped reading it", "cancelled": "it was cancelled"}.get(self.decision.ending)
        return self.diverge(f"the recording has no more of {self.decision}: {how or 'it never ended'}")
