"""What model calls cost, by any label. Every stored call counts once, in a run or not, so the rows add up."""

import time
from collections.abc import Mapping
from typing import Any

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.store import Store, cost_rollup
from headwater_pipeline.store.cost_statements import CROSSED, REFUSED, SPLITS, STEP_SECONDS, during
from headwater_schemas.event import LABELS
from headwater_schemas.times import iso

Row = dict[str, Any]

DIMENSIONS = ("model", "provider", "agent", *LABELS, "project")
DEFAULT_LIMIT = 10_000
_FIGURES = {
    "cost_usd": "sumIf(spent, is_now)",
    "llm_calls": "sumIf(calls, is_now)",
    "unpriced_llm_calls": "sumIf(unpriced, is_now)",
    "refused_llm_calls": "sumIf(free, is_now)",
    "previous_cost_usd": "sumIf(spent, NOT is_now)",
}
_USUAL_STEPS = 500
_START = "fromUnixTimestamp64Micro({start:Int64}, 'UTC')"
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
    start = max(0.0, since - (seconds or 0))
    names = {by, *map(_dimension, only)}
    conditions = " AND ".join(["1", *(f"{name} = {{{name}:String}}" for name in map(_dimension, only))])
    figures = ", ".join(f"{expression} AS _{name}" for name, expression in _FIGURES.items())
    with cost_rollup.up_to_date(store) as is_rolled_up:
        calls = _from_rollup(names, [start, since]) if is_rolled_up else _from_events(names, "project" in only)
        found = _steps_and_dearest(
            store,
            f"WITH toFloat64(ts) >= {{since:Float64}} AS is_now "
            f"SELECT grouping(_name) AS is_step, toString({by}) AS _name, "
            f"intDiv(toUnixTimestamp(ts), {step}) * {step} AS _at, toFloat64(min(ts)) AS _first, {figures} "
            f"FROM ({calls}) WHERE {conditions} GROUP BY GROUPING SETS ((_name), (_at))",
            only | {"since": since, "start": int(start * 1e6)},
            max(1, limit),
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


def _steps_and_dearest(store: Store, sums: str, params: Row, limit: int) -> list[Row]:
    """Every step, then at least `limit` names. A plain LIMIT spares ClickHouse sorting every conversation."""
    room = _USUAL_STEPS
    while True:
        order = f"ORDER BY is_step DESC, _cost_usd DESC, _llm_calls DESC, _name LIMIT {room + limit}"
        found = store.query(f"{sums} {order}", params)
        if sum(row["is_step"] for row in found) <= room:
            return found
        room *= 16


def _from_rollup(names: set[str], edges: list[float]) -> str:
    """Sums for the steps that lie whole in a period, and calls for those that an edge cuts."""
    columns, labels = ", ".join(sorted(names)), sorted(names - {"project"})
    calls = f"SELECT {columns}, {_one_call('refused')} FROM cost_calls FINAL WHERE counts AND ts >= {_START}"
    if set(labels) <= set(CROSSED):
        split = ""
    elif len(labels) == 1 and labels[0] in SPLITS:
        split = labels[0]
    else:
        return calls
    cut = [int(edge // STEP_SECONDS) * STEP_SECONDS for edge in edges]
    cells = ", ".join(name if name == "project" else f"cell.{name}" for name in sorted(names))
    return (
        f"{calls} AND {during(cut)} UNION ALL "
        f"SELECT {cells}, cell.ts, cell.cost_usd, cell.calls, cell.unpriced, cell.refused FROM cost_sums FINAL "
        f"ARRAY JOIN cell WHERE split = '{split}' AND at > {cut[0]} AND at != {cut[1]}"
    )


def _from_events(names: set[str], has_project: bool) -> str:
    """The same rows, from the events themselves, for while the rollup is being made."""
    scope = " AND project = {project:String}" * has_project
    # A repeat may have another time than the copy that counts, so time is judged after FINAL.
    calls = f"(SELECT * FROM events_stored FINAL PREWHERE type = 'llm_call'{scope} WHERE ts >= {_START})"
    if labels := sorted(names.intersection(LABELS)):
        firsts = ", ".join(f"minIf((ts, toString({name})), {name} != '').2 AS run_{name}" for name in labels)
        either = ", ".join(f"if(run_id = '', {name}, run_{name}) AS {name}" for name in labels)
        given = " OR ".join(f"{name} != ''" for name in labels)
        calls = (
            f"(SELECT * REPLACE ({either}) FROM {calls} AS call LEFT JOIN (SELECT project, run_id, {firsts} "
            f"FROM events_stored WHERE run_id != '' AND type != 'score' AND ({given}){scope} "
            "GROUP BY project, run_id) AS run USING (project, run_id))"
        )
    return f"SELECT {', '.join(sorted(names))}, {_one_call(REFUSED)} FROM {calls}"


def _one_call(is_refused: str) -> str:
    return (
        "ts, ifNull(cost_usd, 0) AS spent, toUInt64(1) AS calls, toUInt64(cost_usd IS NULL) AS unpriced, "
        f"toUInt64({is_refused}) AS free"
    )


def _dimension(written: str) -> str:
    name = written.strip().lower()
    if (name := _SHORT_NAMES.get(name, name)) not in DIMENSIONS:
        raise BadQuery(f"cost can be split by {', '.join(DIMENSIONS)}, not {written!r:.40}")
    return name


def _sum(rows: list[Row]) -> Row:
    return {name: round(sum(row[f"_{name}"] for row in rows), 9) for name in _FIGURES}
