"""Ask the broker where partitions begin and end."""

from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from headwater_pipeline.kafka.broker.config import KafkaConfig

Place = tuple[str, int]

_TIMEOUT_SECONDS = 2


class Offsets:
    """Each call blocks for a few seconds at most, and gives None if the broker did not answer in full."""

    def __init__(self, config: KafkaConfig, isolation: str = "read_uncommitted") -> None:
        # It never joins its group. The admin client's `list_offsets` can hang for good when a broker restarts.
        settings = config.client(group_id=config.name("intake"), enable_auto_commit=False)
        # Records behind an open transaction cannot be read yet, but they are there, so the end lies after them.
        self._client = Consumer(settings | {"isolation.level": isolation})

    def beginnings(self, places: list[Place]) -> dict[Place, int] | None:
        return self._ask(places, OFFSET_BEGINNING)

    def ends(self, places: list[Place]) -> dict[Place, int] | None:
        return self._ask(places, OFFSET_END)

    def _ask(self, places: list[Place], which: int) -> dict[Place, int] | None:
        try:
            answers = self._client.offsets_for_times(
                [TopicPartition(*place, which) for place in places], _TIMEOUT_SECONDS
            )
            if not any(each.error or each.offset < 0 for each in answers):
                return {(each.topic, each.partition): each.offset for each in answers}
        except KafkaException:
            pass
        finally:
            # Reports of lost connections would otherwise pile up.
            self._client.consume(100, 0)
        # A client that reads nothing would not otherwise hear of new partitions or leaders.
        with suppress(KafkaException):
            for topic in {topic for topic, _ in places}:
                self._client.list_topics(topic, _TIMEOUT_SECONDS)
        return None
