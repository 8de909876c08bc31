"""Version 3 of the topics' records, the first with incidents, opens whole. These fixtures never change."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from headwater_pipeline.kafka.broker.topics import BY_RUN, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import COLUMNS, HEADER, read_envelope
from headwater_pipeline.store.rows import EVENTS_TABLE
from tests.formats.scenario import NOW, RULES, Topics, history, publisher, work_for

KAFKA = json.loads(gzip.decompress((Path(__file__).parent / "v3/kafka.json.gz").read_bytes()))
STREAK = "clerk/mail/failure_streak/-/-"


def records(topic):
    return [
        (read_envelope({HEADER: head.encode()}), base64.b64decode(value)) for head, value in KAFKA["records"][topic]
    ]


def replayed(stage, topics):
    partition = Partition(stage, work_for(stage), publisher(topics, stage), Progress(RULES, NOW))
    partition.configure()
    for offset, record in enumerate(records(STAGE_INPUTS[stage])):
        partition.apply(offset, *record)
    return partition


def restored(stage):
    entries = {key: base64.b64decode(value) for key, value in KAFKA["changelogs"][stage].items()}
    checkpoint = CheckpointTable(entries, 0, None, None).load()
    partition = Partition.restored(stage, work_for(stage), publisher(Topics(), stage), checkpoint)
    partition.configure()
    return partition


def test_records_between_stages_are_read():
    topics = Topics()
    partitions = {stage: replayed(stage, topics) for stage in KAFKA["changelogs"]}
    assert {STREAK, "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}
    assert "failure_streak" in {each.code for each in partitions["incidents"].work.notifier.open_incidents()}


@pytest.mark.parametrize("stage", KAFKA["changelogs"])
def test_each_stage_resumes_after_the_last_record(stage):
    assert restored(stage).progress.next_offset == len(records(STAGE_INPUTS[stage]))


def test_open_incidents_and_findings_stay_open():
    assert "failure_streak" in {each.code for each in restored("incidents").work.notifier.open_incidents()}
    assert STREAK in {each.key for each in restored("notifier").work.notifier.open_findings()}


def test_rows_for_the_sink_are_stored(store):
    for envelope, value in records(BY_RUN) + records(RESULTS):
        if envelope.format == COLUMNS:
            store.insert_columns(envelope.table or EVENTS_TABLE, [value])
        elif value:
            store.insert(envelope.table, value)
    count = {
        table: store.query(f"SELECT count() AS n FROM {table}")[0]["n"] for table in ("events", "runs", "incidents")
    }
    assert (count["events"], count["runs"], count["incidents"] > 0) == (len(history()), 141, True)
