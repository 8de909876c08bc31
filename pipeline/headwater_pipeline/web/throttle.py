"""Limits on how fast input may come. Past them, the sender hears 429 at once and tries again."""

import asyncio
import math
import time

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater_pipeline.web.replies import Json

DEFAULT_BYTES_PER_SECOND = 64 * 1024 * 1024
MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024
# Decoded, a body takes many times its size, so those over this are handled one at a time.
LARGE_BODY_BYTES = 1024 * 1024
_BURST_SECONDS = 2
_TURN_SECONDS = 5


class Ticket:
    """What one request holds until it has been answered. It is in the request's scope, under `KEY`."""

    KEY = "headwater.ticket"

    def __init__(self, throttle: "Throttle") -> None:
        self._throttle = throttle
        self._counted = 0
        self._has_turn = False

    def count(self, size: int) -> None:
        self._counted += size
        self._throttle.in_flight += size

    async def wait_for_turn(self) -> None:
        """Raises HTTPException."""
        try:
            self._has_turn = self._has_turn or await asyncio.wait_for(self._throttle.turn.acquire(), _TURN_SECONDS)
        except TimeoutError:
            raise HTTPException(429, "too many large bodies are coming at once", {"Retry-After": "2"}) from None

    def release(self) -> None:
        self._throttle.in_flight -= self._counted
        if self._has_turn:
            self._throttle.turn.release()


class Throttle:
    """A token bucket over the bytes of request bodies, and a cap on the bytes being handled at once."""

    def __init__(self, app: ASGIApp, bytes_per_second: int) -> None:
        self._app, self._rate = app, bytes_per_second
        self._refilled_at = time.monotonic()
        self._allowance = float(bytes_per_second * _BURST_SECONDS)
        self.in_flight = 0
        self.turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        now = time.monotonic()
        self._allowance = min(self._rate * _BURST_SECONDS, self._allowance + (now - self._refilled_at) * self._rate)
        self._refilled_at = now
        if self._allowance <= 0 or self.in_flight > MAX_BYTES_IN_FLIGHT:
            wait = max(1, math.ceil(-self._allowance / self._rate))
            error = f"input is coming faster than the limit of {self._rate} bytes a second"
            await Json({"error": error}, 429, {"Retry-After": str(wait)})(scope, receive, send)
            return
        scope[Ticket.KEY] = ticket = Ticket(self)

        async def counted() -> Message:
            message = await receive()
            ticket.count(size := len(message.get("body", b"")))
            self._allowance -= size
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            ticket.release()
