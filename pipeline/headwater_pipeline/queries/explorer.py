"""Any series or the ratio of two, and the metrics that users have saved."""

from typing import Any

import msgspec

from headwater_pipeline.queries.drift import MAX_RUNS, get_series
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.store import Store
from headwater_schemas.drift import POSITION, environment_of
from headwater_schemas.thresholds import Threshold, describe_metric, operands


def get_metric(
    store: Store, project: str, series: str, per: str | None = None, since: float | None = None, points: int = 200
) -> dict[str, Any]:
    """As `get_series`, with a `title`. A ratio has no bands, and merged runs give the ratio of their sums.

    Raises BadQuery and NotFound.
    """
    try:
        title, unit = describe_metric(series, per)
    except ValueError as error:
        raise BadQuery(str(error)) from None
    if per is None:
        return get_series(store, project, series, since, points=points) | {"title": title}
    if not 1 <= points <= MAX_RUNS:
        raise BadQuery(f"points must be from 1 to {MAX_RUNS}")
    top, bottom = (get_series(store, project, each, since, points=MAX_RUNS) for each in (series, per))
    divisors = {point["run_id"]: point["value"] for point in bottom["points"]}
    shared = [point for point in top["points"] if point["run_id"] in divisors]
    size = max(1, -(-len(shared) // points))
    ratios = [
        group[0] | {"value": sum(point["value"] for point in group) / divisor, "runs": len(group)}
        for group in (shared[start : start + size] for start in range(0, len(shared), size))
        if (divisor := sum(divisors[point["run_id"]] for point in group))
    ]
    return top | {"title": title, "unit": unit, "per": per, "points": ratios, "bands": [], "runs": len(shared)}


def current_value(store: Store, project: str, series: str, per: str | None, runs: int) -> float | None:
    """What a threshold on this metric compares with its limit: its value over the last `runs` runs that have it."""
    names = operands(series, per)
    params: dict[str, Any] = {"project": project, "task": names[0].task_type, "environment": environment_of(series)}
    for side, name in (("top", names[0]), ("bottom", names[-1])):
        params |= {side: name.component, f"{side}_place": POSITION[name.kind][name.metric.name] + 1}
    value: float | None = store.query(
        f"SELECT sum(top) / nullIf({'sum(bottom)' if per else 'count()'}, 0) AS value FROM (SELECT * FROM ("
        "SELECT figures[{top:String}][{top_place:UInt8}] AS top, "
        "figures[{bottom:String}][{bottom_place:UInt8}] AS bottom "
        "FROM drift_points_stored WHERE project = {project:String} AND task_type = {task:String} "
        "AND ({environment:String} = '' OR environment = {environment:String}) "
        f"ORDER BY project DESC, task_type DESC, ended_at DESC LIMIT {MAX_RUNS}"
        ") WHERE top IS NOT NULL AND bottom IS NOT NULL LIMIT {runs:UInt32})",
        params | {"runs": runs},
    )[0]["value"]
    return value


def list_thresholds(store: Store, project: str) -> list[Threshold]:
    """Those in force, by name."""
    rows = store.query(
        "SELECT definition FROM thresholds WHERE project = {project:String} ORDER BY name", {"project": project}
    )
    return [msgspec.json.decode(row["definition"], type=Threshold) for row in rows]
