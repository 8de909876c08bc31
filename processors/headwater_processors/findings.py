"""The life of a finding, the same for every detector: it opens once, may change, and resolves once."""

from typing import Any

import xxhash
from msgspec import Struct, field
from msgspec.structs import replace

from headwater_schemas.finding import SEVERITY_RANK, Finding, Severity
from headwater_schemas.times import iso


class FindingBook(Struct):
    """The open findings of one processor. Keep it inside the processor's checkpointed state."""

    open: dict[str, dict[str, Finding]] = field(default_factory=dict)
    episodes: int = 0
    outbox: list[Finding] = field(default_factory=list)

    def get(self, project: str, key: str) -> Finding | None:
        of_project = self.open.get(project)
        return of_project.get(key) if of_project else None

    def report(
        self,
        project: str,
        key: str,
        *,
        code: str,
        severity: Severity,
        at: float,
        detail: str,
        data: dict[str, Any],
        agent: str | None = None,
        capability: str | None = None,
        run_id: str | None = None,
        impact: float = 0.0,
        historic: bool = False,
    ) -> Finding:
        """Open the finding, or revise it if anything differs. Severity never falls.

        Each revision is a Kafka record and a stored row, so do not revise on every event.
        `data` holds plain JSON values (lists, not tuples) and is not changed afterwards.
        """
        before = self.get(project, key)
        if before is None:
            self.episodes += 1
        finding = Finding(
            id=before.id if before else xxhash.xxh3_64_hexdigest(f"{project}\0{key}\0{at}\0{self.episodes}".encode()),
            key=key,
            code=code,
            severity=min(severity, before.severity, key=SEVERITY_RANK.__getitem__) if before else severity,
            project=project,
            agent=agent,
            capability=capability,
            run_id=run_id,
            opened_at=before.opened_at if before else iso(at),
            detail=detail,
            data=data,
            revision=before.revision if before else 0,
            updated_at=before.updated_at if before else "",
            impact=impact,
            historic=historic and (before is None or before.historic),
        )
        if finding != before:
            finding.revision += 1
            finding.updated_at = max(iso(at), finding.updated_at)
            self.open.setdefault(project, {})[key] = finding
            self.outbox.append(finding)
        return finding

    def resolve(self, project: str, key: str, at: float, why: str | None = None) -> None:
        """Resolve the finding if it is open. `why` is a sentence, kept as `data.resolution`."""
        finding = self.get(project, key)
        if finding is None:
            return
        del self.open[project][key]
        if not self.open[project]:
            del self.open[project]
        ended = max(iso(at), finding.updated_at)
        data = finding.data | {"resolution": why} if why else finding.data
        self.outbox.append(
            replace(finding, resolved_at=ended, updated_at=ended, revision=finding.revision + 1, data=data)
        )

    def report_cap(self, project: str, what: str, limit: int, at: float, severity: Severity = "warn") -> None:
        """Say that a cap on state was reached. `resolve_cap` ends it."""
        self.report(
            project,
            f"headwater/cap_reached/{what}",
            code="cap_reached",
            severity=severity,
            at=at,
            detail=f"Headwater tracks at most {limit:,} {what.replace('_', ' ')}, and is not watching the rest.",
            data={"what": what, "limit": limit},
        )

    def resolve_cap(self, project: str, what: str, at: float) -> None:
        self.resolve(project, f"headwater/cap_reached/{what}", at)

    def drain(self) -> list[Finding]:
        drained, self.outbox = self.outbox, []
        return drained
