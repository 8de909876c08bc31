"""Gauges of the open findings, read from their owner at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from headwater_pipeline.metrics.series_room import rounds
from headwater_schemas.finding import SEVERITY_RANK, Finding

MAX_SERIES = 5_000
OTHER = "(other)"


class FindingsCollector(Collector):
    """`source` gives the open findings, and is called on the thread that serves the scrape."""

    def __init__(self, source: Callable[[], Iterable[Finding]]) -> None:
        self._source = source

    def describe(self) -> Iterator[GaugeMetricFamily]:
        yield from _families()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = Counter(
            (each.project, each.agent or "", each.code, each.severity) for each in self._source() if not each.historic
        )
        # Past the cap, names give way: the least severe of the fullest project first.
        # Codes and severities are few, and totals stay right.
        kept: Counter[tuple[str, ...]] = Counter()
        totals = dict.fromkeys(SEVERITY_RANK, 0)
        ordered = sorted(counts, key=lambda each: (SEVERITY_RANK[each[3]], each))
        round_of = dict(zip(ordered, rounds(labels[0] for labels in ordered), strict=True))
        for position, labels in enumerate(sorted(ordered, key=round_of.__getitem__)):
            kept[labels if position < MAX_SERIES else (OTHER, OTHER, *labels[2:])] += counts[labels]
            totals[labels[3]] += counts[labels]
        by_cause, by_severity = _families()
        for names, count in kept.items():
            by_cause.add_metric(names, count)
        for severity, count in totals.items():
            by_severity.add_metric([severity], count)
        yield from (by_cause, by_severity)


def _families() -> tuple[GaugeMetricFamily, GaugeMetricFamily]:
    return (
        GaugeMetricFamily("headwater_findings_open", "Open findings.", labels=["project", "agent", "code", "severity"]),
        GaugeMetricFamily(
            "headwater_findings_open_by_severity", "Open findings in all, zero included.", labels=["severity"]
        ),
    )
