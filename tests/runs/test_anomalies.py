import random

import pytest

from headwater_processors.runs import AnomalyProcessor
from headwater_schemas.run import AgentFigures, HandoffFigures, RunSummary
from tests.support.runs import START, Driver


def usual_runs(count, seed=0, spread=0.3):
    rng = random.Random(seed)
    return [
        RunSummary(
            project="p",
            run_id=str(number),
            arrived=START + number,
            started_at=START,
            ended_at=START + number,
            filed_at=START + number,
            outcome="ok",
            turns=rng.choice((4, 4, 5)),
            tool_calls=rng.randint(2, 6),
            wall_ms=20_000 * rng.lognormvariate(0, spread),
            input_tokens=round(3000 * rng.lognormvariate(0, spread)),
            agents={"a": AgentFigures(started_at=START, ended_at=START)},
            handoffs=[HandoffFigures(sender="a", receiver=rng.choice("bbc"))],
        )
        for number in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "value", "metric"),
    [
        ("turns", 25, "turns"),
        ("input_tokens", 40_000, "tokens"),
        ("wall_ms", 300_000.0, "latency_ms"),
        ("wall_ms", 300.0, "latency_ms"),
        ("tool_calls", 90, "tool_calls"),
        ("handoffs", [HandoffFigures(sender="a", receiver="z")], "route"),
    ],
)
def test_a_run_far_from_its_baseline_is_noted_for_a_while(name, value, metric):
    runs = usual_runs(41)
    setattr(runs[-1], name, value)
    driver = Driver(AnomalyProcessor).send(runs)
    (finding,) = driver.findings
    assert (finding.run_id, finding.severity, finding.data["signals"][0]["metric"]) == ("40", "info", metric)
    assert driver.wait(901).open_codes == []


def test_another_task_type_has_its_own_baseline():
    runs = usual_runs(41)
    runs[-1].turns, runs[-1].task_type = 25, "other"
    assert Driver(AnomalyProcessor).send(runs).findings == []


@pytest.mark.parametrize("spread", [0.3, 1.2])
def test_healthy_traffic_has_under_one_finding_in_500_runs(spread):
    found = sum(len(Driver(AnomalyProcessor).send(usual_runs(500, seed, spread)).findings) for seed in range(10))
    assert found < 10


def test_a_lasting_shift_gives_a_few_examples_and_a_restart_changes_nothing():
    runs = usual_runs(200)
    for run in runs[100:]:
        run.wall_ms *= 20
    driver = Driver(AnomalyProcessor).send(runs).finish()
    assert 1 <= len(driver.findings) <= 3
    assert Driver(AnomalyProcessor, restart=True).send(runs).finish().outputs == driver.outputs
