"""A check's `schedule`: when a job is due, as a cron expression."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from headwater_schemas.rules.fields import Fields, Period, read_period
from headwater_schemas.rules.windows import read_zone

SCHEDULE_FIELDS = ("cron", "grace", "tz")
_DEFAULT_GRACE = read_period("5m")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Schedule(NamedTuple):
    cron: str
    # How long after it is due the job may take to send its first event.
    grace: Period
    zone: tzinfo

    def next_after(self, at: float) -> float:
        # In an hour that the clocks repeat, the first may be of its first occurrence.
        return next((due for due in _times(self.cron, at, self.zone) if due > at), math.inf)

    def latest_by(self, at: float) -> float:
        earlier = _times(self.cron, math.floor(at) + 1, self.zone, reverse=True)
        return next((due for due in earlier if due <= at), math.inf)


def _times(cron: str, start: float, zone: tzinfo, reverse: bool = False) -> Iterator[float]:
    """Raises ValueError."""
    # Most rules have no schedule, and `check` is started every few minutes.
    from cronsim import CronSim, CronSimError

    try:
        return (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(start, zone), reverse))
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None


def read_schedule(fields: Fields, zone: tzinfo) -> Schedule:
    return Schedule(
        fields.required("cron", _read_cron, "* * * * *"),
        fields.optional("grace", read_period, _DEFAULT_GRACE),
        fields.optional("tz", read_zone, zone),
    )


def _read_cron(value: object) -> str:
    text = " ".join(str(value).split())
    cron = _NICKNAMES.get(text.lower(), text)
    try:
        if len(cron.split()) != 5:
            raise ValueError("it needs five fields")
        next(_times(cron, 0, UTC))
    except (ValueError, StopIteration) as error:
        why = str(error) or "it is never due"
        raise ValueError(f"{text!r:.80} is not a cron expression such as '30 2 * * mon-fri': {why}") from None
    return cron
