"""Run summaries written directly, and a drift processor to feed them to."""

import math
import random

from headwater_processors.drift import DriftProcessor
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding, most_severe_first
from headwater_schemas.record import Notice
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import AgentFigures, HandoffFigures, RunSummary

EPOCH = 1_790_000_000.0


class Chain:
    """A writer that hands to a checker. `runs` continues where the last call stopped."""

    def __init__(self, seed=0, noise=0.2, pace=60.0, project="p"):
        self.rng, self.noise, self.pace, self.project = random.Random(seed), noise, pace, project
        self.count = 0

    @property
    def now(self):
        return EPOCH + self.count * self.pace

    def runs(self, count, **traits):
        return [self.run(**traits) for _ in range(count)]

    def run(self, tokens=1.0, slow=1.0, checker_slow=1.0, failures=0.0, tool_errors=0.0, prompt="p1", **fields):
        began, rng = self.now, self.rng
        self.count += 1
        written, failed = round(400 * tokens * self._noise()), rng.random() < failures
        writer = self._agent(began, 300, written, slow, prompt_version=prompt, tool_calls=1)
        writer.tool_errors = int(rng.random() < tool_errors)
        writer.by_tool = {"search": (1, writer.tool_errors)}
        checker = self._agent(writer.ended_at, 200 + written, round(80 * self._noise()), checker_slow)
        checker.failed_turns = int(failed)
        summary = {
            "project": self.project,
            "run_id": f"r{self.count - 1}",
            "arrived": checker.ended_at + 5,
            "started_at": began,
            "ended_at": checker.ended_at,
            "outcome": "error" if failed else "ok",
            "wall_ms": (checker.ended_at - began) * 1000,
            "route": ["writer", "checker"],
            "agents": {"writer": writer, "checker": checker},
            "handoffs": [HandoffFigures(sender="writer", receiver="checker", payload_tokens=written)],
        }
        return RunSummary(**summary | fields)

    def notice(self, kind, agent="writer", **fields):
        event = Event(**{"ts": self.now - 1, "type": kind, "agent": agent, "project": self.project} | fields)
        return Notice(project=self.project, arrived=self.now - 1, event=event)

    def _noise(self):
        return math.exp(self.rng.gauss(0, self.noise))

    def _agent(self, began, read, written, slow, **fields):
        ms = 5 * written * slow * self._noise()
        times = {"started_at": began, "ended_at": began + ms / 1000, "latency_ms": ms, "llm_ms": ms}
        return AgentFigures(turns=1, llm_calls=1, input_tokens=read, output_tokens=written, **times, **fields)


class Detector:
    def __init__(self, rules=None):
        self.rules, self.outputs = parse_rules({"drift": rules or {}}), []
        self.processor = DriftProcessor(Placement())
        self.processor.configure(self.rules, None)

    def feed(self, items):
        for item in items:
            self.processor.process([item])
            self.tick(item.arrived + self.rules.lateness)
        return self.findings

    def tick(self, now):
        self.processor.tick(now)
        self.outputs += self.processor.drain()

    def restart(self):
        snapshot, self.processor = self.processor.snapshot(), DriftProcessor(Placement())
        self.processor.restore(snapshot)
        self.processor.configure(self.rules, None)

    @property
    def findings(self):
        return most_severe_first({each.id: each for each in self.of_type(Finding)}.values())

    def of_type(self, kind):
        return [output for output in self.outputs if isinstance(output, kind)]
