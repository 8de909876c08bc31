"""Two versions side by side. Runs are compared within each task type, so a change in the mix is not a change."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from headwater_processors.drift.effects import scale_of
from headwater_processors.drift.measures import Row
from headwater_schemas.drift import METRICS, Metric, component_label, format_value
from headwater_schemas.rules.drift import DriftRules

# With fewer than this on a side, only a gross regression can show, so finding none means little.
ENOUGH_RUNS = 20
_MIN_VALUES = 5
# The chance that any interval of the outcomes misses its true value, and again for all other metrics.
_RISK = 0.05
_MIN_OUTCOME_LOSS = 0.02
# A shift is listed from this share of the smallest effect that drift reports.
_MIN_EFFECT = 0.5
# Every run of an agent has a value of this metric.
_TOOL_CALLS = next(metric for metric in METRICS["agent"] if metric.name == "tool_calls")

Verdict = Literal["regression", "changed", "same", "too_few_runs"]


class Measured(NamedTuple):
    """One run."""

    task_type: str
    figures: dict[str, Row]


class ConfigChange(Struct):
    component: str
    what: str
    before: str
    after: str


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


class Comparison(Struct):
    base: str
    target: str
    # Runs of the task types that both versions have.
    runs: tuple[int, int]
    verdict: Verdict
    headline: str
    # The agent or `a->b` whose behaviour moved while its input did not.
    suspect: str | None
    changes: list[ConfigChange]
    # Every outcome, and each other metric that moved. Worsened outcomes lead.
    differences: list[Difference]
    # Task types that only one version has, which are left out.
    unmatched_task_types: list[str]


class _Estimate(NamedTuple):
    before: float
    after: float
    variance: float
    runs: tuple[int, int]


def compare(
    base: str, target: str, sides: tuple[Sequence[Measured], Sequence[Measured]], changes: list[ConfigChange]
) -> Comparison:
    task_types = [{run.task_type for run in side} for side in sides]
    shared = task_types[0] & task_types[1]
    base_runs, target_runs = (sum(run.task_type in shared for run in side) for side in sides)
    differences = _differences(_values(sides[0]), _values(sides[1]))
    broken = [each for each in differences if each.role == "outcome" and each.verdict == "worse"]
    moved = [each for each in differences if each.verdict != "same"]
    suspect = _suspect(moved, broken, changes)
    verdict: Verdict = "changed" if moved else "same"
    if broken or min(base_runs, target_runs) < ENOUGH_RUNS:
        verdict = "regression" if broken else "too_few_runs"
    differences.sort(key=lambda each: (each not in broken, each.component != suspect, each.verdict == "same"))
    changes = sorted(changes, key=lambda each: each.component != suspect)
    unmatched = sorted(task_types[0] ^ task_types[1])
    comparison = Comparison(
        base, target, (base_runs, target_runs), verdict, "", suspect, changes, differences, unmatched
    )
    comparison.headline = _headline(comparison)
    return comparison


_Values = dict[tuple[str, Metric], dict[str, list[float]]]


def _values(runs: Iterable[Measured]) -> _Values:
    rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for task_type, figures in runs:
        for key, row in figures.items():
            rows[key, task_type].append(row)
    values: _Values = defaultdict(dict)
    for (key, task_type), measured in rows.items():
        for metric, column in zip(METRICS[key.partition("/")[0]], zip(*measured, strict=False), strict=False):
            values[key, metric][task_type] = [value for value in column if value is not None]
    return values


def _add_untaken_choices(values: _Values, other: _Values) -> None:
    """A handoff that only the other version ever took had a share of zero in this one."""
    for key, metric in other:
        if key.startswith("choice/"):
            turns = values.get((f"agent/{key.split('/')[1]}", _TOOL_CALLS), {})
            for task_type, seen in turns.items():
                values[key, metric].setdefault(task_type, [0.0] * len(seen))


def _differences(base: _Values, target: _Values) -> list[Difference]:
    _add_untaken_choices(base, target)
    _add_untaken_choices(target, base)
    estimates: list[tuple[str, Metric, str | None, _Estimate]] = []
    for key, metric in sorted(base.keys() & target.keys(), key=lambda each: (each[0] != "route", each[0], each[1])):
        strata = {
            task_type: _estimate(metric, before, after)
            for task_type, before in sorted(base[key, metric].items())
            if min(len(before), len(after := target[key, metric].get(task_type, []))) >= _MIN_VALUES
        }
        if strata:
            estimates.append((key, metric, None, _pooled(list(strata.values()))))
        if len(strata) > 1 and key == "route" and metric.role == "outcome":
            # A release may break one kind of task and leave the total looking well.
            estimates += [(key, metric, task_type, estimate) for task_type, estimate in strata.items()]
    outcomes = sum(metric.role == "outcome" for _, metric, _, _ in estimates)
    found = [
        _difference(
            key, metric, task_type, estimate, outcomes if metric.role == "outcome" else len(estimates) - outcomes
        )
        for key, metric, task_type, estimate in estimates
    ]
    headline = ("success", "score", "wall_ms", "cost_usd")
    return [
        each
        for each in found
        if each.verdict != "same" or (each.kind == "route" and each.metric in headline and each.task_type is None)
    ]


def _is_amount(metric: Metric) -> bool:
    return metric.unit not in ("share", "score", "count")


def _offset(metric: Metric) -> float:
    """Added before taking logarithms, since an amount can be zero."""
    return 1.0 if metric.unit == "tokens" or metric.name.endswith("_ms") else 1e-9


def _estimate(metric: Metric, before: list[float], after: list[float]) -> _Estimate:
    (base_mean, base_variance), (target_mean, target_variance) = (_mean(metric, side) for side in (before, after))
    return _Estimate(base_mean, target_mean, base_variance + target_variance, (len(before), len(after)))


def _mean(metric: Metric, values: list[float]) -> tuple[float, float]:
    """A mean and its variance. For amounts it is a trimmed mean of logarithms, with Yuen's variance."""
    count, cut = len(values), 0
    if _is_amount(metric):
        values, cut = sorted(math.log(max(0.0, value) + _offset(metric)) for value in values), count // 10
        values = [values[cut]] * cut + values[cut : count - cut] + [values[-cut - 1]] * cut
    kept = count - 2 * cut
    # A rate that was never, or always, seen is still uncertain: count one run each way (Agresti and Caffo).
    spread = [*values, 0.0, 1.0] if metric.unit == "share" else values
    center = statistics.fmean(spread)
    squares = sum((value - center) ** 2 for value in spread)
    # The last factor gives a small sample about the width of Student's t.
    return statistics.fmean(values[cut : count - cut]), squares / (kept * (kept - 1)) * (1 + 4 / kept)


def _pooled(strata: list[_Estimate]) -> _Estimate:
    """Both sides get the same mix of task types."""
    weights = [statistics.harmonic_mean(each.runs) for each in strata]
    weighted = [(weight / sum(weights), each) for weight, each in zip(weights, strata, strict=True)]
    return _Estimate(
        sum(weight * each.before for weight, each in weighted),
        sum(weight * each.after for weight, each in weighted),
        sum(weight**2 * each.variance for weight, each in weighted),
        (sum(each.runs[0] for each in strata), sum(each.runs[1] for each in strata)),
    )


def _difference(key: str, metric: Metric, task_type: str | None, estimate: _Estimate, tests: int) -> Difference:
    before, after = estimate.before, estimate.after
    margin = statistics.NormalDist().inv_cdf(1 - _RISK / 2 / tests) * math.sqrt(estimate.variance)
    bounds = [after - before, after - before - margin, after - before + margin]
    if _is_amount(metric):
        bounds = [math.expm1(min(50.0, bound)) for bound in bounds]
        before, after = (max(0.0, math.exp(side) - _offset(metric)) for side in (before, after))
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


def _suspect(moved: list[Difference], broken: list[Difference], changes: list[ConfigChange]) -> str | None:
    """Of the components that moved by more than their input did: one that fails, one that changed, the largest."""
    causes = [each for each in moved if each.role == "cause" and each.verdict != "better"]
    wrote = {each.component: _magnitude(each) for each in causes if each.metric == "output_tokens"}
    received: dict[str, float] = defaultdict(float)
    for each in causes:
        if each.metric == "payload_tokens":
            receiver = each.component.rpartition("->")[2]
            received[receiver] = max(received[receiver], _magnitude(each))
    sizes: dict[str, float] = defaultdict(float)
    for each in causes:
        sender = each.component.partition("->")[0]
        name = sender if each.kind == "choice" else each.component
        # Shifts fade as they travel, so an agent that moved less than its input only passed one on.
        passed_on = sender in wrote if each.kind == "handoff" else wrote.get(name, 0.0) < received[name]
        if not passed_on:
            sizes[name] = max(sizes[name], _magnitude(each))
    failing, changed = {each.component for each in broken}, {change.component for change in changes}
    large = [name for name, size in sizes.items() if size >= max(sizes.values()) / 2]
    only_change = changes[0].component if len(changed) == 1 and broken else None
    return max(large, key=lambda name: (name in failing, name in changed, sizes[name]), default=only_change)


def _magnitude(difference: Difference) -> float:
    return abs(math.log1p(max(-0.99, difference.size))) if difference.relative else 2 * min(1, abs(difference.size))


def _headline(comparison: Comparison) -> str:
    pair, suspect = f"from {comparison.base} to {comparison.target}", comparison.suspect
    if comparison.verdict == "too_few_runs":
        base_runs, target_runs = comparison.runs
        return f"Too few runs to judge {pair}: {base_runs} and {target_runs} comparable, of {ENOUGH_RUNS} needed each."
    whats = " and ".join(dict.fromkeys(each.what for each in comparison.changes if each.component == suspect))
    cause = f"{suspect}'s {whats} change" if whats else f"a shift in {suspect}, which has no recorded change"
    if comparison.verdict == "regression":
        worst = comparison.differences[0]
        owner = "" if worst.kind == "route" else f"{worst.component}'s "
        task = f" on {worst.task_type} tasks" if worst.task_type else ""
        values = f"{format_value(worst.before, worst.unit)} to {format_value(worst.after, worst.unit)}"
        ending = f"with {cause}" if suspect else "with no clear cause"
        return f"Regression {pair}: {owner}{worst.label}{task} went from {values}, {ending}."
    if comparison.verdict == "changed":
        return f"No outcome is worse {pair}. Behaviour changed{f' with {cause}' if suspect else ''}."
    return f"No measurable difference {pair}."
