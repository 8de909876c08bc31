"""The `checks` list: what each agent should be doing."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

from headwater_schemas.rules.fields import Fields, Period, read_count, read_name, read_period
from headwater_schemas.rules.schedules import SCHEDULE_FIELDS, Schedule, read_schedule
from headwater_schemas.rules.section import matches
from headwater_schemas.rules.windows import EVERY_DAY, WHOLE_DAY, Window, read_days, read_hours, read_zone

CHECK_FIELDS = ("project", "agent", "capability", "heartbeat", "schedule", "expect", "cap", "streak", "delivery")
DEFAULT_LOOKBACK = read_period("24h")
_UNREAD = Period(0, "")
_LONGEST_DAY = 26 * 3600


class Expect(NamedTuple):
    min: int
    per: Period
    # None is always.
    window: Window | None
    zone: tzinfo


class Cap(NamedTuple):
    max: int
    # None is the local day.
    per: Period | None
    zone: tzinfo


class Delivery(NamedTuple):
    within: Period
    lookback: Period

    @property
    def reach(self) -> float:
        """The age at which an accepted message is no longer judged."""
        return self.within.seconds + self.lookback.seconds


@dataclass(frozen=True)
class Check:
    project: str
    agent: str
    capability: str
    heartbeat: Period | None
    expects: tuple[Expect, ...]
    cap: Cap | None
    streak: int | None
    delivery: Delivery | None
    schedule: Schedule | None = None

    def covers(self, project: str, agent: str, capability: str) -> bool:
        return matches(self.agent, agent) and matches(self.capability, capability) and matches(self.project, project)

    @cached_property
    def is_pattern(self) -> bool:
        return "*" in self.project + self.agent + self.capability

    @cached_property
    def output_reach(self) -> float:
        """The age beyond which no output can change a verdict."""
        periods = [expect.per.seconds for expect in self.expects]
        if self.cap:
            periods.append(self.cap.per.seconds if self.cap.per else _LONGEST_DAY)
        return max(periods, default=0.0)

    @cached_property
    def identity(self) -> str:
        """The same for two checks that judge alike, however they were spelled. Checkpoints keep it."""
        expects = [
            (each.min, each.per.seconds, str(each.zone))
            + ((each.window.start, each.window.end, sorted(each.window.weekdays)) if each.window else ())
            for each in self.expects
        ]
        heartbeat = self.heartbeat and self.heartbeat.seconds
        cap = self.cap and (self.cap.max, self.cap.per and self.cap.per.seconds, str(self.cap.zone))
        delivery = self.delivery and (self.delivery.within.seconds, self.delivery.lookback.seconds)
        schedule = [self.schedule.cron, self.schedule.grace.seconds, str(self.schedule.zone)] if self.schedule else []
        return repr(
            (self.project, self.agent, self.capability, heartbeat, expects, cap, self.streak, delivery, *schedule)
        )


def read_checks(document: Fields, project: str, zone: tzinfo, warnings: list[str]) -> tuple[Check, ...]:
    """`project` and `zone` are the document's defaults."""
    written = document.values.get("checks")
    if "checks" in document.values and not (written and isinstance(written, list)):
        document.problem("checks", "must be a list of at least one check")
        return ()
    checks = []
    places: dict[tuple[str, str, str], str] = {}
    for fields in document.children("checks", CHECK_FIELDS):
        check = _read_check(fields, project, zone, warnings)
        first = places.setdefault((check.project, check.agent, check.capability), fields.place)
        if first != fields.place and check.agent and check.capability:
            fields.problem("agent", f"{check.agent}/{check.capability} is checked twice: merge this into {first}")
        checks.append(check)
    return tuple(checks)


def _read_check(fields: Fields, project: str, zone: tzinfo, warnings: list[str]) -> Check:
    if fields.values.get("expect") == []:
        fields.problem("expect", "must not be an empty list")
    entries = fields.children("expect", ("min", "per", "during", "days", "tz"))
    expects = tuple(_read_expect(entry, zone, warnings) for entry in entries)
    heartbeat = fields.child("heartbeat", ("every",))
    schedule = fields.child("schedule", SCHEDULE_FIELDS)
    cap = fields.child("cap", ("max", "per", "tz"))
    streak = fields.child("streak", ("failures",))
    delivery = fields.child("delivery", ("within", "lookback"))
    if cap and not expects:
        fields.problem("cap", "needs 'expect', since all that it does is explain a shortfall")
    return Check(
        project=fields.optional("project", read_name, project),
        agent=fields.required("agent", read_name, ""),
        capability=fields.required("capability", read_name, ""),
        heartbeat=heartbeat.required("every", read_period, _UNREAD) if heartbeat else None,
        expects=expects,
        cap=_read_cap(cap, expects[0].zone if expects else zone) if cap else None,
        streak=streak.required("failures", read_count, 1) if streak else None,
        delivery=_read_delivery(delivery) if delivery else None,
        schedule=read_schedule(schedule, zone) if schedule else None,
    )


def _read_expect(fields: Fields, zone: tzinfo, warnings: list[str]) -> Expect:
    minimum, per = fields.required("min", read_count, 1), fields.required("per", read_period, _UNREAD)
    zone = fields.optional("tz", read_zone, zone)
    written = [fields.values[name] for name in ("days", "during") if name in fields.values]
    if not written:
        return Expect(minimum, per, None, zone)
    text = " ".join(",".join(map(str, part)) if isinstance(part, list) else str(part) for part in [*written, zone])
    start, end = fields.optional("during", read_hours, WHOLE_DAY)
    window = Window(start, end, fields.optional("days", read_days, EVERY_DAY), zone, text)
    if per.seconds > window.seconds:
        fields.problem("per", f"{per.text!r} is longer than its window ({text})")
    elif per.seconds == window.seconds:
        warnings.append(
            f"{fields.place}: can never be judged, because its window ({text}) closes just as "
            f"'per' ({per.text}) has elapsed: shorten 'per'"
        )
    return Expect(minimum, per, window, zone)


def _read_cap(fields: Fields, zone: tzinfo) -> Cap:
    return Cap(
        fields.required("max", read_count, 1),
        fields.required("per", _read_cap_period, None),
        fields.optional("tz", read_zone, zone),
    )


def _read_cap_period(value: object) -> Period | None:
    return None if str(value).strip().lower() == "day" else read_period(value)


def _read_delivery(fields: Fields) -> Delivery:
    return Delivery(
        fields.required("within", read_period, _UNREAD), fields.optional("lookback", read_period, DEFAULT_LOOKBACK)
    )
