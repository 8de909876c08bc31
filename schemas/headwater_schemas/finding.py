"""What a detector reports."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

Severity = Literal["alert", "warn", "info"]
SEVERITY_RANK: dict[str, int] = {"alert": 0, "warn": 1, "info": 2}


class Finding(Struct, kw_only=True):
    """One episode of one problem. Of several with the same `id`, the highest `revision` stands."""

    id: str
    key: str
    code: str
    severity: Severity
    project: str
    agent: str | None = None
    capability: str | None = None
    run_id: str | None = None
    opened_at: str
    resolved_at: str | None = None
    detail: str
    data: dict[str, Any] = field(default_factory=dict)
    revision: int = 1
    updated_at: str = ""
    # Orders findings of one severity: about 0 for a curiosity, about 1 when every run is hurt.
    impact: float = 0.0
    # Seen only in backfill: stored and shown, but nobody is paged.
    historic: bool = False


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (SEVERITY_RANK[each.severity], -each.impact, each.opened_at, each.key))


def finding_key(*parts: str | None) -> str:
    """Join names with `/`. A missing one is `-`, and `/` and `%` inside a name are percent-encoded."""
    return "/".join(part.replace("%", "%25").replace("/", "%2F") if part else "-" for part in parts)
