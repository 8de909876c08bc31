"""A sample's distribution as a small table of rank scores, and the evidence that other values lie beyond it.

A value's score is the mean of a standard normal over its bin of ranks, so scores are bounded, and are alike for
every distribution, ties included. With `cost(tilt) = log E[exp(tilt * score)]` under the baseline,
`tilt * score - cost(tilt)` is a log likelihood ratio: a sum of them passes `h` by chance at most `exp(-h)` of the time.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from statistics import NormalDist

from msgspec import Struct

from headwater_processors.drift.effects import Scale

# Shifts of about this many standard deviations are each given a test, and the best one counts.
TILTS = (0.35, 0.7, 1.2, 2.0, 3.2)
_QUANTILES = (0.0, 0.04, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.96, 1.0)
_NORMAL = NormalDist()


class Baseline(Struct, frozen=True, array_like=True):
    runs: int
    center: float
    low: float
    high: float
    # A value is in bin `bisect_left(cuts, value)`. `ranks` counts the baseline's values up to each cut.
    cuts: list[float]
    ranks: tuple[int, ...]

    @classmethod
    def of(cls, values: Sequence[float], scale: Scale) -> "Baseline":
        ordered, last = sorted(values), len(values) - 1
        ranks: dict[float, int] = {}
        for value in dict.fromkeys([ordered[place] for place in _cut_places(last)]):
            below, through = bisect_left(ordered, value), bisect_right(ordered, value)
            if through - below > 1:
                # Tied values get a bin of their own. The margin is for sums that round differently.
                slack = abs(value) * 1e-9 + 1e-12
                ranks[value - slack] = below + 1
                value += slack
            ranks[value] = through
        low, high = ordered[round(0.1 * last)], ordered[round(0.9 * last)]
        return cls(len(values), scale.typical(ordered), low, high, sorted(ranks), tuple(sorted(ranks.values())))

    def widened(self, down: float, up: float, continuous: bool) -> "Baseline":
        """The same, but blind to values this close to its middle. Values like 0 and 1 must keep their own bins."""
        middle = (self.runs + 1) / 2
        sides = [(cut, rank >= middle) for cut, rank in zip(self.cuts, self.ranks, strict=True)]
        if continuous:
            cuts = [cut + up if above else cut - down for cut, above in sides]
        else:
            cuts = [max(cut, self.center + up) if above else min(cut, self.center - down) for cut, above in sides]
        return Baseline(self.runs, self.center, self.low, self.high, cuts, self.ranks)

    @property
    def deviation(self) -> float:
        """The standard deviation of a normal distribution with the same band."""
        return (self.high - self.low) / 2.56

    def relative_error(self, runs: int) -> float:
        """The standard error of the ratio between the typical value of so many runs and the baseline's."""
        spread = min(1.0, self.deviation / self.center) if self.center > 0 else 0.0
        return spread * math.sqrt(1 / runs + 1 / self.runs)

    def scores(self, values: Sequence[float]) -> list[float]:
        table, cuts = _bins(self.runs, self.ranks)[0], self.cuts
        return [table[bisect_left(cuts, value)] for value in values]

    def steps(self, tilt: float) -> list[tuple[float, float]]:
        """For each bin, the log likelihood ratio of a rise and of a fall."""
        return _steps(self.runs, self.ranks, tilt)

    def evidence(self, scores: Sequence[float], direction: int) -> float:
        """The log likelihood ratio of a shift, less what the baseline's own sampling error could explain."""
        total, count = direction * sum(scores), len(scores)
        best = max([tilt * total - count * cost for tilt, cost in self._costs(direction)])
        return max(0.0, best) * self.runs / (self.runs + count)

    def profile(self, scores: Sequence[float], direction: int) -> list[float]:
        """For each position, the log likelihood ratio of a shift that starts there and lasts to the end."""
        backwards = [direction * score for score in reversed(scores)]
        sums = [accumulate([tilt * score - cost for score in backwards]) for tilt, cost in self._costs(direction)]
        return list(map(max, *sums))[::-1]

    def _costs(self, direction: int) -> list[tuple[float, float]]:
        return [(tilt, _cost(self.runs, self.ranks, direction * tilt)) for tilt in TILTS]


@lru_cache(maxsize=4096)
def _bins(runs: int, ranks: tuple[int, ...]) -> tuple[list[float], list[float]]:
    """Each bin's score and probability. A new value is as likely to fall in any of the `runs + 1` gaps."""
    edges = [0.0, *(rank / (runs + 1) for rank in ranks), 1.0]
    heights = [0.0, *(_NORMAL.pdf(_NORMAL.inv_cdf(edge)) for edge in edges[1:-1]), 0.0]
    shares = [right - left for left, right in pairwise(edges)]
    return [(left - right) / share for (left, right), share in zip(pairwise(heights), shares, strict=True)], shares


@lru_cache(maxsize=4096)
def _steps(runs: int, ranks: tuple[int, ...], tilt: float) -> list[tuple[float, float]]:
    """Most series share a few of these tables, which then stay in the CPU's cache."""
    rise, fall = _cost(runs, ranks, tilt), _cost(runs, ranks, -tilt)
    return [(tilt * score - rise, -tilt * score - fall) for score in _bins(runs, ranks)[0]]


@lru_cache(maxsize=256)
def _cut_places(last: int) -> list[int]:
    """How much lies beyond a sample's very extremes is too uncertain to build evidence on."""
    outer = min(2, last // 15)
    return [min(last - outer, max(outer, round(share * last))) for share in _QUANTILES]


@lru_cache(maxsize=16384)
def _cost(runs: int, ranks: tuple[int, ...], tilt: float) -> float:
    return math.log(sum([share * math.exp(tilt * score) for score, share in zip(*_bins(runs, ranks), strict=True)]))
