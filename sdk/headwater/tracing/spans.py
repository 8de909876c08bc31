"""Runs, turns and tool calls as objects that are opened here and closed later, for hooks built on callbacks.

    run = Run(task_type="report")
    turn = Turn("writer", parent=run)
    previous = activate(turn)    # Model calls and events now belong to the turn.
    activate(previous)
    turn.close()
    run.close(reason="done")

`parent` defaults to the current position. Opening a span does not make it current.
"""

import os
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

from headwater import flags
from headwater.core import lifecycle
from headwater.core.labels import RUN_LABELS, labels_in_baggage
from headwater.core.position import NOWHERE, Position, current, new_id
from headwater.core.safety import harmless, text_of
from headwater.delivery import client
from headwater.tracing import interception, propagation, tool_results, unknown_tools
from headwater.tracing.content import describe
from headwater.tracing.outcomes import CANCELLED, outcome
from headwater.tracing.streams import Activity

UNSET: Any = object()
_MIN_PRIVATE_LENGTH = 4


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def take_labels(fields: dict[str, Any]) -> dict[str, str]:
    """Remove the labels of a run from these fields, and return those that have a value."""
    return {name: text_of(value) for name in RUN_LABELS if (value := fields.pop(name, None)) is not None}


class Span(Position):
    """Something with a duration, reported by one event when it ends."""

    event_type: str

    def __init__(self, parent: Position, labels: Mapping[str, Any], fields: Mapping[str, Any]) -> None:
        propagation.install()
        # A finished turn is left out of the lineage, or turns opened one from another would pile up.
        around = parent.parent if parent.closed and parent.parent else parent
        own = {**parent.labels, **labels, "parent_id": new_id()}
        super().__init__(own, around if around.labels else None, parent.run_labels)
        self.flags: list[str] = []
        self.fields = _given(fields)
        self.error: BaseException | None = None
        self.on_close: list[Callable[[Any], object]] = []  # Each is called with this span, after its event.
        self._parent_id = parent.span_id
        self._process = os.getpid()
        self._began = time.monotonic()

    def set(self, **fields: Any) -> None:
        """Add fields to the closing event. They win over what the SDK works out, `status` included."""
        self.fields.update(_given(fields))

    @property
    def has_event(self) -> bool:
        return hasattr(self, "event_type")

    def emit(self, type: str, **fields: Any) -> None:
        """Emit an event inside this span, whatever is current."""
        client.emit_at(self, type, fields)

    def elapsed_ms(self) -> float:
        return round((time.monotonic() - self._began) * 1000, 3)

    @harmless
    def close(self, error: BaseException | None = None, **fields: Any) -> None:
        """Send the closing event. Only the first call counts, and only in the process that opened the span."""
        if self.closed or self._process != os.getpid():
            return
        self.closed, self.error = True, error
        self.set(**fields)
        ending = {"duration_ms": self.elapsed_ms(), **self._ending(error), **self.fields}
        if self.flags:
            given = ending.get("flags") or ()
            ending["flags"] = list(dict.fromkeys([*([given] if isinstance(given, str) else given), *self.flags]))
        self._report(ending)
        for callback in self.on_close:
            callback(self)
        self.error = None  # Its traceback would keep the host's frames alive.

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        return outcome(error)

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        labels = _given({**self.labels, "span_id": self.span_id, "parent_id": self._parent_id})
        client.emit_at(Position(labels, self), type or self.event_type, fields)


class Run(Span):
    """One task from start to end. Inside another run it is a run of its own, with `parent_run_id`."""

    event_type = "run_end"
    tells_interceptors = True

    def __init__(
        self,
        task_type: str | None = None,
        *,
        version: str | None = None,
        run_id: str | None = None,
        project: str | None = None,
        agent: str | None = None,
        parent: Position | None = None,
        **fields: Any,
    ) -> None:
        outer = parent or current()
        labels = {
            "run_id": run_id or new_id(16),
            "task_type": task_type,
            "version": version or outer.labels.get("version"),
            "project": project or outer.labels.get("project"),
            "agent": agent or outer.agent,
        }
        texts = {name: text_of(value) for name, value in _given(labels).items()}
        inherited = {name: value for name, value in outer.run_labels.items() if name != "app_run_id"}
        around = Position({}, run_labels=labels_in_baggage() | inherited | take_labels(fields))
        super().__init__(around, {**client.settings().labels, **texts}, fields)
        self.lost_answer = False  # Whether its latest model call used up its tokens before it said anything.
        self.has_upset_user = False
        self.on_return: list[Callable[[Any], object]] = []  # Each is called with a decorated function's result.
        self._report({"parent_run_id": outer.run_id, **self.fields}, "run_start")
        _open_runs.add(self)
        self._outer = weakref.ref(outer.lineage()[-1])
        for interceptor in tuple(interception.interceptors) if self.tells_interceptors else ():
            interceptor.run_started(self)

    @property
    def outer(self) -> Position:
        """The run around this one, while that lasts."""
        outer = self._outer()
        return NOWHERE if outer is None or outer.closed else outer

    def set(self, **fields: Any) -> None:
        self.run_labels.update(take_labels(fields))
        super().set(**fields)

    def suspend(self) -> None:
        """Let go of a run that waits for a person, without ending it. `Run(run_id=...)` takes it up again."""
        self.closed = True

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        unknown_tools.report(self)
        fields = outcome(error)
        if self.lost_answer and error is None and "status" not in self.fields:
            self.fields |= {"status": "error", "error_class": "limit", "reason": "token_limit"}
        # The task was not done, whoever called it off.
        return fields if "status" in fields else {**fields, "status": "error", "error_class": CANCELLED}


class Turn(Span):
    """One agent's turn, reported as a `step` with the configuration that its model calls used."""

    event_type = "step"

    def __init__(self, agent: str, *, parent: Position | None = None, **fields: Any) -> None:
        super().__init__(parent or current(), {"agent": text_of(agent)}, fields)
        self._configuration: dict[str, Any] = {}

    def note_model_call(self, configuration: Mapping[str, Any]) -> None:
        """Keep the first answered call's configuration: later calls vary with how the turn went."""
        if "model" not in self._configuration:
            self._configuration = _given(configuration)

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        return {**self._configuration, **outcome(error)}


class ToolCall(Span):
    """One call of a tool. Set `result` before closing, so that repeats can be told from progress."""

    event_type = "tool_call"
    kind = "tool"
    form = "function"  # Or `generator`, or `block` for a `with` block.
    is_async = False  # Whether an answer's `stall` will be awaited.
    inner_verdict: dict[str, Any] | None = None  # On the result as it was before a framework turned it into text.

    def __init__(self, name: str, args: Any = UNSET, *, parent: Position | None = None, **fields: Any) -> None:
        super().__init__(parent or current(), {}, fields)
        self.name, self.args = text_of(name), args
        self.result: Any = UNSET
        unknown_tools.withdraw(self, self.name)
        # Hashed now, since the tool may change its arguments.
        self._args_fields = {} if args is UNSET else describe("args", args) or {}
        self.on_item: list[Callable[[Any], object]] = []  # Each is called with what a generator yields.
        self._wait = Activity(self, self.name)
        # Set by a framework's hook: what the tool's function may be called.
        self.aliases: AbstractSet[str] = frozenset()

    def absorb(self, names: AbstractSet[str], fields: Mapping[str, Any]) -> bool:
        """If a `headwater.tool` of these names is the function behind this call, take its fields and say so."""
        if self.closed or self.aliases.isdisjoint(names):
            return False
        self.aliases = frozenset()  # A recursive call is a call of its own.
        self.set(**fields)
        return True

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        self._wait.close()
        fields = {"tool": self.name, **outcome(error, _texts_in(self.args))}
        if "reason" in fields:
            # Cut short, it must not count as a repeat; paused, it has not had its impact.
            if fields["reason"] == "paused":
                self.fields.pop("impact", None)
            return fields
        result = {} if self.result is UNSET else describe("result", self.result) or {}
        if error is None and result and "status" not in self.fields:
            fields |= self.inner_verdict or tool_results.verdict(self.result) or {}
            self.flags += fields.pop("flags", ())
        return {**fields, **self._args_fields, **result}


class ModelFunction(ToolCall):
    """One call of a function that stands for a model. It is watched and answered as a tool is."""

    event_type = "llm_call"
    kind = "model"

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        self._wait.close()
        if turn := enclosing_turn(self):
            turn.note_model_call({"model": self.name if error is None else None})
        prompt = {name.replace("args", "prompt"): value for name, value in self._args_fields.items()}
        response = {} if self.result is UNSET else describe("response", self.result) or {}
        if error is None and isinstance(self.result, str):
            self.flags += flags.answer_flags(self.result)
        return {"model": self.name, **outcome(error, _texts_in(self.args)), **prompt, **response}


def _texts_in(value: object, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str) and len(value) >= _MIN_PRIVATE_LENGTH:
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _texts_in(item, depth - 1)


def enclosing_turn(position: Position) -> Turn | None:
    return next((span for span in position.lineage() if isinstance(span, Turn)), None)


_open_runs: weakref.WeakSet[Run] = weakref.WeakSet()


def _end_open_runs() -> None:
    for run in list(_open_runs):
        run.close(status="error", error_class="terminated", reason="terminated")


lifecycle.at_exit(_end_open_runs)
