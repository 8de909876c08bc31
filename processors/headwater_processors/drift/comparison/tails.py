"""Totals and tails. A typical run can stay as it was while a few make the bill, or keep users waiting."""

import statistics
from collections.abc import Iterator
from math import log

from headwater_processors.drift.comparison.differences import (
    MIN_VALUES,
    Difference,
    Estimate,
    difference_of,
    estimate_of,
    offset_of,
    pooled,
)
from headwater_processors.drift.comparison.samples import Values
from headwater_processors.drift.measures import ROUTE
from headwater_schemas.drift import METRICS, POSITION, Metric

_FAR = 3
# For each of drift's metrics, its mean, and the share of runs far above its median.
_TAILS = {
    "cost_usd": (
        Metric("mean_cost_usd", "mean cost a run", "usd", "echo", 1, "cost"),
        Metric("dear_runs", f"runs at over {_FAR} times the usual cost", "share", "echo", 1, "cost"),
    ),
    "wall_ms": (
        Metric("mean_wall_ms", "mean end-to-end latency", "ms", "echo", 1, "time"),
        Metric("slow_runs", f"runs at over {_FAR} times the usual time", "share", "echo", 1, "time"),
    ),
}
_TESTS = 2 * len(_TAILS)
# Standard errors, by the spread of both sides together. A side that happened to miss the tail looks too steady.
_LEAST_BY_BOTH = 1.9

_Strata = list[tuple[list[float], list[float]]]


def tail_differences(base: Values, target: Values) -> Iterator[Difference]:
    for name, (mean, share) in _TAILS.items():
        place = ROUTE, METRICS[ROUTE][POSITION[ROUTE][name]]
        strata = [
            (before, after)
            for task_type, before in sorted(base.get(place, {}).items())
            if min(len(before), len(after := target.get(place, {}).get(task_type, []))) >= MIN_VALUES
        ]
        if strata:
            yield from _of_means(mean, strata)
            far = difference_of(ROUTE, share, None, pooled([_far_above(share, *sides) for sides in strata]), _TESTS)
            if far.verdict != "same":
                yield far


def _of_means(metric: Metric, strata: _Strata) -> Iterator[Difference]:
    weights = [statistics.harmonic_mean([len(before), len(after)]) for before, after in strata]
    means, variances, by_both = [0.0, 0.0], [0.0, 0.0], 0.0
    for weight, sides in zip(weights, strata, strict=True):
        share = weight / sum(weights)
        for side, values in enumerate(sides):
            means[side] += share * statistics.fmean(values)
            variances[side] += share**2 * _variance(values) / len(values) * (1 + 4 / len(values))
        by_both += share**2 * _variance([*sides[0], *sides[1]]) * 2 / weight
    if min(means) <= 0:
        return
    variance = variances[0] / means[0] ** 2 + variances[1] / means[1] ** 2
    runs = sum(len(before) for before, _ in strata), sum(len(after) for _, after in strata)
    logs = (log(mean + offset_of(metric)) for mean in means)
    difference = difference_of(ROUTE, metric, None, Estimate(next(logs), next(logs), variance, runs), _TESTS)
    if (means[1] - means[0]) ** 2 < _LEAST_BY_BOTH**2 * by_both:
        difference.verdict = "same"
        difference.low, difference.high = min(difference.low, 0.0), max(difference.high, 0.0)
    yield difference


def _variance(values: list[float]) -> float:
    mean = statistics.fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _far_above(metric: Metric, before: list[float], after: list[float]) -> Estimate:
    bound = _FAR * statistics.median(before + after)
    return estimate_of(metric, [float(value > bound) for value in before], [float(value > bound) for value in after])
