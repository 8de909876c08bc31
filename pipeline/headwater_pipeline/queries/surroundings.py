"""What stands around a finding: how many others are open, what its agent last did, and the runs near its onset."""

from collections import Counter, defaultdict
from typing import Any

from headwater_pipeline.store import Store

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


def last_events(store: Store, project: str, agent: str, until: float, limit: int = 12) -> list[dict[str, Any]]:
    """What an agent sent outside any run in the three days up to `until`, newest first."""
    return store.query(
        "SELECT DISTINCT ts, type, capability, target, action, id, tool, error_class, detail FROM events_stored "
        "WHERE project = {project:String} AND run_id = '' AND agent = {agent:String} AND type != 'tokens' "
        "AND arrived BETWEEN fromUnixTimestamp64Milli({start:Int64}) AND fromUnixTimestamp64Milli({end:Int64}) "
        "ORDER BY ts DESC LIMIT {limit:UInt32}",
        {
            "project": project,
            "agent": agent,
            "start": int((until - _LOOK_BACK) * 1000),
            "end": int(until * 1000),
            "limit": limit,
        },
    )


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
