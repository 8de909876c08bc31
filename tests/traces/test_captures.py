"""Real frameworks' spans give what the scripted model server counted, in whatever order they come."""

import json
import random

import pytest

from tests.support.traces import TRUTH, Live, capture, comparable, decoded, expected, from_file, of_type, totals

pytestmark = pytest.mark.parametrize("name", TRUTH)


def test_a_file_gives_the_true_totals(name):
    assert comparable(totals(from_file(*capture(name))), expected(name)) == expected(name)


@pytest.mark.parametrize("gap", [0, 0.5, 1.5])
def test_shuffled_and_repeated_requests_give_the_same_events(name, gap):
    wanted = from_file(*capture(name))
    for seed in range(3):
        chance = random.Random(seed)
        requests = capture(name) + chance.sample(capture(name), 1)
        chance.shuffle(requests)
        stage = Live()
        for body in requests:
            stage.send(body).wait(gap)
        events = stage.wait(9).events()
        assert totals(events) == totals(wanted)
        assert len({event.event_id for event in events}) == len(events)
        assert len(of_type(events, "run_end")) == len(of_type(wanted, "run_end"))


def test_spans_shuffled_one_by_one_give_the_true_totals(name):
    singles = [
        json.dumps({"resourceSpans": [group | {"scopeSpans": [part | {"spans": [span]}]}]}).encode()
        for body in capture(name)
        for group in json.loads(body)["resourceSpans"]
        for part in group["scopeSpans"]
        for span in part["spans"]
    ]
    random.Random(1).shuffle(singles)
    stage = Live()
    for start in range(0, len(singles), 10):
        stage.send(*singles[start : start + 10])
    assert comparable(totals(stage.wait(9).events()), expected(name)) == expected(name)


def test_a_restart_at_any_point_changes_nothing(name):
    outputs = []
    for restarting in (False, True):
        stage = Live(restarting)
        for body in reversed(capture(name)):
            stage.send(body).wait(1)
        outputs.append(stage.wait(5).wait(5).outputs)
    assert outputs[0] == outputs[1]


def test_each_run_starts_first_and_ends_last_and_well(name):
    events = from_file(*capture(name))
    for run_id in {event.run_id for event in events}:
        run = [event for event in events if event.run_id == run_id]
        assert (run[0].type, run[-1].type, run[-1].status) == ("run_start", "run_end", "ok")
        assert all(run[0].ts <= event.ts <= run[-1].ts for event in run)
        assert all(step.status == "ok" and step.model for step in of_type(run, "step"))


def test_calls_name_their_steps(name):
    events = from_file(*capture(name))
    steps = {step.span_id: step.agent for step in of_type(events, "step")}
    assert all(steps[call.parent_id] == call.agent for call in of_type(events, "llm_call"))


def test_no_content_is_kept(name):
    assert "tides" not in repr([decoded(body) for body in capture(name)]).lower()
