"""One project's incidents: each finding joins one, opens one, waits, or is only shown."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from headwater_processors.incidents import triage
from headwater_processors.incidents.case import Case
from headwater_processors.incidents.clues import SIGNALS, Clue, clue_of, explains
from headwater_processors.incidents.policy import is_muted, severity_of, shared_cause, urge_of
from headwater_processors.paging.page import MUTED, data_text
from headwater_processors.signals import Signals
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.rules import Rules
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.times import iso, parse_time

# For one project. Past this, a run's finding that pages no one is not kept for a later change of the rules.
MAX_LOOSE = 2000
# An incident that is over is kept this long, for its echoes and for a false alarm that is marked later.
KEPT_SECONDS, MAX_KEPT = 30 * 86_400.0, 200
_MAX_EXPLAINERS = 100
_ECHO_SECONDS = 6 * 3600.0
# How long a finding waits for a signal to name its cause, and how often it looks.
_LONGEST_WAIT = {"alert": 90.0, "warn": 600.0}
_LOOK_SECONDS = 5.0
# Drift can see a slowing in a few runs. The signals wait for it to last, and then say more exactly where it is.
_SIGNALS_NEED = 150.0
_REVISE_SECONDS = 2.0


class Loose(Struct, gc=False):
    """An open finding that is in no incident."""

    finding: Finding
    # Since when it has been reason to page, if it has.
    waiting_since: float | None = None
    is_counted: bool = False
    is_usual: bool = False


class DeskState(Struct, gc=False):
    cases: dict[str, Case] = field(default_factory=dict)
    case_of: dict[str, str] = field(default_factory=dict)
    # So that thousands of silent agents cost no more each than one: the open incident of each kind of finding,
    # the latest that could explain another kind, and those that are over, oldest first.
    by_key: dict[str, str] = field(default_factory=dict)
    explainers: dict[str, None] = field(default_factory=dict)
    ended: dict[str, None] = field(default_factory=dict)
    loose: dict[str, Loose] = field(default_factory=dict)
    restraints: triage.Restraints = field(default_factory=triage.Restraints)

    @property
    def is_empty(self) -> bool:
        return not (self.cases or self.loose or self.restraints.raised or self.restraints.windows)


class Desk:
    """`set_timer(kind, id, at)` asks for a call of `wake`, and `publish` sends an incident's next revision."""

    def __init__(
        self,
        state: DeskState,
        signals: Signals,
        rules: Rules,
        at: float,
        set_timer: Callable[[str, str, float], None],
        publish: Callable[[Case, float], None],
    ) -> None:
        self._state, self._signals, self._rules, self._at = state, signals, rules, at
        self._set_timer, self._publish = set_timer, publish

    def take(self, finding: Finding) -> None:
        state = self._state
        if case := state.cases.get(state.case_of.get(finding.id, "")):
            if finding.resolved_at:
                self._leave(case, finding.id, data_text(finding, "resolution"))
            else:
                self._join(case, self._clue(finding))
        elif finding.resolved_at:
            state.loose.pop(finding.id, None)
        else:
            loose = state.loose.setdefault(finding.id, Loose(finding))
            loose.finding = finding
            self._consider(loose)
            if len(state.loose) > MAX_LOOSE and finding.run_id and loose.waiting_since is None:
                state.loose.pop(finding.id, None)

    def triage(self, event: Event) -> None:
        state = self._state
        if event.action == "maintenance":
            state.restraints.plan(event, self._at)
            self.reconsider()
        elif case := state.cases.get(event.id or ""):
            triage.apply(event, case, state.restraints, self._at)
            if case.incident.snoozed_until:
                self._set_timer("snooze", case.incident.id, parse_time(case.incident.snoozed_until))
            if case.incident.resolved_at and case.over_at is None:
                self._dismiss(case, event.action == "false_alarm")
            self._publish(case, self._at)
            if event.action == "restore":
                self.reconsider()

    def apply_rules(self) -> None:
        """End the incidents that the rules now mute, and open those that they no longer do."""
        for case in list(self._state.cases.values()):
            if case.over_at is None and is_muted(case.lead.finding, self._notify(case.lead.finding)):
                self._release(case)
                self._end(case, MUTED)
                self._forget(case)
        self.reconsider()

    def reconsider(self, may_wait: bool = True) -> None:
        for name in list(self._state.loose):
            if loose := self._state.loose.get(name):
                self._consider(loose, may_wait)

    def wake(self, kind: str, name: str) -> None:
        state = self._state
        case = state.cases.get(name)
        if kind == "finding":
            if loose := state.loose.get(name):
                self._consider(loose)
        elif case is None:
            return
        elif kind == "hold" and case.over_at is None and not case.is_going_on:
            self._end(case, None)
        elif kind == "snooze" and case.incident.state == "snoozed" and case.incident.resolved_at is None:
            triage.speak_again(case, self._at, "woke")
            self._publish(case, self._at)
        elif kind == "revise" and case.has_changed:
            self._publish(case, self._at)
        elif kind == "forget":
            self._forget(case)

    def _clue(self, finding: Finding) -> Clue:
        return clue_of(finding, self._signals.scene_of(finding), len(self._signals.scenes_knowing(finding)) == 1)

    def _notify(self, finding: Finding) -> NotifyRules:
        return self._rules.notify.resolve(finding.project, finding.agent or "")

    def _consider(self, loose: Loose, may_wait: bool = True) -> None:
        finding, at = loose.finding, self._at
        rules = self._notify(finding)
        if is_muted(finding, rules):
            return
        clue = self._clue(finding)
        if case := self._case_for(clue):
            if clue.tier == 2 and not loose.is_counted and any(each.code == "failure_mode_rise" for each in case.clues):
                # Only its rate can tell when the rise is over.
                self._signals.count(finding, at)
            self._join(case, clue)
            return
        if (until := self._state.restraints.maintenance_end(clue, at)) is not None:
            self._set_timer("finding", finding.id, until)
            return
        urge = urge_of(finding, rules, self._signals.scene_of(finding))
        is_given_time = urge == "unless_it_passes"
        if is_given_time:
            urge = "by_rate" if self._has_ended_well(finding) else "unless_usual"
        if urge in ("unless_usual", "by_rate") and not loose.is_counted:
            loose.is_counted, loose.is_usual = True, self._signals.count(finding, at)
        if urge in ("no", "by_rate") or (urge == "unless_usual" and loose.is_usual) or self._is_held_back(clue):
            return
        loose.waiting_since = at if loose.waiting_since is None else loose.waiting_since
        severity: Literal["alert", "warn"] = "alert" if severity_of(finding, rules) == "alert" else "warn"
        is_early = may_wait and urge != "now" and at - loose.waiting_since < _LONGEST_WAIT[severity]
        is_slower_to_show = clue.is_drift and severity == "warn" and at - loose.waiting_since < _SIGNALS_NEED
        if is_early and (is_given_time or is_slower_to_show or self._signals.suspects(finding, clue.onset, at)):
            self._set_timer("finding", finding.id, at + _LOOK_SECONDS)
        else:
            self._open(clue, severity)

    def _has_ended_well(self, loop: Finding) -> bool:
        """A run that gives up on a tool and ends ok has a `hidden_tool_failure`."""
        findings = (each.finding for each in self._state.loose.values())
        return any(each.run_id == loop.run_id and each.code == "hidden_tool_failure" for each in findings)

    def _is_held_back(self, clue: Clue) -> bool:
        restraints = self._state.restraints
        if not restraints.raised:
            return False
        loose = [each.finding for each in self._state.loose.values()]
        if restraints.holds_back(
            clue, sum((each.code, each.agent) == (clue.code, clue.finding.agent) for each in loose)
        ):
            return True
        signals = [self._clue(each) for each in loose if each.code in SIGNALS and each is not clue.finding]
        return any(restraints.holds_back(each, 0) and explains(each, clue, self._at) for each in signals)

    def _case_for(self, clue: Clue) -> Case | None:
        state, at = self._state, self._at
        names = [state.by_key.get(clue.key, ""), *reversed(state.cases if clue.is_signal else state.explainers)]
        # One that a person has closed takes only echoes: trouble that is new must be heard.
        cases = [
            case
            for case in filter(None, map(state.cases.get, names))
            if (case.over_at is None or at - case.over_at < max(_ECHO_SECONDS, 200 * clue.run_gap))
            and not (case.incident.resolved_at and case.over_at is None and clue.tier == 0)
        ]
        for case in cases:
            if case.explains(clue, at):
                return case
        return next((case for case in cases if clue.is_signal and case.is_explained_by(clue, at)), None)

    def _open(self, clue: Clue, severity: Literal["alert", "warn"]) -> None:
        state = self._state
        case = Case.opened(clue, severity, self._at)
        if case.incident.id in state.cases:
            # The same finding again, after a person closed its incident.
            case.incident.id = f"{clue.finding.id}-{int(self._at)}"
        state.cases[case.incident.id] = case
        self._join(case, clue)
        state.by_key[clue.key] = case.incident.id
        if clue.can_explain:
            self._gather(case)
        self._publish(case, self._at)

    def _gather(self, case: Case) -> None:
        """The findings that came before their cause."""
        for loose in list(self._state.loose.values()):
            finding = loose.finding
            if not is_muted(finding, self._notify(finding)) and case.explains(clue := self._clue(finding), self._at):
                self._join(case, clue)

    def _join(self, case: Case, clue: Clue) -> None:
        state, finding, incident, at = self._state, clue.finding, case.incident, self._at
        state.loose.pop(finding.id, None)
        state.case_of[finding.id] = incident.id
        if incident.resolved_at:
            self._add_echo(case, clue)
            return
        lead, rules = case.lead, self._notify(finding)
        # Failures have been weighed already, and a drift that follows from them adds nothing.
        is_entitled = clue.tier <= lead.tier or (clue.is_drift and "failing" not in lead.code) or rules.page is not None
        is_graver = incident.severity == "warn" and severity_of(finding, rules) == "alert" and is_entitled
        case.take(clue, is_graver)
        if clue.can_explain:
            state.explainers.pop(incident.id, None)
            state.explainers[incident.id] = None
            if len(state.explainers) > _MAX_EXPLAINERS:
                del state.explainers[next(iter(state.explainers))]
        stalled = list(dict.fromkeys(each.finding.agent or "" for each in case.clues if each.code == "stall"))
        if len(stalled) > 1 and not any(each.names("tool") for each in case.clues):
            case.shared = shared_cause(stalled, finding.project, self._signals.scene_of(finding))
        if is_graver:
            incident.severity, incident.alerted_at = "alert", iso(at)
        if not incident.revision:
            return
        is_worse = is_graver or (incident.state == "snoozed" and triage.has_doubled(case, case.lead))
        if is_worse:
            triage.speak_again(case, at, "escalated" if is_graver else "worse")
        if case.lead.code != lead.code:
            self._gather(case)
        if case.lead.is_drift and case.lead.scope != lead.scope:
            self._free_unexplained(case)
        if is_worse or at - case.published_at >= _REVISE_SECONDS:
            self._publish(case, at)
        else:
            self._set_timer("revise", incident.id, case.published_at + _REVISE_SECONDS)

    def _free_unexplained(self, case: Case) -> None:
        """A revised root may no longer explain a finding, which must then be heard."""
        for clue in [each for each in case.clues if each.tier == 2 and not explains(case.lead, each, self._at)]:
            case.clues.remove(clue)
            if case.open.pop(clue.finding.id, None) is not None:
                del self._state.case_of[clue.finding.id]
                self.take(clue.finding)

    def _add_echo(self, case: Case, clue: Clue) -> None:
        """It is listed, and changes nothing else, unless a person closed what has since got much worse."""
        if case.over_at is None and clue.key == case.lead.key and triage.has_doubled(case, clue):
            del self._state.case_of[clue.finding.id]
            case.open.pop(clue.finding.id, None)
            self._file_away(case)
            self.take(clue.finding)
            return
        case.open[clue.finding.id] = clue.tier
        if case.list_finding(clue.finding.id):
            self._set_timer("revise", case.incident.id, self._at + _REVISE_SECONDS)

    def _leave(self, case: Case, finding_id: str, why: str | None) -> None:
        del self._state.case_of[finding_id]
        was_going_on = case.is_going_on
        del case.open[finding_id]
        if case.over_at is not None or not was_going_on:
            return
        if case.is_going_on:
            if case.pass_lead(finding_id):
                self._publish(case, self._at)
            return
        if case.lead.tier == 2 and case.lead.finding.run_id:
            # So that it does not flap as runs come and go.
            self._set_timer("hold", case.incident.id, self._at + self._notify(case.lead.finding).hold)
        else:
            self._end(case, why)

    def _end(self, case: Case, why: str | None) -> None:
        incident, at = case.incident, self._at
        if incident.resolved_at is None:
            incident.resolved_at, incident.resolution, incident.snoozed_until = iso(at), why, None
        if why != MUTED:
            case.note(at, "recovered")
        self._publish(case, at)
        self._file_away(case)

    def _file_away(self, case: Case) -> None:
        state, name = self._state, case.incident.id
        case.over_at, state.ended[name] = self._at, None
        for clue in case.clues:
            if state.by_key.get(clue.key) == name:
                del state.by_key[clue.key]
        self._set_timer("forget", name, self._at + KEPT_SECONDS)
        if len(state.ended) > MAX_KEPT:
            self._forget(state.cases[next(iter(state.ended))])

    def _dismiss(self, case: Case, is_false: bool) -> None:
        """A person has closed it while its findings are open. A warning's new level becomes the usual."""
        for clue in case.clues:
            if clue.is_signal and clue.finding.severity == "warn" and clue.finding.id in case.open:
                self._signals.accept(clue.finding, self._at)
        if is_false or case.lead.tier == 2:
            # From here on it is the raised threshold that holds them back, or they are new runs.
            self._release(case, keep=is_false and case.incident.raised_threshold is not None and case.lead.tier < 2)
            self._file_away(case)

    def _release(self, case: Case, keep: bool = True) -> None:
        """With `keep`, the findings that spoke for it are on their own again."""
        for clue in case.clues if keep else ():
            if case.open.pop(clue.finding.id, None) is not None:
                del self._state.case_of[clue.finding.id]
                self._state.loose[clue.finding.id] = Loose(clue.finding, is_counted=True)

    def _forget(self, case: Case) -> None:
        state = self._state
        state.ended.pop(case.incident.id, None)
        state.explainers.pop(case.incident.id, None)
        if any(each.incident == case.incident.id for each in state.restraints.raised.values()):
            # It is the way to undo that.
            return
        del state.cases[case.incident.id]
        self._set_timer("forget", case.incident.id, self._at)
        for name in case.open:
            state.case_of.pop(name, None)
