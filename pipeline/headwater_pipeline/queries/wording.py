"""The words for an incident that its page and the terminal share."""

from headwater_schemas.drift import format_value
from headwater_schemas.durations import format_duration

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
