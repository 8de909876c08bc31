"""Gauges that are read from the store: agents, run rates, cost and tokens."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from headwater_pipeline.metrics.series_room import rounds
from headwater_pipeline.queries.agents import list_agents
from headwater_pipeline.queries.rates import Scope, agent_rates, handoff_rates, run_rates
from headwater_pipeline.store import Store, StoreError
from headwater_schemas.times import parse_time

REFRESH_EVERY = 15.0
# Well under Prometheus's timeout: a slow store must not take the pipeline's own metrics down with it.
WAIT_FOR_STORE = 3.0
# An older reading is left out, so that a graph shows a gap and not a flat line.
STALE_AFTER = 120.0
RATES_OVER = 3600.0
MAX_AGENTS = 2_000
MAX_GROUPS = 500
# Agents that were seen within this many seconds are about equally active.
_ACTIVE_WITHIN = 600

Row = dict[str, Any]
# From a query's column to a metric's name and meaning.
Gauges = dict[str, tuple[str, str]]

_AGENT_STATUS: Gauges = {
    "last_seen": ("agent_last_seen_timestamp_seconds", "When the agent's latest event arrived."),
    "token_rate": ("agent_tokens_per_second", "Output over all of the agent's open streams."),
    "open_streams": ("agent_open_streams", "Streams that have started and not finished."),
    "health": ("agent_health", "From 0 to 100, after open findings."),
}
_RUNS: Gauges = {
    "runs": ("recent_runs", "Runs that ended."),
    "task_success": ("recent_task_success_ratio", "Runs that ended ok."),
    "steps_per_task": ("recent_steps_per_task", "Mean turns of a run."),
    "tool_success": ("recent_tool_success_ratio", "Tool calls that did not fail."),
    "retry_rate": ("recent_retry_ratio", "Model and tool calls that were retries."),
    "recovery_rate": ("recent_recovery_ratio", "Of the runs that hit trouble, those that recovered."),
    "replan_rate": ("recent_replan_ratio", "Of the runs with a plan, those that made another."),
    "verification_pass_rate": ("recent_verification_pass_ratio", "Verifications that passed."),
    "human_intervention_rate": ("recent_human_intervention_ratio", "Runs that needed a person."),
    "memory_precision": ("recent_memory_precision_ratio", "Of the rated memory reads, those that were relevant."),
    "repeated_action_rate": ("recent_repeated_action_ratio", "Tool calls that repeated an earlier one."),
    "cost_per_task_usd": ("recent_cost_per_task_usd", "Mean cost of a run that has a price."),
    "latency_ms": ("recent_latency_mean_seconds", "Mean wall time of a run."),
    "latency_p95_ms": ("recent_latency_p95_seconds", "95th percentile of a run's wall time."),
}
_AGENT_SPENDING: Gauges = {
    "cost_usd": ("recent_agent_cost_usd", "Cost of the agent's own calls."),
    "input_tokens": ("recent_agent_input_tokens", "Input tokens of the agent's own calls."),
    "output_tokens": ("recent_agent_output_tokens", "Output tokens of the agent's own calls."),
}
_HANDOFFS: Gauges = {
    "count": ("recent_handoffs", "Handoffs made."),
    "payload_tokens": ("recent_handoff_payload_tokens", "Mean size of a payload."),
    "wait_ms": ("recent_handoff_wait_seconds", "Mean time until the receiver acted."),
    "unanswered_share": ("recent_handoff_unanswered_ratio", "Handoffs on which the receiver never acted."),
}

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
            families = [*_agents(self._store), *_rates(self._store)]
        except StoreError as error:
            log.warning("Could not read metrics from the store: %.300s", error)
        else:
            self._reading = (time.monotonic(), families)


def _agents(store: Store) -> Iterator[GaugeMetricFamily]:
    every = list_agents(store)
    yield GaugeMetricFamily("headwater_agents", "Agents known, also those past the cap on series.", len(every))
    rows = [
        row | {"last_seen": parse_time(row["last_seen"]), "token_rate": None if row["stale"] else row["token_rate"]}
        for row in _with_room(every)
    ]
    yield from _families(_AGENT_STATUS, ("project", "agent"), rows)


def _with_room(agents: list[Row]) -> list[Row]:
    """Past the cap, idle agents give way first, and sooner in a project that has many."""
    if len(agents) <= MAX_AGENTS:
        return agents
    _warn_once()
    agents = sorted(agents, key=lambda row: row["silent_s"])
    ranked = zip(rounds(row["project"] for row in agents), agents, strict=True)
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0] * (_ACTIVE_WITHIN + pair[1]["silent_s"]))][
        :MAX_AGENTS
    ]


@cache
def _warn_once() -> None:
    log.warning("Only %d agents can have gauges, so idle ones are left out. `headwater_agents` counts all.", MAX_AGENTS)


def _rates(store: Store) -> Iterator[GaugeMetricFamily]:
    recent = Scope(since=time.time() - RATES_OVER)
    runs = run_rates(store, recent, ("project", "task_type"), MAX_GROUPS)
    yield from _families(_RUNS, ("project", "task_type"), runs)
    spending = agent_rates(store, recent, ("project",), MAX_AGENTS)
    yield from _families(_AGENT_SPENDING, ("project", "agent"), spending)
    handoffs = handoff_rates(store, recent, ("project",), MAX_GROUPS)
    yield from _families(_HANDOFFS, ("project", "sender", "receiver"), handoffs)


def _families(gauges: Gauges, labels: Sequence[str], rows: list[Row]) -> Iterator[GaugeMetricFamily]:
    """What is unknown gets no sample, never a zero."""
    for column, (name, meaning) in gauges.items():
        family = GaugeMetricFamily(f"headwater_{name}", meaning, labels=labels)
        scale = 1000 if column.endswith("_ms") else 1
        for row in rows:
            if row.get(column) is not None:
                family.add_metric([row[label] for label in labels], row[column] / scale)
        yield family
