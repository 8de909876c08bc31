"""What the runs processor costs an event, in `orjson.loads` calls, with few and with many runs open.

python -m benchmarks.runs
"""

import random
import time
from collections.abc import Callable

import orjson

from headwater_processors.processor import Placement
from headwater_processors.runs import AnomalyProcessor, RunsProcessor
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import Event
from headwater_schemas.run import RunSummary

START = 1_800_000_000.0
AGENTS = ("planner", "researcher", "writer", "critic")
RUNS, BATCH, ROUNDS = 1000, 1000, 9


def one_run(number: int, rng: random.Random) -> list[bytes]:
    """Four agents in a row, each with a tool call, a model call and a step."""
    clock = START + number / 100
    events: list[dict[str, object]] = [{"ts": clock, "type": "run_start", "agent": AGENTS[0], "version": "v1"}]
    for agent, receiver in zip(AGENTS, (*AGENTS[1:], None), strict=True):
        span, ms = f"run-{number}/{agent}", round(5000 * rng.lognormvariate(0, 0.3))
        clock += ms / 1000 + 0.01
        done = {"ts": clock, "agent": agent, "status": "ok"}
        tokens = {"model": "m", "input_tokens": 900, "output_tokens": ms // 15, "cost_usd": ms * 1e-6}
        events += [
            done | {"type": "tool_call", "span_id": f"{span}/t", "parent_id": span, "tool": "api", "duration_ms": 250},
            done | {"type": "llm_call", "span_id": f"{span}/m", "parent_id": span, "duration_ms": ms - 250} | tokens,
            done | {"type": "step", "span_id": span, "duration_ms": ms, "model": "m", "prompt_version": "p1"},
            done
            | ({"type": "handoff", "to_agent": receiver, "payload_tokens": 300} if receiver else {"type": "run_end"}),
        ]
    labels = {"project": "bench", "run_id": f"run-{number}", "task_type": "question"}
    return [orjson.dumps(labels | event) for event in events]


def cpu(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(lines: list[bytes], open_runs: int) -> tuple[float, float]:
    """The best round of the runs processor, and of anomalies and totals, each over the best round of parsing."""
    runs, anomalies = RunsProcessor(Placement()), AnomalyProcessor(Placement())
    runs.process([Event(ts=START, arrived=START, agent="a", type="step", run_id=str(n)) for n in range(open_runs)])
    runs.tick(START + 6)
    runs.drain()
    events = [decode_event(line) for line in lines]
    summaries: list[RunSummary] = []

    def parse() -> None:
        for line in lines:
            orjson.loads(line)

    def assemble() -> None:
        for start in range(0, len(events), BATCH):
            runs.process(events[start : start + BATCH])
        runs.tick(events[0].arrived + 6)
        summaries[:] = [output for output in runs.drain() if isinstance(output, RunSummary)]

    times = []
    for turn in range(1, ROUNDS + 1):
        for event in events:
            event.arrived, event.project = START + 10 * turn, f"bench-{turn}"
        times.append((cpu(parse), cpu(assemble), cpu(lambda: anomalies.process(summaries))))
        assert len(summaries) == RUNS
    parsing, assembling, comparing = map(min, zip(*times, strict=True))
    return assembling / parsing, comparing / parsing


def main() -> None:
    rng = random.Random(0)
    lines = [line for number in range(RUNS) for line in one_run(number, rng)]
    for open_runs in (10_000, 100_000):
        assembling, comparing = measure(lines, open_runs)
        print(f"{open_runs:>7,} open runs: runs {assembling:.1f}, anomalies and totals {comparing:.1f}")


if __name__ == "__main__":
    main()
