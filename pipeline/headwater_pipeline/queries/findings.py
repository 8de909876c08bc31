"""Stored findings."""

from collections.abc import Sequence
from typing import Any

import msgspec

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import Store
from headwater_schemas.finding import SEVERITY_RANK, Finding

DEFAULT_LIMIT = 10_000
_STATES = {"open": "resolved_at IS NULL", "resolved": "resolved_at IS NOT NULL", "all": "1"}
_ORDERS = {
    "severity": "indexOf(['alert', 'warn', 'info'], severity), impact DESC, opened_at, key",
    "newest": "opened_at DESC, key",
}


def list_findings(
    store: Store,
    project: str | None = None,
    *,
    state: str = "open",
    min_severity: str = "info",
    codes: Sequence[str] = (),
    agent: str | None = None,
    agent_like: str | None = None,
    run_id: str | None = None,
    ids: Sequence[str] | None = None,
    since: float | None = None,
    order: str = "severity",
    limit: int = DEFAULT_LIMIT,
    offset: int = 0,
) -> list[Finding]:
    """Most severe first, or `newest`. `since` keeps those that were open at some time after it. Raises BadQuery.

    `agent_like` is a name as someone typed it: letter case and outer spaces do not count.
    """
    if order not in _ORDERS:
        raise BadQuery(f"order must be severity or newest, not {order!r:.40}")
    params: dict[str, Any] = {"project": project, "agent": agent, "run_id": run_id}
    conditions = [f"{name} = {{{name}:String}}" for name, value in params.items() if value is not None]
    conditions += [open_condition(state, since), "severity IN {severities:Array(String)}"]
    if agent_like:
        conditions.append("lowerUTF8(trimBoth(agent)) = lowerUTF8({agent_like:String})")
    if codes:
        conditions.append("code IN {codes:Array(String)}")
    if ids is not None:
        conditions.append("id IN {ids:Array(String)}")
    params |= {"severities": severities_from(min_severity), "codes": list(map(code_from, codes)), "since": since}
    rows = store.query(
        f"SELECT * FROM findings WHERE {' AND '.join(conditions)} "
        f"ORDER BY {_ORDERS[order]} LIMIT {{limit:UInt64}} OFFSET {{offset:UInt64}}",
        params | {"ids": list(ids or ()), "agent_like": (agent_like or "").strip(), "limit": limit, "offset": offset},
    )
    return [_finding(row) for row in rows]


def open_condition(state: str, since: float | None) -> str:
    """SQL for findings or incidents in this state, which needs the parameter `since`. Raises BadQuery."""
    if (condition := _STATES.get(state.strip().lower())) is None:
        raise BadQuery(f"state must be open, resolved or all, not {state!r:.40}")
    return condition + " AND (resolved_at IS NULL OR toFloat64(resolved_at) >= {since:Float64})" * (since is not None)


def severities_from(least: str) -> list[str]:
    """This one and those above it, also as a badge spells it. Raises BadQuery."""
    if (lowest := SEVERITY_RANK.get(least.strip().lower().replace("warning", "warn"))) is None:
        raise BadQuery(f"severity must be alert, warn or info, not {least!r:.40}")
    return [name for name, rank in SEVERITY_RANK.items() if rank <= lowest]


def code_from(written: str) -> str:
    """`retry_loop`, from `Retry loop` as a badge spells it."""
    return "_".join(written.lower().replace("-", " ").split())


def get_finding(store: Store, finding_id: str) -> Finding:
    """Raises NotFound."""
    rows = store.query("SELECT * FROM findings WHERE id = {id:String} LIMIT 1", {"id": finding_id})
    if not rows:
        raise NotFound(f"no finding has the id {finding_id!r:.60}")
    return _finding(rows[0])


def _finding(row: dict[str, Any]) -> Finding:
    absent = {name: row[name] or None for name in ("agent", "capability", "run_id")}
    return msgspec.convert(row | absent | {"data": msgspec.json.decode(row["data"] or "{}")}, Finding)
