"""What model calls cost, by any label. Every stored call counts once, in a run or not, so the rows add up."""

import time
from collections.abc import Mapping
from typing import Any

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.store import Store
from headwater_schemas.event import LABELS
from headwater_schemas.times import iso

Row = dict[str, Any]

DIMENSIONS = ("model", "provider", "agent", *LABELS, "project")
DEFAULT_LIMIT = 10_000
# How long before a period a run's labels are looked for.
_LABEL_DAYS = 2
_FIGURES = {
    "cost_usd": "sumIf(ifNull(cost_usd, 0), is_now)",
    "llm_calls": "countIf(is_now)",
    "unpriced_llm_calls": "countIf(is_now AND cost_usd IS NULL)",
    # Of the unpriced, those that failed and used no tokens that are known. Providers do not charge for them.
    "refused_llm_calls": "countIf(is_now AND cost_usd IS NULL AND status = 'error' AND NOT ifNull(input_tokens, 0) "
    "AND NOT ifNull(output_tokens, 0))",
    "previous_cost_usd": "sumIf(ifNull(cost_usd, 0), NOT is_now)",
}
_SHORT_NAMES = {"user": "user_id", "session": "session_id", "conversation": "session_id"}


def get_costs(
    store: Store,
    by: str = "model",
    project: str | None = None,
    time_range: str | None = None,
    only: Mapping[str, str] | None = None,
    limit: int = DEFAULT_LIMIT,
) -> Row:
    """`{by, rows, rest, total, steps, first_call_at}`, the dearest first. Raises BadQuery and NotFound.

    `rest` sums the rows past the limit. `previous_cost_usd` is of the period of the same length before this one, and
    `first_call_at` shows how much of that has calls. `only` keeps the calls with these values of `DIMENSIONS`.
    """
    by, only = _dimension(by), dict(only or {}) | ({"project": project} if project else {})
    require_project(store, project)
    seconds = parse_range(time_range)
    since = 0.0 if seconds is None else time.time() - seconds
    step = 300 if seconds and seconds <= 6 * 3600 else 3600 if seconds and seconds <= 7 * 86400 else 86400
    conditions = " AND ".join(["1", *(f"{name} = {{{name}:String}}" for name in map(_dimension, only))])
    figures = ", ".join(f"{expression} AS _{name}" for name, expression in _FIGURES.items())
    found = store.query(
        f"WITH toFloat64(ts) >= {{since:Float64}} AS is_now "
        f"SELECT grouping(_name) AS is_step, toString({by}) AS _name, "
        f"intDiv(toUnixTimestamp(ts), {step}) * {step} AS _at, toFloat64(min(ts)) AS _first, {figures} "
        f"FROM {_calls(by, only)} WHERE {conditions} GROUP BY GROUPING SETS ((_name), (_at)) "
        "ORDER BY _cost_usd DESC, _llm_calls DESC, _name LIMIT {limit:UInt64} BY if(is_step = 1, _at, -1)",
        only | {"since": since, "start": int(max(0, since - (seconds or 0)) * 1e6), "limit": max(1, limit)},
    )
    steps = sorted((row for row in found if row["is_step"]), key=lambda row: row["_at"])
    named = [row for row in found if not row["is_step"]][:limit]
    total, listed = _sum(steps), _sum(named)
    rest = {name: max(0, round(total[name] - listed[name], 9)) for name in _FIGURES}
    return {
        "by": by,
        "rows": [{"name": row["_name"]} | _sum([row]) for row in named],
        "rest": rest if len(named) == limit and any(rest.values()) else None,
        "total": total,
        "steps": [{"at": iso(row["_at"]), "cost_usd": row["_cost_usd"]} for row in steps if row["_llm_calls"]],
        "step_s": step,
        "first_call_at": iso(min(row["_first"] for row in steps)) if steps else None,
    }


def _calls(by: str, only: Mapping[str, str]) -> str:
    """The rows of the view `costs` from `start` on. The view itself would read every run for its labels."""
    start = "fromUnixTimestamp64Micro({start:Int64})"
    scope = " AND project = {project:String}" * ("project" in only)
    calls = f"(SELECT * FROM events_stored FINAL PREWHERE type = 'llm_call' AND ts >= {start}{scope})"
    if not (labels := sorted({by, *only}.intersection(LABELS))):
        return calls
    firsts = ", ".join(f"argMinIf(toString({name}), ts, {name} != '') AS run_{name}" for name in labels)
    either = ", ".join(f"if(run_id = '', {name}, run_{name}) AS {name}" for name in labels)
    given = " OR ".join(f"{name} != ''" for name in labels)
    return (
        f"(SELECT * REPLACE ({either}) FROM {calls} AS call LEFT JOIN (SELECT project, run_id, {firsts} "
        f"FROM events_stored WHERE run_id != '' AND type != 'score' AND ({given}){scope} "
        f"AND ts >= {start} - INTERVAL {_LABEL_DAYS} DAY GROUP BY project, run_id) AS run USING (project, run_id))"
    )


def _dimension(written: str) -> str:
    name = written.strip().lower()
    if (name := _SHORT_NAMES.get(name, name)) not in DIMENSIONS:
        raise BadQuery(f"cost can be split by {', '.join(DIMENSIONS)}, not {written!r:.40}")
    return name


def _sum(rows: list[Row]) -> Row:
    return {name: round(sum(row[f"_{name}"] for row in rows), 9) for name in _FIGURES}
