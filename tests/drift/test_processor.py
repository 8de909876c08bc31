"""Order, backfill, checkpoints, caps and odd input."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from headwater_processors.drift import incidents, processor
from headwater_schemas.drift import DriftPoints
from headwater_schemas.rules import RulesError, parse_rules
from headwater_schemas.run import AgentFigures, HandoffFigures
from tests.support.drift import Chain, Detector

DAY = 86400


def incident(chain):
    return chain.runs(80) + chain.runs(60, tokens=0.4, failures=0.5, prompt="p2")


def test_a_shuffled_burst_is_judged_in_order_of_ends():
    runs = incident(Chain())
    [expected] = Detector().feed(runs)
    burst = random.Random(0).sample(runs, len(runs))
    detector, now = Detector(), runs[-1].arrived
    detector.processor.process([replace(run, arrived=now + step / 100) for step, run in enumerate(burst)])
    detector.tick(now + 4)
    assert detector.outputs == []
    for step in range(10):
        detector.tick(now + 5 + step / 4)
    assert [points.run_id for points in detector.of_type(DriftPoints)] == [run.run_id for run in runs]
    assert [finding.data for finding in detector.findings] == [expected.data]


@pytest.mark.parametrize(("tokens_now", "pages"), [(0.4, True), (1, False)])
def test_backfill_pages_only_if_the_incident_goes_on(tokens_now, pages):
    chain, detector = Chain(), Detector()
    past = incident(chain)
    chain.count += 1000
    [finding] = detector.feed([replace(run, arrived=chain.now - 60) for run in past])
    assert finding.historic
    [finding] = detector.feed(chain.runs(25, tokens=tokens_now, prompt="p2"))
    assert finding.historic != pages


def test_revised_and_unfinished_summaries_are_no_observations():
    chain, detector = Chain(), Detector()
    detector.feed([chain.run(revision=2), chain.run(outcome="unfinished")])
    assert detector.outputs == []


def odd_run(chain, rng):
    def number(kind=float):
        return rng.choice([None, kind(0), kind(1), kind(10**15), kind(rng.random() * 1000)])

    def agent():
        amounts = {name: number() for name in ("latency_ms", "llm_ms", "ttft_ms", "tool_ms", "cost_usd")}
        counts = {
            name: rng.choice([0, 1, 3]) for name in ("turns", "failed_turns", "llm_calls", "tool_calls", "retries")
        }
        setup = {"model": rng.choice([None, "a", "b"]), "params": rng.choice([None, {"t": rng.random()}])}
        tokens = {"input_tokens": number(int), "output_tokens": number(int)}
        return AgentFigures(
            started_at=chain.now - rng.random(), ended_at=chain.now, **amounts, **counts, **setup, **tokens
        )

    names = rng.sample(["a", "b/c", "route", "-", "x->y"], rng.randint(0, 3))
    pairs = dict.fromkeys((rng.choice(names), rng.choice([*names, "ghost"])) for _ in names)
    handoffs = [HandoffFigures(sender=a, receiver=b, payload_tokens=number(int), wait_ms=number()) for a, b in pairs]
    fields = {"score": rng.choice([None, -5.0, 0.0, 1e15]), "wall_ms": number() or 0.0, "block": rng.random() < 0.1}
    return chain.run(agents={name: agent() for name in names}, handoffs=handoffs, route=names * 2, **fields)


@pytest.mark.parametrize("seed", range(4))
def test_odd_runs_raise_nothing_and_restarts_change_nothing(seed):
    rng, chain, items = random.Random(seed), Chain(seed, pace=[60, 0.5, 4 * 3600, DAY][seed]), []
    for _ in range(12):
        traits = {"tokens": rng.choice([0, 0.3, 1, 5]), "failures": rng.choice([0, 1]), "prompt": rng.choice("ab")}
        odd, task_type = rng.random() < 0.3, rng.choice([None, None, "t"])
        items += [odd_run(chain, rng) if odd else chain.run(**traits, task_type=task_type) for _ in range(35)]
        items.append(chain.notice(rng.choice(["change", "accept"]), id=f"drift/{rng.randint(1, 3)}"))
    steady, restarted = Detector(), Detector()
    steady.feed(items)
    for first in range(0, len(items), 23):
        restarted.feed(items[first : first + 23])
        restarted.restart()
    assert steady.findings
    assert msgspec.json.encode(restarted.outputs) == msgspec.json.encode(steady.outputs)


def test_state_stops_growing():
    chain, detector = Chain(), Detector()
    sizes = []
    for _ in range(2):
        detector.feed(chain.runs(1200))
        sizes.append(len(detector.processor.snapshot()))
    assert sizes[1] < 1.15 * sizes[0]


def test_the_series_cap_is_reported_and_lifts_when_unused_series_are_forgotten():
    chain, detector = Chain(), Detector({"max_series": 100})
    [finding] = detector.feed([chain.run(task_type=f"t{step}") for step in range(30)])
    assert (finding.code, finding.data["limit"]) == ("cap_reached", 100)
    for day in range(1, 34):
        detector.tick(chain.now + day * DAY)
    assert detector.findings[0].resolved_at
    assert len(detector.processor.snapshot()) < 450


@pytest.mark.parametrize(("cap", "limit"), [("MAX_PROJECTS", 20), ("MAX_SERIES", 1000)])
def test_one_run_projects_take_no_room_from_others(monkeypatch, cap, limit):
    monkeypatch.setattr(processor, cap, limit)
    old, new, detector = Chain(project="old"), Chain(project="new"), Detector()
    detector.feed(old.runs(60))
    for step in range(100):
        flood = Chain(project=f"p{step}")
        flood.count = old.count + step / 100
        detector.feed([flood.run()])
    old.count = new.count = old.count + 5
    detector.feed(old.runs(10, slow=10) + new.runs(60) + new.runs(10, slow=10))
    told = {(each.project, each.severity) for each in detector.findings if each.code == "cap_reached"}
    assert ("p0", "info") in told
    assert {project[0] for project, _ in told} == {"p"}
    assert sorted(each.project for each in detector.findings if each.code == "agent_drift") == ["new", "old"]


def test_a_project_that_finds_no_room_is_told(monkeypatch):
    monkeypatch.setattr(processor, "MAX_PROJECTS", 2)
    findings = Detector().feed(Chain(project="a").runs(25) + Chain(project="b").runs(25) + Chain(project="c").runs(3))
    assert [(each.code, each.project, each.severity) for each in findings] == [("cap_reached", "c", "warn")]


def test_what_was_learned_before_environments_goes_to_the_first_that_runs():
    chain, detector = Chain(), Detector()
    detector.feed(chain.runs(60))
    detector.processor._state.projects["p"].environment = None
    detector.restart()
    [finding] = detector.feed(chain.runs(8, slow=10, environment="prod"))
    assert finding.data["environment"] == "prod"


def test_a_series_that_was_just_cleared_rests_while_runs_are_many(monkeypatch):
    examined, examine = [], incidents.examine
    monkeypatch.setattr(incidents, "examine", lambda *args: examined.append(args) or examine(*args))
    chain = Chain(noise=0.5)
    usual, chain.count, chain.pace = chain.runs(200), 4_000_000, 0.005
    runs = usual + sorted(chain.runs(1000), key=lambda run: run.ended_at)
    assert not any(finding.data["harm"] for finding in Detector().feed(runs))
    assert 0 < len(examined) < len(runs) / 5


def test_a_finding_whose_runs_stop_resolves_after_a_month():
    chain, detector = Chain(), Detector()
    detector.feed(incident(chain))
    for day in range(1, 34):
        detector.tick(chain.now + day * DAY)
    assert "no run" in detector.findings[0].data["resolution"]


def test_an_unknown_metric_in_the_rules_is_an_error():
    with pytest.raises(RulesError, match="'latncy' is not a drift metric"):
        parse_rules({"drift": {"ignore": ["latncy"]}})
