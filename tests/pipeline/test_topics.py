"""Topics on a broker that refuses settings, or that someone else made."""

import secrets

import pytest
from confluent_kafka.admin import NewTopic

from headwater_pipeline.doctor.broker import check_broker
from headwater_pipeline.kafka.broker import topic_settings
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.topics import KafkaSetupError, connect, ensure_topics, read_settings
from tests.support.processes import wait_for

pytestmark = pytest.mark.servers


@pytest.fixture
def config(kafka):
    return KafkaConfig(kafka, f"test{secrets.token_hex(4)}", 1)


def make(config, name, **settings):
    admin, _ = connect(config, 30)
    topic = NewTopic(config.name(name), 1, config={key.replace("_", "."): value for key, value in settings.items()})
    admin.create_topics([topic])[config.name(name)].result()
    wait_for(lambda: read_settings(admin, config, [name]), what="the new topic being known")


def settings_of(config, name):
    return read_settings(connect(config, 30)[0], config, [name])[name]


def test_a_setting_that_the_broker_refuses_is_left_out_and_the_needed_ones_stay(config, monkeypatch):
    monkeypatch.setitem(topic_settings._CHANGELOG_TUNING, "segment.bytes", "1")
    ensure_topics(config)
    settings = settings_of(config, "runs-changelog")
    assert (settings["cleanup.policy"], settings["message.timestamp.type"]) == ("compact", "LogAppendTime")
    assert int(settings["max.message.bytes"]) > 8_000_000


def test_doctor_names_wrong_settings_and_a_start_mends_them(config):
    make(config, "runs-changelog")
    make(config, "results", max_message_bytes="100000")
    failed = " ".join(each.detail for each in check_broker(config) if each.status == "fail")
    assert all(words in failed for words in ("cleanup.policy=delete", "max.message.bytes=100000", "Missing", "None is"))
    assert ensure_topics(config)["results"].room < 1_000_000
    assert [each.check for each in check_broker(config) if each.status != "ok"] == ["workers"]


def test_a_compacted_stage_topic_is_refused_and_left_as_it_is(config):
    make(config, "findings", cleanup_policy="compact")
    with pytest.raises(KafkaSetupError, match=r"findings needs cleanup\.policy=delete"):
        ensure_topics(config)
    assert settings_of(config, "findings")["cleanup.policy"] == "compact"
