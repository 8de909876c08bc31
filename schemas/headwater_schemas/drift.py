"""The metrics that drift watches, what the detector stores, and the `data` of its findings.

A series is one metric of one component for one task type. Its name is `TASK_TYPE/COMPONENT/METRIC`, such as
`report/agent/writer/output_tokens`, `report/handoff/writer/critic/payload_tokens` or `-/route/wall_ms`.
Each environment has series of its own, whose names end in `@ENVIRONMENT`.
"""

from typing import Literal, NamedTuple, TypedDict
from urllib.parse import unquote

from headwater_schemas.finding import finding_key
from headwater_schemas.record import Record

DRIFT_CODES = ("agent_drift", "handoff_drift", "route_drift")

Level = Literal["critical", "drift", "candidate", "watch"]
Harm = Literal["outcome", "score", "time", "cost"]
RootInput = Literal["stable", "moved", "untested"]
Unit = Literal["tokens", "ms", "usd", "count", "ratio", "share", "score"]
# An outcome is what users feel. A cause is a component's own behaviour. An echo mostly follows from other metrics.
Role = Literal["outcome", "cause", "echo"]


class Metric(NamedTuple):
    name: str
    label: str
    unit: Unit
    role: Role
    # The direction that is drift: 1 up, -1 down, 0 either.
    worse: int
    # Metrics of one family measure the same thing, so they do not corroborate each other.
    family: str


# Values are stored by position, so a metric is only ever added at the end of its kind.
METRICS: dict[str, tuple[Metric, ...]] = {
    "agent": (
        Metric("output_tokens", "output tokens a turn", "tokens", "cause", 0, "output"),
        Metric("input_tokens", "input tokens a turn", "tokens", "cause", 0, "input"),
        Metric("latency_ms", "latency a turn", "ms", "cause", 1, "time"),
        Metric("ms_per_token", "model time per output token", "ms", "cause", 1, "time"),
        Metric("ttft_ms", "time to first token", "ms", "cause", 1, "time"),
        Metric("tool_ms", "latency a tool call", "ms", "cause", 1, "time"),
        Metric("cost_usd", "cost a turn", "usd", "echo", 1, "cost"),
        Metric("tool_calls", "tool calls a turn", "count", "cause", 0, "tools"),
        Metric("tool_error_rate", "tool error rate", "share", "cause", 1, "tool errors"),
        Metric("llm_error_rate", "model error rate", "share", "cause", 1, "model errors"),
        Metric("retry_rate", "retry rate", "share", "cause", 1, "retries"),
        Metric("error_rate", "error rate", "share", "outcome", 1, "outcome"),
        Metric("reinvoked", "re-invocation rate", "share", "echo", 1, "route"),
        Metric("token_share", "share of the run's tokens", "share", "echo", 1, "output"),
    ),
    "handoff": (
        Metric("payload_tokens", "payload tokens", "tokens", "cause", 0, "output"),
        Metric("payload_ratio", "payload over the sender's output", "ratio", "cause", 0, "output"),
        Metric("context_ratio", "receiver's input over the sender's output", "ratio", "echo", 0, "output"),
        Metric("wait_ms", "wait", "ms", "echo", 1, "time"),
        Metric("count", "handoffs a run", "count", "echo", 0, "route"),
    ),
    "choice": (Metric("share", "share of the sender's turns", "share", "cause", 0, "route"),),
    "route": (
        Metric("success", "success rate", "share", "outcome", -1, "outcome"),
        Metric("score", "score", "score", "outcome", -1, "outcome"),
        Metric("wall_ms", "end-to-end latency", "ms", "echo", 1, "time"),
        Metric("cost_usd", "cost a run", "usd", "echo", 1, "cost"),
        Metric("length", "turns a run", "count", "echo", 0, "route"),
        Metric("loops", "repeated handoffs a run", "count", "echo", 1, "route"),
        Metric("reentries", "re-entries a run", "count", "echo", 1, "route"),
        Metric("conformance", "share of runs on the usual route", "share", "echo", -1, "route"),
        Metric("concentration", "largest agent's share of tokens", "share", "echo", 1, "output"),
        Metric("context_growth", "input growth from agent to agent", "ratio", "echo", 1, "input"),
        Metric("parallelism", "turn time over wall time", "ratio", "echo", -1, "time"),
        Metric("slowest_branch_ms", "slowest branch", "ms", "echo", 1, "time"),
        Metric("join_wait_ms", "wait at joins", "ms", "echo", 1, "time"),
        Metric("parallel_efficiency", "parallel efficiency", "share", "echo", -1, "time"),
    ),
}
POSITION = {kind: {metric.name: index for index, metric in enumerate(metrics)} for kind, metrics in METRICS.items()}
_NAMES_BY_KIND = {"agent": 1, "handoff": 2, "choice": 2, "route": 0}


def series_name(task_type: str, component: str, metric: str, environment: str = "") -> str:
    name = f"{finding_key(task_type)}/{component}/{metric}"
    return f"{name}@{finding_key(environment)}" if environment else name


def component_label(component: str) -> str:
    """`writer`, `writer->critic` or `route`, from a component's key."""
    return "->".join(map(unquote, component.split("/")[1:])) or "route"


class SeriesName(NamedTuple):
    task_type: str
    kind: str
    component: str
    metric: Metric

    @classmethod
    def parse(cls, name: str) -> "SeriesName":
        """Raises ValueError."""
        parts = name.split("/")
        parts[-1] = parts[-1].partition("@")[0]
        kind = parts[1] if len(parts) > 2 else ""
        if _NAMES_BY_KIND.get(kind) != len(parts) - 3 or parts[-1] not in POSITION[kind]:
            raise ValueError(f"{name!r:.200} is not a series name, such as 'report/agent/writer/output_tokens'")
        task_type = "" if parts[0] == "-" else unquote(parts[0])
        return cls(task_type, kind, "/".join(parts[1:-1]), METRICS[kind][POSITION[kind][parts[-1]]])


def environment_of(series: str) -> str:
    return unquote(series.rpartition("/")[2].partition("@")[2])


def format_value(value: float, unit: str) -> str:
    if unit == "share":
        return f"{value:.0%}" if value >= 0.095 or not value else f"{value:.1%}"
    if unit == "ms" and value >= 1000:
        return f"{value / 1000:,.1f} s"
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return {"ms": f"{number} ms", "usd": f"${number}"}.get(unit, number)


def format_size(size: float, unit: str, relative: bool) -> str:
    if relative:
        return f"{size:+,.0%}"
    return f"{size * 100:+.0f} pts" if unit == "share" else f"{size:+.3g}"


class DriftPoints(Record, kw_only=True):
    """Everything that the detector measured in one run: each component's values, in the order of `METRICS`."""

    TABLE = "drift_points_stored"

    task_type: str
    run_id: str
    version: str
    ended_at: float
    arrived: float
    figures: dict[str, list[float | None]]
    environment: str = ""


class DriftBaseline(Record, kw_only=True):
    """What one component's series are judged against from `at` on, in the order of `METRICS`.

    `low` and `high` hold the middle 80% of baseline runs; for a rate, they bound the rate itself.
    None is a series that is still being learned, or that has no values.
    """

    TABLE = "drift_baselines_stored"

    task_type: str
    component: str
    at: float
    arrived: float
    runs: list[int]
    center: list[float | None]
    low: list[float | None]
    high: list[float | None]
    environment: str = ""


class DriftChange(Record, kw_only=True):
    """A `change` event (`source` is `event`), or a new value in an agent's configuration (`observed`)."""

    TABLE = "changes_stored"

    component: str
    what: str
    before: str
    after: str
    ts: float
    source: Literal["event", "observed"]
    run_id: str
    arrived: float


class ChangeData(TypedDict):
    # None for a new `version`, which is no one agent's change.
    component: str | None
    what: str
    ts: str
    before: str
    after: str
    # The old value went on serving beside the new one.
    canary: bool


class SignalData(TypedDict):
    series: str
    task_type: str
    # An agent, `a->b` or `route`.
    component: str
    metric: str
    label: str
    unit: Unit
    role: Role
    # The typical value in the baseline, and since the onset.
    before: float
    after: float
    # after / before - 1 if `relative`; after - before for shares, scores and a baseline of zero.
    size: float
    relative: bool
    # The rank test's z: how many standard errors the runs since the onset lie from the baseline.
    evidence: float
    runs: int
    onset: str
    # Measured on the canary's runs only.
    canary: bool


class DriftData(TypedDict):
    """The `data` of a drift finding. A resolved one also has `resolution`, a sentence."""

    # An agent or `a->b`. With no clear cause, it is where the symptom shows, which may be `route`.
    root: str
    clear_cause: bool
    # Agents from the root to the symptom.
    path: list[str]
    onset: str
    trigger: ChangeData | None
    # The root's first, then outcomes, then the rest.
    signals: list[SignalData]
    level: Level
    # What it has clearly made worse for users. Only this is worth a notification.
    harm: list[Harm]
    # Agents that slowed or failed alike, so that none of them is the root.
    shared_by: list[str]
    environment: str | None
    confidence: Literal["high", "medium", "low"]
    # `stable` or `moved` as tested, or `untested` when the root's input is not measured.
    root_input: RootInput
    example_runs: list[str]
    baseline_runs: list[str]
    # Other changes near the onset, which are not the trigger.
    related_changes: list[ChangeData]
    next_checks: list[str]
