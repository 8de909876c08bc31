"""What counts as harm, and which part is named for it."""

import pytest

from benchmarks.fleet import START
from tests.support.small_runs import DOWN, HOUR, MINUTE, causes, run, runs

HEALTHY = runs(0, 30 * MINUTE)
LATER = (30 * MINUTE, 40 * MINUTE)
BAD_KEY = {"status": "error", "error_class": "auth", "detail": "HTTP 401 invalid_api_key"}


def test_the_text_says_what_since_when_how_badly_who_and_what_to_check(told):
    other = runs(0, 40 * MINUTE, 2, service="shop", agent="seller", model={"provider": "anthropic", "model": "claude"})
    (incident,) = told([*HEALTHY, *other, *runs(*LATER, model=DOWN, user_id=lambda rng: str(rng.random()))])
    assert incident.text.startswith(
        "openai is failing. 100% of calls since 08:30 UTC (usually 0%): HTTP 529 overloaded_error."
    )
    for words in (
        "runs failed, in desk, for",
        "anthropic is well.",
        "No change of yours came before it.",
        "First: Check",
    ):
        assert words in incident.text
    assert (incident.evidence.error, len(incident.evidence.example_runs)) == (DOWN["detail"], 3)
    assert incident.evidence.hurt.runs > 100


@pytest.mark.parametrize("answered", ["gpt-4.1", "gpt-4.1-2025-04-14"])
def test_a_call_that_works_on_a_retry_did_not_fail(told, answered):
    retry = {"type": "llm_call", "provider": "openai", "model": answered, "status": "ok", "attempt": 2}
    assert told([*HEALTHY, *runs(*LATER, model=DOWN, more=[retry])]) == []


@pytest.mark.parametrize(("failure", "count"), [(BAD_KEY, 3), (DOWN, 5)])
def test_with_no_history_several_runs_are_enough_and_fewer_are_not(told, failure, count):
    events = [event for number in range(count) for event in run(20 * number, model=failure)]
    assert (causes(told(events)), told(events[:-3])) == ([("alert", "provider:openai")], [])


def test_calls_outside_runs_are_judged_too(told):
    call = {"agent": "script", "type": "llm_call", "provider": "openai", "model": "gpt-4.1"}
    events = [call | {"ts": START + 5 * beat} | (DOWN if beat > 100 else {"status": "ok"}) for beat in range(130)]
    assert causes(told(events)) == [("alert", "provider:openai")]


def test_one_run_that_repeats_an_empty_search_is_one_piece_of_evidence(told):
    searches = [{"type": "tool_call", "tool": "search", "status": "ok", "result_bytes": 2}] * 200
    incidents = told([*HEALTHY, *run(30 * MINUTE, more=searches), *runs(*LATER)], {"notify": {"mute": ["runaway_run"]}})
    assert incidents == []


def test_one_user_who_keeps_failing_is_a_warning_about_that_user(told):
    others = runs(0, 40 * MINUTE, user_id=lambda rng: str(rng.randrange(50)))
    too_long = {"status": "error", "error_class": "input", "detail": "HTTP 400 context_length_exceeded"}
    assert causes(told([*others, *runs(*LATER, gap=10, seed=1, model=too_long, user_id="pat")])) == [
        ("warn", "user:pat")
    ]


def test_a_canary_that_refuses_is_put_down_to_its_agent_and_its_release(told):
    old = runs(0, 40 * MINUTE, version="v1")
    (incident,) = told([*old, *runs(*LATER, gap=40, seed=1, version="v2", model={"flags": ["refusal"]})])
    assert incident.cause.name in ("clerk", "v2")
    assert "version change from v1 to v2" in incident.text


def test_runs_that_fail_with_no_failed_call_are_put_down_to_the_agent_whose_turn_failed(told):
    def turn(status):
        return [{"type": "step", "agent": "parser", "status": status, "detail": "KeyError: 'total'"}]

    events = [*runs(0, 30 * MINUTE, more=turn("ok")), *runs(*LATER, more=turn("error"), end={"status": "error"})]
    (incident,) = told(events)
    assert (causes([incident]), "KeyError: 'total'" in incident.text) == ([("alert", "agent:parser")], True)


def test_a_longer_answer_that_takes_longer_is_not_slow(told):
    def answer(longest):
        def call(rng):
            tokens = rng.randrange(longest // 4, longest)
            return {"output_tokens": tokens, "duration_ms": 400 + 20 * tokens}

        return call

    incidents = told([*runs(0, 30 * MINUTE, model=answer(200)), *runs(*LATER, model=answer(800))])
    assert "slow" not in [each.code for each in incidents]


def test_runs_that_cost_twice_as_much_are_a_warning(told):
    def priced(usd):
        return lambda rng: {"cost_usd": usd * rng.uniform(0.7, 1.3)}

    incidents = told([*runs(0, 30 * MINUTE, model=priced(0.01)), *runs(*LATER, model=priced(0.02))])
    assert [each.severity for each in incidents] == ["warn"]


def test_environments_keep_separate_baselines_and_incidents(told):
    slow = runs(0, 40 * MINUTE, seed=1, environment="staging", model={"duration_ms": 9000})
    production = [*runs(0, 30 * MINUTE, environment="production"), *runs(*LATER, environment="production", model=DOWN)]
    (incident,) = told([*slow, *production])
    assert (incident.environment, incident.title) == ("production", "openai is failing in production")


def test_an_outage_does_not_become_the_usual(told):
    events = [*HEALTHY, *runs(30 * MINUTE, 3 * HOUR, gap=20, model=DOWN), *runs(3 * HOUR, 3.2 * HOUR)]
    first, second = told([*events, *runs(3.2 * HOUR, 3.3 * HOUR, model=DOWN)])
    assert (first.resolved_at[11:15], second.resolved_at) == ("11:0", None)
    assert "(usually 0%)" in second.text


def test_a_score_that_comes_an_hour_late_is_judged_by_when_its_run_ran(told):
    def graded(events, good):
        ends = [event for event in events if event["type"] == "run_end"]
        score = {"agent": "-", "type": "score", "name": "judge"}
        return [score | {"ts": end["ts"] + HOUR, "run_id": end["run_id"], "score": good} for end in ends]

    old, new = runs(0, 30 * MINUTE, gap=20, version="v1"), runs(30 * MINUTE, 2 * HOUR, gap=20, version="v2")
    scores = [each for each in (*graded(old, 0.9), *graded(new, 0.4)) if each["ts"] < START + 2 * HOUR]
    (incident,) = told([*old, *new, *scores])
    assert (causes([incident]), incident.evidence.since[11:16]) == ([("warn", "version:v2")], "08:30")


def polling(rng):
    return [{"type": "tool_call", "tool": "status", "status": "ok", "args_hash": "a", "result_hash": "r"}] * 4


def test_a_runs_warning_pages_only_when_its_rate_rises(told):
    def sometimes(share):
        return lambda rng: polling(rng) if rng.random() < share else []

    usual = runs(0, 30 * MINUTE, more=sometimes(0.05))
    assert told([*usual, *runs(*LATER, more=sometimes(0.05))]) == []
    incidents = told([*usual, *runs(*LATER, more=sometimes(0.7))])
    assert [(each.code, "have repeated_action" in each.text) for each in incidents] == [("failure_mode_rise", True)]


@pytest.mark.parametrize(("notify", "count"), [({}, 0), ({"page": "warn"}, 1), ({"page": "alert"}, 0)])
def test_an_explicit_level_pages_every_such_finding(told, notify, count):
    assert len(told(run(0, more=polling(None)), {"notify": notify})) == count


@pytest.mark.parametrize("notify", [{"page": "never"}, {"mute": ["calls_*", "*_drift"]}])
def test_the_rules_can_mute_a_signal(told, notify):
    assert told([*HEALTHY, *runs(*LATER, model=DOWN)], {"notify": notify}) == []


def test_a_runs_alert_pages_until_it_proves_to_be_usual(told):
    loop = [{"type": "tool_call", "tool": "fetch", "status": "error", "args_hash": "a"}] * 6
    events = runs(0, 12 * HOUR, gap=120) + [event for hour in range(1, 12) for event in run(hour * HOUR, more=loop)]
    assert [each.code for each in told(events)] == ["retry_loop"] * 3


def test_a_users_own_rule_joins_the_outage_that_explains_it(told):
    check = {"agent": "clerk", "capability": "mail", "heartbeat": {"every": "10m"}}
    beats = [{"ts": START + at, "agent": "clerk", "type": "run", "capability": "mail"} for at in range(0, 1800, 30)]
    (incident,) = told([*HEALTHY, *beats], {"checks": [check]}, now=START + HOUR)
    assert (incident.code, len(incident.findings)) == ("went_silent", 2)


def test_an_outage_is_the_providers_where_every_run_has_one_user(told):
    events = [*runs(0, 600, user_id="svc"), *runs(600, 700, user_id="svc", model=DOWN)]
    assert causes(told(events)) == [("alert", "provider:openai")]


def test_a_sole_tenants_growth_is_growth(told):
    priced = {"tenant": "acme", "model": {"cost_usd": 0.02}}
    assert told([*runs(0, 1200, 4, **priced), *runs(1200, 1800, 1.6, **priced)]) == []


def test_a_failing_tool_that_is_taken_out_resolves(told):
    later = [event for event in runs(900, 1800) if event["type"] != "tool_call"]
    (incident,) = told([*runs(0, 600), *runs(600, 900, tool={"status": "error", "detail": "refused"}), *later])
    assert "no longer in use" in incident.resolution


def test_a_silent_agent_does_not_speak_for_another_services_failures(told):
    cron = [
        {name: value for name, value in event.items() if name != "service"} for event in runs(0, 1500, agent="cron")
    ]
    shop = [*runs(0, 4000, 20, service="shop"), *runs(4000, 4300, service="shop", end={"status": "error"})]
    assert causes(told([*cron, *shop])) == [("alert", "agent:cron"), ("alert", "service:shop")]


def test_a_tool_call_may_carry_a_model_calls_fields(told):
    assert told(runs(0, 60, tool={"input_tokens": 100, "cached_tokens": 10, "cost_usd": 1e-200})) == []


@pytest.mark.parametrize(("second_is_cut", "kinds"), [(False, {"agent"}), (True, {"model", "provider"})])
def test_cut_answers_are_a_models_doing_only_in_a_second_agent(told, second_is_cut, kinds):
    cut, seller = {"reason": "length"}, {"service": "shop", "agent": "seller", "seed": 1}
    later = [*runs(*LATER, model=cut), *runs(*LATER, model=cut if second_is_cut else {}, **seller)]
    (incident,) = told([*HEALTHY, *runs(0, 30 * MINUTE, **seller), *later])
    assert incident.cause.kind in kinds
