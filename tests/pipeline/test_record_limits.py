"""Valid events of extreme sizes and counts, through every stage, on topics with the smallest limit."""

import json
import random
import time
from dataclasses import replace

import pytest

from headwater_pipeline.engine.topology import RUNS
from headwater_pipeline.kafka.broker.config import SMALLEST_RECORD_LIMIT
from headwater_pipeline.kafka.broker.topics import BY_PROJECT, BY_RUN, FINDINGS, REJECTED, RESULTS
from headwater_schemas.event import FIELDS_BY_TYPE
from headwater_schemas.finding import Finding
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_NAME_LENGTH
from headwater_schemas.run import AgentFigures, RunSummary, Turn
from headwater_schemas.times import iso
from tests.support import in_memory
from tests.support.twins.formats import format_for

NOW = 1_790_000_000.0
RULES = {"checks": [{"agent": "*", "capability": "work", "streak": {"failures": 1}, "delivery": {"within": "1s"}}]}
ROOM = SMALLEST_RECORD_LIMIT - 16 * 1024
BIG = MAX_EVENT_BYTES - 8000
TEXTS = [
    *("detail", "error_class", "target", "action", "id", "summary", "task", "reason", "goal", "prompt_version"),
    *("args_hash", "result_hash", "key", "evidence", "before", "after", "approver", "tool_version"),
]
HUGE = {
    **{name: lambda rng: rng.choice('x"\0🙂') * (BIG // 12) for name in TEXTS},
    "detail": lambda rng: "x" * BIG,
    "params": lambda rng: rng.choice([{"p": "x" * BIG}, {f"k{n}": n for n in range(15_000)}, {"k" * BIG: 1}]),
    "tools": lambda rng: rng.choice([["t" * BIG], [1] * (BIG // 2)]),
    "tasks": lambda rng: rng.choice([[1] * (BIG // 2), [{"id": str(n), "depends_on": ["x"]} for n in range(6000)]]),
    "constraints": lambda rng: ["c" * 100] * 2400,
    "flags": lambda rng: [f"f{n}" for n in range(20_000)],
    "unknown": lambda rng: ["\\"] * (BIG // 5),
}


class Limited(in_memory.InMemory):
    def send(self, topic, partition, value, headers, key=None):
        assert len(value) + len(headers[0][1]) < SMALLEST_RECORD_LIMIT, topic
        super().send(topic, partition, value, headers, key)


@pytest.fixture(autouse=True)
def small_topics():
    usual = dict(in_memory.TOPICS)
    in_memory.TOPICS.update({name: replace(topic, room=ROOM) for name, topic in usual.items()})
    yield
    in_memory.TOPICS.update(usual)


def extreme_run(rng, run_id):
    def name(count):
        return str(rng.randrange(count)).ljust(MAX_NAME_LENGTH, rng.choice("n\0"))

    def event(kind, names, **fields):
        named = {"agent": name(names), "tool": name(names), "to_agent": name(names), "model": name(names)}
        return {"ts": NOW, "run_id": run_id, "type": kind, "capability": "work", "status": "error"} | named | fields

    many = [event(rng.choice(["step", "tool_call", "handoff", "llm_call"]), 400) for _ in range(600)]
    kinds = [kind for kind in FIELDS_BY_TYPE if kind not in ("score", "run_end", "triage")]
    large = []
    for kind in [*kinds, *["step"] * 8]:
        field = rng.choice([each for each in (*FIELDS_BY_TYPE[kind], "detail", "flags", "unknown") if each in HUGE])
        large.append(event(kind, 400, **{field: HUGE[field](rng)}))
    rng.shuffle(events := many + large)
    return [json.dumps(each, separators=(",", ":")).encode() for each in (*events, event("run_end", 1))]


@pytest.mark.parametrize(("seed", "compact"), [(1, False), (2, True), (3, False)])
def test_no_record_passes_the_limit(seed, compact):
    payloads = extreme_run(random.Random(seed), "r")
    pipeline = Limited(RULES, NOW, compact, outlet=True).take(payloads).wait(1, 6, 6, 3600, 6)
    assert not pipeline.records[REJECTED]
    assert all(any(value for _, value in pipeline.records[topic]) for topic in (BY_RUN, BY_PROJECT, FINDINGS, RESULTS))
    if not compact:
        assert sum(len(value.splitlines()) for _, value in pipeline.records[BY_RUN]) == len(payloads)


@pytest.mark.parametrize("compact", [False, True])
def test_whatever_a_detector_puts_out_is_cut_to_fit_and_still_stored(store, compact):
    pipeline = Limited({}, NOW, compact)
    publisher = in_memory.Publisher(pipeline, in_memory.TOPICS, RUNS, 0, format_for(compact))
    times = {"started_at": NOW, "ended_at": NOW}
    run = {"project": "p", "arrived": time.time(), "outcome": "ok", "wall_ms": 1.0, **times}
    agents = {f"a{n}": AgentFigures(params={"p": "x" * 200_000}, **times) for n in range(45)}
    graph = [Turn("a" * 200, NOW, NOW) for _ in range(20_000)]
    finding = Finding(
        id="f",
        key="k",
        code="stall",
        severity="warn",
        project="p",
        opened_at=iso(NOW),
        detail="d" * 10**7,
        data={"n": 7},
    )
    summaries = [
        RunSummary(run_id="small", **run),
        RunSummary(run_id="wide", agents=agents, **run),
        RunSummary(run_id="long", graph=graph, critical_path=[19_999], **run),
    ]
    publisher.publish([*summaries, finding], 0)
    publisher.flush()
    pipeline.store_in(store)
    rows = store.query("SELECT run_id, truncated FROM runs ORDER BY run_id")
    assert [(row["run_id"], bool(row["truncated"])) for row in rows] == [
        ("long", True),
        ("small", False),
        ("wide", False),
    ]
    [(_, value)] = pipeline.records[FINDINGS]
    assert (json.loads(value)["key"], json.loads(value)["data"]) == ("k", {"n": 7})
