"""What commit 2874b75 stored opens whole, and what it offered is still there. These fixtures never change.

Its `make_fixtures` wrote them, with a webhook that had been told of its pages, and with one more event: the
`llm_call` below, whose fields were then unknown. Its SDK pickled `bind(context)` in the run `run-7`, as `clerk`.
"""

import asyncio
import base64
import gzip
import json
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.embedded.runtime import EmbeddedPipeline
from headwater_pipeline.kafka.broker.topics import BY_RUN, FINDINGS, RESULTS, STAGE_INPUTS
from headwater_pipeline.kafka.stages.checkpoints import CheckpointTable
from headwater_pipeline.kafka.stages.partition import Partition, Progress
from headwater_pipeline.kafka.wire.envelope import COLUMNS, HEADER, read_envelope
from headwater_pipeline.store.rows import EVENTS_TABLE
from headwater_schemas.event import LATER_FIELDS
from headwater_schemas.normalizing import as_text
from headwater_schemas.rules import parse_rules
from tests.formats.scenario import FAILURE, NOW, RULES, Topics, events, history, publisher, work_for
from tests.formats.surface import surface
from tests.support.monitoring import Receiver
from tests.support.processes import serving

RELEASE = Path(__file__).parent / "2874b75"
KAFKA = json.loads(gzip.decompress((RELEASE / "kafka.json.gz").read_bytes()))
STREAK = "clerk/mail/failure_streak/-/-"
SENT = "SELECT service, user_id, flags, prompt_bytes, result_bytes, extra FROM events WHERE event_id = 'from-sdk'"
EXTRA = {"prompt_hash": "ab12", "prompt_bytes": "134", "response_id": "r-1", "service": "desk", "user_id": "42"}
EXTRA |= {"flags": '["refusal"]', "result_bytes": "many", "colour": "red"}
ROW = {"service": "desk", "user_id": "42", "flags": ["refusal"], "prompt_bytes": 134, "result_bytes": None}


def records(topic):
    stored = KAFKA["records"].get(topic, ())
    return [(read_envelope({HEADER: head.encode()}), base64.b64decode(value)) for head, value in stored]


@pytest.fixture
def home(tmp_path):
    with tarfile.open(RELEASE / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


def test_nothing_that_it_offered_has_gone(tmp_path, request):
    if request.config.getoption("compiled"):
        pytest.skip("compiled functions have no signatures to read")
    assert set(json.loads((RELEASE / "surface.json").read_text())) - set(surface(tmp_path)) == set()


def test_a_task_that_it_bound_and_pickled_runs_in_its_run():
    # In a process of its own, as in a queue's worker: opening it makes threads and pools carry runs.
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
    task = (RELEASE / "bound.pickle").read_bytes()
    printed = subprocess.run([sys.executable, "-c", script], input=task, capture_output=True, check=True).stdout
    position = json.loads(bytes.fromhex(printed.decode()))
    assert (position["run_id"], position["agent"], position["task_type"]) == ("run-7", "clerk", "queued")


def test_its_home_opens_and_takes_new_events(home):
    (home / "rules.json").write_text(json.dumps(RULES))
    with serving(home, "--rules", home / "rules.json") as api:
        assert api.get("/api/totals").json()["events"] == len(history()) + 2
        assert api.get("/api/sql", params={"q": SENT}).json()["rows"] == [ROW | {"extra": EXTRA}]
        assert {STREAK, "drift/1"} <= {each["key"] for each in api.get("/api/findings").json()["findings"]}
        assert [each["input"] for each in api.get("/api/rejected").json()["rejected"]] == ["junk"]
        by_user = {row["name"]: row["llm_calls"] for row in api.get("/api/costs?by=user").json()["rows"]}
        assert (by_user["42"], sum(by_user.values())) == (1, api.get("/api/totals").json()["llm_calls"])
    assert list(home.glob("clickhouse/data/headwater/cost_sums/all_*")), "the old calls are in the rollup"


def test_a_page_that_was_open_is_not_sent_again_and_is_resolved(home, store):
    async def go_on(chat):
        rules = SimpleNamespace(rules=parse_rules(RULES), since=NOW, poll=id)
        with patch("time.time", return_value=NOW + 20) as clock:
            pipeline = EmbeddedPipeline(home, store, rules, Destinations(webhook=chat.url))
            pipeline._alignment = SimpleNamespace(submit=id)
            for second in range(21, 45):
                clock.return_value = NOW + second
                if second == 30:
                    await pipeline.events(events(NOW + 30, FAILURE | {"type": "action"}))
                await pipeline._tick()
                await pipeline.notifier.deliver(NOW + second)
                await pipeline.notifier.settle()

    with Receiver() as chat:
        asyncio.run(go_on(chat))
    lines = [line for body in chat.bodies() for line in body["text"].split("\n") if "mail" in line or "drift" in line]
    assert [line.split(" after")[0] for line in lines] == ["*Resolved"]


def test_its_checkpoints_and_records_are_read():
    topics = Topics()
    for stage, entries in KAFKA["changelogs"].items():
        table = CheckpointTable({key: base64.b64decode(value) for key, value in entries.items()}, 0, None, None)
        restored = Partition.restored(stage, work_for(stage), publisher(Topics(), stage), table.load())
        restored.configure()
        assert restored.progress.next_offset == len(records(STAGE_INPUTS[stage]))
        fresh = Partition(stage, work_for(stage), publisher(topics, stage), Progress(RULES, NOW))
        fresh.configure()
        for offset, (envelope, value) in enumerate(records(STAGE_INPUTS[stage])):
            fresh.apply(offset, envelope, value)
    assert {STREAK, "drift/1"} <= {json.loads(value)["key"] for _, value in topics[FINDINGS]}


def test_its_blocks_are_stored_with_the_fields_that_were_unknown(store):
    for envelope, value in records(BY_RUN) + records(RESULTS):
        if envelope.format == COLUMNS:
            store.insert_columns(envelope.table or EVENTS_TABLE, [value])
    assert store.query("SELECT count() AS n FROM events") == [{"n": len(history()) + 1}]
    assert store.query(SENT) == [ROW | {"extra": EXTRA}]


@pytest.mark.parametrize("value", [7, "many", ["a"], {"a": 1}, 1.5])
def test_a_later_field_is_in_extra_whatever_its_kind(store, value):
    (event,) = events(NOW, {"agent": "a", "type": "llm_call", "event_id": "e"} | dict.fromkeys(LATER_FIELDS, value))
    store.insert_outputs([event])
    (row,) = store.query("SELECT extra FROM events")
    assert row["extra"] == dict.fromkeys(LATER_FIELDS, as_text(value))
