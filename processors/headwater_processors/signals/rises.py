"""One part's rise in one measure: a CUSUM (Page, 1954), and the observations since it left zero."""

from typing import NamedTuple

from msgspec import Struct, field

from headwater_processors.signals.harm import Harm
from headwater_processors.signals.measures import Measure

_MAX_STEPS = 48
_LATELY = 30.0
# The observations before an onset matter once they are this large beside the history.
_PRELUDE = 0.25
# A high score would take long to fall after a blip.
_MAX_SCORE = 40.0


class Sums(Struct, array_like=True, gc=False):
    """Observations, with what their baselines expected of them."""

    at: float
    runs: float = 0.0
    seen: float = 0.0
    expected: float = 0.0
    variance: float = 0.0
    calls: int = 0
    failed_calls: int = 0

    def add(self, other: "Sums") -> None:
        self.runs += other.runs
        self.seen += other.seen
        self.expected += other.expected
        self.variance += other.variance
        self.calls += other.calls
        self.failed_calls += other.failed_calls

    def follow(self, other: "Sums") -> None:
        """Add it, and forget all but about the last thirty observations."""
        kept = _LATELY / (_LATELY + other.runs)
        self.at, self.runs = other.at, self.runs * kept + other.runs
        self.seen, self.expected = self.seen * kept + other.seen, self.expected * kept + other.expected

    def copy(self) -> "Sums":
        return Sums(self.at, self.runs, self.seen, self.expected, self.variance, self.calls, self.failed_calls)

    @property
    def now(self) -> float:
        return self.seen / self.runs if self.runs else 1.0

    @property
    def usual(self) -> float:
        return self.expected / self.runs if self.runs else 0.0

    def is_harm(self, measure: Measure) -> bool:
        return measure.is_harm(self.runs, self.seen, self.expected, self.variance)

    def step(self, measure: Measure, rise: float) -> float:
        return measure.step(self.runs, self.seen, self.expected, self.variance, rise)


class Estimate(NamedTuple):
    evidence: float
    # Since the onset that fits best.
    sums: Sums
    # How many observations what is usual rests on.
    history: float


class Rise(Struct, omit_defaults=True, gc=False):
    score: float = 0.0
    steps: list[Sums] = field(default_factory=list)
    last_bad_at: float = 0.0
    harm: Harm = field(default_factory=Harm)
    # For each baseline: the observations here, and those that it rests on.
    weights: dict[str, list[float]] = field(default_factory=dict)
    # What its baselines will learn if this comes to nothing.
    unlearned: dict[str, list[float]] = field(default_factory=dict)

    def add(self, sums: Sums, step: float, baseline: str, history: float) -> None:
        self.score = min(_MAX_SCORE, self.score + step)
        if step > 0:
            self.last_bad_at = sums.at
        steps = self.steps
        if steps and steps[-1].at == sums.at:
            steps[-1].add(sums)
        else:
            steps.append(sums.copy())
        if len(steps) > _MAX_STEPS:
            half = _MAX_STEPS // 2
            for first, second in zip(steps[:half:2], steps[1:half:2], strict=True):
                first.add(second)
            del steps[1:half:2]
        self.weights.setdefault(baseline, [0.0, history])[0] += sums.runs

    def history(self) -> float:
        """The size of one baseline that would be as sure as these are together."""
        runs = sum(count for count, _ in self.weights.values())
        doubt = sum(count * count / max(history, 0.5) for count, history in self.weights.values())
        return runs * runs / doubt if doubt else 0.0

    def estimate(self, measure: Measure) -> Estimate:
        """A chance bad run may have begun the CUSUM early, so every later onset is tried too."""
        history, whole = self.history(), Sums(0.0)
        best = self._best_onset(measure, history, whole, None)
        if whole.runs - best.sums.runs > _PRELUDE * history >= 1:
            best = self._best_onset(measure, history, Sums(0.0), whole)
        if measure.is_share and self.harm.total:
            # A run that was bad in three cells is one piece of evidence.
            return best._replace(evidence=best.evidence * min(1.0, self.harm.runs / self.harm.total))
        if "tool" in measure.causes and self.harm.total:
            # So is one whose host was slow for every tool that it called. A level allows for two already.
            return best._replace(evidence=best.evidence * min(1.0, 2 * self.harm.runs / self.harm.total))
        return best

    def _best_onset(self, measure: Measure, history: float, total: Sums, whole: Sums | None) -> Estimate:
        """Adds every step to `total`. Given the `whole`, what came before an onset counts as history too."""
        best = Estimate(-1.0, total, history)
        # Bad runs that began, and were counted, before the onset.
        earlier = 0.0
        for step in reversed(self.steps):
            total.add(step)
            runs, expected, known = total.runs, total.expected, history
            if whole is not None:
                known += whole.runs - runs
                expected += runs * (whole.seen - whole.expected - total.seen + expected) / known
            if measure.is_share and (earlier or step.seen > step.runs):
                earlier = max(0.0, earlier + step.seen - step.runs)
                if runs:
                    runs, expected = runs + earlier, expected * (runs + earlier) / runs
            evidence = measure.evidence(runs, total.seen, expected, total.variance, known)
            if evidence > best.evidence:
                sums = Sums(step.at, runs, total.seen, expected, total.variance, total.calls, total.failed_calls)
                best = Estimate(evidence, sums, known)
        return best

    def lately(self, since: float, runs: float) -> Sums:
        """The latest steps: all since that time, and at least that many observations."""
        total = Sums(since)
        for step in reversed(self.steps):
            if step.at < since and total.runs >= runs:
                break
            total.add(step)
        return total
