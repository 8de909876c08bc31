"""Batches that ClickHouse refuses, servers that are older than ours, and a sink that fails."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from headwater_pipeline.store import Store
from headwater_pipeline.store.rows import encode_lines
from headwater_pipeline.store.store import OLDEST_VERSION
from headwater_pipeline.store.writer import Writer
from headwater_schemas.event import Event
from headwater_schemas.status import AgentStatus
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.prerequisites import slow
from tests.support.processes import free_port, serving, wait_for

ROOT = Path(__file__).parents[2]


def test_five_days_of_statuses_in_one_batch_are_stored(store):
    now = time.time()
    statuses = [AgentStatus(project="p", agent="a", at=now - 3600 * hour, last_seen=now) for hour in range(120)]
    assert Writer(store).try_insert(AgentStatus.TABLE, encode_lines(statuses))
    assert store.query("SELECT count() AS n FROM agent_series_stored") == [{"n": 120}]
    assert store.query("SELECT count() AS n FROM rejected") == [{"n": 0}]


def test_times_are_stored_exactly_under_an_older_compatibility(store):
    def connect(settings=None, **options):
        return store._connect(settings=(settings or {}) | {"compatibility": "25.8"}, **options)

    older, params = Store(connect), {"ts": 1.5, "nested": {"arrived": 2.5}}
    events = [
        Event(ts=ts, agent="a", type="step", event_id=str(ts), arrived=time.time(), params=params)
        for ts in (86400.5, 1798512345.123456)
    ]
    assert Writer(older).try_insert("events_stored", encode_lines(events) + b'{"ts": [], "cut\n')
    older.close()
    rows = store.query("SELECT ts, params FROM events ORDER BY ts")
    assert [row["ts"] for row in rows] == ["1970-01-02T00:00:00.500000Z", "2026-12-29T02:45:45.123456Z"]
    assert json.loads(rows[0]["params"]) == params
    assert store.query("SELECT count() AS n FROM rejected") == [{"n": 1}]


@pytest.mark.servers
def test_a_failing_sink_shows_until_it_is_mended_and_loses_nothing(tmp_path):
    port = free_port()
    url = f"http://{USER}:secret@127.0.0.1:{port}/headwater"
    with stand_in(port, tmp_path / "clickhouse", "secret"), serving(tmp_path / "home", "--clickhouse", url) as api:
        Store.at_url(url).command("RENAME TABLE events_stored TO away")
        assert api.post("/v1/events", json={"ts": time.time(), "agent": "a", "type": "step"}).status_code == 202
        wait_for(lambda: api.get("/readyz").json()["store"] == "failing")
        assert "UNKNOWN_TABLE" in api.get("/api/store").json()["failing"]["events_stored"]
        Store.at_url(url).command("RENAME TABLE away TO events_stored")
        wait_for(lambda: api.get("/readyz").json()["store"] == "ok")
        assert api.get("/api/totals").json()["events"] == 1


@slow
@pytest.mark.timeout(900)
def test_the_oldest_clickhouse_takes_the_rows_and_answers_the_queries(tmp_path):
    """The tests of the store, again, on that release of the engine."""
    version = ".".join(map(str, OLDEST_VERSION))
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--python", sys.executable, "--no-deps"]
    subprocess.run([*install, "--target", tmp_path, f"chdb-core=={version}.*"], check=True)
    env = os.environ | {"PYTHONPATH": str(tmp_path), "SLOW_TESTS": ""}
    ask = [sys.executable, "-c", "import chdb; print(chdb.query('SELECT version()'))"]
    assert version in subprocess.run(ask, env=env, capture_output=True, text=True).stdout
    files = [__file__, "tests/core/test_store.py", "tests/core/test_columns.py", "tests/web/test_pages.py"]
    files += map(str, ROOT.glob("tests/*/test_queries.py"))
    # That release may read the last digit of a float in JSON differently.
    options = ["-q", "-k", "not drift_and_its_rows_are_the_same"]
    assert subprocess.run([sys.executable, "-m", "pytest", *options, *files], env=env, cwd=ROOT).returncode == 0
