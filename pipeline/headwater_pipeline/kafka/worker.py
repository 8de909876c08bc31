"""A worker: intake in threads, the Faust stages in the event loop, and a watchdog over both."""

import asyncio
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import REGISTRY

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.heartbeat import Heartbeat
from headwater_pipeline.engine.stage import HEALTHY_CLOCK_DELAY
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.topics import BY_AGENT, STAGE_INPUTS, Topic
from headwater_pipeline.kafka.huge_pages import keep_huge_pages
from headwater_pipeline.kafka.intake.consumer import Intake
from headwater_pipeline.kafka.stages.faust.agents import FaustStages
from headwater_pipeline.kafka.stages.faust.app import create_app, shorten_fetches
from headwater_pipeline.kafka.stages.faust.bundles import bundle_records
from headwater_pipeline.kafka.stages.faust.log import deliver_repeats
from headwater_pipeline.kafka.stages.partition import Detecting
from headwater_pipeline.metrics.findings import FindingsCollector
from headwater_pipeline.metrics.incidents import IncidentsCollector
from headwater_pipeline.metrics.pipeline import LONGEST_STANDSTILL
from headwater_pipeline.rules.watcher import RulesWatcher

_WATCH_SECONDS = 0.5
_STANDSTILL_PROBE_SECONDS = 0.1
_STOP_SECONDS = 8
_RECENT_SECONDS = 5
# Longer than a rebalance may take.
STUCK_SECONDS = 45


class Stalled(Exception):
    """The worker is alive, but doing nothing."""


class FaustFailed(Stalled):
    """Faust has crashed, or is stuck though Kafka answers. Only a new process mends that."""


class Worker:
    def __init__(
        self,
        config: KafkaConfig,
        topics: dict[str, Topic],
        rules: RulesWatcher,
        destinations: Destinations,
        patience: float,
    ) -> None:
        self._config, self._topics, self._rules, self._destinations = config, topics, rules, destinations
        self._patience = patience
        self._stop_threads = threading.Event()

    async def run(self) -> None:
        """Until a signal comes. Raises as soon as any part fails, or after `patience` seconds without progress."""
        loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._end)
        with tempfile.TemporaryDirectory(prefix="headwater-faust-") as directory:
            self._app = create_app(self._config, self._topics[BY_AGENT].partitions, directory)
            self._stages = FaustStages(
                self._app, self._config, self._topics, self._rules, self._destinations, self._end
            )
            REGISTRY.register(FindingsCollector(self._stages.open_findings))
            REGISTRY.register(IncidentsCollector(self._stages.open_incidents))
            self._intake = Intake(self._config, self._topics, self._rules)
            intake = self._start_thread("intake", self._intake.run)
            self._start_thread("prober", self._intake.prober.run)
            self._start_thread("huge-pages", keep_huge_pages)
            parts = (self._run_faust(), self._watch(), self._beat(), self._time_standstills())
            tasks = [asyncio.create_task(part) for part in parts]
            for task in tasks:
                task.add_done_callback(lambda done: None if done.cancelled() else self._end(done.exception()))
            await self._ended
            self._stop_threads.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._stages.stop()
                    await asyncio.gather(self._app.stop(), asyncio.to_thread(intake.join, _STOP_SECONDS))

    def _end(self, error: BaseException | None = None) -> None:
        if not self._ended.done():
            self._ended.set_result(None) if error is None else self._ended.set_exception(error)

    def _start_thread(self, name: str, work: Callable[[threading.Event], None]) -> threading.Thread:
        loop = asyncio.get_running_loop()

        def guarded() -> None:
            try:
                work(self._stop_threads)
            except Exception as error:
                loop.call_soon_threadsafe(self._end, error)

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    async def _run_faust(self) -> None:
        self._app.finalize()
        deliver_repeats(self._app)
        shorten_fetches(self._app)
        bundle_records(self._app, {self._topics[name].name for name in STAGE_INPUTS.values()})
        await self._app.start()
        while not (self._app.should_stop or self._app.crashed):
            await asyncio.sleep(_WATCH_SECONDS)
        raise FaustFailed(f"Faust has stopped: {self._app.crash_reason!r}")

    async def _watch(self) -> None:
        """Counts only the time in which this loop ran, so that a process that was paused can rejoin."""
        idle = stuck = 0.0
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._rules.poll(time.time())
            self._stages.report()
            recently = time.monotonic() - _RECENT_SECONDS
            reading, kafka_answers = self._stages.progressed_at() > recently, self._intake.ticked_at > recently
            idle = 0 if reading and kafka_answers else idle + _WATCH_SECONDS
            stuck = stuck + _WATCH_SECONDS if kafka_answers and not reading else 0
            if stuck > STUCK_SECONDS:
                raise FaustFailed(f"Faust has read nothing for {STUCK_SECONDS} s, though Kafka answers")
            if idle > self._patience:
                raise Stalled(f"no progress for {self._patience:.0f} s: Kafka is away, or the group cannot be joined")

    async def _time_standstills(self) -> None:
        longest = 0.0
        while True:
            was_ready, due = self._stages.has_been_ready, time.monotonic() + _STANDSTILL_PROBE_SECONDS
            await asyncio.sleep(_STANDSTILL_PROBE_SECONDS)
            if was_ready and (late := time.monotonic() - due) > longest:
                LONGEST_STANDSTILL.set(longest := late)

    async def _beat(self) -> None:
        heartbeat = Heartbeat(self._destinations)
        while True:
            now = self._stages.outbox.broker_time()
            owned = [each for each in self._stages.owned.values() if isinstance(each.wiring.work, Detecting)]
            if owned and all(now - each.partition.progress.clock < HEALTHY_CLOCK_DELAY for each in owned):
                await heartbeat.beat(time.time())
            await asyncio.sleep(1)
