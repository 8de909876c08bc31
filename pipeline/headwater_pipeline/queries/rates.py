"""Rates over the runs that have ended: overall, over time, by agent and by handoff. None means no data.

Up to `EXACT_RUNS` runs are read one by one. More are read as hourly totals, and `since` then moves back to the hour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.store import Store
from headwater_schemas.run_totals import BUCKETS_PER_DOUBLING

EXACT_RUNS = 2000
GROUPS = ("project", "task_type", "version")


def _ratio(top: str, bottom: str) -> str:
    return f"sum({top}) / nullIf(sum({bottom}), 0)"


# The `run_rates` view defines the same, by the hour.
RATES = {
    "task_success": _ratio("t.succeeded", "t.runs"),
    "steps_per_task": _ratio("t.turns", "t.runs"),
    "tool_success": "1 - " + _ratio("t.tool_errors", "t.tool_calls"),
    "retry_rate": _ratio("t.retries", "t.llm_calls + t.tool_calls"),
    "recovery_rate": _ratio("t.recovered", "t.troubled"),
    "replan_rate": _ratio("t.replanned", "t.planned"),
    "verification_pass_rate": _ratio("t.verifications_passed", "t.verifications"),
    "human_intervention_rate": _ratio("t.intervened", "t.runs"),
    "memory_precision": _ratio("t.memory_reads_relevant", "t.memory_reads_rated"),
    "cost_per_task_usd": _ratio("t.cost_usd", "t.priced_runs"),
    "latency_ms": _ratio("t.wall_ms", "t.runs"),
    "repeated_action_rate": _ratio("t.repeated_calls", "t.tool_calls"),
}
_SPENDING = {
    "input_tokens": "sum(t.input_tokens)",
    "output_tokens": "sum(t.output_tokens)",
    "cost_usd": "if(sum(t.priced_runs) > 0, sum(t.cost_usd), NULL)",
}


@dataclass(frozen=True)
class _Source:
    hourly: str
    # One row for each run, with the columns of `hourly`.
    exact: str
    figures: dict[str, str]


_ENDED = "WHERE outcome NOT IN ('open', 'unfinished')"
_RUNS = _Source(
    "run_totals",
    f"""(SELECT *, filed_at AS at, 1 AS runs, outcome = 'ok' AS succeeded, outcome = 'abandoned' AS abandoned,
    plans > 0 AS planned, plans > 1 AS replanned, interventions > 0 AS intervened, cost_usd IS NOT NULL AS priced_runs,
    score IS NOT NULL AS scored_runs,
    map(toUInt16(log2(wall_ms + 1) * {BUCKETS_PER_DOUBLING}), 1) AS wall_buckets FROM runs {_ENDED})""",
    {name: f"sum(t.{name})" for name in ("runs", "succeeded", "abandoned", "llm_calls", "tool_calls", "tool_errors")}
    | RATES
    | _SPENDING
    | {"score": _ratio("t.score", "t.scored_runs"), "buckets": "sumMap(t.wall_buckets)"},
)
_AGENTS = _Source(
    "agent_totals",
    f"""(SELECT *, filed_at AS at, 1 AS runs, cost_usd IS NOT NULL AS priced_runs,
    latency_ms IS NOT NULL AS timed_runs FROM run_agents {_ENDED})""",
    {
        name: f"sum(t.{name})"
        for name in ("runs", "turns", "failed_turns", "llm_calls", "llm_errors", "tool_calls", "tool_errors", "retries")
    }
    | _SPENDING
    | {name: RATES[name] for name in ("tool_success", "retry_rate")}
    | {
        "turn_success": "1 - " + _ratio("t.failed_turns", "t.turns"),
        "latency_ms": _ratio("t.latency_ms", "t.timed_runs"),
    },
)
_HANDOFFS = _Source(
    "handoff_totals",
    f"""(SELECT *, filed_at AS at, 1 AS runs, if(payload_tokens IS NULL, 0, count) AS sized,
    if(wait_ms IS NULL, 0, count - unanswered) AS timed FROM run_handoffs {_ENDED})""",
    {
        "runs": "sum(t.runs)",
        "count": "sum(t.count)",
        "payload_tokens": _ratio("t.payload_tokens", "t.sized"),
        "wait_ms": _ratio("t.wait_ms", "t.timed"),
        "unanswered_share": _ratio("t.unanswered", "t.count"),
        "inferred": "toBool(sum(t.inferred) > 0)",
    },
)


@dataclass(frozen=True)
class Scope:
    """Which runs to count. None leaves a field open. `since` is an epoch time, compared with each run's end."""

    project: str | None = None
    since: float | None = None
    task_type: str | None = None
    version: str | None = None


def run_rates(store: Store, scope: Scope, by: Sequence[str] = (), limit: int = 1000) -> list[dict[str, Any]]:
    """`RATES`, totals and latency percentiles for each group, busiest first. No runs, no rows. Raises BadQuery."""
    return [_with_percentiles(row) for row in _grouped(store, _RUNS, scope, _keys(by), "runs DESC", limit)]


def agent_rates(store: Store, scope: Scope, by: Sequence[str] = (), limit: int = 1000) -> list[dict[str, Any]]:
    """Each agent's own calls, tokens, cost and mean latency a run, the dearest first. Raises BadQuery."""
    order = "cost_usd DESC, input_tokens + output_tokens DESC, runs DESC"
    return _grouped(store, _AGENTS, scope, _keys(by) | {"agent": "t.agent"}, order, limit)


def handoff_rates(store: Store, scope: Scope, by: Sequence[str] = (), limit: int = 1000) -> list[dict[str, Any]]:
    """Each handoff's count, mean payload, mean wait and unanswered share, the busiest first. Raises BadQuery."""
    keys = _keys(by) | {"sender": "t.sender", "receiver": "t.receiver"}
    return _grouped(store, _HANDOFFS, scope, keys, "count DESC", limit)


def trend(store: Store, scope: Scope, step: int | None = None, points: int = 100) -> list[dict[str, Any]]:
    """`run_rates` over time, oldest first. Each row covers `step_s` seconds from `at`; empty steps have none.

    Without `step`, one is chosen that gives at most `points` rows. Hourly totals cannot be cut finer than an hour.
    """
    extent = _extent(store, scope)
    least = 10 if extent["runs"] <= EXACT_RUNS else 3600
    if step is None:
        span = extent["last"] - extent["first"] + 3600
        steps = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400)
        step = next((each for each in steps if each >= least and span / each <= points), 30 * 86400)
    step = max(1, round(step / least)) * least
    keys = {"at": f"toDateTime(intDiv(toInt64(toFloat64(t.at)), {step}) * {step}, 'UTC')"}
    rows = _grouped(store, _RUNS, scope, keys, "at DESC", 10_000, extent["runs"])
    return [_with_percentiles(row) | {"step_s": step} for row in reversed(rows)]


def _keys(by: Sequence[str]) -> dict[str, str]:
    if unknown := [name for name in by if name not in GROUPS]:
        raise BadQuery(f"rates can be grouped by {', '.join(GROUPS)}, not {unknown[0]!r:.40}")
    return {name: f"t.{name}" for name in by}


def _where(scope: Scope, exact: bool) -> tuple[str, dict[str, Any]]:
    params: dict[str, Any] = {name: value for name in GROUPS if (value := getattr(scope, name)) is not None}
    conditions = ["1", *(f"t.{name} = {{{name}:String}}" for name in params)]
    if scope.since is not None:
        params["since"] = max(0.0, scope.since if exact else scope.since // 3600 * 3600)
        conditions.append("t.at >= toDateTime64({since:Float64}, 6, 'UTC')")
    return " AND ".join(conditions), params


def _extent(store: Store, scope: Scope) -> dict[str, Any]:
    where, params = _where(scope, exact=False)
    figures = "sum(t.runs) AS runs, toFloat64(min(t.at)) AS first, toFloat64(max(t.at)) AS last"
    return store.query(f"SELECT {figures} FROM run_totals AS t WHERE {where}", params)[0]


def _grouped(
    store: Store, source: _Source, scope: Scope, keys: dict[str, str], order: str, limit: int, runs: int | None = None
) -> list[dict[str, Any]]:
    exact = (_extent(store, scope)["runs"] if runs is None else runs) <= EXACT_RUNS
    where, params = _where(scope, exact)
    # Aliases are given outside, where they cannot hide the columns of the same names.
    columns = keys | source.figures
    inner = ", ".join(f"{expression} AS _{name}" for name, expression in columns.items())
    outer = ", ".join(f"_{name} AS {name}" for name in columns)
    grouping = f"GROUP BY {', '.join(f'_{name}' for name in keys)}" if keys else ""
    rows = store.query(
        f"SELECT {outer} FROM (SELECT {inner} FROM {source.exact if exact else source.hourly} AS t "
        f"WHERE {where} {grouping}) WHERE _runs > 0 ORDER BY {', '.join([order, *keys])} LIMIT {{limit:UInt64}}",
        params | {"limit": limit},
    )
    for row in rows:
        row.update({name: round(row[name] or 0) for name in ("input_tokens", "output_tokens") if name in row})
    return rows


def _with_percentiles(row: dict[str, Any]) -> dict[str, Any]:
    """Each is the middle of its bucket, so within 5% of the true value."""
    buckets = sorted((int(bucket), count) for bucket, count in row.pop("buckets").items())
    for percent in (50, 95, 99):
        left = row["runs"] * percent / 100
        for bucket, count in buckets:
            left -= count
            if left <= 0:
                row[f"latency_p{percent}_ms"] = round(2 ** ((bucket + 0.5) / BUCKETS_PER_DOUBLING) - 1, 1)
                break
    return row
