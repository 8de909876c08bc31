"""Precision and recall of stall, spike and thrash on simulated streams, and their cost on other events.

python -m benchmarks.live_quality [--seeds 10] [--first-seed 0]
"""

import argparse
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from math import exp, log

import msgspec
import orjson

from benchmarks.live_streams import EPOCH, FAULTY, HEALTHY, Script, delayed, detect, episodes
from headwater_processors.live import LiveProcessor, StallProcessor
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import parse_time

STYLES = ("counts", "totals", "samples", "clumps")
TARGET = 0.97


@dataclass
class Score:
    faults: int = 0
    hours: float = 0.0
    missed: Counter[str] = field(default_factory=Counter)
    false: Counter[str] = field(default_factory=Counter)

    @property
    def recall(self) -> float:
        return 1 - self.missed.total() / self.faults

    @property
    def precision(self) -> float:
        found = self.faults - self.missed.total()
        return found / max(1, found + self.false.total())


def score(seeds: range, style: str, disorder: float = 0.0) -> Score:
    """One agent for each kind and seed, at 5 to 400 tokens a second with 0.1 to 2 s between chunks."""
    result = Score()
    for seed in seeds:
        for kind in (*HEALTHY, *FAULTY):
            rng = random.Random(f"{kind}/{style}/{seed}")
            rate, gap = exp(rng.uniform(log(5), log(400))), exp(rng.uniform(log(0.1), log(2)))
            script = Script(kind, rate, gap, style, noise=0.15, rng=rng).routine(6).begin()
            code, within, happen = FAULTY[kind] if kind in FAULTY else (None, 0.0, HEALTHY[kind])
            began = script.write(12).now if code else script.now
            happen(script)
            ended = script.now
            script.end().routine(2)
            events = delayed(script.events, disorder, seed)
            # A disorderly agent's events wait out the lateness before they are judged.
            due = began + within + (disorder and disorder + parse_rules({}).lateness)
            found = [(each.code, parse_time(each.opened_at)) for each in episodes(detect(events, live=disorder > 0))]
            true = [at for each, at in found if each == code and began <= at <= max(ended, due)]
            result.faults += code is not None
            result.missed[kind] += code is not None and not any(at <= due for at in true)
            result.false[kind] += len(found) - bool(true)
            result.hours += (events[-1].ts - EPOCH) / 3600
    return result


def cost_of_other_events(agents: int) -> dict[str, float]:
    """Each processor's CPU time for an `llm_call`, in `orjson.loads` of it, while another run streams."""
    fields = {"model": "gpt-4o", "input_tokens": 1200, "output_tokens": 300, "duration_ms": 900.0, "status": "ok"}
    events = [
        Event(ts=EPOCH, agent=f"agent-{n % agents}", type="llm_call", run_id=f"run-{n // 25}", event_id=f"{n:032x}")
        for n in range(100_000)
    ]
    events = [msgspec.structs.replace(event, arrived=EPOCH, **fields) for event in events]
    lines = [msgspec.json.encode(event) for event in events]
    began = time.process_time()
    for line in lines:
        orjson.loads(line)
    floor, costs = time.process_time() - began, {}
    for kind in (LiveProcessor, StallProcessor):
        processor = kind(Placement())
        processor.configure(parse_rules({}), EPOCH)
        processor.process([*Script().say("start").events, *events[:agents]])
        began = time.process_time()
        processor.process(events)
        costs[kind.__name__] = round((time.process_time() - began) / floor, 2)
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds, passed = range(args.first_seed, args.first_seed + args.seeds), True
    for style, disorder in [*((style, 0.0) for style in STYLES), ("counts", 3.0)]:
        result = score(seeds, style, disorder)
        passed &= min(result.precision, result.recall) >= TARGET
        print(
            f"{style}, up to {disorder:g} s late: precision {result.precision:.1%}, recall {result.recall:.1%} "
            f"of {result.faults} faults, {result.false.total() / result.hours:.2f} false an agent-hour; "
            f"false {dict(+result.false)}, missed {dict(+result.missed)}"
        )
    for agents in (10, 10_000):
        print(f"cost in orjson.loads with {agents:,} agents: {cost_of_other_events(agents)}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
