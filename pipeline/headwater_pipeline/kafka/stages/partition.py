"""One partition of a stage on Kafka. Its outputs depend only on its checkpoint and the records after it."""

import logging
from typing import Any, Protocol

import msgspec

from headwater_pipeline.alerts.notifier import Notifier
from headwater_pipeline.engine.checkpoint_format import pack_checkpoint, unpack_checkpoint
from headwater_pipeline.engine.deduplication import Repeats, RepeatsState
from headwater_pipeline.engine.stage import Stage, StageState
from headwater_pipeline.engine.topology import NOTIFIER, StageSpec
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_pipeline.kafka.wire.envelope import Envelope
from headwater_pipeline.kafka.wire.formats import ItemReader
from headwater_pipeline.metrics.calls import count_calls
from headwater_pipeline.metrics.pipeline import REPEATS
from headwater_processors.paging import Announcement
from headwater_processors.processor import Output
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules

log = logging.getLogger(__name__)


class Work(Protocol):
    """What a partition does with its items."""

    spec: StageSpec
    notifier: Notifier | None

    def configure(self, document: dict[str, Any], since: float) -> list[Output]: ...

    def take(self, items: list[Any], clock: float, digests: bytes | None = None) -> list[Output]: ...

    def snapshot(self) -> bytes: ...

    def restore(self, snapshot: bytes) -> None: ...


class Detecting:
    notifier: Notifier | None = None

    def __init__(self, stage: Stage) -> None:
        self._stage, self._repeats = stage, Repeats()
        self.spec = stage.spec

    def configure(self, document: dict[str, Any], since: float) -> list[Output]:
        self._stage.configure(parse_rules(document), since)
        return self._stage.drain()

    def take(self, items: list[Any], clock: float, digests: bytes | None = None) -> list[Output]:
        fresh = self._repeats.first_seen(items, digests) if Event in self.spec.takes else items
        if len(fresh) < len(items):
            REPEATS.labels(self._stage.spec.name).inc(len(items) - len(fresh))
        self._stage.offer(fresh)
        return self._stage.advance(clock)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode((self._stage.snapshot(), self._repeats.state()))

    def restore(self, snapshot: bytes) -> None:
        stage, repeats = msgspec.msgpack.decode(snapshot, type=tuple[StageState, RepeatsState])
        self._stage.restore(stage)
        self._repeats = Repeats(repeats)


class Announcing(Detecting):
    """The incident stage. What has been delivered is in the same checkpoint as what has been decided."""

    def __init__(self, stage: Stage, notifier: Notifier) -> None:
        super().__init__(stage)
        self.notifier = self._notifier = notifier

    def configure(self, document: dict[str, Any], since: float) -> list[Output]:
        self._notifier.configure(parse_rules(document), since)
        return self._announce(super().configure(document, since))

    def take(self, items: list[Any], clock: float, digests: bytes | None = None) -> list[Output]:
        count_calls(items)
        return self._announce(super().take(items, clock))

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode((super().snapshot(), self._notifier.snapshot()))

    def restore(self, snapshot: bytes) -> None:
        stage, notifier = msgspec.msgpack.decode(snapshot, type=tuple[bytes, bytes])
        super().restore(stage)
        self._notifier.restore(notifier)

    def _announce(self, outputs: list[Output]) -> list[Output]:
        self._notifier.process([output for output in outputs if isinstance(output, Announcement)])
        return outputs


class Notifying:
    spec = NOTIFIER

    def __init__(self, notifier: Notifier) -> None:
        self.notifier: Notifier | None = notifier
        self._notifier = notifier

    def configure(self, document: dict[str, Any], since: float) -> list[Output]:
        self._notifier.configure(parse_rules(document), since)
        return []

    def take(self, items: list[Any], clock: float, digests: bytes | None = None) -> list[Output]:
        self._notifier.process(items)
        return []

    def snapshot(self) -> bytes:
        return self._notifier.snapshot()

    def restore(self, snapshot: bytes) -> None:
        self._notifier.restore(snapshot)


class Progress(msgspec.Struct):
    """All that a checkpoint holds. It keeps the rules, since a replay must use those of the first time."""

    rules: dict[str, Any]
    rules_since: float
    next_offset: int = 0
    # The highest stamp seen from each source, and each source partition's clock.
    marks: dict[str, int] = msgspec.field(default_factory=dict)
    clocks: dict[int, float] = msgspec.field(default_factory=dict)
    clock: float = 0.0
    last_stamp: int = 0
    work: bytes = b""
    # The incarnation of the topic that `next_offset` is in, and how many records its earlier ones had.
    incarnation: str = ""
    earlier_records: int = 0


class Partition:
    def __init__(self, name: str, work: Work, publisher: Publisher, progress: Progress) -> None:
        self.name, self.work, self.progress = name, work, progress
        self._publisher = publisher
        self._reader = ItemReader(work.spec)

    @classmethod
    def restored(cls, name: str, work: Work, publisher: Publisher, checkpoint: bytes) -> "Partition":
        """Call `configure` next. Raises SnapshotError."""
        progress = unpack_checkpoint(checkpoint, Progress)
        work.restore(progress.work)
        progress.work, publisher.last_stamp = b"", progress.last_stamp
        return cls(name, work, publisher, progress)

    def configure(self) -> None:
        """Put the rules in `progress` to use. They must be in a checkpoint first."""
        outputs = self.work.configure(self.progress.rules, self.progress.rules_since)
        self._publisher.publish(outputs, self.progress.next_offset)

    def apply(self, offset: int, envelope: Envelope | None, value: bytes) -> list[Output]:
        """Process the next record, and send its outputs. Returns those that did not go early to `Publisher.encode`."""
        progress = self.progress
        progress.next_offset = offset + 1
        if envelope is None:
            log.warning("Skipped a record for the %s stage that Headwater did not write, at %d", self.name, offset)
            return []
        before = progress.clock
        for source, clock in envelope.clocks.items():
            progress.clocks[source] = max(clock, progress.clocks.get(source, 0))
        if envelope.clocks:
            progress.clock = max(before, min(progress.clocks.get(source, 0) for source in range(envelope.sources)))
        items, digests = self._reader.unseen(envelope, value, progress.marks)
        outputs = self.work.take(items, progress.clock, digests)
        self._publisher.publish(outputs, offset)
        self._publisher.pass_on(before, progress.clock)
        return outputs

    def checkpoint(self) -> bytes:
        self._publisher.flush()
        stamp = self._publisher.last_stamp
        return pack_checkpoint(msgspec.structs.replace(self.progress, last_stamp=stamp, work=self.work.snapshot()))
