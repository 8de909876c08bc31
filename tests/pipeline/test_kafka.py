"""The main job on real Kafka, with several partitions."""

import json
import sys
import time

import pytest
from confluent_kafka import Producer

from headwater_pipeline.kafka.broker.topics import STAGE_INPUTS
from tests.support.cluster import Cluster, gauge, produce
from tests.support.kafka import LocalKafka, require_java
from tests.support.processes import headwater, wait_for

pytestmark = pytest.mark.servers


def heartbeat(agent, every):
    return {"agent": agent, "capability": "work", "heartbeat": {"every": every}}


def test_a_backlog_raises_no_silence_and_new_rules_find_an_agent_that_never_sent(kafka, tmp_path):
    agents = [f"agent-{number}" for number in range(8)]
    rules = {"defaults": {"lateness": "1s"}, "checks": [heartbeat(agent, "5m") for agent in agents]}
    with Cluster(kafka, tmp_path, rules) as cluster:
        cluster.serve()
        now = time.time()
        hours = [
            {"ts": now - age, "agent": a, "type": "run", "capability": "work"}
            for age in range(7200, 0, -3)
            for a in agents
        ]
        produce(cluster, hours)
        worker = cluster.ready_worker()
        wait_for(lambda: cluster.totals()["events"] == len(hours))

        cluster.rules.write_text('{"checks": [{"agent": 7}]}')
        wait_for(lambda: gauge(worker, "headwater_rules_valid") == {(): 0})
        cluster.rules.write_text(json.dumps(rules | {"checks": [*rules["checks"], heartbeat("absent", "2s")]}))
        assert [each["key"] for each in wait_for(cluster.findings)] == ["absent/work/silent"]


def test_time_spent_behind_a_stopped_worker_is_not_silence(kafka, tmp_path):
    rules = {"defaults": {"lateness": "1s"}, "checks": [heartbeat("steady", "6s"), heartbeat("stopped", "6s")]}
    with Cluster(kafka, tmp_path, rules) as cluster:
        cluster.serve()
        producer = Producer({"bootstrap.servers": kafka})

        def beat(*agents):
            for agent in agents:
                event = {"ts": time.time(), "agent": agent, "type": "run", "capability": "work"}
                producer.produce(f"{cluster.prefix}.events", json.dumps(event), key=str(event["ts"]))
            producer.flush()

        first = cluster.worker()
        wait_for(lambda: beat("steady", "stopped") or (cluster.totals()["events"] > 0 and "Ready" in first.output()))
        first.terminate()
        stopped_at = time.time()
        wait_for(lambda: beat("steady") or time.time() > stopped_at + 10)
        cluster.worker()
        found = wait_for(lambda: beat("steady") or cluster.findings())
        assert [each["key"] for each in found] == ["stopped/work/silent"]


def test_send_puts_a_streak_a_lost_message_and_a_bad_line_in_the_store(kafka, tmp_path):
    checks = [{"agent": "mailer", "capability": "mail", "streak": {"failures": 2}, "delivery": {"within": "10m"}}]
    mail = {"agent": "mailer", "capability": "mail"}
    events = [
        mail | {"ts": "2026-03-02T09:00:00Z", "type": "accepted", "id": "lost", "colour": "blue"},
        mail | {"ts": "2026-03-02T09:30:00Z", "type": "failed", "target": "smtp"},
        mail | {"ts": "2026-03-02T09:31:00Z", "type": "failed", "target": "smtp"},
    ]
    log = tmp_path / "events.jsonl"
    log.write_text("\n".join([*map(json.dumps, events), "not JSON"]))
    with Cluster(kafka, tmp_path, {"checks": checks}) as cluster:
        cluster.worker()
        api = cluster.serve()
        sent = headwater("send", log, "--kafka", kafka, "--topic-prefix", cluster.prefix, "--shift-to-now")
        assert (sent.returncode, sent.stdout) == (0, "Sent 3 events; 1 rejected.\n")
        keys = {"mailer/mail/undelivered", "mailer/mail/failure_streak/smtp/-"}
        wait_for(lambda: {each["key"] for each in cluster.findings()} == keys)
        (rejected,) = wait_for(lambda: api.get("/api/rejected").json()["rejected"])
        assert (rejected["input"], rejected["reason"][:8]) == ("not JSON", "not JSON")


def test_a_worker_whose_faust_is_stuck_starts_again(kafka, tmp_path):
    with Cluster(kafka, tmp_path, partitions=1) as cluster:
        worker = cluster.worker(program=(sys.executable, "-m", "tests.pipeline.crashing", "wedged"))
        wait_for(lambda: f"Ready, with {len(STAGE_INPUTS)}" in worker.output().partition("Starting again")[2], 150)
        assert len(gauge(worker, "headwater_checkpoint_age_seconds")) == len(STAGE_INPUTS)


def test_a_worker_that_cannot_make_progress_exits(tmp_path):
    require_java()
    with LocalKafka(tmp_path / "kafka") as broker, Cluster(broker.address, tmp_path, partitions=1) as cluster:
        worker = cluster.ready_worker("--patience", "20")
        broker.kill()
        assert worker.wait(120) == 2
        assert "no progress" in worker.output()
