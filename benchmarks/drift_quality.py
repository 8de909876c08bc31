"""How well drift is found and explained.   python -m benchmarks.drift_quality [SEEDS [FIRST_SEED [WORLD...]]]

Every kind of simulation, in every world, goes through the runs and drift processors with the default rules.
"""

import statistics
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.simulator import FAULTY, HEALTHY, Fault, Simulation, simulate
from headwater_processors.drift import DriftProcessor
from headwater_processors.processor import Placement
from headwater_processors.runs import RunsProcessor
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding, most_severe_first
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import RunSummary
from headwater_schemas.times import parse_time

WORLDS: dict[str, dict[str, Any]] = {
    "fan-out": {},
    "cycles": {"team": "revising"},
    "large": {"team": "large"},
    "heavy-tails": {"noise": "heavy"},
    "overlapping": {"pace": 3},
}
RULES = parse_rules({})


def summarize(events: list[dict[str, Any]]) -> list[RunSummary]:
    """The runs' summaries in order of their ends, each arriving just after its run ends."""
    processor = RunsProcessor(Placement())
    processor.configure(RULES, None)
    for first in range(0, len(events), 200):
        batch = [Event(**event, arrived=event["ts"]) for event in events[first : first + 200]]
        processor.process(batch)
        processor.tick(batch[-1].ts)
    processor.finish(events[-1]["ts"])
    runs = [output for output in processor.drain() if isinstance(output, RunSummary) and output.outcome != "unfinished"]
    for run in runs:
        run.arrived = run.ended_at + RULES.lateness
    return sorted((run for run in runs if run.revision == 1), key=lambda run: run.ended_at)


def detect(runs: Iterable[RunSummary]) -> list[Finding]:
    processor, findings = DriftProcessor(Placement()), {}
    processor.configure(RULES, None)
    for run in runs:
        processor.process([run])
        processor.tick(run.arrived + RULES.lateness)
        findings |= {output.id: output for output in processor.drain() if isinstance(output, Finding)}
    return most_severe_first(findings.values())


@dataclass
class Trial:
    simulation: Simulation
    findings: list[Finding]

    def delay(self, fault: Fault, finding: Finding) -> int:
        """Runs begun from the fault's first until the finding opened."""
        return bisect_right(self.simulation.run_starts, parse_time(finding.opened_at)) - fault.first_run

    def marks(self) -> Iterator[tuple[str, float]]:
        faults, findings = self.simulation.faults, self.findings
        if not faults:
            yield "healthy, noted", bool(findings)
            yield "healthy, warned", any(finding.severity != "info" for finding in findings)
            yield "false alarms per 1,000 runs", 1000 * len(findings) / len(self.simulation.run_starts)
            return
        yield "one finding a fault", len(findings) == len(faults)
        # Of two faults, the later does harm, so its finding has to lead.
        for place, fault in enumerate(reversed(faults)):
            finding = findings[place] if place < len(findings) else None
            found = finding is not None and finding.data["root"] == fault.root and self.delay(fault, finding) > 0
            yield "root", found
            yield "trigger", found and (finding.data["trigger"] or {}).get("component") == fault.trigger
            paged = finding is not None and finding.severity == "alert"
            yield ("harm paged", found and paged) if fault.harmful else ("harmless paged", paged)
            if found:
                yield "median delay", self.delay(fault, finding)


def trial(kind: str, seed: int, **world: Any) -> Trial:
    simulation = simulate(kind, seed, **world)
    return Trial(simulation, detect(summarize(simulation.events)))


def score(trials: Iterable[Trial]) -> dict[str, float]:
    marks = defaultdict(list)
    for each in trials:
        for name, value in each.marks():
            marks[name].append(value)
    return {name: (statistics.median if "delay" in name else statistics.fmean)(each) for name, each in marks.items()}


def main(count: int, first: int, worlds: list[str]) -> None:
    by_kind = defaultdict(list)
    for world in worlds:
        trials = []
        for kind in HEALTHY + FAULTY:
            for seed in range(first, first + count):
                trials.append(trial(kind, seed, **WORLDS[world]))
                trials[-1].simulation.events.clear()
                by_kind[kind].append(trials[-1])
        _show(world, trials)
    for kind, trials in by_kind.items():
        _show(kind, trials)
    _show("all", [each for trials in by_kind.values() for each in trials])


def _show(name: str, trials: list[Trial]) -> None:
    figures = [
        f"{what} {value:.3g}" if "delay" in what or "1,000" in what else f"{what} {value:.1%}"
        for what, value in score(trials).items()
    ]
    print(f"{name} ({len(trials)} streams): {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5, int(sys.argv[2]) if sys.argv[2:] else 0, sys.argv[3:] or list(WORLDS))
