"""Loads for the Kafka benchmarks, and the CPU that the pipeline spends on them."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import orjson
import psutil
from confluent_kafka import Producer

from benchmarks.simulator import simulate
from headwater_schemas.times import iso
from tests.support.cluster import Cluster, gauge
from tests.support.processes import wait_for

PARTITIONS = 4
# Every detector is on. Liveness needs a rule to be.
RULES = {
    "defaults": {"lateness": "1s"},
    "checks": [{"project": "*", "agent": "*", "capability": "*", "heartbeat": {"every": "1h"}}],
}


def record_of(event: dict) -> bytes:
    """Copied, because each result of orjson takes at least 4 KiB, and a load holds millions."""
    return bytes(memoryview(orjson.dumps(event)))


def run_shaped(runs: int, projects: int = 4) -> list[bytes]:
    """The drift benchmark's healthy traffic, ending now, with ISO times and event ids as a producer sends them."""
    events = [
        event
        for number in range(projects)
        for event in simulate("steady", number, runs // projects, project=f"project-{number}", pace=1).events
    ]
    events.sort(key=lambda event: event["ts"])
    shift, prefix = time.time() - events[-1]["ts"], secrets.token_hex(6)
    return [
        record_of(event | {"ts": iso(event["ts"] + shift), "event_id": f"{prefix}-{index}"})
        for index, event in enumerate(events)
    ]


def producer_for(kafka: str) -> Producer:
    return Producer({"bootstrap.servers": kafka, "queue.buffering.max.messages": 0, "compression.type": "lz4"})


def produce(kafka: str, topic: str, records: Iterable[bytes]) -> None:
    """One event a record, with no key."""
    producer = producer_for(kafka)
    for record in records:
        producer.produce(topic, record)
    producer.flush()


class Pipeline:
    """One worker and `serve --kafka` with chDB."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.topic = cluster, f"{cluster.prefix}.events"
        cluster.serve()
        self.worker = cluster.ready_worker()
        self.processes = {"worker": psutil.Process(self.worker.pid)}
        self.processes["serve"] = psutil.Process(cluster.api.process.pid)
        self._marks = 0

    def cpu(self) -> dict[str, float]:
        return {name: sum(process.cpu_times()[:4]) for name, process in self.processes.items()}

    def cost(self, records: list[bytes]) -> tuple[dict[str, float], float]:
        """Each process's CPU seconds, and the wall seconds, until all the records are judged and stored."""
        runs = sum(b'"run_end"' in record for record in records) + 1
        more = Counter(events_stored=len(records) + 2, runs_stored=runs, drift_points_stored=runs)
        wanted, before, began = self.rows_written() + more, self.cpu(), time.monotonic()
        produce(self.cluster.kafka, self.topic, records)
        self._send_mark()
        sent = time.time()

        def is_done() -> bool:
            time.sleep(1)
            return self.rows_written() >= wanted and self._stages_have_passed(sent)

        wait_for(is_done, 1200)
        spent = {name: seconds - before[name] for name, seconds in self.cpu().items()}
        wall = time.monotonic() - began
        assert not any(gauge(self.worker, "headwater_detector_errors_total").values()), self.worker.output()
        assert self.cluster.totals()["events"] == wanted["events_stored"]
        return spent, wall

    def _stages_have_passed(self, moment: float) -> bool:
        return time.time() - max(gauge(self.worker, "headwater_clock_delay_seconds").values()) > moment + 1

    def rows_written(self) -> Counter[str]:
        server = SimpleNamespace(metrics_url=str(self.cluster.api.base_url.join("/metrics")))
        return Counter({table: int(rows) for (table,), rows in gauge(server, "headwater_sink_rows_total").items()})

    def drain(self) -> None:
        self.cost([])

    def _send_mark(self) -> None:
        """One more run, of two events. Its rows show that every stage is at work."""
        self._marks += 1
        mark = {"ts": time.time(), "project": f"mark-{self._marks}", "agent": "a", "run_id": "r", "status": "ok"}
        produce(self.cluster.kafka, self.topic, [orjson.dumps(mark | {"type": kind}) for kind in ("step", "run_end")])


@contextmanager
def pipeline(kafka: str) -> Iterator[Pipeline]:
    with TemporaryDirectory() as directory, Cluster(kafka, Path(directory), RULES, PARTITIONS) as cluster:
        yield Pipeline(cluster)
