"""Judge an event log on disk. It is read in blocks, and only as far as liveness needs."""

import gc
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec

from headwater_pipeline.checking.settling import settled
from headwater_pipeline.engine.deduplication import Repeats
from headwater_pipeline.files import Progress, decode_blocks, open_text
from headwater_processors.liveness import Evaluation, Evaluator
from headwater_schemas.decoding import Decoded, decode_lines
from headwater_schemas.event import DEFAULT_PROJECT, LATER_FIELDS, Event, Name, Text
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.rules import Rules
from headwater_schemas.splitting import is_document

_MAX_IGNORED_FIELDS = 64
_REPEATING_FIELDS = ("agent", "capability", "target", "action")
_MAX_KNOWN_NAMES = 2_000
# A log that keeps bringing new names is decoded without a fixed set.
_MAX_LESSONS = 40


def check_log(rules: Rules, path: Path | str, now: float, progress: Progress | None = None) -> Evaluation:
    """Evaluate `rules.checks` at `now`. A missing log is a finding; an unreadable one raises OSError."""
    evaluator, repeats = Evaluator(rules, now), Repeats()
    # Nothing here makes a cycle, and the collector would walk every message id again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        for events, bad in decode_for_liveness(open_text(path, progress)):
            evaluator.add(repeats.first_seen(events), bad)
    except FileNotFoundError:
        return evaluator.result(missing=True)
    finally:
        if collecting:
            gc.enable()
    return evaluator.result()


def decode_for_liveness(blocks: Iterator[bytes]) -> Iterator[Decoded]:
    """As `decode_blocks`, but an event may have no other attributes than those of `PulseLine`."""
    first = next(blocks, b"")
    if is_document(first):
        yield from decode_blocks(chain([first], blocks))
        return
    decoder, line = _PulseDecoder(), 1
    for block in chain([first], blocks):
        yield decoder.decode(block, line)
        line += block.count(b"\n")


class PulseLine(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A tidy line of an agent-pulse log. With few fields, it decodes sooner than an event."""

    ts: datetime | float
    agent: Name
    capability: Name
    type: Literal["run", "action", "accepted", "delivered", "failed"]
    project: Name = DEFAULT_PROJECT
    event_id: Name | None = None
    run_id: Name | None = None
    target: Text | None = None
    action: Text | None = None
    id: Text | int | None = None
    error_class: Text | None = None
    detail: Text | None = None
    arrived: ClassVar[float] = 0.0


class _PulseDecoder:
    """Gives a block to the general decoder unless every line is tidy, and adapts to the log as it goes.

    It learns which foreign fields to skip, and the names that repeat: a name that is decoded as one of a fixed set
    is a shared string, which saves a quarter of all the time in allocating, hashing and comparing.
    """

    def __init__(self) -> None:
        self._ignored: set[str] = set()
        self._names: dict[str, set[str | None]] = {field: set() for field in _REPEATING_FIELDS}
        self._lessons = 0
        self._line_type: type = PulseLine
        self._any_names: msgspec.json.Decoder[Any] = msgspec.json.Decoder(PulseLine)
        self._known_names: msgspec.json.Decoder[Any] | None = None

    def decode(self, block: bytes, first_line: int) -> Decoded:
        if len(block) <= MAX_EVENT_BYTES:
            if self._known_names:
                with suppress(ValueError):
                    return settled(self._known_names.decode_lines(block)), []
            with suppress(ValueError):
                lines = settled(self._any_names.decode_lines(block))
                self._learn_names(lines)
                return lines, []
        events, bad = decode_lines(block, first_line)
        self._learn_fields({name for event in events if event.extra for name in event.extra})
        self._learn_fields({name for event in events[:1] for name in LATER_FIELDS if getattr(event, name) is not None})
        return events, bad

    def _learn_names(self, lines: list[Event]) -> None:
        self._lessons += 1
        self._known_names = None
        if not lines or self._lessons > _MAX_LESSONS:
            return
        for field, names in self._names.items():
            names.update(map(attrgetter(field), lines))
        fields: list[Any] = [
            (field, Literal[tuple(names)], *([None] if field in ("target", "action") else []))
            for field, names in self._names.items()
            if len(names) <= _MAX_KNOWN_NAMES and names != {None}
        ]
        self._known_names = msgspec.json.Decoder(msgspec.defstruct("KnownLine", fields, bases=(self._line_type,)))

    def _learn_fields(self, names: set[str]) -> None:
        new = {name for name in names - self._ignored if _is_foreign(name)}
        if new and len(self._ignored | new) <= _MAX_IGNORED_FIELDS:
            self._ignored |= new
            written = {f"ignored_{index}": name for index, name in enumerate(sorted(self._ignored))}
            fields: list[Any] = [(field, str | float | bool | None, None) for field in written]
            self._line_type = msgspec.defstruct("WiderLine", fields, bases=(PulseLine,), rename=written)
            self._any_names = msgspec.json.Decoder(self._line_type)


def _is_foreign(name: str) -> bool:
    return name.isidentifier() and (name in LATER_FIELDS or name.lower() not in Event.__struct_fields__)
