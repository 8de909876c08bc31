"""The Faust agents and tables: one of each a stage, as thin shells around the partitions that this worker owns."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import faust
from faust.types import TP, StreamT

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.notifier import Notifier
from headwater_pipeline.alignment.queue import AlignmentQueue
from headwater_pipeline.engine.stage import Stage
from headwater_pipeline.engine.topology import INCIDENTS, NOTIFIER, STAGES, StageSpec
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.offsets import Offsets
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import STAGE_INPUTS, Topic, changelog
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.faust.bundles import unbundled
from headwater_pipeline.kafka.stages.faust.log import FaustLog
from headwater_pipeline.kafka.stages.ownership import Owned, Wiring
from headwater_pipeline.kafka.stages.partition import Announcing, Detecting, Notifying, Work
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_pipeline.kafka.wire.envelope import partition_of, read_envelope
from headwater_pipeline.kafka.wire.formats import chosen_format
from headwater_pipeline.kafka.wire.producers import send_events
from headwater_pipeline.metrics.pipeline import count_detector_error
from headwater_pipeline.rules.watcher import RulesWatcher
from headwater_processors.processor import Placement
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Incident

log = logging.getLogger(__name__)

_MAINTAIN_SECONDS = 0.5
_NEWS_SECONDS = 0.1
_TURN_SECONDS = 0.02


class FaustStages:
    """`fail` is called with any error. Faust itself would skip the record and go on, which would lose it."""

    def __init__(
        self,
        app: faust.App,
        config: KafkaConfig,
        topics: dict[str, Topic],
        rules: RulesWatcher,
        destinations: Destinations,
        fail: Callable[[BaseException], None],
    ) -> None:
        self._app, self._topics, self._rules, self._destinations, self._fail = app, topics, rules, destinations, fail
        self.outbox = Outbox(config)
        self._offsets = Offsets(config)
        self._alignment = AlignmentQueue(partial(send_events, self.outbox, topics))
        self._stage_of = {topics[name].name: stage for stage, name in STAGE_INPUTS.items()}
        self._tables = {stage: self._declare(stage) for stage in STAGE_INPUTS}
        self.owned: dict[TP, Owned] = {}
        self._tasks: dict[TP, asyncio.Task[None]] = {}
        self._snapshot_turn = asyncio.Lock()
        self._progressed_at = time.monotonic()
        self._recovered_to = self._announced = 0
        app.on_rebalance_complete.connect(self._recovered)

    @property
    def has_been_ready(self) -> bool:
        return self._announced > 0

    def open_findings(self) -> list[Finding]:
        return [finding for notifier in self._notifiers() for finding in notifier.open_findings()]

    def open_incidents(self) -> list[Incident]:
        return [incident for notifier in self._notifiers() for incident in notifier.open_incidents()]

    def progressed_at(self) -> float:
        """By the monotonic clock. Ticks never cease, so a worker that owns anything always has records to read."""
        recovered_to = sum(filter(None, self._app.tables.recovery.active_offsets.values()))  # type: ignore[attr-defined]
        if recovered_to != self._recovered_to or (self._is_settled() and not self.owned):
            self._recovered_to, self._progressed_at = recovered_to, time.monotonic()
        return self._progressed_at

    def report(self) -> None:
        """Update the gauges, and say when a rebalance is over. Raises DeliveryError."""
        self.outbox.poll()
        for owned in self.owned.values():
            owned.report(self.outbox.broker_time())
        if self._is_settled() and self._announced != self._app.rebalancing_count:
            self._announced = self._app.rebalancing_count
            log.info("Ready, with %d stage partitions", len(self.owned))

    async def stop(self) -> None:
        """Checkpoint everything, so that the next owner has little to read again."""
        leaving = [owned for owned in self.owned.values() if owned.ready]
        for task in self._tasks.values():
            task.cancel()
        self.owned.clear()
        for owned in leaving:
            if owned.wiring.work.notifier:
                await owned.wiring.work.notifier.settle()
        await asyncio.gather(*(owned.checkpoint() for owned in leaving))

    def _notifiers(self) -> list[Notifier]:
        return [owned.wiring.work.notifier for owned in list(self.owned.values()) if owned.wiring.work.notifier]

    def _is_settled(self) -> bool:
        return self._app.rebalancing_count > 0 and not self._app.rebalancing

    def _declare(self, stage: str) -> Any:
        raw: dict[str, Any] = {"key_serializer": "raw", "value_serializer": "raw"}
        source = self._app.topic(self._topics[STAGE_INPUTS[stage]].name, acks=False, **raw)
        self._app.agent(source, name=stage)(self._consume)
        return self._app.Table(
            stage,
            key_type=str,
            value_type=bytes,
            changelog_topic=self._app.topic(
                self._topics[changelog(stage)].name, key_type=str, value_type=bytes, acks=False, **raw
            ),
            recovery_buffer_size=32,
        )

    async def _consume(self, stream: StreamT[bytes]) -> None:
        try:
            async for event in stream.events():
                began = self._progressed_at = time.monotonic()
                message = event.message
                for record in unbundled(message):
                    # A tick is a small record, and may still be much work.
                    if time.monotonic() - began > _TURN_SECONDS:
                        await asyncio.sleep(0)
                        began = time.monotonic()
                    if owned := self.owned.get(TP(message.topic, message.partition)):
                        envelope = read_envelope(record.headers)
                        self._alignment.submit(await owned.receive(record.offset, envelope, record.value or b""))
        except Exception as error:
            self._fail(error)
            await asyncio.Future()

    async def _recovered(self, *_: object, **__: object) -> None:
        """The tables are up to date, and records are about to flow. A partition that stays keeps its state."""
        try:
            assigned = {TP(*place) for place in self._app.consumer.assignment() if place.topic in self._stage_of}
            for place, owned in list(self.owned.items()):
                if place not in assigned or owned.wiring.checkpoints.is_overtaken():
                    self._tasks.pop(place).cancel()
                    del self.owned[place]
                if place not in assigned:
                    owned.release()
            for place in sorted(assigned - self.owned.keys()):
                self.owned[place] = Owned(self._wire(self._stage_of[place.topic], place), self._rules)
                self._tasks[place] = asyncio.create_task(self._attend(self.owned[place]))
            self._progressed_at = time.monotonic()
        except Exception as error:
            self._fail(error)

    async def _attend(self, owned: Owned) -> None:
        try:
            await asyncio.gather(self._maintain(owned), self._deliver(owned))
        except Exception as error:
            self._fail(error)

    async def _maintain(self, owned: Owned) -> None:
        notifier = owned.wiring.work.notifier
        while True:
            await owned.maintain()
            await (notifier.wait_for_change(_MAINTAIN_SECONDS) if notifier else asyncio.sleep(_MAINTAIN_SECONDS))

    async def _deliver(self, owned: Owned) -> None:
        delivered_at = -math.inf
        while notifier := owned.wiring.work.notifier:
            is_due = notifier.has_news or time.monotonic() - delivered_at >= _MAINTAIN_SECONDS
            # In a rebalance the partition may already be another worker's, who would page as well.
            if is_due and owned.ready and not self._app.rebalancing:
                delivered_at = time.monotonic()
                await notifier.deliver(time.time())
            await asyncio.sleep(_NEWS_SECONDS)

    def _wire(self, stage: str, place: TP) -> Wiring:
        def write(key: str, value: bytes | None) -> None:
            self.outbox.send(self._topics[changelog(stage)].name, place.partition, value, key=key.encode())

        spec = next(spec for spec in (*STAGES, NOTIFIER) if spec.name == stage)
        publisher = Publisher(self.outbox, self._topics, spec, place.partition, chosen_format())
        return Wiring(
            stage,
            place.partition,
            self._work(spec, place.partition, publisher),
            publisher,
            CheckpointTable(self._tables[stage].data.data, place.partition, write, self.outbox.delivered),
            FaustLog(self._app, self._offsets, place),
            self.outbox.delivered,
            self._topics[spec.topic].incarnation,
            self._snapshot_turn,
        )

    def _work(self, spec: StageSpec, partition: int, publisher: Publisher) -> Work:
        if spec is NOTIFIER:
            return Notifying(Notifier(self._destinations))
        partitions = self._topics[spec.topic].partitions
        placement = Placement(
            partition, lambda project, name: partition_of(project, name, partitions) == partition, publisher.encode
        )
        stage = Stage(spec, placement, on_error=count_detector_error)
        return Announcing(stage, Notifier(self._destinations)) if spec is INCIDENTS else Detecting(stage)
