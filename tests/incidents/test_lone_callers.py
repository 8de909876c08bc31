"""A slow agent that is its model's only caller: the provider's other models and its own changes say who is at fault."""

import pytest

from benchmarks.fleet import START
from tests.support.small_runs import MINUTE, causes, run, runs

ONSET, END = 15 * MINUTE, 20 * MINUTE
SLOW = {"duration_ms": 2700}
CLERK = [*runs(0, ONSET), *runs(ONSET, END, model=SLOW)]


def seller(gap, factor):
    """On another model of the same provider, with times that scatter widely."""

    def call(factor):
        return lambda rng: {"model": "gpt-4.1-mini", "duration_ms": 900 * factor * rng.lognormvariate(0, 0.8)}

    labels = {"service": "shop", "agent": "seller", "seed": 1}
    return [*runs(0, ONSET, gap, model=call(1), **labels), *runs(ONSET, END, gap, model=call(factor), **labels)]


def test_both_are_named_when_the_providers_other_model_is_well(told):
    (incident,) = told([*CLERK, *seller(10, 1)])
    assert causes([incident]) == [("warn", "agent:clerk")]
    assert incident.text.startswith("clerk is slow on gpt-4.1.")
    assert "does not rule out model gpt-4.1" in incident.text


@pytest.mark.parametrize("gap", [5, 20])
def test_the_provider_is_named_when_its_other_model_is_slow_too(told, gap):
    assert causes(told([*CLERK, *seller(gap, 3)])) == [("warn", "provider:openai")]


def test_one_good_call_to_the_other_model_decides_once_the_wait_is_over(told):
    other = {"service": "shop", "agent": "seller", "model": {"model": "gpt-4.1-mini"}}
    (incident,) = told([*CLERK, *runs(0, ONSET - MINUTE, 10, seed=1, **other), *run(ONSET + MINUTE, **other)])
    assert causes([incident]) == [("warn", "agent:clerk")]


def test_with_nothing_to_compare_it_with_the_provider_is_named_beside_the_agent(told):
    (incident,) = told(CLERK)
    assert causes([incident]) == [("warn", "provider:openai")]
    assert "does not rule out agent clerk" in incident.text


def test_a_change_to_the_agent_just_before_points_at_it(told):
    change = {"ts": START + ONSET, "type": "change", "agent": "clerk", "what": "prompt", "after": "long"}
    (incident,) = told([*CLERK, change])
    assert (causes([incident]), incident.evidence.candidates) == ([("warn", "agent:clerk")], [])
