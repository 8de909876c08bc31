"""From causes to findings: one finding for each run and code, however many times the run does the same thing."""

from typing import Any, Final

from headwater_processors.findings import FindingBook
from headwater_processors.processor import Output
from headwater_processors.runs.labels import finding_labels
from headwater_processors.runs.state import Cause, Run
from headwater_schemas.catalogue import CODES
from headwater_schemas.event import Event
from headwater_schemas.finding import Severity, finding_key
from headwater_schemas.rules import Rules
from headwater_schemas.rules.runs import RunRules

SEVERITIES: Final[dict[str, Severity]] = {
    name: code.severity for name, code in CODES.items() if code.detector == "runs"
}
MAX_CAUSES: Final = 10
# A run whose newest event was this old on arrival is backfill.
HISTORIC_SECONDS: Final = 900
# One run among many.
IMPACT: Final = 0.1


def is_historic(run: Run) -> bool:
    newest = max([run.summary.ended_at, *(event.ts for event in run.pending)])
    return run.last_arrived - newest > HISTORIC_SECONDS


class Judge:
    """What the failure modes report to. The processor sets `at`, the stage's time of the verdicts to come."""

    def __init__(self, book: FindingBook, rules: Rules) -> None:
        self.book = book
        self.thresholds = rules.runs.resolve
        self.at = 0.0
        # An event that missed its place in a run that has ended may clear a finding, but not open one.
        self.muted = False
        self.outputs: list[Output] = []

    def rules(self, run: Run, agent: str | None = None) -> RunRules:
        return self.thresholds(run.summary.project, agent or run.summary.agent)

    def tool_rules(self, run: Run, event: Event) -> RunRules:
        return self.thresholds(run.summary.project, event.agent, event.tool)

    def report(
        self, run: Run, code: str, subject: str, agent: str, detail: str, data: dict[str, Any], size: float = 0
    ) -> None:
        """Add a cause. One that is known already is brought up to date only when its `size` has doubled."""
        if self.muted:
            return
        if run.causes is None:
            run.causes = {}
        causes = run.causes.setdefault(code, {})
        known = causes.get(subject)
        if (size <= 0 or size < 2 * known.size) if known else len(causes) >= MAX_CAUSES:
            return
        causes[subject] = Cause(agent, detail, data, size)
        if code not in run.summary.codes:
            run.summary.codes.append(code)
        self._publish(run, code, list(causes.values()))

    def clear(self, run: Run, code: str, subject: str | None, why: str) -> None:
        """End one cause, or with None all of them."""
        causes = run.causes.get(code) if run.causes else None
        if not causes or (subject is not None and subject not in causes):
            return
        if subject is None:
            causes.clear()
        else:
            del causes[subject]
        project, key = run.summary.project, _key(run.summary.run_id, code)
        if not causes:
            self.book.resolve(project, key, self.at, why)
        elif self.book.get(project, key):
            self._publish(run, code, list(causes.values()))

    def resolve_all(self, project: str, run_id: str, at: float) -> None:
        for code in SEVERITIES:
            self.book.resolve(project, _key(run_id, code), at, "The run is over.")

    def _publish(self, run: Run, code: str, causes: list[Cause]) -> None:
        summary, first = run.summary, causes[0]
        detail, data = first.detail, first.data | finding_labels(summary)
        if len(causes) > 1:
            data["also"] = [cause.detail for cause in causes[1:]]
            detail += f" ({'At least ' if len(causes) == MAX_CAUSES else ''}{len(causes) - 1} more in this run.)"
        self.book.report(
            summary.project,
            _key(summary.run_id, code),
            code=code,
            severity=SEVERITIES[code],
            at=self.at,
            detail=detail,
            data=data,
            agent=first.agent,
            run_id=summary.run_id,
            impact=IMPACT,
            historic=is_historic(run),
        )


def _key(run_id: str, code: str) -> str:
    return finding_key("run", run_id, code)
