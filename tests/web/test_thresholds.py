import random

from headwater_processors.processor import Placement
from headwater_processors.thresholds import ThresholdProcessor
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.record import Notice
from headwater_schemas.run import AgentFigures, HandoffFigures, RunSummary
from headwater_schemas.thresholds import MAX_THRESHOLDS

SLOW = {"series": "t/route/wall_ms", "limit": 100, "runs": 4}


def define(params, name="slow", project="p"):
    event = Event(ts=1.8e9, agent="headwater", type="accept", project=project, id=f"threshold:{name}", params=params)
    return Notice(project=project, arrived=1.8e9, event=event)


def run(wall_ms=10, **fields):
    times = {"arrived": 1.8e9, "started_at": 1.8e9, "ended_at": 1.8e9}
    given = {"project": "p", "task_type": "t", "outcome": "ok", "run_id": f"took-{wall_ms}"} | times | fields
    return RunSummary(wall_ms=wall_ms, **given)


def outputs(items):
    processor = ThresholdProcessor(Placement())
    processor.process(items)
    return processor.drain()


def findings(items):
    return [each for each in outputs(items) if isinstance(each, Finding)]


def test_it_opens_on_the_mean_of_a_full_window():
    assert not findings([define(SLOW), run(900), run(900), run(900)])
    assert not findings([define(SLOW), run(), run(), run(), run(370)])
    (found,) = findings([define(SLOW), run(), run(), run(), run(410)])
    assert (found.code, found.severity, found.data["value"]) == ("threshold_crossed", "alert", 110)
    assert found.data["example_runs"][0] == "took-410"
    assert "110 ms over the last 4 runs, above the limit of 100 ms" in found.detail


def test_a_value_that_hovers_at_its_limit_is_one_episode():
    hovering = [run(wall_ms) for wall_ms in [90, 90, 90, 140, 80, 90, 100, 140] * 5]
    found = findings([define(SLOW), *hovering, *[run()] * 8])
    assert len({each.id for each in found}) == 1
    assert [bool(each.resolved_at) for each in found].count(True) == 1


def test_only_first_summaries_of_its_project_and_task_type_count():
    others = [run(900, project="q"), run(900, task_type="u"), run(900, revision=2), run(900, outcome="unfinished")]
    assert not findings([define(SLOW | {"runs": 1}), *others])


def test_a_ratio_is_of_sums_and_has_no_verdict_over_zero():
    per_success = define({"series": "t/route/cost_usd", "per": "t/route/success", "limit": 1.5, "runs": 2})
    failed = run(cost_usd=1, outcome="error")
    assert not findings([per_success, failed, failed, run(cost_usd=None)])
    assert findings([per_success, failed, run(cost_usd=1)])[0].data["value"] == 2


def test_a_handoff_that_is_not_taken_counts_as_zero():
    agents = {"a/b": AgentFigures(started_at=0, ended_at=1, turns=1)}
    taken = run(agents=agents, handoffs=[HandoffFigures(sender="a/b", receiver="c")])
    rare = define({"series": "t/choice/a%2Fb/c/share", "direction": "below", "limit": 0.6, "runs": 2})
    (found,) = findings([rare, taken, taken, run(agents=agents)])
    assert (found.agent, found.data["value"]) == ("a/b", 0.5)


def test_deleting_resolves_and_saving_the_same_again_does_not():
    crossed = [define(SLOW), *[run(900)] * 4]
    assert not findings([*crossed, define(SLOW)])[-1].resolved_at
    assert findings([*crossed, define(None), *[run(900)] * 4])[-1].data["resolution"] == "The threshold was deleted."


def test_backfill_pages_nobody_until_a_live_run_crosses():
    found = findings([define(SLOW), *[run(900, historic=True)] * 4, run(900)])
    assert [each.historic for each in found] == [True, False]


def test_bad_definitions_change_nothing_and_the_cap_is_reported():
    assert not outputs([define({"series": "nonsense"}), define(SLOW | {"runs": -1}), define(SLOW, ""), define(None)])
    (found,) = findings([define(SLOW, f"n{number}") for number in range(MAX_THRESHOLDS + 1)])
    assert found.code == "cap_reached"


def test_a_restart_anywhere_changes_no_output():
    rng = random.Random(3)
    items = [
        define(rng.choice([None, SLOW, SLOW | {"limit": None}, SLOW | {"runs": 2}]), rng.choice("ab"))
        if rng.random() < 0.06
        else run(rng.choice([0, 50, 300]))
        for _ in range(400)
    ]
    straight, restarted, seen = ThresholdProcessor(Placement()), ThresholdProcessor(Placement()), 0
    for item in items:
        straight.process([item])
        restarted.process([item])
        expected = straight.drain()
        assert restarted.drain() == expected
        seen += len(expected)
        snapshot, restarted = restarted.snapshot(), ThresholdProcessor(Placement())
        restarted.restore(snapshot)
    assert seen > 30
