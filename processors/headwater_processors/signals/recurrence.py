"""Whether something has happened before at this time of day, or of the week."""

DAY = 86_400.0
WEEK = 7 * DAY
# Covers a change of the clocks for summer.
SLACK = 4500.0


def days_since(earlier: float, now: float, slack: float = 0.0) -> int | None:
    """The whole days from `earlier` to `now`, if that was at about the same time of day, within about a week."""
    days = round((now - earlier) / DAY)
    return days if 1 <= days <= 7 and abs(now - earlier - days * DAY) <= SLACK + slack else None


def is_weekend(at: float) -> bool:
    """In UTC. The epoch began on a Thursday."""
    return int(at // DAY + 3) % 7 >= 5
