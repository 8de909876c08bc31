"""The words for incidents and findings that the pages and the terminal share."""

import time

from headwater_schemas.drift import format_value
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import Finding
from headwater_schemas.times import parse_time

_HAPPENINGS = {
    "escalated": "Became an alert",
    "worse": "Got much worse",
    "woke": "Woke from its snooze",
    "ack": "Acknowledged",
    "snooze": "Snoozed",
    "resolve": "Resolved",
    "false_alarm": "Marked as a false alarm",
    "restore": "False alarm undone",
}


def happening(action: str) -> str:
    """A line of an incident's history."""
    return _HAPPENINGS.get(action) or action.replace("_", " ").capitalize()


def reading(value: float, unit: str) -> str:
    """A figure of an incident's evidence."""
    if unit == "seconds":
        return format_duration(value) if value >= 120 else format_value(value * 1000, "ms")
    if unit == "share":
        return f"{value:.1%}".replace(".0%", "%")
    return f"{value:.1f}\N{MULTIPLICATION SIGN}" if unit == "times" else format_value(value, unit)


def without_title(text: str, title: str) -> str:
    """An incident's text opens with its title, which is shown apart."""
    return text.removeprefix(f"{title}. ")


def silence(stall: Finding) -> float:
    """How long a stall has lasted. Its `silent_s` was written when it opened or escalated."""
    written: float = stall.data["silent_s"]
    if stall.resolved_at or stall.historic or "since" not in stall.data:
        return written
    return max(written, time.time() - parse_time(stall.data["since"]))


def current_detail(finding: Finding) -> str:
    """Its `detail`, with an open stall's length brought up to now."""
    if finding.code != "stall" or "silent_s" not in finding.data:
        return finding.detail
    then, now = format_duration(finding.data["silent_s"]), format_duration(silence(finding))
    return finding.detail.replace(f" for {then} ", f" for {now} ", 1)
