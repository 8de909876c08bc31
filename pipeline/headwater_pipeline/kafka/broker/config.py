"""Where Kafka is, and what Headwater's topics and groups are called there."""

from dataclasses import dataclass
from typing import Any

DEFAULT_PARTITIONS = 4
# Room for the largest rejected input after JSON escaping. Ordinary records are far smaller.
MAX_RECORD_BYTES = 8 * 1024 * 1024
# Every topic must allow this much, as Kafka's default does.
SMALLEST_RECORD_LIMIT = 1_000_000
# How long a killed worker's partitions wait for another worker.
SESSION_SECONDS = 10
_DEFAULTS = {
    "reconnect.backoff.max.ms": 2000,
    # Left to itself, librdkafka prints a line for every attempt to reconnect.
    "log_level": 0,
    # This is how soon a partition that was added is read.
    "topic.metadata.refresh.interval.ms": 5000,
    "metadata.max.age.ms": 900_000,
    # A topic that the broker made unasked would have the wrong settings.
    "allow.auto.create.topics": False,
}


@dataclass(frozen=True)
class KafkaConfig:
    servers: str
    prefix: str = "headwater"
    partitions: int = DEFAULT_PARTITIONS

    def name(self, suffix: str) -> str:
        return f"{self.prefix}.{suffix}"

    def client(self, **overrides: Any) -> dict[str, Any]:
        """librdkafka properties, with `_` for `.` in the names given here. HEADWATER_KAFKA_* variables win."""
        from headwater.kafka_settings import kafka_settings

        ours = _DEFAULTS | {name.replace("_", "."): value for name, value in overrides.items()}
        return ours | kafka_settings(self.servers)
