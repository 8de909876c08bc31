import copy
import json
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from headwater_pipeline.analysis import analyze
from headwater_pipeline.queries.totals import stored_totals
from headwater_pipeline.queries.upkeep import list_rejected
from headwater_pipeline.store import Store, StoreError
from headwater_pipeline.store.migrations import NewerSchemaError, migrate
from headwater_pipeline.store.writer import Writer
from headwater_schemas.event import Event
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.kafka import docker_runs
from tests.support.processes import free_port


def event(event_id, kind="llm_call", **fields):
    return Event(
        **{"ts": 1e9, "agent": "a'\"\\{x}", "type": kind, "event_id": event_id, "arrived": time.time()} | fields
    )


EVENTS = [
    event("1", run_id="r", input_tokens=10, output_tokens=2, cached_tokens=4, cost_usd=0.25),
    event("2", run_id="r", project="other", model="unheard-of"),
    event("3", "tool_call", run_id="r", status="error", input_tokens=99),
    event("4", "handoff", run_id="s", to_agent="b"),
    event("5", "alignment", run_id="s", id="x", alignment=0.5),
]


def test_every_field_of_an_event_has_a_column(store):
    columns = store.query("SELECT name FROM system.columns WHERE table = 'events' AND database = currentDatabase()")
    assert {row["name"] for row in columns} == set(Event.__struct_fields__)


def test_stored_totals_are_those_of_analyze_however_often_rows_are_written(store):
    store.insert_outputs(EVENTS)
    store.insert_outputs([*EVENTS, event("1", run_id="r", input_tokens=10**6, ts=2e9)])
    assert stored_totals(store) == analyze(copy.deepcopy(EVENTS)).totals
    assert (stored_totals(store)["input_tokens"], stored_totals(store, "other")["unpriced_llm_calls"]) == (10, 1)


def test_a_row_that_clickhouse_cannot_read_is_set_aside_and_its_neighbours_are_stored(store):
    rows = [{"agent": "a", "type": "step", "event_id": str(n), "arrived": time.time(), "count": n} for n in range(9)]
    rows[4]["count"] = "four"
    assert Writer(store).try_insert("events_stored", "".join(json.dumps(row) + "\n" for row in rows).encode())
    assert stored_totals(store)["events"] == 8
    assert ['"four"' in row["input"] for row in list_rejected(store)] == [True]


def test_a_store_from_a_newer_release_is_refused(store):
    store.command("INSERT INTO schema_migrations (number, name) VALUES (999, 'later')")
    try:
        with store.connection() as client, pytest.raises(NewerSchemaError, match="upgrade"):
            migrate(client)
    finally:
        store.command("DELETE FROM schema_migrations WHERE number = 999")


def test_the_stand_in_server_is_used_with_a_password_over_tls(tmp_path):
    certificate, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with stand_in(port, tmp_path / "data", "p@ss/word", certificate, key):
        store = Store.at_url(f"https://{USER}:p%40ss%2Fword@127.0.0.1:{port}/mine?ca_cert={certificate}")
        store.insert_outputs(EVENTS)
        assert stored_totals(store, "default")["events"] == 3
        for url in (f"{USER}:wrong@127.0.0.1:{port}?ca_cert={certificate}", f"{USER}:p%40ss%2Fword@127.0.0.1:{port}"):
            with pytest.raises(StoreError) as refusal:
                Store.at_url(f"https://{url}").query("SELECT 1")
            assert "wrong" not in str(refusal.value) and "word@" not in str(refusal.value)


@pytest.mark.servers
def test_a_real_server_takes_the_migrations_and_rows():
    if not docker_runs():
        pytest.skip("a ClickHouse server needs a Docker engine")
    from testcontainers.community.clickhouse import ClickHouseContainer

    image = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]["clickhouse"][
        "image"
    ]
    with ClickHouseContainer(image, username="test", password="test", dbname="test") as server:
        store = Store.at_url(f"http://test:test@{server.get_container_host_ip()}:{server.get_exposed_port(8123)}/test")
        store.insert_outputs(EVENTS)
        assert stored_totals(store)["events"] == 4
