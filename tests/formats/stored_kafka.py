"""The topics and changelogs that one version of the formats left in Kafka."""

import base64
import gzip
import json
from pathlib import Path

from headwater_pipeline.kafka.broker.topics import STAGE_INPUTS
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import HEADER, read_envelope
from tests.formats.scenario import NOW, RULES, Topics, publisher, work_for


def load(version):
    return json.loads(gzip.decompress((Path(__file__).parent / version / "kafka.json.gz").read_bytes()))


def records(kafka, topic):
    """A topic that is newer than the version has none."""
    stored = kafka["records"].get(topic, ())
    return [(read_envelope({HEADER: head.encode()}), base64.b64decode(value)) for head, value in stored]


def replayed(kafka, stage, topics):
    partition = Partition(stage, work_for(stage), publisher(topics, stage), Progress(RULES, NOW))
    partition.configure()
    for offset, record in enumerate(records(kafka, STAGE_INPUTS[stage])):
        partition.apply(offset, *record)
    return partition


def restored(kafka, stage):
    entries = {key: base64.b64decode(value) for key, value in kafka["changelogs"][stage].items()}
    checkpoint = CheckpointTable(entries, 0, None, None).load()
    partition = Partition.restored(stage, work_for(stage), publisher(Topics(), stage), checkpoint)
    partition.configure()
    return partition
