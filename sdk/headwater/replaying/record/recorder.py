"""Collect one process's share of a recording, as entries for a sink."""

import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from headwater.core import lifecycle
from headwater.core.position import NOWHERE, Position, new_id
from headwater.core.safety import harmless, warn
from headwater.core.settings import variable
from headwater.delivery import client
from headwater.replaying.format import entries
from headwater.replaying.format.calls import Call, agent_of, credentials_of
from headwater.replaying.format.matching import fingerprint
from headwater.replaying.format.redaction import Redactor, Rules
from headwater.replaying.format.values import encode
from headwater.replaying.record.open_decisions import OpenDecision, OpenFunction, OpenRequest
from headwater.replaying.record.sinks import PipelineSink, Sink
from headwater.tracing.exchange import Exchange
from headwater.tracing.interception import HOOKS_VERSION
from headwater.tracing.outcomes import outcome
from headwater.tracing.spans import Run, ToolCall

MAX_DECISIONS = 10_000
MAX_BYTES = 128 * 2**20


class Recorder:
    """Its methods may be called from any thread. Those that the application's calls reach must be guarded."""

    def __init__(
        self,
        sink: Sink,
        position: Position = NOWHERE,
        *,
        run_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        redact: bool | Rules = True,
        is_guest: bool = False,
    ) -> None:
        self.sink, self.closed = sink, False
        self.metadata = dict(metadata or {})
        named = (variable("redact") or "").replace(",", " ").split()
        sink.redactor = None if redact is False else Redactor(named if redact is True else redact)
        self._is_guest, self._process = is_guest, os.getpid()
        self._has_run = False
        self._began, self._clock = time.time(), time.monotonic()
        self._open: dict[str, OpenDecision] = {}
        self._retryable: dict[tuple[str | None, str], OpenDecision] = {}
        self._count = self._bytes = 0
        self._entry: dict[str, Any] | None = None
        self._has_started = self._is_full = False
        sink.run_id = run_id
        self.join_run(position)

    @property
    def goes_to_pipeline(self) -> bool:
        return isinstance(self.sink, PipelineSink)

    @property
    def run_id(self) -> str:
        """That of the run around the recording, else of the first run inside it, else one of its own."""
        with lifecycle.lock:
            self.sink.run_id = self.sink.run_id or new_id(16)
        return self.sink.run_id

    def now(self) -> float:
        return self._began + time.monotonic() - self._clock

    def join_run(self, position: Position) -> None:
        if self.sink.run_id is None and position.run_id is not None:
            self.sink.run_id, self.sink.project, self._has_run = position.run_id, position.labels.get("project"), True
        if position.run_id == self.sink.run_id and self.goes_to_pipeline and not self.sink.failed_only:
            position.lineage()[-1].recorded = position.run_id is not None

    def run_called(self, run: Run, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if run.run_id == self.sink.run_id and self.enter(entries.describe(function), args, kwargs):
            run.on_return.append(self.leave)

    def enter(self, entry: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Note the entry point. False if it is too late for this call to be that."""
        if self._entry is not None or self._count:
            return False
        self._entry = {**entry, "args": encode(list(args)), "kwargs": encode(kwargs)}
        return True

    def leave(self, result: Any) -> None:
        if self._entry is not None:
            self._entry["result"] = encode(result)

    def model_call(self, exchange: Exchange) -> None:
        if self.sink.redactor:
            for credential in credentials_of(exchange):
                self.sink.redactor.remember(credential)
        call = Call.to_model(exchange)
        key = (call.agent, fingerprint(call.input))
        earlier = self._retryable.pop(key, None) if call.is_retry else None
        if opened := self._begin(OpenRequest, call, exchange.position, new_id(), earlier):
            opened.on_failure = lambda: self._retryable.update({key: opened})
            exchange.listeners.append(opened)

    def tool_call(self, call: ToolCall) -> None:
        if opened := self._begin(OpenFunction, Call.to_function(call), call.parent or NOWHERE, call.span_id or ""):
            call.on_item.append(opened.on_item)
            call.on_close.append(opened.on_close)

    def handoff(self, position: Position, to_agent: str) -> None:
        if self._count < MAX_DECISIONS:
            self._add({"type": "handoff", "at": self.now(), "agent": agent_of(position), "to_agent": str(to_agent)})

    def _begin(self, kind: Any, call: Call, around: Position, id: str, earlier: OpenDecision | None = None) -> Any:
        with lifecycle.lock:
            self._count += 1
            if self._count > MAX_DECISIONS or self._bytes > MAX_BYTES:
                self._is_full = True
                warn("recording", f"a recording is cut off at {MAX_DECISIONS} decisions or {MAX_BYTES >> 20} MiB")
                return None
            # In another process, the span that the context names may be the tool that called here.
            spans = [each.span_id for each in around.lineage() if isinstance(each, ToolCall) or each.parent is None]
            opened = kind(self, call, id, spans)
            if earlier:
                opened.id, opened.at = earlier.id, earlier.at
                opened.decision.attempts = earlier.decision.attempts + 1
            self._open[opened.id] = opened
        return opened

    def forget(self, opened: OpenDecision) -> None:
        self._open.pop(opened.id, None)

    def finish(self, opened: OpenDecision) -> None:
        if self._open.pop(opened.id, None):
            opened.complete()
            opened.decision.duration_ms = opened.elapsed_ms()
            entry = {"id": opened.id, "at": opened.at, "inside": opened.inside, "decision": vars(opened.decision)}
            self._bytes += len(json.dumps(entry))
            self._add({"type": "decision", **entry})

    def _add(self, entry: dict[str, Any]) -> None:
        with lifecycle.lock:
            is_first, self._has_started = not self._has_started, True
        if is_first:
            self.sink.run_id = self.run_id
            facts = {"program": entries.program(), "entry": self._entry, "metadata": encode(self.metadata)}
            facts["hooks_version"] = HOOKS_VERSION
            self.sink.add({"type": "start", "at": self._began, "is_guest": self._is_guest, "facts": facts})
        self.sink.add(entry)

    @harmless
    def _end(self, error: BaseException | None) -> None:
        for opened in list(self._open.values()):
            opened.decision.ending = "unfinished"
            self.finish(opened)
        facts = {"entry": self._entry, "metadata": encode(self.metadata), "error": error and encode(error)}
        self._add({"type": "end", "is_full": self._is_full, "facts": facts})

    def close(self, error: BaseException | None, *, failed: bool = False) -> None:
        """Only the first call in the process that began it counts. Raises OSError if a file is not written."""
        if self.closed or self._process != os.getpid():
            return
        self.closed = True
        ending = outcome(error)
        failed = failed or ending.get("status") != "ok"
        self._end(error if failed else None)
        if self.sink.close(failed) and self.goes_to_pipeline and not self._has_run:
            self._report_as_run(ending)

    def _report_as_run(self, ending: dict[str, Any]) -> None:
        """So that a recording of calls outside any run is listed among the runs."""
        task_type = client.settings().labels.get("task_type") or (self._entry or {}).get("name") or "recording"
        position = Position({"run_id": self.run_id, "task_type": task_type})
        client.emit_at(position, "run_start", {"ts": self._began})
        client.emit_at(position, "run_end", {"duration_ms": (self.now() - self._began) * 1000, **ending})
