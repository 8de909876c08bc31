"""What is kept for one rule, project and group, and the finding that speaks of it."""

import math
from typing import Any

from msgspec import Struct, field

from headwater_processors.findings import FindingBook
from headwater_schemas.finding import Severity, finding_key
from headwater_schemas.rules.monitors import Budget, Counted
from headwater_schemas.tally import Sums

# The labels that can be an incident's cause, and what they are called there.
_CAUSES = {name: name for name in ("tenant", "provider", "model", "tool", "service", "agent", "version")} | {
    "user_id": "user",
    "failed_agent": "agent",
    "failed_tool": "tool",
}
_REVISE_SECONDS = 60.0


class Series(Struct, omit_defaults=True, gc=False):
    rule: str
    project: str
    group: tuple[str, ...]
    # The key of its finding.
    finding: str
    # When it began to be watched, and when it last had a value, by the stage's clock.
    since: float
    fed_at: float
    judged_at: float = 0.0
    # By their starts: a monitor's steps, or a budget's one period.
    steps: dict[float, Sums] = field(default_factory=dict)
    # For a percentile, the bins of all the steps together.
    bins: dict[float, int] = field(default_factory=dict)
    # Since when its value has been on the other side of its limits from what the finding says.
    differs_since: float = math.inf
    reported_at: float = 0.0
    # What its open finding says, apart from the numbers. Empty if it has none.
    reported: str = ""

    @classmethod
    def begin(cls, rule: Counted, project: str, group: tuple[str, ...], now: float) -> "Series":
        return cls(rule.key, project, group, finding_key(_code(rule), rule.name, *group), now, now)

    def subject(self, rule: Counted) -> str:
        """Such as ` for tenant north`, or nothing."""
        named = ", ".join(f"{name.removesuffix('_id')} {value}" for name, value in self._labels(rule).items())
        return f" for {named}" if named else ""

    def report(
        self, rule: Counted, book: FindingBook, now: float, severity: Severity, detail: str, data: dict[str, Any]
    ) -> None:
        """At once if it is new or of another kind, and otherwise now and then, since each revision is stored."""
        story = f"{severity} {data.get('value') is None}"
        if story == self.reported and now < self.reported_at + _REVISE_SECONDS:
            return
        self.reported, self.reported_at, labels = story, now, self._labels(rule)
        data = {"name": rule.name, "labels": labels} | data
        data |= {name: labels[name] for name in ("service", "environment", "tenant", "version") if name in labels}
        if cause := next((name for name in labels if name in _CAUSES), None):
            data["cause"] = {"kind": _CAUSES[cause], "name": labels[cause]}
        book.report(
            self.project,
            self.finding,
            code=_code(rule),
            severity=severity,
            at=now,
            detail=f"{rule.name}: {detail}",
            data=data,
            agent=labels.get("agent"),
            impact=0.5,
        )

    def resolve(self, book: FindingBook, now: float, why: str) -> None:
        self.reported, self.differs_since = "", math.inf
        book.resolve(self.project, self.finding, now, why)

    def _labels(self, rule: Counted) -> dict[str, str]:
        """Its group, and then whatever the rule is narrowed to one value of."""
        labels = dict(zip(rule.by, self.group, strict=True))
        only = {name: values[0] for name, values in rule.where if len(values) == 1 and "*" not in values[0]}
        return labels | {name: value for name, value in only.items() if name not in labels}


def _code(rule: Counted) -> str:
    return "budget" if isinstance(rule, Budget) else "monitor"


def shown(value: float, field: str | None) -> str:
    if field == "cost_usd":
        return f"${value:,.2f}" if abs(value) >= 0.1 else f"${value:.3g}"
    if field and field.endswith("_ms"):
        return f"{value / 1000:,.2f} s" if abs(value) >= 1000 else f"{value:.4g} ms"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
