import random

import pytest
from msgspec.structs import replace

from headwater_processors.runs import AnomalyProcessor, anomalies
from headwater_schemas.run import AgentFigures, HandoffFigures, RunProgress, RunSummary
from tests.support.runs import START, Driver, end, event, script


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


def calls(run_id, began, count, **fields):
    fields = {"input_tokens": 1000, "cost_usd": 0.01} | fields
    return [event("llm_call", at=began + step, run_id=run_id, **fields) for step in range(count)]


def watched(*events):
    """The findings about these events, after fifty runs of four to eight calls."""
    usual = [e for n in range(50) for e in (*calls(str(n), 10 * n, 4 + n % 5), end(at=10 * n + 9, run_id=str(n)))]
    runs = Driver().send(script(*usual, *events)).wait(10)
    driver = Driver(AnomalyProcessor, restart=True).send(runs.of(RunSummary | RunProgress))
    return driver, [finding for finding in driver.findings if finding.code == "runaway_run"]


@pytest.mark.parametrize(
    ("count", "fields", "severity", "metric"),
    [
        (100, {}, "alert", "calls"),
        (40, {"input_tokens": 50_000}, "alert", "tokens"),
        (40, {"input_tokens": 5000}, "warn", "tokens"),
        (40, {"cost_usd": 0.2}, "alert", "cost_usd"),
    ],
)
def test_a_run_far_larger_than_its_kind_is_caught_while_it_runs(count, fields, severity, metric):
    driver, [finding] = watched(*calls("big", 600, count, **fields))
    assert (finding.run_id, finding.severity, finding.data["signals"][0]["metric"]) == ("big", severity, metric)
    assert "runaway_run" in driver.wait(3600).open_codes


def test_a_run_three_times_the_largest_is_no_runaway():
    assert watched(*calls("big", 600, 26), end(at=630, run_id="big"))[1] == []


def test_a_runaway_resolves_after_its_end_and_does_not_hide_the_next():
    first, second = ([*calls(name, at, 300), end(at=at + 300, run_id=name)] for name, at in (("x", 600), ("y", 1000)))
    driver, findings = watched(*first, *second)
    assert [finding.run_id for finding in findings] == ["x", "y"]
    assert driver.wait(901).open_codes == []


@pytest.mark.parametrize("label", ["project", "task_type"])
def test_a_flood_of_kinds_takes_no_baseline_from_another_project(monkeypatch, label):
    monkeypatch.setattr(anomalies, "MAX_BASELINES", 20)
    *usual, last = usual_runs(41)
    flood = [replace(last, **{"project": "noisy", "run_id": str(n), label: f"k{n}"}) for n in range(100)]
    findings = Driver(AnomalyProcessor).send([*usual, *flood, replace(last, turns=25)]).findings
    assert [finding.code for finding in findings if finding.project == "p"] == ["run_anomaly"]
    assert {finding.code for finding in findings if finding.project != "p"} == {"cap_reached"}
