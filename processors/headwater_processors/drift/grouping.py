"""Whether a new signal belongs to an open incident, or starts one."""

import math
from bisect import bisect_left
from typing import Literal

from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.diagnosis import diagnose
from headwater_processors.drift.state import Diagnosis, Incident, Project, Signal
from headwater_processors.drift.walk import Graph
from headwater_processors.drift.window import MIN_BEFORE, Context, Profile, Window, shift_between

MAX_INCIDENTS = 20
# Log likelihood ratios. Two signals began together if one onset costs them no more than this.
_SAME_ONSET = 4.0
_SAME_ONSET_UNRELATED = 1.5
_SAME_HARM = 8.0
# A signal is a second incident if it differs this surely from its own values since the first one began.
_SURELY_NEW = 11.0
_SURELY_OLD = 5.0
_STILL_MOVING = 3.0
_STEP_EVIDENCE = 9.0
_STEP_EFFECT = 1.3
_STEP_RUNS = 25
_GROWING = ("output", "input", "time", "cost")


def assign(context: Context, signal: Signal, can_wait: bool) -> Incident | Literal["new", "wait"]:
    """`wait` is for a signal that could be either, while more runs can still settle it."""
    project = context.project
    if not project.incidents:
        return "new"
    incidents = sorted(project.incidents, key=lambda incident: -incident.onset)
    profile = Profile.of(project, signal)
    costs = [(profile.disagreement(Profile.of(project, incident.lead)), incident) for incident in incidents]
    for cost, incident in costs:
        # One failure shows in several outcomes, whose onsets are all rough.
        if signal.is_harm and incident.harmful and cost <= _SAME_HARM:
            return incident
    for cost, incident in costs:
        if cost <= (_SAME_ONSET if can_follow(project, incident, signal) else _SAME_ONSET_UNRELATED):
            return incident
    nearest = min(costs, key=lambda pair: pair[0])[1]
    closest = min(incidents, key=lambda incident: abs(incident.onset - signal.onset))
    if _are_close(project, *sorted((closest.onset, signal.onset))) or len(incidents) >= MAX_INCIDENTS:
        return closest
    onsets = [incident.onset for incident in incidents]
    window = Window(context, signal.onset, onsets, signal.canary, local=True)
    shift = window.shift(signal.place)
    novelty = shift.evidence if shift and shift.direction == signal.direction and shift.effect >= 0.7 else 0.0
    if novelty < _SURELY_OLD and can_follow(project, nearest, signal):
        return nearest
    diagnosis = diagnose(context, [signal], signal, onsets)
    if owner := next((each for each in incidents if _explains(window, each, signal, diagnosis)), None):
        return owner
    if novelty >= _SURELY_NEW or not any(can_follow(project, incident, signal) for incident in incidents):
        return "new"
    if can_wait:
        return "wait"
    return nearest if novelty < (_SURELY_NEW + _SURELY_OLD) / 2 and can_follow(project, nearest, signal) else "new"


def can_follow(project: Project, incident: Incident, signal: Signal) -> bool:
    """Whether the incident could have moved this series. Failing calls and slow tools are an agent's own."""
    metric, names, root = signal.place.metric, project.component(signal.place).names, incident.diagnosis.root
    if metric.role != "cause" or not incident.diagnosis.clear or names[0] == root[0]:
        return True
    graph = Graph(project.tracks[signal.place.task_type])
    if names[0] in graph.upstream(root[0]):
        return metric.family in ("output", "input", "route")
    return graph.reaches(root[0], names[0]) and metric.family not in ("tool errors", "model errors", "retries")


def _are_close(project: Project, earlier: int, later: int) -> bool:
    """Where runs overlap, those from before and after one onset go on ending side by side for a while."""
    if later - earlier < MIN_BEFORE:
        return True
    longest = max(mark.ended_at - mark.started_at for mark in map(project.mark, range(later - 5, later + 5)))
    return project.remembers(earlier) and project.mark(later).ended_at - project.mark(earlier).ended_at <= longest


def _explains(window: Window, incident: Incident, signal: Signal, own: Diagnosis) -> bool:
    """Whether the incident accounts for a signal that began after it. `own` is the signal's diagnosis by itself."""
    known, lead = incident.diagnosis, incident.lead
    # A rare task type meets a release long after the common ones did.
    if own.own_change:
        return known.trigger is not None and own.own_change.repeats(known.trigger)
    if (
        own.trigger
        and known.trigger
        and (own.trigger.what, own.trigger.after) == (known.trigger.what, known.trigger.after)
    ):
        return True
    if not own.clear and (incident.harmful if signal.is_harm else _only_follows(window.project, signal)):
        return True
    if (
        _is_creep(window, incident)
        and signal.place.metric.family in _GROWING
        and can_follow(window.project, incident, signal)
    ):
        return True
    if not (known.trigger and known.trigger.canary) and _is_step(window, signal):
        return False
    if own.root == known.root and any(
        each.place[1:] == signal.place[1:] and each.is_drift for each in incident.signals
    ):
        return True
    # Its cause is still moving, as in a creep or a widening rollout.
    shift = window.shift(lead.place)
    if shift is None or shift.direction != lead.direction or shift.evidence < _STILL_MOVING or shift.effect < 0.3:
        return False
    return can_follow(window.project, incident, signal)


def _is_creep(window: Window, incident: Incident) -> bool:
    """Its lead was still moving away between its own onset and the window's."""
    lead = incident.lead
    runs, values = window.project.history(lead, incident.onset)
    values = values[: bisect_left(runs, window.onset)]
    half = len(values) // 2
    if half < MIN_BEFORE or incident.diagnosis.own_change:
        return False
    shift = shift_between(values[:half], values[half:], lead.scale)
    return shift.direction == lead.direction and shift.evidence >= _STILL_MOVING and shift.effect >= 0.3


def _is_step(window: Window, signal: Signal) -> bool:
    """It jumped from its last few values, which a creep does not."""
    before, after = window.sides(signal.place)
    if signal.place.metric.role != "cause" or not before or not after:
        return False
    before, after = before[-_STEP_RUNS:], after[:_STEP_RUNS]
    shift = shift_between(before, after, signal.scale)
    # The onset was put where the jump looks largest, so noise is taken off.
    doubt = 1.5 * Baseline.of(before, signal.scale).relative_error(len(after)) if signal.scale.trimmed else 0.0
    effect = signal.direction * signal.scale.effect(shift.before, shift.after * math.exp(-signal.direction * doubt))
    return effect >= _STEP_EFFECT and shift.evidence >= _STEP_EVIDENCE


def _only_follows(project: Project, signal: Signal) -> bool:
    """Of the echoes, only an agent's price and a wait outside a join can move by themselves."""
    component, metric = project.component(signal.place), signal.place.metric
    if component.kind == "handoff" and metric.name == "wait_ms":
        return len(Graph(project.tracks[signal.place.task_type]).senders.get(component.names[1], ())) > 1
    return metric.role == "echo" and (component.kind, metric.name) != ("agent", "cost_usd")
