"""Numbers, times and stored values as a person reads them. An unknown value is a dash, never zero."""

import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from headwater_pipeline.queries import wording
from headwater_schemas.drift import format_value
from headwater_schemas.durations import format_duration
from headwater_schemas.times import parse_time

UNKNOWN = "\N{EN DASH}"
_ISO_TIME = re.compile(r"\b20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_LABEL_NAMES = {"session_id": "conversation", "user_id": "user", "run_id": "run", "app_run_id": "application's run id"}
_SIZES = ((1e9, "G"), (1e6, "M"), (1e4, "k"))


def amount(value: float | None, unit: str = "count", short: bool = False) -> str:
    """`short` is for an axis."""
    if value is None:
        return UNKNOWN
    if unit == "ms" and value >= 120_000:
        return format_duration(value / 1000)
    if unit == "usd" and value:
        return f"${value:,.2f}" if value >= 0.1 else f"${Decimal(f'{value:.3g}'):f}"
    for size, letter in _SIZES if short and unit != "ms" else ():
        if abs(value) >= size:
            return f"{value / (1e3 if letter == 'k' else size):.3g}{letter}"
    text = format_value(value, unit)
    return text.replace(".0 s", " s").replace(".0%", "%") if short else text


def exactly(limit: float, unit: str) -> str:
    """A limit as it was typed, with its unit."""
    number = f"{limit * 100 if unit == 'share' else limit:,.10g}"
    return {"share": f"{number}%", "usd": f"${number}", "ms": f"{number} ms", "tokens": f"{number} tokens"}.get(
        unit, number
    )


def reading(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else wording.reading(value, unit)


def shift(size: float, unit: str, relative: bool) -> str:
    """A difference with its sign: relative, in points, or in the unit."""
    sign = "+" if size >= 0 else "\N{MINUS SIGN}"
    if relative:
        return f"{sign}{abs(size):.0%}"
    return f"{sign}{abs(size) * 100:.0f} pts" if unit == "share" else f"{sign}{amount(abs(size), unit)}"


def moment(when: str | float) -> str:
    at = datetime.fromtimestamp(_seconds(when), UTC)
    year = "" if at.year == datetime.now(UTC).year else f" {at.year}"
    return f"{at.day} {at:%b}{year} {at:%X} UTC"


def prose(text: str) -> str:
    """A detector's sentence, with its times written as on the rest of the page."""

    def readable(found: re.Match[str]) -> str:
        try:
            return moment(found[0])
        except ValueError:
            return found[0]

    return _ISO_TIME.sub(readable, text)


def ago(when: str | float) -> str:
    past = time.time() - _seconds(when)
    return f"in {format_duration(-past)}" if past < -2 else f"{format_duration(past).split()[0]} ago"


def lasted(start: str | float, end: str | float | None = None) -> str:
    """With no end, until now."""
    return format_duration((_seconds(end) if end else time.time()) - _seconds(start))


def label(name: str) -> str:
    """`last event at`, from `last_event_at` or `lastEventAt`."""
    return "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in name).replace("_", " ")


def label_name(name: str) -> str:
    """What a person calls a label, or the thing that an id names."""
    return _LABEL_NAMES.get(name) or label(name)


def arrowed(component: str) -> str:
    return component.replace("->", " → ")


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return prose(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else amount(value)
    if isinstance(value, list | tuple):
        return ("; " if any(isinstance(each, dict) for each in value) else ", ").join(map(value_text, value))
    if isinstance(value, msgspec.Struct):
        return value_text(msgspec.to_builtins(value))
    if isinstance(value, dict):
        return ", ".join(f"{label(name)} {value_text(each)}" for name, each in value.items())
    return UNKNOWN


def _seconds(when: str | float) -> float:
    return parse_time(when) if isinstance(when, str) else when
