"""How often runs get one kind of finding, for one agent and tool. Such a finding pages when its rate rises."""

import math

from msgspec import Struct, field

from headwater_processors.signals.measures import ENOUGH, MEASURES

_MEASURE = MEASURES["model", "flag"]
_LEAST_HISTORY = 50
_LEAST_FINDINGS = 5
_KEPT = 200
_RECOVERED = 7.0
# An alert is usual once it has come on this many separate occasions, at no less than this rate.
_OCCASIONS, _APART, _LEAST_USUAL = 3, 1800.0, 0.002


class Mode(Struct, gc=False):
    """Its clock is the count of its service's runs."""

    service: str
    # The count at which it could first have been seen, and the findings before those in `seen`.
    since_runs: float
    earlier: float = 0.0
    # Each recent finding's count of runs, time and run id.
    seen: list[tuple[float, float, str]] = field(default_factory=list)
    occasions: int = 0
    last_at: float = 0.0
    detail: str = ""
    # While its rise is reported: the count and time at the onset, the usual share, and the findings since.
    onset: tuple[float, float] | None = None
    usual: float = 0.0
    risen: int = 0
    told_at: float = 0.0

    def add(self, runs: float, at: float, run_id: str) -> None:
        self.occasions += at - self.last_at >= _APART
        self.last_at, self.risen = at, self.risen + 1
        self.seen.append((runs, at, run_id))
        if len(self.seen) > _KEPT:
            del self.seen[0]
            self.earlier += self.onset is None

    def is_usual(self, runs: float) -> bool:
        share = (self.earlier + len(self.seen)) / max(1.0, runs - self.since_runs)
        return self.occasions > _OCCASIONS and share >= _LEAST_USUAL

    def find_rise(self, runs: float) -> bool:
        best = ENOUGH
        for place, (began, at, _) in enumerate(self.seen[: 1 - _LEAST_FINDINGS]):
            history, count = began - self.since_runs, len(self.seen) - place
            if history < _LEAST_HISTORY or self.last_at - at < 2 * _MEASURE.lasting:
                continue
            after = max(count, runs - began + 1)
            expected = after * min(1.0, (self.earlier + place) / history)
            evidence = _MEASURE.evidence(after, count, expected, 0.0, history)
            if evidence >= best and _MEASURE.is_harm(after, count, expected, 0.0):
                best, self.onset, self.usual, self.risen = evidence, (began, at), expected / after, count
        return self.onset is not None

    def share(self, runs: float) -> float:
        return min(1.0, self.risen / max(1.0, runs - self.onset[0] + 1)) if self.onset else 0.0

    def is_over(self, runs: float, at: float) -> bool:
        """Whether the runs since some recent finding look far more like the usual than like the rise."""
        assert self.onset is not None
        rise = max(2 * _MEASURE.least, 0.6 * (self.share(self.seen[-1][0]) - self.usual))
        for since, (began, when, _) in enumerate(reversed(self.seen)):
            if began < self.onset[0]:
                break
            after = runs - began
            is_calm = after and at - when >= 120 and since / after < self.usual + _MEASURE.least / 2
            if is_calm and -_MEASURE.step(after, since, after * self.usual, 0.0, rise) >= _RECOVERED:
                return True
        return False

    def close(self, runs: float, learned: bool = False) -> None:
        """The rise is left out of the usual, unless a person has accepted it."""
        history = 0.0 if self.onset is None else math.ceil(self.onset[0] - self.since_runs)
        share = self.share(runs) if learned else self.usual
        self.since_runs, self.earlier, self.seen, self.onset = runs - history, share * history, [], None
