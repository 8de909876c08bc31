"""A section of thresholds: one object, or a list of objects that each apply to a project and agent pattern."""

from functools import lru_cache, partial
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from headwater_schemas.durations import Duration, parse_duration
from headwater_schemas.rules.fields import Fields, read_name


class Thresholds(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """The base of every section. Each field has a default, so that no detector needs a rules file."""

    # The settings that an entry may give for one `tool`.
    FOR_A_TOOL: ClassVar[tuple[str, ...]] = ()


T = TypeVar("T", bound=Thresholds)


def matches(pattern: str, name: str) -> bool:
    """`*` stands for any text. Nothing else is special."""
    if pattern == "*":
        return True
    if "*" not in pattern:
        return pattern == name
    # By hand, because a regular expression with many stars can take minutes to fail.
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        if (found := name.find(part, position)) < 0:
            return False
        position = found + len(part)
    return name.startswith(first) and name.endswith(last, position)


def _read_custom(kind: type, value: object) -> Duration:
    if kind is not Duration:
        raise NotImplementedError(kind)
    return parse_duration(value)


class Section(Generic[T]):
    """`resolve(project, agent, tool)` merges the entries that match, later ones winning. It is cached."""

    def __init__(self, kind: type[T], name: str, written: object, problems: list[str]) -> None:
        self._kind = kind
        self._entries: list[tuple[str, str, str | None, dict[str, Any]]] = []
        self.resolve = lru_cache(maxsize=65536)(self._merge)
        if written is not None:
            holder = Fields({name: written}, "", (name,), problems)
            scopes = ("project", "agent", "tool") if kind.FOR_A_TOOL else ("project", "agent")
            for entry in holder.children(name, (*scopes, *kind.__struct_encode_fields__)):
                self._add(entry)

    def _add(self, entry: Fields) -> None:
        names = [name for name in self._kind.__struct_encode_fields__ if name in entry.values]
        values = {name: entry.optional(name, partial(self._checked, name), None) for name in names}
        project, agent = entry.optional("project", read_name, "*"), entry.optional("agent", read_name, "*")
        tool = entry.optional("tool", read_name, None) if self._kind.FOR_A_TOOL else None
        for name in names if tool else ():
            if name not in self._kind.FOR_A_TOOL:
                entry.problem(name, f"cannot be set for a tool; these can: {', '.join(self._kind.FOR_A_TOOL)}")
        self._entries.append((project, agent, tool, values))

    def _checked(self, name: str, value: object) -> object:
        try:
            self._convert({name: value})
        except msgspec.ValidationError as error:
            raise ValueError(str(error).removesuffix(f" - at `$.{name}`").replace("`", "")) from None
        return value

    def _convert(self, values: dict[str, Any]) -> T:
        return msgspec.convert(values, self._kind, dec_hook=_read_custom)

    def _merge(self, project: str, agent: str = "", tool: str | None = None) -> T:
        merged: dict[str, Any] = {}
        for project_pattern, agent_pattern, tool_pattern, values in self._entries:
            of_tool = tool_pattern is None or (tool is not None and matches(tool_pattern, tool))
            if of_tool and matches(project_pattern, project) and matches(agent_pattern, agent):
                merged |= values
        return self._convert(merged)
