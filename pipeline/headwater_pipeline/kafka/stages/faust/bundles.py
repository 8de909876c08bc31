"""Pass many small records through Faust as one. It starts four tasks for each, which a storm of findings would feel."""

from dataclasses import replace
from typing import Any

import faust
from aiokafka import ConsumerRecord

# Nothing else runs while a bundle is applied.
_BUNDLE_RECORDS = 128


class Bundle(bytes):
    """Stands for the value of the last of its records."""

    records: list[ConsumerRecord]


def bundle_records(app: faust.App, topic: str) -> None:
    """Call this before Faust starts."""
    consumer: Any = app.consumer
    fetch = consumer._getmany

    async def fetch_bundled(*args: Any, **options: Any) -> dict[Any, list[ConsumerRecord]]:
        fetched = await fetch(*args, **options)
        return {place: bundled(records) if place.topic == topic else records for place, records in fetched.items()}

    consumer._getmany = fetch_bundled


def bundled(records: list[ConsumerRecord]) -> list[ConsumerRecord]:
    carriers = []
    for start in range(0, len(records), _BUNDLE_RECORDS):
        bundle = Bundle()
        bundle.records = records[start : start + _BUNDLE_RECORDS]
        carriers.append(replace(bundle.records[-1], value=bundle))
    return carriers


def unbundled(message: Any) -> list[Any]:
    """Each has an offset, headers and a value."""
    return message.value.records if isinstance(message.value, Bundle) else [message]
