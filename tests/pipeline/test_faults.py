"""The fault suite, on real Kafka. FAULT_SEED picks the traffic, and FAULT_OUTAGE the broker's absence in seconds."""

import os
import signal
import sys
import time

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from headwater_pipeline.kafka.broker.topics import STAGE_INPUTS
from tests.pipeline.crashing import WORKER_STEPS
from tests.pipeline.traffic import RULES, Traffic, assert_as_if_undisturbed
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.cluster import Cluster, gauge
from tests.support.kafka import LocalKafka, require_java
from tests.support.processes import free_port, wait_for

pytestmark = [pytest.mark.servers, pytest.mark.timeout(900)]

SEED = int(os.environ.get("FAULT_SEED", "1"))
OUTAGE = float(os.environ.get("FAULT_OUTAGE", "20"))
OWNABLE = 2 * len(STAGE_INPUTS)
PASSWORD = "kept-out-of-logs"


def test_workers_killed_at_each_step_of_a_checkpoint_lose_and_double_nothing(kafka, tmp_path):
    with Cluster(kafka, tmp_path, RULES, partitions=4) as cluster:
        cluster.serve()
        traffic = cluster.enter_context(Traffic({"bootstrap.servers": kafka}, f"{cluster.prefix}.events", SEED))
        # In plain Python it writes JSON, and the others columns, so each also takes over from the other kind.
        survivor = cluster.worker(env={"HEADWATER_COMPILED": "0"})
        for step in WORKER_STEPS:
            victim = cluster.worker(program=(sys.executable, "-m", "tests.pipeline.crashing", step))
            assert victim.wait(150) == -signal.SIGKILL
            if step == "after-outputs":
                cluster.api.process.kill()
                cluster.api.process.wait()
                cluster.serve()
        assert survivor.poll() is None
        survivor.kill()
        cluster.worker()
        assert_as_if_undisturbed(cluster, traffic)


def test_outages_and_a_paused_worker_lose_and_double_nothing(tmp_path):
    """With SASL, state of several megabytes a partition, and changelogs that are being compacted."""
    require_java()
    flags = ("--sasl-user", "monitor", "--sasl-password", PASSWORD, "--set", "log.cleaner.backoff.ms=500")
    with LocalKafka(tmp_path / "kafka", *flags) as broker:
        login = {name: value for name, value in broker.client_settings.items() if name != "bootstrap.servers"}
        env = {"HEADWATER_KAFKA_" + name.upper().replace(".", "_"): value for name, value in login.items()}
        with Cluster(broker.address, tmp_path, RULES, partitions=2, env=env) as cluster:
            store = (free_port(), tmp_path / "clickhouse", PASSWORD)
            clickhouse = cluster.enter_context(stand_in(*store))
            cluster.serve("--clickhouse", f"http://{USER}:{PASSWORD}@127.0.0.1:{store[0]}")
            changelog = f"{cluster.prefix}.runs-changelog"
            roll_segments_often(broker, changelog)
            traffic = cluster.enter_context(Traffic(broker.client_settings, f"{cluster.prefix}.events", SEED))
            traffic.open_runs(30_000)
            paused, other = cluster.worker(), cluster.worker()
            wait_for(lambda: largest_checkpoint(paused) > 1_200_000 < largest_checkpoint(other), 150)

            clickhouse.kill()
            paused.send_signal(signal.SIGSTOP)
            wait_for(lambda: len(gauge(other, "headwater_checkpoint_age_seconds")) == OWNABLE, what="the takeover")
            time.sleep(5)
            paused.send_signal(signal.SIGCONT)
            wait_for(lambda: len(gauge(other, "headwater_checkpoint_age_seconds")) < OWNABLE, what="the return")

            broker.kill()
            time.sleep(OUTAGE)
            broker.start()
            cluster.enter_context(stand_in(*store))
            wait_for(lambda: is_compacted(broker, changelog), 150)
            assert (paused.poll(), other.poll()) == (None, None)

            other.terminate()
            assert other.wait(30) == 0
            assert_as_if_undisturbed(cluster, traffic)
            wait_for(lambda: len(gauge(paused, "headwater_checkpoint_age_seconds")) == OWNABLE, 180, "the handover")
            wait_for(lambda: max(gauge(paused, "headwater_clock_delay_seconds").values()) < 5, what="the catching up")
            assert_as_if_undisturbed(cluster, traffic)
            assert cluster.totals(project="bulk")["runs"] == 30_000
            assert PASSWORD not in paused.output() + other.output() + cluster.api.process.output()


def largest_checkpoint(worker):
    return max(gauge(worker, "headwater_checkpoint_bytes").values(), default=0)


def roll_segments_often(broker, topic):
    admin = AdminClient(broker.client_settings)
    entry = ConfigEntry("segment.ms", "2000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()


def is_compacted(broker, topic):
    consumer = Consumer(broker.client_settings | {"group.id": "probe", "log_level": 0})
    consumer.assign([TopicPartition(topic, 0, 0)])
    first = consumer.poll(5)
    consumer.close()
    return first is not None and first.error() is None and first.offset() > 0
