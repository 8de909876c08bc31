"""Stored findings."""

from collections.abc import Sequence
from typing import Any

import msgspec

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import Store
from headwater_schemas.finding import SEVERITY_RANK, Finding

DEFAULT_LIMIT = 10_000
_STATES = {"open": "resolved_at IS NULL", "resolved": "resolved_at IS NOT NULL", "all": "1"}
_MOST_SEVERE_FIRST = "indexOf(['alert', 'warn', 'info'], severity), impact DESC, opened_at, key"


def list_findings(
    store: Store,
    project: str | None = None,
    *,
    state: str = "open",
    min_severity: str = "info",
    codes: Sequence[str] = (),
    agent: str | None = None,
    run_id: str | None = None,
    since: float | None = None,
    limit: int = DEFAULT_LIMIT,
    offset: int = 0,
) -> list[Finding]:
    """Most severe first. `since` keeps those that were open at some time after it. Raises BadQuery."""
    if state not in _STATES:
        raise BadQuery(f"state must be open, resolved or all, not {state!r:.40}")
    if min_severity not in SEVERITY_RANK:
        raise BadQuery(f"severity must be alert, warn or info, not {min_severity!r:.40}")
    params: dict[str, Any] = {"project": project, "agent": agent, "run_id": run_id}
    conditions = [f"{name} = {{{name}:String}}" for name, value in params.items() if value is not None]
    conditions += [_STATES[state], "severity IN {severities:Array(String)}"]
    if codes:
        conditions.append("code IN {codes:Array(String)}")
    if since is not None:
        conditions.append("(resolved_at IS NULL OR toFloat64(resolved_at) >= {since:Float64})")
    severities = [name for name, rank in SEVERITY_RANK.items() if rank <= SEVERITY_RANK[min_severity]]
    rows = store.query(
        f"SELECT * FROM findings WHERE {' AND '.join(conditions)} "
        f"ORDER BY {_MOST_SEVERE_FIRST} LIMIT {{limit:UInt64}} OFFSET {{offset:UInt64}}",
        params | {"severities": severities, "codes": list(codes), "since": since, "limit": limit, "offset": offset},
    )
    return [_finding(row) for row in rows]


def get_finding(store: Store, finding_id: str) -> Finding:
    """Raises NotFound."""
    rows = store.query("SELECT * FROM findings WHERE id = {id:String} LIMIT 1", {"id": finding_id})
    if not rows:
        raise NotFound(f"no finding has the id {finding_id!r:.60}")
    return _finding(rows[0])


def _finding(row: dict[str, Any]) -> Finding:
    absent = {name: row[name] or None for name in ("agent", "capability", "run_id")}
    return msgspec.convert(row | absent | {"data": msgspec.json.decode(row["data"] or "{}")}, Finding)
