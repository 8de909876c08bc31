"""From a high CUSUM, or a canary with enough runs, to a signal."""

import math
from collections.abc import Iterator
from operator import itemgetter

from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.changes import Change
from headwater_processors.drift.state import Place, Signal
from headwater_processors.drift.window import MIN_BEFORE, Context, Window, shift_between
from headwater_schemas.drift import METRICS

# A CUSUM is examined from this far below the threshold, as it is tuned to one size of shift and the test is not.
SCREEN_BELOW = 4.0
# This many runs in a row can be a hiccup, however wild they are.
_BURST = 3
_BURST_ALLOWANCE = 3.5
_RATE_BURST_ALLOWANCE = 5.5
_HUGE_RUNS = 5
_LONGEST_SHIFT = 150
_LOAD_ERRORS = 2.0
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
    scores = baseline.scores(values)
    fits = baseline.profile(scores, direction)
    start = fits.index(max(fits))
    values, scores = values[start:], scores[start:]
    after, evidence = scale.typical(values), baseline.evidence(scores, direction)
    # Load makes times wander by nearly the minimum effect, so theirs must be beyond it with some certainty.
    doubt = _LOAD_ERRORS * _relative_error(baseline, len(values)) if place.metric.family == "time" else 0.0
    if len(values) < _HUGE_RUNS or direction * scale.effect(baseline.center, after * math.exp(-direction * doubt)) < 1:
        return None
    # For a rate, the three runs of a burst are most of the evidence that a real shift has at first.
    allowance = _BURST_ALLOWANCE if scale.trimmed else _RATE_BURST_ALLOWANCE
    lasting = baseline.evidence(_without_burst(scores, direction), direction) >= threshold - allowance
    huge = all(
        _is_far(baseline, value, direction) and abs(scale.effect(baseline.center, value)) >= 2
        for value in values[-_HUGE_RUNS:]
    )
    if not (huge or (evidence >= threshold and lasting)):
        return None
    mean_score = sum(scores) / len(scores)
    signal = Signal(place, direction, baseline, scale, runs[start], after, evidence, len(values), mean_score)
    return signal if _holds_in_order_of_start(context, signal) else None


def _holds_in_order_of_start(context: Context, signal: Signal) -> bool:
    """When a batch drains or traffic stops, its longest runs end last. That looks like a shift only in order of ends."""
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


def _without_burst(scores: list[float], direction: int) -> list[float]:
    start = max(range(len(scores) - _BURST + 1), key=lambda place: direction * sum(scores[place : place + _BURST]))
    return scores[:start] + scores[start + _BURST :]


def _is_far(baseline: Baseline, value: float, direction: int) -> bool:
    """Beyond the band by more than the band is wide, and beyond nearly all of the baseline."""
    width = baseline.high - baseline.low
    if direction > 0:
        return value > baseline.high + width and baseline.scores([value])[0] > 1.7
    return value * baseline.high < baseline.low * baseline.low and baseline.scores([value])[0] < -1.7


def _relative_error(baseline: Baseline, runs: int) -> float:
    """The standard error of the ratio between the typical value of so many runs and the baseline's."""
    deviation = min(1.0, (baseline.high - baseline.low) / 2.56 / baseline.center) if baseline.center > 0 else 0.0
    return deviation * math.sqrt(1 / runs + 1 / baseline.runs)
