"""What takes the runs of a whole project: `run_anomaly`, `runaway_run`, and the hourly totals behind the rates."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.evictions import Entry, Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.processor import Output, Placement
from headwater_processors.runs.baseline import Baseline
from headwater_processors.runs.judge import IMPACT
from headwater_processors.runs.labels import finding_labels
from headwater_processors.runs.runaways import describe, progress_of, severity_of
from headwater_processors.runs.sizes import size_of
from headwater_processors.runs.totals import HourlyTotals
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.finding import finding_key
from headwater_schemas.record import Record
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.run import AgentFigures, RunProgress, RunSummary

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
    """Summaries and progress in; findings and `RunTotals` out."""

    def __init__(self, placement: Placement) -> None:
        self._state = _State()
        self._outputs: list[Output] = []
        self.configure(parse_rules({}), None)

    def configure(self, rules: Rules, since: float | None) -> None:
        self._thresholds = rules.runs.resolve

    def process(self, items: Sequence[Record]) -> None:
        totals = self._state.totals
        for run in items:
            if isinstance(run, RunProgress):
                self._watch(run)
            if not isinstance(run, RunSummary) or run.block:
                continue
            if run.supersedes and run.supersedes.outcome != "unfinished":
                totals.add(run.supersedes, run.arrived, -1)
            if run.outcome != "unfinished":
                totals.add(run, run.arrived, 1)
            if run.revision == 1 and run.outcome in ("ok", "error"):
                self._compare(run)
            if run.project in self._state.book.open:
                self._note_end(run)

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
        baseline = self._baseline(_kind(run.project, run.task_type, run.environment, run.service), run)
        if baseline is None:
            return
        size = size_of(run)
        ran_away = bool(baseline.peaks.excesses(size, rules.runaway_factor))
        if ran_away:
            self._watch(progress_of(run, run.arrived))
        baseline.peaks.learn(size, ran_away, run.arrived)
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
        self._linger(run.project, key, run.arrived + rules.resolve_after)

    def _baseline(self, name: str, run: RunSummary) -> Baseline | None:
        """None if there is no room for another."""
        baselines, lost, book = self._state.baselines, self._state.dropped_baselines, self._state.book
        if name not in baselines:
            if len(baselines) >= MAX_BASELINES:
                entries = (
                    Entry(key, key.partition("\0")[0], each.used_at or run.arrived, each.runs)
                    for key, each in baselines.items()
                )
                for key in lost.choose(entries, book, _BASELINES_CAP, MAX_BASELINES, run.arrived):
                    del baselines[key]
            if len(baselines) >= MAX_BASELINES:
                lost.note(book, run.project, _BASELINES_CAP, MAX_BASELINES, run.arrived)
                return None
            baselines[name] = Baseline()
        baselines[name].used_at = run.arrived
        return baselines[name]

    def _watch(self, run: RunProgress) -> None:
        state, rules, labels = self._state, self._thresholds(run.project, run.agent), run.labels
        baseline = state.baselines.get(_kind(run.project, *map(labels.get, ("task_type", "environment", "service"))))
        if baseline is None or not (excesses := baseline.peaks.excesses(run.size, rules.runaway_factor)):
            return
        key = finding_key("run", run.run_id, "runaway_run")
        state.book.report(
            run.project,
            key,
            code="runaway_run",
            severity=severity_of(excesses),
            at=run.arrived,
            detail=describe(run, excesses[0], baseline.peaks.runs),
            data={"signals": excesses, "baseline_runs": baseline.peaks.runs} | labels,
            agent=run.busiest,
            run_id=run.run_id,
            impact=IMPACT,
            historic=run.historic,
        )
        # It is heard from less and less often as it grows, so only its summary says that it is over.
        self._linger(run.project, key, run.arrived + rules.max_pause)

    def _linger(self, project: str, key: str, until: float) -> None:
        self._state.owners[f"{project}\0{key}"] = project, key
        self._state.lingering.set(f"{project}\0{key}", until)

    def _note_end(self, run: RunSummary) -> None:
        key = finding_key("run", run.run_id, "runaway_run")
        if self._state.book.get(run.project, key):
            self._linger(run.project, key, run.arrived + self._thresholds(run.project, run.agent).resolve_after)


def _kind(project: str, task_type: str | None, environment: str | None, service: str | None) -> str:
    return "\0".join(
        (project, task_type or "", *((environment or "", service or "") if environment or service else ()))
    )


def _say(signal: dict[str, Any]) -> str:
    if signal["metric"] == "route":
        return f"a route not seen before ({' → '.join(signal['value'])})"
    return f"{signal['value']:,.0f} {_WORDS[signal['metric']]} where {signal['usual']:,.0f} is usual"


def _share(figures: AgentFigures, metric: str) -> float:
    """How much of the unusual measure is this agent's."""
    if metric == "tokens":
        return (figures.input_tokens or 0) + (figures.output_tokens or 0)
    return getattr(figures, metric, None) or 0.0
