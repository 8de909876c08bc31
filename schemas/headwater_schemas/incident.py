"""One problem, with its cause, that someone is told about."""

from typing import Literal

from msgspec import Struct, field

from headwater_schemas.record import Record

CauseKind = Literal[
    "provider", "model", "tool", "service", "agent", "handoff", "route", "version", "tenant", "user", "project"
]  # fmt: skip
# The `action` of a `triage` event. `restore` undoes a false alarm, and `maintenance` names no incident.
TriageAction = Literal["ack", "snooze", "resolve", "false_alarm", "restore", "maintenance"]
Unit = Literal["share", "times", "usd", "seconds", "score", "count"]


class Cause(Struct, frozen=True, gc=False):
    kind: CauseKind
    name: str


class Reading(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One signal of one part, now and as it usually is. `usual` is None where there is no history."""

    kind: CauseKind
    name: str
    # Such as `failed calls`, or `time a call`.
    what: str
    unit: Unit
    value: float
    usual: float | None = None
    is_well: bool = False


class Hurt(Struct, omit_defaults=True, gc=False):
    """Who was served worse. The lists hold the worst hit, ten at most."""

    runs: int = 0
    users: int = 0
    services: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    tenants: list[str] = field(default_factory=list)


class Evidence(Struct, omit_defaults=True, gc=False):
    # When the trouble began, which is before anyone was told.
    since: str | None = None
    # The cause's own first, then its siblings'.
    readings: list[Reading] = field(default_factory=list)
    hurt: Hurt = field(default_factory=Hurt)
    # The commonest error, word for word.
    error: str | None = None
    # A sentence on the change that came just before.
    change: str | None = None
    # Where the evidence does not single out a cause: the others that fit as well.
    candidates: list[Cause] = field(default_factory=list)
    example_runs: list[str] = field(default_factory=list)
    next_checks: list[str] = field(default_factory=list)


class Entry(Struct, omit_defaults=True, gc=False):
    """A line of an incident's history."""

    at: str
    # `opened`, `escalated`, `worse`, `woke`, `recovered`, or what a person did: a `TriageAction`.
    action: str
    by: str | None = None
    note: str | None = None


class Incident(Record, kw_only=True):
    """Of several with the same `id`, the highest `revision` stands. Times are ISO 8601."""

    TABLE = "incidents_stored"

    id: str
    key: str
    code: str
    # The highest that it reached.
    severity: Literal["alert", "warn"]
    # These two are those of the first message, and never change.
    cause: Cause
    text: str
    opened_at: str
    alerted_at: str | None = None
    resolved_at: str | None = None
    # Ids. The first is the finding that speaks for it.
    findings: list[str] = field(default_factory=list)

    # A few words, such as `openai is failing`.
    title: str
    latest_cause: Cause
    latest_text: str
    environment: str | None = None
    evidence: Evidence = field(default_factory=Evidence)
    # `resolved` is by a person. One that recovered by itself keeps the state that it had.
    state: Literal["open", "acknowledged", "snoozed", "resolved", "false_alarm"] = "open"
    snoozed_until: str | None = None
    # A sentence on the threshold that a false alarm raised, until that is undone.
    raised_threshold: str | None = None
    resolution: str | None = None
    history: list[Entry] = field(default_factory=list)
    revision: int = 1
    updated_at: str = ""
