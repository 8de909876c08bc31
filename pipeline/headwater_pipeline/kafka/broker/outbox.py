"""A producer that knows when everything sent so far has been delivered."""

import asyncio
import logging
import threading
import time
from collections import deque
from functools import partial
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, Message, Producer

from headwater_pipeline.kafka.broker.config import MAX_RECORD_BYTES, SMALLEST_RECORD_LIMIT, KafkaConfig
from headwater_pipeline.kafka.broker.rights import explain

log = logging.getLogger(__name__)

# Clocks that agree this closely are taken as the same: the estimate is no finer.
_NEGLIGIBLE_SKEW = 1.0
_GONE = (KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_OR_PART)


class DeliveryError(Exception):
    """A record could not be written, so nothing after it may be acknowledged."""


class TopicGone(DeliveryError):
    """Its topic or partition no longer exists."""


class Outbox:
    """Keeps order in each partition, and retries for as long as the broker is away. Safe from any thread."""

    def __init__(self, config: KafkaConfig) -> None:
        self._producer = Producer(
            config.client(
                enable_idempotence=True,
                compression_type="lz4",
                linger_ms=2,
                message_timeout_ms=0,
                message_max_bytes=MAX_RECORD_BYTES,
                # A topic's limit is on a whole batch.
                batch_size=SMALLEST_RECORD_LIMIT * 9 // 10,
                queue_buffering_max_kbytes=256 * 1024,
            )
        )
        self._lock = threading.Lock()
        self._sent = 0
        # Records in flight, oldest first.
        self._waiting: dict[int, None] = {}
        self._failure: tuple[str, KafkaError] | None = None
        self._skews: deque[float] = deque([0.0], maxlen=64)

    def send(self, topic: str, partition: int, value: bytes | None, **record: Any) -> None:
        """Blocks only while the queue is full. Raises DeliveryError if an earlier record failed."""
        with self._lock:
            self._sent += 1
            self._waiting[self._sent] = None
            report = partial(self._reported, self._sent)
        while True:
            try:
                self._producer.produce(topic, value, partition=partition, on_delivery=report, **record)
                return
            except BufferError:
                self.poll(0.1)
            except KafkaException as error:
                self._failure = topic, error.args[0]
                self.poll()

    def mark(self) -> int:
        """Stands for everything sent so far."""
        return self._sent

    def is_delivered(self, mark: int) -> bool:
        """Raises DeliveryError."""
        self.poll()
        with self._lock:
            return next(iter(self._waiting), mark + 1) > mark

    async def delivered(self) -> None:
        """Wait for everything sent so far. Raises DeliveryError."""
        mark, pause = self.mark(), 0.004
        while not self.is_delivered(mark):
            await asyncio.sleep(pause)
            pause = min(0.1, pause * 1.5)

    def poll(self, timeout: float = 0) -> None:
        self._producer.poll(timeout)
        if self._failure:
            topic, error = self._failure
            kind = TopicGone if error.code() in _GONE else DeliveryError
            raise kind(f"Kafka refused a record for {topic}: {explain(error, 'Write', topic)}")

    def broker_time(self) -> float:
        """Now, by the clock that stamps arrivals, as judged from the times of our own records."""
        # Each report is late by some amount, so the largest estimate is the closest.
        with self._lock:
            skew = max(self._skews)
        return time.time() + (skew if abs(skew) > _NEGLIGIBLE_SKEW else 0.0)

    def close(self, timeout: float = 5) -> None:
        self._producer.flush(timeout)
        self._producer.purge()
        self._producer.flush(0)

    def _reported(self, number: int, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failure = self._failure or (message.topic() or "", error)
            return
        kind, milliseconds = message.timestamp()
        with self._lock:
            del self._waiting[number]
            if kind == TIMESTAMP_LOG_APPEND_TIME:
                self._skews.append(milliseconds / 1000 - time.time())
