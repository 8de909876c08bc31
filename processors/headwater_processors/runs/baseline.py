"""What is usual for the runs of one task type: robust bounds over its latest runs, and the routes that they took."""

import math
from typing import Any

from msgspec import Struct, field

from headwater_processors.runs.runaways import Peaks
from headwater_processors.runs.state import digest, remember
from headwater_schemas.run import RunSummary

WINDOW = 200
MIN_RUNS = 20
MAX_ROUTES = 200
# Each measure, and the least distance from its median that is worth a word.
MEASURES = {"turns": 3.0, "tokens": 200.0, "latency_ms": 1000.0, "tool_calls": 4.0}
_LEAST_RATIO = 2.0
# The bound also clears nearly all of the window by this factor, for tasks that come in several sizes.
_CLEARANCE = 1.5
_MAD_TO_DEVIATION = 1.4826


class Measure(Struct, gc=False):
    values: list[float] = field(default_factory=list)
    until_refit: int = MIN_RUNS
    median: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    def refit(self, least_distance: float, deviations: float) -> None:
        """The spread is taken on a log scale, as these measures are skewed."""
        del self.values[:-WINDOW]
        ordered = sorted(self.values)
        count = len(ordered)
        self.median = median = ordered[count // 2]
        quartile_ratio = (ordered[3 * count // 4] + 1) / (ordered[count // 4] + 1)
        spread = _MAD_TO_DEVIATION * math.log(quartile_ratio) / 2
        ratio = max(_LEAST_RATIO, math.exp(min(deviations * spread, 50.0)))
        edge = max(1, count // 50)
        self.high = max(median * ratio, median + least_distance, ordered[-1 - edge] * _CLEARANCE)
        self.low = min(median / ratio, median - least_distance, ordered[edge] / _CLEARANCE)
        self.until_refit = max(5, count // 4)


class Baseline(Struct, gc=False):
    measures: list[Measure] = field(default_factory=lambda: [Measure() for _ in MEASURES])
    routes: dict[int, int] = field(default_factory=dict)
    runs: int = 0
    # The numbers of the latest runs that had a finding.
    flagged: list[int] = field(default_factory=list)
    peaks: Peaks = field(default_factory=Peaks)
    used_at: float = 0.0

    def observe(self, run: RunSummary, deviations: float) -> list[dict[str, Any]]:
        """Learn from the run, and return what was far from usual in it."""
        self.runs += 1
        known = run.input_tokens is not None or run.output_tokens is not None
        tokens = (run.input_tokens or 0) + (run.output_tokens or 0) if known else None
        # A wait for a person says nothing about the run.
        values = (run.turns, tokens, None if run.interventions else run.wall_ms, run.tool_calls)
        unusual: list[dict[str, Any]] = []
        for name, measure, value in zip(MEASURES, self.measures, values, strict=True):
            if value is None:
                continue
            # A run that failed is expected to be short.
            if value > measure.high or (value < measure.low and run.outcome == "ok"):
                bound = measure.high if value > measure.high else measure.low
                unusual.append({"metric": name, "value": value, "usual": measure.median, "bound": round(bound, 1)})
            measure.values.append(value)
            measure.until_refit -= 1
            if not measure.until_refit:
                measure.refit(MEASURES[name], deviations)
        if run.outcome == "ok" and self._is_new_route(run):
            unusual.append({"metric": "route", "value": run.route[:20] or list(run.agents)[:20]})
        return unusual

    def _is_new_route(self, run: RunSummary) -> bool:
        """A route is its set of handoffs. A new one is news only where routes seen just once are rare."""
        edges = {f"{handoff.sender}\0{handoff.receiver}" for handoff in run.handoffs} or run.agents
        route = digest("\n".join(sorted(edges)))
        seen = self.routes.get(route, 0)
        is_new = (
            not seen
            and self.runs > MIN_RUNS
            and len(self.routes) < MAX_ROUTES
            and sum(count == 1 for count in self.routes.values()) <= self.runs / 100
        )
        remember(self.routes, route, seen + 1, MAX_ROUTES)
        return is_new
