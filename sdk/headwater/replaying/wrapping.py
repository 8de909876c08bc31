"""`wrap`: a recording of each call of an entry point."""

import contextlib
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Self, TypeVar, cast

from headwater.core.position import current, new_id
from headwater.core.record_policy import Policy
from headwater.core.safety import harmless
from headwater.replaying import switchboard
from headwater.replaying.capture import PathLike, new_recorder, step_into, step_out_of
from headwater.replaying.format import entries
from headwater.replaying.format.redaction import Rules
from headwater.replaying.record.recorder import Recorder
from headwater.tracing.interception import entry_points

T = TypeVar("T")

# By which the frameworks' agents, graphs, teams and crews are started.
_ENTRY_METHODS = [
    "__call__",
    "invoke",
    "ainvoke",
    "stream",
    "astream",
    "run",
    "arun",
    "run_sync",
    "run_stream",
    "kickoff",
    "kickoff_async",
    "akickoff",
]


def wrap(
    agent: T,
    path: PathLike | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    redact: bool | Rules = True,
    failed_only: bool = False,
    sample: float = 1,
) -> T:
    """Record each call of a function, or of an object's `invoke`, `run` and the like, as an entry point.

    Recordings go to the pipeline, or to `path`, which may be a directory. Trouble with them is logged, never raised.
    Inside `record()`, the call is noted in that recording. In a replay, it is only passed on.
    """
    if not 0 <= sample <= 1:
        raise ValueError(f"sample must be from 0 to 1, not {sample!r}")
    switchboard.install()

    def begin() -> Recorder | None:
        if switchboard.is_replaying() or not Policy(sample).chooses(current().run_id or new_id()):
            return None
        return new_recorder(path, failed_only, metadata=metadata, redact=redact)

    home = sys._getframe(1).f_globals
    if inspect.isroutine(agent) or isinstance(agent, functools.partial):
        return cast(T, _EntryPoint(agent, agent, "", home, begin).wrapper)
    return cast(T, _Wrapped(agent, home, begin))


class _Wrapped:
    """The agent, with its entry methods recorded."""

    def __init__(self, agent: Any, home: dict[str, Any], begin: Callable[[], Recorder | None]) -> None:
        methods = {name: getattr(agent, name) for name in _ENTRY_METHODS if callable(getattr(agent, name, None))}
        if not methods:
            raise TypeError(f"wrap needs a function, or an object with one of {', '.join(_ENTRY_METHODS)}")
        vars(self)["__wrapped__"] = agent
        for name, method in methods.items():
            vars(self)[name] = _EntryPoint(method, agent, name, home, begin).wrapper

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self).get("__call__", self.__wrapped__)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)


class _EntryPoint:
    def __init__(
        self, function: Any, owner: Any, method: str, home: dict[str, Any], begin: Callable[[], Recorder | None]
    ) -> None:
        if inspect.ismethod(function) and not method:
            owner, method = function.__self__, function.__name__
        self._function, self._owner, self._method, self._home = function, owner, method, home
        self.begin = begin
        own_name = getattr(function, "__qualname__", type(function).__name__)
        self._name = f"{type(owner).__name__}.{method}" if method else own_name
        self._module = home.get("__name__", "") if method else getattr(function, "__module__", "")
        self.wrapper = functools.wraps(function)(_recorded(function, self))
        entry_points[self._module, self._name] = self.wrapper

    def describe(self) -> dict[str, Any]:
        entry = entries.describe(self._function, self._module, self._name)
        if not self._method and "<" not in self._name and inspect.isfunction(self._function):
            return entry
        # An object has no name but that of the variable that holds it, which a test can import.
        for name, value in list(self._home.items()):
            held = vars(value)["__wrapped__"] if type(value) is _Wrapped else value
            if held is self._owner or value is self.wrapper:
                path = f"{name}.{self._method}" if self._method and value is not self.wrapper else name
                return {**entry, "held": entries.describe(self._function, self._home["__name__"], path)}
        return {**entry, "held": None}


class _Visit:
    """One call of an entry point. For a generator, it is inside the recording only while the generator runs."""

    def __init__(self, point: _EntryPoint, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._own: Recorder | None = None
        self._noting: list[Recorder] = []
        self.result: Any = None
        harmless(self._begin)(point, args, kwargs)

    def _begin(self, point: _EntryPoint, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        recorders = [each for each in switchboard.recorders.get() or () if not each.closed]
        if not recorders and (own := point.begin()):
            self._own, recorders = own, [own]
        self._noting = [each for each in recorders if each.enter(point.describe(), args, kwargs)]

    def step_in(self) -> None:
        if self._own:
            step_into(self._own)

    def step_out(self) -> None:
        if self._own:
            step_out_of(self._own)

    def __enter__(self) -> Self:
        self.step_in()
        return self

    @harmless
    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.step_out()
        for recorder in self._noting if error is None else ():
            recorder.leave(self.result)
        if self._own:
            self._own.close(error)


def _recorded(function: Callable[..., Any], point: _EntryPoint) -> Callable[..., Any]:
    def plain(*args: Any, **kwargs: Any) -> Any:
        with _Visit(point, args, kwargs) as visit:
            visit.result = function(*args, **kwargs)
        return visit.result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with _Visit(point, args, kwargs) as visit:
            visit.result = await function(*args, **kwargs)
        return visit.result

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with _Visit(point, args, kwargs) as visit, contextlib.closing(function(*args, **kwargs)) as items:
            visit.result = []
            for item in items:
                visit.result.append(item)
                visit.step_out()
                yield item
                visit.step_in()

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with _Visit(point, args, kwargs) as visit:
            visit.result = []
            async with contextlib.aclosing(function(*args, **kwargs)) as items:
                async for item in items:
                    visit.result.append(item)
                    visit.step_out()
                    yield item
                    visit.step_in()

    if inspect.isasyncgenfunction(function):
        return async_generator
    if inspect.isgeneratorfunction(function):
        return generator
    return coroutine if inspect.iscoroutinefunction(function) else plain
