"""What operators and other producers do to a running pipeline, on topics that an administrator made.

The tests share one worker and one `serve`, so each also shows that the ones before it left no harm.
"""

import json
import os
import random
import signal
import time

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from headwater_pipeline.kafka.broker.topics import ALL_TOPICS
from tests.pipeline.watched import SILENT_AFTER, Watched
from tests.support.cluster import gauge
from tests.support.monitoring import Receiver
from tests.support.prerequisites import slow
from tests.support.processes import headwater, wait_for

pytestmark = pytest.mark.servers
NOISE = random.Random(1)


@pytest.fixture(scope="module")
def cluster(kafka, tmp_path_factory):
    with Watched(kafka, tmp_path_factory.mktemp("operators")) as cluster:
        with_defaults = [NewTopic(f"{cluster.prefix}.{name}", 1) for name in ALL_TOPICS]
        for made in cluster.admin.create_topics(with_defaults).values():
            made.result()
        yield cluster.start()


def doctor(cluster, *flags):
    env = os.environ | cluster.env
    done = headwater("doctor", "--kafka", cluster.kafka, "--url", cluster.api.url, "--json", *flags, env=env)
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == any(each["status"] == "fail" for each in checks)
    return checks


def rejected(cluster):
    return cluster.api.get("/api/rejected", params={"length": 0}).json()["rejected"]


def test_input_that_is_too_large_for_the_topics_stops_nothing(cluster):
    now, api = time.time(), cluster.api
    run = {"ts": now, "project": "large", "run_id": "wide"}
    steps = [
        run | {"agent": f"a{n}", "type": "step", "params": {"p": NOISE.randbytes(100_000).hex()}} for n in range(45)
    ]
    for batch in (steps[:25], [*steps[25:], run | {"agent": "a0", "type": "run_end"}]):
        assert api.post("/v1/events", json=batch).status_code == 202
    cluster.producer.produce(cluster.events, b"\x01" + NOISE.randbytes(900_000).replace(b"\n", b" "), partition=0)
    too_large = run | {"agent": "a", "type": "step", "detail": NOISE.randbytes(650_000).hex()}
    assert api.post("/v1/events", json=too_large).status_code == 400
    grows = {"ts": now, "project": "grows", "agent": "a", "type": "step"}
    for field, value in (("unknown", ["a"] * 45_000), ("tools", [1] * 100_000)):
        assert api.post("/v1/events", json=grows | {field: value}).status_code == 202

    cluster.assert_watching()
    wait_for(lambda: cluster.totals(project="grows")["events"] == 2)
    wait_for(lambda: [each["outcome"] for each in api.get("/api/runs?project=large").json()["runs"]] == ["ok"])
    sizes = wait_for(lambda: len(found := rejected(cluster)) >= 2 and sorted(each["size"] for each in found))
    assert [size // 100_000 for size in sizes] == [9, 13]


def test_doctor_follows_a_run_to_the_store_and_sends_a_test_page(cluster):
    with Receiver() as chat:
        checks = doctor(cluster, "--webhook", chat.url, "--test-page", "--hold", "0")
    assert {each["status"] for each in checks} == {"ok"}
    assert {"topics", "rights", "workers", "store", "clocks", "test run", "notification"} < {c["check"] for c in checks}
    assert [body["text"].split()[0] for body in chat.bodies()] == ["*Alert*", "*Resolved"]


def test_a_standstill_of_the_worker_is_measured(cluster):
    cluster.working.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    cluster.working.send_signal(signal.SIGCONT)
    wait_for(lambda: gauge(cluster.working, "headwater_longest_standstill_seconds")[()] >= 1, 10)


def test_emit_takes_the_prefix(cluster):
    flags = ("--kafka", cluster.kafka, "--topic-prefix", cluster.prefix, "--project", "emitted")
    assert headwater("emit", *flags, "--agent", "a", "--type", "step").returncode == 0
    wait_for(lambda: cluster.totals(project="emitted")["events"] == 1)


def test_partitions_that_are_added_are_read_within_half_a_minute(cluster):
    cluster.admin.create_partitions([NewPartitions(cluster.events, 3)])[cluster.events].result()
    wait_for(lambda: len(cluster.producer.list_topics(cluster.events, 5).topics[cluster.events].partitions) == 3)
    cluster.steady["steady"] = 2
    cluster.assert_watching(cluster.fail(partition=1), timeout=30)


@slow
def test_an_open_transaction_stops_the_clock_and_says_so(cluster):
    partition, other = cluster.steady["steady"], Producer(cluster.settings | {"transactional.id": cluster.prefix})
    other.init_transactions(60)
    other.begin_transaction()
    other.produce(cluster.events, "never committed", partition=partition)
    other.flush()
    agent, began, before = cluster.fail(), time.time(), len(rejected(cluster))
    failed = [each["check"] for each in doctor(cluster, "--timeout", "1") if each["status"] == "fail"]
    assert failed == ["transactions", "test run"]
    wait_for(lambda: "left a transaction open" in cluster.working.output() and time.time() > began + SILENT_AFTER + 3)
    assert gauge(cluster.working, "headwater_consumer_lag")[str(partition), "intake"] > 0
    other.abort_transaction(60)
    cluster.assert_watching(agent)
    assert len(rejected(cluster)) == before
    assert not gauge(cluster.working, "headwater_records_lost_total")


@slow
def test_events_that_is_deleted_and_made_again_is_read_from_its_start(cluster):
    cluster.steady.clear()
    cluster.producer.flush()
    cluster.delete("events")
    cluster.admin.create_topics([NewTopic(cluster.events, 1)])[cluster.events].result()
    cluster.reconnect()
    cluster.steady["steady"] = 0
    cluster.assert_watching()
    event = {"ts": time.time(), "project": "after", "agent": "a", "type": "step"}
    assert cluster.api.post("/v1/events", json=event).status_code == 202
    wait_for(lambda: cluster.totals(project="after")["events"] == 1)


@slow
def test_a_stages_topic_that_is_deleted_under_a_stopped_worker_is_made_again_and_read(cluster):
    cluster.working.terminate()
    cluster.working.wait(30)
    cluster.delete("by-agent")
    cluster.working = cluster.worker()
    cluster.assert_watching()


@slow
def test_that_stage_goes_on_from_its_new_checkpoint(cluster):
    cluster.working.terminate()
    cluster.working.wait(30)
    cluster.working = cluster.worker()
    cluster.assert_watching()
    assert "made again" not in cluster.working.output()


@slow
def test_events_that_retention_deleted_unread_are_counted_and_make_no_one_silent(cluster):
    cluster.working.terminate()
    cluster.working.wait(30)
    time.sleep(SILENT_AFTER + 2)
    # This is what retention does: it moves the start of the log.
    for deleted in cluster.admin.delete_records([TopicPartition(cluster.events, 0, -1)]).values():
        deleted.result()
    cluster.working = cluster.worker()
    cluster.assert_watching()
    assert gauge(cluster.working, "headwater_records_lost_total")["intake",] >= 30
    assert "before they were read" in cluster.working.output()


@slow
def test_every_topic_can_be_deleted_under_running_processes(cluster):
    cluster.steady.clear()
    for name in ("by-run", "findings", "results", "rejected"):
        cluster.delete(name)
    cluster.steady["steady"] = 0
    wait_for(lambda: cluster.working.output().count("Ready") > 1)
    cluster.assert_watching()
    assert "fail" not in {each["status"] for each in doctor(cluster)}
