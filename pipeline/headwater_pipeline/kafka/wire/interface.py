"""What a format offers to those who write records."""

from collections.abc import Iterator
from typing import Any, Protocol

from confluent_kafka import Message

from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import Topic
from headwater_processors.processor import Output
from headwater_schemas.event import Event


class EventRouter(Protocol):
    """Sends each event to the partition that owns its agent, and to the one that owns its run."""

    def scan(
        self, source: str, partition: int, messages: list[Message], start: int, now: float, admission: Admission
    ) -> tuple[int, int, int]:
        """Take what records it can without the decoder.

        Returns the place of the first record that is left, the events before it, and those taken from it.
        """

    def add(self, source: str, stamp: int, event: Event) -> None: ...

    def send(self, clocks: dict[int, float], sources: int) -> None: ...


class Blocks(Protocol):
    """Gathers records of one kind into blocks of columns, for their table."""

    def add(self, record: Any) -> None: ...

    def take(self) -> list[bytes]: ...


class RecordFormat(Protocol):
    # What the envelope calls the records that `join` makes.
    name: str

    def event_router(self, outbox: Outbox, topics: dict[str, Topic]) -> EventRouter: ...

    def table_blocks(self) -> dict[type, Blocks]:
        """For the kinds of record that it stores as columns. The others go as JSON Lines."""

    def encode(self, item: Output) -> bytes:
        """One stage's output, for another stage."""

    def join(self, items: list[bytes]) -> Iterator[tuple[bytes, int]]:
        """Encoded items as records' values, each with its number of items."""
