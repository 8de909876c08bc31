"""The interceptor that passes each call to the recorders and the replay that it belongs to."""

import functools
import os
import tempfile
import threading
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headwater.core.position import Position
from headwater.core.safety import harmless
from headwater.core.settings import variable
from headwater.delivery import client
from headwater.integrations import instrumentation
from headwater.replaying.format.errors import Diverged
from headwater.replaying.record import automatic
from headwater.replaying.record.recorder import Recorder
from headwater.tracing import interception, propagation
from headwater.tracing.exchange import Exchange, Reply
from headwater.tracing.interception import Answer
from headwater.tracing.spans import Run, ToolCall

if TYPE_CHECKING:
    from headwater.replaying.sessions import Session

# Names the file from which a process that was started during a replay answers its own calls.
_CHILD_VARIABLE = "HEADWATER_REPLAY"

recorders: ContextVar[tuple[Recorder, ...] | None] = ContextVar("headwater_recorders", default=None)
_session: ContextVar["Session | None"] = ContextVar("headwater_replay", default=None)
_open: dict["Session", tuple["Session | None", str]] = {}  # With the one around it, and its file.
_lock = threading.RLock()
_first_process = os.getpid()
_inherited_file = variable("replay")


def install() -> None:
    with _lock:
        if _switchboard not in interception.interceptors:
            interception.interceptors.append(_switchboard)
            propagation.carried_variables.extend((recorders, _session))
    client.muted = client.muted or bool(_inherited_file)
    instrumentation.instrument()


def is_child() -> bool:
    return os.getpid() != _first_process or (bool(_inherited_file) and not _open)


def open_session(session: "Session") -> None:
    install()
    descriptor, path = tempfile.mkstemp(prefix="headwater-replay-", suffix=".json")
    with os.fdopen(descriptor, "wb") as file:
        file.write(session.recording.to_bytes())
    with _lock:
        _open[session] = (_session.get(), path)
        _announce()
    _session.set(session)


def close_session(session: "Session") -> None:
    with _lock:
        around, path = _open.pop(session)
        _announce()
    _session.set(around)
    Path(path).unlink(missing_ok=True)


def _announce() -> None:
    path = next((path for _, path in reversed(_open.values())), _inherited_file)
    client.muted = bool(path)
    if path:
        os.environ[_CHILD_VARIABLE] = path
    else:
        os.environ.pop(_CHILD_VARIABLE, None)


def is_replaying() -> bool:
    return bool(_open or _inherited_file)


@functools.cache
def _inherited_session(path: str) -> "Session":
    from headwater.replaying.sessions import replay

    return replay(Path(path), partial=True)


def _replay_here() -> "Session | None":
    """A thread that was running before the replay began is covered too, so that nothing slips out."""
    own = _session.get()
    if own in _open:
        return own
    if sessions := list(_open):
        return sessions[-1]
    return _inherited_session(_inherited_file) if _inherited_file else None


def _answering() -> "Session | None":
    session = _replay_here()
    if session is None and _session.get() is not None and not recorders.get():
        raise Diverged("this thread or task was started in a replay that has ended, so its call was not made")
    return session


@harmless
def _tell_recorders(position: Position, tell: Callable[[Recorder], object]) -> None:
    chosen = [each for each in recorders.get() or () if not each.closed]
    if not is_replaying():
        chosen += automatic.recorders_at(position, chosen)
    for recorder in chosen:
        tell(recorder)


class _Switchboard(interception.Interceptor):
    def model_call(self, exchange: Exchange) -> Reply | None:
        _tell_recorders(exchange.position, lambda recorder: recorder.model_call(exchange))
        session = _answering()
        return session.model_call(exchange) if session else None

    def tool_call(self, call: ToolCall) -> Answer | None:
        _tell_recorders(call, lambda recorder: recorder.tool_call(call))
        session = _answering()
        return session.tool_call(call) if session else None

    def tool_block(self, call: ToolCall) -> None:
        self.tool_call(call)

    def unwatched_tool(self, name: str) -> None:
        if session := _answering():
            session.unwatched_tool(name)

    def hooks_version(self) -> int:
        session = _replay_here()
        return session.recording.hooks_version if session else interception.HOOKS_VERSION

    def handoff(self, position: Position, to_agent: str, payload: Any) -> str | None:
        session = _replay_here()
        chosen = session.handoff(position, to_agent) if session else None
        _tell_recorders(position, lambda recorder: recorder.handoff(position, chosen or to_agent))
        return chosen

    def run_started(self, run: Run) -> None:
        _tell_recorders(run, lambda recorder: recorder.join_run(run))

    def run_called(self, run: Run, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        _tell_recorders(run, lambda recorder: recorder.run_called(run, function, args, kwargs))


_switchboard = _Switchboard()
