"""What a judgement is made of."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from headwater_processors.findings import FindingBook
from headwater_processors.liveness.history import NEVER
from headwater_schemas.finding import Severity, finding_key
from headwater_schemas.rules.schedules import Schedule
from headwater_schemas.times import iso

CALLS = ""


class Pair(NamedTuple):
    project: str
    agent: str
    # None for events that name no capability. `CALLS` for the refusals among its calls that name none.
    capability: str | None

    @property
    def whole_agent(self) -> "Pair":
        """What is watched of an agent until it names a capability that a check covers."""
        return Pair(self.project, self.agent, None)

    def key(self, *parts: str | None) -> str:
        return finding_key(self.agent, self.capability, *parts)

    def __str__(self) -> str:
        return f"{self.agent}/{self.capability}" if self.capability else self.agent


class Verdict(NamedTuple):
    key: str
    code: str
    severity: Severity
    detail: str
    data: dict[str, Any]
    # When it became true, by the events' own times.
    onset: float
    # For an absence, how long one must have been watching to be sure of it.
    needs: float = 0.0
    # Tells this instance of the problem from the next, when a backfill shows many in a second.
    cause: float | str | None = None
    # For a missed run, the schedule, which says how long one must have been watching.
    schedule: Schedule | None = None

    def sure_from(self, watched_since: float) -> float:
        if self.schedule and watched_since != NEVER:
            return self.schedule.next_after(watched_since) + self.schedule.grace.seconds
        return watched_since + self.needs

    def report(
        self,
        book: FindingBook,
        at: float,
        project: str,
        agent: str | None = None,
        capability: str | None = None,
        historic: bool = False,
    ) -> None:
        book.report(
            project,
            self.key,
            code=self.code,
            severity=self.severity,
            at=at,
            detail=self.detail,
            data=self.data,
            agent=agent,
            capability=capability or None,
            impact=1.0 if self.severity == "alert" else 0.0,
            historic=historic,
        )


class Excuse(NamedTuple):
    """Why a finding that last stood before `at` is gone, although its agent has not recovered."""

    reason: str
    at: float = inf


@dataclass
class Judgement:
    verdicts: list[Verdict] = field(default_factory=list)
    excuses: dict[str, Excuse] = field(default_factory=dict)
    # Without a new event, no verdict comes or goes before this.
    holds_until: float = inf

    def may_change_at(self, at: float) -> None:
        self.holds_until = min(self.holds_until, at)


def excuse_for(excuses: dict[str, Excuse], key: str, last_stood: float) -> str | None:
    excuse = excuses.get(key)
    return excuse.reason if excuse and excuse.at > last_stood else None


def iso_seconds(at: float) -> str:
    """A time as agent-pulse writes it."""
    return iso(at)[:19] + "Z"


def iso_or_none(at: float) -> str | None:
    return None if at == NEVER else iso_seconds(at)
