"""Seeded live traffic for the fault suite, and the judgement of what a disturbed pipeline made of it."""

import json
import random
import threading
import time

import msgspec
from confluent_kafka import Producer

from headwater_pipeline.analysis import analyze
from headwater_schemas.decoding import decode_payload
from headwater_schemas.rules import parse_rules
from tests.support.processes import wait_for

AGENTS = [f"agent-{number}" for number in range(6)]
STREAK = {"project": "counted", "agent": "*", "capability": "mail", "streak": {"failures": 3}}
HEARTBEATS = [
    {"project": "alive", "agent": agent, "capability": "work", "heartbeat": {"every": "10s"}} for agent in AGENTS
]
RULES = {"defaults": {"lateness": "3s"}, "checks": [STREAK, *HEARTBEATS]}
# As many as the API lists at once.
MAX_RUNS = 1000
POISON = [b"\xff\xfe\x00", b'{"ts": "2027-02-30", "agent": "a", "type": "step"}', b"[" * 5000, b'{"cut', b"17"]


class Traffic(threading.Thread):
    """Project `counted` gets runs, loops and failures until `settle`. Project `alive` is healthy to the end."""

    def __init__(self, settings, topic, seed):
        super().__init__(daemon=True)
        self.producer = Producer(
            settings
            | {"enable.idempotence": True, "message.timeout.ms": 0, "reconnect.backoff.max.ms": 2000, "log_level": 0}
        )
        self.topic, self.random = topic, random.Random(seed)
        self.counting, self.stopped = True, threading.Event()
        self.counted, self.poison, self.lock = [], 0, threading.Lock()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.join()
        self.producer.purge()

    def run(self):
        for agent in AGENTS:
            self.alive(agent, "start", run_id=f"stream-{agent}")
        for number in range(10**6):
            for agent in AGENTS:
                self.alive(agent, "run", capability="work")
                self.alive(agent, "tokens", run_id=f"stream-{agent}", count=10)
            with self.lock:
                if self.counting and number < MAX_RUNS:
                    self.one_round(number)
            self.producer.poll(0)
            if self.stopped.wait(0.25):
                return

    def alive(self, agent, kind, **fields):
        # Two agents have clocks that are hours wrong, one each way.
        wrong = {"agent-0": 3 * 3600, "agent-1": -3 * 3600 if kind != "run" else 0}.get(agent, 0)
        event = {"ts": time.time() + wrong, "project": "alive", "agent": agent, "type": kind, **fields}
        self.producer.produce(self.topic, json.dumps(event), key=agent)

    def one_round(self, number):
        # One agent sends nine tenths of the traffic.
        agent = AGENTS[0] if self.random.random() < 0.9 else self.random.choice(AGENTS)
        run = {"agent": agent, "run_id": f"run-{number}"}
        looping = number % 20 == 0
        events = [
            run | {"type": "run_start"},
            run | {"type": "llm_call", "model": "m", "input_tokens": number, "output_tokens": 7, "cost_usd": 0.5},
            *[run | {"type": "tool_call", "tool": "t", "args_hash": "h", "status": "error"}] * (3 * looping),
            run | {"type": "handoff", "to_agent": "closer"},
            run | {"type": "step", "agent": "closer", "status": "ok", "duration_ms": 1},
            run | {"type": "run_end", "status": "error" if looping else "ok"},
            {"agent": AGENTS[number % len(AGENTS)], "type": "failed", "capability": "mail"},
        ]
        for index, event in enumerate(events):
            with_id = {"event_id": f"{number}/{index}"} if self.random.random() < 0.5 else {}
            line = json.dumps({"ts": time.time(), "project": "counted"} | event | with_id).encode()
            self.counted.append(line)
            if self.random.random() < 0.02:
                self.poison += 1
                line += b"\n" + self.random.choice(POISON)
            for _ in range(2 if with_id and b"\n" not in line and self.random.random() < 0.1 else 1):
                self.producer.produce(self.topic, line, key=str(self.random.random()))

    def open_runs(self, count):
        """State that far outgrows one Kafka record."""
        for start in range(0, count, 500):
            names = (self.random.randbytes(48).hex() for _ in range(start, start + 500))
            runs = (
                {"ts": time.time(), "project": "bulk", "agent": "a", "type": "run_start", "run_id": n} for n in names
            )
            self.producer.produce(self.topic, "\n".join(map(json.dumps, runs)))

    def settle(self):
        with self.lock:
            self.counting = False


def verdicts(findings):
    """What must not depend on faults. Drift is left out: it compares timings, which faults do change."""
    return sorted(
        (each["key"], each["severity"], each["data"].get("count"))
        for each in findings
        if each["severity"] != "info" and not each["code"].endswith("_drift")
    )


def assert_as_if_undisturbed(cluster, traffic):
    traffic.settle()
    events, _ = decode_payload(b"\n".join(traffic.counted))
    expected = analyze(events, parse_rules({"checks": [STREAK]}), now=time.time() + 60)
    wanted = verdicts(msgspec.to_builtins(expected.findings))
    assert any("failure_streak" in key for key, _, _ in wanted) and any("retry_loop" in key for key, _, _ in wanted)

    def stored_runs():
        reply = cluster.api.get("/api/runs", params={"project": "counted", "limit": 1000}).json()
        return sorted(run["run_id"] for run in reply.get("runs", []))

    def seen():
        rejected = cluster.api.get("/api/rejected", params={"limit": 1000, "length": 0}).json().get("rejected", [])
        found = verdicts(cluster.findings(project="counted"))
        return cluster.totals(project="counted"), found, stored_runs(), len(rejected)

    whole = expected.totals, wanted, sorted({event.run_id for event in events} - {None}), traffic.poison
    try:
        wait_for(lambda: time.sleep(2) or seen() == whole, 150)
    finally:
        for got, wanted in zip(seen(), whole, strict=True):
            assert got == wanted
    assert verdicts(cluster.findings(project="alive")) == []
