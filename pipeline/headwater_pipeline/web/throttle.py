"""Limits on how fast input may come. Past them, the sender hears 429 at once and tries again."""

import math
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater_pipeline.web.replies import Json

DEFAULT_BYTES_PER_SECOND = 64 * 1024 * 1024
MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024
_BURST_SECONDS = 2


class Throttle:
    """A token bucket over the bytes of request bodies, and a cap on the bytes being handled at once."""

    def __init__(self, app: ASGIApp, bytes_per_second: int) -> None:
        self._app, self._rate = app, bytes_per_second
        self._allowance = float(bytes_per_second * _BURST_SECONDS)
        self._refilled_at = time.monotonic()
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        now = time.monotonic()
        self._allowance = min(self._rate * _BURST_SECONDS, self._allowance + (now - self._refilled_at) * self._rate)
        self._refilled_at = now
        if self._allowance <= 0 or self._in_flight > MAX_BYTES_IN_FLIGHT:
            wait = max(1, math.ceil(-self._allowance / self._rate))
            error = f"input is coming faster than the limit of {self._rate} bytes a second"
            await Json({"error": error}, 429, {"Retry-After": str(wait)})(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            self._in_flight += size
            self._allowance -= size
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            self._in_flight -= received
