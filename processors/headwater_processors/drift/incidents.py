"""The life of an incident: it opens on a signal, gathers others, is reviewed, and ends."""

import math
from bisect import bisect_left
from operator import attrgetter

from msgspec.structs import replace

from headwater_processors.drift import review
from headwater_processors.drift.alarms import examine, examine_canary
from headwater_processors.drift.changes import Change
from headwater_processors.drift.diagnosis import diagnose
from headwater_processors.drift.grouping import assign
from headwater_processors.drift.harm import harms
from headwater_processors.drift.series import MIN_BASELINE, NEVER, Component
from headwater_processors.drift.state import Accepted, BusyHours, Diagnosis, Incident, Place, Signal
from headwater_processors.drift.window import Context, Profile, Window
from headwater_processors.drift.wording import describe, outline
from headwater_processors.findings import FindingBook
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import finding_key

_DAY = 86400
_BUSY_SLACK = 2 * 3600
_MAX_BUSY_HOURS = 8
# Harm takes some runs to show, so time alone does not settle a shift.
_MIN_RUNS_TO_SETTLE = 100
_MIN_FRESH_RUNS = 5
# After this many runs, only a new signal or change reopens the question of the cause.
_SETTLED_DIAGNOSIS = 80
# A series that was cleared rests for as many runs as ended in this time, and for no more than a test looks back.
_REST_SECONDS = 2.0
_LONGEST_REST = 100
_MAX_ACCEPTED = 5
# Log likelihood ratios that a signal may lose by beginning with an accepted incident. An outcome's onset is rougher.
_ACCEPTED_ONSET, _ACCEPTED_HARM = 4.0, 8.0


class Incidents:
    """One project's incidents, as of its latest run. `now` is the stage's clock, which dates the findings."""

    def __init__(self, context: Context, book: FindingBook, now: float) -> None:
        self.context, self.project, self.book, self.now = context, context.project, book, now

    def examine(self, task_type: str, component: Component, bar: float) -> None:
        """Test each series whose CUSUM is at a new high."""
        for position, series in enumerate(component.series):
            height = series.rise if series.rise > series.fall else series.fall
            if height <= bar:
                series.examined = 0.0
            elif height > series.examined and series.rests_until <= self.project.runs:
                place, series.examined = Place(task_type, component.key, position), height
                can_wait = height < 2 * self.context.threshold
                direction = 1 if series.rise > series.fall else -1
                if not self.context.ignores(place) and (signal := examine(self.context, place, direction)):
                    self._take(signal, can_wait)
                else:
                    series.rests_until = self.project.runs + self._recent_runs()
                if not can_wait:
                    # A real but small shift would otherwise date, and dilute, the next large one.
                    series.calm()

    def _recent_runs(self) -> int:
        marks = self.project.marks[-_LONGEST_REST:]
        return len(marks) - bisect_left(marks, marks[-1].ended_at - _REST_SECONDS, key=attrgetter("ended_at"))

    def examine_canary(self, change: Change) -> None:
        for signal in examine_canary(self.context, change):
            known = (each for incident in self.project.incidents for each in incident.signals)
            if not any(each.place == signal.place and each.canary and each.confirmed for each in known):
                self._assign(signal, can_wait=False)

    def review_due(self) -> None:
        for incident in list(self.project.incidents):
            if incident.next_review <= self.project.runs:
                self._review(incident)

    def review_all(self) -> None:
        """No more runs will come, so bring every finding up to date."""
        for incident in self.project.incidents:
            incident.next_review = incident.next_report = 0
        self.review_due()

    def accept(self, incident: Incident, why: str) -> None:
        """The present level is the baseline from now on."""
        self.project.accepted = [*self.project.accepted, Accepted(incident.onset, self.project.runs)][-_MAX_ACCEPTED:]
        for signal in self._close(incident, why):
            self.project.series_at(signal.place).former = None
            if signal.canary:
                self.project.component(signal.place).restart(signal.place.position, signal.onset, None, signal.scale)
        for change in self.project.changes:
            if change.run in [signal.canary for signal in incident.signals]:
                change.next_test = 2**31

    def _take(self, signal: Signal, can_wait: bool) -> None:
        series, ended_at = self.project.series_at(signal.place), self.project.marks[-1].ended_at
        former = series.former if ended_at < series.former_until else None
        if former and signal.direction * (former.center - signal.baseline.center) > 0:
            distance = signal.direction * signal.scale.effect(former.center, signal.after)
            # A shift is found when it looks its largest. If it does overshoot, the former baseline will show that.
            doubt = math.exp(-2 * signal.direction * former.relative_error(signal.runs)) if signal.scale.trimmed else 1
            if signal.direction * signal.scale.effect(former.center, signal.after * doubt) < 1:
                # It is going back to where it came from.
                self._restart(signal, signal.onset, known=distance > -0.5)
                return
        if accepted := self._accepted_with(signal):
            self._restart(signal, max(series.since, accepted.run), known=False)
        elif self._is_expected(signal):
            series.calm()
        elif signal.is_drift:
            self._assign(signal, can_wait)
        else:
            # Better is not drift. Failures that come back are, but a quiet hour's speed is not the rule.
            if former is None and (signal.scale.trimmed or self.project.incidents):
                series.former, series.former_until = signal.baseline, ended_at + self.context.rules.settle_after
            self._restart(signal, signal.onset, known=False)

    def _restart(self, signal: Signal, since: int, known: bool) -> None:
        former = self.project.series_at(signal.place).former if known else None
        self.project.component(signal.place).restart(signal.place.position, since, former, signal.scale)

    def _accepted_with(self, signal: Signal) -> Accepted | None:
        project = self.project
        since, tolerance = project.series_at(signal.place).since, _ACCEPTED_HARM if signal.is_harm else _ACCEPTED_ONSET
        for accepted in reversed(project.accepted):
            # Its baseline may already be from the new level, or a later change may be what moved it.
            if since >= accepted.run or any(
                accepted.run < project.first_run_after(change) <= project.runs
                and project.first_run_after(change) >= signal.onset - 20
                for change in project.changes + project.releases
            ):
                continue
            if accepted.onset - MIN_BASELINE <= signal.onset < accepted.run:
                return accepted
            profile = Profile.of(project, signal)
            if (
                since < accepted.onset
                and project.remembers(accepted.onset)
                and profile.loss(accepted.onset) <= tolerance
            ):
                return accepted
        return None

    def _is_expected(self, signal: Signal) -> bool:
        began = self.project.mark(signal.onset).ended_at
        return any(
            signal.place.metric.family in busy.families
            and signal.effect <= busy.effect + 1
            and _DAY - _BUSY_SLACK <= began - busy.start <= 30 * _DAY
            and (began - busy.start + _BUSY_SLACK) % _DAY <= busy.end - busy.start + 2 * _BUSY_SLACK
            for busy in self.project.busy_hours
        ) and not any(abs(self.project.first_run_after(each) - signal.onset) <= 20 for each in self.project.changes)

    def _assign(self, signal: Signal, can_wait: bool) -> None:
        project, ended_at = self.project, self.project.marks[-1].ended_at
        incident = assign(self.context, signal, can_wait)
        if incident == "wait":
            return
        if incident == "new":
            project.incidents_opened += 1
            diagnosis = diagnose(self.context, [signal], signal, [each.onset for each in project.incidents])
            key = finding_key("drift", str(project.incidents_opened), *filter(None, [project.environment]))
            incident = Incident(key, [], diagnosis, ended_at, not project.fresh_runs)
            project.incidents.append(incident)
        self._attach(incident, signal)
        incident.moved_at, incident.next_review, incident.next_diagnosis = ended_at, 0, 0

    def _attach(self, incident: Incident, signal: Signal) -> None:
        """The series goes on from its new level, so that it can show a second incident."""
        series = self.project.series_at(signal.place)
        known = next((each for each in incident.signals if each.place == signal.place), None)
        if known is None or signal.canary:
            incident.signals = [each for each in incident.signals if each is not known] + [signal]
        else:
            known.confirmed = True
        if series.former is None or series.former_until != math.inf:
            series.former, series.former_until = signal.baseline, math.inf
        if not signal.canary:
            self._restart(signal, signal.onset, known=False)

    def _review(self, incident: Incident) -> None:
        project, rules = self.project, self.context.rules
        age = project.runs - incident.onset
        incident.next_review = project.runs + min(12, max(2, age // 8))
        others = [each.onset for each in project.incidents if each is not incident]
        window = self._investigate(incident, others)
        defining = review.defining(project, incident)
        for signal in defining:
            review.remeasure(project, signal, incident.onset, window.end)
        if project.fresh_runs >= _MIN_FRESH_RUNS and not incident.lead.recovery:
            incident.historic = False
        incident.harm = harms(project, incident)
        story = outline(project, incident)
        if story != incident.reported or project.runs >= incident.next_report:
            incident.reported, incident.next_report = story, project.runs + max(5, age // 4)
            self._report(incident, window)
        steady_for = min(self.now, project.marks[-1].ended_at) - incident.moved_at
        if all(signal.recovery >= review.RECOVERED for signal in defining):
            self._recover(incident)
        elif not incident.harmful and age >= _MIN_RUNS_TO_SETTLE and steady_for >= rules.settle_after:
            self.accept(incident, f"It harmed no outcome for {format_duration(steady_for)}, so it is the new level.")

    def _investigate(self, incident: Incident, others: list[int]) -> Window:
        """Look for companions and the cause, for as long as the runs before the onset are remembered."""
        project, lead = self.project, incident.lead
        window = Window(self.context, incident.onset, others, lead.canary)
        before, after = window.sides(lead.place)
        if len(project.component(lead.place).values(lead.place.position, 0, incident.onset)[1]) < 15 or not before:
            return window
        due = project.runs >= incident.next_diagnosis
        if due and not lead.recovery and window.end > project.runs:
            diagnosis = diagnose(self.context, incident.signals, lead, others)
            # Evidence can fade as the runs before the onset are forgotten. That does not refute it.
            if diagnosis.explains >= incident.diagnosis.explains:
                incident.diagnosis = _keeping_onset(incident.diagnosis, diagnosis)
            window = Window(self.context, incident.onset, others, lead.canary)
        thorough = due and len(after) >= MIN_BASELINE // 2 and not lead.recovery
        if due:
            wait = max(3, (project.runs - incident.onset) // 2)
            incident.next_diagnosis = project.runs + wait if len(after) < _SETTLED_DIAGNOSIS else NEVER
        for signal in list(review.companions(self.context, incident, window, outcomes_only=not thorough)):
            self._attach(incident, signal)
            if signal.is_harm:
                incident.next_review = incident.next_diagnosis = 0
        return window

    def _report(self, incident: Incident, window: Window) -> None:
        for signal in incident.signals:
            review.remeasure(self.project, signal, incident.onset, window.end)
            # A companion has left its CUSUM behind, so this is where it can come to stand by itself.
            signal.confirmed |= signal.evidence >= self.context.threshold and signal.effect >= 1
        incident.harm = harms(self.project, incident)
        self.book.report(
            self.project.name, incident.key, at=self.now, historic=incident.historic, **describe(self.project, incident)
        )

    def _recover(self, incident: Incident) -> None:
        project, ended_at = self.project, self.project.marks[-1].ended_at
        for signal in self._close(incident, "The metrics are back at their baselines."):
            project.component(signal.place).restart(
                signal.place.position, project.runs + 1, signal.baseline, signal.scale
            )
            project.series_at(signal.place).former = None
        lasted = ended_at - incident.diagnosis.onset_at
        if not incident.harmful and incident.diagnosis.trigger is None and 3600 <= lasted <= 0.7 * _DAY:
            families = sorted({each.place.metric.family for each in incident.signals if each.scale.trimmed})
            project.busy_hours.append(BusyHours(incident.diagnosis.onset_at, ended_at, families, incident.lead.effect))
            del project.busy_hours[:-_MAX_BUSY_HOURS]

    def _close(self, incident: Incident, why: str) -> list[Signal]:
        """Returns its signals on series that no other incident holds."""
        self.project.incidents = [each for each in self.project.incidents if each is not incident]
        self.book.resolve(self.project.name, incident.key, self.now, why)
        held = {signal.place for other in self.project.incidents for signal in other.signals}
        released = [signal for signal in incident.signals if signal.place not in held]
        for signal in released:
            self.project.component(signal.place).stored_at = None
        return released


def _keeping_onset(old: Diagnosis, new: Diagnosis) -> Diagnosis:
    """The step that best fits a creep moves later as the creep goes on. Its start does not."""
    is_same = new.root == old.root and new.own_change is None
    return replace(new, onset=old.onset, onset_at=old.onset_at) if is_same and new.onset > old.onset + 20 else new
