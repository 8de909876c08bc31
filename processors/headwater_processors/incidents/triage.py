"""What a person does to an incident, and what a false alarm or a maintenance window holds back afterwards."""

from msgspec import Struct, field

from headwater_processors.incidents.case import Case
from headwater_processors.incidents.clues import Clue
from headwater_schemas.catalogue import code_of
from headwater_schemas.event import Event
from headwater_schemas.times import iso

MAX_RAISED = 1000
MAX_WINDOWS = 100
_RAISED_BY = 1.5
# Failures cannot be worse than total, so an alert also pages when it has hurt this many times as many runs.
_RUNS_RAISED_BY = 3
_MUCH_WORSE = 2.0
_MAX_NOTE = 1000


class Raised(Struct, gc=False):
    """What a signal must reach to page again. Either is enough."""

    incident: str
    level: float | None
    runs: int | None


class Maintenance(Struct, gc=False):
    until: float
    service: str | None
    environment: str | None

    def covers(self, clue: Clue) -> bool:
        in_service = self.service is None or clue.names("service") == {f"service:{self.service}"}
        return in_service and self.environment in (None, clue.environment)


class Restraints(Struct, gc=False):
    """Of one project."""

    raised: dict[str, Raised] = field(default_factory=dict)
    windows: dict[str, Maintenance] = field(default_factory=dict)

    def plan(self, event: Event, at: float) -> None:
        self.windows = {name: window for name, window in self.windows.items() if window.until > at and name != event.id}
        if event.deadline and event.deadline > at and len(self.windows) < MAX_WINDOWS:
            self.windows[event.id or ""] = Maintenance(event.deadline, event.service, event.environment)

    def maintenance_end(self, clue: Clue, at: float) -> float | None:
        return max(
            (each.until for each in self.windows.values() if each.until > at and each.covers(clue)), default=None
        )

    def holds_back(self, clue: Clue, runs_alike: int) -> bool:
        """Whether it falls short of the threshold that a false alarm raised."""
        raised = self.raised.get(_signal_of(clue))
        if raised is None:
            return False
        level, runs = _size(clue, runs_alike)
        is_worse = raised.level is not None and level is not None and level >= raised.level
        return not (is_worse or (raised.runs is not None and runs >= raised.runs))

    def raise_threshold(self, case: Case) -> str | None:
        """Returns a sentence on it. A rule of the user's, a permission and an approval keep their thresholds."""
        lead = case.lead
        level, runs = _size(lead, case.runs)
        if not lead.is_signal and (code_of(lead.code).pages == "always" or not (level or runs)):
            return None
        counts_runs = runs > 0 and (level is None or lead.finding.severity == "alert")
        raised = Raised(case.incident.id, level and level * _RAISED_BY, runs * _RUNS_RAISED_BY if counts_runs else None)
        self.raised.pop(_signal_of(lead), None)
        self.raised[_signal_of(lead)] = raised
        if len(self.raised) > MAX_RAISED:
            del self.raised[next(iter(self.raised))]
        ways = ["it is a half worse than it was here"] * (raised.level is not None)
        ways += [f"it hurts {raised.runs:,} runs"] if raised.runs else []
        return f"{lead.code} for {lead.cause.kind} {lead.cause.name} now pages only when {', or when '.join(ways)}."

    def restore(self, incident_id: str) -> None:
        self.raised = {name: each for name, each in self.raised.items() if each.incident != incident_id}


def _signal_of(clue: Clue) -> str:
    return repr((clue.code, clue.finding.data.get("subject"), clue.cause.kind, clue.cause.name, clue.environment or ""))


def _size(clue: Clue, runs_alike: int) -> tuple[float | None, int]:
    data = clue.finding.data
    if clue.is_signal:
        return data["level"], data["evidence"].get("hurt", {}).get("runs", 0)
    return (clue.finding.impact, 0) if clue.is_drift else (None, runs_alike)


def apply(event: Event, case: Case, restraints: Restraints, at: float) -> None:
    """Every action is noted, also one that changes nothing, since its sender waits to see it."""
    incident, action = case.incident, event.action
    is_open = incident.resolved_at is None
    if action == "ack" and is_open:
        incident.state, incident.snoozed_until = "acknowledged", None
    elif action == "snooze" and is_open and event.deadline:
        incident.state, incident.snoozed_until, case.level_answered = "snoozed", iso(event.deadline), case.level
    elif action == "resolve" and is_open:
        case.level_answered = case.level
        incident.state, incident.resolution = "resolved", f"Resolved by {event.approver or 'a person'}."
    elif action == "false_alarm":
        incident.state, incident.raised_threshold = "false_alarm", restraints.raise_threshold(case)
        incident.resolution = "Marked as a false alarm." if is_open else incident.resolution
    elif action == "restore" and incident.state == "false_alarm":
        restraints.restore(incident.id)
        incident.state, incident.raised_threshold = "resolved", None
    if is_open and action in ("resolve", "false_alarm"):
        incident.resolved_at, incident.snoozed_until = iso(at), None
    case.note(at, action or "", event.approver and event.approver[:256], event.reason and event.reason[:_MAX_NOTE])


def has_doubled(case: Case, clue: Clue) -> bool:
    """Since a person answered. A silence only grows longer, and a count of runs only grows, so neither can."""
    is_measured = clue.is_signal and clue.code != "went_silent"
    return is_measured and clue.finding.data["level"] >= _MUCH_WORSE * case.level_answered > 0


def speak_again(case: Case, at: float, why: str) -> None:
    case.incident.state, case.incident.snoozed_until = "open", None
    case.note(at, why)
