"""Whether a new signal belongs to an open incident, or starts one."""

from typing import Literal

from headwater_processors.drift.diagnosis import diagnose
from headwater_processors.drift.state import Incident, Project, Signal
from headwater_processors.drift.walk import Graph
from headwater_processors.drift.window import MIN_BEFORE, Context, Profile, Window

MAX_INCIDENTS = 20
# Log likelihood ratios. Two signals began together if one onset costs them no more than this.
_SAME_ONSET = 4.0
# A signal is a second incident if it differs this surely from its own values since the first one began.
_SURELY_NEW = 11.0
_SURELY_OLD = 5.0
_STILL_MOVING = 3.0


def assign(context: Context, signal: Signal, can_wait: bool) -> Incident | Literal["new", "wait"]:
    """`wait` is for a signal that could be either, while more runs can still settle it."""
    project, incidents = context.project, context.project.incidents
    if not incidents:
        return "new"
    profile = Profile.of(project, signal)
    disagreements = [profile.disagreement(Profile.of(project, incident.lead)) for incident in incidents]
    nearest = incidents[disagreements.index(min(disagreements))]
    if min(disagreements) <= _SAME_ONSET or len(incidents) >= MAX_INCIDENTS:
        return nearest
    onsets = [incident.onset for incident in incidents]
    closest = min(incidents, key=lambda incident: abs(incident.onset - signal.onset))
    if _are_close(project, *sorted((closest.onset, signal.onset))):
        return closest
    window = Window(context, signal.onset, onsets, signal.canary)
    shift = window.shift(signal.place)
    novelty = shift.evidence if shift and shift.direction == signal.direction and shift.effect >= 0.7 else 0.0
    if novelty < _SURELY_OLD:
        return nearest
    diagnosis = diagnose(context, [signal], signal, onsets)
    for incident in incidents:
        if diagnosis.trigger is None and _is_spreading(window, incident, signal, diagnosis.root):
            return incident
        # A rare task type meets a release long after the common ones did.
        if diagnosis.trigger and incident.diagnosis.trigger and diagnosis.trigger.repeats(incident.diagnosis.trigger):
            return incident
    harmful = [incident for incident in incidents if incident.harmful]
    if signal.is_harm and harmful and not diagnosis.clear and diagnosis.trigger is None:
        return harmful[-1]
    if novelty >= _SURELY_NEW:
        return "new"
    return "wait" if can_wait else "new" if novelty >= (_SURELY_NEW + _SURELY_OLD) / 2 else nearest


def _are_close(project: Project, earlier: int, later: int) -> bool:
    """Where runs overlap, those from before and after one onset go on ending side by side for a while."""
    if later - earlier < MIN_BEFORE:
        return True
    longest = max(mark.ended_at - mark.started_at for mark in map(project.mark, range(later - 5, later + 5)))
    return project.remembers(earlier) and project.mark(later).ended_at - project.mark(earlier).ended_at <= longest


def _is_spreading(window: Window, incident: Incident, signal: Signal, root: tuple[str, ...]) -> bool:
    """The incident's own cause went further, as in a creep or a widening rollout, and reaches the signal."""
    lead, known_root = incident.lead, incident.diagnosis.root
    shift = window.shift(lead.place)
    if root == known_root and any(each.place[1:] == signal.place[1:] and each.is_drift for each in incident.signals):
        return True
    if shift is None or shift.direction != lead.direction or shift.evidence < _STILL_MOVING or shift.effect < 0.3:
        return False
    below = Graph(window.project.tracks[signal.place.task_type]).downstream(known_root)
    return root == known_root or not root or signal.place.metric.role != "cause" or root[0] in below
