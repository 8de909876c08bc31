"""The fault suite's traffic and judgement, on three brokers with replication."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import AdminClient

from tests.pipeline.traffic import RULES, Traffic, assert_as_if_undisturbed
from tests.support.cluster import Cluster
from tests.support.kafka import LocalKafka, require_java
from tests.support.prerequisites import slow
from tests.support.processes import free_port, wait_for

pytestmark = [pytest.mark.servers, pytest.mark.timeout(900), slow]


def test_killing_leaders_and_a_worker_loses_and_doubles_nothing(tmp_path):
    require_java()
    brokers = {number: LocalKafka(tmp_path / f"kafka-{number}") for number in (1, 2, 3)}
    controllers = {number: f"127.0.0.1:{free_port()}" for number in brokers}
    for number, broker in brokers.items():
        broker.set(
            {
                "node.id": number,
                "controller.quorum.voters": ",".join(f"{each}@{address}" for each, address in controllers.items()),
                "listeners": f"CLIENT://{broker.address},CONTROLLER://{controllers[number]}",
                "default.replication.factor": 3,
                "offsets.topic.replication.factor": 3,
                "min.insync.replicas": 2,
            }
        )
    settings = {"bootstrap.servers": ",".join(broker.address for broker in brokers.values()), "log_level": 0}
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        list(pool.map(stack.enter_context, brokers.values()))
        admin = AdminClient(settings)
        wait_for(lambda: len(admin.list_topics(timeout=30).brokers) == 3)
        cluster = stack.enter_context(Cluster(settings["bootstrap.servers"], tmp_path, RULES, partitions=3))
        cluster.serve()
        traffic = cluster.enter_context(Traffic(settings, f"{cluster.prefix}.events", seed=1))
        first, second = cluster.ready_worker(), cluster.ready_worker()

        def partitions(topic):
            name = f"{cluster.prefix}.{topic}"
            return admin.list_topics(name, timeout=30).topics[name].partitions

        for topic in ("events", "runs-changelog"):
            time.sleep(10)
            leader = brokers[partitions(topic)[0].leader]
            leader.kill()
            time.sleep(25)
            leader.start()
            wait_for(lambda topic=topic: all(len(each.isrs) == 3 for each in partitions(topic).values()), 120)
        assert (first.poll(), second.poll()) == (None, None)
        first.kill()
        assert_as_if_undisturbed(cluster, traffic)
