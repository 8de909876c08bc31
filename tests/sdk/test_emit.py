import json
import random
import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import headwater
from headwater.delivery.encoding import MAX_DEPTH, MAX_EVENT_BYTES, encode


def depth(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_an_event_gets_a_time_and_an_id_unless_it_has_them(events):
    before = datetime.now(UTC)
    headwater.emit("action", agent="sdr", capability="email", target=None)
    headwater.emit("action", agent="sdr", capability="email", ts=5, event_id="mine")
    made, given = events()
    assert before <= datetime.fromisoformat(made["ts"]) <= datetime.now(UTC)
    assert made.keys() == {"ts", "type", "agent", "capability", "event_id"}
    assert (given["ts"], given["event_id"]) == (5, "mine")
    assert headwater.stats() == {"queued": 0, "delivered": 2, "rejected": 0, "dropped": 0}


def test_arguments_win_over_the_environment(events, monkeypatch):
    for name, value in {"URL": "unused", "PROJECT": "shop", "VERSION": "v1", "TASK_TYPE": "refund"}.items():
        monkeypatch.setenv(f"HEADWATER_{name}", value)
    headwater.init(file=events.path, version="v2", agent="clerk")
    with headwater.run():
        pass
    end = events.one("run_end")
    assert [end[name] for name in ("project", "version", "task_type", "agent")] == ["shop", "v2", "refund", "clerk"]


def test_changing_an_argument_later_does_not_change_the_event(events):
    tools = ["search"]
    headwater.emit("step", tools=tools)
    tools.append("shell")
    assert events.one("step")["tools"] == ["search"]


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (Decimal("1.5"), "1.5"),
        (b"raw", "b'raw'"),
        (float("nan"), "nan"),
        ([float("inf"), None], ["inf", None]),
        (2**80, str(2**80)),
        ({1: "a", (2, 3): "b"}, {"1": "a", "(2, 3)": "b"}),
        ("half \ud800", "half \\ud800"),
        (Unprintable(), "<Unprintable>"),
    ],
    ids=range(8),
)
def test_what_json_cannot_hold_goes_as_text(events, value, sent):
    headwater.emit("step", value=value, other=1)
    assert (events.one("step")["value"], events.one("step")["other"]) == (sent, 1)


def test_any_value_is_made_to_fit_the_servers_limits():
    rng = random.Random(1)
    cycle = []
    cycle += [cycle, cycle]
    for _ in range(60):
        value = rng.choice([cycle, "é" * rng.randrange(300_000), list(range(rng.randrange(60_000))), 1])
        for _ in range(rng.choice([0, 29, 30, 31, 32, 300])):
            value = rng.choice([[value], {"inner": value}])
        line = encode({"type": "step", "agent": "a" * rng.randrange(1, 600), "value": value, "status": "ok"})
        event = json.loads(line)
        assert len(line) <= MAX_EVENT_BYTES and depth(event) <= MAX_DEPTH
        assert len(event["agent"]) <= 256 and event["status"] == "ok"
        assert "value" in event or event["truncated"] == ["value"]


def test_long_names_stay_distinct_and_numbers_become_names(events):
    headwater.emit("step", agent="a" * 300 + "1", run_id=7)
    headwater.emit("step", agent="a" * 300 + "2")
    first, second = events()
    assert first["agent"] != second["agent"] and first["run_id"] == "7"


def test_an_event_that_cannot_fit_is_dropped_and_its_neighbours_are_not(events, caplog):
    headwater.emit("step", **{f"field{n}": "x" * 900 for n in range(400)})
    headwater.emit("step")
    assert not headwater.flush(30)
    assert len(events()) == 1 and "even with its long values cut" in caplog.text


def test_threads_keep_their_order_and_ids_are_unique(events):
    def send(name):
        for number in range(2000):
            headwater.emit("step", agent=name, number=number)

    threads = [threading.Thread(target=send, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sent = events()
    assert len({event["event_id"] for event in sent}) == 8000
    for name in "abcd":
        assert [event["number"] for event in sent if event["agent"] == name] == list(range(2000))


def test_a_second_init_still_delivers_what_was_queued(events, tmp_path):
    headwater.emit("step")
    headwater.init(file=tmp_path / "new" / "other.jsonl")
    headwater.emit("checkpoint")
    assert [event["type"] for event in events()] == ["step"]
    assert "checkpoint" in (tmp_path / "new" / "other.jsonl").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, "call headwater.init()"), ({"url": "ftp://x"}, "must look like"), ({"exit_timeout": "soon"}, "a number")],
)
def test_bad_settings_are_logged_and_not_raised(events, caplog, settings, cause):
    headwater.init(**settings)
    headwater.emit("step")
    assert not headwater.flush(1)
    assert cause in caplog.text


def test_the_hosts_random_sequence_is_left_alone(events):
    state = random.getstate()
    with headwater.run(), headwater.agent("a"):
        headwater.flush(30)
    assert random.getstate() == state
