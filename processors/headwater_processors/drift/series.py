"""A component's recent values, and a two-sided CUSUM of rank scores for each of its metrics."""

import math
from bisect import bisect_left
from collections.abc import Container
from functools import lru_cache
from itertools import compress

from msgspec import Struct, field

from headwater_processors.drift import cusum
from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.cusum import HISTORY as HISTORY
from headwater_processors.drift.effects import Scale, scale_of
from headwater_processors.drift.measures import Row
from headwater_schemas.drift import METRICS
from headwater_schemas.rules.drift import DriftRules

MIN_BASELINE = 20
# A baseline grows to this many runs and is then fixed, so that a creep cannot carry it along.
FULL_BASELINE = 180
NEVER = 2**62
# A CUSUM above this may be the start of a shift, so its values are not learned yet.
_UNSETTLED = 3.0
_HELD_FOR = 20


class Series(Struct, array_like=True, gc=False):
    baseline: Baseline | None = None
    # The baseline's cuts, and for each bin between them how a value there moves the CUSUMs.
    cuts: list[float] = field(default_factory=list)
    steps: list[tuple[float, float]] = field(default_factory=lambda: [(0.0, 0.0)])
    rise: float = 0.0
    fall: float = 0.0
    # The highest that a CUSUM has been when it was examined and let go.
    examined: float = 0.0
    # The only value seen so far, which needs no test.
    constant: float | None = None
    # The first run at the present level, and the component's count at which to learn from such runs again.
    since: int = 0
    next_lesson: int = MIN_BASELINE
    # The last run that the baseline has seen.
    learned_at: int = 0
    # The level that it left. A return there, before `former_until`, is not drift.
    former: Baseline | None = None
    former_until: float = 0.0
    # `cuts` and `steps` packed together, once they are needed.
    table: bytes = b""
    # It was just examined and cleared, and is left alone until this run.
    rests_until: int = 0

    def use(self, baseline: Baseline | None, scale: Scale) -> None:
        self.baseline, self.constant, self.table = baseline, None, b""
        if baseline is None:
            self.cuts, self.steps = [], [(0.0, 0.0)]
            return
        # Tuned to a shift of twice the minimum effect: noisy series are watched for fewer standard deviations.
        tilt = 2 * scale.margin(baseline.center, 1) / baseline.deviation if baseline.deviation else math.inf
        is_rate = len(baseline.cuts) <= 6 and not scale.trimmed
        self.cuts, self.steps = baseline.cuts, baseline.steps(0.9 if is_rate else round(min(1.5, max(0.7, tilt)), 1))

    def calm(self) -> None:
        self.rise = self.fall = self.examined = 0.0


def tolerant_baseline(values: list[float], scale: Scale) -> Baseline:
    """A baseline that ignores wander well under the minimum effect, however steady the values are."""
    exact = Baseline.of(values, scale)
    down, up = (max(0.0, 0.6 * scale.margin(exact.center, side) - exact.deviation) for side in (-1, 1))
    return exact.widened(down, up, scale.trimmed) if down or up else exact


@lru_cache(maxsize=1024)
def _constant_baseline(value: float, runs: int, scale: Scale) -> Baseline:
    """About half of all series never vary, and most of those are 0 or 1."""
    return tolerant_baseline([value] * runs, scale)


class Component(Struct, gc=False):
    """An agent, a handoff, a choice of receiver, or the route, for one task type. Runs are numbered by project."""

    key: str
    kind: str
    names: tuple[str, ...]
    series: list[Series]
    runs: list[int] = field(default_factory=list)
    rows: list[cusum.KeptRow] = field(default_factory=list)
    count: int = 0
    next_lesson: int = MIN_BASELINE
    # A handoff to an agent that had already run: the way back in a cycle.
    backward: bool = False
    # When its baselines were last stored, in runs' time; None once they have changed.
    stored_at: float | None = None

    @classmethod
    def new(cls, key: str, kind: str, names: tuple[str, ...]) -> "Component":
        return cls(key, kind, names, [Series() for _ in METRICS[kind]])

    def observe(self, run: int, row: Row, bar: float) -> bool:
        """Whether any CUSUM is now above `bar`."""
        return cusum.observe(self, run, row, bar)

    def values(
        self, index: int, start: int = 0, end: int = NEVER, without: Container[int] = ()
    ) -> tuple[list[int], list[float]]:
        """The runs from `start` up to `end` that have a value of one metric, and those values."""
        span = slice(bisect_left(self.runs, start), bisect_left(self.runs, end))
        runs, rows = self.runs[span], self.rows[span]
        if without:
            kept = [run not in without for run in runs]
            runs, rows = list(compress(runs, kept)), list(compress(rows, kept))
        return cusum.known_values(runs, rows, index)

    def learn(self, rules: DriftRules, in_incident: bool = False) -> None:
        """Grow the baselines that are due. Harm is slow to show, so outcomes do not learn from an incident."""
        for index, (series, metric) in enumerate(zip(self.series, METRICS[self.kind], strict=True)):
            if series.next_lesson <= self.count:
                held = in_incident and metric.role == "outcome" and series.baseline is not None
                series.next_lesson = self.count + (_HELD_FOR if held else self._learn(index, scale_of(metric, rules)))
        self.next_lesson = min([series.next_lesson for series in self.series])

    def restart(self, index: int, since: int, baseline: Baseline | None, scale: Scale) -> None:
        """The series is at another level from run `since`: `baseline`, or one still to be learned."""
        series = self.series[index]
        series.use(baseline, scale)
        series.calm()
        series.since = since
        series.next_lesson = self.next_lesson = self.count
        self.stored_at = None

    def _learn(self, index: int, scale: Scale) -> int:
        """Returns how many more runs to wait."""
        series = self.series[index]
        known = series.baseline.runs if series.baseline else 0
        if known >= FULL_BASELINE:
            return NEVER
        if max(series.rise, series.fall) > _UNSETTLED:
            return 5
        values = self.values(index, series.since)[1]
        wanted = min(FULL_BASELINE, max(MIN_BASELINE, known * 7 // 4))
        if len(values) < wanted:
            return wanted - len(values) if values else min(2 * self.count, 100)
        if values.count(values[0]) == len(values):
            series.use(_constant_baseline(values[0], len(values), scale), scale)
            series.constant = values[0]
        else:
            series.use(tolerant_baseline(values, scale), scale)
        series.learned_at, self.stored_at = self.runs[-1], None
        return min(len(values) * 3 // 4, max(1, FULL_BASELINE - len(values)))
