"""What version 1 stored opens, whole. These fixtures never change."""

import json
import tarfile
from pathlib import Path

import msgspec

from headwater_pipeline.kafka.broker.topics import BY_PROJECT, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import HEADER, VERSION, Envelope, read_envelope
from headwater_pipeline.store.rows import encode_lines
from tests.formats.scenario import CALL, FAILURE, NOW, RULES, Topics, events, publisher, work_for
from tests.formats.stored_kafka import load, restored
from tests.support.processes import serving

V1 = Path(__file__).parent / "v1"
KAFKA = load("v1")
STREAK = "clerk/mail/failure_streak/-/-"


def goes_on(stage, *more, until=NOW + 100):
    """The outputs of a restored stage that is given these events."""
    partition, stamps = restored(KAFKA, stage), [("intake", [10**6 + index for index in range(len(more))])]
    envelope = Envelope(VERSION, stamps if more else [], {0: until}, 1)
    outputs = partition.apply(partition.progress.next_offset, envelope, encode_lines(events(NOW + 20, *more)))
    return msgspec.to_builtins(outputs)


def test_each_stage_goes_on_from_its_checkpoint():
    agents = {each.get("key"): each for each in goes_on("agents", FAILURE | {"event_id": "once"}, FAILURE)}
    assert (agents[STREAK]["data"]["count"], "clerk/mail/silent" in agents) == (3, True)
    assert {"retry_loop", "stall"} <= {each.get("code") for each in goes_on("runs", CALL)}
    assert "llm_call" in {each.get("type") for each in goes_on("traces", until=NOW + 3600)}
    accept = {"project": "default", "record": "Notice", "arrived": NOW + 20}
    drift = restored(KAFKA, "drift")
    notice = accept | {"event": {"ts": NOW + 20, "agent": "-", "type": "accept", "id": "drift/1"}}
    envelope = Envelope(VERSION, [("later", [1])], {0: NOW + 100}, 1)
    outputs = msgspec.to_builtins(drift.apply(drift.progress.next_offset, envelope, json.dumps(notice).encode()))
    assert any(each.get("key") == "drift/1" and each["resolved_at"] for each in outputs)
    assert STREAK in {each.key for each in restored(KAFKA, "notifier").work.notifier.open_findings()}


def test_drift_judges_new_runs_against_the_rows_that_it_kept():
    drift = restored(KAFKA, "drift")
    drift.progress.marks.clear()
    for header, value in KAFKA["records"][BY_PROJECT]:
        drift.apply(0, read_envelope({HEADER: header.encode()}), value.encode())
    outputs = drift.apply(0, Envelope(VERSION, [], {0: NOW + 100}, 1), b"")
    assert sum(getattr(each, "TABLE", None) == "drift_points_stored" for each in outputs) == 140
    assert "drift/1" in {getattr(each, "key", None) for each in outputs}


def test_records_between_stages_are_read():
    topics = Topics()
    for stage, name in STAGE_INPUTS.items():
        partition = Partition(stage, work_for(stage), publisher(topics, stage), Progress(RULES, NOW))
        partition.configure()
        for offset, (header, value) in enumerate(KAFKA["records"].get(name, ())):
            partition.apply(offset, read_envelope({HEADER: header.encode()}), value.encode())
    assert {STREAK, "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}


def test_rows_for_the_sink_are_stored(store):
    for header, value in KAFKA["records"][RESULTS]:
        store.insert(json.loads(header)["table"], value.encode())
    assert store.query("SELECT count() AS runs FROM runs WHERE outcome != 'open'") == [{"runs": 140}]


def test_an_embedded_home_opens_with_its_tables_checkpoint_and_journal(tmp_path):
    with tarfile.open(V1 / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    (tmp_path / "rules.json").write_text(json.dumps(RULES))
    with serving(tmp_path, "--rules", tmp_path / "rules.json") as api:
        assert api.get("/api/totals").json()["runs"] >= 141
        failures = api.get("/api/sql", params={"q": "SELECT count() AS n FROM events WHERE type = 'failed'"})
        assert failures.json()["rows"] == [{"n": 3}]
        assert {STREAK, "drift/1"} <= {each["key"] for each in api.get("/api/findings").json()["findings"]}
        assert [each["input"] for each in api.get("/api/rejected").json()["rejected"]] == ["junk"]
        assert api.get("/api/series").json()["series"]
        assert 'code="failure_streak"' in api.get("/metrics").text
