"""What version 2 of the topics' records and of drift's checkpoint stored opens, whole. These fixtures never change."""

import json

from headwater_pipeline.kafka.broker.topics import BY_PROJECT, BY_RUN, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.wire.envelope import COLUMNS, HEADER, read_envelope
from headwater_pipeline.store.rows import EVENTS_TABLE
from tests.formats.scenario import NOW, Topics, history
from tests.formats.stored_kafka import load, records, replayed, restored

KAFKA = load("v2")


def test_records_between_stages_are_read():
    topics = Topics()
    for stage in STAGE_INPUTS:
        replayed(KAFKA, stage, topics)
    assert {"clerk/mail/failure_streak/-/-", "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}
    assert sum(len(value.splitlines()) for _, value in topics[BY_PROJECT]) == 140


def test_rows_for_the_sink_are_stored(store):
    for envelope, value in records(KAFKA, BY_RUN) + records(KAFKA, RESULTS):
        if envelope.format == COLUMNS:
            store.insert_columns(envelope.table or EVENTS_TABLE, [value])
    counts = [store.query(f"SELECT count() AS n FROM {table}")[0]["n"] for table in ("events", "runs", "drift_points")]
    assert counts == [len(history()), 141, 140]


def test_drift_goes_on_from_its_checkpoint():
    partition = restored(KAFKA, "drift")
    partition.progress.marks.clear()
    outputs = [each for record in records(KAFKA, BY_PROJECT) for each in partition.apply(0, *record)]
    tick = read_envelope({HEADER: json.dumps({"v": 2, "clocks": {"0": NOW + 100}, "sources": 1}).encode()})
    outputs += partition.apply(0, tick, b"")
    assert sum(getattr(each, "TABLE", None) == "drift_points_stored" for each in outputs) == 140
    assert "drift/1" in {getattr(each, "key", None) for each in outputs}
