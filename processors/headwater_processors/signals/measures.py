"""The measures that are summed by cell, and for each: what is harm, and what evidence says so.

Evidence is a log-likelihood ratio, in nats, between "it has changed" and "it is as usual".
"""

import math
from dataclasses import dataclass, field, replace

from headwater_schemas.finding import Severity

# Enough to tell someone. About one healthy observation in three million gets this far, before the test of size.
ENOUGH = 15.0
# However long something has been flawless, this share of bad runs would be no surprise.
_LEAST_SHARE = 0.002
# One run's calls are alike, so a level's observations are worth about half of independent ones.
_LIKENESS = 2.0
_ALL_MISSED = 0.99


@dataclass(frozen=True)
class Measure:
    code: str
    severity: Severity
    # A share counts bad runs among runs. Any other measure is a level, with roughly normal errors.
    is_share: bool
    # The least rise that is harm.
    least: float
    # For how many seconds it must have gone on, so that a blip tells no one.
    lasting: float
    # The kinds of part that can be at fault, with the evidence that each is granted in advance.
    causes: dict[str, float] = field(default_factory=dict)
    # A level's least standard deviation, and the most that one observation counts for.
    spread: float = 0.0
    clip: float = math.inf
    # Less will do for what is rare in healthy traffic, which has few chances to reach it.
    enough: float = ENOUGH

    def step(self, runs: float, seen: float, expected: float, variance: float, rise: float) -> float:
        """The evidence in one observation for a rise of that size, which a CUSUM adds up."""
        if not self.is_share:
            return rise * (seen - expected - rise * runs / 2) * runs / (_LIKENESS * variance)
        usual = min(0.98, max(_LEAST_SHARE, expected / runs if runs else 0.0))
        raised = min(0.99, usual + rise)
        return seen * math.log(raised / usual) + max(0.0, runs - seen) * math.log((1 - raised) / (1 - usual))

    def evidence(self, runs: float, seen: float, expected: float, variance: float, history: float) -> float:
        """For the rise that fits best, given that what is usual is known only from `history` observations."""
        if seen <= expected or runs <= 0:
            return 0.0
        if not self.is_share:
            surprise = (seen - expected) ** 2 / (runs * variance)
            each = surprise / 2
            if self.code == "cache_lost" and seen >= _ALL_MISSED * runs:
                # Normal errors understate a small cache's total loss. Cantelli's inequality bounds each miss.
                each = max(each, math.log1p(surprise))
            return runs * each / _LIKENESS * history / (history + runs)
        now, usual = min(1.0, seen / runs), max(_LEAST_SHARE, expected / runs)
        if now <= usual:
            return 0.0
        both = (runs * now + history * usual) / (runs + history)
        return runs * divergence(now, both) + history * divergence(usual, both)

    def is_harm(self, runs: float, seen: float, expected: float, variance: float) -> bool:
        if runs <= 0:
            return False
        now, usual = seen / runs, expected / runs
        if self.is_share:
            now = min(now, 1.0)
            return now - usual >= self.least and now * (1 - usual) >= 3 * usual * (1 - now)
        doubt = 2 * math.sqrt(_LIKENESS * variance) / runs
        is_most_of_cache = self.code != "cache_lost" or 1 - now <= 0.4 * (1 - usual)
        return now - usual >= self.least and now - usual - doubt >= 0.65 * self.least and is_most_of_cache


def divergence(share: float, other: float) -> float:
    """Kullback and Leibler's, between two coins."""
    other = min(1 - 1e-9, max(1e-9, other))
    heads = share * math.log(share / other) if share > 0 else 0.0
    return heads + ((1 - share) * math.log((1 - share) / (1 - other)) if share < 1 else 0.0)


_OF_MODELS = {"provider": 3.5, "model": 3.0, "service": 0.5, "agent": 0.0, "version": 0.0, "project": -1.0}
_OF_TOOLS = {"tool": 3.0, "agent": 0.5, "service": 0.0, "version": 0.0, "project": -1.0}
_OF_ANSWERS = {"agent": 3.0, "version": 1.5, "model": 1.0, "service": 0.5, "provider": 0.0, "project": -1.0}
_OF_RUNS = {"agent": 1.5, "version": 1.0, "service": 0.5, "project": 0.0}
_TENANT = {"tenant": -1.0}
_FLAG = Measure("flag_rise", "warn", True, 0.1, 30, _OF_ANSWERS, enough=12)
_SLOW = Measure("slow", "warn", False, math.log(1.85), 60, _OF_MODELS | {"agent": 1.0}, spread=0.3, clip=1.4)
# By the kind of cell and what is measured of it.
MEASURES = {
    ("model", "failed"): Measure("calls_failing", "alert", True, 0.04, 25, _OF_MODELS | _TENANT, enough=11),
    # Tools fail in ordinary work, as when a customer is not found.
    ("tool", "failed"): Measure("calls_failing", "alert", True, 0.2, 25, _OF_TOOLS | _TENANT),
    ("run", "failed"): Measure("runs_failing", "alert", True, 0.05, 25, _OF_RUNS | _TENANT),
    # Never reported. Retries are far commoner than failures, so they tell sooner where those come from.
    ("model", "stumbled"): Measure("calls_failing", "info", True, 0.1, 0, _OF_MODELS | _TENANT),
    ("model", "time"): _SLOW,
    ("tool", "time"): replace(_SLOW, causes=_OF_TOOLS),
    # A cache hits or misses whole, and for all of a run's agents at once, so chance goes further than normal errors do.
    ("model", "uncached"): Measure(
        "cache_lost", "warn", False, 0.2, 120, _OF_MODELS | {"service": 3.2}, spread=0.15, enough=28
    ),
    ("run", "cost"): Measure("dearer", "warn", False, math.log(1.5), 240, _OF_RUNS, spread=0.3, clip=2.0),
    ("model", "flag"): _FLAG,
    ("turn", "flag"): _FLAG,
    ("tool", "flag"): replace(_FLAG, least=0.2, causes=_OF_TOOLS, enough=ENOUGH),
}
