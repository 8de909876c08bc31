"""`serve --kafka`: input goes to the topics, and the sink fills the store."""

import asyncio
import secrets
import threading
import time
from collections.abc import Sequence

from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import ensure_topics
from headwater_pipeline.kafka.sink import Sink
from headwater_pipeline.kafka.wire.envelope import partition_of
from headwater_pipeline.kafka.wire.producers import send_events, send_records, send_spans
from headwater_pipeline.store import Store
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.record import Record
from headwater_schemas.span import Span

_ACKNOWLEDGE_SECONDS = 8
_AWAY = "Kafka has not acknowledged recent input"


class KafkaGateway:
    """Building it creates the missing topics, which blocks. Raises KafkaSetupError."""

    def __init__(self, config: KafkaConfig, store: Store, sink_group: str) -> None:
        self._topics = ensure_topics(config)
        self._outbox = Outbox(config)
        self._sink = Sink(config, self._topics, store, sink_group)
        self._stop = threading.Event()
        # Set while a write that timed out is still waiting. No more is queued behind it.
        self._overdue: int | None = None

    async def run(self) -> None:
        try:
            await asyncio.gather(asyncio.to_thread(self._sink.run, self._stop), self._watch())
        finally:
            self._stop.set()

    async def close(self) -> None:
        self._outbox.close(1)

    async def events(self, events: list[Event], rejected: Sequence[BadInput] = ()) -> None:
        self._refuse_if_away()
        if events:
            # A sender's requests usually begin with the same run or agent, and so keep their order.
            spread = partition_of(events[0].project, events[0].run_id or events[0].agent, 2**32)
            send_events(self._outbox, self._topics, events, spread)
        await self.records(set_aside(rejected, "events", secrets.token_hex(8), time.time()))

    async def spans(self, spans: list[Span], rejected: Sequence[BadInput] = ()) -> None:
        self._refuse_if_away()
        send_spans(self._outbox, self._topics, spans)
        await self.records(set_aside(rejected, "traces", secrets.token_hex(8), time.time()))

    async def records(self, records: Sequence[Record]) -> None:
        self._refuse_if_away()
        send_records(self._outbox, self._topics, records)
        try:
            await asyncio.wait_for(self._outbox.delivered(), _ACKNOWLEDGE_SECONDS)
        except TimeoutError:
            self._overdue = self._outbox.mark()
            raise Unavailable(_AWAY) from None

    async def settle(self) -> None:
        """Only the workers know how far they have got."""

    def problem(self) -> str | None:
        return None if self._overdue is None else _AWAY

    def _refuse_if_away(self) -> None:
        if self._overdue is not None:
            raise Unavailable(_AWAY)

    async def _watch(self) -> None:
        while True:
            if self._outbox.is_delivered(self._overdue or 0):
                self._overdue = None
            await asyncio.sleep(0.25)
