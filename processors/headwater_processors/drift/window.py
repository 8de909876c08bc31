"""Before against after, for any series around one onset."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.effects import Scale, scale_of
from headwater_processors.drift.series import MIN_BASELINE, NEVER, Component, tolerant_baseline
from headwater_processors.drift.state import Place, Project, Signal
from headwater_schemas.drift import POSITION, Metric
from headwater_schemas.rules.drift import DriftRules
from headwater_schemas.rules.section import Section

MIN_BEFORE = 10
MIN_AFTER = 3
_LOOK_BACK = 150
# What it takes to say that a series moved when there is already a reason to look at it: about three standard errors.
MOVED_EVIDENCE = 4.5
MOVED_EFFECT = 0.5


@dataclass(frozen=True)
class Context:
    """A project with its rules."""

    project: Project
    section: Section[DriftRules]

    @property
    def rules(self) -> DriftRules:
        return self.section.resolve(self.project.name)

    @property
    def threshold(self) -> float:
        """It grows with the number of series, so that a larger system raises no more false alarms."""
        return self.rules.evidence + math.log(max(1, self.project.series))

    def threshold_of(self, metric: Metric) -> float:
        """False alarms are spent where they buy most: on the few causes that a run says only yes or no about."""
        if metric.role == "echo":
            return self.threshold + 1
        return self.threshold - 1 if metric.role == "cause" and metric.unit == "share" else self.threshold

    def rules_of(self, component: Component) -> DriftRules:
        """A handoff has the rules of its sender."""
        return self.section.resolve(self.project.name, *component.names[:1])

    def scale(self, place: Place) -> Scale:
        return scale_of(place.metric, self.rules_of(self.project.component(place)))

    def ignores(self, place: Place) -> bool:
        return place.metric.name in self.rules_of(self.project.component(place)).ignore


class Shift(NamedTuple):
    before: float
    after: float
    direction: int
    effect: float
    evidence: float

    @property
    def moved(self) -> bool:
        return self.evidence >= MOVED_EVIDENCE and self.effect >= MOVED_EFFECT


def shift_between(before: list[float], after: list[float], scale: Scale) -> Shift:
    return _shift_from(Baseline.of(before, scale), after, scale)


def _shift_from(baseline: Baseline, after: list[float], scale: Scale) -> Shift:
    typical = scale.typical(after)
    direction = 1 if typical >= baseline.center else -1
    evidence = baseline.evidence(baseline.scores(after), direction)
    return Shift(baseline.center, typical, direction, abs(scale.effect(baseline.center, typical)), evidence)


class Profile(NamedTuple):
    """How well each run fits as the onset of a signal, as a log likelihood ratio."""

    runs: list[int]
    fits: list[float]

    @classmethod
    def of(cls, project: Project, signal: Signal) -> "Profile":
        runs, values = project.history(signal, signal.onset - _LOOK_BACK)
        return cls(runs, signal.baseline.profile(signal.baseline.scores(values), signal.direction))

    @property
    def best(self) -> int:
        return self.runs[self.fits.index(max(self.fits))]

    def at(self, run: int) -> float:
        place = bisect_left(self.runs, run)
        return self.fits[place] if place < len(self.fits) else 0.0

    def loss(self, run: int) -> float:
        return max(self.fits, default=0.0) - self.at(run)

    def disagreement(self, other: "Profile") -> float:
        """What is lost by giving both one onset."""
        together = max((self.at(run) + other.at(run) for run in (*self.runs, *other.runs)), default=0.0)
        return max(self.fits, default=0.0) + max(other.fits, default=0.0) - together


class Window:
    """The runs from `onset` against those before it.

    It ends at a later incident's onset. It starts at an earlier one's for the series which that one moved,
    and for all series if `local`.
    """

    def __init__(
        self, context: Context, onset: int, others: list[int], canary: int | None = None, local: bool = False
    ) -> None:
        self.context, self.project, self.onset, self.canary = context, context.project, onset, canary
        self.start = max((run for run in others if run <= onset - MIN_BEFORE), default=0)
        self.end = min((run for run in others if run >= onset + MIN_BEFORE), default=NEVER)
        self._without = self.project.outside_canary(canary)
        earlier = [incident for incident in self.project.incidents if incident.onset <= self.start]
        self._shifted_before = {signal.place for incident in earlier for signal in incident.signals}
        self._local = local
        self._shifts: dict[Place, Shift | None] = {}

    def sides(self, place: Place) -> tuple[list[float], list[float]]:
        component = self.project.component(place)
        before = component.values(place.position, self._start(place), self.onset)[1]
        if len(before) < MIN_BEFORE:
            before = component.values(place.position, 0, self.onset)[1]
        return before, component.values(place.position, self.onset, self.end, self._without)[1]

    def shift(self, place: Place) -> Shift | None:
        """None if either side has too few values."""
        if place not in self._shifts:
            before, after = self.sides(place)
            self._shifts[place] = None
            if len(before) >= MIN_BEFORE and len(after) >= MIN_AFTER:
                scale = self.context.scale(place)
                self._shifts[place] = _shift_from(
                    self._learned(place, before) or Baseline.of(before, scale), after, scale
                )
        return self._shifts[place]

    def shift_of(self, task_type: str, key: str, metric: str) -> Shift | None:
        component = self.project.tracks[task_type].components.get(key)
        return None if component is None else self.shift(Place(task_type, key, POSITION[component.kind][metric]))

    def signal(self, place: Place, shift: Shift, confirmed: bool) -> Signal:
        before, after = self.sides(place)
        scale = self.context.scale(place)
        baseline = self._learned(place, before) or tolerant_baseline(before, scale)
        mean_score = sum(baseline.scores(after)) / len(after)
        figures = (shift.after, shift.evidence, len(after), mean_score)
        return Signal(place, shift.direction, baseline, scale, self.onset, *figures, confirmed, self.canary)

    def _start(self, place: Place) -> int:
        """A series that has changed level, for whatever reason, is compared from there."""
        since = self.project.series_at(place).since
        start = self.start if self._local or place in self._shifted_before else 0
        return max(start, since) if since <= self.onset - MIN_BEFORE else start

    def _learned(self, place: Place, before: list[float]) -> Baseline | None:
        """Failures are rare, so an outcome's own baseline is used once more runs are behind it than are remembered."""
        series = self.project.series_at(place)
        if (
            place.metric.role != "outcome"
            or self._start(place)
            or series.learned_at >= self.onset + MIN_BASELINE
            or series.baseline is None
        ):
            return None
        return series.baseline if series.baseline.runs > len(before) else None
