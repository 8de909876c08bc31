"""Wrap botocore's HTTP session, which boto3's Bedrock client sends through."""

import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from headwater.integrations.models.transports import plain


def hook(module: ModuleType) -> None:
    send = module.URLLib3Session.send

    @functools.wraps(send)
    def sending(self: object, request: Any) -> Any:
        # An S3 object can have any name.
        is_bedrock = "/model/" in request.url
        exchange = plain.begin(request.method, request.url, request.headers, request.body) if is_bedrock else None
        if exchange is None:
            return send(self, request)
        with exchange.ending_on_error():
            response = send(self, request)
        exchange.tell("on_response", response.status_code, response.headers)
        if request.stream_output:
            response.raw = _Raw(response.raw, exchange)
        else:
            exchange.tell("on_chunk", response.content)
            exchange.end(None)
        return response

    module.URLLib3Session.send = sending


class _Raw(plain.Tee):
    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        with self._exchange.ending_on_error():
            for data in self._body.stream(*args, **kwargs):
                self._copy(data, False)
                yield data
        self._exchange.end(None)

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        with self._exchange.ending_on_error():
            data: bytes = self._body.read(amt, *args, **kwargs)
        self._copy(data, amt is None or (amt > 0 and not data))
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readlines(self) -> list[bytes]:
        return self.read().splitlines(keepends=True)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readlines())

    def close(self) -> None:
        self._exchange.end(GeneratorExit())
        self._body.close()
