"""Stored runs: a list, newest first, and one run in full."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.findings import code_from, list_findings
from headwater_pipeline.queries.run_profile import RunProfile, profile_run
from headwater_pipeline.queries.scores import list_scores
from headwater_pipeline.queries.transcripts import TEXTS
from headwater_pipeline.store import Store
from headwater_processors.runs.summary import summarize_events
from headwater_schemas.event import LABELS, Event
from headwater_schemas.finding import Finding
from headwater_schemas.run import RunSummary
from headwater_schemas.times import parse_time

OUTCOMES = ("ok", "error", "abandoned", "open")
MAX_EVENTS = 5000

_LISTED = (
    "project, run_id, outcome, reason, agent, task_type, version, started_at, ended_at, wall_ms, cost_usd, score, "
    "input_tokens, output_tokens, events, turns, llm_calls, tool_calls, tool_errors, codes, "
    "service, environment, session_id, user_id, tenant, app_run_id, flags, failed_agent, failed_tool, error, "
    "arraySlice(route, 1, 20) AS path"
)
_OPTIONAL = ("reason", *LABELS, "failed_agent", "failed_tool", "error")
_FILTERS = {
    "project": "project = {project:String}",
    **{name: f"{name} = {{{name}:String}}" for name in LABELS},
    "outcome": "outcome = {outcome:String}",
    "agent": "(agent = {agent:String} OR has(route, {agent:String}))",
    "code": "has(codes, {code:String})",
    "flag": "has(flags, {flag:String})",
    "search": "(positionCaseInsensitiveUTF8(run_id, {search:String}) > 0 OR app_run_id = {search:String})",
    # A long run may have begun before the range.
    "since": "(recency <= -toInt64({since:Float64} * 1e6) "
    "OR toFloat64(ended_at) >= {since:Float64} OR outcome = 'open')",
    "until": "recency > -toInt64({until:Float64} * 1e6)",
    "ids": "run_id IN {ids:Array(String)}",
}
# A run can stop matching these, so only its last revision may be asked. The others spare reading the rest of a row.
_CHANGING = ("outcome", "agent", "since")
# A recording holds prompts, and a score changes nothing about its run.
_OF_THE_RUN = "type NOT IN ('recording', 'score')"
_WITHOUT_TEXTS = f"SELECT * EXCEPT ({', '.join(TEXTS)}) FROM events_stored FINAL"
_RUN_TIMES = ("arrived", "listed_at", "filed_at", "started_at", "ended_at")
_EVENT_TIMES = ("ts", "arrived", "deadline")


@dataclass(frozen=True)
class RunDetail:
    # For an open run, this is worked out from its events so far, and its outcome is `unfinished`.
    summary: RunSummary
    open: bool
    profile: RunProfile
    findings: list[Finding]
    # The earliest ones, in order of their own times.
    events: list[Event]
    more_events: bool
    # `{name, score, source, ts}`, and `detail` and `agent` where they were given.
    scores: list[dict[str, Any]]


def list_runs(
    store: Store,
    project: str | None = None,
    *,
    task_type: str | None = None,
    version: str | None = None,
    labels: Mapping[str, str | None] | None = None,
    outcome: str | None = None,
    agent: str | None = None,
    code: str | None = None,
    flag: str | None = None,
    search: str | None = None,
    since: float | None = None,
    until: float | None = None,
    ids: list[str] | None = None,
    limit: int = 50,
    offset: int = 0,
) -> list[dict[str, Any]]:
    """Newest first, by first event. A run with the outcome `open` has no figures yet. Raises BadQuery.

    `code` keeps the runs with that failure mode, `search` those whose id holds that text, and `since`
    those that were going at some time after it.
    """
    # As they are typed, and as their badges spell them.
    outcome, code = outcome and code_from(outcome).replace("failed", "error"), code and code_from(code)
    if outcome and outcome not in OUTCOMES:
        raise BadQuery(f"outcome must be one of {', '.join(OUTCOMES)}, not {outcome!r:.40}")
    typed = {
        "outcome": outcome,
        "code": code,
        "flag": flag and flag.strip().lower(),
        "search": search and search.strip(),
    }
    given = {"project": project, "task_type": task_type, "version": version, "agent": agent, "ids": ids}
    asked = {
        **given,
        **(labels or {}),
        **{name: text or None for name, text in typed.items()},
        "since": since,
        "until": until,
    }
    params = {name: value for name, value in asked.items() if value is not None}
    early = " AND ".join(["block = false", *(_FILTERS[name] for name in params if name not in _CHANGING)])
    late = " AND ".join(["1", *(_FILTERS[name] for name in params if name in _CHANGING)])
    rows = store.query(
        f"SELECT {_LISTED} FROM runs_stored FINAL PREWHERE {early} WHERE {late} "
        "ORDER BY block, recency, project, run_id LIMIT {limit:UInt64} OFFSET {offset:UInt64} "
        "SETTINGS max_threads = 1",
        params | {"limit": limit, "offset": offset},
    )
    for row in rows:
        row["route"] = row.pop("path")
        row.update({name: row[name] or None for name in _OPTIONAL})
    return rows


def get_run(
    store: Store, run_id: str, project: str | None = None, max_events: int = MAX_EVENTS, texts: bool = True
) -> RunDetail:
    """Raises NotFound, or BadQuery if no project is given and several have this id.

    Without `texts`, events lack their prompts, answers, arguments and results.
    """
    params = {"run_id": run_id, "project": project}
    where = "run_id = {run_id:String}" + ("" if project is None else " AND project = {project:String}")
    rows = store.query(
        f"SELECT * FROM runs_stored WHERE {where} ORDER BY listed_at DESC, revision DESC LIMIT 1 BY project LIMIT 10",
        params,
    )
    holders = rows or store.query(
        f"SELECT DISTINCT project FROM events_stored WHERE {where} AND {_OF_THE_RUN} LIMIT 10", params
    )
    projects = sorted(row["project"] for row in holders)
    if not projects:
        raise NotFound(f"no run has the id {run_id!r:.300}" + (f" in project {project!r:.300}" if project else ""))
    if len(projects) > 1:
        raise BadQuery(f"several projects have a run {run_id!r:.300}: name one of {', '.join(projects)}")
    is_open = not rows or rows[0]["outcome"] == "open"
    events = run_events(store, projects[0], run_id, max(max_events, MAX_EVENTS) + 1, texts=texts)
    if is_open and events:
        summary = summarize_events(run_id, events)
    else:
        summary = _summary(rows[0] | {"outcome": "unfinished"} if is_open else rows[0])
    findings = list_findings(store, projects[0], state="all", run_id=run_id)
    profile = profile_run(summary, events)
    scores = [
        {name: each[name] for name in ("name", "score", "source", "ts")}
        | {name: each[name] for name in ("detail", "agent") if each[name]}
        for each in list_scores(store, projects[0], [run_id])
    ]
    return RunDetail(summary, is_open, profile, findings, events[:max_events], len(events) > max_events, scores)


def run_events(store: Store, project: str, run_id: str, limit: int = MAX_EVENTS, texts: bool = True) -> list[Event]:
    """The earliest, in order of their own times."""
    order = "ts, type != 'run_start', type = 'run_end', type = 'handoff', type = 'step', arrived, event_id"
    return _events(
        store, "SELECT * FROM events" if texts else _WITHOUT_TEXTS, project, run_id, f"ORDER BY {order}", limit
    )


def last_failures(store: Store, project: str, run_id: str, limit: int) -> list[Event]:
    """The latest events that report an error, however long the run is, oldest first."""
    failed = "AND (status = 'error' OR type IN ('error', 'failed')) ORDER BY ts DESC, type = 'run_end' DESC, event_id"
    return _events(store, _WITHOUT_TEXTS, project, run_id, failed, limit)[::-1]


def _events(store: Store, select: str, project: str, run_id: str, clauses: str, limit: int) -> list[Event]:
    rows = store.query(
        f"{select} WHERE project = {{project:String}} AND run_id = {{run_id:String}} AND {_OF_THE_RUN} {clauses} "
        "LIMIT {limit:UInt64}",
        {"project": project, "run_id": run_id, "limit": limit},
    )
    return [msgspec.convert(_fields(row, _EVENT_TIMES, ("params", "tasks")), Event) for row in rows]


def _summary(row: dict[str, Any]) -> RunSummary:
    return msgspec.convert(_fields(row, _RUN_TIMES, ("agents", "handoffs", "graph", "parallel")), RunSummary)


def _fields(row: dict[str, Any], times: tuple[str, ...], nested: tuple[str, ...]) -> dict[str, Any]:
    """A row in the form of its structure. The store has empty values for absent ones."""
    fields = {name: value for name, value in row.items() if value not in (None, "", [], {})}
    fields |= {name: parse_time(fields[name]) for name in times if name in fields}
    return fields | {name: msgspec.json.decode(fields[name]) for name in nested if name in fields}
