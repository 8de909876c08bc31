import argparse

import pytest

from headwater_pipeline.alerts.destinations import Destinations, add_destination_flags
from headwater_pipeline.alerts.heartbeat import Heartbeat


def parse(*flags):
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    add_destination_flags(parser)
    return Destinations.from_args(parser.parse_args(flags))


def test_flags_win_over_variables_and_ours_over_agent_pulses(monkeypatch):
    monkeypatch.setenv("HEADWATER_ALERTMANAGER", "http://a:9093, http://b:9093")
    monkeypatch.setenv("HEADWATER_WEBHOOK_URL", "")
    monkeypatch.setenv("AGENT_PULSE_WEBHOOK_URL", "https://chat.example/old")
    monkeypatch.setenv("HEADWATER_HEARTBEAT_URL", "https://beat.example/new")
    monkeypatch.setenv("AGENT_PULSE_HEARTBEAT_URL", "https://beat.example/old")
    assert parse() == Destinations(
        ("http://a:9093", "http://b:9093"), "https://chat.example/old", "https://beat.example/new"
    )
    assert parse("--alertmanager", "http://c", "--alertmanager", "http://d,http://c").alertmanagers == (
        "http://c",
        "http://d",
    )
    assert "example" not in repr(parse())


def test_links_follow_the_port_unless_there_is_a_public_url():
    assert parse("--port", "9000").link("f1") == "http://localhost:9000/findings/f1"
    assert parse("--public-url", "https://ops.example/hw/").link("f1") == "https://ops.example/hw/findings/f1"


@pytest.mark.parametrize("url", ["chat.example/s3cret", "ftp://chat.example/s3cret", "http://chat:port/s3cret", ""])
def test_a_bad_url_is_refused_without_being_shown(url, capsys):
    with pytest.raises(SystemExit) as stop:
        parse("--webhook", url)
    error = capsys.readouterr().err
    assert stop.value.code == 2
    assert "--webhook: the flag or its variable must be a URL" in error
    assert "s3cret" not in error


def test_the_heartbeat_limits_itself_and_tries_again_soon_after_a_failure(loop, chat):
    heartbeat = Heartbeat(Destinations(heartbeat_url=f"{chat.url}/ping"))

    def beat(now):
        loop.run(heartbeat.beat(now))
        loop.run(heartbeat.settle())

    for second in range(61):
        beat(second)
    assert chat.requests == [("/ping", None)] * 3
    chat.status = 500
    beat(90)
    chat.status = 200
    beat(92)
    assert len(chat.requests) == 4
