"""`run`, `agent` and `tool`: each is a context manager and a decorator, for sync and async code."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast, overload

from headwater.core.position import Position, activate, current
from headwater.core.safety import harmless
from headwater.tracing import interception
from headwater.tracing.decorators import decorate
from headwater.tracing.spans import UNSET, ModelFunction, Run, Span, ToolCall, Turn

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Span)


class Scope(Generic[S]):
    """Opens a new span for each `with` block, or for each call of the function that it decorates."""

    def __init__(
        self,
        open_span: Callable[[str, Any], S],
        *,
        reads_arguments: bool = False,
        starts_run: bool = False,
        is_reported: Callable[[str], bool] = lambda _name: False,
    ) -> None:
        self._open_span = open_span  # Takes a name to fall back on, and the call's arguments.
        self._reads_arguments = reads_arguments
        self._starts_run = starts_run
        self._is_reported = is_reported  # Whether a framework has opened a span for this very call.
        self._entered: dict[Position, Position | None] = {}

    def __enter__(self) -> S:
        span = self._open_span("unnamed", UNSET)
        if isinstance(span, ToolCall):
            _announce_block(span)
        self._entered[span] = activate(span)
        return span

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Several tasks may be inside one scope, and a generator may be closed from outside its own task.
        span = next((each for each in current().lineage() if each in self._entered), None)
        if span is not None:
            activate(self._entered.pop(span))
        else:
            span, _ = self._entered.popitem()
        cast(Span, span).close(error)

    async def __aenter__(self) -> S:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        name = getattr(function, "__name__", type(function).__name__)
        signature = _signature(function) if self._reads_arguments else None
        is_entry_point = self._starts_run and inspect.isfunction(function)

        @harmless
        def open_span(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
            if self._is_reported(name):
                return None
            span = self._open_span(name, _by_name(signature, args, kwargs) if self._reads_arguments else UNSET)
            if is_entry_point and isinstance(span, Run):
                for interceptor in tuple(interception.interceptors):
                    interceptor.run_called(span, function, args, kwargs)
            return span

        decorated = decorate(function, open_span)
        if is_entry_point:
            interception.entry_points[function.__module__, function.__qualname__] = decorated
        return cast(F, decorated)


def _announce_block(call: ToolCall) -> None:
    call.form = "block"
    try:
        for interceptor in tuple(interception.interceptors):
            interceptor.tool_block(call)
    except BaseException as error:
        call.close(error)
        raise


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _by_name(signature: inspect.Signature | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments, the same whether they were passed by position, by name or by default."""
    try:
        bound = signature.bind(*args, **kwargs) if signature else None
    except TypeError:
        bound = None
    if bound is None:
        return {"args": args, "kwargs": kwargs}
    bound.apply_defaults()
    return {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}


@overload
def run(task_type: F) -> F: ...
@overload
def run(task_type: str | None = None, **fields: Any) -> Scope[Run]: ...
def run(task_type: Any = None, **fields: Any) -> Any:
    """One task from start to end. Takes `version`, `run_id`, `project`, `agent`, labels, and fields for its events.

    An exception ends the run as an error and is raised on. `run.set(score=..., reason=...)` adds to its end.
    """
    if callable(task_type):
        return run(**fields)(task_type)
    return Scope(lambda _name, _args: Run(task_type, **fields), starts_run=True)


@overload
def agent(name: F) -> F: ...
@overload
def agent(name: str | None = None, **fields: Any) -> Scope[Turn]: ...
def agent(name: Any = None, **fields: Any) -> Any:
    """One agent's turn. Its `step` event gets `fields`, such as `task` and `summary`.

    As a decorator, the name defaults to the function's.
    """
    if callable(name):
        return agent(**fields)(name)
    return Scope(lambda fallback, _args: Turn(name or fallback, **fields))


@overload
def tool(name: F) -> F: ...
@overload
def tool(name: str | None = None, args: Any = ..., **fields: Any) -> Scope[ToolCall]: ...
def tool(name: Any = None, args: Any = UNSET, **fields: Any) -> Any:
    """One call of a tool. Its event gets `fields`, such as `impact`, `permission` and `tool_version`.

    A decorator sees the arguments and the result itself. In a `with` block, pass `args` and set `call.result`.
    """
    if callable(name):
        return tool(None, args, **fields)(name)
    return Scope(
        lambda fallback, seen: ToolCall(name or fallback, seen if args is UNSET else args, **fields),
        reads_arguments=True,
        is_reported=lambda function: isinstance(call := current(), ToolCall) and call.absorb({function, name}, fields),
    )


@overload
def model(name: F) -> F: ...
@overload
def model(name: str | None = None, **fields: Any) -> Callable[[F], F]: ...
def model(name: Any = None, **fields: Any) -> Any:
    """Mark a function that calls a backend of your own as a model call. The name defaults to the function's.

    Its `llm_call` event gets `fields`, and it is recorded and replayed like any other.
    """
    if callable(name):
        return model(**fields)(name)
    return Scope(lambda fallback, seen: ModelFunction(name or fallback, seen, **fields), reads_arguments=True).__call__
