"""What a signal says, and its words: what is broken, since when, how badly, who is hurt, and what to check."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from headwater_processors.findings import FindingBook
from headwater_processors.signals.changes import Change
from headwater_schemas.catalogue import code_of
from headwater_schemas.finding import Severity
from headwater_schemas.incident import Cause, Evidence
from headwater_schemas.plurals import counted
from headwater_schemas.times import iso

_NAMED = 3


@dataclass
class Report:
    code: str
    severity: Severity
    cause: Cause
    # Follows the cause's name, as in `is failing`.
    predicate: str
    # A sentence with the numbers, and one on who is hurt.
    extent: str
    who: str
    onset: float
    # How bad it is, on a scale of the signal's own on which twice as much is much worse.
    level: float
    # Each `kind:name` that is hurt.
    scope: list[str]
    evidence: Evidence
    # Tells apart the signals that share a code, such as two flags.
    subject: str = ""
    change: Change | None = None
    checks: list[str] = field(default_factory=list)

    def file(self, book: FindingBook, project: str, environment: str, key: str, at: float) -> None:
        evidence, cause = self.evidence, self.cause
        if cause.kind == "project":
            cause = Cause("project", project)
        title = f"{name_of(cause)} {self.predicate}" + (f" in {environment}" if environment else "")
        evidence.since, evidence.change = iso(self.onset), self.change.sentence() if self.change else None
        review = [self.change.check()] if self.change else []
        own = [*self.checks, *code_of(self.code).checks]
        is_ours = cause.kind in ("agent", "service", "version", "project")
        evidence.next_checks = (review + own if is_ours else own + review)[:3]
        data: dict[str, Any] = {
            "title": title,
            "cause": msgspec.to_builtins(cause),
            "subject": self.subject,
            "environment": environment,
            "onset": evidence.since,
            "level": round(self.level, 4),
            "scope": self.scope,
            "change": self.change and [self.change.what, iso(self.change.at)],
            "evidence": msgspec.to_builtins(evidence),
            "next_checks": evidence.next_checks,
            "example_runs": evidence.example_runs,
        }
        if cause.kind == "tool":
            data["tool"] = cause.name
        book.report(
            project,
            key,
            code=self.code,
            severity=self.severity,
            at=at,
            detail=" ".join(filter(None, (f"{title}.", self.extent, self.who, *self._context()))),
            data=data,
            agent=cause.name if cause.kind == "agent" else None,
            impact=1.0 if self.severity == "alert" else 0.6,
        )

    def _context(self) -> list[str]:
        evidence = self.evidence
        well = [each.name for each in evidence.readings if each.is_well]
        others = [f"{each.kind} {each.name}" for each in evidence.candidates]
        return [
            f"{listed(well)} {'is' if len(well) == 1 else 'are'} well." if well else "",
            f"The evidence does not rule out {listed(others, 'or')}." if others else "",
            evidence.change or "No change of yours came before it.",
            f"First: {evidence.next_checks[0]}" if evidence.next_checks else "",
        ]


def name_of(cause: Cause) -> str:
    """A bare name would not say what it is."""
    return f"{cause.kind.capitalize()} {cause.name}" if cause.kind in ("tenant", "user", "version") else cause.name


def listed(names: list[str], word: str = "and") -> str:
    shown = names if len(names) <= _NAMED else [*names[:_NAMED], counted(len(names) - _NAMED, "other")]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def clock(at: float, now: float) -> str:
    """With the date, once it is no longer plain which day is meant."""
    text = iso(at)
    return f"{text[11:16]} UTC" if abs(now - at) < 12 * 3600 else f"{text[:10]} {text[11:16]} UTC"


def percent(share: float) -> str:
    share = min(1.0, share)
    return f"{share:.0%}" if share >= 0.0095 or share < 0.0005 else f"{share:.1%}"


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.2g}" if usd >= 0.0001 else "$0.00"
