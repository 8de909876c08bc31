"""From a high CUSUM, or a canary with enough runs, to a signal."""

import math
import statistics
from collections.abc import Iterator
from operator import itemgetter

from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.changes import Change
from headwater_processors.drift.effects import Scale
from headwater_processors.drift.state import Place, Signal
from headwater_processors.drift.window import MIN_BEFORE, Context, Window, shift_between
from headwater_schemas.drift import METRICS

# A CUSUM is examined from this far below the threshold, as it is tuned to one size of shift and the test is not.
SCREEN_BELOW = 4.0
# This many runs in a row can be a hiccup, however wild they are.
_BURST = 3
_BURST_ALLOWANCE = 3.5
_RATE_BURST_ALLOWANCE = 5.5
_WILD = 2.5
# An unlucky baseline misleads test after test, so a small one has a higher threshold: by 1 at this size.
_SMALL_BASELINE = 60
_HUGE_RUNS = 5
_LONGEST_SHIFT = 150
_MOST_LOAD_ERRORS = 2.5
# A canary is tested once on a few series, not after every run on all of them.
_CANARY_DISCOUNT = 2.5
_CANARY_TESTS_UNTIL = 200


def examine(context: Context, place: Place, direction: int) -> Signal | None:
    """The signal, if the shift is certain, large enough, and more than a few outliers."""
    component, series = context.project.component(place), context.project.series_at(place)
    baseline, scale, threshold = series.baseline, context.scale(place), context.threshold_of(place.metric)
    runs, values = component.values(place.position, series.since)
    if baseline is None or len(values) < _HUGE_RUNS:
        return None
    runs, values = runs[-_LONGEST_SHIFT:], values[-_LONGEST_SHIFT:]
    threshold += _SMALL_BASELINE / baseline.runs
    scores = baseline.scores(values)
    fits = baseline.profile(scores, direction)
    start = fits.index(max(fits))
    values, scores = values[start:], scores[start:]
    after, evidence = scale.typical(values), baseline.evidence(scores, direction)
    doubt = _load_doubt(context, place, runs[start], len(values), baseline) if place.metric.family == "time" else 0.0
    if len(values) < _HUGE_RUNS or direction * scale.effect(baseline.center, after * math.exp(-direction * doubt)) < 1:
        return None
    huge = all(
        _is_far(baseline, value, direction) and abs(scale.effect(baseline.center, value)) >= 2
        for value in values[-_HUGE_RUNS:]
    )
    if not (huge or (evidence >= threshold and _outlasts_a_burst(baseline, scale, values, direction, threshold))):
        return None
    mean_score = sum(scores) / len(scores)
    signal = Signal(place, direction, baseline, scale, runs[start], after, evidence, len(values), mean_score)
    return signal if _holds_in_order_of_start(context, signal) else None


def _holds_in_order_of_start(context: Context, signal: Signal) -> bool:
    """When a batch drains, its longest runs end last. That looks like a shift only in order of their ends."""
    project, direction = context.project, signal.direction
    runs, values = project.history(signal, project.series_at(signal.place).since)
    starts = [project.mark(run).started_at for run in runs]
    if max(starts[: -signal.runs], default=0.0) <= min(starts[-signal.runs :]):
        return True
    values = [value for _, value in sorted(zip(starts, values, strict=True), key=itemgetter(0))]
    fits = signal.baseline.profile(signal.baseline.scores(values), direction)
    split = max(MIN_BEFORE, fits.index(max(fits)))
    if len(values) - split < _HUGE_RUNS:
        return False
    shift = shift_between(values[:split], values[split:], signal.scale)
    return (
        shift.direction == direction and shift.evidence >= context.threshold_of(signal.place.metric) - _BURST_ALLOWANCE
    )


def examine_canary(context: Context, change: Change) -> Iterator[Signal]:
    """A canary's few runs barely move a series, so they are tested apart, against the runs before and beside them."""
    if change.run is None or not change.canary or not change.next_test <= change.served <= _CANARY_TESTS_UNTIL:
        return
    change.next_test = change.served + 1 + change.served // 6
    window, excluded = Window(context, change.run, [], canary=change.run), frozenset(change.excluded)
    for component in list(context.project.tracks[change.task_type].components.values()):
        own = component.names[:1] == (change.component,)
        for position, metric in enumerate(METRICS[component.kind]):
            place = Place(change.task_type, component.key, position)
            if not (metric.role == "outcome" or (own and metric.role == "cause")) or context.ignores(place):
                continue
            shift = window.shift(place)
            if shift is None or shift.effect < 1 or shift.evidence < context.threshold - _CANARY_DISCOUNT:
                continue
            runs, values = component.values(position, change.run)
            beside = [value for run, value in zip(runs, values, strict=True) if run in excluded]
            if shift.direction == -metric.worse or not beside:
                continue
            against = shift_between(beside, window.sides(place)[1], context.scale(place))
            if against.direction == shift.direction and against.effect >= 0.6 * shift.effect:
                yield window.signal(place, shift, confirmed=True)


def _outlasts_a_burst(baseline: Baseline, scale: Scale, values: list[float], direction: int, threshold: float) -> bool:
    """The evidence holds without the three wildest values, and mostly without the worst three in a row."""
    scores = baseline.scores(values)
    start = max(range(len(scores) - _BURST + 1), key=lambda place: direction * sum(scores[place : place + _BURST]))
    remainder = baseline.evidence(scores[:start] + scores[start + _BURST :], direction)
    if not scale.trimmed:
        # For a rate, three failures are most of the evidence that a real shift has at first.
        return remainder >= threshold - _RATE_BURST_ALLOWANCE
    ordered = sorted(values, reverse=direction > 0)
    middle = ordered[len(ordered) // 2]
    wild = sum(max(value, middle) > _WILD * min(value, middle) for value in ordered[:_BURST])
    tame = baseline.evidence(baseline.scores(ordered[wild:]), direction)
    return remainder >= threshold - _BURST_ALLOWANCE and tame >= threshold


def _is_far(baseline: Baseline, value: float, direction: int) -> bool:
    """Beyond the band by more than the band is wide, and in the baseline's outermost bin."""
    width = baseline.high - baseline.low
    if direction > 0:
        return value > baseline.high + width and value > baseline.cuts[-1]
    return value * baseline.high < baseline.low * baseline.low and value <= baseline.cuts[0]


def _load_doubt(context: Context, place: Place, onset: int, runs: int, baseline: Baseline) -> float:
    """How much of a shift in time, as a logarithm, is not counted towards its effect.

    Load makes times wander by nearly the minimum effect, so noise must not tip it over. Load slows every agent:
    the more that the others slowed too, the more standard errors are taken off.
    """
    error = baseline.relative_error(runs)
    if not place.key.startswith("agent/"):
        return _MOST_LOAD_ERRORS * error
    shared = []
    for other in context.project.tracks[place.task_type].of_kind("agent"):
        usual, values = other.series[place.position].baseline, other.values(place.position, onset)[1]
        if other.key != place.key and usual and usual.center > 0 and values:
            shared.append(context.scale(place).typical(values) / usual.center - 1)
    return min(_MOST_LOAD_ERRORS * error, error + abs(statistics.median(shared or [0.0])))
