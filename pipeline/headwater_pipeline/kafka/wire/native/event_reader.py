"""`EventReader`, done in C. Import this only in a process that `is_compiled`."""

import sys
from collections.abc import Container
from typing import Any, get_args

from headwater_pipeline.kafka.wire.event_reader import PARSED_FIELDS, parsed
from headwater_pipeline.kafka.wire.native import _native
from headwater_pipeline.store.block_reader import Reader
from headwater_schemas.event import Event, EventType
from headwater_schemas.narrow import Narrowing

_FIELDS = frozenset(Event.__struct_fields__)
_MAX_SHARED_NAMES = 8192
# The very objects that the detectors compare with.
_CONSTANTS = {name: name for name in map(sys.intern, (*get_args(EventType), "ok", "error"))}


class NativeEventReader:
    def __init__(self, unread: Container[str] = ()) -> None:
        self._flat = {name: name not in unread for name in _FIELDS - PARSED_FIELDS}
        self._narrowing = Narrowing(Event)
        self._shared = dict(_CONSTANTS)

    def unseen(self, block: bytes, marks: dict[str, int]) -> tuple[list[Event], bytes]:
        if len(self._shared) > _MAX_SHARED_NAMES:
            self._shared = dict(_CONSTANTS)
        return _native.unseen_events(block, marks, self._flat, self._shared, _read_other, self._blank_for)

    def _blank_for(self, names: list[str]) -> Event:
        if not _FIELDS.issuperset(names):
            raise ValueError(f"a block has a column that is no field of an event: {min(set(names) - _FIELDS)!r:.60}")
        self._narrowing.make_room(names)
        blank: Event = self._narrowing.struct(ts=0.0, agent="", type="run")
        return blank


def _read_other(block: bytes, start: int) -> tuple[str, list[Any], int]:
    reader = Reader(block)
    reader.at = start
    return *parsed(*reader.column()), reader.at
