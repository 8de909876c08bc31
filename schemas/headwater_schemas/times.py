"""Times are epoch seconds, as floats with whole microseconds, everywhere inside Headwater."""

import re
from datetime import UTC, datetime
from functools import lru_cache

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
# Anything smaller is more likely a counter or a packed date than a time before March 1973.
SMALLEST_EPOCH = 1e8
_DIGITS = re.compile(r"\d{1,20}(\.\d+)?", re.ASCII)
_ZONE_NAME = re.compile(r"\s*(UTC|GMT)$")


def parse_time(value: object) -> float:
    """Read ISO 8601 (UTC without a zone) or an epoch in s, ms, µs or ns. Raises ValueError."""
    if isinstance(value, str):
        text = value.strip()
        return from_epoch(float(text)) if _DIGITS.fullmatch(text) else _from_iso(text)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return from_epoch(value)
    raise ValueError("a time must be ISO 8601 text or an epoch number")


def from_epoch(number: float) -> float:
    """Tell the unit from the size. Raises ValueError outside the years 1973 to 2199."""
    for per_second in (1, 1e3, 1e6, 1e9):
        if SMALLEST_EPOCH * per_second <= number < LATEST * per_second:
            return round(number / per_second * 1e6) / 1e6
    raise ValueError(f"{number!s:.40} is not an epoch time in seconds, milliseconds, microseconds or nanoseconds")


def _from_iso(text: str) -> float:
    try:
        moment = datetime.fromisoformat(_ZONE_NAME.sub("Z", text.upper()))
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a possible ISO 8601 time, such as 2027-02-10T12:00:00Z") from None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < LATEST:
        raise ValueError(f"{text!r:.60} is outside the years 1970 to 2199")
    return seconds


@lru_cache(maxsize=64)
def iso(seconds: float) -> str:
    """ISO 8601 in UTC with milliseconds, which sorts as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
