"""Gauges that are read from the store: agents, run rates, cost and tokens."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from headwater_pipeline.queries.agents import list_agents
from headwater_pipeline.store import Store, StoreError
from headwater_schemas.times import parse_time

REFRESH_EVERY = 15.0
# Well under Prometheus's timeout: a slow store must not take the pipeline's own metrics down with it.
WAIT_FOR_STORE = 3.0
# An older reading is left out, so that a graph shows a gap and not a flat line.
STALE_AFTER = 120.0
MAX_AGENTS = 2_000

Row = dict[str, Any]

log = logging.getLogger(__name__)


class StoredCollector(Collector):
    """A scrape blocks for at most 3 s, and never fails because of the store. Only a scrape causes a query."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._tried_at = -math.inf
        self._reading: tuple[float, list[GaugeMetricFamily]] = (-math.inf, [])

    def describe(self) -> list[GaugeMetricFamily]:
        """Without this, registering would query the store."""
        return []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._lock:
            if time.monotonic() - self._tried_at >= REFRESH_EVERY and not (self._reader and self._reader.is_alive()):
                self._tried_at = time.monotonic()
                self._reader = threading.Thread(target=self._read, name="stored-metrics", daemon=True)
                self._reader.start()
                self._reader.join(WAIT_FOR_STORE)
        read_at, families = self._reading
        fresh = time.monotonic() - read_at < STALE_AFTER
        yield GaugeMetricFamily("headwater_store_readable", "0 while the store's gauges are left out.", int(fresh))
        if fresh:
            yield from families

    def _read(self) -> None:
        try:
            families = [*_agents(self._store)]
        except StoreError as error:
            log.warning("Could not read metrics from the store: %.300s", error)
        else:
            self._reading = (time.monotonic(), families)


def _gauge(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Row], column: str) -> GaugeMetricFamily:
    """What is unknown gets no sample, never a zero."""
    family = GaugeMetricFamily(f"headwater_{name}", meaning, labels=labels)
    for row in rows:
        if row[column] is not None:
            family.add_metric([row[label] for label in labels], row[column])
    return family


def _agents(store: Store) -> Iterator[GaugeMetricFamily]:
    every = list_agents(store)
    yield GaugeMetricFamily("headwater_agents", "Agents known, also those past the cap on series.", len(every))
    rows = every[:MAX_AGENTS]
    for row in rows:
        row["last_seen"] = parse_time(row["last_seen"])
        if row["stale"]:
            row["token_rate"] = None
    for name, meaning, column in (
        ("agent_last_seen_timestamp_seconds", "When the agent's latest event arrived.", "last_seen"),
        ("agent_tokens_per_second", "Output over all of the agent's open streams.", "token_rate"),
        ("agent_open_streams", "Streams that have started and not finished.", "open_streams"),
        ("agent_health", "From 0 to 100, after open findings.", "health"),
    ):
        yield _gauge(name, meaning, ("project", "agent"), rows, column)
