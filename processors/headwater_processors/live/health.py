"""The health score. Each part is from 0 to 100, or None when the agent has not supplied what it needs."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

FINDING_COSTS = {"alert": 40.0, "warn": 15.0, "info": 0.0}
MIN_LATENCIES = 4
MIN_RATES = 3
# One error among the first few operations says little.
MIN_OPERATIONS = 5


def rate_score(rate: float | None, low: float | None, high: float | None) -> float | None:
    """100 inside the band, and in proportion outside it. No output at all is under any band."""
    if rate == 0:
        return 0.0
    if rate is None or (low is None and high is None):
        return None
    if low and rate < low:
        return _score(rate / low)
    return _score(high / rate) if high and rate > high else 100.0


def stability_score(rates: Sequence[float]) -> float | None:
    """100 less the mean deviation of successive rates, as a percentage of their mean."""
    if len(rates) < MIN_RATES or not (mean := fmean(rates)):
        return None
    return _score(1 - fmean(abs(rate - mean) for rate in rates) / mean)


def latency_trend(latencies: Sequence[float]) -> float | None:
    """The newer half's median as a multiple of the older half's."""
    if len(latencies) < MIN_LATENCIES:
        return None
    half = len(latencies) // 2
    return round(max(1.0, median(latencies[half:])) / max(1.0, median(latencies[:half])), 3)


def latency_score(trend: float | None) -> float | None:
    """100 while latency is not rising, and 0 once it has tripled."""
    return None if trend is None else _score(1 - (trend - 1) / 2)


def error_score(errors: float, operations: float) -> float | None:
    """100 without errors, and 0 once half of the operations fail."""
    return _score(1 - 2 * errors / max(operations, MIN_OPERATIONS)) if operations else None


def overall_health(parts: Iterable[float | None], hallucination_risk: float | None) -> float | None:
    """Halfway between the mean of the known parts and the worst, so that good ones cannot hide a bad one."""
    known = [part for part in parts if part is not None]
    if hallucination_risk is not None:
        known.append(_score(1 - hallucination_risk))
    return round((fmean(known) + min(known)) / 2, 1) if known else None


def health_after_findings(before: float | None, severities: Iterable[str]) -> float | None:
    """Subtract an agent's open findings, given by severity. Health that is unknown stays unknown."""
    if before is None:
        return None
    return max(0.0, round(before - sum(FINDING_COSTS[severity] for severity in severities), 1))


def _score(share: float) -> float:
    return round(100 * min(1.0, max(0.0, share)), 1)
