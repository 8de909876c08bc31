"""Wrap aiohttp's client, which Gemini's async client and aiobotocore use directly."""

import functools
import json
from collections.abc import Callable
from types import ModuleType
from typing import Any

from headwater.integrations.models.transports import plain
from headwater.integrations.models.transports.httpx import is_watched_above


def hook(module: ModuleType) -> None:
    send = module.ClientSession._request

    @functools.wraps(send)
    async def _request(self: object, method: str, str_or_url: object, **options: Any) -> Any:
        def body() -> object:
            return options.get("data") if options.get("json") is None else json.dumps(options["json"], default=str)

        exchange = None if is_watched_above.get() else plain.begin(method, str_or_url, options.get("headers"), body)
        if exchange is None:
            return await send(self, method, str_or_url, **options)
        with exchange.ending_on_error():
            response = await send(self, method, str_or_url, **options)
        exchange.tell("on_response", response.status, response.headers)
        response.content = _Content(response.content, exchange)
        return response

    module.ClientSession._request = _request


def _reading(name: str) -> Callable[..., Any]:
    async def read(self: "_Content", *args: Any, **kwargs: Any) -> Any:
        with self._exchange.ending_on_error():
            result = await getattr(self._body, name)(*args, **kwargs)
        self._copy(result[0] if isinstance(result, tuple) else result, self._body.at_eof())
        return result

    return read


def _iterating(name: str) -> Callable[..., Any]:
    """aiohttp's own method, which then reads through this object."""
    return lambda self, *args, **kwargs: getattr(type(self._body), name)(self, *args, **kwargs)


class _Content(plain.Tee):
    read, readany, readchunk = map(_reading, ("read", "readany", "readchunk"))
    readline, readuntil, readexactly = map(_reading, ("readline", "readuntil", "readexactly"))
    iter_any, iter_chunked, iter_chunks = map(_iterating, ("iter_any", "iter_chunked", "iter_chunks"))
    __aiter__ = _iterating("__aiter__")

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """How a response tells its body that it has been closed."""
        self._exchange.end(GeneratorExit())
        self._body.set_exception(*args, **kwargs)
