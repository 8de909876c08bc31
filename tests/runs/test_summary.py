import itertools

import msgspec
import pytest

from tests.support.runs import call, end, event, fail, hand, play, step, turn


def summary(*events):
    (only,) = play(*events, end(at=30)).summaries
    return only


def pairs(run):
    return {(each.sender, each.receiver): each for each in run.handoffs}


def test_figures_add_up_and_unknown_is_not_zero():
    run = summary(
        event("llm_call", model="m", input_tokens=10, cost_usd=0.5, ttft_ms=100.0, duration_ms=500.0),
        event("llm_call", input_tokens=5, status="error", attempt=2, ttft_ms=300.0, task_type="quiz"),
        fail(),
        call(),
        step(prompt_version="p1", duration_ms=4000.0),
        step("b", version="v2"),
    )
    a, b = run.agents["a"], run.agents["b"]
    assert (a.input_tokens, a.output_tokens, a.ttft_ms, a.llm_errors, a.retries) == (15, None, 200, 1, 2)
    assert (a.model, a.prompt_version, a.by_tool, a.latency_ms) == ("m", "p1", {"t": (2, 1)}, 4000)
    assert (b.cost_usd, b.latency_ms) == (None, None)
    assert (run.task_type, run.version, run.cost_usd, run.wall_ms, run.recovered) == ("quiz", "v2", 0.5, 30500, True)


def test_parallel_branches_join_waits_and_critical_path():
    run = summary(turn("in", 0, 1), turn("x", 1, 3), turn("x2", 3, 5), turn("y", 1.001, 9), turn("out", 9, 10))
    assert run.route == ["in", "x", "y", "x2", "out"]
    assert [each.after for each in run.graph] == [(), (0,), (0,), (1,), (3, 2)]
    (group,) = run.parallel
    assert ([each.turns for each in group.branches], group.join) == ([[1, 3], [2]], 4)
    assert (run.slowest_branch_ms, run.join_wait_ms) == pytest.approx((7999, 4000))
    assert run.parallel_efficiency == pytest.approx(0.75, abs=0.001)
    assert [run.route[index] for index in run.critical_path] == ["in", "y", "out"]
    assert set(pairs(run)) == {("in", "x"), ("in", "y"), ("x", "x2"), ("x2", "out"), ("y", "out")}


def test_turns_that_barely_overlap_are_not_parallel():
    assert summary(turn("a", 0, 5), turn("b", 4.97, 10)).parallel_efficiency is None


def test_own_time_excludes_children_also_behind_a_tool():
    run = summary(
        turn("x", 1, 5, span_id="x", parent_id="top"),
        turn("y", 3, 7, span_id="y", parent_id="top"),
        turn("z", 8, 9, span_id="z", parent_id="tool"),
        call(agent="boss", at=9.1, duration_ms=1200.0, span_id="tool", parent_id="top"),
        turn("boss", 0, 10, span_id="top", parent_id="the run"),
    )
    assert {name: own.latency_ms for name, own in run.agents.items()} == {"x": 4000, "y": 4000, "z": 1000, "boss": 3000}
    assert run.agents["boss"].tool_ms == pytest.approx(200)
    assert [each.parent for each in run.graph] == [None, 0, 0, 0]
    assert set(pairs(run)) == {("boss", "x"), ("boss", "y"), ("boss", "z")}


def test_a_parent_that_ended_before_its_child_is_its_predecessor():
    run = summary(turn("a", 0, 1, span_id="1"), turn("b", 1, 3, parent_id="1"), turn("c", 1, 5, parent_id="1"))
    assert [(each.parent, each.after) for each in run.graph] == [(None, ()), (None, (0,)), (None, (0,))]
    assert (run.agents["a"].latency_ms, len(run.parallel)) == (1000, 1)


def test_sent_handoffs_have_size_wait_and_unanswered_count():
    run = summary(hand("a", "b", at=0, payload_tokens=40), turn("b", 2, 5), hand("b", "c"), step("d"))
    assert set(pairs(run)) == {("a", "b"), ("b", "c")}
    first, second = run.handoffs
    assert (first.payload_tokens, first.wait_ms, first.unanswered, first.inferred) == (40, 2000, 0, False)
    assert (second.payload_tokens, second.wait_ms, second.unanswered) == (None, None, 1)


def test_agents_with_no_steps_are_measured_by_their_calls():
    run = summary(*[event("llm_call", agent, duration_ms=900.0, output_tokens=10) for agent in "aaba"])
    assert (run.route, run.agents["a"].latency_ms) == (["a", "b", "a"], 2700)
    assert [(each.sender, each.inferred) for each in run.handoffs] == [("a", True), ("b", True)]


@pytest.mark.parametrize(
    ("status", "reason", "outcome"),
    [
        ("ok", "Maximum number of turns reached", "error"),
        ("ok", "Maximum number of messages 10 reached", "error"),
        (None, "max_iterations", "error"),
        ("ok", "Recursion limit of 25 reached", "error"),
        (None, "cancelled by the user", "error"),
        ("ok", "fixed the failed build", "ok"),
        ("ok", "raised the credit limit", "ok"),
        (None, None, "ok"),
    ],
)
def test_outcome(status, reason, outcome):
    (run,) = play(end(status, reason=reason)).summaries
    assert (run.outcome, run.reason) == (outcome, reason)


def test_large_settings_become_digests_that_still_differ():
    large = [{"params": {"text": letter * 200_000}, "tools": [letter * 200] * 900} for letter in "xy"]
    [summary] = play(step("a", **large[0]), step("b", **large[1]), end()).summaries
    first, second = summary.agents.values()
    assert first.params != second.params
    assert first.tools != second.tools
    assert len(msgspec.json.encode(summary)) < 3000


def test_a_summary_fits_a_record_whatever_the_names():
    names = ["\x01" * 250 + str(number) for number in range(150)]
    events = [
        each
        for name, other in itertools.pairwise(names)
        for each in (
            step(name, span_id=name, params={"p": "x" * 4000}, flags=[name[-60:]]),
            *[event("tool_call", name, tool=tool) for tool in names[:5]],
            hand(name, other),
        )
    ]
    summary = play(*events, end(), step(at=2000)).summaries[-1]
    assert (summary.truncated, summary.tool_calls, summary.supersedes.turns) == (True, 745, 149)
    assert len(msgspec.json.encode(summary)) < 500_000
