"""A partition while this worker owns it: load it, feed it in order, and checkpoint it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from headwater_pipeline.engine.checkpoint_pace import CheckpointPace
from headwater_pipeline.kafka.broker.bookmarks import note_lost
from headwater_pipeline.kafka.broker.topics import changelog
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Notifying, Partition, Progress, Work
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_pipeline.kafka.wire.envelope import Envelope
from headwater_pipeline.metrics import pipeline as metrics
from headwater_pipeline.rules.watcher import RulesWatcher
from headwater_processors.processor import Output
from headwater_processors.snapshots import SnapshotError

log = logging.getLogger(__name__)

_SEEK_AGAIN_SECONDS = 3.0
# After a rebalance, Faust goes back to the last commit. Reading this many records again is quicker than a seek.
_READ_THROUGH = 200
# The drift stage's clock is over a second old even when it keeps up.
_BEHIND_SECONDS = 2.0


class Log(Protocol):
    """The input partition, as far as its owner needs to steer it."""

    async def bounds(self) -> tuple[int, int]:
        """The first offset that is kept, and the next that will be written."""

    def known_end(self) -> int: ...

    async def seek(self, offset: int) -> None: ...

    async def commit(self, offset: int) -> None: ...


@dataclass(frozen=True)
class Wiring:
    stage: str
    number: int
    work: Work
    publisher: Publisher
    checkpoints: CheckpointTable
    log: Log
    outputs_delivered: Callable[[], Awaitable[None]]
    incarnation: str = ""
    # Shared by a worker's partitions, so that records are read between their snapshots.
    snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Owned:
    """Building it restores the newest checkpoint, which may raise SnapshotError."""

    def __init__(self, wiring: Wiring, rules: RulesWatcher) -> None:
        self.wiring, self._rules = wiring, rules
        checkpoint = wiring.checkpoints.load()
        if checkpoint is None:
            progress = Progress(rules.rules.document, rules.since, incarnation=wiring.incarnation)
            self.partition = Partition(wiring.stage, wiring.work, wiring.publisher, progress)
        else:
            try:
                self.partition = Partition.restored(wiring.stage, wiring.work, wiring.publisher, checkpoint)
            except (SnapshotError, msgspec.DecodeError) as error:
                raise SnapshotError(f"in {changelog(wiring.stage)}, partition {wiring.number}: {error}") from None
        self._started = False
        self._labels = (wiring.stage, str(wiring.number))
        self._pace = CheckpointPace(time.time())
        self._changing_rules, self._saving = asyncio.Lock(), asyncio.Lock()
        # An earlier owner may have got this far with the checkpoint's rules.
        self._replay_until = 0
        self._changed = False
        self._notified = 0
        self._last_stray = -2
        self._moved_at, self._sought_at = time.monotonic(), float("-inf")

    async def receive(self, offset: int, envelope: Envelope | None, value: bytes) -> list[Output]:
        """Faust may repeat records and, in a rebalance, drop them. Only the very next one is applied."""
        async with self._changing_rules:
            await self._start()
            if offset != self.partition.progress.next_offset and not await self._skips_to(offset):
                return []
            self._changed |= bool(value)
            self._moved_at = time.monotonic()
            return self.partition.apply(offset, envelope, value)

    async def maintain(self) -> None:
        """Call a few times a second. It waits for as long as the broker is away."""
        progress = self.partition.progress
        async with self._changing_rules:
            await self._start()
            if progress.rules != self._rules.rules.document and progress.next_offset >= self._replay_until:
                progress.rules, progress.rules_since = self._rules.rules.document, self._rules.since
                await self.checkpoint()
                self.partition.configure()
        now = time.time()
        behind = self.clock_delay(now) > _BEHIND_SECONDS and not isinstance(self.wiring.work, Notifying)
        if self._pace.due(now, self._changed, behind) or self._deliveries() != self._notified:
            await self.checkpoint()
        if time.monotonic() - self._moved_at > 2 * _SEEK_AGAIN_SECONDS and self.lag():
            await self._seek()

    async def checkpoint(self) -> None:
        """The commit order: outputs delivered, then the state, then the offset."""
        async with self._saving:
            async with self.wiring.snapshot_turn:
                await asyncio.sleep(0)
                began, offset = time.thread_time(), self.partition.progress.next_offset
                self._changed, self._notified = False, self._deliveries()
                blob = self.partition.checkpoint()
                cost = time.thread_time() - began
            await self.wiring.outputs_delivered()
            await self.wiring.checkpoints.save(offset + self.partition.progress.earlier_records, blob)
            await self.wiring.log.commit(offset)
            self._pace.taken(time.time(), cost, len(blob))
            metrics.CHECKPOINT_BYTES.labels(*self._labels).set(len(blob))

    @property
    def ready(self) -> bool:
        """Whether it has its rules, and has read again what an earlier owner read."""
        return self._started and self.partition.progress.next_offset >= self._replay_until

    def lag(self) -> int:
        return max(0, self.wiring.log.known_end() - self.partition.progress.next_offset)

    def clock_delay(self, now: float) -> float:
        return max(0.0, now - (self.partition.progress.clock or self._rules.since))

    def report(self, now: float) -> None:
        metrics.CONSUMER_LAG.labels(*self._labels).set(self.lag())
        metrics.CHECKPOINT_AGE.labels(*self._labels).set(time.time() - self._pace.last_at)
        if not isinstance(self.wiring.work, Notifying):
            metrics.CLOCK_DELAY.labels(*self._labels).set(self.clock_delay(now))

    def release(self) -> None:
        self.wiring.checkpoints.forget()
        metrics.forget_partition(self.wiring.stage, self.wiring.number)

    async def _start(self) -> None:
        if self._started:
            return
        if self.wiring.checkpoints.current is None:
            await self.checkpoint()
        else:
            self._replay_until = (await self.wiring.log.bounds())[1]
            await self._follow_topic(self._replay_until)
        self.partition.configure()
        self._started = True

    async def _follow_topic(self, end: int) -> None:
        """A topic that was deleted and made again is read from its start. The state is kept."""
        progress, incarnation = self.partition.progress, self.wiring.incarnation
        is_new = progress.incarnation not in ("", incarnation) or progress.next_offset > end
        progress.incarnation = incarnation
        if is_new:
            log.warning(
                "The %s stage's topic has been made again. What was unread in partition %s is lost.", *self._labels
            )
            progress.earlier_records, progress.next_offset = progress.earlier_records + progress.next_offset, 0
            await self.checkpoint()

    def _deliveries(self) -> int:
        return self.wiring.work.notifier.changed if self.wiring.work.notifier else 0

    async def _skips_to(self, offset: int) -> bool:
        """Steer back to the record that is needed, unless retention has deleted it."""
        needed = self.partition.progress.next_offset
        # A record that follows another stray one cannot be the first that Kafka keeps.
        follows, self._last_stray = offset == self._last_stray + 1, offset
        if offset > needed and not follows and (await self.wiring.log.bounds())[0] >= offset:
            if needed:
                note_lost(
                    self.wiring.stage,
                    f"the {self.wiring.stage} stage's partition {self.wiring.number}",
                    offset - needed,
                )
            return True
        if not needed - _READ_THROUGH <= offset < needed:
            await self._seek()
        return False

    async def _seek(self) -> None:
        if time.monotonic() - self._sought_at >= _SEEK_AGAIN_SECONDS:
            self._sought_at = time.monotonic()
            await self.wiring.log.seek(self.partition.progress.next_offset)
