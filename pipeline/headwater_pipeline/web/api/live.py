"""Agents' statuses, token rates and findings as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.web.live_feed import Feeds
from headwater_pipeline.web.services import services
from headwater_schemas.event import DEFAULT_PROJECT

MAX_WATCHERS = 500
_SEND_SECONDS = 30.0
_KEEP_ALIVE_SECONDS = 10.0


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A stream never ends by itself, so a server that stops cancels it. That is no fault to log."""
        try:
            await super().__call__(scope, receive, send)
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(send({"type": "http.response.body"}), 0.1)

    async def stream_response(self, send: Send) -> None:
        """A client that has stopped reading would otherwise hold its connection for ever."""

        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(_SEND_SECONDS):
                await send(message)

        with suppress(TimeoutError):
            await super().stream_response(send_in_time)


async def live(request: Request) -> _EventStream:
    project = request.query_params.get("project") or DEFAULT_PROJECT
    last_id = request.headers.get("last-event-id") or "0"
    if not (last_id.isascii() and last_id.isdigit() and len(last_id) < 19):
        raise BadQuery(f"Last-Event-ID must be the id of an earlier message, not {last_id!r:.40}")
    store, state = services(request).store, request.app.state
    await run_in_threadpool(require_project, store, project)
    if not hasattr(state, "feeds"):
        state.feeds = Feeds(store)
    if state.feeds.watchers >= MAX_WATCHERS:
        raise Unavailable(f"{MAX_WATCHERS} clients are watching already", retry_after=10)
    # The second header keeps nginx from buffering the stream.
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return _EventStream(_messages(state.feeds, project, int(last_id)), headers=headers)


async def _messages(feeds: Feeds, project: str, cursor: int) -> AsyncIterator[bytes]:
    with feeds.watch(project, cursor) as client:
        yield b"retry: 1000\n\n"
        while True:
            try:
                message = await asyncio.wait_for(client.messages.get(), _KEEP_ALIVE_SECONDS)
            except TimeoutError:
                message = b": waiting for the store\n\n"
            if message is None:
                return
            yield message


routes = [Route("/api/live", live)]
