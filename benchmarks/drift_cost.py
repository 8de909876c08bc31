"""The drift detector's memory and time as runs go by.   python -m benchmarks.drift_cost [RUNS]

Exits 1 if it holds a tenth more memory after all the runs than after the first tenth of them.
"""

import gc
import random
import sys
import time

import msgspec
import orjson

from benchmarks.drift_quality import RULES, summarize
from benchmarks.simulator import START, simulate
from headwater_processors.drift import DriftProcessor
from headwater_processors.processor import Placement
from headwater_schemas.finding import Finding
from headwater_schemas.run import RunSummary

_BATCH = 100


def reachable_bytes(root: object) -> int:
    """Of the data, not of classes, modules or functions."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not callable(item):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += msgspec.structs.astuple(item) if isinstance(item, msgspec.Struct) else gc.get_referents(item)
    return total


def main(total: int) -> int:
    events = simulate("steady", runs=2000).events
    pool = [msgspec.msgpack.encode(run) for run in summarize(events)]
    lines = [orjson.dumps(event) for event in events[:2000]]
    events_a_run = len(events) / len(pool)
    events.clear()
    processor, rng, decoder = DriftProcessor(Placement()), random.Random(0), msgspec.msgpack.Decoder(RunSummary)
    processor.configure(RULES, None)
    spent = loading = 0.0
    findings, held = set(), []
    for done in range(_BATCH, total + 1, _BATCH):
        runs = [decoder.decode(rng.choice(pool)) for _ in range(_BATCH)]
        for number, run in enumerate(runs, done):
            run.run_id, run.started_at = f"r{number}", START + 60 * number
            run.arrived = run.ended_at = run.started_at + 30
        began = time.process_time()
        processor.process(runs)
        processor.tick(runs[-1].arrived + RULES.lateness)
        outputs = processor.drain()
        between = time.process_time()
        for line in lines:
            orjson.loads(line)
        spent, loading = spent + between - began, loading + (time.process_time() - between) / len(lines)
        findings |= {output.id for output in outputs if isinstance(output, Finding)}
        if done in (total // 10, total):
            held.append(reachable_bytes(processor))
            print(
                f"{done:>9,} runs: {held[-1] / 1024:,.0f} KiB, checkpoint {len(processor.snapshot()) / 1024:,.0f} KiB"
            )
    loads = spent / total / events_a_run / (loading / (total / _BATCH))
    print(f"{spent / total * 1e6:.0f} CPU µs a run, or {loads:.1f} orjson.loads an event")
    print(f"{len(findings)} findings on these healthy runs: {1000 * len(findings) / total:.3f} per 1,000")
    return int(held[-1] > 1.1 * held[0])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) // 1000 * 1000 if sys.argv[1:] else 100_000))
