"""A section of thresholds: one object, or a list of objects that each apply to a project and agent pattern."""

import re
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from headwater_schemas.durations import Duration, parse_duration


class Thresholds(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """The base of every section. Each field has a default, so that no detector needs a rules file."""


T = TypeVar("T", bound=Thresholds)


def matches(pattern: str, name: str) -> bool:
    """`*` stands for any text. Nothing else is special."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL) is not None


def _read_custom(kind: type, value: object) -> Duration:
    if kind is not Duration:
        raise NotImplementedError(kind)
    return parse_duration(value)


class Section(Generic[T]):
    """`resolve(project, agent)` merges the entries that match, later ones winning. It is cached."""

    def __init__(self, kind: type[T], name: str, written: object, problems: list[str]) -> None:
        self._kind = kind
        self._entries: list[tuple[str, str, dict[str, Any]]] = []
        self.resolve = lru_cache(maxsize=65536)(self._merge)
        if isinstance(written, list):
            for index, entry in enumerate(written):
                self._add(f"{name}[{index}]", entry, problems)
        elif written is not None:
            self._add(name, written, problems)

    def _add(self, place: str, entry: object, problems: list[str]) -> None:
        if not isinstance(entry, dict):
            problems.append(f"{place}: must be an object")
            return
        values = dict(entry)
        project, agent = values.pop("project", "*"), values.pop("agent", "*")
        if not (isinstance(project, str) and isinstance(agent, str)):
            problems.append(f"{place}: project and agent must be text")
            return
        for name, value in values.items():
            try:
                self._convert({name: value})
            except msgspec.ValidationError as error:
                problems.append(f"{place}.{name}: {str(error).partition(' - at ')[0]}")
        self._entries.append((project, agent, values))

    def _convert(self, values: dict[str, Any]) -> T:
        return msgspec.convert(values, self._kind, dec_hook=_read_custom)

    def _merge(self, project: str, agent: str = "") -> T:
        merged: dict[str, Any] = {}
        for project_pattern, agent_pattern, values in self._entries:
            if matches(project_pattern, project) and matches(agent_pattern, agent):
                merged |= values
        return self._convert(merged)
