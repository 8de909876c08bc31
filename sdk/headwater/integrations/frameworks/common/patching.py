"""Watch a framework's functions. Whatever our side gets wrong, the call goes ahead as it would have."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from headwater.core.position import Position, activate, current
from headwater.core.safety import harmless, warn
from headwater.tracing.decorators import decorate
from headwater.tracing.interception import Answer, wants_hooks_of
from headwater.tracing.spans import Span

T = TypeVar("T")

_MARK = "_headwater_watched"


@dataclass
class Watch:
    """What to do around one call. Only `instead`, which asks the interceptors, may raise into the application."""

    position: Position | None = None  # Current during the call.
    ended: Callable[[Any, BaseException | None], object] | None = None  # Given the result and the error.
    instead: Callable[[], Answer | None] | None = None  # An answer takes the place of the call.
    amend: Callable[[Any], Any] | None = None  # Given the result, may return another for the caller.
    args: tuple[Any, ...] | None = None  # Passed in place of the positional arguments.
    kwargs: dict[str, Any] = field(default_factory=dict)  # Replace those of the same names.
    _result: Any = field(default=None, init=False)
    _previous: Position | None = field(default=None, init=False)

    def __enter__(self) -> Self:
        if self.position:
            self._previous = activate(self.position)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self.position:
            activate(self._previous)
        if self.ended:
            harmless(self.ended)(self._result, error)

    def returned(self, result: Any) -> Any:
        self._result = result
        amended = self.amend and harmless(self.amend)(result)
        return result if amended is None else amended


def labelling(labels: dict[str, str]) -> Watch | None:
    """Give these labels to the current run, or else to one that the call goes on to start."""
    around = current()
    if around.run_id or not labels:
        around.learn(labels)
        return None
    return Watch(Position(around.labels, around if around.labels else None, labels | around.run_labels))


# Is called with the call's own arguments. A span is current during the call, and is closed with it.
Begin = Callable[..., Watch | Span | None]


def since(hooks_version: int, begin: Callable[..., T]) -> Callable[..., T | None]:
    """For a hook that must rest in the replay of a recording that was made without it."""
    return lambda *args, **kwargs: begin(*args, **kwargs) if wants_hooks_of(hooks_version) else None


def watched(function: Callable[..., Any], begin: Begin, *, is_async: bool = False) -> Any:
    guarded = harmless(begin)

    def open_span(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span | None:
        span = guarded(*args, **kwargs)
        return span if isinstance(span, Span) else None

    def open_watch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Watch:
        begun = guarded(*args, **kwargs)
        if isinstance(begun, Span):
            return Watch(begun, lambda _result, error: begun.close(error))
        return begun or Watch()

    def plain(*args: Any, **kwargs: Any) -> Any:
        with open_watch(args, kwargs) as watch:
            answer = watch.instead and watch.instead()
            return watch.returned(answer.value if answer else function(*(watch.args or args), **kwargs | watch.kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with open_watch(args, kwargs) as watch:
            answer = watch.instead and watch.instead()
            return watch.returned(
                answer.value if answer else await function(*(watch.args or args), **kwargs | watch.kwargs)
            )

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        wrapper = decorate(function, open_span)
    else:
        wrapper = functools.wraps(function)(coroutine if is_async or inspect.iscoroutinefunction(function) else plain)
    setattr(wrapper, _MARK, True)
    return wrapper


def _report_missing(name: str) -> None:
    warn("framework version", f"this release of a framework has no {name}, so less of it is captured")


def watch_methods(kind: type | None, names: str, begin: Begin, *, optional: bool = False) -> None:
    """Watch each of these methods, separated by spaces, in the class that defines it. Repeating this is harmless.

    For a generator, `begin` can only return a span.
    """
    for name in names.split():
        owner = next((each for each in getattr(kind, "__mro__", ()) if name in vars(each)), None)
        method = vars(owner)[name] if owner else None
        function = method.__func__ if isinstance(method, staticmethod | classmethod) else method
        if not inspect.isfunction(function):
            if not optional:
                _report_missing(f"method {name}")
        elif not hasattr(function, _MARK):
            wrapper = watched(function, begin)
            rewrap: Any = type(method)
            setattr(owner, name, wrapper if function is method else rewrap(wrapper))


def watch_classes(base: type, watch: Callable[[type], None]) -> None:
    """Call `watch` with each subclass that there is now, and with a later one when an instance of it is made."""
    watch_methods(base, "__init__", lambda instance, /, *_, **__: watch(type(instance)))
    kinds = [base]
    for kind in kinds:
        kinds += kind.__subclasses__()
        watch(kind)


def is_watched(kind: type | None, method: str) -> bool:
    return hasattr(getattr(kind, method, None), _MARK)


def _held(package: str, name: str) -> list[tuple[Any, Any]]:
    modules = [module for path, module in list(sys.modules.items()) if f"{path}.".startswith(f"{package}.")]
    return [(module, vars(module)[name]) for module in modules if name in getattr(module, "__dict__", ())]


def find_class(package: str, name: str) -> type | None:
    """A class of a loaded package, whichever of its modules this release keeps it in."""
    return next((kind for _, kind in _held(package, name) if isinstance(kind, type)), None)


def watch_functions(package: str, names: str, begin: Begin) -> None:
    """Watch each of these functions in every loaded module of the package that defines or imports it."""
    for name in names.split():
        held = [(module, function) for module, function in _held(package, name) if inspect.isfunction(function)]
        if not held:
            _report_missing(f"function {name}")
        for module, function in held:
            if not hasattr(function, _MARK):
                setattr(module, name, watched(function, begin))


def is_a(value: object, *class_names: str) -> bool:
    """`isinstance` by name, so that nothing has to be imported."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)
