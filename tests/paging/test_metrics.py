import threading
import time

import pytest
from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from headwater_pipeline.analysis import analyze
from headwater_pipeline.metrics import findings
from headwater_pipeline.store import Store, StoreError
from headwater_pipeline.web import stored_metrics as stored
from headwater_processors.findings import FindingBook
from headwater_schemas.event import Event
from headwater_schemas.status import AgentStatus
from tests.support.monitoring import DEPLOY

AWKWARD = 'say "hi"\\\n'


def scrape(collector):
    registry = CollectorRegistry()
    registry.register(collector)
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return {
        (sample.name.removeprefix("headwater_"), *(sample.labels[name] for name in sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def finding(key, agent, severity="alert", **fields):
    return FindingBook().report(
        "p", key, code="stall", severity=severity, at=1.8e9, detail="", data={}, agent=agent, **fields
    )


def test_open_findings_are_counted_without_run_ids_or_backfill():
    found = [finding(f"r{n}", AWKWARD, run_id=f"r{n}") for n in range(3)] + [finding("old", "b", historic=True)]
    assert scrape(findings.FindingsCollector(lambda: found)) == {
        ("findings_open", AWKWARD, "stall", "p", "alert"): 3,
        ("findings_open_by_severity", "alert"): 3,
        ("findings_open_by_severity", "warn"): 0,
        ("findings_open_by_severity", "info"): 0,
    }


def test_past_the_cap_the_least_severe_lose_their_names(monkeypatch):
    monkeypatch.setattr(findings, "MAX_SERIES", 2)
    found = [finding(f"k{n}", f"a{n}", "warn") for n in range(10)] + [finding("z", "z")]
    samples = scrape(findings.FindingsCollector(lambda: found))
    assert {key[1]: value for key, value in samples.items() if key[0] == "findings_open"} == {
        "z": 1,
        "a0": 1,
        "(other)": 9,
    }


def test_a_flood_of_findings_in_one_project_leaves_the_others_their_gauges(monkeypatch):
    monkeypatch.setattr(findings, "MAX_SERIES", 50)
    found = [finding(f"k{n}", f"a{n}") for n in range(500)] + [replace(finding("z", "z", "warn"), project="quiet")]
    assert ("findings_open", "z", "stall", "quiet", "warn") in scrape(findings.FindingsCollector(lambda: found))


@pytest.mark.parametrize("flood", ["agents", "projects"])
def test_a_flood_of_names_leaves_working_agents_their_gauges(store, flood):
    now, idle = time.time(), 0 if flood == "agents" else 60
    names = [("flood", f"a{n}") if flood == "agents" else (f"p{n}", "a") for n in range(3000)]
    statuses = [AgentStatus(project=p, agent=a, at=now, last_seen=now - idle) for p, a in names]
    statuses += [AgentStatus(project="shop", agent=f"w{n}", at=now, last_seen=now - 30) for n in range(5)]
    store.insert_outputs(statuses)
    seen = [key for key in scrape(stored.StoredCollector(store)) if key[0] == "agent_last_seen_timestamp_seconds"]
    assert (len(seen), sum("shop" in key for key in seen)) == (stored.MAX_AGENTS, 5)


@pytest.fixture
def team(store):
    start, events = time.time() - 120, []
    for number, status in enumerate(["ok", "ok", "ok", "error"]):
        at, run = start + number * 10, {"run_id": f"r{number}", "task_type": "report"}
        events += [
            Event(ts=at, agent=AWKWARD, type="run_start", **run),
            Event(ts=at + 1, agent=AWKWARD, type="llm_call", input_tokens=100, output_tokens=20, cost_usd=0.5, **run),
            Event(ts=at + 2, agent=AWKWARD, type="handoff", to_agent="critic", payload_tokens=40, **run),
            Event(ts=at + 3, agent="critic", type="step", status="ok", **run),
            Event(ts=at + 4, agent="critic", type="run_end", status=status, **run),
        ]
    records = []
    analyze(events, on_record=records.append)
    store.insert_outputs(records)
    return start


def test_the_store_gives_agents_rates_and_cost(store, team):
    samples = scrape(stored.StoredCollector(store))
    assert samples["store_readable",] == 1
    assert samples["agent_last_seen_timestamp_seconds", "critic", "default"] == pytest.approx(team + 34, abs=2)
    assert samples["recent_runs", "default", "report"] == 4
    assert samples["recent_task_success_ratio", "default", "report"] == 0.75
    assert samples["recent_latency_mean_seconds", "default", "report"] == pytest.approx(4)
    assert samples["recent_agent_cost_usd", AWKWARD, "default"] == 2
    assert samples["recent_agent_input_tokens", AWKWARD, "default"] == 400
    assert samples["recent_handoff_payload_tokens", "default", "critic", AWKWARD] == 40
    assert ("recent_tool_success_ratio", "default", "report") not in samples


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(stored, "WAIT_FOR_STORE", 120)


def test_scrapes_close_together_share_one_reading(store, team, monkeypatch):
    monkeypatch.setattr(stored, "REFRESH_EVERY", 3600)
    collector = stored.StoredCollector(store)
    first = scrape(collector)
    store.command("TRUNCATE TABLE agents_stored")
    assert scrape(collector) == first


def test_a_store_that_hangs_or_fails_does_not_fail_the_scrape(monkeypatch):
    monkeypatch.setattr(stored, "WAIT_FOR_STORE", 0.05)
    give_up = threading.Event()

    def connect(**_):
        give_up.wait()
        raise StoreError("away", unreachable=True)

    collector = stored.StoredCollector(Store(connect))
    assert scrape(collector) == {("store_readable",): 0}
    give_up.set()
    assert scrape(collector) == {("store_readable",): 0}


def test_every_gauge_is_documented(store):
    manual = (DEPLOY.parent / "docs" / "metrics.md").read_text()
    families = [*stored.StoredCollector(store).collect(), *findings.FindingsCollector(list).collect()]
    assert len(families) > 20
    assert [each.name for each in families if f"`{each.name.removeprefix('headwater_')}`" not in manual] == []
