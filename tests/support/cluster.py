"""Workers and `serve --kafka` on topics of their own."""

import json
import secrets
from contextlib import ExitStack

import httpx
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import HEADWATER, free_port, running, serving, wait_for


class Cluster(ExitStack):
    """Everything that it starts is stopped when it exits."""

    def __init__(self, kafka, directory, rules=None, partitions=3, env=None):
        super().__init__()
        self.kafka, self.directory, self.prefix = kafka, directory, f"test{secrets.token_hex(4)}"
        self.env = {"HEADWATER_TOPIC_PREFIX": self.prefix, "HEADWATER_PARTITIONS": str(partitions)} | (env or {})
        self.rules = directory / "rules.json"
        self.rules.write_text(json.dumps(rules or {"defaults": {"lateness": "2s"}}))
        self.port = free_port()

    def worker(self, *flags, program=HEADWATER, env=None):
        port = free_port()
        command = [*program, "worker", "--kafka", self.kafka, "--rules", self.rules, "--metrics-port", port, *flags]
        process = self.enter_context(running(command, self.env | (env or {})))
        process.metrics_url = f"http://127.0.0.1:{port}/metrics"
        return process

    def ready_worker(self, *flags):
        process = self.worker(*flags)
        wait_for(lambda: "Ready" in process.output() or process.poll() is not None, 120, "a worker's start")
        assert process.poll() is None, process.output()
        return process

    def serve(self, *flags):
        home = self.directory / "home"
        self.api = self.enter_context(serving(home, "--kafka", self.kafka, *flags, env=self.env, port=self.port))
        return self.api

    def findings(self, **filters):
        return self.api.get("/api/findings", params={"state": "all"} | filters).json().get("findings", [])

    def totals(self, **filters):
        return self.api.get("/api/totals", params=filters).json()


def produce(cluster, events):
    """One event a record, each to any partition."""
    producer = Producer({"bootstrap.servers": cluster.kafka})
    for index, event in enumerate(events):
        producer.produce(f"{cluster.prefix}.events", json.dumps(event), key=str(index))
    assert producer.flush(30) == 0


def gauge(worker, name):
    """Every sample of one of a worker's metrics, by its label values."""
    families = text_string_to_metric_families(httpx.get(worker.metrics_url).text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(value for _, value in sorted(sample.labels.items())): sample.value for sample in samples}
