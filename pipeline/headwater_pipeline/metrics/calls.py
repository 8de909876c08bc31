"""Calls, failures and latency by provider, model and tool, added up from the activity records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from headwater_pipeline.metrics.findings import OTHER
from headwater_schemas.activity import DURATION_BUCKETS, Activity, Counts

# Past either, further names are counted together.
MAX_SERIES, MAX_OF_A_PROJECT = 2000, 200
_LABELS = ["project", "kind", "name"]


@dataclass
class _Series:
    calls: int = 0
    failed: int = 0
    seconds: float = 0.0
    durations: list[int] = field(default_factory=lambda: [0] * (len(DURATION_BUCKETS) + 1))


class CallsCollector(Collector):
    def __init__(self) -> None:
        self._series: dict[tuple[str, str, str], _Series] = {}
        self._of_project: dict[str, int] = {}

    def add(self, project: str, kind: str, name: str, counts: Counts) -> None:
        series = self._series.get((project, kind, name)) or self._begin(project, kind, name)
        series.calls += counts.calls
        series.failed += counts.failed_calls
        series.seconds += counts.seconds
        for place, count in enumerate(counts.durations or ()):
            series.durations[place] += count

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("headwater_calls", "Calls, after any retries.", labels=[*_LABELS, "status"])
        seconds = HistogramMetricFamily("headwater_call_seconds", "The time of calls that worked.", labels=_LABELS)
        for labels, series in list(self._series.items()):
            calls.add_metric([*labels, "ok"], series.calls - series.failed)
            calls.add_metric([*labels, "error"], series.failed)
            buckets = zip([*map(str, DURATION_BUCKETS), "+Inf"], accumulate(series.durations), strict=True)
            seconds.add_metric(labels, list(buckets), series.seconds)
        yield from (calls, seconds)

    def _begin(self, project: str, kind: str, name: str) -> _Series:
        if len(self._series) >= MAX_SERIES:
            return self._series.setdefault((OTHER, kind, OTHER), _Series())
        self._of_project[project] = self._of_project.get(project, 0) + 1
        is_full = self._of_project[project] > MAX_OF_A_PROJECT
        return self._series.setdefault((project, kind, OTHER if is_full else name), _Series())


_CALLS = CallsCollector()
REGISTRY.register(_CALLS)


def count_calls(items: Iterable[object]) -> None:
    for item in items:
        if isinstance(item, Activity) and not item.historic:
            for counts in (each for each in item.counts if each.calls or each.durations):
                _CALLS.add(item.project, counts.cell.kind, counts.cell.name, counts)
                if counts.cell.provider:
                    _CALLS.add(item.project, "provider", counts.cell.provider, counts)
