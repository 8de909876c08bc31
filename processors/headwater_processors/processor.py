"""What every detector implements, and what the engine promises it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Protocol, TypeVar

from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.record import Record
from headwater_schemas.rules import Rules

Output = Finding | Record | Event
Input_contra = TypeVar("Input_contra", contravariant=True)
# How many records are worth a call of `Placement.outlet`.
OUTLET_BATCH: Final = 4


@dataclass(frozen=True)
class Placement:
    """Which share of the keys this instance sees. In one process, that is all of them."""

    partition: int = 0
    owns: Callable[[str, str], bool] = lambda project, name: True
    # In a long tick, a processor may hand over its records so far, to be encoded while they are in the CPU's cache.
    # It gets back those that are left for `drain`.
    outlet: Callable[[Sequence[Output]], list[Output]] | None = None


class Reads:
    """The fields of an event that a detector reads: `fields` of any type, and `by_type` of that type too.

    A detector of events has one as its `READS`. On Kafka it may be sent nothing else.
    """

    def __init__(self, *fields: str, by_type: Mapping[str, Iterable[str]] | None = None) -> None:
        self._of_any = frozenset({"ts", "arrived", "project", "agent", "type", *fields})
        self._by_type = by_type or {}

    def of(self, kind: str) -> frozenset[str]:
        return self._of_any.union(self._by_type.get(kind, ()))


class Processor(Protocol[Input_contra]):
    """A state machine with no I/O and no clock, built from a `Placement`.

    It is deterministic: after `restore(snapshot())`, the same calls give the same outputs in the same order,
    in any process. So it never iterates over a set of strings, and never calls `hash` or `random`.
    """

    def configure(self, rules: Rules, since: float | None) -> None:
        """Called before any input, after `restore`, and whenever the rules change.

        `since` is the wall time when the pipeline first had these rules. It is None for a file.
        """

    def process(self, items: Sequence[Input_contra]) -> None:
        """Take items in order of `arrived`, with repeats already dropped. Their own times may be in any order.

        No timer fires here: after an outage, the proof of life is in the items that precede the next tick.
        """

    def tick(self, now: float) -> None:
        """Everything that arrived up to `now` has been given. Fire what is due.

        `now` only rises, by a fraction of a second or by days. With nothing due, this costs next to nothing.
        """

    def finish(self, now: float) -> None:
        """The file has ended, after `tick(now)`: give every verdict that was only waiting for late events."""

    def drain(self) -> list[Output]:
        """The outputs since the last call."""

    def snapshot(self) -> bytes:
        """All state but the rules, in a versioned format. Called only after `drain`."""

    def restore(self, snapshot: bytes) -> None:
        """Called at most once, on a new instance, before `configure`."""
