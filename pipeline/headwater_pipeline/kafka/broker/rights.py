"""The rights that Headwater needs on a broker with ACLs, and errors that name the one that is missing."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from headwater_pipeline.kafka.broker.config import KafkaConfig

# Read and Write each bring Describe with them.
ON_TOPICS = ("Read", "Write", "DescribeConfigs")
# Needed only if Headwater is to make and mend its own topics.
TO_MANAGE_TOPICS = ("Create", "AlterConfigs")
# A store in chDB has a group of its own, whose name begins with the last.
GROUPS = ("intake", "stages", "sink")
_ADVICE = "`headwater topics` lists the rights to ask for"
_TIMEOUT_SECONDS = 10


class Right(NamedTuple):
    operation: str
    kind: Literal["topic", "group"]
    resource: str

    def __str__(self) -> str:
        return f"{self.operation} on the {self.kind} {self.resource}"


def is_denied(error: KafkaError) -> bool:
    return error.name().endswith("AUTHORIZATION_FAILED")


def explain(error: KafkaError, operation: str, topic: str) -> str:
    """What the broker said when we tried `operation` on the topic."""
    if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        return f"this login lacks the right Read on Headwater's consumer groups; {_ADVICE}"
    if error.code() == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
        return f"this login lacks the right {operation} on the topic {topic}, or IdempotentWrite on the cluster"
    return lacking([Right(operation, "topic", topic)]) if is_denied(error) else str(error.str())


def lacking(rights: Iterable[Right]) -> str:
    return f"this login lacks the right {', and '.join(map(str, rights))}; {_ADVICE}"


def missing_rights(admin: AdminClient, config: KafkaConfig, topics: Iterable[str]) -> list[Right]:
    """As far as the broker tells. `topics` are whole names."""
    options = {"include_authorized_operations": True, "request_timeout": _TIMEOUT_SECONDS}
    of_topics = admin.describe_topics(TopicCollection(list(topics)), **options)
    of_groups = admin.describe_consumer_groups([config.name(group) for group in GROUPS], **options)
    return [
        *(Right(each, "topic", name) for name, answer in of_topics.items() for each in _not_granted(answer, ON_TOPICS)),
        *(Right(each, "group", name) for name, answer in of_groups.items() for each in _not_granted(answer, ["Read"])),
    ]


def _not_granted(answer: Future[Any], needed: Iterable[str]) -> list[str]:
    try:
        granted = {each.name.replace("_", "") for each in answer.result().authorized_operations or ()}
    except KafkaException as error:
        return list(needed) if is_denied(error.args[0]) else []
    return [each for each in needed if granted and "ALL" not in granted and each.upper() not in granted]
