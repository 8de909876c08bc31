"""A cluster with healthy agents, which can be asked at any time whether it is still watching."""

import json
import threading
import time
from contextlib import suppress

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient

from tests.support.cluster import Cluster
from tests.support.processes import wait_for

SILENT_AFTER = 8
RULES = {
    "defaults": {"lateness": "1s"},
    "checks": [
        {"project": "alive", "agent": "*", "capability": "work", "heartbeat": {"every": f"{SILENT_AFTER}s"}},
        {"project": "failing", "agent": "*", "capability": "mail", "streak": {"failures": 2}},
    ],
}


class Watched(Cluster):
    """`steady` has the partition to which each healthy agent sends."""

    def __init__(self, kafka, directory, login=None, env=None):
        super().__init__(kafka, directory, RULES, partitions=1, env=env)
        self.settings = {"bootstrap.servers": kafka, "log_level": 0} | (login or {})
        self.admin, self.events = AdminClient(self.settings), f"{self.prefix}.events"
        self.steady, self._failures = {"steady": 0}, 0
        self.reconnect()

    def reconnect(self):
        self.producer = Producer(self.settings | {"allow.auto.create.topics": False})

    def start(self):
        self.working = self.worker()
        self.serve()
        wait_for(lambda: "Ready" in self.working.output() or self.working.poll() is not None)
        assert self.working.poll() is None
        stop = threading.Event()
        thread = threading.Thread(target=self._beat, args=(stop,), daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(stop.set)
        return self

    def send(self, partition=0, **event):
        self.producer.produce(self.events, json.dumps({"ts": time.time()} | event), partition=partition)

    def fail(self, partition=0):
        """A new agent fails. Returns its name."""
        self._failures += 1
        for _ in range(2):
            self.send(partition, project="failing", agent=f"a{self._failures}", type="failed", capability="mail")
        return f"a{self._failures}"

    def has_found(self, agent):
        return any(each["agent"] == agent and each["code"] == "failure_streak" for each in self.findings())

    def assert_watching(self, agent=None, timeout=90):
        agent = agent or self.fail()
        wait_for(lambda: self.has_found(agent), timeout, "the new failure's finding")
        assert [each["key"] for each in self.findings(project="alive")] == []
        assert (self.working.poll(), self.api.process.poll()) == (None, None)

    def delete(self, topic):
        name = f"{self.prefix}.{topic}"
        self.admin.delete_topics([name])[name].result()
        wait_for(lambda: name not in self.admin.list_topics(timeout=5).topics)

    def _beat(self, stop):
        while not stop.wait(0.25):
            for agent, partition in list(self.steady.items()):
                with suppress(KafkaException):
                    self.send(partition, project="alive", agent=agent, type="run", capability="work")
            self.producer.poll(0)
