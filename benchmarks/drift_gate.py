"""How often two samples of one version fail `compare --strict`.   python -m benchmarks.drift_gate FILE...

A file holds recorded runs, one a line, as `{config, events}` with `ts` in seconds from the run's start.
"""

import gzip
import json
import random
import sys
from collections import defaultdict

from headwater_pipeline.analysis import analyze
from headwater_processors.drift.comparison import Measured, compare
from headwater_processors.drift.measures import measure
from headwater_schemas.decoding import decode_lines
from headwater_schemas.record import Record
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import RunSummary

SIZES = (20, 45, 110, 300)
TRIALS = 400
_START = 1_800_000_000


def recorded(path: str) -> list[list[Measured]]:
    """The runs of each configuration."""
    with gzip.open(path, "rt") as file:
        runs = [json.loads(line) for line in file]
    events = [
        event | {"ts": _START + 1000 * number + event["ts"], "run_id": str(number), "version": run["config"]}
        for number, run in enumerate(runs)
        for event in run["events"]
    ]
    records: list[Record] = []
    decoded = decode_lines("\n".join(map(json.dumps, events)).encode())[0]
    analyze(decoded, parse_rules({}), only=["runs"], on_record=records.append)
    summaries = [each for each in records if isinstance(each, RunSummary)]
    receivers: dict[str, list[str]] = defaultdict(list)
    for sender, receiver in sorted({(each.sender, each.receiver) for run in summaries for each in run.handoffs}):
        receivers[sender].append(receiver)
    versions = defaultdict(list)
    for run in summaries:
        versions[run.version].append(Measured(run.task_type or "", measure(run, receivers, None), run.agents))
    return list(versions.values())


def fails(runs: list[Measured], size: int, rng: random.Random) -> bool:
    """The two samples share no run."""
    drawn = rng.sample(runs, 2 * size)
    return any(each.verdict == "worse" for each in compare("a", "b", (drawn[:size], drawn[size:]), []).differences)


def main(paths: list[str]) -> None:
    rng = random.Random(0)
    for path in paths:
        versions = recorded(path)
        for size in SIZES:
            if enough := [runs for runs in versions if len(runs) >= 2 * size]:
                failed = sum(fails(rng.choice(enough), size, rng) for _ in range(TRIALS))
                print(f"{path}: {size} runs a side: {failed} of {TRIALS} fail ({failed / TRIALS:.1%})", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
