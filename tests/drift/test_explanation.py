"""Roots, triggers, levels and changes."""

import random

import pytest
from msgspec.structs import replace

from benchmarks.drift_quality import WORLDS, score, trial
from benchmarks.simulator import FAULTY, HEALTHY
from headwater_schemas.drift import DriftChange
from headwater_schemas.finding import Finding
from headwater_schemas.run import HandoffFigures
from tests.support.drift import Chain, Detector


def test_simulated_faults_are_traced_and_healthy_streams_are_quiet():
    worlds = [WORLDS[name] for name in ("fan-out", "cycles", "heavy-tails")]
    figures = score(trial(kind, 7, runs=320, **worlds[place % 3]) for place, kind in enumerate(HEALTHY + FAULTY))
    assert min(figures[name] for name in ("root", "trigger", "one finding a fault")) >= 0.9
    assert figures["harm paged"] >= 0.8
    assert figures["median delay"] <= 20
    assert figures["healthy, noted"] <= 0.2
    assert figures["healthy, warned"] == figures["harmless paged"] == 0


@pytest.mark.parametrize(
    ("shift", "level", "severity"),
    [
        ({"tokens": 0.4, "failures": 0.5, "prompt": "p2"}, "critical", "alert"),
        ({"tool_errors": 0.6, "failures": 0.5}, "drift", "alert"),
        ({"failures": 0.5}, "candidate", "warn"),
        ({"tokens": 2, "tool_errors": 0.6}, "candidate", "warn"),
        ({"slow": 2, "prompt": "p2"}, "watch", "info"),
    ],
)
def test_the_level_follows_the_evidence(shift, level, severity):
    chain = Chain()
    [finding] = Detector().feed(chain.runs(100) + chain.runs(50, **shift))
    assert (finding.data["level"], finding.severity) == (level, severity)


@pytest.mark.parametrize("seed", range(4))
def test_a_moderate_rise_in_failures_above_a_usual_few_pages(seed):
    chain = Chain(seed)
    [finding] = Detector().feed(chain.runs(200, failures=0.05) + chain.runs(150, tokens=0.5, failures=0.28))
    assert finding.severity == "alert"


def test_a_failing_tool_is_named_with_the_path_to_the_harm():
    chain = Chain()
    [finding] = Detector().feed(chain.runs(100) + chain.runs(50, tool_errors=0.6, failures=0.5))
    assert (finding.code, finding.agent, finding.data["path"]) == ("agent_drift", "writer", ["writer", "checker"])
    assert finding.data["root_input"] == "stable"
    assert "tool search" in finding.data["next_checks"][0]


def test_an_outcome_alone_has_no_clear_cause():
    chain = Chain()
    [finding] = Detector().feed(chain.runs(100) + chain.runs(30, outcome="error"))
    assert (finding.code, finding.data["clear_cause"], finding.data["confidence"]) == ("route_drift", False, "low")
    assert "No clear cause" in finding.detail


def test_a_route_never_taken_before_is_the_senders_drift():
    chain = Chain()
    before = chain.runs(60)
    extra = HandoffFigures(sender="writer", receiver="lawyer")
    [finding] = Detector().feed(before + [replace(run, handoffs=[*run.handoffs, extra]) for run in chain.runs(20)])
    assert (finding.code, finding.data["root"]) == ("route_drift", "writer")


@pytest.mark.parametrize(
    ("agent", "runs_before_onset", "is_trigger"),
    [("checker", 0, True), ("checker", 8, True), ("writer", 0, True), ("checker", -5, False), ("checker", 60, False)],
)
def test_a_trigger_is_at_or_shortly_before_the_onset(agent, runs_before_onset, is_trigger):
    chain, items = Chain(), []
    for step in range(140):
        if step == 100 - runs_before_onset:
            items.append(chain.notice("change", agent, what="config", after="pool=2"))
        items.append(chain.run(checker_slow=3 if step >= 100 else 1))
    [finding] = Detector().feed(items)
    trigger = finding.data["trigger"]
    assert finding.data["root"] == "checker"
    assert (trigger and trigger["component"]) == (agent if is_trigger else None)
    assert not trigger or trigger["ts"] <= finding.data["onset"]


def test_a_change_downstream_is_related_but_no_trigger():
    chain = Chain()
    [finding] = Detector().feed([*chain.runs(100), chain.notice("change", "checker"), *chain.runs(30, tokens=2)])
    assert finding.data["trigger"] is None
    assert [change["component"] for change in finding.data["related_changes"]] == ["checker"]


def test_a_second_incident_on_the_same_agent_is_its_own_finding_and_harm_leads():
    chain = Chain()
    runs = chain.runs(100) + chain.runs(60, slow=2) + chain.runs(60, slow=2, tool_errors=0.6, failures=0.5)
    harmful, harmless = Detector().feed(runs)
    assert (harmful.severity, harmful.data["signals"][0]["metric"]) == ("alert", "tool_error_rate")
    assert (harmless.severity, harmless.resolved_at) == ("info", None)
    assert harmful.impact > harmless.impact


def test_a_second_jump_of_the_same_metric_is_its_own_finding():
    chain = Chain(noise=0.1)
    assert len(Detector().feed(chain.runs(60) + chain.runs(60, slow=1.6) + chain.runs(15, slow=4))) == 2


def test_one_fault_in_two_task_types_is_one_finding():
    chain = Chain()
    runs = [chain.run(tokens=1 + (step >= 200), task_type="ab"[step % 4 == 0]) for step in range(400)]
    [finding] = Detector().feed(runs)
    assert {signal["task_type"] for signal in finding.data["signals"]} == {"a", "b"}


def test_a_canary_is_one_change_is_judged_apart_and_resolves_when_stopped():
    chain, rng, detector = Chain(), random.Random(0), Detector()
    bad = {"prompt": "p2", "tokens": 0.5}
    [finding] = detector.feed(chain.runs(100) + [chain.run(**(bad if rng.random() < 0.1 else {})) for _ in range(200)])
    assert [(each.before, each.after) for each in detector.of_type(DriftChange)] == [("p1", "p2")]
    assert finding.data["trigger"]["canary"]
    assert finding.data["signals"][0]["size"] == pytest.approx(-0.5, abs=0.1)
    [finding] = detector.feed(chain.runs(250))
    assert finding.resolved_at


def test_a_rollback_is_a_change_and_a_setting_that_always_varies_is_not():
    chain, detector = Chain(), Detector()
    runs = chain.runs(40) + chain.runs(40, prompt="p2") + chain.runs(40)
    for step, run in enumerate(runs):
        run.agents["checker"].params = {"seed": step}
    detector.feed(runs)
    changes = detector.of_type(DriftChange)
    assert [each.after for each in changes if each.component == "writer"] == ["p2", "p1"]
    assert [each for each in changes if each.component == "checker"] == []


def personal(chain, count, turns=1, **traits):
    """Runs whose prompt holds the customer's name."""
    customers = [f"customer-{chain.count + step // turns}" for step in range(count)]
    return [chain.run(prompt=name, user_id=name, **traits) for name in customers]


@pytest.mark.parametrize("turns", [1, 4])
def test_a_prompt_that_differs_by_customer_is_no_change_and_the_version_is_the_trigger(turns):
    chain, detector = Chain(), Detector()
    before = personal(chain, 100, turns, version="v1")
    drift, untracked = detector.feed(before + personal(chain, 40, turns, version="v2", tokens=0.4, failures=0.5))
    assert detector.of_type(DriftChange) == []
    assert (untracked.code, untracked.agent, untracked.severity) == ("prompt_untracked", "writer", "info")
    trigger = drift.data["trigger"]
    assert (drift.agent, trigger["component"], trigger["what"], trigger["after"]) == ("writer", None, "version", "v2")
    assert "the release of version v2" in drift.detail
    assert any("prompt was edited" in check for check in drift.data["next_checks"])


def test_a_prompt_that_becomes_steady_is_tracked_again():
    chain, detector = Chain(), Detector()
    [untracked] = detector.feed(personal(chain, 30) + chain.runs(40) + chain.runs(12, prompt="p2"))
    assert untracked.resolved_at
    assert [(each.before, each.after) for each in detector.of_type(DriftChange)] == [("p1", "p2")]


@pytest.mark.parametrize("one_offs", [1, 2, 8, 20])
def test_the_one_off_prompts_of_a_restart_are_no_change_and_date_a_real_one(one_offs):
    chain, detector = Chain(), Detector()
    for steady in "aaabb":
        detector.feed([chain.run(prompt=f"{chain.count:016x}") for _ in range(one_offs)])
        assert detector.feed(chain.runs(100 - one_offs, prompt=steady * 16)) == []
    changes = [(each.before[0], each.after[0], each.run_id) for each in detector.of_type(DriftChange)]
    assert [each for each in changes if each[2] != "r1"] == [("a", "b", "r300")]


def test_taking_every_tool_away_is_a_change():
    detector, runs = Detector(), Chain().runs(8)
    for step, run in enumerate(runs):
        run.agents["writer"].tools = ["search"] if step < 5 else []
    detector.feed(runs)
    assert [(each.what, each.before, each.after) for each in detector.of_type(DriftChange)] == [("tool", "search", "")]


def test_a_quick_second_change_is_recorded_with_its_own_first_run():
    chain, detector = Chain(), Detector()
    detector.feed(chain.runs(20) + chain.runs(1, prompt="p2") + chain.runs(12, prompt="p3"))
    assert [(each.after, each.run_id) for each in detector.of_type(DriftChange)] == [("p2", "r20"), ("p3", "r21")]


def test_an_agents_own_change_is_nearer_than_the_version():
    chain = Chain()
    [finding] = Detector().feed(chain.runs(80, version="v1") + chain.runs(30, version="v2", prompt="p2", tokens=2))
    assert (finding.data["trigger"]["component"], finding.data["trigger"]["what"]) == ("writer", "prompt")


@pytest.mark.parametrize("seed", range(4))
def test_when_every_agent_slows_none_is_blamed(seed):
    chain = Chain(seed)
    [finding] = Detector().feed(chain.runs(100) + chain.runs(40, slow=3, checker_slow=3))
    assert (finding.agent, finding.data["confidence"], finding.data["harm"]) == (None, "low", ["time"])
    assert finding.data["shared_by"] == ["writer", "checker"]
    assert "writer and checker" in finding.detail


@pytest.mark.parametrize("later", [0, 8, 30])
def test_no_finding_says_that_an_input_both_rose_and_did_not_move(later):
    chain, detector = Chain(), Detector()
    runs = chain.runs(100) + chain.runs(70, slow=3)
    for run in runs[100 + later :]:
        run.agents["writer"].input_tokens *= 10
    detector.feed(runs)
    rose = [
        finding
        for finding in detector.of_type(Finding)
        if any(
            (each["component"], each["metric"]) == (finding.agent, "input_tokens") for each in finding.data["signals"]
        )
    ]
    assert rose
    assert all(finding.data["root_input"] == "moved" and "did not move" not in finding.detail for finding in rose)


@pytest.mark.parametrize(
    ("shift", "harm"),
    [
        ({"tokens": 0.4, "failures": 0.5}, ["outcome"]),
        ({"score": 0.5}, ["score"]),
        ({"slow": 2.4}, ["time"]),
        ({"cost_usd": 0.018, "prompt": "p2"}, ["cost"]),
        ({"slow": 1.55}, []),
        ({"cost_usd": 0.0135, "prompt": "p2"}, []),
        ({"tokens": 0.3, "cost_usd": 0.002, "score": 0.95}, []),
        ({"tokens": 0.4, "failures": 0.5, "outcome": "ok"}, []),
        ({"cost_usd": 0.03}, []),
    ],
)
def test_a_finding_says_what_it_harms(shift, harm):
    chain, usual = Chain(), {"score": 0.8, "cost_usd": 0.01}
    [finding] = Detector().feed(chain.runs(100, **usual) + chain.runs(80, **usual | shift))
    assert finding.data["harm"] == harm


@pytest.mark.parametrize(("failures_are_graded", "harm"), [(True, []), (False, ["outcome"])])
def test_errors_in_place_of_wrong_answers_are_no_harm_while_grades_hold(failures_are_graded, harm):
    chain = Chain()
    before = [chain.run(score=float(step % 2)) for step in range(180)]
    failed = {"outcome": "error", "score": 0.0 if failures_are_graded else None}
    after = [chain.run(**failed) if step % 6 == 0 else chain.run(score=float(step % 2)) for step in range(150)]
    [finding] = Detector().feed(before + after)
    assert finding.data["harm"] == harm
