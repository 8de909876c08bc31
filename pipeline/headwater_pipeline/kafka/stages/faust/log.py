"""One input partition, steered through Faust's consumer."""

import asyncio
import logging
from contextlib import suppress

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import IllegalStateError
from faust.transport.drivers.aiokafka import ensure_aiokafka_TP
from faust.types import TP

from headwater_pipeline.kafka.broker.offsets import Offsets

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 2.0


class _Forgetful(dict[TP, int | None]):
    def __getitem__(self, place: TP) -> int | None:
        return None


def deliver_repeats(app: faust.App) -> None:
    """Faust drops any record before the last that it read, which can undo a seek. Call this before it starts."""
    app.consumer._read_offset = _Forgetful()  # type: ignore[attr-defined]


class FaustLog:
    def __init__(self, app: faust.App, offsets: Offsets, place: TP) -> None:
        self._app, self._offsets, self._place = app, offsets, place
        self._committing: asyncio.Task[None] | None = None

    async def bounds(self) -> tuple[int, int]:
        """Waits for as long as the broker is away."""
        while True:
            first = await asyncio.to_thread(self._offsets.beginnings, [self._place])
            end = await asyncio.to_thread(self._offsets.ends, [self._place])
            if first and end:
                return first[self._place], end[self._place]
            await asyncio.sleep(0.5)

    def known_end(self) -> int:
        return (self._app.consumer.highwater(self._place) or 0) if self._steerable() else 0

    async def seek(self, offset: int) -> None:
        if self._steerable():
            # Plain `seek` would touch the consumer from the wrong thread. A rebalance may begin meanwhile.
            with suppress(IllegalStateError, TimeoutError):
                await self._app.consumer.seek_wait({self._place: offset})

    async def commit(self, offset: int) -> None:
        """The checkpoint decides where reading resumes. The commit only shortens the way, so it is not awaited."""
        if self._steerable() and (self._committing is None or self._committing.done()):
            self._committing = asyncio.create_task(self._commit(offset))

    async def _commit(self, offset: int) -> None:
        # Not through Faust's acknowledgements: they hold each record in memory, and a failed commit ends the app.
        thread = self._app.consumer._thread  # type: ignore[attr-defined]
        try:
            await thread.call_thread(
                _commit_quietly, thread._ensure_consumer(), {ensure_aiokafka_TP(self._place): offset}
            )
        except Exception as error:
            log.debug("A commit failed: %r", error)

    def _steerable(self) -> bool:
        return not self._app.rebalancing and self._place in self._app.consumer.assignment()


async def _commit_quietly(consumer: AIOKafkaConsumer, offsets: dict[object, int]) -> None:
    # Faust's thread runs one call at a time, so a commit that waits for the broker would stop all reading.
    await asyncio.wait_for(consumer.commit(offsets), _COMMIT_SECONDS)
