"""How far each metric moved, with intervals that hold jointly."""

import math
import statistics
from typing import Literal, NamedTuple

from msgspec import Struct

from headwater_processors.drift.comparison.samples import Values
from headwater_processors.drift.effects import scale_of
from headwater_schemas.drift import Metric, component_label
from headwater_schemas.rules.drift import DriftRules

MIN_VALUES = 5
# The chance that any interval of the outcomes misses its true value, and again for the tails and for all the rest.
_RISK = 0.05
_MIN_OUTCOME_LOSS = 0.02
# A shift is listed from this share of the smallest effect that drift reports.
_MIN_EFFECT = 0.5


class Difference(Struct):
    """`size`, `low` and `high` are relative (0.5 is half as much again) if `relative`, else in the metric's unit."""

    kind: str
    component: str
    metric: str
    label: str
    unit: str
    role: str
    # None is all task types together.
    task_type: str | None
    before: float
    after: float
    size: float
    low: float
    high: float
    relative: bool
    runs: tuple[int, int]
    verdict: Literal["worse", "better", "shifted", "same"]


class Estimate(NamedTuple):
    before: float
    after: float
    variance: float
    runs: tuple[int, int]


def differences_between(base: Values, target: Values) -> list[Difference]:
    estimates: list[tuple[str, Metric, str | None, Estimate]] = []
    for key, metric in sorted(base.keys() & target.keys(), key=lambda each: (each[0] != "route", each[0], each[1])):
        strata = {
            task_type: estimate_of(metric, before, after)
            for task_type, before in sorted(base[key, metric].items())
            if min(len(before), len(after := target[key, metric].get(task_type, []))) >= MIN_VALUES
        }
        if strata:
            estimates.append((key, metric, None, pooled(list(strata.values()))))
        if len(strata) > 1 and key == "route" and metric.role == "outcome":
            # A release may break one kind of task and leave the total looking well.
            estimates += [(key, metric, task_type, estimate) for task_type, estimate in strata.items()]
    outcomes = sum(metric.role == "outcome" for _, metric, _, _ in estimates)
    found = [
        difference_of(
            key, metric, task_type, estimate, outcomes if metric.role == "outcome" else len(estimates) - outcomes
        )
        for key, metric, task_type, estimate in estimates
    ]
    headline = ("success", "score", "wall_ms", "cost_usd")
    for each in found:
        if each.kind == "route" and each.metric in ("wall_ms", "cost_usd"):
            # It is listed beside its mean.
            each.label = f"typical {each.label}"
    return [
        each
        for each in found
        if each.verdict != "same"
        or (each.kind == "route" and each.task_type is None and each.metric.partition(":")[0] in headline)
    ]


def _is_amount(metric: Metric) -> bool:
    return metric.unit not in ("share", "score", "count")


def offset_of(metric: Metric) -> float:
    """Added before taking logarithms, since an amount can be zero."""
    return 1.0 if metric.unit == "tokens" or metric.name.endswith("_ms") else 1e-9


def estimate_of(metric: Metric, before: list[float], after: list[float]) -> Estimate:
    (base_mean, base_variance), (target_mean, target_variance) = (_mean(metric, side) for side in (before, after))
    return Estimate(base_mean, target_mean, base_variance + target_variance, (len(before), len(after)))


def _mean(metric: Metric, values: list[float]) -> tuple[float, float]:
    """A mean and its variance. For amounts it is a trimmed mean of logarithms, with Yuen's variance."""
    count, cut = len(values), 0
    if _is_amount(metric):
        values, cut = sorted(math.log(max(0.0, value) + offset_of(metric)) for value in values), count // 10
        values = [values[cut]] * cut + values[cut : count - cut] + [values[-cut - 1]] * cut
    kept = count - 2 * cut
    # A rate that was never, or always, seen is still uncertain: count one run each way (Agresti and Caffo).
    spread = (
        [*values, 0.0, 1.0] if metric.unit == "share" or (metric.unit == "score" and {*values} <= {0, 1}) else values
    )
    center = statistics.fmean(spread)
    squares = sum((value - center) ** 2 for value in spread)
    # The last factor gives a small sample about the width of Student's t.
    return statistics.fmean(values[cut : count - cut]), squares / (kept * (kept - 1)) * (1 + 4 / kept)


def pooled(strata: list[Estimate]) -> Estimate:
    """Both sides get the same mix of task types."""
    weights = [statistics.harmonic_mean(each.runs) for each in strata]
    weighted = [(weight / sum(weights), each) for weight, each in zip(weights, strata, strict=True)]
    return Estimate(
        sum(weight * each.before for weight, each in weighted),
        sum(weight * each.after for weight, each in weighted),
        sum(weight**2 * each.variance for weight, each in weighted),
        (sum(each.runs[0] for each in strata), sum(each.runs[1] for each in strata)),
    )


def difference_of(key: str, metric: Metric, task_type: str | None, estimate: Estimate, tests: int) -> Difference:
    before, after = estimate.before, estimate.after
    margin = statistics.NormalDist().inv_cdf(1 - _RISK / 2 / tests) * math.sqrt(estimate.variance)
    bounds = [after - before, after - before - margin, after - before + margin]
    if _is_amount(metric):
        bounds = [math.expm1(min(50.0, bound)) for bound in bounds]
        before, after = (max(0.0, math.exp(side) - offset_of(metric)) for side in (before, after))
    elif metric.unit == "share":
        bounds = [max(-1.0, min(1.0, bound)) for bound in bounds]
    size, low, high = (round(bound, 4) for bound in bounds)
    if metric.role == "outcome":
        matters = abs(size) >= _MIN_OUTCOME_LOSS
    else:
        matters = abs(scale_of(metric, DriftRules()).effect(before, after)) >= _MIN_EFFECT
    verdict: Literal["worse", "better", "shifted", "same"] = "same"
    if matters and low * high > 0:
        verdict = "shifted" if not metric.worse else "worse" if size * metric.worse > 0 else "better"
    place = (
        key.partition("/")[0],
        component_label(key),
        metric.name,
        metric.label,
        metric.unit,
        metric.role,
        task_type,
    )
    before, after = float(f"{before:.5g}"), float(f"{after:.5g}")
    return Difference(*place, before, after, size, low, high, _is_amount(metric), estimate.runs, verdict)
