"""Through real Kafka, with several partitions, the detectors of runs and streams give the verdicts of `analyze`."""

import json
import time
from pathlib import Path

import msgspec
import pytest

from benchmarks.live_streams import FAULTY, HEALTHY, Script
from headwater_pipeline.analysis import analyze
from headwater_schemas.decoding import decode_event
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import parse_time
from tests.support.cluster import Cluster, produce
from tests.support.processes import wait_for

pytestmark = pytest.mark.servers

RUN_CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "runs/cases.jsonl").read_text().splitlines()]
TIMED_CODES = {"handoff_unanswered", "run_abandoned", "approval_overdue"}
# Timers count from arrival, so they are shortened rather than shifted.
RULES = {
    "runs": {"project": "timed-*", "handoff_unanswered": "6s", "approval_overdue": "6s", "run_abandoned": "20s"},
    "live": {"project": "paced", "stall_thinking": "10s", "stall_waiting": "10s"},
}


def ending_now(events, project):
    shift = time.time() - max(parse_time(event["ts"]) for event in events)
    return [event | {"ts": parse_time(event["ts"]) + shift, "project": project} for event in events]


def analyzed(events, after):
    decoded = [decode_event(json.dumps(event).encode()) for event in events]
    return msgspec.to_builtins(analyze(decoded, parse_rules(RULES), time.time() + after).findings)


def codes(findings):
    return sorted((each["project"], each["agent"], each["code"]) for each in findings if each["severity"] != "info")


def assert_soon(seen, wanted):
    try:
        wait_for(lambda: time.sleep(0.5) or seen() == wanted)
    finally:
        assert seen() == wanted


def streams():
    """Every kind that does not need time to pass, as a burst."""
    for kind, happen in (HEALTHY | {kind: fault[2] for kind, fault in FAULTY.items() if fault[0] != "stall"}).items():
        script = Script(kind, noise=0.1).routine(4).begin().write(0 if kind in HEALTHY else 12)
        happen(script)
        events = msgspec.to_builtins([msgspec.structs.replace(each, arrived=0.0) for each in script.end().events])
        yield from ending_now([{k: v for k, v in each.items() if k != "arrived"} for each in events], "burst")


def hangs():
    for agent, kinds in {
        "mid-stream": "start tokens tokens",
        "first token": "start",
        "tool": "start tool_start",
    }.items():
        for index, kind in enumerate(kinds.split()):
            yield {
                "ts": time.time() + index / 100,
                "project": "paced",
                "agent": agent,
                "run_id": agent,
                "type": kind,
            } | ({"count": 10} if kind == "tokens" else {})


def test_failure_modes_stalls_spikes_and_thrash(kafka, tmp_path):
    with Cluster(kafka, tmp_path, RULES) as cluster:
        cluster.worker()
        cluster.serve()
        events = [*streams(), *hangs()]
        for number, case in enumerate(RUN_CASES):
            events += ending_now(case["events"], f"{'timed' if TIMED_CODES & set(case['codes']) else 'case'}-{number}")
        loop = {"agent": "a", "run_id": "open", "type": "tool_call", "tool": "t", "args_hash": "h", "status": "error"}
        events += ending_now([loop | {"ts": 2e9 + second} for second in range(3)], "never-ends")
        produce(cluster, events)
        wanted = codes(analyzed(events, after=60))
        assert {code for *_, code in wanted} >= {
            "stall",
            "spike",
            "thrash",
            *(c for case in RUN_CASES for c in case["codes"]),
        }
        assert ("never-ends", "a", "retry_loop") in wanted
        assert_soon(lambda: codes(cluster.findings()), wanted)
