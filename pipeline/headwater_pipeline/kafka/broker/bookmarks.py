"""A consumer group's place in each partition: true across a topic's deletion, and honest about what was never read."""

import logging
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from headwater_pipeline.kafka.broker.offsets import Place
from headwater_pipeline.kafka.broker.topics import Topic
from headwater_pipeline.metrics.pipeline import RECORDS_LOST

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5


def note_lost(stage: str, place: str, count: int) -> None:
    RECORDS_LOST.labels(stage).inc(count)
    log.error("Kafka deleted %d records of %s before they were read. Its retention must outlast outages.", count, place)


class Bookmarks:
    """`stages` has, for each topic that is read, the name of its reader in metrics."""

    def __init__(self, consumer: Consumer, stages: dict[Topic, str]) -> None:
        self._consumer = consumer
        self._incarnations = {topic.name: topic.incarnation for topic in stages}
        self._stages = {topic.name: stage for topic, stage in stages.items()}
        self._expected: dict[Place, int] = {}
        self._has_read: set[Place] = set()

    def resume(self, partitions: list[TopicPartition]) -> None:
        """Call it when partitions are assigned. An offset in an earlier topic of the same name means nothing."""
        self._expected, self._has_read = {}, set()
        with suppress(KafkaException):
            starts = []
            for each in self._consumer.committed(partitions, _TIMEOUT_SECONDS) if partitions else ():
                if each.metadata and each.metadata != self._incarnations[each.topic]:
                    starts.append(TopicPartition(each.topic, each.partition, OFFSET_BEGINNING))
                    continue
                starts.append(TopicPartition(each.topic, each.partition))
                if each.offset >= 0:
                    self._expected[each.topic, each.partition] = each.offset
            self._consumer.assign(starts)

    def read(self, place: Place, first: int, following: int) -> bool:
        """Records from `first` up to `following` have come. True if some before them were deleted unread."""
        expected, self._expected[place] = self._expected.get(place, first), following
        # A transaction's marker leaves a gap of one, which is not worth a question to the broker each time.
        has_gap = first - expected > (place in self._has_read)
        self._has_read.add(place)
        if has_gap and (lost := min(first, self._beginning(place)) - expected) > 0:
            note_lost(self._stages[place[0]], f"{place[0]}:{place[1]}", lost)
            return True
        return False

    def to_commit(self, positions: dict[Place, int]) -> list[TopicPartition]:
        return [TopicPartition(*place, offset, self._incarnations[place[0]]) for place, offset in positions.items()]

    def _beginning(self, place: Place) -> int:
        try:
            bounds = self._consumer.get_watermark_offsets(TopicPartition(*place), _TIMEOUT_SECONDS)
        except KafkaException:
            return 0
        return bounds[0] if bounds else 0
