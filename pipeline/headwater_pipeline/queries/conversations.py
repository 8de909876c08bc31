"""A conversation's runs with what was said in them, and a user's conversations."""

from typing import Any

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.runs import list_runs
from headwater_pipeline.queries.scores import list_scores
from headwater_pipeline.queries.transcripts import get_transcripts
from headwater_pipeline.store import Store

Row = dict[str, Any]

RUNS_A_PAGE = 50
_CALLS_A_RUN = 30
_SUMS = (
    "count() AS runs, countIf(outcome IN ('error', 'abandoned')) AS failed, sum(cost_usd) AS spent_usd, "
    "min(started_at) AS first_at, max(ended_at) AS last_at, arraySort(groupUniqArrayArray(20)(flags)) AS flagged, "
    "max(user_id) AS user, max(tenant) AS of_tenant, max(service) AS of_service"
)
_RENAMED = {
    "spent_usd": "cost_usd",
    "flagged": "flags",
    "user": "user_id",
    "of_tenant": "tenant",
    "of_service": "service",
}
_RUNS = "FROM runs_stored FINAL WHERE block = false AND project = {project:String}"


def project_of(store: Store, label: str, value: str, project: str | None) -> str:
    """The project whose runs have this `session_id` or `user_id`. Raises NotFound, and BadQuery if several do."""
    rows = store.query(
        f"SELECT DISTINCT project FROM runs_stored WHERE {label} = {{value:String}} AND {label} != '' "
        "AND ({project:String} = '' OR project = {project:String}) ORDER BY project LIMIT 10",
        {"value": value, "project": project or ""},
    )
    what = f"{'user' if label == 'user_id' else 'conversation'} {value!r:.300}"
    if not rows:
        raise NotFound(f"no run is of the {what}" + (f" in project {project!r:.300}" if project else ""))
    if len(rows) > 1:
        raise BadQuery(f"several projects have a {what}: name one of {', '.join(row['project'] for row in rows)}")
    return str(rows[0]["project"])


def get_conversation(
    store: Store, session_id: str, project: str | None = None, limit: int = RUNS_A_PAGE, offset: int = 0
) -> Row:
    """`{project, session_id, totals, scores, runs, more}`. Raises NotFound and BadQuery.

    `runs` are the newest but `offset`, in the order in which they ran, each with its `scores` and `transcript`.
    """
    project = project_of(store, "session_id", session_id, project)
    params = {"project": project, "id": session_id}
    totals = store.query(f"SELECT {_SUMS} {_RUNS} AND session_id = {{id:String}}", params)[0]
    found = list_runs(store, project, labels={"session_id": session_id}, limit=limit + 1, offset=offset)
    runs = sorted(found[:limit], key=lambda run: run["started_at"])
    ids = [run["run_id"] for run in runs]
    scores, transcripts = (
        list_scores(store, project, ids, [session_id]),
        get_transcripts(store, project, ids, _CALLS_A_RUN),
    )
    for run in runs:
        run["scores"] = [each for each in scores if each["run_id"] == run["run_id"]]
        run["transcript"] = transcripts[run["run_id"]]
    own = [each for each in scores if not each["run_id"]]
    shown = {"totals": _renamed(totals), "scores": own, "runs": runs, "more": len(found) > limit}
    return {"project": project, "session_id": session_id} | shown


def get_user(store: Store, user_id: str, project: str | None = None, limit: int = RUNS_A_PAGE, offset: int = 0) -> Row:
    """`{project, user_id, totals, conversations, more}`, the latest first. Raises NotFound and BadQuery.

    A run in no conversation is listed as one, with its `run_id` in place of a `session_id`.
    """
    project = project_of(store, "user_id", user_id, project)
    params = {"project": project, "id": user_id, "limit": limit + 1, "offset": offset}
    of_user = f"{_RUNS} AND user_id = {{id:String}}"
    rows = store.query(
        f"SELECT session_id, if(session_id = '', run_id, '') AS lone, groupArray(20)(run_id) AS run_ids, {_SUMS} FROM "
        f"(SELECT * {of_user} ORDER BY recency) GROUP BY session_id, lone ORDER BY last_at DESC, session_id, lone "
        "LIMIT {limit:UInt64} OFFSET {offset:UInt64}",
        params,
    )
    listed = rows[:limit]
    run_ids, session_ids = [each for row in listed for each in row["run_ids"]], [row["session_id"] for row in listed]
    scores = list_scores(store, project, run_ids, session_ids)
    for row in listed:
        own, row["run_id"] = set(row.pop("run_ids")), row.pop("lone")
        given = [each for each in scores if each["run_id"] in own or each["session_id"] == row["session_id"]]
        row["lowest_score"] = min(given, key=lambda each: each["score"], default=None)
    totals = _renamed(store.query(f"SELECT {_SUMS} {of_user}", params)[0])
    shown = {"totals": totals, "conversations": list(map(_renamed, listed)), "more": len(rows) > limit}
    return {"project": project, "user_id": user_id} | shown


def _renamed(row: Row) -> Row:
    """An alias in the query would hide the column of the same name."""
    return {_RENAMED.get(name, name): None if value == "" else value for name, value in row.items()}
