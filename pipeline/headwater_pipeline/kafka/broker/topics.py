"""Create the topics that are missing, and make sure of the settings that correctness needs."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.cimpl import NewTopic

from headwater_pipeline.engine.topology import AGENTS, DRIFT, NOTIFIER, RUNS, STAGES, TRACES
from headwater_pipeline.kafka.broker.config import MAX_RECORD_BYTES, SMALLEST_RECORD_LIMIT, KafkaConfig
from headwater_pipeline.kafka.broker.rights import explain, is_denied
from headwater_pipeline.kafka.broker.topic_settings import MAX_BYTES, Fault, faults_of, settings_to_try

log = logging.getLogger(__name__)

EVENTS, SPANS = "events", "spans"
BY_AGENT, BY_RUN, BY_PROJECT, BY_TRACE = AGENTS.topic, RUNS.topic, DRIFT.topic, TRACES.topic
FINDINGS, RESULTS, REJECTED = NOTIFIER.topic, "results", "rejected"
# Each Faust stage, and the topic that it reads.
STAGE_INPUTS = {spec.name: spec.topic for spec in (*STAGES, NOTIFIER)}
SOURCES = (EVENTS, SPANS)

CONNECT_SECONDS = 30
# For a record's headers and its batch's own fields.
_RECORD_OVERHEAD = 16 * 1024
_REFUSED_SETTING = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)


class KafkaSetupError(Exception):
    """The broker cannot be used as it is. The message says what to do."""


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    # Differs if the topic is deleted and made again, when its offsets start over.
    incarnation: str
    # The largest value that a record may have.
    room: int = MAX_RECORD_BYTES - _RECORD_OVERHEAD


def changelog(stage: str) -> str:
    return f"{stage}-changelog"


# A key's state lives in its partition, so all of these have the same number.
STAGE_TOPICS = (*STAGE_INPUTS.values(), *map(changelog, STAGE_INPUTS))
ALL_TOPICS = (*SOURCES, *STAGE_TOPICS, RESULTS, REJECTED)


def ensure_topics(config: KafkaConfig, wait: float = CONNECT_SECONDS) -> dict[str, Topic]:
    """Every topic, by its name without the prefix. Waits that many seconds for a broker. Raises KafkaSetupError."""
    try:
        admin, existing = connect(config, wait)
        _create_missing(admin, config, existing)
        described, settings = _describe(admin, config), read_settings(admin, config, ALL_TOPICS)
        topics = {name: _checked(admin, name, described[name], settings.get(name)) for name in ALL_TOPICS}
    except KafkaException as error:
        raise KafkaSetupError(f"Kafka at {config.servers} refused: {error.args[0].str()}") from None
    if len({topics[name].partitions for name in STAGE_TOPICS}) > 1:
        counts = ", ".join(f"{topics[name].name} {topics[name].partitions}" for name in STAGE_TOPICS)
        raise KafkaSetupError(f"these topics must have the same number of partitions: {counts}")
    return topics


def connect(config: KafkaConfig, wait: float) -> tuple[AdminClient, dict[str, int]]:
    """A client, and the partitions of each topic that it can see. Raises KafkaSetupError."""
    complaints: list[KafkaError] = []
    settings: dict[str, Any] = config.client() | {"error_cb": complaints.append}
    try:
        admin = AdminClient(settings)
    except KafkaException as error:
        raise KafkaSetupError(f"a HEADWATER_KAFKA_* variable cannot be used: {error.args[0].str()}") from None
    deadline = time.monotonic() + wait
    while True:
        try:
            return admin, {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=3).topics.items()}
        except KafkaException as error:
            admin.poll(0)
            specific = [each for each in complaints if each.code() != KafkaError._ALL_BROKERS_DOWN] or [error.args[0]]
            if time.monotonic() > deadline or specific[-1].code() == KafkaError._AUTHENTICATION:
                raise KafkaSetupError(f"cannot reach Kafka at {config.servers}: {specific[-1].str()}") from None


def incarnation_of(described: Any) -> str:
    return str(described.topic_id)[:8]


def read_settings(admin: AdminClient, config: KafkaConfig, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """A topic is left out if the broker does not show its settings."""
    resources = {name: ConfigResource("topic", config.name(name)) for name in names}
    answers, found = admin.describe_configs(list(resources.values())), {}
    for name, resource in resources.items():
        try:
            entries = answers[resource].result()
        except KafkaException as error:
            # One that was just made may not be known to this broker yet.
            if not (is_denied(error.args[0]) or error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART):
                raise
            if is_denied(error.args[0]):
                why = explain(error.args[0], "DescribeConfigs", config.name(name))
                if name in SOURCES:
                    raise KafkaSetupError(why) from None
                log.warning("A topic's settings cannot be checked: %s", why)
        else:
            found[name] = {setting: entry.value for setting, entry in entries.items() if entry.value is not None}
    return found


def _create_missing(admin: AdminClient, config: KafkaConfig, existing: dict[str, int]) -> None:
    # Stage topics that exist decide the count for the rest.
    counts = (existing[config.name(name)] for name in STAGE_TOPICS if config.name(name) in existing)
    partitions = next(counts, config.partitions)
    untried = {config.name(name): settings_to_try(name) for name in ALL_TOPICS if config.name(name) not in existing}
    while untried:
        wanted = [NewTopic(name, partitions, config=choices.pop(0)) for name, choices in untried.items()]
        for name, created in admin.create_topics(wanted).items():
            try:
                created.result()
            except KafkaException as error:
                if error.args[0].code() in _REFUSED_SETTING and untried[name]:
                    continue
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    why = explain(error.args[0], "Create", name)
                    raise KafkaSetupError(f"the topic {name} is missing or hidden, and cannot be made: {why}") from None
            del untried[name]


def _describe(admin: AdminClient, config: KafkaConfig) -> dict[str, Any]:
    """A topic that was just made takes a moment to be known to every broker."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        answers = admin.describe_topics(TopicCollection([config.name(name) for name in ALL_TOPICS]))
        try:
            return {name: answers[config.name(name)].result() for name in ALL_TOPICS}
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _checked(admin: AdminClient, name: str, described: Any, settings: dict[str, str] | None) -> Topic:
    """An administrator may have made it, or the broker, for a producer that came first."""
    settings = settings or {}
    for fault in faults_of(name, settings, name in SOURCES):
        if obstacle := _mend(admin, described.name, fault):
            problem = f"{described.name} needs {fault.setting}={fault.wanted}, or {fault.why}: {obstacle}"
            if fault.is_fatal:
                raise KafkaSetupError(problem)
            log.warning("%s", problem)
    limit = min(MAX_RECORD_BYTES, max(SMALLEST_RECORD_LIMIT, int(settings.get(MAX_BYTES, 0))))
    return Topic(described.name, len(described.partitions), incarnation_of(described), limit - _RECORD_OVERHEAD)


def _mend(admin: AdminClient, topic: str, fault: Fault) -> str | None:
    """What stood in the way, if anything."""
    if not fault.is_ours_to_mend:
        return "change it, or use another --topic-prefix"
    change = ConfigEntry(fault.setting, fault.wanted, incremental_operation=AlterConfigOpType.SET)
    altered = ConfigResource("topic", topic, incremental_configs=[change])
    try:
        admin.incremental_alter_configs([altered])[altered].result()
    except KafkaException as error:
        return explain(error.args[0], "AlterConfigs", topic)
    log.info("Set %s=%s on %s", fault.setting, fault.wanted, topic)
    return None if _comes_into_effect(admin, topic, fault) else "the broker took the change, but does not show it"


def _comes_into_effect(admin: AdminClient, topic: str, fault: Fault) -> bool:
    """The controller answers before the brokers have the change, and records written meanwhile get the old setting."""
    resource, deadline = ConfigResource("topic", topic), time.monotonic() + CONNECT_SECONDS
    while admin.describe_configs([resource])[resource].result()[fault.setting].value != fault.wanted:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
