"""Wrap a function of any kind, so that each call of it runs inside a span of its own."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, Self

from headwater.core.position import Position, activate
from headwater.core.safety import harmless
from headwater.delivery.encoding import short_hash
from headwater.tracing import interception
from headwater.tracing.content import canonical
from headwater.tracing.interception import Answer
from headwater.tracing.spans import Run, Span, ToolCall

Opener = Callable[[tuple[Any, ...], dict[str, Any]], Span | None]
MAX_KEPT_ITEMS = 1000


class _Call:
    """One call's span. It is current only while the function runs, and not while a generator is suspended."""

    def __init__(self, span: Span | None) -> None:
        self._span = span
        self._tool = span if isinstance(span, ToolCall) else None
        self._other_side: Position | None = span
        self._items: list[Any] = []
        self._excess_hash = ""

    def swap(self) -> None:
        """Step in or out. A generator gets back whatever was current when it yielded."""
        if self._span is not None:
            self._other_side = activate(self._other_side)

    def __enter__(self) -> Self:
        self.swap()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.swap()
        if self._span is not None:
            self._span.close(error)

    def answer(self, form: str = "function", *, is_async: bool = False) -> Answer | None:
        if self._tool is None:
            return None
        self._tool.form, self._tool.is_async = form, is_async
        return interception.ask_tool_call(self._tool)

    def returned(self, value: Any) -> Any:
        if self._tool:
            self._tool.result = value
        elif isinstance(self._span, Run):
            for callback in self._span.on_return:
                harmless(callback)(value)
        return value

    @harmless
    def yielded(self, item: Any) -> None:
        """A generator's result is its items. Past a limit, they only go into the hash."""
        if self._tool is None:
            return
        self._tool.result = self._items
        for callback in self._tool.on_item:
            callback(item)
        if len(self._items) < MAX_KEPT_ITEMS:
            self._items.append(item)
        else:
            self._excess_hash = short_hash((self._excess_hash.encode() or canonical(self._items)) + canonical(item))
            self._tool.set(result_hash=self._excess_hash)


def decorate(function: Callable[..., Any], open_span: Opener) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, open_span))
    if inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _generator
    elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        wrap = _coroutine
    else:
        wrap = _plain
    return functools.wraps(function)(wrap(function, open_span))


def _plain(function: Callable[..., Any], open_span: Opener) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(open_span(args, kwargs)) as call:
            answer = call.answer()
            return call.returned(answer.value if answer else function(*args, **kwargs))

    return wrapper


def _coroutine(function: Callable[..., Any], open_span: Opener) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(open_span(args, kwargs)) as call:
            answer = call.answer(is_async=True)
            if answer and answer.stall:
                await answer.stall()
            return call.returned(answer.value if answer else await function(*args, **kwargs))

    return wrapper


def _generator(function: Callable[..., Any], open_span: Opener) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Call(open_span(args, kwargs)) as call:
            answer = call.answer("generator")
            inner = (item for item in answer.value) if answer else function(*args, **kwargs)
            resume: Callable[[Any], Any] = inner.send
            sent: Any = None
            while True:
                try:
                    item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                call.yielded(item)
                call.swap()
                try:
                    resume, sent = inner.send, (yield item)
                except BaseException as error:  # GeneratorExit too: the inner generator cleans up inside the span.
                    resume, sent = inner.throw, error
                call.swap()

    return wrapper


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unseen by the event loop, which would close it while its wrapper is closing it too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Callable[..., Any], open_span: Opener) -> Callable[..., Any]:
    async def answered(answer: Answer) -> AsyncGenerator[Any, Any]:
        for item in answer.value:
            yield item
        if answer.stall:
            await answer.stall()

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Call(open_span(args, kwargs)) as call:
            answer = call.answer("generator", is_async=True)
            inner = answered(answer) if answer else function(*args, **kwargs)
            step = _first_step(inner)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                call.yielded(item)
                call.swap()
                try:
                    step = inner.asend((yield item))
                except BaseException as error:
                    step = inner.athrow(error)
                call.swap()

    return wrapper
