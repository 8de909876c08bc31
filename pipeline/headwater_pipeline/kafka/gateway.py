"""`serve --kafka`: input goes to the topics, and the sink fills the store."""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.outbox import DeliveryError, Outbox
from headwater_pipeline.kafka.broker.topic_watch import MISSING_SECONDS, TopicsChanged, TopicWatch
from headwater_pipeline.kafka.broker.topics import KafkaSetupError, Topic, ensure_topics
from headwater_pipeline.kafka.sink import Sink
from headwater_pipeline.kafka.wire.envelope import partition_of
from headwater_pipeline.kafka.wire.producers import send_events, send_records, send_spans
from headwater_pipeline.store import Store
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.record import Record
from headwater_schemas.span import Span

log = logging.getLogger(__name__)

_ACKNOWLEDGE_SECONDS = 8
_RECONNECT_SECONDS = 3
_AWAY = "Kafka has not acknowledged recent input"


class KafkaGateway:
    """Building it creates the missing topics, which blocks. Raises KafkaSetupError."""

    def __init__(self, config: KafkaConfig, store: Store, sink_group: str) -> None:
        self._config, self._store, self._sink_group = config, store, sink_group
        # Why input is not taken until we have connected anew.
        self._refusal: str | None = None
        self._connect(ensure_topics(config))

    async def run(self) -> None:
        """Connects anew when the topics change or a record is refused. Input gets 503 meanwhile."""
        while True:
            stop = threading.Event()
            sink = Sink(self._config, self._topics, self._store, self._sink_group)
            sinking = asyncio.create_task(asyncio.to_thread(sink.run, stop))
            try:
                self._refusal = await self._watch_until_trouble(sinking)
            finally:
                stop.set()
            await sinking
            await self._reconnect()

    async def close(self) -> None:
        self._outbox.close(1)

    async def events(self, events: list[Event], rejected: Sequence[BadInput] = ()) -> None:
        async with self._acknowledged():
            if events:
                # A sender's requests usually begin with the same run or agent, and so keep their order.
                spread = partition_of(events[0].project, events[0].run_id or events[0].agent, 2**32)
                send_events(self._outbox, self._topics, events, spread)
            send_records(self._outbox, self._topics, set_aside(rejected, "events", secrets.token_hex(8), time.time()))

    async def spans(self, spans: list[Span], rejected: Sequence[BadInput] = ()) -> None:
        async with self._acknowledged():
            send_spans(self._outbox, self._topics, spans)
            send_records(self._outbox, self._topics, set_aside(rejected, "traces", secrets.token_hex(8), time.time()))

    async def records(self, records: Sequence[Record]) -> None:
        async with self._acknowledged():
            send_records(self._outbox, self._topics, records)

    async def settle(self) -> None:
        """Only the workers know how far they have got."""

    def problem(self) -> str | None:
        return self._refusal or (None if self._overdue is None else _AWAY)

    def _connect(self, topics: dict[str, Topic]) -> None:
        self._topics, self._outbox, self._watch = topics, Outbox(self._config), TopicWatch(self._config, topics)
        self._refusal = None
        # Set while a write that timed out is still waiting. No more is queued behind it.
        self._overdue: int | None = None

    async def _reconnect(self) -> None:
        await asyncio.to_thread(self._outbox.close, 1)
        while self._refusal:
            log.warning("%s. Connecting to Kafka again", self._refusal)
            try:
                self._connect(await asyncio.to_thread(ensure_topics, self._config, _RECONNECT_SECONDS))
            except KafkaSetupError as error:
                self._refusal = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS)

    @asynccontextmanager
    async def _acknowledged(self) -> AsyncIterator[None]:
        if problem := self.problem():
            raise Unavailable(problem)
        outbox = self._outbox
        try:
            yield
            await asyncio.wait_for(outbox.delivered(), _ACKNOWLEDGE_SECONDS)
        except TimeoutError:
            if outbox is self._outbox:
                self._overdue = outbox.mark()
            raise Unavailable(_AWAY) from None
        except DeliveryError as error:
            raise Unavailable(str(error)) from None

    async def _watch_until_trouble(self, sinking: asyncio.Task[None]) -> str:
        refused_at = None
        while not sinking.done():
            try:
                self._watch.poll()
                if self._outbox.is_delivered(self._overdue or 0):
                    self._overdue = None
            except TopicsChanged as change:
                return str(change)
            except DeliveryError as error:
                # The cause may be a topic that someone is just making again.
                self._refusal, refused_at = str(error), refused_at or time.monotonic()
                if time.monotonic() - refused_at > MISSING_SECONDS:
                    return self._refusal
            await asyncio.sleep(0.25)
        return "The sink has stopped"
