"""Simulated token streams, healthy and faulty, and the ways in which they reach the live detectors."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from headwater_processors.live import LiveProcessor, StallProcessor
from headwater_processors.processor import Output, Placement
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.rules import parse_rules

EPOCH = 1_800_000_000.0


@dataclass
class Script:
    """Writes one agent's events. `style` is how output is reported: counts, totals, samples or clumps."""

    agent: str = "writer"
    rate: float = 50.0
    gap: float = 0.25
    style: str = "counts"
    noise: float = 0.0
    run_id: str | None = "r1"
    now: float = EPOCH
    events: list[Event] = field(default_factory=list)
    rng: random.Random = field(default_factory=lambda: random.Random(0))
    made: float = 0.0

    def say(self, kind: Any, **fields: Any) -> "Script":
        fields = {"agent": self.agent, "run_id": self.run_id} | fields
        self.events.append(Event(ts=round(self.now, 3), arrived=round(self.now, 3), type=kind, **fields))
        return self

    def wait(self, seconds: float) -> "Script":
        self.now += seconds
        return self

    def write(self, seconds: float, speed: float = 1.0, to_speed: float | None = None) -> "Script":
        """Produce at `speed` times the usual rate, changing evenly to `to_speed`."""
        elapsed = 0.0
        while elapsed < seconds - 1e-9:
            step = self.gap * self.rng.uniform(1 - 2 * self.noise, 1 + 2 * self.noise)
            elapsed += step
            current = speed + ((to_speed or speed) - speed) * min(1.0, elapsed / seconds)
            self.wait(step).put(self.rate * current * step * self.rng.lognormvariate(0, self.noise), step)
        return self

    def put(self, tokens: float, seconds: float) -> "Script":
        count = int(self.made + tokens) - int(self.made)
        self.made += tokens
        if self.style == "samples":
            return self.say("sample", tokens_rate=tokens / seconds)
        if self.style == "totals":
            return self.say("tokens", total=int(self.made))
        if self.style == "clumps" and count >= 4:
            for _ in range(3):
                self.say("tokens", count=count // 4).wait(0.002)
            count -= 3 * (count // 4)
        return self.say("tokens", count=count)

    def tool(self, seconds: float, name: str = "search") -> "Script":
        return self.say("tool_start", tool=name).wait(seconds).say("tool_end", tool=name)

    def begin(self) -> "Script":
        self.run_id = self.run_id and f"{self.agent}#{len(self.events)}"
        return self.wait(self.rng.uniform(1, 5)).say("start").wait(self.rng.uniform(0.3, 3))

    def end(self) -> "Script":
        return self.wait(0.01).say("finish")

    def routine(self, requests: int) -> "Script":
        for _ in range(requests):
            self.begin().write(self.rng.uniform(6, 20)).end()
        return self


def _overlapping(script: Script) -> None:
    began = script.now
    for _ in range(6):
        script.now = began
        script.routine(2)


def _flapping(script: Script) -> None:
    for state in ("hallucinating", "active") * 4:
        script.say("sample", state=state).wait(0.5)


# Each happens within a request that has just started.
HEALTHY: dict[str, Callable[[Script], object]] = {
    "long answer": lambda script: script.write(240),
    "faster request": lambda script: script.write(20, 1.8),
    "slow start": lambda script: script.write(6, 0.4).write(20),
    "reasoning dump": lambda script: script.wait(20).put(20 * script.rate, 20).write(15),
    "backlog": lambda script: script.write(10).write(4, 0).write(2, 3).write(10),
    "nested tools": lambda script: script.say("tool_start", tool="plan").tool(200).wait(200).say("tool_end").write(8),
    "approval": lambda script: (
        script.say("approval", id="a", decision="requested").tool(900).say("approval", id="a", decision="granted")
    ),
    "requests at once": lambda script: _overlapping(script.end()),
}
# The code, the seconds within which it is due, and what follows 12 ordinary seconds.
FAULTY: dict[str, tuple[str, float, Callable[[Script], object]]] = {
    "hang": ("stall", 11, lambda script: script.wait(45)),
    "trickle": ("stall", 15, lambda script: script.write(45, 0.02)),
    "hung tool": ("stall", 301, lambda script: script.tool(700)),
    "jump": ("spike", 12, lambda script: script.write(25, 2.8)),
    "runaway": ("spike", 6, lambda script: script.write(25, 5)),
    "climb": ("spike", 50, lambda script: script.write(60, 1, 4)),
    "flapping": ("thrash", 2, _flapping),
}


def in_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=attrgetter("arrived"))


def delayed(events: Iterable[Event], most: float, seed: int = 0) -> list[Event]:
    """Each event takes its own time to arrive, as through different partitions."""
    rng = random.Random(seed)
    return in_order(replace(event, arrived=event.ts + rng.uniform(0, most)) for event in events)


def as_burst(events: Iterable[Event], at: float, seed: int = 0) -> list[Event]:
    """Everything arrives within half a second, in any order."""
    rng = random.Random(seed)
    return in_order(replace(event, arrived=at + rng.uniform(0, 0.5)) for event in events)


def detect(
    events: Iterable[Event],
    *,
    after: float = 100,
    live: bool = False,
    rules: dict[str, Any] | None = None,
    restart_every: int = 0,
) -> list[Output]:
    """Drive both processors as a stage does, up to `after` seconds past the last arrival."""
    parsed, since = parse_rules(rules or {}), EPOCH if live else None
    ordered = in_order(events)
    outputs: list[Output] = []
    for kind in (LiveProcessor, StallProcessor):
        processor = kind(Placement())
        clock = last = ordered[0].arrived
        processor.configure(parsed, since)
        for index, event in enumerate([*ordered, None], 1):
            until = event.arrived if event else ordered[-1].arrived + after
            while clock + 0.25 <= until:
                # Tick as a stage does near events, and take longer strides between them.
                clock += max(0.25, min(clock - last, until - clock) // 8)
                processor.tick(clock)
            if event:
                processor.process([event])
                last = event.arrived
            outputs += processor.drain()
            if restart_every and index % restart_every == 0:
                snapshot, processor = processor.snapshot(), kind(Placement())
                processor.restore(snapshot)
                processor.configure(parsed, since)
        processor.finish(clock)
        outputs += processor.drain()
    return outputs


def episodes(outputs: Iterable[Output]) -> list[Finding]:
    """The last revision of each finding."""
    return list({output.id: output for output in outputs if isinstance(output, Finding)}.values())
