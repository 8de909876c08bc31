"""Loads for the Kafka benchmarks, and the CPU that the pipeline spends on them."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import orjson
import psutil
from confluent_kafka import Producer

from benchmarks.simulator import simulate
from headwater_schemas.times import iso
from tests.support.cluster import Cluster
from tests.support.processes import wait_for

PARTITIONS = 4
# Every detector is on. Liveness needs a rule to be.
RULES = {
    "defaults": {"lateness": "1s"},
    "checks": [{"project": "*", "agent": "*", "capability": "*", "heartbeat": {"every": "1h"}}],
}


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
        orjson.dumps(event | {"ts": iso(event["ts"] + shift), "event_id": f"{prefix}-{index}"})
        for index, event in enumerate(events)
    ]


def producer_for(kafka: str) -> Producer:
    return Producer({"bootstrap.servers": kafka, "queue.buffering.max.messages": 2_000_000, "compression.type": "lz4"})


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
        self.processes = {"worker": psutil.Process(cluster.ready_worker().pid)}
        self.processes["serve"] = psutil.Process(cluster.api.process.pid)
        self._marks = 0

    def cpu(self) -> dict[str, float]:
        return {name: sum(process.cpu_times()[:4]) for name, process in self.processes.items()}

    def cost(self, records: list[bytes]) -> tuple[dict[str, float], float]:
        """Each process's CPU seconds, and the wall seconds, until all the records are judged and stored."""
        before, began = self.cpu(), time.monotonic()
        produce(self.cluster.kafka, self.topic, records)
        self.drain()
        return {name: spent - before[name] for name, spent in self.cpu().items()}, time.monotonic() - began

    def drain(self) -> None:
        """A run that ends after all the rest reaches the last table only when every stage has passed them."""
        self._marks += 1
        project = f"mark-{self._marks}"
        mark = {"ts": time.time(), "project": project, "agent": "a", "run_id": "r", "duration_ms": 1, "status": "ok"}
        produce(self.cluster.kafka, self.topic, [orjson.dumps(mark | {"type": kind}) for kind in ("step", "run_end")])

        def has_passed() -> bool:
            time.sleep(1)
            reply: httpx.Response = self.cluster.api.get("/api/series", params={"project": project})
            return reply.is_success and bool(reply.json()["series"])

        wait_for(has_passed, 1200)


@contextmanager
def pipeline(kafka: str) -> Iterator[Pipeline]:
    with TemporaryDirectory() as directory, Cluster(kafka, Path(directory), RULES, PARTITIONS) as cluster:
        yield Pipeline(cluster)
