"""How large a run has grown."""

import math
from typing import NamedTuple

from msgspec.structs import astuple

from headwater_processors.runs.state import Run
from headwater_schemas.run import RunSize, RunSummary

# A run reports its size each time that it grows by this factor, once it is this old or has made this many calls.
GROWTH = 1.5
_FIRST_MS, _FIRST_CALLS = 30_000.0, 20


class Measure(NamedTuple):
    name: str
    words: str
    unit: str
    # No smaller run is worth a word, or worth waking someone. Time alone may be someone else's slowness.
    floor: float
    alert_floor: float


MEASURES = (
    Measure("calls", "made {} calls", "count", 25, 25),
    Measure("tokens", "used {} tokens", "tokens", 50_000, 1_000_000),
    Measure("cost_usd", "cost {}", "usd", 0.25, 1.0),
    Measure("wall_ms", "gone on for {}", "ms", 600_000, math.inf),
)
_FLOORS = [each.floor for each in MEASURES]
_NOTHING = RunSize()


def size_of(summary: RunSummary) -> RunSize:
    calls, tokens, cost_usd = 0.0, 0.0, 0.0
    for each in summary.agents.values():
        calls += each.llm_calls + each.tool_calls or each.turns
        tokens += (each.input_tokens or 0) + (each.output_tokens or 0)
        cost_usd += each.cost_usd or 0.0
    # A wait for a person says nothing about the run.
    wall_ms = 0.0 if summary.interventions else (summary.ended_at - summary.started_at) * 1000
    return RunSize(calls, tokens, cost_usd, wall_ms)


def has_grown(run: Run) -> bool:
    """Whether it is time for an open run to report its size again."""
    summary = run.summary
    if summary.events < _FIRST_CALLS and (summary.ended_at - summary.started_at) * 1000 < _FIRST_MS:
        return False
    size, told = size_of(summary), run.reported_size or _NOTHING
    now: tuple[float, ...] = astuple(size)
    before: tuple[float, ...] = astuple(told)
    for place in range(len(_FLOORS)):
        if now[place] >= _FLOORS[place] and now[place] >= GROWTH * before[place]:
            run.reported_size = size
            return True
    return False
