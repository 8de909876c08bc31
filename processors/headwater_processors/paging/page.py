"""What a person is told, and which findings share it."""

from urllib.parse import quote

import xxhash
from msgspec import Struct

from headwater_schemas.finding import SEVERITY_RANK, Finding, Severity
from headwater_schemas.incident import Incident
from headwater_schemas.record import Record
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.section import matches
from headwater_schemas.times import parse_time

MUTED = "The rules no longer page for this. It has not recovered."


class Page(Struct, kw_only=True, frozen=True):
    """One state of one page. `key` names the problem and `id` this episode of it."""

    id: str
    key: str
    severity: Severity
    opened_at: float
    resolved_at: float | None = None
    # Speaks for the page, and is what it links to.
    finding: Finding
    runs: int = 0
    example_runs: tuple[str, ...] = ()
    # The key of the page whose root cause explains this one.
    caused_by: str | None = None
    resolution: str | None = None
    # None for one that an earlier release opened, from findings alone.
    incident: Incident | None = None

    @property
    def text(self) -> str:
        """What the message says. An incident's text begins with its title, and a finding's does not."""
        return self.incident.latest_text if self.incident else self.finding.detail

    @property
    def path(self) -> str:
        """What the message links to, on `serve`."""
        return (
            f"/incidents/{quote(self.id, safe='')}" if self.incident else f"/findings/{quote(self.finding.id, safe='')}"
        )

    @property
    def services(self) -> list[str]:
        return self.incident.evidence.hurt.services if self.incident else []

    @property
    def environment(self) -> str | None:
        return self.incident.environment if self.incident else None

    @property
    def is_answered(self) -> bool:
        """Someone has acknowledged or snoozed it, so no reminder may follow."""
        return self.incident is not None and self.incident.state != "open"

    @property
    def calls_again(self) -> int:
        """How often it has spoken again: a snooze ended, or it got much worse. Each rise is news."""
        return sum(entry.action in ("worse", "woke") for entry in self.incident.history) if self.incident else 0

    @property
    def title(self) -> str:
        """Such as `retry loop: researcher/search`."""
        if self.incident:
            return self.incident.title
        finding = self.finding
        place = (data_text(finding, "root") or finding.agent, finding.capability or data_text(finding, "tool"))
        problem, subject = finding.code.replace("_", " "), "/".join(filter(None, place))
        return f"{problem}: {subject}" if subject else problem

    @property
    def spread(self) -> str:
        """A sentence on the runs affected, or nothing. An incident's text has its own."""
        if self.incident:
            return ""
        if self.runs > 1:
            return f"Seen in {self.runs:,} runs, such as {', '.join(self.example_runs)}."
        return f"Run {self.example_runs[0]}." if self.example_runs else ""


class Announcement(Record, kw_only=True):
    """A revision of an incident for the notifier, with the finding that speaks for it."""

    incident: Incident
    finding: Finding

    def page(self) -> Page:
        incident = self.incident
        return Page(
            id=incident.id,
            key=incident.key,
            severity=incident.severity,
            opened_at=parse_time(incident.opened_at),
            resolved_at=parse_time(incident.resolved_at) if incident.resolved_at else None,
            finding=self.finding,
            runs=incident.evidence.hurt.runs,
            example_runs=tuple(incident.evidence.example_runs),
            resolution=incident.resolution,
            incident=incident,
        )


def data_text(finding: Finding, name: str) -> str | None:
    value = finding.data.get(name)
    return value if isinstance(value, str) and value else None


def page_key(finding: Finding) -> str:
    """Findings about runs share a page by code, agent and tool. Any other has the page of its own key."""
    cause = (finding.code, finding.agent, data_text(finding, "tool")) if finding.run_id else (finding.key,)
    return xxhash.xxh3_64_hexdigest(repr((finding.project, *cause)).encode())


def should_page(finding: Finding, rules: NotifyRules) -> bool:
    return (
        not finding.historic
        and rules.page != "never"
        and SEVERITY_RANK[finding.severity] <= SEVERITY_RANK[rules.page or "warn"]
        and not any(matches(pattern, finding.code) for pattern in rules.mute)
    )
