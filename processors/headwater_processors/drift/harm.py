"""What a drift has clearly made worse for users. Anything less is shown, and wakes nobody."""

import math

from headwater_processors.drift.measures import ROUTE
from headwater_processors.drift.review import at
from headwater_processors.drift.state import Incident, Project, Signal
from headwater_schemas.drift import POSITION, Harm

HARMS: tuple[Harm, ...] = ("outcome", "score", "time", "cost")
# The ratio that is measured, and the least that it may be after allowing for noise.
_RATIOS = {"time": (1.85, 1.6), "cost": (1.45, 1.3)}
_STANDARD_ERRORS = 2.0
_CLEAR_EVIDENCE = 7.5
# A smaller fall is clear only if it doubles the failures.
_CLEAR_FALL = 0.1
_GROSS_FALL = 0.25


def harms(project: Project, incident: Incident) -> list[Harm]:
    """Like a severity, a harm is not taken back while the finding is open."""
    found = {_harm(project, incident, signal) for signal in incident.signals if signal.evidence >= _CLEAR_EVIDENCE}
    return [harm for harm in HARMS if harm in found or harm in incident.harm]


def _harm(project: Project, incident: Incident, signal: Signal) -> Harm | None:
    if not signal.is_drift or signal.effect < 1:
        return None
    name, of_run = signal.place.metric.name, signal.place.key == ROUTE
    has_runs = ROUTE in project.tracks[signal.place.task_type].components
    if name == "score":
        return "score"
    if name == "success" or (name == "error_rate" and not has_runs):
        # A turn that fails in a run that succeeds has harmed nobody.
        fall, usual = abs(signal.after - signal.baseline.center), signal.baseline.center
        is_clear = fall >= min(_CLEAR_FALL, 1 - usual if of_run else usual)
        is_outweighed = of_run and fall < _GROSS_FALL and _grades_hold(project, incident, signal)
        return "outcome" if is_clear and not is_outweighed else None
    if name not in ("wall_ms", "latency_ms", "cost_usd"):
        return None
    harm: Harm = "cost" if name == "cost_usd" else "time"
    if of_run:
        counts = _is_more_than_a_mix(incident)
    else:
        is_root = at(project, signal, incident.diagnosis.root)
        counts = not has_runs or (harm == "time" and is_root and not _runs_are_faster(incident))
    return harm if counts and _is_large(signal, *_RATIOS[harm]) else None


def _grades_hold(project: Project, incident: Incident, success: Signal) -> bool:
    """The runs that fail are graded too, and grades are no lower: some wrong answers have become errors."""
    runs, successes = project.history(success, success.onset)
    failed = [run for run, succeeded in zip(runs, successes, strict=True) if not succeeded]
    graded = set(project.component(success.place).values(POSITION[ROUTE]["score"], success.onset)[0])
    has_fallen = any(each.place.metric.name == "score" and each.is_drift for each in incident.signals)
    return not has_fallen and sum(run in graded for run in failed) >= 0.8 * len(failed)


def _is_large(signal: Signal, ratio: float, least: float) -> bool:
    usual = signal.baseline.center
    doubt = math.exp(_STANDARD_ERRORS * signal.baseline.relative_error(signal.runs))
    return usual > 0 and signal.after >= usual * max(ratio, least * doubt)


def _is_more_than_a_mix(incident: Incident) -> bool:
    """When only whole runs moved, the long or dear kinds of run may just have become a larger share."""
    return incident.diagnosis.trigger is not None or any(each.place.key != ROUTE for each in incident.signals)


def _runs_are_faster(incident: Incident) -> bool:
    return any(each.place.metric.name == "wall_ms" and not each.is_drift for each in incident.signals)
