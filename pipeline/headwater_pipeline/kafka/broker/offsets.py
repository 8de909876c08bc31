"""Ask the broker where partitions begin and end."""

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException, TopicPartition

from headwater_pipeline.kafka.broker.config import KafkaConfig

Place = tuple[str, int]

_TIMEOUT_SECONDS = 2


class Offsets:
    """Each call blocks for 2 s at most, and gives None if the broker did not answer in full."""

    def __init__(self, config: KafkaConfig) -> None:
        # It never joins its group. The admin client's `list_offsets` can hang for good when a broker restarts.
        self._client = Consumer(config.client(group_id=config.name("intake"), enable_auto_commit=False))

    def beginnings(self, places: list[Place]) -> dict[Place, int] | None:
        return self._ask(places, OFFSET_BEGINNING)

    def ends(self, places: list[Place]) -> dict[Place, int] | None:
        return self._ask(places, OFFSET_END)

    def _ask(self, places: list[Place], which: int) -> dict[Place, int] | None:
        try:
            answers = self._client.offsets_for_times(
                [TopicPartition(*place, which) for place in places], _TIMEOUT_SECONDS
            )
        except KafkaException:
            return None
        finally:
            # Reports of lost connections would otherwise pile up.
            self._client.consume(100, 0)
        if any(each.error or each.offset < 0 for each in answers):
            return None
        return {(each.topic, each.partition): each.offset for each in answers}
