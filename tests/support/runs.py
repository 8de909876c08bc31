"""Scripted runs, and a driver for the runs processor."""

from msgspec.structs import replace

from headwater_processors.processor import Placement
from headwater_processors.runs import RunsProcessor
from headwater_schemas.event import Event, PlanTask
from headwater_schemas.finding import Finding
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import RunSummary

START = 1_800_000_000.0


def event(type, agent="a", at=None, **fields):
    """`at` is seconds from START. Without it, `script` puts the event a second after the one before."""
    return Event(ts=-1.0 if at is None else START + at, agent=agent, type=type, **{"run_id": "r"} | fields)


def script(*events):
    """Events that arrive at their own times."""
    clock, timed = START - 1, []
    for each in events:
        clock = clock + 1 if each.ts < 0 else each.ts
        timed.append(replace(each, ts=clock, arrived=clock))
    return timed


def call(tool="t", args="x", status="ok", **fields):
    return event("tool_call", tool=tool, args_hash=args, status=status, **fields)


def fail(tool="t", args="x", **fields):
    return call(tool, args, "error", **fields)


def step(agent="a", **fields):
    return event("step", agent, **fields)


def turn(agent, began, ended, **fields):
    return event("step", agent, at=ended, duration_ms=(ended - began) * 1000, **fields)


def hand(sender, receiver, payload=None, **fields):
    return event("handoff", sender, to_agent=receiver, payload_hash=payload, **fields)


def plan(**tasks):
    return event("plan", tasks=[PlanTask(name, tuple(needs)) for name, needs in tasks.items()])


def approval(decision, id=None, tool=None, **fields):
    return event("approval", decision=decision, id=id, tool=tool, **fields)


def end(status="ok", **fields):
    return event("run_end", status=status, **fields)


class Driver:
    """Ticks before each arrival, as `analyze` does. With `restart`, every call goes to a restored copy."""

    def __init__(self, kind=RunsProcessor, restart=False, **thresholds):
        self.kind, self.restart, self.rules = kind, restart, parse_rules({"runs": thresholds})
        self.processor, self.outputs, self.clock = kind(Placement()), [], 0.0
        self.processor.configure(self.rules, None)

    def send(self, items):
        for item in sorted(items, key=lambda item: item.arrived):
            if item.arrived - 1e-6 > self.clock:
                self.until(item.arrived - 1e-6)
            self.processor.process([item])
        self._collect()
        return self

    def until(self, now):
        self.clock = now
        self.processor.tick(now)
        self._collect()
        return self

    def wait(self, seconds):
        return self.until(self.clock + seconds)

    def finish(self):
        self.processor.finish(self.clock)
        self._collect()
        return self

    def _collect(self):
        self.outputs += self.processor.drain()
        if self.restart:
            snapshot, self.processor = self.processor.snapshot(), self.kind(Placement())
            self.processor.restore(snapshot)
            self.processor.configure(self.rules, None)

    def of(self, kind):
        return [output for output in self.outputs if isinstance(output, kind)]

    @property
    def findings(self):
        return list({finding.id: finding for finding in self.of(Finding)}.values())

    @property
    def codes(self):
        return sorted(finding.code for finding in self.findings)

    @property
    def open_codes(self):
        return sorted(finding.code for finding in self.findings if not finding.resolved_at)

    @property
    def summaries(self):
        return self.of(RunSummary)


def play(*events, wait=10, **thresholds):
    return Driver(**thresholds).send(script(*events)).wait(wait)


def random_run(rng, run_id="r", length=30):
    """Few names and short gaps, so that every failure mode turns up."""

    def pick(*values):
        return rng.choice(values)

    def agent():
        return pick("a", "b", "c")

    makers = (
        lambda: call(pick("t", "u"), pick("x", "x", None), pick("ok", "error"), result_hash=pick("p", "p", None)),
        lambda: call("pay", None, impact="high", permission=pick(None, "allowed")),
        lambda: step(agent(), task=pick(None, "one", "two"), alignment=pick(0.1, 0.1, 0.9), duration_ms=pick(1, 900)),
        lambda: event("llm_call", agent(), cost_usd=0.25, input_tokens=10, output_tokens=5, duration_ms=300.0),
        lambda: hand(*pick("ab", "ba", "ab", "ba", "ac"), "same", payload_tokens=7),
        lambda: plan(**pick({"one": []}, {"one": [], "two": ["one"]})),
        lambda: event("goal", goal="g", budget_usd=pick(None, 0.5, 2.0), success_criteria=pick(None, ["c"])),
        lambda: event("memory", op=pick("read", "write", "delete"), key="k", revision=pick(1, 2), relevant=True),
        lambda: event("verification", result=pick("pass", "fail")),
        lambda: event("recovery", strategy=pick("retry", "escalate")),
        lambda: approval(pick("requested", "granted", "denied"), pick("1", "2"), "pay"),
    )
    weights = [rng.random() ** 3 for _ in makers]
    made = [make() for make in rng.choices(makers, weights, k=length)] + pick([end()], [end()], [end("error")], [])
    clock, timed = START, []
    for each in made:
        clock += pick(0.01, 0.1, 0.5, 1, 3) if rng.random() < 0.97 else 400
        timed.append(replace(each, ts=clock, arrived=clock, run_id=run_id))
    return timed
