"""Each agent's status as it was stored. Nothing is extrapolated: `age_s` says how old a status is."""

import time
from collections import defaultdict
from typing import Any

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import Store
from headwater_processors.live.health import health_after_findings
from headwater_schemas.finding import SEVERITY_RANK
from headwater_schemas.status import AgentStatus
from headwater_schemas.times import iso

Row = dict[str, Any]

# An agent with an open stream is reported at least every 10 s, so an older status means that the pipeline is behind.
STALE_AFTER = 30.0
MAX_SERIES_SECONDS = 6 * 3600

_TIMES = ("at", "last_seen", "state_since")
_COLUMNS = ", ".join(
    f"toUnixTimestamp64Micro({name}) AS {name}_us" if name in _TIMES else name for name in AgentStatus.__struct_fields__
)


def list_agents(
    store: Store, project: str | None = None, now: float | None = None, limit: int | None = None
) -> list[Row]:
    """Every agent's latest status, those that most need a look first.

    A row has the fields of `AgentStatus`, with times in ISO 8601, and `health`, `findings` (the open ones),
    `time_in_state_s` (as of `at`), `age_s` and `silent_s` (as of `now`), and `stale`.
    """
    return agents_since(store, 0, project, now, limit)["agents"]  # type: ignore[no-any-return]


def get_agent(store: Store, project: str, agent: str, now: float | None = None) -> Row:
    """One row of `list_agents`. Raises NotFound."""
    rows = _latest(store, {"project": project, "agent": agent}, 0, now)[0]
    if not rows:
        raise NotFound(f"no agent {agent!r} in project {project!r}")
    return rows[0]


def agents_since(
    store: Store,
    cursor: int = 0,
    project: str | None = None,
    now: float | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Row:
    """`{agents, cursor}`: the rows of `list_agents` that were stored after `cursor`. Start with 0.

    If `limit` cuts the list, there is also `more`.
    """
    if not 0 <= cursor < 2**63:
        raise BadQuery("cursor must be 0, or the cursor of an earlier answer")
    rows, cursor = _latest(
        store, {"project": project} if project else {}, cursor, now, None if limit is None else limit + 1, offset
    )
    return {"agents": rows[:limit], "cursor": cursor} | ({"more": True} if limit is not None and rows[limit:] else {})


def agent_names(store: Store, project: str | None, limit: int = 500) -> defaultdict[str, list[str]]:
    """Each project's agents in alphabetical order, at most `limit` of each."""
    names = defaultdict(list)
    for row in store.query(
        "SELECT DISTINCT project, agent FROM agents_stored WHERE {project:String} = '' OR project = {project:String} "
        "ORDER BY project, agent LIMIT {limit:UInt32} BY project",
        {"project": project or "", "limit": limit},
    ):
        names[row["project"]].append(row["agent"])
    return names


def agent_series(store: Store, project: str, agent: str, seconds: float = 300, now: float | None = None) -> list[Row]:
    """An agent's statuses of the last `seconds`, oldest first, with the fields of `AgentStatus`. Raises BadQuery."""
    if not 0 < seconds <= MAX_SERIES_SECONDS:
        raise BadQuery(f"seconds must be over 0 and at most {MAX_SERIES_SECONDS}")
    rows = store.query(
        f"SELECT {_COLUMNS} FROM agent_series WHERE project = {{project:String}} AND agent = {{agent:String}} "
        "AND at >= fromUnixTimestamp64Micro({start:Int64}) ORDER BY at",
        {"project": project, "agent": agent, "start": int(((now or time.time()) - seconds) * 1e6)},
    )
    return [_with_iso_times(row) for row in rows]


def _latest(
    store: Store, scope: dict[str, str], cursor: int, now: float | None, limit: int | None = None, offset: int = 0
) -> tuple[list[Row], int]:
    within = "".join(f" AND {name} = {{{name}:String}}" for name in scope)
    is_open = f"resolved_at IS NULL AND NOT historic{within}"
    rows = store.query(
        f"SELECT {_COLUMNS}, max(toUnixTimestamp64Micro(stored_at)) OVER () AS cursor FROM agents LEFT JOIN ("
        "SELECT project AS holder, agent AS troubled, max(indexOf(['info', 'warn', 'alert'], severity)) AS worst "
        f"FROM findings WHERE {is_open} GROUP BY ALL) AS found ON project = holder AND agent = troubled "
        f"WHERE toUnixTimestamp64Micro(stored_at) > {{cursor:Int64}}{within} "
        "ORDER BY worst DESC, open_streams = 0, project, agent LIMIT {limit:UInt64} OFFSET {offset:UInt64}",
        {"cursor": cursor, "limit": limit or 2**62, "offset": offset, **scope},
    )
    if not rows:
        return [], cursor
    findings: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for finding in store.query(
        f"SELECT project, agent, id, code, severity, detail FROM findings WHERE {is_open} ORDER BY opened_at, id",
        scope,
    ):
        findings[finding.pop("project"), finding.pop("agent")].append(finding)
    cursor = max(row.pop("cursor") for row in rows)
    agents = [_describe(row, findings[row["project"], row["agent"]], now or time.time()) for row in rows]
    return agents, cursor


def _describe(row: Row, findings: list[Row], now: float) -> Row:
    at, since = row["at_us"], row["state_since_us"]
    age = max(0.0, now - at / 1e6)
    derived = {
        "health": health_after_findings(row["health_before_findings"], (each["severity"] for each in findings)),
        "findings": sorted(findings, key=lambda each: SEVERITY_RANK[each["severity"]]),
        "time_in_state_s": None if since is None else round(max(0, at - since) / 1e6, 1),
        "age_s": round(age, 1),
        "silent_s": round(max(0.0, now - row["last_seen_us"] / 1e6), 1),
        "stale": row["open_streams"] > 0 and age > STALE_AFTER,
    }
    return _with_iso_times(row) | derived


def _with_iso_times(row: Row) -> Row:
    for name in _TIMES:
        micros = row.pop(f"{name}_us")
        row[name] = None if micros is None else iso(micros / 1e6)
    return row
