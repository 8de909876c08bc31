"""Carry the current run and agent into threads, pools and other processes."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from headwater.core import plugins, settings
from headwater.core.import_hooks import when_imported
from headwater.core.position import (
    NOWHERE,
    Position,
    activate,
    active,
    current,
    inherited,
    position_from_text,
    position_to_text,
)
from headwater.core.safety import harmless

P = ParamSpec("P")
T = TypeVar("T")

# Variables added here follow work into threads too. Each needs a default. The host's own are left alone.
carried_variables: list[ContextVar[Any]] = []
_installed = False


def context() -> str:
    """The current run, agent and span as ASCII text, for `attach` or `HEADWATER_CONTEXT` in another process."""
    return position_to_text(current())


@contextlib.contextmanager
def attach(context: str | None) -> Iterator[None]:
    """Continue the run that `headwater.context()` described. Bad text is logged and ignored."""
    previous = activate(_arrive(context))
    try:
        yield
    finally:
        activate(previous)


class _Bound(Generic[P, T]):
    def __init__(self, function: Callable[P, T], position: Position) -> None:
        self.__wrapped__, self._position = function, position
        self._values = [(variable, variable.get()) for variable in carried_variables]

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        tokens = [(variable, variable.set(value)) for variable, value in (*self._values, (active, self._position))]
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            for variable, token in tokens:
                variable.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebind, (self.__wrapped__, position_to_text(self._position))


def _rebind(function: Callable[P, T], context: str) -> Callable[P, T]:
    return _Bound(function, _arrive(context))


def _arrive(context: str | None) -> Position:
    install()
    position = position_from_text(context)
    if position.recorded:
        _start_switchboard()
    return position


@harmless
def _start_switchboard() -> None:
    plugins.call(plugins.REPLAYING)


def bind(function: Callable[P, T]) -> Callable[P, T]:
    """Tie a plain function to the current run and agent, wherever it is called. It pickles if the function does."""
    return _Bound(function, current())


def install() -> None:
    """Make threads and pools carry the position, and record or replay if the environment says so. Acts only once."""
    global _installed
    if not _installed:
        _installed = True
        _carry_everywhere()
        if settings.variable("record") or settings.variable("replay") or current().recorded:
            _start_switchboard()


@harmless
def _carry_everywhere() -> None:
    _carry_into_threads()
    when_imported("concurrent.futures.thread", lambda module: _bind_tasks(module.ThreadPoolExecutor, "submit"))
    when_imported("concurrent.futures.process", lambda module: _bind_tasks(module.ProcessPoolExecutor, "submit"))
    when_imported("multiprocessing.pool", _carry_into_pool)


def _carry_into_pool(module: ModuleType) -> None:
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _bind_tasks(module.Pool, method)


def _bind_tasks(pool: type, method: str) -> None:
    original = getattr(pool, method)

    # Tasks from outside any run are bound too, or they would take on the run in which their worker was started.
    @functools.wraps(original)
    def submit(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (bind(args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = bind(kwargs["func"])
        return original(self, *args, **kwargs)

    setattr(pool, method, submit)


def _carry_into_threads() -> None:
    original = threading.Thread.start

    @functools.wraps(original)
    def start(self: threading.Thread) -> None:
        values = [(variable, variable.get()) for variable in carried_variables]
        position, run = current(), self.run

        def run_there() -> None:
            vars(self).pop("run", None)  # This closure and the thread refer to each other.
            for variable, value in values:
                variable.set(value)
            inherited.set(position)
            run()

        if position is not NOWHERE or any(value is not None for _, value in values):
            vars(self)["run"] = run_there
        original(self)

    threading.Thread.start = start  # type: ignore[method-assign]
