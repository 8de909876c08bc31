"""Version 3 of the topics' records, the first with incidents, opens whole. These fixtures never change."""

import json

import pytest

from headwater_pipeline.kafka.broker.topics import BY_RUN, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.wire.envelope import COLUMNS
from headwater_pipeline.store.rows import EVENTS_TABLE
from tests.formats.scenario import Topics, history
from tests.formats.stored_kafka import load, records, replayed, restored

KAFKA = load("v3")
STREAK = "clerk/mail/failure_streak/-/-"


def test_records_between_stages_are_read():
    topics = Topics()
    partitions = {stage: replayed(KAFKA, stage, topics) for stage in KAFKA["changelogs"]}
    assert {STREAK, "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}
    assert "failure_streak" in {each.code for each in partitions["incidents"].work.notifier.open_incidents()}


@pytest.mark.parametrize("stage", KAFKA["changelogs"])
def test_each_stage_resumes_after_the_last_record(stage):
    assert restored(KAFKA, stage).progress.next_offset == len(records(KAFKA, STAGE_INPUTS[stage]))


def test_open_incidents_and_findings_stay_open():
    assert "failure_streak" in {each.code for each in restored(KAFKA, "incidents").work.notifier.open_incidents()}
    assert STREAK in {each.key for each in restored(KAFKA, "notifier").work.notifier.open_findings()}


def test_rows_for_the_sink_are_stored(store):
    for envelope, value in records(KAFKA, BY_RUN) + records(KAFKA, RESULTS):
        if envelope.format == COLUMNS:
            store.insert_columns(envelope.table or EVENTS_TABLE, [value])
        elif value:
            store.insert(envelope.table, value)
    count = {
        table: store.query(f"SELECT count() AS n FROM {table}")[0]["n"] for table in ("events", "runs", "incidents")
    }
    assert (count["events"], count["runs"], count["incidents"] > 0) == (len(history()), 141, True)
