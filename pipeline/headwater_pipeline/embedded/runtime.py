"""The pipeline inside `serve`: journal, then detect, store and page. Everything runs in one event loop."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.heartbeat import Heartbeat
from headwater_pipeline.alerts.notifier import Notifier
from headwater_pipeline.alignment.queue import AlignmentQueue
from headwater_pipeline.embedded.disk import write_atomically
from headwater_pipeline.embedded.journal import Accepted, Configured, Entry, Journal, Ticked
from headwater_pipeline.embedded.spool import Spool
from headwater_pipeline.engine.checkpoint_format import pack_checkpoint, unpack_checkpoint
from headwater_pipeline.engine.checkpoint_pace import CheckpointPace
from headwater_pipeline.engine.in_process import Engine, EngineState
from headwater_pipeline.engine.outage_grace import OutageGrace
from headwater_pipeline.engine.stage import HEALTHY_CLOCK_DELAY, TICK_SECONDS
from headwater_pipeline.ingest.admission import stamp
from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.metrics import pipeline as metrics
from headwater_pipeline.metrics.calls import count_calls
from headwater_pipeline.rules.watcher import RulesWatcher
from headwater_pipeline.store import Store
from headwater_pipeline.store.rows import EVENTS_TABLE, encode_lines, rows_by_table
from headwater_processors.processor import Output
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.record import Record
from headwater_schemas.rules import parse_rules
from headwater_schemas.span import Span

log = logging.getLogger(__name__)

_MAX_UNSTORED_BYTES = 128 * 1024 * 1024
_PLACE = ("embedded", "0")


class Checkpoint(msgspec.Struct):
    next_segment: int
    configured: Configured
    engine: EngineState
    notifier: bytes


class EmbeddedPipeline:
    """Building it restores the checkpoint and replays the journal, which blocks. Raises SnapshotError or OSError."""

    def __init__(self, home: Path, store: Store, rules: RulesWatcher, destinations: Destinations) -> None:
        self._rules = rules
        self._engine = Engine(on_error=metrics.count_detector_error)
        self.notifier = Notifier(destinations)
        self._heartbeat = Heartbeat(destinations)
        self._spool = Spool(store, home / "spool")
        self._journal = Journal(home / "journal")
        self._checkpoint_path = home / "checkpoint"
        self._pace = CheckpointPace(time.time())
        self._configured: Configured | None = None
        self._disk_problem: str | None = None
        self._last_arrival = 0.0
        self._changed = False
        self._recover()
        self._grace = OutageGrace(self._engine.clock or time.time())
        self._notified = self.notifier.changed
        self._journal.start_segment()
        self._follow_rules()
        metrics.CLOCK_DELAY.labels(*_PLACE).set_function(lambda: time.time() - (self._engine.clock or time.time()))
        metrics.CHECKPOINT_AGE.labels(*_PLACE).set_function(lambda: time.time() - self._pace.last_at)

    async def run(self) -> None:
        """Until cancelled. Raises if any part fails for a reason other than the disk."""
        loop = asyncio.get_running_loop()
        self._alignment = AlignmentQueue(lambda answers: asyncio.run_coroutine_threadsafe(self.events(answers), loop))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._every(TICK_SECONDS, self._tick))
            tasks.create_task(self._every(1.0, self._persist, self.notifier.wait_for_change))
            tasks.create_task(self._every(0.5, lambda: self.notifier.deliver(time.time())))
            tasks.create_task(self._every(1.0, self._beat))

    async def close(self) -> None:
        await self.notifier.settle()
        with suppress(OSError):
            await self._checkpoint()
        self._journal.close()

    async def events(self, events: list[Event], rejected: Sequence[BadInput] = ()) -> None:
        arrived, batch_id = self._stamp()
        for index, event in enumerate(events):
            stamp(event, arrived, f"{batch_id}-{index:06}")
        await self._accept(Accepted(events, rows=rows_by_table(set_aside(rejected, "events", batch_id, arrived))))
        metrics.EVENTS.inc(len(events))

    async def spans(self, spans: list[Span], rejected: Sequence[BadInput] = ()) -> None:
        arrived, batch_id = self._stamp()
        for span in spans:
            span.arrived = arrived
        await self._accept(Accepted(spans=spans, rows=rows_by_table(set_aside(rejected, "traces", batch_id, arrived))))

    async def records(self, records: Sequence[Record]) -> None:
        await self._accept(Accepted(rows=rows_by_table(records)))

    async def settle(self) -> None:
        with suppress(OSError):
            await self._spool.flush()

    def problem(self) -> str | None:
        return self._disk_problem

    def _stamp(self) -> tuple[float, str]:
        """An arrival time that is later than the clock and than any before, and an id made from it."""
        self._last_arrival = max(time.time(), self._last_arrival + 2e-6, self._engine.clock + 2e-6)
        return self._last_arrival, f"{self._last_arrival * 1e6:.0f}"

    async def _accept(self, entry: Accepted) -> None:
        if self._spool.pending_bytes > _MAX_UNSTORED_BYTES:
            raise Unavailable(self._disk_problem or "the store is behind", 503 if self._disk_problem else 429)
        try:
            self._record(entry)
            self._changed = True
            await self._journal.sync()
        except OSError as error:
            raise Unavailable(self._disk_failed(error)) from error

    def _record(self, entry: Entry) -> list[Output]:
        """Journal first: an output that has left must come again, the same, from a replay."""
        self._journal.append(entry)
        return self._apply(entry)

    def _apply(self, entry: Entry) -> list[Output]:
        match entry:
            case Accepted(events, spans, rows):
                fresh = self._engine.offer_events(events)
                metrics.REPEATS.labels("embedded").inc(len(events) - len(fresh))
                self._engine.offer_spans(spans)
                self._spool.add(rows | ({EVENTS_TABLE: encode_lines(fresh)} if fresh else {}))
                return []
            case Configured(document, since):
                rules = parse_rules(document)
                self._configured = entry
                self._engine.configure(rules, since)
                self.notifier.configure(rules, since)
                outputs = self._engine.drain()
            case Ticked(now):
                outputs = self._engine.advance(now)
        self._spool.add(rows_by_table(outputs))
        self.notifier.process(outputs)
        return outputs

    def _recover(self) -> None:
        first_segment = 0
        if self._checkpoint_path.exists():
            checkpoint = unpack_checkpoint(self._checkpoint_path.read_bytes(), Checkpoint)
            self._engine.restore(checkpoint.engine)
            self.notifier.restore(checkpoint.notifier)
            self._apply(checkpoint.configured)
            first_segment = checkpoint.next_segment
        for entry in self._journal.replay(first_segment):
            self._apply(entry)

    def _follow_rules(self) -> None:
        if self._configured is None or self._configured.document != self._rules.rules.document:
            self._record(Configured(self._rules.rules.document, self._rules.since))

    async def _tick(self) -> None:
        now = time.time()
        self._rules.poll(now)
        self._follow_rules()
        # While input is being refused, the clock stands: the agents are not silent, we are deaf.
        if self._disk_problem is None:
            self._grace.reachable(now)
        outputs = self._record(Ticked(self._grace.ceiling))
        count_calls(outputs)
        self._alignment.submit(outputs)

    async def _persist(self) -> None:
        changed = self._changed or self._disk_problem is not None
        if self._pace.due(time.time(), changed) or self.notifier.changed != self._notified:
            await self._checkpoint()
        else:
            await self._spool.flush()

    async def _checkpoint(self) -> None:
        """Outputs are stored, then the state is written, then the journal before it is dropped."""
        assert self._configured is not None
        began = time.thread_time()
        segment = self._journal.start_segment()
        self._changed, self._notified = False, self.notifier.changed
        blob = pack_checkpoint(Checkpoint(segment, self._configured, self._engine.snapshot(), self.notifier.snapshot()))
        cost = time.thread_time() - began
        await self._spool.flush()
        await asyncio.to_thread(write_atomically, self._checkpoint_path, blob)
        self._journal.discard_before(segment)
        self._pace.taken(time.time(), cost, len(blob))
        metrics.CHECKPOINT_BYTES.labels(*_PLACE).set(len(blob))
        if self._disk_problem:
            self._disk_problem = None
            log.info("The disk takes writes again")

    async def _beat(self) -> None:
        now = time.time()
        if now - self._engine.clock < HEALTHY_CLOCK_DELAY:
            await self._heartbeat.beat(now)

    async def _every(
        self,
        seconds: float,
        step: Callable[[], Awaitable[Any]],
        pause: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        while True:
            try:
                await step()
            except OSError as error:
                self._disk_failed(error)
            await pause(seconds)

    def _disk_failed(self, error: OSError) -> str:
        problem = f"cannot write under --home: {error.strerror or error}"
        if problem != self._disk_problem:
            log.error("%s. Input is refused until there is room.", problem)
        self._disk_problem = problem
        return problem
