"""Finish the lines that the quick decoder of `log` has read."""

from datetime import UTC
from functools import lru_cache
from typing import Any

from headwater_schemas.event import Event
from headwater_schemas.normalizing import check_event
from headwater_schemas.times import LATEST, from_epoch


def settled(lines: list[Any]) -> list[Event]:
    """Give each value the form that the general decoder gives it. Raises ValueError where that takes more."""
    for line in lines:
        ts = line.ts
        if type(ts) is float:
            line.ts = ts = from_epoch(ts)
        else:
            line.ts = ts = (ts if ts.tzinfo is not None else ts.replace(tzinfo=UTC)).timestamp()
        if ts < 0.0 or ts >= LATEST:
            raise ValueError("ts is out of range")
        if line.id is not None and type(line.id) is int:
            line.id = str(line.id)
        if line.error_class is not None:
            line.error_class = _error_class(line.error_class)
    return lines


@lru_cache(maxsize=256)
def _error_class(written: str) -> str | None:
    event = Event(ts=0, agent="any", type="error", error_class=written)
    check_event(event)
    return event.error_class
