"""Create the topics that are missing, and make sure of the settings that correctness needs."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.cimpl import NewTopic

from headwater_pipeline.engine.topology import AGENTS, DRIFT, NOTIFIER, RUNS, STAGES, TRACES
from headwater_pipeline.kafka.broker.config import MAX_RECORD_BYTES, KafkaConfig

log = logging.getLogger(__name__)

EVENTS, SPANS = "events", "spans"
BY_AGENT, BY_RUN, BY_PROJECT, BY_TRACE = AGENTS.topic, RUNS.topic, DRIFT.topic, TRACES.topic
FINDINGS, RESULTS, REJECTED = NOTIFIER.topic, "results", "rejected"
# Each Faust stage, and the topic that it reads.
STAGE_INPUTS = {spec.name: spec.topic for spec in (*STAGES, NOTIFIER)}

CONNECT_SECONDS = 30
_REQUIRED = {"message.timestamp.type": "LogAppendTime"}
# Old checkpoints are garbage that recovery would have to read, so they are compacted away soon.
_CHANGELOG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 * 1024 * 1024),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.1",
    "delete.retention.ms": "600000",
}


class KafkaSetupError(Exception):
    """The broker cannot be used as it is. The message says what to do."""


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    # Differs if the topic is deleted and made again, when its offsets start over.
    incarnation: str


def changelog(stage: str) -> str:
    return f"{stage}-changelog"


def ensure_topics(config: KafkaConfig, wait: float = CONNECT_SECONDS) -> dict[str, Topic]:
    """Every topic, by its name without the prefix. Waits that many seconds for a broker. Raises KafkaSetupError."""
    complaints: list[KafkaError] = []
    settings: dict[str, Any] = config.client() | {"error_cb": complaints.append}
    try:
        admin = AdminClient(settings)
        existing = _partition_counts(admin, config, complaints, wait)
        _create_missing(admin, config, existing)
        topics = _describe(admin, config)
        for name in (EVENTS, SPANS):
            if topics[name].name in existing:
                _require_settings(admin, topics[name].name)
    except KafkaException as error:
        raise KafkaSetupError(f"Kafka at {config.servers} refused: {error.args[0].str()}") from None
    if len({topics[name].partitions for name in _stage_topics()}) > 1:
        counts = ", ".join(f"{topics[name].name} {topics[name].partitions}" for name in _stage_topics())
        raise KafkaSetupError(f"these topics must have the same number of partitions: {counts}")
    return topics


def _stage_topics() -> list[str]:
    return [*STAGE_INPUTS.values(), *map(changelog, STAGE_INPUTS)]


def _all_topics() -> list[str]:
    return [*_stage_topics(), EVENTS, SPANS, RESULTS, REJECTED]


def _partition_counts(
    admin: AdminClient, config: KafkaConfig, complaints: list[KafkaError], wait: float
) -> dict[str, int]:
    deadline = time.monotonic() + wait
    while True:
        try:
            return {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=3).topics.items()}
        except KafkaException as error:
            admin.poll(0)
            specific = [each for each in complaints if each.code() != KafkaError._ALL_BROKERS_DOWN] or [error.args[0]]
            if time.monotonic() > deadline or specific[-1].code() == KafkaError._AUTHENTICATION:
                raise KafkaSetupError(f"cannot reach Kafka at {config.servers}: {specific[-1].str()}") from None


def _create_missing(admin: AdminClient, config: KafkaConfig, existing: dict[str, int]) -> None:
    # A key's state lives in its partition, so topics that exist decide the count for the rest.
    partitions = existing.get(config.name(BY_AGENT), config.partitions)
    settings = _REQUIRED | {"max.message.bytes": str(MAX_RECORD_BYTES)}
    missing = [
        NewTopic(config.name(name), partitions, config=settings | (_CHANGELOG if name.endswith("changelog") else {}))
        for name in _all_topics()
        if config.name(name) not in existing
    ]
    for created in admin.create_topics(missing).values() if missing else ():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise


def _describe(admin: AdminClient, config: KafkaConfig) -> dict[str, Topic]:
    """A topic that was just made takes a moment to be known to every broker."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        answers = admin.describe_topics(TopicCollection([config.name(name) for name in _all_topics()]))
        try:
            found = {name: answers[config.name(name)].result() for name in _all_topics()}
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
        else:
            return {
                name: Topic(each.name, len(each.partitions), str(each.topic_id)[:8]) for name, each in found.items()
            }


def _require_settings(admin: AdminClient, topic: str) -> None:
    """A producer that came first may have had the topic made with the broker's defaults."""
    resource = ConfigResource("topic", topic)
    current = admin.describe_configs([resource])[resource].result()
    for name, value in _REQUIRED.items():
        if current[name].value != value:
            log.info("Setting %s=%s on %s", name, value, topic)
            change = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            altered = ConfigResource("topic", topic, incremental_configs=[change])
            admin.incremental_alter_configs([altered])[altered].result()
