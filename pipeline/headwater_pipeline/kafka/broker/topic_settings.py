"""The settings that each topic needs, those that only help, and what is wrong with a topic that someone else made."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from headwater_pipeline.kafka.broker.config import MAX_RECORD_BYTES, SMALLEST_RECORD_LIMIT

MAX_BYTES, POLICY, TIMESTAMPS = "max.message.bytes", "cleanup.policy", "message.timestamp.type"
# Old checkpoints are garbage that recovery would have to read, so they are compacted away soon.
_CHANGELOG_TUNING = {
    # The least that Confluent Cloud allows.
    "segment.bytes": str(50 * 1024 * 1024),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.1",
    "delete.retention.ms": "600000",
}


class Fault(NamedTuple):
    setting: str
    wanted: str
    why: str
    # Whether Headwater changes it unasked. It never makes a change that could delete records.
    is_ours_to_mend: bool = True
    is_fatal: bool = True


def is_changelog(topic: str) -> bool:
    return topic.endswith("-changelog")


def needed_settings(topic: str) -> dict[str, str]:
    return {TIMESTAMPS: "LogAppendTime", POLICY: "compact" if is_changelog(topic) else "delete"}


def settings_to_try(topic: str) -> list[dict[str, str]]:
    """The best first. Managed brokers refuse some settings, and each refuses others."""
    roomy = needed_settings(topic) | {MAX_BYTES: str(MAX_RECORD_BYTES)}
    return [roomy | (_CHANGELOG_TUNING if is_changelog(topic) else {}), roomy, needed_settings(topic)]


def faults_of(topic: str, settings: Mapping[str, str], is_source: bool) -> Iterator[Fault]:
    """A setting that the broker does not show is taken to be right."""
    needed = needed_settings(topic)
    settings = needed | dict(settings)
    if is_source and settings[TIMESTAMPS] != needed[TIMESTAMPS]:
        yield Fault(TIMESTAMPS, needed[TIMESTAMPS], "a producer's wrong clock would move the detectors' own")
    if is_changelog(topic) and "compact" not in settings[POLICY]:
        yield Fault(
            POLICY, "compact", "every checkpoint would be kept and read again, until retention deletes the last"
        )
    elif is_changelog(topic) and "delete" in settings[POLICY]:
        yield Fault(POLICY, "compact", "retention could delete the last checkpoint", is_fatal=False)
    elif not is_changelog(topic) and "compact" in settings[POLICY]:
        yield Fault(POLICY, "delete", "compaction would lose records", is_ours_to_mend=False, is_fatal=not is_source)
    if int(settings.get(MAX_BYTES, MAX_RECORD_BYTES)) < SMALLEST_RECORD_LIMIT:
        yield Fault(MAX_BYTES, str(SMALLEST_RECORD_LIMIT), "Headwater's records would not fit")
