"""Stored incidents, how many notifications they sent, and the maintenance windows."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.findings import open_condition, severities_from
from headwater_pipeline.store import Store
from headwater_schemas.event import NO_AGENT
from headwater_schemas.incident import Incident

Row = dict[str, Any]

DEFAULT_LIMIT = 10_000
# The lines of a history at which someone was told of trouble.
NOTIFYING = ("opened", "escalated", "worse", "woke")
# Open before over; then what nobody has taken up, alerts first, newest first.
_MOST_URGENT_FIRST = (
    "resolved_at IS NOT NULL, resolved_at IS NULL AND state != 'open', resolved_at IS NULL AND severity != 'alert', "
    "opened_at DESC, id"
)
_OF_PROJECT = "({project:String} = '' OR project = {project:String})"
_OPTIONAL = ("environment", "raised_threshold", "resolution")


def list_incidents(
    store: Store,
    project: str | None = None,
    *,
    state: str = "open",
    min_severity: str = "warn",
    environment: str | None = None,
    since: float | None = None,
    limit: int = DEFAULT_LIMIT,
    offset: int = 0,
) -> list[Incident]:
    """Most urgent first. `since` keeps those that were open at some time after it. Raises BadQuery."""
    conditions = [open_condition(state, since), "severity IN {severities:Array(String)}"]
    if environment:
        conditions.append("environment = {environment:String}")
    params = {"severities": severities_from(min_severity), "environment": environment, "since": since}
    return _select(store, project, " AND ".join(conditions), params, limit, offset)


def get_incident(store: Store, incident_id: str) -> Incident:
    """Raises NotFound."""
    if not (found := _select(store, None, "id = {id:String}", {"id": incident_id}, 1)):
        raise NotFound(f"no incident has the id {incident_id!r:.60}")
    return found[0]


def incidents_holding(store: Store, project: str | None, finding_ids: Sequence[str]) -> list[Incident]:
    """Those that any of these findings has joined."""
    if not finding_ids:
        return []
    return _select(store, project, "hasAny(findings, {ids:Array(String)})", {"ids": list(finding_ids)}, 20)


def raised_thresholds(store: Store, project: str | None) -> list[Incident]:
    """The false alarms whose raised threshold is still in force, however old."""
    return _select(store, project, "raised_threshold != ''", {}, 1000)


def count_notifications(store: Store, project: str | None, since: float | None) -> Row:
    """`{incidents, notifications, false_incidents, false_notifications}` of those opened since, and each `by_code`."""
    rows = store.query(
        "SELECT code, count() AS incidents, sum(told) AS notifications, countIf(is_false) AS false_incidents, "
        "sumIf(told, is_false) AS false_notifications FROM (SELECT code, state = 'false_alarm' AS is_false, "
        "greatest(1, arrayCount(line -> JSONExtractString(line, 'action') IN {notifying:Array(String)}, "
        f"JSONExtractArrayRaw(history))) AS told FROM incidents WHERE {_OF_PROJECT} "
        "AND toFloat64(opened_at) >= {since:Float64}) GROUP BY code ORDER BY notifications DESC, code",
        {"project": project or "", "since": since or 0, "notifying": list(NOTIFYING)},
    )
    names = ("incidents", "notifications", "false_incidents", "false_notifications")
    return {name: sum(row[name] for row in rows) for name in names} | {"by_code": rows}


def list_maintenance(store: Store, project: str | None) -> list[Row]:
    """`{id, project, service, environment, by, note, started_at, until}` of the windows in force."""
    rows = store.query(
        "SELECT * FROM (SELECT id, project, service, environment, approver AS by, reason AS note, ts AS started_at, "
        f"deadline AS until FROM events_stored WHERE {_OF_PROJECT} AND run_id = '' AND agent = {{nobody:String}} "
        "AND type = 'triage' AND action = 'maintenance' ORDER BY ts DESC LIMIT 1 BY project, id) "
        "WHERE toFloat64(until) > {now:Float64} ORDER BY until, id",
        {"project": project or "", "nobody": NO_AGENT, "now": time.time()},
    )
    return [{name: value or None for name, value in row.items()} for row in rows]


def check_action(incident: Incident, action: str) -> None:
    """Raises BadQuery for triage that would do nothing, or do something twice."""
    if action not in possible_actions(incident):
        why = {"restore": "is not marked as a false alarm", "false_alarm": "is already marked as a false alarm"}
        raise BadQuery(f"incident {incident.id} {why.get(action, 'is already resolved')}")


def possible_actions(incident: Incident) -> list[str]:
    is_false = incident.state == "false_alarm" or incident.raised_threshold is not None
    return [*(() if incident.resolved_at else ("ack", "snooze", "resolve")), "restore" if is_false else "false_alarm"]


def _select(store: Store, project: str | None, where: str, params: Row, limit: int, offset: int = 0) -> list[Incident]:
    rows = store.query(
        f"SELECT * FROM incidents WHERE {_OF_PROJECT} AND {where} "
        f"ORDER BY {_MOST_URGENT_FIRST} LIMIT {{limit:UInt64}} OFFSET {{offset:UInt64}}",
        params | {"project": project or "", "limit": limit, "offset": offset},
    )
    return [_incident(row) for row in rows]


def _incident(row: Row) -> Incident:
    nested = {name: msgspec.json.decode(row[name]) for name in ("evidence", "history")}
    return msgspec.convert(row | nested | {name: row[name] or None for name in _OPTIONAL}, Incident)
