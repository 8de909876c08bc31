"""Simulated teams of agents with planted faults, as event dicts, with the truth.

    simulation = simulate("terse_prompt", seed=1, runs=400)
    simulation.events            # in order of `ts`, about 20 a run
    simulation.faults[0].root    # what a detector should name

    python -m benchmarks.simulator KIND SEED [RUNS] > events.jsonl

What one agent writes, the next one reads, so a fault's effects travel downstream and fade.
"""

import json
import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
# Each agent's options, as a weight and whom it then hands to. The last option always leads on towards the end.
Team = dict[str, list[tuple[float, str]]]

START = 1_790_000_000.0
HEALTHY = ("steady", "benign_release", "benign_canary", "task_mix", "daily_load", "hiccups")
FAULTY = (
    "terse_prompt", "verbose_model", "slow_provider", "failing_tool", "cut_handoff", "reroute", "creep", "decoy",
    "bad_canary", "two_incidents",
)  # fmt: skip
HARMFUL = ("terse_prompt", "failing_tool", "cut_handoff", "decoy", "bad_canary")
RELEASED = ("terse_prompt", "verbose_model", "bad_canary")

TEAMS: dict[str, Team] = {
    "support": {
        "triage": [(1, "orders policy")],
        "orders": [(1, "resolver")],
        "policy": [(1, "resolver")],
        "resolver": [(0.25, "supervisor"), (0.75, "mailer")],
        "supervisor": [(1, "mailer")],
        "mailer": [],
    },
    "revising": {
        "scoper": [(1, "coder")],
        "coder": [(1, "tester")],
        "tester": [(1, "reviewer")],
        "reviewer": [(0.25, "coder"), (0.75, "merger")],
        "merger": [],
    },
    "large": {
        "gateway": [(1, "planner")],
        "planner": [(1, "web papers filings")],
        "web": [(0.3, "translator"), (0.7, "extractor")],
        "translator": [(1, "extractor")],
        "extractor": [(1, "synthesis")],
        "papers": [(1, "citations")],
        "citations": [(1, "synthesis")],
        "filings": [(0.25, "forensics"), (0.75, "tables")],
        "forensics": [(1, "tables")],
        "tables": [(1, "synthesis")],
        "synthesis": [(1, "author")],
        "author": [(1, "editor")],
        "editor": [(0.2, "author"), (0.8, "publisher")],
        "publisher": [],
    },
}
NOISES: dict[str, Callable[[random.Random], float]] = {
    "lognormal": lambda rng: math.exp(rng.gauss(0, 0.3)),
    # Student's t with three degrees of freedom in the exponent: one value in a hundred is off by over four times.
    "heavy": lambda rng: math.exp(max(-5, min(5, rng.gauss(0, 0.25) / math.sqrt(rng.gammavariate(1.5, 2 / 3))))),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    agent: str
    first_run: int
    # Whom a cut handoff goes to.
    receiver: str | None = None

    @property
    def root(self) -> str:
        return f"{self.agent}->{self.receiver}" if self.receiver else self.agent

    @property
    def trigger(self) -> str | None:
        return self.agent if self.kind in RELEASED else None

    @property
    def harmful(self) -> bool:
        return self.kind in HARMFUL


@dataclass
class Simulation:
    events: list[Json]
    # Empty for a healthy kind.
    faults: list[Fault]
    run_starts: list[float]


def simulate(
    kind: str = "steady",
    seed: int = 0,
    runs: int = 400,
    *,
    team: str = "support",
    noise: str = "lognormal",
    project: str = "sim",
    start: float = START,
    pace: float = 90,
) -> Simulation:
    """`pace` is the mean number of seconds between runs. A fault begins a little after half of them."""
    if kind not in HEALTHY + FAULTY:
        raise ValueError(f"{kind!r} is not one of {', '.join(HEALTHY + FAULTY)}")
    rng = random.Random(f"{kind} {team} {noise} {seed}")
    plan = _plan(kind, TEAMS[team], runs, rng)
    system = _System(TEAMS[team], NOISES[noise], rng, project)
    events: list[Json] = []
    starts = []
    for number in range(runs):
        start += rng.expovariate(1 / pace)
        starts.append(start)
        events += system.run(number, start, [fault for fault in plan if number >= fault.first_run])
    events.sort(key=lambda event: event["ts"])
    return Simulation(events, plan if kind in FAULTY else [], starts)


def _plan(kind: str, team: Team, runs: int, rng: random.Random) -> list[Fault]:
    main_roads = {name for options in team.values() for _, names in options[-1:] for name in names.split()}
    busy = [name for place, name in enumerate(team) if team[name] and (not place or name in main_roads)]

    def fault(kind: str, agent: str, share: float) -> Fault:
        receiver = team[agent][-1][1].split()[0] if kind == "cut_handoff" else None
        first_run = 0 if kind == "daily_load" else int(runs * (share + rng.random() * 0.08))
        return Fault(kind, agent, first_run, receiver)

    if kind == "two_incidents":
        first, second = rng.sample(busy, 2)
        harmless, harmful = rng.choice(("verbose_model", "slow_provider")), rng.choice(HARMFUL[:3])
        return [fault(harmless, first, 0.35), fault(harmful, second, 0.55)]
    routers = [name for name, options in team.items() if len(options) > 1]
    return [fault(kind, rng.choice(routers if kind == "reroute" else busy), 0.5)]


@dataclass
class _Run:
    number: int
    labels: Json
    faults: list[Fault]
    scale: float
    events: list[Json] = field(default_factory=list)
    # What waits for each agent: when it came, its tokens, and those over the sender's usual.
    inbox: dict[str, list[tuple[float, int, float]]] = field(default_factory=dict)
    visits: dict[str, int] = field(default_factory=dict)
    failed: bool = False

    def fault(self, *kinds: str, at: str | None = None) -> Fault | None:
        return next((each for each in self.faults if each.kind in kinds and at in (None, each.agent)), None)

    def emit(self, kind: str, agent: str, ts: float, **fields: object) -> None:
        event_id = f"{self.labels['run_id']}.{len(self.events)}"
        self.events.append(
            {"ts": round(ts, 3), "type": kind, "agent": agent, "event_id": event_id} | self.labels | fields
        )


class _System:
    def __init__(self, team: Team, noise: Callable[[random.Random], float], rng: random.Random, project: str) -> None:
        self.team, self.noise, self.rng, self.project = team, noise, rng, project
        self.first, *_, self.last = team
        self.usual_tokens = {name: rng.randint(120, 900) for name in team}
        self.ms_per_token = {name: rng.uniform(6, 30) for name in team}

    def run(self, number: int, began: float, faults: list[Fault]) -> list[Json]:
        rng = self.rng
        faults = [each for each in faults if not each.kind.endswith("canary") or rng.random() < 0.25]
        kinds = [each.kind for each in faults]
        big = rng.random() < (0.6 if "task_mix" in kinds else 0.1)
        version = 1 + sum(kind in (*RELEASED, "decoy", "benign_release", "benign_canary") for kind in kinds)
        labels = {"project": self.project, "run_id": f"r{number}", "task_type": "audit" if big else "ticket"}
        run = _Run(number, labels, faults, scale=2.5 if big else 1.0)
        run.emit("run_start", self.first, began, version=f"v{version}")
        run.inbox[self.first] = [(began, 150, 1.0)]
        while run.inbox:
            name = next(name for name in self.team if name in run.inbox)
            self._hand_on(run, name, *self._turn(run, name))
        ended = max(event["ts"] for event in run.events) + 0.005
        status = "error" if run.failed else "ok"
        run.emit("run_end", self.first, ended, status=status, duration_ms=round((ended - began) * 1000))
        return run.events

    def _turn(self, run: _Run, name: str) -> tuple[float, int]:
        rng, received = self.rng, run.inbox.pop(name)
        run.visits[name] = run.visits.get(name, 0) + 1
        began = max(at for at, _, _ in received)
        carried = math.sqrt(sum(ratio for _, _, ratio in received) / len(received))
        read = 500 + sum(tokens for _, tokens, _ in received)
        usual = self.usual_tokens[name] * run.scale
        written = max(1, round(usual * carried * self._verbosity(run, name) * self.noise(rng)))
        tool_ms = 180 * self.noise(rng)
        llm_ms = (250 + written * self.ms_per_token[name]) * self._slowness(run, name, began) * self.noise(rng)
        ended = began + (tool_ms + llm_ms) / 1000
        tool_ok = rng.random() > (0.4 if run.fault("failing_tool", at=name) else 0.02)
        harmed = 0.5 if run.fault("bad_canary") else 0.3 if run.fault(*HARMFUL) else 0.04
        turn_ok = rng.random() > (harmed if name == self.last else 0.003)
        run.failed |= not turn_ok
        edited = run.fault("terse_prompt", "bad_canary", "benign_release", "benign_canary", at=name)
        prompt = "b" if edited or (name == self.last and run.fault("decoy")) else "a"
        model = "sim-large" if run.fault("verbose_model", at=name) else "sim-small"
        span = f"{name}.{run.visits[name]}"
        tool = {"tool": f"{name}_lookup", "duration_ms": round(tool_ms), "status": "ok" if tool_ok else "error"}
        run.emit("tool_call", name, began + tool_ms / 1000, span_id=f"{span}.t", parent_id=span, **tool)
        call = {"input_tokens": read, "output_tokens": written, "cost_usd": round((read + 5 * written) / 2e6, 7)}
        call |= {"model": model, "duration_ms": round(llm_ms), "status": "ok"}
        run.emit("llm_call", name, ended, span_id=f"{span}.m", parent_id=span, **call)
        turn = {"model": model, "prompt_version": prompt, "status": "ok" if turn_ok else "error"}
        run.emit("step", name, ended + 0.001, span_id=span, duration_ms=round(tool_ms + llm_ms + 1), **turn)
        return ended + 0.002, written

    def _hand_on(self, run: _Run, name: str, at: float, written: int) -> None:
        options = self.team[name]
        if not options:
            return
        weights = [weight for weight, _ in options][:: -1 if run.fault("reroute", at=name) else 1]
        chosen = options[-1] if run.visits[name] > 3 else self.rng.choices(options, weights)[0]
        for receiver in chosen[1].split():
            cut = run.fault("cut_handoff", at=name)
            kept = self.rng.uniform(0.75, 1.0) * (0.4 if cut and cut.receiver == receiver else 1)
            payload = math.ceil(written * kept)
            run.emit("handoff", name, at, to_agent=receiver, payload_tokens=payload)
            ratio = payload / (0.875 * self.usual_tokens[name] * run.scale)
            run.inbox.setdefault(receiver, []).append((at + 0.003, payload, ratio))

    def _verbosity(self, run: _Run, name: str) -> float:
        if creep := run.fault("creep", at=name):
            return float(1.006 ** min(300, run.number - creep.first_run))
        if run.fault("terse_prompt", "decoy", "bad_canary", at=name):
            return 0.5
        return 2.0 if run.fault("verbose_model", at=name) else 1.0

    def _slowness(self, run: _Run, name: str, at: float) -> float:
        if run.fault("daily_load"):
            return 1 + 0.13 * math.sin(2 * math.pi * at / 86400)
        if run.fault("hiccups") and run.number % 50 < 3:
            return 10.0
        return 1.7 if run.fault("slow_provider", at=name) else 1.0


if __name__ == "__main__":
    simulation = simulate(sys.argv[1], *map(int, sys.argv[2:]))
    sys.stdout.writelines(json.dumps(event) + "\n" for event in simulation.events)
    print(*simulation.faults, file=sys.stderr)
