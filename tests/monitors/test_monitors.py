"""Monitors and budgets: when they open and resolve, and what they say."""

from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from headwater_processors.monitors import processor
from headwater_schemas.headlines import headline
from headwater_schemas.rules import RulesError, parse_rules
from headwater_schemas.rules.monitors import NUMBERS, OWN_LABELS, Monitor
from headwater_schemas.times import parse_time
from tests.support.monitors import Monitors
from tests.support.runs import START, end, event, script

HOUR, DAY = 3600, 86400
# START is 08:00 UTC on 15 January.
MIDNIGHT = 16 * HOUR
P95 = {"name": "slow", "of": "llm_call", "measure": "p95", "field": "duration_ms", "window": "5m"}
P95 |= {"above": {"warn": 2000, "alert": 4000}}
CALLS = {"name": "calls", "of": "llm_call", "measure": "count", "window": "1m"}
DAILY = {"name": "daily", "per": "day", "by": "tenant", "usd": 10}


def calls(times, **fields):
    return script(*(event("llm_call", at=at, **{"run_id": f"r{at}"} | fields) for at in times))


def opened(finding):
    return parse_time(finding.opened_at) - START


def test_a_percentile_warns_escalates_and_resolves():
    monitors = Monitors(monitors=[P95 | {"by": "model"}])
    monitors.send(calls(range(95), duration_ms=900.0, model="m") + calls(range(95, 100), duration_ms=2001.0, model="m"))
    assert monitors.until(109).open == {}
    assert monitors.send(calls([110], duration_ms=2001.0, model="m")).until(112).open == {"monitor/slow/m": "warn"}
    monitors.send(calls(range(120, 126), duration_ms=8000.0, model="m")).until(127)
    [finding] = monitors.findings
    assert finding.detail == (
        "slow: the p95 of duration_ms was 8.00 s over 107 model calls for model m in the last 5m, "
        "above the limit of 4.00 s."
    )
    assert (finding.severity, finding.data["cause"]) == ("alert", {"kind": "model", "name": "m"})
    assert finding.data["example_runs"][0] in {f"r{at}" for at in range(120, 126)}
    [finding] = monitors.send(calls(range(130, 500, 2), duration_ms=900.0, model="m")).until(500).findings
    assert "back within" in finding.data["resolution"]


def test_a_value_that_hovers_at_its_limit_is_one_finding():
    monitors = Monitors(monitors=[CALLS | {"above": 5}])
    assert len(monitors.send(calls([11.5 * step for step in range(60)])).findings) == 1


def test_a_rate_waits_for_its_least_count_and_runs_fail_by_their_outcome():
    rule = {"name": "failing", "of": "run", "measure": "rate", "window": "10m", "above": "25%", "min_count": 4}
    runs = script(
        *(end(status, at=10 * at, run_id=str(at)) for at, status in enumerate(["error", "error", "ok", "ok"]))
    )
    monitors = Monitors(monitors=[rule])
    assert monitors.send(runs[:3]).until(29).open == {}
    [finding] = monitors.send(runs[3:]).until(37).findings
    assert finding.detail.startswith("failing: 50% of 4 runs had outcome error or abandoned in the last 10m")


def test_a_late_score_has_the_labels_of_its_run():
    rule = {"name": "liked", "of": "score", "measure": "mean", "window": "1h", "below": 0.5, "by": "version"}
    scores = [
        event("score", at=1800, run_id=run, name=name, score=0.0) for run, name in (("a", "thumbs"), ("b", "tone"))
    ]
    events = script(end(at=0, run_id="a", version="v2"), end(at=0, run_id="b", version="v1"), *scores)
    monitors = Monitors(monitors=[rule | {"where": {"name": "thumbs"}}])
    assert monitors.send(events).until(1810).open == {"monitor/liked/v2": "alert"}


@pytest.mark.parametrize(("no_data", "expected"), [("ok", None), ("keep", "warn"), ("alert", "alert")])
def test_the_choice_for_no_data(no_data, expected):
    monitors = Monitors(monitors=[P95 | {"no_data": no_data}]).send(calls([0], duration_ms=3000.0))
    assert monitors.until(500).open.get("monitor/slow") == expected


def test_too_few_calls_are_found_in_a_project_that_never_existed_but_only_after_a_whole_window():
    monitors = Monitors(monitors=[CALLS | {"project": "new", "below": 2}])
    assert monitors.until(60).open == {}
    assert monitors.until(65).open == {"monitor/calls": "alert"}
    assert monitors.send(calls(range(70, 200, 10), project="new")).open == {}


def test_a_group_that_never_comes_back_is_let_go():
    monitors = Monitors(monitors=[CALLS | {"by": "tenant", "below": 1}]).send(calls([0], tenant="north"))
    assert monitors.until(HOUR).open == {"monitor/calls/north": "alert"}
    assert monitors.until(DAY + HOUR).open == {}


def test_backfill_from_before_the_window_or_the_day_is_not_counted():
    old = [replace(each, ts=START - DAY) for each in calls(range(9), cost_usd=5.0, tenant="north")]
    assert Monitors(monitors=[CALLS | {"above": 2}], budgets=[DAILY]).send(old).until(20).findings == []


def test_a_new_level_keeps_the_window_and_a_removed_rule_resolves():
    monitors = Monitors(monitors=[CALLS | {"above": 10}]).send(calls(range(5))).until(10)
    assert monitors.configure(monitors=[CALLS | {"above": 4}]).until(11).open == {"monitor/calls": "alert"}
    assert "changed or removed" in monitors.configure().until(12).findings[0].data["resolution"]


def test_a_budget_alerts_within_seconds_for_the_tenant_that_passed_it_and_ends_at_local_midnight():
    monitors = Monitors(budgets=[DAILY | {"pace": False, "tz": "Asia/Kolkata"}])
    monitors.send(calls(range(100), cost_usd=0.1, tenant="north") + calls(range(50), cost_usd=0.1, tenant="south"))
    assert monitors.until(200).open == {}
    [finding] = monitors.send(calls([300], cost_usd=0.02, tenant="north")).until(310).findings
    assert finding.detail == "daily: $10.02 spent for tenant north today, over the budget of $10.00."
    assert (finding.data["cause"], opened(finding)) == ({"kind": "tenant", "name": "north"}, 301)
    assert headline(finding) == ("", "Tenant north is spending past a budget")
    assert monitors.until(MIDNIGHT - 5.5 * HOUR - 1).open == {"budget/daily/north": "alert"}
    assert monitors.send(calls([MIDNIGHT - 5.5 * HOUR + 1], cost_usd=9.0, tenant="north")).until(DAY).open == {}


def test_a_label_that_only_the_end_of_the_run_gives_holds_for_its_calls():
    events = calls(range(3), cost_usd=4.0, run_id="r") + script(end(at=60, user_id="ann"))
    [finding] = Monitors(restart=True, budgets=[DAILY | {"by": "user"}]).send(events).until(62).findings
    assert (finding.data["value"], finding.data["cause"]) == (12, {"kind": "user", "name": "ann"})


def test_a_pace_that_will_pass_the_budget_warns_until_it_eases():
    monitors = Monitors(budgets=[{"name": "monthly", "per": "month", "tokens": 1000}])
    assert monitors.send(calls([0], input_tokens=400)).until(10).open == {}
    [finding] = monitors.send(calls([20], input_tokens=100, output_tokens=100)).until(30).findings
    assert finding.severity == "warn"
    assert "600 tokens spent this month. At this pace, the budget of 1,000 is passed at 2027-01-24" in finding.detail
    assert monitors.until(5 * DAY).open
    assert monitors.until(7 * DAY).open == {}


def test_groups_past_the_cap_are_told_in_their_own_project(monkeypatch):
    monkeypatch.setitem(processor.MAX_GROUPS, Monitor, 3)
    flood = [each for user in range(9) for each in calls([0], user_id=str(user), project="noisy")]
    monitors = Monitors(monitors=[CALLS | {"by": "user_id", "above": 1}]).send(flood + calls([5, 6], user_id="ann"))
    found = [(finding.project, finding.code) for finding in monitors.until(10).findings]
    assert found == [("noisy", "cap_reached"), ("default", "monitor")]


def test_the_documented_rules_are_valid_and_every_field_and_label_can_be_read():
    text = (Path(__file__).parents[2] / "docs" / "monitors.md").read_text()
    assert len(parse_rules(yaml.safe_load(text.split("```yaml")[1].split("```")[0])).monitors) == 4
    rules = [
        {"name": f"{of} {place}", "of": of, "measure": "max", "window": "1m", "above": 0} | choice
        for of, fields in NUMBERS.items()
        for place, choice in enumerate(
            [{"field": name} for name in fields] + [{"field": fields[0], "by": name} for name in OWN_LABELS[of]]
        )
    ]
    assert all(f"`{name}`" in text for names in (*NUMBERS.values(), *OWN_LABELS.values()) for name in names)
    own = {"duration_ms": 5.0, "score": 1.0, "flags": ["odd"]}
    events = script(*(event(kind, **own) for kind in NUMBERS.keys() - {"run"}), end())
    found = Monitors(monitors=rules).send(events).until(15).findings
    assert sum(finding.data["labels"] == {"flag": "odd"} for finding in found) == 4


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"monitors": [P95 | {"field": "latency"}]}, r"monitors\[0\].field: must be one of duration_ms"),
        ({"monitors": [P95 | {"measure": "p100"}]}, "or a percentile such as p95"),
        ({"monitors": [P95 | {"where": {"tennant": "a"}}]}, "did you mean 'tenant'"),
        ({"monitors": [P95 | {"where": {"status": "failed"}}]}, "must be one of ok, error"),
        ({"monitors": [P95 | {"by": "tool"}]}, "by: must be one of"),
        ({"monitors": [P95 | {"above": {"warn": 5, "alert": 4}}]}, "must be lower than the alert"),
        ({"monitors": [CALLS]}, "give either this or `below`"),
        ({"monitors": [CALLS | {"measure": "mean", "above": 1}]}, "field: is required"),
        ({"monitors": [CALLS | {"measure": "rate", "above": 90}]}, "a percentage such as 5%"),
        ({"monitors": [P95, P95]}, "is already the name of"),
        ({"monitors": [P95 | {"of": ["run"], "name": {}, "window": "0s"}]}, "of: must be one of"),
        ({"budgets": [DAILY | {"tokens": 5}]}, "give either this or `tokens`"),
        ({"budgets": [DAILY | {"per": "week", "usd": 0}]}, "must be more than zero"),
    ],
)
def test_a_mistake_in_the_rules_names_its_place(rules, message):
    with pytest.raises(RulesError, match=message):
        parse_rules(rules)
