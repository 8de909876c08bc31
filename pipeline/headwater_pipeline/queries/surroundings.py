"""What stands around a finding: how many others are open, what its agent last did, and the runs near its onset."""

from collections import Counter, defaultdict
from typing import Any

from headwater_pipeline.queries.drift import list_changes
from headwater_pipeline.store import Store
from headwater_schemas.finding import Finding
from headwater_schemas.times import parse_time

# A chart of a shift shows at most this many runs after its onset, and about twice as many before as after.
MOST_RUNS_AFTER = 1500
_LEAST_RUNS_BEFORE = 100
_LOOK_BACK = 3 * 86400


def count_open(store: Store) -> defaultdict[str, Counter[str]]:
    """Each project's open findings, by severity."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in store.query(
        "SELECT project, severity, count() AS n FROM findings WHERE resolved_at IS NULL GROUP BY ALL"
    ):
        counts[row["project"]][row["severity"]] = row["n"]
    return counts


def last_active(store: Store, project: str) -> str | None:
    """When the project's newest stored event or finding came."""
    rows = store.query("SELECT last_active FROM projects WHERE project = {project:String}", {"project": project})
    return rows[0]["last_active"] if rows else None


def last_events(store: Store, finding: Finding, until: float, limit: int = 12) -> list[dict[str, Any]]:
    """What the finding's agent last sent of its capability, newest first. Of a streak of failures, those failures."""
    data, is_streak = finding.data, counts_failures(finding)
    # A silence can be older than any fixed look back.
    last = (
        parse_time(at) if (at := data.get("lastAt") or data.get("lastEventAt") or data.get("lastOutputAt")) else until
    )
    equal = {"project": finding.project, "agent": finding.agent, "capability": finding.capability}
    conditions = [f"{name} = {{{name}:String}}" for name, value in equal.items() if value]
    if is_streak:
        equal |= {name: data.get(name) or "" for name in ("target", "action")}
        conditions.append(
            "if(type = 'failed', target = {target:String} AND action = {action:String}, status = 'error')"
        )
    span = {"start": parse_time(data["firstAt"]) if is_streak else last - _LOOK_BACK, "end": until}

    def read(of_runs: str) -> list[dict[str, Any]]:
        return store.query(
            "SELECT DISTINCT ts, type, status, run_id, capability, target, action, id, tool, error_class, detail "
            f"FROM events_stored WHERE {' AND '.join(conditions)} AND {of_runs} "
            "AND type NOT IN ('tokens', 'recording') "
            "AND ts BETWEEN fromUnixTimestamp64Milli({start:Int64}) AND fromUnixTimestamp64Milli({end:Int64}) "
            "ORDER BY ts DESC LIMIT {limit:UInt32}",
            equal | {name: int(at * 1000) for name, at in span.items()} | {"limit": limit},
        )

    # The table's key finds those outside runs at once. The others take a scan.
    return read("run_id = ''") or (read("run_id != ''") if finding.capability else [])


def changes_before(store: Store, project: str, at: float, agent: str | None) -> list[dict[str, Any]]:
    """The last few of the day before. Whoever announced a deploy, it may have changed this agent too."""
    changes = list_changes(store, project, at - 86400, at)
    return [each for each in changes if each["source"] == "event" or agent in (None, each["component"])][:5]


def counts_failures(finding: Finding) -> bool:
    return {"firstAt", "lastAt", "target"} <= finding.data.keys()


def span_around(store: Store, project: str, task_type: str, onset: float) -> tuple[float, float]:
    """The times between which a shift is best seen. It goes by runs, since traffic may be a run a day or a second."""

    def reach(side: str, order: str, runs: int) -> dict[str, Any]:
        return store.query(
            "SELECT count() AS runs, toFloat64(min(ended_at)) AS first, toFloat64(max(ended_at)) AS last FROM ("
            "SELECT ended_at FROM drift_points_stored WHERE project = {project:String} "
            f"AND task_type = {{task_type:String}} AND ended_at {side} fromUnixTimestamp64Micro({{onset:Int64}}) "
            f"ORDER BY project {order}, task_type {order}, ended_at {order} LIMIT {runs})",
            {"project": project, "task_type": task_type, "onset": int(onset * 1e6)},
        )[0]

    after = reach(">=", "ASC", MOST_RUNS_AFTER)
    before = reach("<", "DESC", max(_LEAST_RUNS_BEFORE, 2 * after["runs"]))
    return before["first"] - 1 if before["runs"] else onset, max(onset, after["last"]) + 1
