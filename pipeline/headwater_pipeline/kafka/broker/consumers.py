"""The consumers of intake and the sink."""

import logging

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from headwater_pipeline.kafka.broker.config import SESSION_SECONDS, KafkaConfig
from headwater_pipeline.kafka.broker.rights import explain

log = logging.getLogger(__name__)


def report_error(reader: str, message: Message, error: KafkaError) -> None:
    """Raises KafkaException if the consumer has failed for good."""
    if error.fatal():
        raise KafkaException(error)
    log.warning("%s: %s", reader, explain(error, "Read", message.topic() or "that it reads"))


def group_consumer(config: KafkaConfig, group: str, **overrides: object) -> Consumer:
    """A consumer that starts at the earliest offset, and commits only when told to."""
    return Consumer(
        config.client(
            group_id=config.name(group),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            fetch_queue_backoff_ms=50,
            # Up to `fetch_wait_max_ms`, the broker gathers this much for one answer.
            fetch_min_bytes=256 * 1024,
            queued_max_messages_kbytes=16 * 1024,
            **overrides,
        )
    )
