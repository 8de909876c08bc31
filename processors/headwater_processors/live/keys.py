"""How streams, their timers and their runs are named and remembered."""

import msgspec
from msgspec import Struct, field

from headwater_processors.live.stream import LINGER

MAX_ENDED_RUNS = 10_000

_PARTS = msgspec.json.Decoder(list[str])


def join_key(*parts: str) -> str:
    return msgspec.json.encode(parts).decode()


def split_key(key: str) -> list[str]:
    return _PARTS.decode(key)


def subject(agent: str, run_id: str | None) -> str:
    """A stream, for a sentence."""
    return f"{agent} in run {run_id}" if run_id else agent


class EndedRuns(Struct):
    """When recent runs ended, since a run's end may overtake the first events of its streams."""

    newer: dict[str, float] = field(default_factory=dict)
    older: dict[str, float] = field(default_factory=dict)
    turn_at: float = 0.0

    def add(self, project: str, run_id: str, ts: float, arrived: float) -> None:
        if arrived >= self.turn_at or len(self.newer) >= MAX_ENDED_RUNS:
            self.newer, self.older, self.turn_at = {}, self.newer, arrived + LINGER
        self.newer[f"{project}\0{run_id}"] = ts

    def get(self, project: str, run_id: str) -> float | None:
        key = f"{project}\0{run_id}"
        return self.newer.get(key) or self.older.get(key)
