"""Read the objects of a rules document, noting every problem instead of stopping at the first."""

import difflib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from headwater_schemas.durations import parse_duration
from headwater_schemas.limits import MAX_NAME_LENGTH, MAX_NUMBER

T = TypeVar("T")


class Period(NamedTuple):
    """A duration, and how it was written, which findings quote."""

    seconds: float
    text: str


class Fields:
    """One object. A field with a problem reads as its fallback, so that reading can go on."""

    def __init__(self, written: object, place: str, allowed: Collection[str], problems: list[str]) -> None:
        self.place = place
        self._problems = problems
        self._is_object = isinstance(written, dict)
        self.values: dict[str, Any] = written if isinstance(written, dict) else {}
        if not self._is_object:
            problems.append(f"{place or 'the rules'}: must be an object, not {written!r:.40}")
        for name in self.values:
            if name not in allowed:
                close = difflib.get_close_matches(str(name).strip().lower(), allowed, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"the fields here are {', '.join(allowed)}"
                self.problem(f"{name!s:.60}", f"unknown field; {hint}")

    def problem(self, name: str, reason: str) -> None:
        self._problems.append(f"{self._place_of(name)}: {reason}")

    def optional(self, name: str, read: Callable[[Any], T], fallback: T) -> T:
        if name not in self.values:
            return fallback
        try:
            return read(self.values[name])
        except ValueError as error:
            self.problem(name, str(error))
            return fallback

    def required(self, name: str, read: Callable[[Any], T], fallback: T) -> T:
        if self._is_object and name not in self.values:
            self.problem(name, "is required")
        return self.optional(name, read, fallback)

    def child(self, name: str, allowed: Collection[str]) -> "Fields | None":
        if name not in self.values:
            return None
        return Fields(self.values[name], self._place_of(name), allowed, self._problems)

    def children(self, name: str, allowed: Collection[str]) -> "list[Fields]":
        """The field as one object or a list of them."""
        written = self.values.get(name)
        if not isinstance(written, list):
            only = self.child(name, allowed)
            return [only] if only else []
        place = self._place_of(name)
        return [Fields(entry, f"{place}[{index}]", allowed, self._problems) for index, entry in enumerate(written)]

    def _place_of(self, name: str) -> str:
        return f"{self.place}.{name}" if self.place else name


def read_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text in quotes, not {value!r:.40}")
    if not 0 < len(value) <= MAX_NAME_LENGTH:
        raise ValueError(f"must be 1 to {MAX_NAME_LENGTH} characters long")
    if any("\ud800" <= character <= "\udfff" for character in value):
        raise ValueError("holds half of a UTF-16 surrogate pair")
    return value


def read_count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value <= MAX_NUMBER or value % 1:
        raise ValueError(f"must be a whole number, at least 1, not {value!r:.40}")
    return int(value)


def read_period(value: object) -> Period:
    seconds = float(parse_duration(value))
    if not seconds:
        raise ValueError(f"must be longer than zero, not {value!r:.40}")
    return Period(seconds, str(value))
