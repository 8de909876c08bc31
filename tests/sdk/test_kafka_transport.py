import json
import time
import uuid

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient, NewTopic

import headwater
from headwater.kafka_settings import kafka_settings
from tests.support.sdk_events import unused_port


def create_topic(servers, name):
    admin = AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(name, num_partitions=3)])[name].result(60)


def records(servers, topic, event_count):
    consumer = Consumer({"bootstrap.servers": servers, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    found, deadline = [], time.monotonic() + 60
    while sum(record.value().count(b"\n") for record in found) < event_count and time.monotonic() < deadline:
        found += [record for record in consumer.consume(100, 0.2) if not record.error()]
    consumer.close()
    return found


def events_in(found):
    return [json.loads(line) for record in found for line in record.value().splitlines()]


@pytest.fixture
def topic(events, monkeypatch):
    """A topic that does not exist yet, and that no other test reads."""
    prefix = f"sdk-test-{uuid.uuid4().hex}"
    monkeypatch.setenv("HEADWATER_TOPIC_PREFIX", prefix)
    return f"{prefix}.events"


def test_variables_become_librdkafka_properties(monkeypatch):
    monkeypatch.setenv("HEADWATER_KAFKA_SASL_USERNAME", "me")
    monkeypatch.setenv("HEADWATER_KAFKA_LOG__LEVEL", "3")
    monkeypatch.setenv("HEADWATER_KAFKA_ACKS", "1")
    monkeypatch.setenv("HEADWATER_KAFKA_SSL_CA_LOCATION", "")
    assert kafka_settings("host:1", {"acks": "all"}) == {
        "bootstrap.servers": "host:1",
        "sasl.username": "me",
        "log_level": "3",
        "acks": "all",
    }


@pytest.mark.servers
def test_events_wait_for_their_topic_and_arrive_in_order_on_one_partition(events, kafka, topic):
    headwater.init(
        kafka=kafka, kafka_config={"allow.auto.create.topics": False, "topic.metadata.propagation.max.ms": 0}
    )
    for number in range(10_000):
        headwater.emit("step", number=number, detail="x" * 100)
    assert not headwater.flush(1.5)
    create_topic(kafka, topic)
    assert headwater.flush(60)
    found = records(kafka, topic, 10_000)
    assert [event["number"] for event in events_in(found)] == list(range(10_000))
    assert len({record.partition() for record in found}) == 1
    assert len(found) < 1000 and max(len(record.value()) for record in found) <= 512 * 1024


@pytest.mark.servers
def test_batches_shrink_to_a_smaller_record_limit(events, kafka, topic):
    create_topic(kafka, topic)
    headwater.init(kafka=kafka, kafka_config={"message.max.bytes": 10_000})
    for number in range(500):
        headwater.emit("step", number=number)
    assert headwater.flush(60)
    assert [event["number"] for event in events_in(records(kafka, topic, 500))] == list(range(500))


@pytest.mark.servers
def test_a_forked_child_sends_with_a_producer_of_its_own(events, kafka, topic):
    create_topic(kafka, topic)
    program = events.program(f"""
        import os, sys, headwater
        os.environ["HEADWATER_TOPIC_PREFIX"] = {topic.removesuffix(".events")!r}
        headwater.emit("step", agent="connected")
        assert headwater.flush(60)
        headwater.emit("step", agent="queued")
        for name, leave in (("soft", sys.exit), ("hard", os._exit)):
            if os.fork() == 0:
                headwater.emit("step", agent=name)
                leave(0)
            assert os.wait()[1] == 0
    """)
    done = events.python(program, HEADWATER_KAFKA=kafka)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(event["agent"] for event in events_in(records(kafka, topic, 4))) == [
        "connected",
        "hard",
        "queued",
        "soft",
    ]


def test_with_the_broker_down_the_host_finishes_and_is_told_what_was_lost(events):
    program = events.program("""
        import headwater
        for _ in range(5000):
            headwater.emit("step")
        print(headwater.flush(0.1))
    """)
    limits = {"HEADWATER_MAX_QUEUE_EVENTS": 1000, "HEADWATER_EXIT_TIMEOUT": 0.2}
    done = events.python(program, HEADWATER_KAFKA=f"127.0.0.1:{unused_port()}", **limits)
    assert (done.returncode, done.stdout) == (0, "False\n")
    assert "1000 events undelivered and 4000 dropped" in done.stderr
    assert all(line.startswith("headwater: ") for line in done.stderr.splitlines())


def test_the_variables_that_kubernetes_sets_for_services_are_no_properties(monkeypatch):
    for service in ("HEADWATER_KAFKA", "HEADWATER_KAFKA_BOOTSTRAP", "HEADWATER_KAFKA_0_EXTERNAL"):
        for link in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_TCP_CLIENTS", "PORT", "PORT_9092_TCP"):
            monkeypatch.setenv(f"{service}_{link}", "tcp://127.0.0.1:9092")
        for part in ("PROTO", "PORT", "ADDR"):
            monkeypatch.setenv(f"{service}_PORT_9092_TCP_{part}", "9092")
    monkeypatch.setenv("HEADWATER_KAFKA_SASL_KERBEROS_SERVICE_NAME", "kafka")
    assert kafka_settings("k:1") == {"bootstrap.servers": "k:1", "sasl.kerberos.service.name": "kafka"}
