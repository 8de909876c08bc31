"""A budget and a percentile page from a running pipeline, and a backtest finds the same incidents."""

import json
import time

import pytest

from headwater_pipeline.cli.main import main
from tests.support.cluster import Cluster
from tests.support.monitoring import Receiver
from tests.support.processes import serving, wait_for

pytestmark = pytest.mark.servers

SLOW = {"name": "slow", "of": "llm_call", "measure": "p95", "field": "duration_ms", "window": "10m", "above": 4000}
RULES = {"monitors": [SLOW], "budgets": [{"name": "daily", "per": "day", "by": "tenant", "usd": 5, "pace": False}]}


def send(api, name, runs, **call):
    """Only `run_start` names the tenant, and the runs are spread over the partitions."""
    events = [
        {"ts": time.time(), "agent": "writer", "project": "shop", "run_id": f"{name}{number}"} | event
        for number in range(runs)
        for event in ({"type": "run_start", "tenant": name}, {"type": "llm_call"} | call, {"type": "run_end"})
    ]
    assert api.post("/v1/events", json=events).status_code == 202


def cross_both(api, pager):
    send(api, "south", 40, cost_usd=0.1, duration_ms=900)
    send(api, "north", 12, cost_usd=0.5, duration_ms=9000)
    for words in ("$6.00 spent for tenant north", "the p95 of duration_ms was 9.00 s"):
        wait_for(lambda words=words: words in json.dumps(pager.requests), what=words)
    wait_for(lambda: len(incidents(api)) == 2, what="both incidents in the store")
    return incidents(api)


def incidents(api):
    return api.get("/api/incidents", params={"state": "all"}).json()["incidents"]


def backtest(api, rules, capsys, *flags):
    assert main(["backtest", "--url", api.url, "--rules", str(rules), *flags]) == 0
    return capsys.readouterr().out


def assert_same_in_a_backtest(api, rules, capsys):
    found = json.loads(backtest(api, rules, capsys, "--json"))["incidents"]
    codes = sorted((each["sent"]["code"], each["would_send"]["code"]) for each in found)
    assert codes == [("budget", "budget"), ("monitor", "monitor")]


def test_embedded(tmp_path, capsys):
    rules = tmp_path / "rules.json"
    rules.write_text(json.dumps(RULES))
    with Receiver() as pager, serving(tmp_path / "home", "--rules", rules, "--webhook", pager.url) as api:
        sent = cross_both(api, pager)
        assert {"kind": "tenant", "name": "north"} in [each["cause"] for each in sent]
        assert_same_in_a_backtest(api, rules, capsys)
        other = tmp_path / "other.json"
        other.write_text(json.dumps({"budgets": [RULES["budgets"][0] | {"usd": 3}]}))
        assert "against 2 sent: 1 in both, 1 added and 1 spared" in backtest(api, other, capsys)


def test_kafka(kafka, tmp_path, capsys):
    with Receiver() as pager, Cluster(kafka, tmp_path, RULES) as cluster:
        api = cluster.serve()
        cluster.ready_worker("--webhook", pager.url)
        cross_both(api, pager)
        wait_for(lambda: cluster.totals()["events"] == 156)
        assert_same_in_a_backtest(api, cluster.rules, capsys)
