"""Late, unordered and odd events, wrong clocks, restarts and caps."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from headwater_processors.runs import AnomalyProcessor, anomalies, archive, blocks, processor
from headwater_processors.runs.judge import SEVERITIES
from headwater_schemas.event import FIELDS_BY_TYPE, Event
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.record import Notice
from headwater_schemas.run import OpenRun, RunSummary
from tests.support.runs import START, Driver, approval, call, end, event, fail, hand, play, random_run, script, step

HOURS = 3 * 3600


def verdicts(driver):
    summaries = [replace(each, arrived=0.0, codes=sorted(each.codes)) for each in driver.summaries]
    return driver.codes, summaries


def test_delivery_within_the_lateness_changes_no_verdict_and_no_summary():
    seen = set()
    for seed in range(300):
        rng = random.Random(seed)
        events = random_run(rng)
        expected = Driver().send(events).wait(9000).finish()
        shuffled = [replace(each, arrived=each.ts + rng.uniform(0, 4.99)) for each in events]
        assert verdicts(Driver().send(shuffled).wait(9000).finish()) == verdicts(expected), seed
        seen.update(expected.codes)
    assert seen == set(SEVERITIES)


def test_backfill_in_any_order_gives_the_same_verdicts_and_pages_nobody():
    for seed in range(150):
        rng = random.Random(seed)
        events = random_run(rng)
        expected = Driver().send(events).wait(10)
        if events[-1].type == "run_end" and "run_abandoned" not in expected.codes:
            driver = Driver().send([replace(each, arrived=START + 86400 + rng.random()) for each in events]).wait(10)
            assert driver.codes == expected.codes, seed
            assert all(finding.historic for finding in driver.findings)
            assert not any(finding.historic for finding in expected.findings)


def test_a_restart_at_every_point_changes_no_output():
    for seed in range(15):
        rng = random.Random(seed)
        events = [each for name in "xyz" for each in random_run(rng, name)] + script(step(run_id="x", at=5000))
        assert Driver(restart=True).send(events).wait(9000).outputs == Driver().send(events).wait(9000).outputs


NAMES = st.sampled_from([None, "a", "b", "1"])
NUMBERS = st.sampled_from([None, 0, 1, 3000, MAX_NUMBER])
AMOUNTS = NUMBERS.map(lambda number: None if number is None else float(number))
ODD_EVENTS = st.builds(
    Event,
    ts=st.sampled_from([0.0, START, START + 1, START + 2, START + HOURS, 7e9]),
    arrived=st.sampled_from([START, START + 3, START + 1000, START + HOURS]),
    agent=st.sampled_from("ab"),
    type=st.sampled_from([*FIELDS_BY_TYPE, *["step", "handoff", "tool_call"] * 5]),
    run_id=st.sampled_from([None, "r", "r", "r"]),
    status=st.sampled_from([None, "ok", "error"]),
    deadline=st.sampled_from([None, 0.0, 7e9]),
    decision=st.sampled_from([None, "requested", "granted", "denied"]),
    alignment=st.sampled_from([None, -1.0, 1.0]),
    **dict.fromkeys(("span_id", "parent_id", "to_agent", "tool", "args_hash", "payload_hash", "id", "task"), NAMES),
    **dict.fromkeys(("input_tokens", "output_tokens", "payload_tokens", "max_steps"), NUMBERS),
    **dict.fromkeys(("duration_ms", "cost_usd", "budget_usd"), AMOUNTS),
)


@settings(max_examples=120)
@given(st.lists(ODD_EVENTS, min_size=6, max_size=20))
def test_no_valid_event_raises(events):
    driver = Driver(restart=True, block_calls=2).send(events).wait(30 * 86400).wait(86400).finish()
    assert driver.open_codes == []
    assert all(0 <= summary.started_at <= summary.ended_at for summary in driver.summaries)
    Driver(AnomalyProcessor, restart=True).send(driver.summaries).wait(10).finish()


@pytest.mark.parametrize("skew", [HOURS, -HOURS])
@pytest.mark.parametrize("wrong", ["a", "b"])
def test_a_wrong_clock_causes_no_finding(wrong, skew):
    events = script(
        event("goal", deadline=START + 60 + skew * (wrong == "a")),
        approval("granted", "1", "pay"),
        hand("a", "b"),
        call("pay", impact="high", agent="b"),
        hand("b", "a"),
        end(),
    )
    driver = Driver().send([replace(e, ts=e.ts + skew * (e.agent == wrong)) for e in events]).wait(86400)
    assert driver.codes == []
    assert driver.summaries[0].wall_ms == pytest.approx(5000)


@pytest.mark.parametrize("ender", ["a", "b"])
def test_an_outage_is_not_an_absence(ender):
    driver = play(event("goal", deadline=START + 100), hand("a", "b"))
    delayed = script(step("b", at=20), end(agent=ender, at=21))
    driver.processor.process([replace(each, arrived=START + 2000) for each in delayed])
    assert driver.until(START + 2000).wait(10).codes == []


def test_the_summary_waits_until_events_stop_arriving():
    events = script(step(), step(), step(), end())
    for each, arrived in zip(events, (4, 8, 12, 3), strict=True):
        each.arrived = START + arrived
    (summary,) = Driver().send(events).wait(6).summaries
    assert (summary.turns, summary.arrived) == (3, START + 17)


def test_a_straggler_revises_the_summary_and_clears_but_opens_no_finding():
    driver = play(fail(), end(at=9))
    assert driver.open_codes == ["hidden_tool_failure"]
    late = [replace(each, arrived=START + 60) for each in script(call(at=1), fail("u", at=2), event("recovery", at=3))]
    first, second = driver.send(late).wait(10).summaries
    assert (driver.codes, driver.open_codes) == (["hidden_tool_failure"], [])
    assert (second.revision, second.tool_calls, second.filed_at, second.supersedes) == (2, 3, first.filed_at, first)
    assert driver.wait(86400).codes == ["hidden_tool_failure"]


def test_a_straggler_of_a_forgotten_run_is_no_second_run(monkeypatch):
    monkeypatch.setattr(archive, "KEPT_RUNS", 2)
    driver = play(*[end(run_id=str(number)) for number in range(10)], step(run_id="0", at=100), wait=86400)
    assert (len(driver.summaries), driver.codes) == (10, [])


def test_an_abandoned_run_that_comes_back_is_revised():
    driver = play(step(), step(at=1000), end())
    assert [(each.revision, each.outcome, each.turns) for each in driver.summaries] == [
        (1, "abandoned", 1),
        (2, "ok", 2),
    ]
    assert (driver.codes, driver.open_codes) == (["run_abandoned"], [])


def test_a_run_that_starts_again_is_judged_by_its_last_end():
    criteria = event("goal", success_criteria=["c"])
    driver = play(criteria, end(reason="interrupted"), event("run_start", at=HOURS), step(), end(at=HOURS + 60))
    assert [each.revision for each in driver.summaries] == [1, 2]
    assert [each.opened_at > "2027-01-15T11" for each in driver.findings] == [True]


def test_a_run_that_ends_to_wait_for_a_person_stays_open():
    driver = play(approval("requested", "1"), end(reason="paused"), wait=86400)
    assert (driver.open_codes, driver.summaries) == (["approval_overdue"], [])
    assert (driver.wait(7 * 86400).codes, driver.summaries[0].outcome) == (["approval_overdue"], "abandoned")


@pytest.mark.parametrize(
    ("types", "codes"),
    [
        (["start", "tokens", "finish"], []),
        (["action", "delivered"], []),
        (["start", "tokens"], ["run_abandoned"]),
        (["run_start", "start", "finish"], ["run_abandoned"]),
    ],
)
def test_only_a_run_that_owes_an_end_is_abandoned(types, codes):
    assert play(*map(event, types), wait=1000).codes == codes


def test_changes_become_notices_and_make_no_run():
    driver = play(event("change"), event("accept", run_id=None), event("alignment", id="1", alignment=0.0), wait=9000)
    assert [type(output) for output in driver.outputs] == [Notice, Notice]


def test_calls_with_no_run_make_blocks():
    driver = play(*[event("llm_call", run_id=None, output_tokens=3, duration_ms=10.0)] * 25).finish()
    assert [(each.block, each.agents["a"].output_tokens, each.agents["a"].latency_ms) for each in driver.summaries] == [
        (True, 30, 100)
    ] * 2


def test_projects_keep_their_runs_apart():
    assert play(fail(project="p"), fail(project="q"), fail(project="p")).codes == []


def test_the_cap_on_open_runs_raises_a_finding(monkeypatch):
    monkeypatch.setattr(processor, "MAX_OPEN_RUNS", 3)
    driver = play(*[step(run_id=str(number)) for number in range(5)])
    assert driver.open_codes == ["cap_reached"]
    assert "cap_reached" not in driver.wait(1000).open_codes


def test_dropping_blocks_raises_a_finding_until_it_has_stopped_for_an_hour(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 10)
    calls = [event("llm_call", agent=f"a{number}", run_id=None) for number in range(13)]
    assert play(*calls[:9]).codes == []
    driver = Driver(restart=True).send(script(*calls)).wait(3000)
    assert driver.open_codes == ["cap_reached"]
    assert driver.wait(1000).open_codes == []


def test_a_flood_of_agent_names_takes_no_block_from_another_project(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 20)
    own = [event("llm_call", run_id=None)] * 5
    flood = [event("llm_call", agent=f"a{number}", run_id=None, project="noisy") for number in range(100)]
    driver = play(*own, *flood, *own)
    assert [summary.llm_calls for summary in driver.summaries] == [10]
    assert [finding.project for finding in driver.findings] == ["noisy"]


def test_dropping_baselines_raises_a_finding_until_it_has_stopped_for_an_hour(monkeypatch):
    monkeypatch.setattr(anomalies, "MAX_BASELINES", 2)
    runs = play(*[end(run_id=str(number), task_type=kind) for number, kind in enumerate("xyxz")]).summaries
    assert Driver(AnomalyProcessor).send(runs[:3]).wait(10).codes == []
    driver = Driver(AnomalyProcessor, restart=True).send(runs).wait(3000)
    assert driver.open_codes == ["cap_reached"]
    assert driver.wait(1000).open_codes == []


@pytest.mark.parametrize(("ends_at", "placeholders"), [(3, 0), (30, 1)])
def test_only_a_run_that_outlasts_the_lateness_gets_a_placeholder(ends_at, placeholders):
    driver = play(step(at=0), end(at=ends_at))
    assert [type(output) for output in driver.outputs] == [OpenRun] * placeholders + [RunSummary]


def test_a_run_of_100_000_steps_keeps_bounded_state():
    driver, sizes = Driver(), []
    for half in range(2):
        events = []
        for number in range(half * 50_000, (half + 1) * 50_000):
            name, at = str(number), number / 1e4
            events.append(step(f"w{number}", at=at, task=name, span_id=name, parent_id=f"p{number}", alignment=1.0))
            if number % 8 == 0:
                events += [call(name, name, at=at), hand("a", f"w{number}", name, at=at)]
                events += [event("memory", op="write", key=name, at=at), approval("granted", name, name, at=at)]
                events += [event("llm_call", at=at, input_tokens=MAX_NUMBER)] * 2
        for each in events:
            each.arrived = START + 10 * half
        driver.processor.process(events)
        sizes.append(len(driver.until(START + 10 * half + 6).processor.snapshot()))
    assert sizes[1] < 1.05 * sizes[0] < 1_500_000
    (summary,) = driver.finish().summaries
    assert (summary.turns, summary.truncated) == (100_000, True)


@pytest.mark.parametrize(
    ("thresholds", "events", "code"),
    [
        ({}, [step(), step(), fail(), step(), fail(), step(), fail()], "retry_loop"),
        ({}, [step(), step(), call(), step(), call(), step(), call()], "repeated_action"),
        ({"max_cost_usd": 1}, [step(), step(), step(), event("llm_call", cost_usd=2.0)], "budget_exceeded"),
    ],
)
def test_routine_events_may_wait_together_but_no_verdict_on_an_open_run_does(thresholds, events, code):
    decisive = script(*events)[-1]
    driver = Driver(**thresholds).send(script(*events, step(), step(), step(), step()))
    assert code not in driver.codes
    assert code in driver.until(decisive.arrived + 5).codes
