"""Wrap the transports of httpx and httpx2."""

import asyncio
import contextlib
import functools
import sys
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from headwater.core.safety import harmless
from headwater.integrations.models.observer import begin_exchange
from headwater.tracing import interception
from headwater.tracing.exchange import Exchange, Reply

_HOOKED = "_headwater_hooked"
# Set while a transport passes a call on to another, or to aiohttp.
is_watched_above: ContextVar[bool] = ContextVar("headwater_watched_above", default=False)


def hook_library(library: ModuleType) -> None:
    _hook_sync(library.HTTPTransport)
    _hook_async(library.AsyncHTTPTransport)


def hook_aiohttp(module: ModuleType) -> None:
    _hook_async(module.AiohttpTransport)


def hook_litellm(module: ModuleType) -> None:
    _hook_async(module.LiteLLMAiohttpTransport)


def _hook_sync(transport: Any) -> None:
    send = transport.handle_request

    @functools.wraps(send)
    def handle_request(self: object, request: Any) -> Any:
        exchange = begin_exchange(request, can_answer=True)
        if exchange is None:
            return send(self, request)
        with exchange.ending_on_error():
            reply = interception.ask_model_call(exchange) if exchange.is_replayable else None
            response = _response_from(reply, request) if reply else send(self, request)
        _watch(exchange, response)
        return response

    _replace(transport, "handle_request", handle_request)


def _hook_async(transport: Any) -> None:
    send = transport.handle_async_request

    @functools.wraps(send)
    async def handle_async_request(self: object, request: Any) -> Any:
        exchange = None if is_watched_above.get() else begin_exchange(request, can_answer=True)
        if exchange is None:
            return await send(self, request)
        with exchange.ending_on_error(), _watched_here():
            reply = interception.ask_model_call(exchange) if exchange.is_replayable else None
            response = _response_from(reply, request) if reply else await send(self, request)
        _watch(exchange, response)
        return response

    _replace(transport, "handle_async_request", handle_async_request)


def _replace(transport: type, method: str, wrapper: object) -> None:
    if _HOOKED + method not in vars(transport):  # httpx may be an alias of httpx2.
        setattr(transport, _HOOKED + method, True)
        setattr(transport, method, wrapper)


@contextlib.contextmanager
def _watched_here() -> Iterator[None]:
    is_watched_above.set(True)
    try:
        yield
    finally:
        is_watched_above.set(False)


def library_of(request: Any) -> ModuleType:
    """httpx or httpx2, whichever made this request."""
    return sys.modules[type(request).__mro__[-2].__module__.partition(".")[0]]


def _response_from(reply: Reply, request: Any) -> Any:
    library = library_of(request)
    return library.Response(reply.status, headers=reply.headers, stream=_stream_type(_Given, library)(reply.chunks))


@harmless
def _watch(exchange: Exchange, response: Any) -> None:
    exchange.tell("on_response", response.status_code, response.headers)
    if response.is_closed:  # A transport beneath ours has read it already.
        exchange.tell("on_chunk", response.content)
        exchange.end(None)
        return
    library = library_of(exchange.request)
    # A decoder of our own, from the library, knows exactly the encodings that the client asked for.
    twin = library.Response(200, headers=response.headers, stream=response.stream)
    response.stream = _stream_type(_Tee, library)(response.stream, exchange, twin._get_content_decoder())


@functools.cache
def _stream_type(behaviour: type, library: ModuleType) -> Any:
    """Each library accepts only streams of its own classes."""
    return type(behaviour.__name__, (behaviour, library.SyncByteStream, library.AsyncByteStream), {})


class _Given:
    def __init__(self, chunks: Iterable[bytes | float]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            if isinstance(chunk, bytes):
                yield chunk
            else:
                time.sleep(chunk)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            if isinstance(chunk, bytes):
                yield chunk
            else:
                await asyncio.sleep(chunk)


class _Tee:
    def __init__(self, stream: Any, exchange: Exchange, decoder: Any) -> None:
        self._stream, self._exchange, self._decoder = stream, exchange, decoder

    def __iter__(self) -> Iterator[bytes]:
        with self._exchange.ending_on_error():
            for chunk in self._stream:
                self._copy(chunk)
                yield chunk
        self._complete()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._exchange.ending_on_error():
            async for chunk in self._stream:
                self._copy(chunk)
                yield chunk
        self._complete()

    @harmless
    def _copy(self, chunk: bytes | None) -> None:
        decoded = self._decoder.flush() if chunk is None else self._decoder.decode(chunk)
        for data in [decoded] if isinstance(decoded, bytes) else decoded:  # httpx2's decoders yield pieces.
            if data:
                self._exchange.tell("on_chunk", data)

    def _complete(self) -> None:
        self._copy(None)
        self._exchange.end(None)

    def close(self) -> None:
        self._exchange.end(GeneratorExit())
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.end(GeneratorExit())
        await self._stream.aclose()

    def __del__(self) -> None:
        self._exchange.end(GeneratorExit())
