"""Stored scores: those of runs and conversations, and each name's over time."""

from collections.abc import Sequence
from typing import Any

from headwater_pipeline.queries.rates import Scope
from headwater_pipeline.store import Store

Row = dict[str, Any]

MAX_SCORES = 5000
MAX_NAMES = 12


def list_scores(store: Store, project: str, run_ids: Sequence[str], session_ids: Sequence[str] = ()) -> list[Row]:
    """Those of these runs, and those of these conversations that name no run, oldest first."""
    rows = store.query(
        "SELECT name, score, source, ts, detail, agent, run_id, session_id FROM scores "
        "WHERE project = {project:String} "
        "AND (run_id IN {runs:Array(String)} OR run_id = '' AND session_id IN {sessions:Array(String)}) "
        f"ORDER BY ts, event_id LIMIT {MAX_SCORES}",
        {"project": project, "runs": list(run_ids), "sessions": list(session_ids)},
    )
    return [{name: None if value == "" else value for name, value in row.items()} for row in rows]


def score_trends(store: Store, scope: Scope, step: int) -> dict[str, list[Row]]:
    """`{at, value, runs}` for each step of the commonest names, by when the run ran.

    A conversation's score, or one whose run is not stored, counts at its own time.
    """
    rows = store.query(
        "SELECT name, toDateTime(intDiv(toInt64(toFloat64(if(run.id = '', ts, run.ended))), {step:UInt32}) "
        "* {step:UInt32}, 'UTC') AS at, avg(score) AS value, count() AS runs FROM scores LEFT JOIN ("
        "SELECT run_id AS id, max(ended_at) AS ended, max(task_type) AS task FROM runs_stored "
        "WHERE project = {project:String} AND run_id IN (SELECT run_id FROM scores_stored) GROUP BY run_id"
        ") AS run ON run_id = run.id WHERE project = {project:String} "
        "AND ({task:String} = '' OR run.task = {task:String}) "
        "AND toFloat64(if(run.id = '', ts, run.ended)) >= {since:Float64} GROUP BY name, at ORDER BY at",
        {"project": scope.project or "", "task": scope.task_type or "", "since": scope.since or 0, "step": step},
    )
    by_name: dict[str, list[Row]] = {}
    for row in rows:
        by_name.setdefault(row.pop("name"), []).append(row)
    return dict(sorted(by_name.items(), key=lambda each: -sum(row["runs"] for row in each[1]))[:MAX_NAMES])
