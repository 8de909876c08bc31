"""Events with room only for the fields that are in use.

An `Event` has over a hundred slots, and most traffic fills about thirty. Making, reading and freeing the rest is a
large part of what a worker does. A narrow event reads like an `Event`, with None for what it has no room for, and
encodes to the same JSON or MessagePack.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

# Headwater sets these, or replaces them in a copy.
_ALWAYS = frozenset({"ts", "agent", "type", "project", "event_id", "cost_usd", "total", "detail", "extra", "arrived"})


class Narrowing:
    """`struct` is `whole` with the fields that have been asked for so far. It only grows, so it soon stays the same."""

    def __init__(self, whole: type[msgspec.Struct]) -> None:
        self._whole = whole
        self._names: frozenset[str] = frozenset()
        self.struct: Any = None
        self.make_room(_ALWAYS)

    def make_room(self, names: Iterable[str]) -> None:
        if self._names.issuperset(names := frozenset(names)):
            return
        self._names |= names
        fields = msgspec.structs.fields(self._whole)
        self.struct = msgspec.defstruct(
            self._whole.__name__,
            [
                (each.name, each.type) if each.required else (each.name, each.type, each.default)
                for each in fields
                if each.name in self._names
            ],
            namespace={each.name: None for each in fields if each.name not in self._names},
            kw_only=True,
            omit_defaults=True,
            forbid_unknown_fields=True,
            gc=False,
        )
