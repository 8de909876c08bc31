"""Looking again at an open incident: what else moved with it, how large it is now, and whether it is over."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from headwater_processors.drift.grouping import can_follow
from headwater_processors.drift.measures import ROUTE
from headwater_processors.drift.state import Incident, Place, Project, Signal
from headwater_processors.drift.window import MIN_BEFORE, Context, Profile, Window
from headwater_schemas.drift import METRICS

# Log likelihood ratios. The onset is already known, so these tests need less than the search for one does.
_HARM_EVIDENCE = 6.5
_SUPPORT_EVIDENCE = 5.0
_SAME_ONSET = 3.0
RECOVERED = 10.0
_RECOVERING = 3.0
_MIN_RECOVERED_RUNS = 6


def companions(context: Context, incident: Incident, window: Window, outcomes_only: bool) -> Iterator[Signal]:
    """Series that moved at the incident's onset, but too little to be found alone yet."""
    project = context.project
    known = {signal.place for signal in incident.signals}
    for task_type in dict.fromkeys(signal.place.task_type for signal in incident.signals):
        for component in project.tracks[task_type].components.values():
            for position, metric in enumerate(METRICS[component.kind]):
                is_outcome, series = metric.role == "outcome", component.series[position]
                if (outcomes_only and not is_outcome) or series.baseline is None or series.constant is not None:
                    continue
                place = Place(task_type, component.key, position)
                shift = None if place in known or context.ignores(place) else window.shift(place)
                evidence, effect = (_HARM_EVIDENCE, 1.0) if is_outcome else (_SUPPORT_EVIDENCE, 0.5)
                if shift and shift.evidence >= evidence and shift.effect >= effect:
                    signal = window.signal(place, shift, confirmed=False)
                    # The surer a shift is over the whole window, the less a quiet start speaks against it.
                    tolerance = (
                        max(_SAME_ONSET, min(shift.evidence / 2, 2 * _SAME_ONSET)) if is_outcome else _SAME_ONSET
                    )
                    if (
                        can_follow(project, incident, signal)
                        and Profile.of(project, signal).loss(window.onset) <= tolerance
                    ):
                        yield signal


def remeasure(project: Project, signal: Signal, onset: int, end: int) -> None:
    """Bring the signal's figures up to date, leaving out the runs since it began to recover, and those from `end`."""
    if signal.onset < onset + MIN_BEFORE:
        signal.onset = onset
    runs, values = project.history(signal, signal.onset)
    scores = signal.baseline.scores(values)
    signal.recovery, shifted = _recovery(scores, signal.mean_score, signal.runs)
    if _is_gone(project, signal, runs):
        signal.recovery = RECOVERED
    count = min(shifted, bisect_left(runs, end))
    if count >= 5 and signal.direction * (signal.scale.typical(values[:count]) - signal.baseline.center) > 0:
        signal.after, signal.runs = signal.scale.typical(values[:count]), count
        signal.mean_score = sum(scores[:count]) / count
        signal.evidence = max(signal.evidence, signal.baseline.evidence(scores[:count], signal.direction))


def _recovery(scores: list[float], shifted_mean: float, runs: int) -> tuple[float, int]:
    """The evidence that the latest scores centre on 0 again, not on `shifted_mean`, and how many came before those."""
    if not scores:
        return 0.0, 0
    mean = sum(scores) / len(scores)
    # The floor keeps one ordinary run from ending a shift so large that all its scores are the top one.
    variance = max(0.6, shifted_mean**2 / 4, sum([score * score for score in scores]) / len(scores) - mean**2)
    # A shift is found when it looks its worst, so its early size is taken with a pinch of salt.
    shifted_mean = math.copysign(
        max(abs(shifted_mean) / 2, abs(shifted_mean) - math.sqrt(variance / runs)), shifted_mean
    )
    sums = list(accumulate([shifted_mean * (shifted_mean / 2 - score) / variance for score in reversed(scores)]))
    best = max(sums)
    count = sums.index(best) + 1
    if best < _RECOVERING:
        return 0.0, len(scores)
    return (best if count >= _MIN_RECOVERED_RUNS else _RECOVERING), len(scores) - count


def _is_gone(project: Project, signal: Signal, runs: list[int]) -> bool:
    """Its task type goes on, and has long run without it."""
    route = project.tracks[signal.place.task_type].components.get(ROUTE)
    if route is None or not runs:
        return False
    since = sum(run > runs[-1] for run in route.runs) if route.runs[-1] > runs[-1] else 0
    return since >= 100 and since >= 10 * sum(runs[0] <= run <= runs[-1] for run in route.runs) / len(runs)


def defining(project: Project, incident: Incident) -> list[Signal]:
    """The signals that have to return for the incident to be over: the lead, the root's, and harm."""
    lead, root = incident.lead, incident.diagnosis.root
    return [
        signal
        for signal in incident.signals
        if signal is lead
        or signal.is_harm
        or (signal.confirmed and signal.is_drift and signal.place.metric.role == "cause" and at(project, signal, root))
    ]


def at(project: Project, signal: Signal, root: tuple[str, ...]) -> bool:
    component = project.component(signal.place)
    return (component.names[:1] if component.kind == "choice" else component.names) == root
