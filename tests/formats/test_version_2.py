"""What version 2 of the topics' records and of drift's checkpoint stored opens, whole. These fixtures never change."""

import base64
import gzip
import json
from pathlib import Path

from headwater_pipeline.kafka.broker.topics import BY_PROJECT, BY_RUN, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import COLUMNS, HEADER, read_envelope
from headwater_pipeline.store.rows import EVENTS_TABLE
from tests.formats.scenario import NOW, RULES, Topics, history, publisher, work_for

KAFKA = json.loads(gzip.decompress((Path(__file__).parent / "v2/kafka.json.gz").read_bytes()))


def records(topic):
    return [
        (read_envelope({HEADER: head.encode()}), base64.b64decode(value))
        for head, value in KAFKA["records"].get(topic, ())
    ]


def test_records_between_stages_are_read():
    topics = Topics()
    for stage, name in STAGE_INPUTS.items():
        partition = Partition(stage, work_for(stage), publisher(topics, stage), Progress(RULES, NOW))
        partition.configure()
        for offset, (envelope, value) in enumerate(records(name)):
            partition.apply(offset, envelope, value)
    assert {"clerk/mail/failure_streak/-/-", "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}
    assert sum(len(value.splitlines()) for _, value in topics[BY_PROJECT]) == 140


def test_rows_for_the_sink_are_stored(store):
    for envelope, value in records(BY_RUN) + records(RESULTS):
        if envelope.format == COLUMNS:
            store.insert_columns(envelope.table or EVENTS_TABLE, [value])
    counts = [store.query(f"SELECT count() AS n FROM {table}")[0]["n"] for table in ("events", "runs", "drift_points")]
    assert counts == [len(history()), 141, 140]


def test_drift_goes_on_from_its_checkpoint():
    entries = {key: base64.b64decode(value) for key, value in KAFKA["changelogs"]["drift"].items()}
    checkpoint = CheckpointTable(entries, 0, None, None).load()
    partition = Partition.restored("drift", work_for("drift"), publisher(Topics(), "drift"), checkpoint)
    partition.configure()
    partition.progress.marks.clear()
    outputs = [each for record in records(BY_PROJECT) for each in partition.apply(0, *record)]
    tick = read_envelope({HEADER: json.dumps({"v": 2, "clocks": {"0": NOW + 100}, "sources": 1}).encode()})
    outputs += partition.apply(0, tick, b"")
    assert sum(getattr(each, "TABLE", None) == "drift_points_stored" for each in outputs) == 140
    assert "drift/1" in {getattr(each, "key", None) for each in outputs}
