"""Durations as the rules file and the commands write them: `90s`, `1h 15m`, `7d`."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile("".join(rf"(?:(\d{{1,9}})\s*{unit}\s*)?" for unit in _UNITS), re.ASCII | re.IGNORECASE)


class Duration(float):
    """Seconds. In a rules structure, this type is read from text."""


def parse_duration(text: object) -> Duration:
    """Read whole numbers in d, h, m, s order. Raises ValueError."""
    match = _DURATION.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None or not any(match.groups()):
        raise ValueError(f"{text!r:.40} is not a duration: use whole numbers in d, h, m, s order, such as '1h 15m'")
    return Duration(sum(int(count or 0) * size for count, size in zip(match.groups(), _UNITS.values(), strict=True)))


def format_duration(seconds: float) -> str:
    """The two largest units, for a sentence: `1h 15m`."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(filter(None, parts[:2])) or "0s"
