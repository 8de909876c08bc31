"""Checks on Kafka. They change nothing there but for the test events."""

import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, Message, Producer, TopicCollection
from confluent_kafka.admin import AdminClient

from headwater_pipeline.doctor.verdict import Verdict, clock_verdict
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.offsets import Offsets
from headwater_pipeline.kafka.broker.rights import explain, missing_rights
from headwater_pipeline.kafka.broker.topic_settings import faults_of
from headwater_pipeline.kafka.broker.topics import (
    ALL_TOPICS,
    EVENTS,
    SOURCES,
    STAGE_TOPICS,
    KafkaSetupError,
    connect,
    read_settings,
)

_WAIT_SECONDS = 5
_TRANSACTION_SECONDS = 3
_SHORTEST_RETENTION_MS = 24 * 3600 * 1000


def check_broker(config: KafkaConfig) -> Iterator[Verdict]:
    try:
        admin, existing = connect(config, _WAIT_SECONDS)
    except KafkaSetupError as error:
        yield Verdict(
            "broker", "fail", f"{error}.", "Check --kafka, and the HEADWATER_KAFKA_* variables for the login."
        )
        return
    yield Verdict("broker", "ok", f"Kafka answers at {config.servers}.")
    counts = {name: existing[config.name(name)] for name in ALL_TOPICS if config.name(name) in existing}
    try:
        yield from _rights(admin, config)
        yield from list(_topics(admin, config, counts)) or [Verdict("topics", "ok", "Each has the settings it needs.")]
        yield from _open_transactions(config, counts)
        yield from _workers(admin, config)
    except (KafkaSetupError, KafkaException) as error:
        yield Verdict("topics", "fail", f"They cannot be examined: {error}.")


def send_through_broker(config: KafkaConfig, lines: bytes) -> Iterator[Verdict]:
    """As an agent would."""
    reports: list[tuple[KafkaError | None, Message, float]] = []
    producer, topic = Producer(config.client(message_timeout_ms=2000 * _WAIT_SECONDS)), config.name(EVENTS)
    producer.produce(topic, lines, on_delivery=lambda error, message: reports.append((error, message, time.time())))
    producer.flush()
    [(error, message, reported_at)] = reports
    if error:
        yield Verdict("test run", "fail", f"Kafka did not take it: {explain(error, 'Write', topic)}.")
    elif message.timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME:
        yield clock_verdict("the broker", message.timestamp()[1] / 1000 - reported_at)


def _rights(admin: AdminClient, config: KafkaConfig) -> Iterator[Verdict]:
    if missing := missing_rights(admin, config, map(config.name, ALL_TOPICS)):
        listed = "; ".join(map(str, missing[:6])) + (f"; and {len(missing) - 6} more" if len(missing) > 6 else "")
        yield Verdict("rights", "fail", f"This login lacks {listed}.", "`headwater topics` prints the ACLs to ask for.")
    else:
        yield Verdict("rights", "ok", "The broker reports none missing.")


def _topics(admin: AdminClient, config: KafkaConfig, counts: dict[str, int]) -> Iterator[Verdict]:
    if missing := [config.name(name) for name in ALL_TOPICS if name not in counts]:
        mend = "Check --topic-prefix. Start a worker, or give what `headwater topics` prints to an administrator."
        yield Verdict("topics", "fail", f"Missing, or hidden from this login: {', '.join(missing)}.", mend)
    if not counts:
        return
    if len(numbers := {counts[name] for name in STAGE_TOPICS if name in counts}) > 1:
        detail = f"The stages' topics must have one number of partitions, and have {sorted(numbers)}."
        yield Verdict("topics", "fail", detail, "Move to a new --topic-prefix.")
    for name, settings in read_settings(admin, config, counts).items():
        topic = config.name(name)
        for fault in faults_of(name, settings, name in SOURCES):
            detail = f"{topic} has {fault.setting}={settings[fault.setting]}, so {fault.why}."
            yield Verdict("topics", "fail" if fault.is_fatal else "warn", detail, f"Set it to {fault.wanted}.")
        if name in SOURCES and 0 <= int(settings.get("retention.ms", -1)) < _SHORTEST_RETENTION_MS:
            detail = f"{topic} keeps records for under a day, so a longer outage would lose events."
            yield Verdict("topics", "warn", detail, "Raise its retention.ms.")
    if len(admin.list_topics(timeout=_WAIT_SECONDS).brokers) > 1:
        answers = admin.describe_topics(TopicCollection([config.name(name) for name in counts]))
        if alone := [name for name, answer in answers.items() if len(answer.result().partitions[0].replicas) < 2]:
            detail = f"These have one replica, so they stop with their broker: {', '.join(alone)}."
            yield Verdict("topics", "warn", detail, "Raise their replication factor.")


def _open_transactions(config: KafkaConfig, counts: dict[str, int]) -> Iterator[Verdict]:
    places = [(config.name(name), number) for name in SOURCES for number in range(counts.get(name, 0))]
    if not places:
        return
    ends, committed = Offsets(config).ends(places) or {}, Offsets(config, "read_committed")
    deadline = time.monotonic() + _TRANSACTION_SECONDS
    while held := {place: at for place, at in (committed.ends(places) or {}).items() if at < ends.get(place, 0)}:
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    for (topic, number), offset in held.items():
        detail = f"A producer's transaction is open in {topic}:{number} at offset {offset}, which stops the clocks."
        yield Verdict("transactions", "fail", detail, "End that producer. `kafka-transactions.sh` can name it.")


def _workers(admin: AdminClient, config: KafkaConfig) -> Iterator[Verdict]:
    group: Any = admin.describe_consumer_groups([config.name("intake")])[config.name("intake")].result()
    if group.members:
        yield Verdict("workers", "ok", f"{len(group.members)} running.")
    else:
        yield Verdict("workers", "fail", "None is running, so nothing is watched.", "Start `headwater worker`.")
