"""What reaches the person on call, from real processes: one notification an incident, and none once it is answered."""

import json
import sys
import threading
import time
from collections import Counter

import httpx
import pytest
import yaml
from confluent_kafka import Consumer, Producer, TopicPartition

from headwater_pipeline.analysis import analyze
from headwater_schemas.decoding import decode_payload
from tests.support.cluster import Cluster
from tests.support.monitoring import Receiver, alertmanager, alertmanager_config
from tests.support.prerequisites import slow
from tests.support.processes import running, serving, wait_for

pytestmark = [pytest.mark.servers, pytest.mark.timeout(600)]

SERVICE = """
import threading, time
import headwater

headwater.init(service="checkout")

def work():
    while True:
        with headwater.run(task_type="order"), headwater.agent("clerk"):
            headwater.emit("llm_call", provider="anthropic", model="m", status="ok", duration_ms=400)
            time.sleep(1)

for _ in range(6):
    threading.Thread(target=work).start()
    time.sleep(0.17)
"""
REMINDING = {
    "defaults": {"lateness": "1s", "cooldown": "1m"},
    "checks": [{"agent": "mailer", "capability": "mail", "streak": {"failures": 2}}],
}


class Shop(threading.Thread):
    """Two runs a second, whose model calls fail while `is_down`."""

    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.producer, self.topic = Producer({"bootstrap.servers": cluster.kafka}), f"{cluster.prefix}.events"
        self.is_down, self.stopped = False, threading.Event()

    def run(self):
        number = 0
        while not self.stopped.wait(0.5):
            number += 1
            outcome = {"status": "error", "detail": "529 Overloaded"} if self.is_down else {"status": "ok"}
            call = {"type": "llm_call", "provider": "openai", "model": f"m{number % 2}", "duration_ms": 300} | outcome
            common = {"ts": time.time(), "project": "shop", "run_id": f"r{number}", "agent": f"a{number % 3}"}
            for event in ({"type": "run_start"}, call, {"type": "run_end", "status": outcome["status"]}):
                self.producer.produce(self.topic, json.dumps(common | event), key=common["run_id"])
            self.producer.poll(0)


def everything_sent(cluster, partitions):
    consumer = Consumer({"bootstrap.servers": cluster.kafka, "group.id": "reader"})
    consumer.assign([TopicPartition(f"{cluster.prefix}.events", number, 0) for number in range(partitions)])
    events = [event for record in consumer.consume(10**6, 5) for event in decode_payload(record.value())[0]]
    consumer.close()
    return sorted(events, key=lambda event: event.ts)


@slow
def test_an_outage_and_a_killed_service_each_page_once_with_analyzes_cause_though_a_worker_is_killed(kafka, tmp_path):
    with Cluster(kafka, tmp_path, partitions=3) as cluster, Receiver() as people:
        url = cluster.enter_context(alertmanager(tmp_path, alertmanager_config(tmp_path, people.url)))
        flags = ("--alertmanager", url, "--webhook", f"{people.url}/room")
        victim, _ = cluster.ready_worker(*flags), cluster.ready_worker(*flags)
        cluster.serve()
        env = cluster.env | {"HEADWATER_KAFKA": kafka, "HEADWATER_PROJECT": "orders"}
        service = cluster.enter_context(running([sys.executable, "-c", SERVICE], env))
        (shop := Shop(cluster)).start()
        cluster.callback(shop.stopped.set)
        wait_for(lambda: min(cluster.totals(project=name)["runs"] for name in ("shop", "orders")) > 60)
        service.kill()
        shop.is_down = True
        time.sleep(8)
        victim.kill()

        def paged():
            bodies = people.bodies("/pager") + people.bodies("/chat")
            labels = [alert["labels"] for body in bodies for alert in body["alerts"]]
            return Counter((each["project"], each["cause_kind"], each["cause"]) for each in labels)

        wait_for(lambda: len(paged()) >= 2, 180)
        time.sleep(20)
        events = everything_sent(cluster, 3)
        expected = {(each.project, each.cause.kind, each.cause.name) for each in analyze(events).incidents}
        assert expected == {("shop", "provider", "openai"), ("orders", "service", "checkout")}
        assert paged() == dict.fromkeys(expected, 1)
        assert len([line for body in people.bodies("/room") for line in body["text"].split("\n")]) == 2
        assert len(cluster.api.get("/api/incidents", params={"state": "all"}).json()["incidents"]) == 2


@slow
@pytest.mark.parametrize("runtime", ["embedded", "kafka"])
def test_no_reminder_follows_an_acknowledgement_even_after_kill_9(runtime, request, tmp_path):
    """An incident in another project is left unanswered, to show that a reminder was due."""
    rules = REMINDING | {"checks": [REMINDING["checks"][0] | {"project": name} for name in ("answered", "ignored")]}
    kafka = request.getfixturevalue("kafka") if runtime == "kafka" else None
    with Cluster(kafka, tmp_path, rules, partitions=2) as cluster, Receiver() as people:
        config = alertmanager_config(tmp_path, people.url)
        routes = yaml.safe_load(config.read_text())
        routes["route"]["routes"][-1]["repeat_interval"] = "30s"
        config.write_text(yaml.safe_dump(routes))
        url = cluster.enter_context(alertmanager(tmp_path, config))
        flags = ("--alertmanager", url, "--webhook", f"{people.url}/room")

        def start():
            """The process that detects."""
            if kafka:
                return cluster.ready_worker(*flags)
            cluster.api = cluster.enter_context(serving(tmp_path / "home", "--rules", cluster.rules, *flags))
            return cluster.api.process

        def heard(project):
            return [str(people.bodies(path)).count(words) for path, words in said(project)]

        def said(project):
            return ("/room", f"[{project}]"), ("/pager", f'project="{project}"')

        detecting = start()
        if kafka:
            cluster.serve()
        failure = {"ts": time.time(), "agent": "mailer", "capability": "mail", "type": "failed"}
        cluster.api.post("/v1/events", json=[failure | {"project": name} for name in ("answered", "ignored") * 2])
        wait_for(lambda: heard("answered") == heard("ignored") == [1, 1])
        time.sleep(5)  # For a checkpoint. A kill before it repeats the first message, which is no reminder.
        [incident] = wait_for(lambda: cluster.api.get("/api/incidents?project=answered").json()["incidents"])
        assert cluster.api.post(f"/api/incidents/{incident['id']}/ack", json={"by": "me"}).is_success
        detecting.kill()
        detecting.wait()
        start()
        wait_for(lambda: heard("ignored")[0] > 1 and heard("ignored")[1] > 2, 150)
        assert heard("answered") == [1, 1]
        assert len(httpx.get(f"{url}/api/v2/silences").json()) == 1
