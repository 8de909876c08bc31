"""Stored runs, whole, a page at a time."""

from itertools import groupby
from typing import Any

import orjson

from headwater_pipeline.queries.errors import NotFound
from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.store import Store
from headwater_schemas.event import LATER_FIELDS, Event
from headwater_schemas.normalizing import normalize

RunKey = tuple[str, str]

_RUNS = """
SELECT DISTINCT project, run_id FROM events_stored
WHERE run_id != '' AND type != 'score' AND (project, run_id) > ({after_project:String}, {after_run:String})
  AND ({project:String} = '' OR project = {project:String}) AND ({run_id:String} = '' OR run_id = {run_id:String})
  AND toFloat64(ts) >= toFloat64(now()) - {range:Float64}
ORDER BY project, run_id LIMIT {limit:UInt32}
"""
_EVENTS = """
SELECT * FROM events
WHERE project IN {projects:Array(String)} AND run_id IN {runs:Array(String)}
  AND type NOT IN ('alignment', 'recording', 'score')
ORDER BY project, run_id, ts, event_id
"""


def stored_runs(
    store: Store, project: str | None, run_id: str | None, time_range: str | None, after: RunKey, limit: int
) -> dict[RunKey, list[Event]]:
    """The runs that follow `after` and have an event in the range. Raises NotFound and BadQuery."""
    require_project(store, project)
    scope = {"project": project or "", "run_id": run_id or "", "range": parse_range(time_range) or 1e12}
    page = {"after_project": after[0], "after_run": after[1], "limit": limit}
    keys = {_key(row) for row in store.query(_RUNS, scope | page)}
    if not keys:
        if run_id and not any(after):
            raise NotFound(f"no stored run has the id {run_id!r}")
        return {}
    rows = store.query(_EVENTS, {"projects": list({key[0] for key in keys}), "runs": list({key[1] for key in keys})})
    return {key: [_event(row) for row in group] for key, group in groupby(rows, _key) if key in keys}


def _key(row: dict[str, Any]) -> RunKey:
    return row["project"], row["run_id"]


def _event(row: dict[str, Any]) -> Event:
    """The table holds nested values as JSON text, and an empty value for an absent one."""
    extra = row.pop("extra")
    del row["arrived"]
    for name in ("params", "tasks"):
        row[name] = orjson.loads(row[name]) if row[name] else None
    event = normalize({name: value for name, value in row.items() if value != []})
    event.extra = {
        name: text for name, text in extra.items() if name not in LATER_FIELDS or getattr(event, name) is None
    } or None
    return event
