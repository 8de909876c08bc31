"""A gauge of the open incidents, read from their owner at each scrape."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from headwater_schemas.incident import Incident


class IncidentsCollector(Collector):
    def __init__(self, source: Callable[[], Iterable[Incident]]) -> None:
        self._source = source

    def describe(self) -> Iterator[GaugeMetricFamily]:
        yield _family()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = _family()
        counts = Counter((each.project, each.severity, each.code, each.latest_cause.kind) for each in self._source())
        for labels, count in counts.items():
            family.add_metric(labels, count)
        yield family


def _family() -> GaugeMetricFamily:
    labels = ["project", "severity", "code", "cause_kind"]
    return GaugeMetricFamily("headwater_incidents_open", "Open incidents.", labels=labels)
