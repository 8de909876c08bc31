"""Delete what is stored of one user, for an erasure request."""

import json
import re
from typing import Any

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.queries.upkeep import delete_where_found, tables_with
from headwater_pipeline.store import Store

_IN_PROJECT = "({project:String} = '' OR project = {project:String})"
_LABELLED = " UNION ALL ".join(
    f"SELECT project, run_id, session_id, user_id FROM {table} WHERE {_IN_PROJECT}{only}"
    for table, only in (("events_stored", " AND type != 'score'"), ("runs_stored", ""))
)
_BLAMED_IN_DATA = "JSONExtract(data, 'cause', 'Tuple(kind String, name String)') = ('user', {user:String})"
# Ids go into a statement as their hashes, which keeps it within ClickHouse's limit on the length of a query.
_HASHES_A_STATEMENT = 5000


def delete_user(store: Store, project: str | None, user_id: str) -> dict[str, Any]:
    """A user's runs, conversations, scores and events, and whatever else names them, in one project or in all.

    Returns `{runs, tables}`. Raises NotFound and BadQuery.
    """
    if not user_id:
        raise BadQuery("the user's id is empty")
    require_project(store, project)
    params = {"project": project or "", "user": user_id, "pattern": _as_json_field(user_id)}
    of_user = f"{_IN_PROJECT} AND user_id = {{user:String}}"
    # A conversation that others have spoken in too is not this user's, though their own runs in it are.
    theirs = (
        f"SELECT project, session_id FROM ({_LABELLED}) WHERE session_id != '' AND user_id != '' "
        "GROUP BY project, session_id HAVING min(user_id = {user:String})"
    )
    sessions = _hashes(store, "session_id", f"({theirs})", params)
    runs = _hashes(
        store,
        "run_id",
        f"(SELECT project, run_id FROM ({_LABELLED}) WHERE run_id != '' GROUP BY project, run_id "
        f"HAVING max(user_id = {{user:String}}) OR max((project, session_id) IN ({theirs})) AND max(user_id) = '')",
        params,
    )
    named = f"{_IN_PROJECT} AND (match(data, {{pattern:String}}) OR {_BLAMED_IN_DATA})"
    blamed = (
        f"incidents_stored WHERE {_IN_PROJECT} AND (('user', {{user:String}}) IN (cause, latest_cause) "
        f"OR (project, findings[1]) IN (SELECT project, id FROM findings_stored WHERE {named}))"
    )
    incidents = _hashes(store, "id", blamed, params)
    findings = _hashes(store, "id", f"(SELECT project, arrayJoin(findings) AS id FROM {blamed})", params)
    # What says which rows are the user's goes last, so that a second try finishes an interrupted one.
    steps = [
        # Input that could not be read may be filed under the wrong project.
        ("rejected_stored", f"({_IN_PROJECT} OR project = 'default') AND match(raw, {{pattern:String}})"),
        *(("incidents_stored", each) for each in _among("id", incidents)),
        *(("findings_stored", each) for each in (*_among("id", findings), named)),
        *(
            (table, f"run_id = '' AND {each}")
            for table in ("scores_stored", "events_stored")
            for each in _among("session_id", sessions)
        ),
        *((table, each) for table in tables_with(store, "run_id") for each in _among("run_id", runs)),
        *((table, of_user) for table in ("scores_stored", "events_stored")),
    ]
    if not (tables := delete_where_found(store, steps, params)):
        raise NotFound(f"nothing is stored of the user {user_id!r}" + (f" in project {project!r}" if project else ""))
    return {"runs": len(runs), "tables": tables}


def _as_json_field(user_id: str) -> str:
    """A pattern for the field `user_id` with this value, as a sender may have written it."""
    quoted = {re.escape(json.dumps(user_id, ensure_ascii=escapes)) for escapes in (True, False)}
    return rf'"(?i:user_id)"\s*:\s*({"|".join(sorted(quoted))}|{re.escape(user_id)}\s*[,}}])'


def _hashes(store: Store, column: str, source: str, params: dict[str, Any]) -> list[str]:
    rows = store.query(f"SELECT DISTINCT toString(sipHash64(project, {column})) AS hash FROM {source}", params)
    return [row["hash"] for row in rows]


def _among(column: str, hashes: list[str]) -> list[str]:
    starts = range(0, len(hashes), _HASHES_A_STATEMENT)
    return [f"sipHash64(project, {column}) IN ({','.join(hashes[at : at + _HASHES_A_STATEMENT])})" for at in starts]
