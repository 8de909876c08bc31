"""Write what this release stores, for later releases to open. Never run it again for a released version.

python -m tests.formats.make_fixtures DIRECTORY
"""

import asyncio
import base64
import gzip
import json
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import msgspec

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.embedded.runtime import EmbeddedPipeline
from headwater_pipeline.ingest.otlp import read_spans
from headwater_pipeline.kafka.broker.topics import BY_AGENT, BY_RUN, BY_TRACE, STAGE_INPUTS, Topic
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import VERSION, Envelope, read_envelope
from headwater_pipeline.store import Store
from headwater_pipeline.store.rows import encode_lines
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import OUR_ID_PREFIX
from headwater_schemas.rules import parse_rules
from tests.formats.scenario import FAILURE, NOW, RULES, Topics, events, history, publisher, work_for
from tests.support.twins.event_blocks import ColumnRouter

CAPTURE = min((Path(__file__).parents[1] / "traces/captures").glob("strands*.gz"))


def spans():
    """A run's first spans, without the root that would end it."""
    found = next(read_spans([gzip.decompress(CAPTURE.read_bytes())]))[0][:4]
    return [msgspec.structs.replace(span, arrived=NOW) for span in found]


async def embedded_home(home):
    """A checkpoint, then a journal that a crash left behind."""
    store, rules = Store.embedded(home / "clickhouse"), SimpleNamespace(rules=parse_rules(RULES), since=NOW, poll=id)
    with patch("time.time", return_value=NOW) as clock:
        pipeline = EmbeddedPipeline(home, store, rules, Destinations())
        pipeline._alignment = SimpleNamespace(submit=id)
        await pipeline.events(events(NOW, *history()), [BadInput(1, "not JSON", b"junk")])
        await pipeline.spans(spans())
        for second in range(1, 20):
            clock.return_value = NOW + second
            await pipeline._tick()
        await pipeline._checkpoint()
        await pipeline.events(events(NOW + 19, FAILURE))
    store.close()


async def kafka_topics():
    """Every stage's changelog, and the records that the stages wrote for each other."""
    topics, changelogs = Topics(), defaultdict(dict)
    router = ColumnRouter(topics, {name: Topic(name, 1, "") for name in (BY_AGENT, BY_RUN)})
    for stamp, event in enumerate(events(NOW, *history())):
        event.event_id = event.event_id or f"{OUR_ID_PREFIX}{stamp}"
        router.add("intake", stamp, event)
    router.send({0: NOW}, 1)
    first = Envelope(VERSION, [("intake", list(range(len(spans()))))], {0: NOW}, 1)
    topics.send(BY_TRACE, 0, encode_lines(spans()), first.headers())
    for name in (BY_AGENT, BY_RUN, BY_TRACE):
        for second in range(1, 20):
            topics.send(name, 0, b"", Envelope(VERSION, [], {0: NOW + second}, 1).headers())
    for stage, name in STAGE_INPUTS.items():
        partition = Partition(stage, work_for(stage), publisher(topics, stage, compact=True), Progress(RULES, NOW))
        partition.configure()
        for offset, (headers, value) in enumerate(topics[name]):
            partition.apply(offset, read_envelope(headers), value)
        table = CheckpointTable({}, 0, changelogs[stage].__setitem__, lambda: asyncio.sleep(0))
        await table.save(partition.progress.next_offset, partition.checkpoint())
    return {
        "records": {
            name: [[headers[0][1].decode(), base64.b64encode(value).decode()] for headers, value in topics[name]]
            for name in topics
        },
        "changelogs": {
            stage: {key: base64.b64encode(value).decode() for key, value in entries.items()}
            for stage, entries in changelogs.items()
        },
    }


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith("/status") else member


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, tarfile.open(target / "home.tar.xz", "w:xz") as archive:
        asyncio.run(embedded_home(Path(directory)))
        archive.add(directory, ".", filter=anonymous)
    (target / "kafka.json.gz").write_bytes(gzip.compress(json.dumps(asyncio.run(kafka_topics())).encode(), mtime=0))
