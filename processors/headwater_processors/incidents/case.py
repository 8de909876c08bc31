"""One incident as it is being kept: its findings, which of them speaks for it, and its text."""

import re
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from headwater_processors.incidents.clues import Clue, explains
from headwater_processors.signals.reports import clock, listed
from headwater_schemas.drift import SignalData
from headwater_schemas.headlines import headline, next_checks
from headwater_schemas.incident import Cause, CauseKind, Entry, Evidence, Hurt, Incident, Reading, Unit
from headwater_schemas.times import iso, parse_time

_LISTED_FINDINGS = 100
_MAX_CLUES = 12
_MAX_HISTORY = 100
_EXAMPLE_RUNS = 3
_MAX_DETAIL = 1500
_ISO_TIME = re.compile(r"\b2[01]\d\d-[01]\d-[0-3]\dT[0-2]\d:[0-5]\d:[0-5]\d(\.\d+)?Z")
# Drift's units, each with the factor that gives one of a reading's.
_UNITS: dict[str, tuple[Unit, float]] = {
    "ms": ("seconds", 0.001),
    "usd": ("usd", 1),
    "share": ("share", 1),
    "score": ("score", 1),
}


class Case(Struct, gc=False):
    incident: Incident
    # The first speaks for the incident. Of findings about runs, one of each kind is kept.
    clues: list[Clue]
    # The tier of each open finding, by id.
    open: dict[str, int] = field(default_factory=dict)
    runs: int = 0
    example_runs: list[str] = field(default_factory=list)
    # Where several agents have stalled, what they have in common.
    shared: Cause | None = None
    # When its own signal recovered, whatever a person did before that.
    over_at: float | None = None
    # When a person snoozed or resolved it.
    level_answered: float = 0.0
    published_at: float = 0.0
    has_changed: bool = False
    is_end_announced: bool = False

    @classmethod
    def opened(cls, clue: Clue, severity: Literal["alert", "warn"], at: float) -> "Case":
        finding, now = clue.finding, iso(at)
        incident = Incident(
            project=finding.project,
            id=finding.id,
            key=clue.key,
            code=finding.code,
            severity=severity,
            cause=clue.cause,
            latest_cause=clue.cause,
            title="",
            text="",
            latest_text="",
            opened_at=now,
            alerted_at=now if severity == "alert" else None,
            environment=clue.environment or None,
            history=[Entry(now, "opened")],
            revision=0,
        )
        return cls(incident, [clue])

    @property
    def lead(self) -> Clue:
        return self.clues[0]

    @property
    def level(self) -> float:
        level = self.lead.finding.data.get("level")
        return level if isinstance(level, float) else float(self.runs)

    @property
    def is_going_on(self) -> bool:
        tier = min(clue.tier for clue in self.clues)
        return tier in self.open.values()

    def explains(self, clue: Clue, at: float) -> bool:
        until = at if self.over_at is None else self.over_at
        # A signal that has recovered explains nothing new while the incident goes on for another.
        clues = [each for each in self.clues if each.tier or self.over_at is not None or each.finding.id in self.open]
        if self.over_at is None and any(each.key == clue.key for each in clues):
            return True
        # What comes after the recovery can be an echo, but not a signal or a rule that is failing now.
        if self.over_at is not None and clue.tier == 0 and clue.code not in ("score_fell", "failure_mode_rise"):
            return False
        tier = min(each.tier for each in self.clues)
        return any(explains(each, clue, until) for each in clues if each.tier == tier or each is self.lead)

    def is_explained_by(self, clue: Clue, at: float) -> bool:
        return self.over_at is None and explains(clue, self.lead, at)

    def take(self, clue: Clue, is_graver: bool = False) -> None:
        """A new finding, or a revision. `is_graver` says that it is more severe than the incident."""
        finding, incident = clue.finding, self.incident
        if finding.id not in self.open:
            self.list_finding(finding.id)
            if finding.run_id and finding.run_id not in self.example_runs:
                self.runs += 1
                self.example_runs = [*self.example_runs[1 - _EXAMPLE_RUNS :], finding.run_id]
        self.open[finding.id], self.has_changed = clue.tier, True
        known = next((place for place, each in enumerate(self.clues) if each.key == clue.key), None)
        if known is None:
            self.clues.append(clue)
        elif is_graver or self.clues[known].finding.id == finding.id or self.clues[known].finding.id not in self.open:
            self.clues[known] = replace(clue, onset=min(clue.onset, self.clues[known].onset))
        place = len(self.clues) - 1 if known is None else known
        is_nearer = clue.place < self.lead.place and (
            finding.severity == "alert" or incident.severity == "warn" or self.lead.tier
        )
        if is_graver or is_nearer:
            self.clues.insert(0, self.clues.pop(place))
        del self.clues[_MAX_CLUES:]

    def pass_lead(self, resolved_id: str) -> bool:
        """If the signal that spoke for it has recovered, one that has not does so."""
        going_on = [each for each in self.clues if each.tier == 0 and each.finding.id in self.open]
        if self.lead.finding.id != resolved_id or not going_on:
            return False
        self.clues = [going_on[0], *(each for each in self.clues[1:] if each is not going_on[0])]
        return True

    def list_finding(self, finding_id: str) -> bool:
        listed = self.incident.findings
        if finding_id in listed or len(listed) >= _LISTED_FINDINGS:
            return False
        listed.append(finding_id)
        self.has_changed = True
        return True

    def note(self, at: float, action: str, by: str | None = None, note: str | None = None) -> None:
        history = self.incident.history
        if len(history) >= _MAX_HISTORY:
            # Channels count the times that it spoke again, so those lines stay.
            del history[next((place for place, each in enumerate(history) if each.action in ("ack", "snooze")), 1)]
        history.append(Entry(iso(at), action, by, note))
        self.has_changed = True

    def publish(self, at: float) -> Incident:
        """The next revision, which later changes leave as it is."""
        incident, lead = self.incident, self.lead
        incident.latest_cause = self.shared if self.shared and lead.code == "stall" else lead.cause
        incident.title, incident.latest_text, incident.evidence = self._words(at)
        if not incident.revision:
            incident.code, incident.key = lead.code, lead.key
            incident.cause, incident.text = incident.latest_cause, incident.latest_text
        findings = [lead.finding.id, *(each for each in incident.findings if each != lead.finding.id)]
        incident.revision, incident.updated_at = incident.revision + 1, max(iso(at), incident.updated_at)
        self.published_at, self.has_changed = at, False
        return replace(incident, findings=findings, history=list(incident.history))

    def _words(self, at: float) -> tuple[str, str, Evidence]:
        lead, finding = self.lead, self.lead.finding
        others = [_title(each) for each in self.clues[1:] if each.is_signal]
        also = f" Also: {'; '.join(others[:3])}." if others else ""
        if lead.is_signal:
            return _title(lead), finding.detail + also, msgspec.convert(finding.data["evidence"], Evidence)
        title, checks = _title(lead), next_checks(finding)
        agents = list(dict.fromkeys(each.finding.agent for each in self.clues if each.finding.agent))
        if self.shared and lead.code == "stall":
            title = f"{listed(agents)} have stalled, all on {self.shared.name}"
        detail = finding.detail if len(finding.detail) <= _MAX_DETAIL else finding.detail[:_MAX_DETAIL] + "…"
        detail += "" if detail.endswith((".", "…", ")")) else "."
        spread = f"Seen in {self.runs:,} runs, such as {', '.join(self.example_runs)}." if self.runs > 1 else ""
        spread = spread or "".join(f"Run {run}." for run in self.example_runs if run not in detail)
        text = " ".join(filter(None, (f"{title}.", detail, spread, f"First: {checks[0]}" if checks else "")))
        with suppress(ValueError):
            text = _ISO_TIME.sub(lambda found: clock(parse_time(found[0]), at), text)
        services = [
            label.partition(":")[2] for each in self.clues for label in each.scope if label.startswith("service:")
        ]
        error = finding.data.get("error") or finding.data.get("last_error")
        evidence = Evidence(
            since=iso(lead.onset),
            readings=[_reading(each) for each in finding.data.get("signals", ())[:5]] if lead.is_drift else [],
            hurt=Hurt(runs=self.runs, services=list(dict.fromkeys(services))[:10], agents=agents[:10]),
            error=error if isinstance(error, str) else None,
            example_runs=self.example_runs or list(finding.data.get("example_runs", ()))[:_EXAMPLE_RUNS],
            next_checks=checks,
        )
        return title, text + also, evidence


def _title(clue: Clue) -> str:
    finding = clue.finding
    subject, words = headline(finding)
    subject += f"/{finding.capability}" if subject and finding.capability else ""
    return f"{subject} {words}".strip()


def _reading(signal: SignalData) -> Reading:
    name, (unit, factor) = signal["component"], _UNITS.get(signal["unit"], ("count", 1))
    kind: CauseKind = "route" if name == "route" else "handoff" if "->" in name else "agent"
    value, usual = signal["after"] * factor, signal["before"] * factor
    return Reading(kind=kind, name=name, what=signal["label"], unit=unit, value=value, usual=usual)
