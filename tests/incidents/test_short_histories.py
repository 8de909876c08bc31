"""What is usual may be known from little, or from a bad time. Chance must not page then, and real harm still must."""

import pytest

from benchmarks.fleet import START
from tests.support.small_runs import DOWN, MINUTE, causes, run, runs

LOOP = [{"type": "tool_call", "tool": "fetch", "status": "error", "args_hash": "a"}] * 3


def priced(usd, tenants="abcde"):
    return {"model": {"cost_usd": usd}, "tenant": lambda rng: rng.choice(tenants)}


@pytest.mark.parametrize(("repeats", "count"), [(1, 0), (2, 1)])
def test_a_new_agents_short_retry_loop_pages_only_if_it_goes_on(told, repeats, count):
    job = run(5 * MINUTE, service="cron", agent="sweeper", more=LOOP * repeats)
    assert len(told([*runs(0, 10 * MINUTE), *job])) == count


def test_a_retry_loop_in_a_projects_only_run_pages(told):
    assert [each.code for each in told(run(0, more=LOOP))] == ["retry_loop"]


def test_a_short_retry_loop_does_not_page_for_being_in_the_first_of_many_runs(told):
    slow_start = [{"type": "tool_call", "tool": "search", "status": "ok"}] * 20
    others = [event for at in (1, 2, 3) for event in run(at, more=slow_start * 2)]
    assert told([*run(0, more=slow_start + LOOP), *others]) == []


def test_spend_during_an_outage_is_not_taken_for_the_usual(told):
    other = {"service": "shop", "agent": "seller", "seed": 1, "tenant": lambda rng: rng.choice("bcde")}
    shop = runs(0, 40 * MINUTE, model={"provider": "anthropic", "model": "claude", "cost_usd": 0.01}, **other)
    desk = [*runs(0, 20 * MINUTE, model=DOWN, tenant="a"), *runs(20 * MINUTE, 40 * MINUTE, **priced(0.02, "a"))]
    assert causes(told([*shop, *desk])) == [("alert", "provider:openai")]


@pytest.mark.parametrize(("dear_runs", "expected"), [(4, []), (40, [("warn", "tenant:a")])])
def test_a_few_dear_runs_among_a_tenants_cheap_ones_are_no_surge(told, dear_runs, expected):
    each = {"service": "lab", "agent": "chemist", "tenant": "a", "model": {"cost_usd": 3 / dear_runs}}
    dear = [event for number in range(dear_runs) for event in run(1200 + 200 * number / dear_runs, **each)]
    assert causes(told([*runs(0, 1600, 2, **priced(0.02)), *dear])) == expected


def test_a_lucky_start_does_not_make_a_later_streak_a_rise(told):
    empty = [False] * 4 + [True]
    empty = empty * 10 + [True, False] * 45 + [True] * 13 + [False, True] * 10
    events = [event for at, bad in enumerate(empty) for event in run(20 * at, tool={"result_bytes": 2 if bad else 500})]
    assert told(events) == []


@pytest.mark.parametrize(("error", "count"), [("connection refused", 1), ("no such order", 0)])
def test_a_tool_that_cannot_be_reached_needs_fewer_runs_than_one_that_says_no(told, error, count):
    def tool(at):
        detail = error if at >= 300 else "no such order" if at % 50 == 25 else None
        return detail and {"status": "error", "detail": detail}

    assert len(told([event for at in range(304) for event in run(15 * at, tool=tool(at))])) == count


def test_the_whole_loss_of_a_small_cache_is_seen_within_ten_minutes(told):
    def call(hits):
        return lambda rng: {"input_tokens": 1000, "cached_tokens": 900 if rng.random() < hits else 0}

    events = [*runs(0, 40 * MINUTE, 2, model=call(0.28)), *runs(40 * MINUTE, 50 * MINUTE, 2.5, model=call(0))]
    assert [each.code for each in told(events)] == ["cache_lost"]


def test_a_failure_late_in_a_run_is_counted_with_that_run(told):
    """Six runs of eight fail, by chance. Two began earlier, which must not make it six of six."""
    failed = {"status": "error", "detail": "no such order"}
    usual = [event for at in range(300) for event in run(10 * at, tool=failed if at % 16 == 7 else None)]
    late = {"ts": START + 3020}
    again = {"type": "tool_call", "tool": "search"} | failed | late
    earlier = [event for at in (3000, 3001) for event in run(at, more=[again], end=late)]
    others = [event for at in range(6) for event in run(3025 + 6 * at, tool=None if at in (2, 3) else failed)]
    assert told([*usual, *earlier, *others]) == []


def test_a_fall_that_chance_began_just_before_a_release_is_put_down_to_the_release(told):
    def graded(at, version, score):
        events = run(at, version=version)
        return [*events, events[-1] | {"type": "score", "name": "thumbs", "score": score}]

    old = [event for at in range(100) for event in graded(20 * at, "v1", float(at < 98))]
    new = [event for at in range(100, 110) for event in graded(20 * at, "v2", 0.0)]
    assert causes(told([*old, *new])) == [("warn", "version:v2")]


def test_a_surge_among_few_runs_resolves_soon_after_its_end(told):
    usual = [event for at in range(200) for event in run(30 * at, model={"cost_usd": 0.2}, tenant=f"t{at % 9}")]
    (incident,) = told([*usual, *runs(3600, 4800, 15, seed=1, model={"cost_usd": 0.2}, tenant="t0")])
    assert (causes([incident]), incident.resolved_at is not None) == ([("warn", "tenant:t0")], True)


@pytest.mark.parametrize(("end", "count"), [({"status": "ok"}, 0), ({"status": "error"}, 1), (False, 1)])
def test_a_sound_agents_first_short_retry_loop_pages_unless_its_run_ends_well(told, end, count):
    incidents = told([*runs(0, 25 * MINUTE), *run(20 * MINUTE, more=LOOP, end=end)])
    assert [each.code for each in incidents] == ["retry_loop"] * count


@pytest.mark.parametrize(("slow_runs", "count"), [(3, 0), (20, 1)])
def test_a_run_in_which_every_tool_is_slow_is_one_piece_of_evidence(told, slow_runs, count):
    def calls(at):
        took = 2500 if 40 <= at < 40 + slow_runs else 1000
        return [{"type": "tool_call", "tool": f"t{each}", "status": "ok", "duration_ms": took} for each in range(8)]

    assert len(told([event for at in range(70) for event in run(40 * at, more=calls(at))])) == count
