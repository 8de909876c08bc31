"""Notice what an administrator does to the topics under a running process."""

import math
import time
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.topics import STAGE_TOPICS, Topic, incarnation_of

# Whoever deleted a topic gets this long to make it again with settings of their own.
MISSING_SECONDS = 15.0
_EVERY_SECONDS = 1.0
_TIMEOUT_SECONDS = 3.0


class TopicsChanged(Exception):
    """What this process knows of the topics is no longer true, so it has to connect anew."""


class TopicWatch:
    def __init__(self, config: KafkaConfig, topics: dict[str, Topic]) -> None:
        self._admin = AdminClient(config.client())
        self._topics = topics
        self._asked_at = -math.inf
        self._answers: dict[str, Future[Any]] = {}
        self._missing_since: dict[str, float] = {}
        # By whole name. They only grow.
        self.partitions = {topic.name: topic.partitions for topic in topics.values()}

    def poll(self) -> None:
        """Never blocks. Raises TopicsChanged."""
        now = time.monotonic()
        if self._answers and all(answer.done() for answer in self._answers.values()):
            answers, self._answers = self._answers, {}
            for name, topic in self._topics.items():
                self._compare(name, topic, answers[topic.name], now)
        if now - self._asked_at >= (2 * _TIMEOUT_SECONDS if self._answers else _EVERY_SECONDS):
            # Reports of lost connections would otherwise pile up.
            self._admin.poll(0)
            self._asked_at, names = now, TopicCollection(list(self.partitions))
            self._answers = self._admin.describe_topics(names, request_timeout=_TIMEOUT_SECONDS)

    def _compare(self, name: str, topic: Topic, answer: Future[Any], now: float) -> None:
        try:
            described = answer.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                self._missing_since.pop(name, None)
            elif now - self._missing_since.setdefault(name, now) > MISSING_SECONDS:
                raise TopicsChanged(f"The topic {topic.name} has been deleted") from None
            return
        self._missing_since.pop(name, None)
        if incarnation_of(described) != topic.incarnation:
            raise TopicsChanged(f"The topic {topic.name} has been deleted and made again")
        if name in STAGE_TOPICS and len(described.partitions) > topic.partitions:
            raise TopicsChanged(f"Partitions have been added to {topic.name}")
        self.partitions[topic.name] = max(self.partitions[topic.name], len(described.partitions))
