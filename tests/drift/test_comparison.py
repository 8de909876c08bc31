import pytest

from headwater_processors.drift.comparison import ConfigChange, Measured, compare
from headwater_processors.drift.measures import measure
from tests.support.drift import Chain

PROMPT, DECOY = ConfigChange("writer", "prompt", "p1", "p2"), ConfigChange("checker", "model", "a", "b")


def compared(base, target, *changes):
    sides = [[Measured(run.task_type or "", measure(run, {}, None)) for run in runs] for runs in (base, target)]
    return compare("v1", "v2", tuple(sides), list(changes))


def test_a_regression_leads_with_the_change_behind_it():
    chain = Chain()
    result = compared(chain.runs(80, failures=0.03), chain.runs(80, tokens=0.5, failures=0.4), DECOY, PROMPT)
    assert (result.verdict, result.suspect, result.changes[0]) == ("regression", "writer", PROMPT)
    assert "success rate" in result.headline
    assert "writer's prompt change" in result.headline
    output = next(each for each in result.differences if each.metric == "output_tokens")
    assert output.low < -0.5 < output.high < -0.3


def test_of_two_changed_agents_the_one_that_fails_and_outgrew_its_input_leads():
    chain = Chain(noise=0.05)
    base, target = chain.runs(40), chain.runs(40, tokens=2, failures=0.6)
    for run in target:
        run.agents["checker"].output_tokens *= 3
    assert compared(base, target, PROMPT, DECOY).suspect == "checker"


def test_a_change_in_the_mix_of_tasks_is_no_difference():
    chain = Chain()

    def mix(easy, hard):
        return chain.runs(easy, task_type="easy") + chain.runs(hard, task_type="hard", tokens=4, failures=0.5)

    result = compared(mix(180, 30), mix(30, 180) + chain.runs(40, task_type="new", failures=1))
    assert (result.verdict, result.runs, result.unmatched_task_types) == ("same", (210, 210), ["new"])


def test_a_shift_that_harms_no_outcome_is_no_regression():
    chain = Chain()
    assert compared(chain.runs(50), chain.runs(50, tokens=2), PROMPT).verdict == "changed"


@pytest.mark.parametrize(
    ("runs", "failures", "verdict"), [(3, 1, "too_few_runs"), (8, 0, "too_few_runs"), (8, 1, "regression")]
)
def test_few_runs_show_only_a_gross_regression(runs, failures, verdict):
    chain = Chain()
    assert compared(chain.runs(60), chain.runs(runs, failures=failures)).verdict == verdict


def test_equal_versions_rarely_fail_the_gate():
    chain = Chain(noise=0.5)
    verdicts = [compared(chain.runs(40, failures=0.1), chain.runs(25, failures=0.1)).verdict for _ in range(60)]
    assert verdicts.count("regression") <= 3
    assert verdicts.count("same") >= 52


def test_a_shift_that_cannot_reach_the_failing_agent_is_not_blamed():
    chain = Chain()
    base, target = chain.runs(80), chain.runs(80)
    for step, run in enumerate(target):
        run.agents["writer"].failed_turns = step % 2
        run.agents["checker"].output_tokens *= 3
    assert compared(base, target, DECOY).suspect == "writer"


def test_a_tail_that_both_versions_have_rarely_fails_the_strict_gate():
    chain = Chain()

    def runs():
        return [chain.run(cost_usd=1.0 if chain.rng.random() < 1 / 12 else 0.01) for _ in range(30)]

    assert sum(any(each.verdict == "worse" for each in compared(runs(), runs()).differences) for _ in range(100)) <= 5
