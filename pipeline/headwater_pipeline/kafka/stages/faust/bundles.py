"""Pass many small records through Faust as one. It starts four tasks for each, which costs more than most records."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import faust
from aiokafka import ConsumerRecord

# Faust bounds its queue by number, so a large record ends its bundle.
_BUNDLE_RECORDS, _BUNDLE_BYTES = 128, 128 * 1024


class Bundle(bytes):
    """Stands for the value of the last of its records."""

    records: list[ConsumerRecord]


def bundle_records(app: faust.App, topics: Container[str]) -> None:
    """Call this before Faust starts."""
    consumer: Any = app.consumer
    fetch = consumer._getmany

    async def fetch_bundled(*args: Any, **options: Any) -> dict[Any, list[ConsumerRecord]]:
        fetched = await fetch(*args, **options)
        return {place: bundled(records) if place.topic in topics else records for place, records in fetched.items()}

    consumer._getmany = fetch_bundled


def bundled(records: list[ConsumerRecord]) -> list[ConsumerRecord]:
    carriers, start, size = [], 0, 0
    for end, record in enumerate(records, 1):
        size += len(record.value or b"")
        if end == len(records) or end - start == _BUNDLE_RECORDS or size >= _BUNDLE_BYTES:
            bundle = Bundle()
            bundle.records, start, size = records[start:end], end, 0
            carriers.append(replace(record, value=bundle))
    return carriers


def unbundled(message: Any) -> list[Any]:
    """Each has an offset, headers and a value."""
    return message.value.records if isinstance(message.value, Bundle) else [message]
