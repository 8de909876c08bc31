"""What takes the runs of a whole project: `run_anomaly`, and the hourly totals behind the rates."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook
from headwater_processors.processor import Output, Placement
from headwater_processors.runs.baseline import Baseline
from headwater_processors.runs.evictions import Evictions
from headwater_processors.runs.labels import finding_labels
from headwater_processors.runs.state import remember
from headwater_processors.runs.totals import HourlyTotals
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.finding import finding_key
from headwater_schemas.record import Notice
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.run import AgentFigures, RunSummary

FORMAT = 1
MAX_BASELINES = 2000
_BASELINES_CAP = "anomaly_baselines"
# When many runs are unusual, that is drift, and a few examples say all there is to say.
MOST_FINDINGS, IN_RUNS = 3, 50

_WORDS = {"turns": "turns", "tokens": "tokens", "latency_ms": "ms", "tool_calls": "tool calls"}


class _State(Struct):
    baselines: dict[str, Baseline] = field(default_factory=dict)
    dropped_baselines: Evictions = field(default_factory=Evictions)
    totals: HourlyTotals = field(default_factory=HourlyTotals)
    book: FindingBook = field(default_factory=FindingBook)
    lingering: Deadlines = field(default_factory=Deadlines)
    owners: dict[str, tuple[str, str]] = field(default_factory=dict)


class AnomalyProcessor:
    """Summaries in; `run_anomaly` findings and `RunTotals` out."""

    def __init__(self, placement: Placement) -> None:
        self._state = _State()
        self._outputs: list[Output] = []
        self.configure(parse_rules({}), None)

    def configure(self, rules: Rules, since: float | None) -> None:
        self._thresholds = rules.runs.resolve

    def process(self, items: Sequence[RunSummary | Notice]) -> None:
        totals = self._state.totals
        for run in items:
            if not isinstance(run, RunSummary) or run.block:
                continue
            if run.supersedes and run.supersedes.outcome != "unfinished":
                totals.add(run.supersedes, run.arrived, -1)
            if run.outcome != "unfinished":
                totals.add(run, run.arrived, 1)
            if run.revision == 1 and run.outcome in ("ok", "error"):
                self._compare(run)

    def tick(self, now: float) -> None:
        state = self._state
        if now >= state.totals.flush_at:
            self._outputs += state.totals.flush()
        if state.lingering.any_due(now):
            for at, name in state.lingering.pop_due(now):
                state.book.resolve(*state.owners.pop(name), at, "The run is over.")
        if state.dropped_baselines.any_due(now):
            state.dropped_baselines.resolve_due(state.book, _BASELINES_CAP, now)

    def finish(self, now: float) -> None:
        self._outputs += self._state.totals.flush()

    def drain(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        if self._state.book.outbox:
            outputs += self._state.book.drain()
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, _State)
        self._state.totals.relink()

    def _compare(self, run: RunSummary) -> None:
        state, rules = self._state, self._thresholds(run.project, run.agent)
        name = f"{run.project}\0{run.task_type or ''}"
        baseline = state.baselines.get(name)
        if baseline is None:
            baseline = Baseline()
            if len(state.baselines) >= MAX_BASELINES:
                state.dropped_baselines.note(state.book, run.project, _BASELINES_CAP, MAX_BASELINES, run.arrived)
        remember(state.baselines, name, baseline, MAX_BASELINES)
        unusual = baseline.observe(run, rules.anomaly_deviations)
        if not unusual:
            return
        baseline.flagged = [number for number in baseline.flagged if number > baseline.runs - IN_RUNS]
        if len(baseline.flagged) >= MOST_FINDINGS:
            return
        baseline.flagged.append(baseline.runs)
        key, metric = finding_key("run", run.run_id, "run_anomaly"), unusual[0]["metric"]
        state.book.report(
            run.project,
            key,
            code="run_anomaly",
            severity="info",
            at=run.arrived,
            detail=f"An unusual {run.task_type + ' ' if run.task_type else ''}run: {'; '.join(map(_say, unusual))}.",
            data={"task_type": run.task_type, "signals": unusual, "baseline_runs": baseline.runs - 1}
            | finding_labels(run),
            agent=max(run.agents, key=lambda agent: _share(run.agents[agent], metric), default=run.agent),
            run_id=run.run_id,
            historic=run.historic,
        )
        state.owners[f"{run.project}\0{key}"] = run.project, key
        state.lingering.set(f"{run.project}\0{key}", run.arrived + rules.resolve_after)


def _say(signal: dict[str, Any]) -> str:
    if signal["metric"] == "route":
        return f"a route not seen before ({' → '.join(signal['value'])})"
    return f"{signal['value']:,.0f} {_WORDS[signal['metric']]} where {signal['usual']:,.0f} is usual"


def _share(figures: AgentFigures, metric: str) -> float:
    """How much of the unusual measure is this agent's."""
    if metric == "tokens":
        return (figures.input_tokens or 0) + (figures.output_tokens or 0)
    return getattr(figures, metric, None) or 0.0
