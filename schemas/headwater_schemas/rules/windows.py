"""Working hours: when a rule applies, in its own time zone."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

DAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DAY_MINUTES = 24 * 60
WHOLE_DAY = (0, DAY_MINUTES)
EVERY_DAY = frozenset(range(7))
_HOURS = re.compile(r"(\d{1,2}):([0-5]\d)\s*[-\u2013]\s*(\d{1,2}):([0-5]\d)", re.ASCII)


class Window(NamedTuple):
    # Minutes after the midnight of the day that it opens, so an overnight window ends past DAY_MINUTES.
    start: int
    end: int
    weekdays: frozenset[int]
    zone: tzinfo
    text: str

    @property
    def seconds(self) -> int:
        """Its length on a day when the clocks do not change."""
        return (self.end - self.start) * 60

    def occurrences(self, now: float) -> Iterator[tuple[float, float]]:
        """The [start, end) of each one that has not ended at `now`, for a week ahead."""
        today = _local_date(now, self.zone)
        for offset in range(-1, 8):
            day = today + timedelta(days=offset)
            if day.weekday() in self.weekdays and (end := _instant(day, self.end, self.zone)) > now:
                yield _instant(day, self.start, self.zone), end


def local_day(now: float, zone: tzinfo) -> tuple[float, float]:
    """The midnights before and after `now`."""
    today = _local_date(now, zone)
    return _instant(today, 0, zone), _instant(today, DAY_MINUTES, zone)


def local_month(now: float, zone: tzinfo) -> tuple[float, float]:
    """The midnights that begin the month of `now`, and the next."""
    first = _local_date(now, zone).replace(day=1)
    return _instant(first, 0, zone), _instant((first + timedelta(days=31)).replace(day=1), 0, zone)


def _local_date(now: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(now, zone).date()


def _instant(day: date, minutes: int, zone: tzinfo) -> float:
    # With fold 0, a skipped local time moves forward by the gap and a repeated one is its first occurrence.
    return (datetime.combine(day, time(), zone) + timedelta(minutes=minutes)).timestamp()


def read_zone(value: object) -> tzinfo:
    """An IANA name, in any letter case."""
    if isinstance(value, str):
        name = value.strip()
        if name.upper() == "UTC":
            return UTC
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            if known := _zone_names().get(name.lower()):
                return ZoneInfo(known)
    raise ValueError(f"{value!r:.40} is not a time zone: use an IANA name, such as 'Europe/Paris'")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def read_hours(value: object) -> tuple[int, int]:
    match = _HOURS.fullmatch(value.strip()) if isinstance(value, str) else None
    if match is None:
        raise ValueError(f"{value!r:.40} is not a range of hours, such as '09:00-17:00'")
    start, end = int(match[1]) * 60 + int(match[2]), int(match[3]) * 60 + int(match[4])
    if start >= DAY_MINUTES or end > DAY_MINUTES:
        raise ValueError(f"{value!r:.40} must start by 23:59 and end by 24:00")
    if start == end:
        raise ValueError(f"{value!r:.40} starts where it ends: for the whole day, leave it out")
    return start, end if end > start else end + DAY_MINUTES


def read_days(value: object) -> frozenset[int]:
    entries: list[Any] = value if isinstance(value, list) else [value]
    if not entries or not all(isinstance(entry, str) for entry in entries):
        raise ValueError(f"must be days, such as 'mon-fri' or ['sat', 'sun'], not {value!r:.40}")
    return frozenset(day for part in ",".join(entries).split(",") for day in _day_range(part))


def _day_range(text: str) -> list[int]:
    names = [name.strip() for name in re.split("[-\u2013]", text.lower())]
    if len(names) > 2 or any(name not in DAY_NAMES for name in names):
        raise ValueError(f"{text.strip()!r:.40} is not a day or a range of days: use {', '.join(DAY_NAMES)}")
    first, last = DAY_NAMES.index(names[0]), DAY_NAMES.index(names[-1])
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]
