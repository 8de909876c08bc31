"""The pipeline under a load, and what it spends on it."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import orjson
import psutil
from confluent_kafka import Producer

from benchmarks.traffic import Load
from tests.support.cluster import Cluster, gauge
from tests.support.processes import wait_for

PARTITIONS = 4
# Every detector is on. Liveness and monitors need a rule to be.
RULES = {
    "checks": [{"project": "*", "agent": "*", "capability": "*", "heartbeat": {"every": "1h"}}],
    "monitors": [
        {
            "name": "slow",
            "of": "llm_call",
            "measure": "p95",
            "field": "duration_ms",
            "by": "model",
            "window": "5m",
            "above": 60_000,
        }
    ],
}
_SEND_SECONDS = 0.01


def producer_for(kafka: str) -> Producer:
    return Producer({"bootstrap.servers": kafka, "queue.buffering.max.messages": 0, "compression.type": "lz4"})


def produce(
    kafka: str,
    topic: str,
    load: Load,
    start: float = 0.0,
    beside: Callable[[Producer], object] = id,
    is_keyed: bool = False,
) -> None:
    """A timed load goes at its times after `start`, and `beside` is called a hundred times a second.

    Quix keeps state only for records with a key. The SDK's have none.
    """
    producer, next_look = producer_for(kafka), load.times[0] if load.times else 0.0
    for index, (record, at) in enumerate(zip(load.records, load.times or [None] * len(load.records), strict=True)):
        while at is not None and at >= next_look:
            next_look += _SEND_SECONDS
            time.sleep(max(0.0, start + next_look - time.time()))
            beside(producer)
            producer.poll(0)
        producer.produce(topic, record, key=str(index // 1000 % 16) if is_keyed else None)
    producer.flush()


class Pipeline:
    """One worker and `serve --kafka` with chDB."""

    def __init__(self, cluster: Cluster, *worker_flags: str) -> None:
        self.cluster, self.topic = cluster, f"{cluster.prefix}.events"
        cluster.serve()
        self.worker = cluster.ready_worker(*worker_flags)
        assert "plain Python" not in self.worker.output() or os.environ.get("HEADWATER_COMPILED") == "0", (
            "the worker is not compiled: run `make install`, or set HEADWATER_COMPILED=0 to measure it so"
        )
        self.processes = {"worker": psutil.Process(self.worker.pid)}
        self.processes["serve"] = psutil.Process(cluster.api.process.pid)
        self._marks = 0

    def cpu(self) -> Counter[str]:
        return Counter({name: sum(process.cpu_times()[:4]) for name, process in self.processes.items()})

    def megabytes(self) -> dict[str, int]:
        return {name: process.memory_info().rss >> 20 for name, process in self.processes.items()}

    def longest_standstill(self) -> float:
        return max(gauge(self.worker, "headwater_longest_standstill_seconds").values())

    def cost(
        self, load: Load, start: float = 0.0, beside: Callable[[Producer], object] = id
    ) -> tuple[Counter[str], float]:
        """Each process's CPU seconds, and the wall seconds, until the whole load is judged and stored."""
        runs = load.runs + 1
        more = Counter(events_stored=load.events + 2, runs_stored=runs, drift_points_stored=runs)
        wanted, before, began = self.rows_written() + more, self.cpu(), time.monotonic()
        produce(self.cluster.kafka, self.topic, load, start, beside)
        self._send_mark()
        sent = time.time()

        def is_done() -> bool:
            time.sleep(1)
            return self.rows_written() >= wanted and time.time() - self.delay() > sent + 1

        wait_for(is_done, 240, "the last rows")
        spent, wall = self.cpu() - before, time.monotonic() - began
        assert not any(gauge(self.worker, "headwater_detector_errors_total").values()), self.worker.output()
        assert self.cluster.totals()["events"] >= wanted["events_stored"]
        return spent, wall

    def delay(self) -> float:
        """Of the stage whose clock is furthest behind."""
        return max(gauge(self.worker, "headwater_clock_delay_seconds").values())

    def rows_written(self) -> Counter[str]:
        server = SimpleNamespace(metrics_url=str(self.cluster.api.base_url.join("/metrics")))
        return Counter({table: int(rows) for (table,), rows in gauge(server, "headwater_sink_rows_total").items()})

    def _send_mark(self) -> None:
        """One more run, of two events. Its rows show that every stage is at work."""
        self._marks += 1
        mark = {"ts": time.time(), "project": f"mark-{self._marks}", "agent": "a", "run_id": "r", "status": "ok"}
        records = [orjson.dumps(mark | {"type": kind}) for kind in ("step", "run_end")]
        produce(self.cluster.kafka, self.topic, Load(records, None, 2, 1))


@contextmanager
def pipeline(kafka: str, *worker_flags: str) -> Iterator[Pipeline]:
    with TemporaryDirectory() as directory, Cluster(kafka, Path(directory), RULES, PARTITIONS) as cluster:
        ours = Pipeline(cluster, *worker_flags)
        ours.cost(Load([], None, 0, 0))
        yield ours
