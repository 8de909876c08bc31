"""Closed runs, kept for the events that come after them: whole at first, then only as a mark."""

from typing import Generic, TypeVar

import msgspec
from msgspec import Struct, field

from headwater_processors.digest_table import DigestTable
from headwater_processors.runs.state import Run, digest

KEPT_RUNS = 2500
KEPT_BYTES = 8 * 1024 * 1024
KEPT_MARKS = 50_000
KEPT_SECONDS = 86400.0

Key = TypeVar("Key")
Value = TypeVar("Value")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Run).decode


class Generations(Struct, Generic[Key, Value]):
    """A bounded map that costs nothing an entry to age: the older half is dropped at once."""

    young: dict[Key, Value] = field(default_factory=dict)
    old: dict[Key, Value] = field(default_factory=dict)
    since: float = 0.0
    size: int = 0

    def turn_over(self, now: float) -> None:
        self.old, self.young, self.since, self.size = self.young, {}, now, 0


class Archive(Struct):
    ended: Generations[str, bytes] = field(default_factory=Generations)
    # Kept apart, as these are the likeliest to come back, and a busy project would soon push them out.
    unended: Generations[str, bytes] = field(default_factory=Generations)
    # When each run ended, by its own clock.
    young_marks: DigestTable = field(default_factory=DigestTable)
    old_marks: DigestTable = field(default_factory=DigestTable)
    marks_since: float = 0.0
    # Only in older checkpoints.
    marks: Generations[int, float] | None = None

    def __post_init__(self) -> None:
        if self.marks:
            for table, marks in ((self.young_marks, self.marks.young), (self.old_marks, self.marks.old)):
                for mark, ended in marks.items():
                    table.put(mark, ended)
            self.marks_since, self.marks = self.marks.since, None

    def put(self, key: str, run: Run, now: float) -> int:
        """Returns its size in bytes."""
        shelf = self.ended if run.end else self.unended
        if len(shelf.young) >= KEPT_RUNS or shelf.size >= KEPT_BYTES or now - shelf.since > KEPT_SECONDS:
            shelf.turn_over(now)
        shelf.young[key] = packed = _encode(run)
        shelf.size += len(packed)
        if run.end:
            if self.young_marks.size >= KEPT_MARKS or now - self.marks_since > 7 * KEPT_SECONDS:
                self.young_marks, self.old_marks, self.marks_since = DigestTable(), self.young_marks, now
            self.young_marks.put(digest(key), run.end.ts)
        return len(packed)

    def take(self, key: str) -> bytes | None:
        """Remove a run that is still kept whole. `unpack` reads it."""
        ended, unended = self.ended, self.unended
        return (
            ended.young.pop(key, None)
            or ended.old.pop(key, None)
            or unended.young.pop(key, None)
            or unended.old.pop(key, None)
        )

    def ended_at(self, key: str) -> float | None:
        mark = digest(key)
        return self.young_marks.get(mark) or self.old_marks.get(mark)


def unpack(packed: bytes) -> Run:
    return _decode(packed)
