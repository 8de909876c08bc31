"""Stored events with their times of arrival, a page at a time, for running the detectors over them again."""

from typing import Any, NamedTuple

import msgspec

from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.store import Store
from headwater_schemas.event import Event
from headwater_schemas.thresholds import EVENT_ID_PREFIX

# Pages follow the table's own order, since by time each would read the whole day.
# A saved threshold or a maintenance window from before the first event still holds.
_EVENTS = """
SELECT * EXCEPT (prompt_text, response_text, args_text, result_text, payload_text),
    toFloat64(ts) AS ts_s, greatest(toFloat64(arrived), {since:Float64}) AS arrived_s, toFloat64(deadline) AS deadline_s
FROM events_stored
WHERE ({only:String} = '' OR project = {only:String}) AND type != 'recording' AND toFloat64(arrived) <= {until:Float64}
  AND (toFloat64(arrived) >= {since:Float64} OR (type = 'accept' AND startsWith(id, {saved:String}))
    OR (type = 'triage' AND action = 'maintenance'))
  AND (project > {project:String} OR (project = {project:String} AND run_id >= {run_id:String}))
  AND (project, run_id, agent, event_id) > ({project:String}, {run_id:String}, {agent:String}, {event_id:String})
ORDER BY project, run_id, agent, event_id LIMIT {limit:UInt32}
"""
_KEYS = """
SELECT id, key FROM findings_stored WHERE id IN {ids:Array(String)}
UNION ALL SELECT id, key FROM incidents_stored WHERE id IN {ids:Array(String)}
"""


class Cursor(NamedTuple):
    project: str = ""
    run_id: str = ""
    agent: str = ""
    event_id: str = ""


def stored_events(
    store: Store, project: str | None, since: float, until: float, after: Cursor, limit: int
) -> tuple[list[Event], Cursor | None]:
    """Those that arrived in the range, without their content, and where the next page begins. Raises NotFound.

    An `accept` or `triage` names its finding or incident by key, since another run of the detectors gives other ids.
    """
    require_project(store, project)
    scope = {"only": project or "", "since": since, "until": until, "saved": EVENT_ID_PREFIX, "limit": limit}
    rows = store.query(_EVENTS, scope | after._asdict())
    following = Cursor(*(rows[-1][name] for name in Cursor._fields)) if len(rows) == limit else None
    # The table is read without FINAL, and of several copies the first to arrive stands.
    rows.sort(key=lambda row: -row["arrived_s"])
    events = list(map(_event, {tuple(row[name] for name in Cursor._fields): row for row in rows}.values()))
    if named := [event for event in events if event.type in ("accept", "triage") and event.id]:
        keys = {row["id"]: row["key"] for row in store.query(_KEYS, {"ids": [event.id for event in named]})}
        for event in named:
            event.id = keys.get(event.id, event.id)
    return events, following


def _event(row: dict[str, Any]) -> Event:
    row |= {name: row[f"{name}_s"] for name in ("ts", "arrived", "deadline")}
    row |= {name: msgspec.json.decode(row[name]) for name in ("params", "tasks") if row[name]}
    return msgspec.convert({name: value for name, value in row.items() if value not in (None, "", [], {})}, Event)
