"""One run's AG-UI events. Most name neither their run nor their tool, so what came before is remembered."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, field
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from headwater_pipeline.ingest.otlp.wire.raw import as_list, as_object, count, text
from headwater_schemas.event import Event, EventType

Message = dict[str, Any]

MAX_OPEN = 128
_CHARACTERS_A_TOKEN = 4
_MAX_ARGUMENT_CHARACTERS = 2048
_USAGE = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cached_tokens": "cachedInputTokens",
    "cache_write_tokens": "cacheWriteInputTokens",
    "reasoning_tokens": "reasoningTokens",
}


class ToolCall(Struct):
    agent: str
    name: str
    # The arguments so far. Whole blocks are folded into a hash, so how they were split changes nothing.
    folded: str = ""
    arguments: str = ""
    running_since: float | None = None


class Stream(Struct, kw_only=True):
    project: str
    agent: str
    run_id: str
    # What makes its event ids its own: AG-UI's run id, which changes when a run is resumed.
    salt: str
    thread: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    sequence: int = 0
    ts: float = 0.0
    started_at: float | None = None
    tools: dict[str, ToolCall] = field(default_factory=dict)
    chunked_call: str | None = None
    steps: dict[str, float] = field(default_factory=dict)
    subagents: dict[str, tuple[str, float]] = field(default_factory=dict)
    interrupts: list[str] = field(default_factory=list)
    out: list[Event] = field(default_factory=list)

    def take(self, kind: str, message: Message, ts: float) -> None:
        self.ts = ts
        if self.chunked_call and (
            kind != "TOOL_CALL_CHUNK" or text(message, "toolCallId") not in (None, self.chunked_call)
        ):
            self._tool_ready({"toolCallId": self.chunked_call})
            self.chunked_call = None
        if handler := _HANDLERS.get(kind):
            handler(self, message)

    def _put(self, kind: EventType, agent: str, identity: str | None = None, **fields: Any) -> None:
        """An event with an `identity` keeps its id when a request is sent twice."""
        self.sequence += 1
        event_id = xxh3_128_hexdigest(f"{self.salt}\0{kind}\0{identity or self.sequence}".encode())
        common: dict[str, Any] = {"project": self.project, "run_id": self.run_id, "event_id": event_id}
        common |= {"session_id": self.thread, **self.labels}
        self.out.append(Event(ts=self.ts, agent=agent, type=kind, **common, **fields))

    def _speaker(self, message: Message, key: str = "subagentRunId") -> str:
        return self.subagents.get(text(message, key) or "", (self.agent, 0.0))[0]

    def _since(self, start: float | None) -> float | None:
        return None if start is None else max(0.0, round((self.ts - start) * 1000, 3))

    def _run_started(self, message: Message) -> None:
        answers = map(as_object, as_list(as_object(message.get("input")).get("resume")))
        cancelled = [text(answer, "interruptId") for answer in answers if answer.get("status") == "cancelled"]
        for interrupt in self.interrupts:
            decision = "denied" if interrupt in cancelled else "granted"
            self._put("approval", self.agent, f"answer {interrupt}", id=interrupt, decision=decision, reason="resumed")
        if not self.interrupts:
            self.started_at = self.ts
            self._put("run_start", self.agent, "run")
        self.interrupts = []
        self._put("start", self.agent)

    def _run_finished(self, message: Message) -> None:
        outcome = as_object(message.get("outcome"))
        ending = text(outcome, "type") or text(message, "outcome")
        if ending == "interrupt":
            self._pause(message, as_list(outcome.get("interrupts")) or [message.get("interrupt")])
        elif ending == "cancelled":
            self._end(message, reason="cancelled")
        else:
            self._end(message, status="ok", reason="completed")

    def _run_failed(self, message: Message) -> None:
        self._put("error", self.agent, **_failure(message))
        self._end(message, reason="error", **_failure(message))

    def _pause(self, message: Message, interrupts: list[Any]) -> None:
        self._count_usage(message)
        for number, interrupt in enumerate(map(as_object, interrupts[:MAX_OPEN])):
            name = text(interrupt, "id") or f"{self.salt}:{number}"
            call = self.tools.get(text(interrupt, "toolCallId") or "")
            request = {"id": name, "tool": call.name if call else None, "reason": text(interrupt, "reason")}
            self._put("approval", self._speaker(interrupt), f"request {name}", decision="requested", **request)
            self.interrupts = [*self.interrupts[1 - MAX_OPEN :], name]
        self._put("finish", self.agent)

    def _end(self, message: Message, **outcome: Any) -> None:
        self._count_usage(message)
        # A tool that the front end runs has no result in this stream.
        for call_id in list(self.tools):
            self._close_tool(call_id)
        self._put("finish", self.agent)
        self._put("run_end", self.agent, "run", duration_ms=self._since(self.started_at), **outcome)
        self.steps, self.subagents, self.interrupts = {}, {}, []

    def _count_usage(self, message: Message) -> None:
        for number, usage in enumerate(map(as_object, as_list(message.get("usage"))[:MAX_OPEN])):
            tokens = {ours: count(usage, theirs) for ours, theirs in _USAGE.items()}
            names = {"model": text(usage, "model"), "provider": text(usage, "provider")}
            self._put("llm_call", self.agent, f"usage {number}", **names, **tokens)

    def _output(self, message: Message) -> None:
        delta, agent = message.get("delta"), self._speaker(message)
        if not isinstance(delta, str) or not delta:
            return
        tokens = max(1, round(len(delta) / _CHARACTERS_A_TOKEN))
        last = self.out[-1] if self.out else None
        if last and last.type == "tokens" and last.agent == agent and self.ts - last.ts < 0.01:
            last.count = (last.count or 0) + tokens
        else:
            self._put("tokens", agent, count=tokens)

    def _tool_named(self, message: Message) -> None:
        call_id, name = text(message, "toolCallId"), text(message, "toolCallName")
        if call_id and call_id not in self.tools:
            if len(self.tools) >= MAX_OPEN:
                self._close_tool(next(iter(self.tools)))
            self.tools[call_id] = ToolCall(self._speaker(message), name or "tool")

    def _tool_arguments(self, message: Message) -> None:
        self._output(message)
        call, delta = self.tools.get(text(message, "toolCallId") or self.chunked_call or ""), message.get("delta")
        if call and isinstance(delta, str):
            arguments = call.arguments + delta
            whole_blocks = len(arguments) - len(arguments) % _MAX_ARGUMENT_CHARACTERS
            for start in range(0, whole_blocks, _MAX_ARGUMENT_CHARACTERS):
                call.folded = _digest(call.folded + arguments[start : start + _MAX_ARGUMENT_CHARACTERS])
            call.arguments = arguments[whole_blocks:]

    def _tool_chunk(self, message: Message) -> None:
        self._tool_named(message)
        self.chunked_call = text(message, "toolCallId") or self.chunked_call
        self._tool_arguments(message)

    def _tool_ready(self, message: Message) -> None:
        """TOOL_CALL_END ends the arguments, not the call: the tool only starts to run now."""
        call = self.tools.get(text(message, "toolCallId") or "")
        if call and call.running_since is None:
            call.running_since = self.ts
            self._put("tool_start", call.agent, tool=call.name)

    def _tool_result(self, message: Message) -> None:
        if (call_id := text(message, "toolCallId") or "") in self.tools:
            status = "error" if message.get("error") else "ok"
            self._close_tool(call_id, status=status, result_hash=_digest(_text_of(message.get("content"))))

    def _close_tool(self, call_id: str, **outcome: Any) -> None:
        call = self.tools.pop(call_id)
        if call.running_since is not None:
            self._put("tool_end", call.agent, tool=call.name)
        facts = {"args_hash": _digest(call.folded + call.arguments), "duration_ms": self._since(call.running_since)}
        self._put("tool_call", call.agent, f"call {call_id}", tool=call.name, span_id=call_id, **facts, **outcome)

    def _step_started(self, message: Message) -> None:
        if len(self.steps) < MAX_OPEN:
            self.steps[f"{text(message, 'subagentRunId')} {text(message, 'stepName')}"] = self.ts

    def _step_finished(self, message: Message) -> None:
        name = text(message, "stepName")
        if (started := self.steps.pop(f"{text(message, 'subagentRunId')} {name}", None)) is not None:
            self._put("step", self._speaker(message), task=name, status="ok", duration_ms=self._since(started))

    def _subagent_started(self, message: Message) -> None:
        key, name = text(message, "subagentRunId"), text(message, "name")
        if key and name and len(self.subagents) < MAX_OPEN:
            parent = self._speaker(message, "parentSubagentRunId")
            self.subagents[key] = (name, self.ts)
            self._put("handoff", parent, f"subagent {key}", to_agent=name)
            self._put("start", name)

    def _subagent_ended(self, message: Message) -> None:
        if subagent := self.subagents.pop(key := text(message, "subagentRunId") or "", None):
            name, started = subagent
            outcome = _failure(message) if "message" in message else {"status": "ok"}
            self._put("step", name, f"subagent {key}", span_id=key, duration_ms=self._since(started), **outcome)
            self._put("finish", name)


def _failure(message: Message) -> dict[str, Any]:
    return {"status": "error", "error_class": text(message, "code"), "detail": text(message, "message")}


def _text_of(content: Any) -> str:
    """Content is text, or a list of parts."""
    return content if isinstance(content, str) else str([as_object(part).get("text") for part in as_list(content)])


def _digest(content: str) -> str:
    return xxh3_64_hexdigest(content.encode())


_HANDLERS: dict[str, Callable[[Stream, Message], None]] = {
    "RUN_STARTED": Stream._run_started,
    "RUN_FINISHED": Stream._run_finished,
    "RUN_ERROR": Stream._run_failed,
    "STEP_STARTED": Stream._step_started,
    "STEP_FINISHED": Stream._step_finished,
    "TEXT_MESSAGE_CONTENT": Stream._output,
    "TEXT_MESSAGE_CHUNK": Stream._output,
    "REASONING_MESSAGE_CONTENT": Stream._output,
    "REASONING_MESSAGE_CHUNK": Stream._output,
    "THINKING_TEXT_MESSAGE_CONTENT": Stream._output,
    "TOOL_CALL_START": Stream._tool_named,
    "TOOL_CALL_ARGS": Stream._tool_arguments,
    "TOOL_CALL_CHUNK": Stream._tool_chunk,
    "TOOL_CALL_END": Stream._tool_ready,
    "TOOL_CALL_RESULT": Stream._tool_result,
    "SUBAGENT_STARTED": Stream._subagent_started,
    "SUBAGENT_FINISHED": Stream._subagent_ended,
    "SUBAGENT_ERROR": Stream._subagent_ended,
}
