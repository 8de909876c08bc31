"""Rejected input, and deletion. A deletion blocks until the rows have left the disk."""

from typing import Any

from headwater_pipeline.queries.errors import NotFound
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.store import Store, cost_rollup
from headwater_pipeline.store.rows import EVENTS_TABLE

_TABLES_WITH = """
SELECT table FROM system.columns
WHERE database = currentDatabase() AND name = {column:String} AND endsWith(table, '_stored')
ORDER BY table = 'projects_stored', table = 'runs_stored', table = 'events_stored', table
"""


def list_rejected(
    store: Store, project: str | None = None, limit: int = 100, offset: int = 0, raw_length: int = 2000
) -> list[dict[str, Any]]:
    """Newest first, with the first `raw_length` characters of each input. `is_cut` says that it had more."""
    scope = "" if project is None else "WHERE project = {project:String}"
    return store.query(
        "SELECT id, project, arrived, source, line, reason, size, substringUTF8(raw, 1, {length:UInt32}) AS input, "
        "toBool(size > length(input) OR lengthUTF8(raw) > {length:UInt32}) AS is_cut "
        f"FROM rejected {scope} ORDER BY arrived DESC, id DESC LIMIT {{limit:UInt64}} OFFSET {{offset:UInt64}}",
        {"project": project, "limit": limit, "offset": offset, "length": raw_length},
    )


def delete_rejected(store: Store, ids: list[str]) -> None:
    _delete(store, "rejected_stored", "id IN {ids:Array(String)}", {"ids": ids})


def delete_project(store: Store, project: str) -> list[str]:
    """Returns the tables. Raises NotFound."""
    require_project(store, project)
    tables = tables_with(store, "project")
    for table in tables:
        _delete(store, table, "project = {project:String}", {"project": project})
    cost_rollup.discard(store)
    return tables


def delete_run(store: Store, project: str, run_id: str) -> list[str]:
    """Likewise for one run. Sums that it went into, such as hourly rates and baselines, stay. Raises NotFound."""
    of_run = "project = {project:String} AND run_id = {run_id:String} AND run_id != ''"
    steps = [(table, of_run) for table in tables_with(store, "run_id")]
    if not (tables := delete_where_found(store, steps, {"project": project, "run_id": run_id})):
        raise NotFound(f"project {project!r} has no run {run_id!r}")
    return tables


def tables_with(store: Store, column: str) -> list[str]:
    return [row["table"] for row in store.query(_TABLES_WITH, {"column": column})]


def delete_where_found(store: Store, steps: list[tuple[str, str]], params: dict[str, Any]) -> list[str]:
    """Each step is a table and a condition. Returns the tables that had such rows."""
    tables = set()
    for table, condition in steps:
        if store.query(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", params):
            _delete(store, table, condition, params)
            tables.add(table)
    if EVENTS_TABLE in tables:
        cost_rollup.discard(store)
    return sorted(tables)


def _delete(store: Store, table: str, condition: str, params: dict[str, Any]) -> None:
    # A mutation, not a lightweight delete, so that the data leaves the disk.
    store.command(f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = 2", params)
