"""The health score."""

from collections.abc import Iterable

FINDING_COSTS = {"alert": 40.0, "warn": 15.0, "info": 0.0}


def health_after_findings(before: float | None, severities: Iterable[str]) -> float | None:
    """Subtract an agent's open findings, given by severity. Health that is unknown stays unknown."""
    if before is None:
        return None
    return max(0.0, round(before - sum(FINDING_COSTS[severity] for severity in severities), 1))
