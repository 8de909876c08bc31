"""What is drift, what is not, and when a finding ends."""

import math
import random

import pytest
from msgspec.structs import replace

from headwater_schemas.drift import DriftBaseline, DriftChange, DriftPoints
from headwater_schemas.times import parse_time
from tests.support.drift import EPOCH, Chain, Detector


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shift", [{"slow": 10}, {"tokens": 0.1}, {"failures": 1}])
def test_a_huge_shift_shows_within_six_runs_of_a_baseline_of_thirty(seed, shift):
    chain = Chain(seed, noise=0.3)
    assert Detector().feed(chain.runs(30) + chain.runs(6, **shift))


@pytest.mark.parametrize("seed", range(3))
def test_outliers_and_small_shifts_are_not_drift(seed):
    chain = Chain(seed, noise=0.05)
    runs = chain.runs(60) + chain.runs(3, slow=50, tokens=9, failures=1) + chain.runs(40) + chain.runs(150, slow=1.15)
    assert Detector().feed(runs) == []


def test_a_batch_that_ends_in_order_of_length_is_not_drift():
    runs = Chain(noise=0.5, pace=0.001).runs(200)
    assert Detector().feed(sorted(runs, key=lambda run: run.ended_at)) == []


def test_a_creep_does_not_become_the_baseline():
    chain = Chain()
    runs = chain.runs(100) + [chain.run(slow=1.001**step) for step in range(1000)]
    [finding] = Detector().feed(runs)
    assert (finding.data["root"], finding.resolved_at) == ("writer", None)


def test_the_shift_is_measured_from_its_onset():
    chain = Chain()
    [finding] = Detector().feed(chain.runs(100) + chain.runs(40, tokens=2))
    signal = finding.data["signals"][0]
    assert signal["series"] == "-/agent/writer/output_tokens"
    assert signal["size"] == pytest.approx(1, abs=0.2)
    assert parse_time(finding.data["onset"]) == pytest.approx(EPOCH + 100 * 60, abs=130)
    assert all(int(run[1:]) >= 98 for run in finding.data["example_runs"])


def test_it_outlasts_a_few_good_runs_and_resolves_once_the_metric_is_back():
    chain, detector = Chain(), Detector()
    [finding] = detector.feed(chain.runs(80) + chain.runs(30, tokens=3) + chain.runs(3) + chain.runs(15, tokens=3))
    assert finding.resolved_at is None
    [finding] = detector.feed(chain.runs(150))
    assert "back" in finding.data["resolution"]
    assert len(detector.feed(chain.runs(15, tokens=3))) == 2


def test_an_improvement_is_silent_but_failures_that_return_are_not():
    chain, detector = Chain(), Detector()
    assert detector.feed(chain.runs(100, failures=0.4) + chain.runs(200, slow=0.3)) == []
    [finding] = detector.feed(chain.runs(60, failures=0.4))
    assert {signal["role"] for signal in finding.data["signals"]} == {"outcome"}


@pytest.mark.parametrize("by", ["id", "key"])
def test_an_accepted_level_is_the_baseline(by):
    chain, detector = Chain(), Detector()
    [finding] = detector.feed(chain.runs(80) + chain.runs(12, tokens=2))
    detector.feed([chain.notice("accept", id="another")])
    assert detector.findings[0].resolved_at is None
    [finding] = detector.feed(
        [chain.notice("accept", id=getattr(finding, by), reason="wanted"), *chain.runs(200, tokens=2)]
    )
    assert finding.data["resolution"].endswith("wanted")
    writer = [each for each in detector.of_type(DriftBaseline) if each.component == "agent/writer"]
    assert writer[-1].center[0] == pytest.approx(800, rel=0.1)
    assert len(detector.feed(chain.runs(15, tokens=5))) == 2


@pytest.mark.parametrize(("failures", "settles"), [(0, True), (0.5, False)])
def test_only_a_harmless_shift_settles_with_time(failures, settles):
    chain = Chain()
    [finding] = Detector({"settle_after": "2h"}).feed(chain.runs(80) + chain.runs(400, tokens=2, failures=failures))
    assert bool(finding.resolved_at) == settles


def test_a_daily_peak_is_noted_once_at_most():
    chain = Chain(noise=0.1, pace=600)
    days = [chain.run(slow=1.8 if 60 <= step % 144 < 100 else 1) for step in range(144 * 5)]
    detector = Detector()
    assert len(detector.feed(days)) <= 1
    detector.feed(chain.runs(25, slow=4))
    assert any(not finding.resolved_at for finding in detector.findings)


def test_a_smooth_daily_wave_never_warns():
    chain = Chain(noise=0.2, pace=300)
    waves = [1.25 ** math.sin(2 * math.pi * step / 288) for step in range(288 * 4)]
    findings = Detector().feed([chain.run(slow=wave, checker_slow=wave) for wave in waves])
    assert len(findings) <= 1
    assert all(finding.severity == "info" for finding in findings)


def test_a_score_that_few_runs_carry_is_watched():
    chain, rng = Chain(), random.Random(1)

    def scored(count, mean):
        return [chain.run(score=None if step % 20 else rng.gauss(mean, 0.05)) for step in range(count)]

    [finding] = Detector().feed(scored(800, 0.8) + scored(200, 0.4))
    assert (finding.data["signals"][0]["metric"], finding.data["clear_cause"]) == ("score", False)


def test_blocks_of_calls_are_measured_by_the_call():
    def block(run, calls, tokens):
        figures = replace(run.agents["writer"], turns=0, llm_calls=calls, output_tokens=calls * tokens)
        figures = replace(figures, input_tokens=None, latency_ms=None, llm_ms=None, tool_calls=0)
        return replace(run, block=True, agents={"writer": figures}, handoffs=[])

    chain, detector = Chain(), Detector()
    assert detector.feed([block(run, 20 if step < 40 else 5, 100) for step, run in enumerate(chain.runs(80))]) == []
    [finding] = detector.feed([block(run, 20, 300) for run in chain.runs(8)])
    assert finding.data["root"] == "writer"


def test_rules_raise_the_minimum_effect_and_ignore_metrics():
    def findings(rules):
        chain = Chain()
        return Detector(rules).feed(chain.runs(60) + chain.runs(30, checker_slow=1.9))

    assert findings({})
    assert findings([{"agent": "checker", "min_effect": 2}]) == []
    assert findings({"ignore": ["latency_ms", "ms_per_token"]}) == []


@pytest.mark.parametrize(("seed", "after"), list(enumerate((10, 12, 14, 16, 18, 18))))
def test_an_accepted_drift_does_not_open_again_by_its_slower_series(seed, after):
    chain, detector = Chain(seed, noise=0.25), Detector()
    shift = {"tokens": 0.4, "failures": 0.3, "prompt": "p2"}
    [finding] = detector.feed(chain.runs(150, failures=0.03) + chain.runs(after, **shift))
    assert len(detector.feed([chain.notice("accept", id=finding.id), *chain.runs(150, **shift)])) == 1
    assert len(detector.feed(chain.runs(20, checker_slow=4, **shift))) == 2


def abandoned(run):
    return replace(run, outcome="abandoned", arrived=run.ended_at + 900)


def in_order_of_arrival(runs):
    return sorted(runs, key=lambda run: run.arrived)


def test_runs_that_a_crash_cut_off_are_no_drift_when_they_are_given_up():
    chain, detector = Chain(pace=2), Detector()
    runs = chain.runs(200) + [abandoned(run) for run in chain.runs(25, tokens=0.1)] + chain.runs(600, prompt="p2")
    assert detector.feed(in_order_of_arrival(runs)) == []
    assert [each.after for each in detector.of_type(DriftChange)] == ["p2"]
    assert sum(each.figures["route"][0] == 0 for each in detector.of_type(DriftPoints)) == 25


def test_a_lasting_rise_in_abandoned_runs_is_drift():
    chain = Chain(pace=5)
    runs = chain.runs(200) + [abandoned(run) if step % 3 == 0 else run for step, run in enumerate(chain.runs(400))]
    [finding] = Detector().feed(run for run in in_order_of_arrival(runs) if run.arrived < chain.now)
    assert finding.data["harm"] == ["outcome"]


def test_environments_keep_separate_baselines():
    chain, detector = Chain(), Detector()
    assert detector.feed(chain.runs(80, environment="prod") + chain.runs(80, environment="staging", slow=5)) == []
    items = [chain.notice("change", what="config"), *chain.runs(20, environment="prod", slow=5)]
    [finding] = detector.feed(items + chain.runs(40, environment="staging", slow=5))
    assert (finding.data["environment"], finding.data["trigger"]["what"], finding.resolved_at) == (
        "prod",
        "config",
        None,
    )
    assert finding.data["signals"][0]["series"].endswith("@prod")


def test_a_whole_batch_is_the_baseline_for_the_next():
    chain = Chain(noise=0.5, pace=0.001)
    first = chain.runs(150)
    chain.count += 600_000
    [finding] = Detector().feed(in_order_of_arrival(first + chain.runs(150, tokens=3)))
    assert finding.data["signals"][0]["before"] == pytest.approx(400, rel=0.15)
