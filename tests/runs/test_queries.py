import json
import random
import time

import pytest
from msgspec.structs import replace

from headwater_pipeline.queries import rates
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.runs import get_run, list_runs
from headwater_processors.runs import AnomalyProcessor
from headwater_schemas.record import Record
from tests.support.processes import headwater, serving, wait_for
from tests.support.runs import (
    START,
    Driver,
    approval,
    call,
    end,
    event,
    fail,
    hand,
    plan,
    random_run,
    script,
    step,
    turn,
)

ALL = rates.Scope()


def keep(store, events, wait=10):
    """Store the events and all that comes of them twice, as after a crash."""
    runs = Driver().send(events).wait(wait)
    totals = Driver(AnomalyProcessor).send(runs.summaries).finish()
    outputs = (
        [replace(each, event_id=str(number)) for number, each in enumerate(events)] + runs.outputs + totals.outputs
    )
    # Retention counts from arrival, so that must be now, whenever this runs.
    fresh = [
        replace(each, arrived=time.time()) if isinstance(each, Record | type(events[0])) else each for each in outputs
    ]
    store.insert_outputs(fresh)
    store.insert_outputs(fresh)
    return runs


def test_runs_are_listed_once_newest_first_and_filtered(store):
    blocks = [event("llm_call", run_id=None)] * 10
    failed = [*[fail(run_id="bad", agent="w", task_type="quiz")] * 3, end("error", run_id="bad", at=40)]
    keep(store, script(step(run_id="it's"), end(run_id="it's"), *blocks, *failed, step(run_id="going")))

    def listed(**filters):
        return [row["run_id"] for row in list_runs(store, **filters)]

    assert listed() == ["going", "bad", "it's"]
    assert listed(limit=1, offset=1) == listed(code="retry_loop") == listed(agent="w") == listed(task_type="quiz")
    assert listed(outcome="open") == listed(since=START + 41) == ["going"]
    assert listed(since=START + 30) == ["going", "bad"]
    assert listed(search="T'S") == listed(until=START + 1) == ["it's"]
    assert listed(project="other") == []
    with pytest.raises(BadQuery):
        listed(outcome="fine")


def test_one_run_comes_back_as_it_was_summarized(store):
    turns = [turn("in", 0, 1, params={"t": 1}), turn("x", 1, 3), turn("y", 1, 5), turn("in", 5, 6)]
    driver = keep(store, script(*turns, plan(x=["y"]), end("error"), step(run_id="going")))
    detail = get_run(store, "r")
    assert replace(detail.summary, arrived=0) == replace(driver.summaries[0], arrived=0)
    assert (len(detail.events), detail.events[0].params, detail.events[4].tasks[0].depends_on) == (6, {"t": 1}, ("y",))
    assert (detail.profile.peak_concurrency, detail.profile.re_entries, detail.profile.depth) == (2, 1, 3)
    going = get_run(store, "going", max_events=0)
    assert (going.open, going.summary.turns, going.more_events) == (True, 1, True)
    with pytest.raises(NotFound):
        get_run(store, "r", "other")


def test_a_run_id_that_two_projects_have_needs_a_project(store):
    keep(store, script(end(project="p"), end(project="q")))
    with pytest.raises(BadQuery, match="p, q"):
        get_run(store, "r")


@pytest.mark.parametrize("exact_runs", [0, 100])
def test_each_rate(store, monkeypatch, exact_runs):
    monkeypatch.setattr(rates, "EXACT_RUNS", exact_runs)
    first = [plan(), plan(), fail(), call(), call(), step(), step(), step(), approval("granted")]
    first += [event("verification", result=result) for result in ("fail", "pass")]
    first += [event("memory", op="read", relevant=each) for each in (True, False, False, False, None)]
    first += [event("llm_call", cost_usd=2.0), hand("a", "b", payload_tokens=30), hand("a", "c"), call("u", agent="b")]
    keep(store, script(*first, end(at=30), fail(run_id="2"), end("error", run_id="2", at=41)))
    expected = {
        "task_success": 0.5, "steps_per_task": 1.5, "tool_success": 0.6, "retry_rate": 1 / 6, "recovery_rate": 0.5,
        "replan_rate": 1, "verification_pass_rate": 0.5, "human_intervention_rate": 0.5, "memory_precision": 0.25,
        "cost_per_task_usd": 2, "latency_ms": 20_000, "repeated_action_rate": 0.2,
    }  # fmt: skip
    for (row,) in (rates.run_rates(store, ALL), rates.trend(store, ALL, 3600), store.query("SELECT * FROM run_rates")):
        assert {name: row[name] for name in rates.RATES} == pytest.approx(expected)
    assert rates.run_rates(store, ALL)[0]["latency_p95_ms"] == pytest.approx(30_000, rel=0.05)
    for rows in (rates.handoff_rates(store, ALL), store.query("SELECT * FROM handoff_rates ORDER BY receiver")):
        figures = [(row["count"], row["payload_tokens"], row["wait_ms"], row["unanswered_share"]) for row in rows]
        assert figures == [(1, 30, 2000, 0), (1, None, None, 1)]
    assert [(row["agent"], row["cost_usd"]) for row in rates.agent_rates(store, ALL)] == [("a", 2), ("b", None)]
    assert rates.run_rates(store, rates.Scope(since=START + 7200)) == []


def test_hourly_totals_agree_with_the_runs_even_when_runs_are_revised(store, monkeypatch):
    rng = random.Random(1)
    events = [each for number in range(40) for each in random_run(rng, str(number))]
    events += script(*[each for n in range(20) for each in (step(run_id=str(n), at=9000), end(run_id=str(n)))])
    assert any(summary.supersedes for summary in keep(store, events).summaries)
    queries = (rates.run_rates, rates.agent_rates, rates.handoff_rates)
    exact = [row for query in queries for row in query(store, ALL, ["project"])]
    monkeypatch.setattr(rates, "EXACT_RUNS", 0)
    assert [row for query in queries for row in query(store, ALL, ["project"])] == [pytest.approx(row) for row in exact]


@pytest.mark.servers
def test_report_through_a_real_server(tmp_path):
    base = {"agent": "[red]w\x1b", "run_id": "a/../b?", "ts": time.time()}
    failure = {"type": "tool_call", "tool": "search", "args_hash": "x", "status": "error", "duration_ms": 5}
    with serving(tmp_path) as server:
        server.post("/v1/events", json=[base | failure] * 3 + [base | {"type": "run_end", "status": "error"}])
        wait_for(lambda: server.get("/api/rates").json()["runs"] and server.get("/api/findings").json()["findings"])
        report = headwater("report", "--last", "--url", server.url)
        assert report.returncode == 1, report.stderr
        assert "search failed in 3 of 3 calls" in report.stdout
        assert "[red]w\\x1b" in report.stdout
        as_json = json.loads(headwater("report", base["run_id"], "--json", "--url", server.url).stdout)
        assert (as_json["summary"]["tool_errors"], as_json["findings"][0]["code"]) == (3, "retry_loop")
        assert server.get("/api/rates/trend", params={"range": "1h"}).json()["trend"][0]["runs"] == 1
        statuses = [server.get(path).status_code for path in ("/api/runs/x", "/api/runs?project=x", "/api/rates?by=x")]
        assert statuses == [404, 404, 400]
