"""Run the HTTP server beside a pipeline. If either ends, so does the other."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import uvicorn
from starlette.types import ASGIApp

from headwater_pipeline.ingest.interface import Ingest


class Pipeline(Ingest, Protocol):
    async def run(self) -> None:
        """Until cancelled. Raises when it cannot go on."""

    async def close(self) -> None: ...


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own version raises the signal again afterwards, which would skip the last checkpoint."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield


def listen(host: str, port: int) -> socket.socket:
    """Bind early, so that a port in use is known before any slow start. Raises OSError."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise OSError(f"cannot listen on {host}:{port}: {error}") from None


async def serve(
    app: ASGIApp, listener: socket.socket, pipeline: Pipeline, *beside: Callable[[], Awaitable[None]]
) -> None:
    """Until a signal comes. Raises what the pipeline raised, if it failed."""
    config = uvicorn.Config(
        app, log_config=None, log_level="warning", access_log=False, lifespan="off", timeout_graceful_shutdown=3
    )
    server = _Server(config)

    async def work() -> None:
        try:
            await asyncio.gather(pipeline.run(), *(each() for each in beside))
        finally:
            server.should_exit = True

    working = asyncio.create_task(work())
    await server.serve([listener])
    working.cancel()
    with suppress(asyncio.CancelledError):
        await working
    await pipeline.close()
