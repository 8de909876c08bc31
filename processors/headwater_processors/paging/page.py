"""What a person is told, and which findings share it."""

import xxhash
from msgspec import Struct

from headwater_schemas.finding import SEVERITY_RANK, Finding, Severity
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.section import matches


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

    @property
    def title(self) -> str:
        """Such as `retry loop: researcher/search`."""
        finding = self.finding
        place = (data_text(finding, "root") or finding.agent, finding.capability or data_text(finding, "tool"))
        problem, subject = finding.code.replace("_", " "), "/".join(filter(None, place))
        return f"{problem}: {subject}" if subject else problem

    @property
    def spread(self) -> str:
        """A sentence on the runs affected, or nothing."""
        if self.runs > 1:
            return f"Seen in {self.runs:,} runs, such as {', '.join(self.example_runs)}."
        return f"Run {self.example_runs[0]}." if self.example_runs else ""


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
        and SEVERITY_RANK[finding.severity] <= SEVERITY_RANK[rules.page]
        and not any(matches(pattern, finding.code) for pattern in rules.mute)
    )
