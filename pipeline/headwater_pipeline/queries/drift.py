"""The series as the drift detector saw them, its baselines, and changes. Times go in as epochs and come out in ISO."""

import statistics
import time
from typing import Any

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.findings import get_finding, list_findings
from headwater_pipeline.queries.scope import list_projects, parse_range, require_project
from headwater_pipeline.store import Store
from headwater_schemas.drift import (
    DRIFT_CODES,
    METRICS,
    POSITION,
    SeriesName,
    component_label,
    environment_of,
    series_name,
)
from headwater_schemas.event import DOCTOR_PROJECT
from headwater_schemas.finding import Finding
from headwater_schemas.times import LATEST, iso

Row = dict[str, Any]

# One answer reads at most this many runs, and says so when the range held more.
MAX_RUNS = 5000
MAX_MARKERS = 200
MAX_CHANGES = 5000


def list_drift(
    store: Store, project: str | None = None, within: str | None = None, min_severity: str = "info"
) -> list[Finding]:
    """The open drift findings, then, with a range, those resolved within it. Raises BadQuery and NotFound."""
    require_project(store, project)
    seconds = parse_range(within)
    state, since = "open" if within is None else "all", None if seconds is None else time.time() - seconds
    found = list_findings(store, project, state=state, min_severity=min_severity, codes=DRIFT_CODES, since=since)
    return sorted(found, key=lambda finding: finding.resolved_at is not None)


def get_drift(store: Store, id_or_key: str, project: str | None = None) -> Finding:
    """A drift finding by its id, or an open one by its key. Raises BadQuery and NotFound."""
    matching = [finding for finding in list_drift(store, project) if id_or_key in (finding.id, finding.key)]
    if len(matching) > 1:
        raise BadQuery(f"several projects have a finding {id_or_key!r}: name the project, or use the id")
    finding = matching[0] if matching else get_finding(store, id_or_key)
    if finding.code not in DRIFT_CODES or project not in (None, finding.project):
        raise NotFound(f"{id_or_key!r} is a {finding.code} finding of project {finding.project!r}")
    return finding


def only_project(store: Store, project: str | None) -> str:
    """The project named, or the only one that there is besides the doctor's. Raises BadQuery and NotFound."""
    require_project(store, project)
    known = [project] if project else [name for name in list_projects(store) if name != DOCTOR_PROJECT]
    if len(known) != 1:
        raise BadQuery(f"name a project: {', '.join(known[:20])}" if known else "no events have arrived yet")
    return known[0]


def count_series(store: Store, project: str | None = None) -> int:
    """How many series have a baseline."""
    of_project = "1" if project is None else "project = {project:String}"
    rows = store.query(
        "SELECT sum(learned) AS series FROM (SELECT argMax(arrayCount(x -> x IS NOT NULL, center), at) AS learned "
        f"FROM drift_baselines_stored WHERE {of_project} GROUP BY project, task_type, component, environment)",
        {"project": project or ""},
    )
    return int(rows[0]["series"])


def list_series(store: Store, project: str) -> list[Row]:
    """Every series that has had a value, with its present baseline. Raises NotFound.

    A row is `{series, task_type, environment, kind, component, metric, label, unit, role, center, low, high, runs}`.
    `center`, `low` and `high` are None while the baseline is being learned.
    """
    require_project(store, project)
    rows = store.query(
        "SELECT task_type, component, environment, runs, center, low, high FROM drift_baselines_stored "
        "WHERE project = {project:String} ORDER BY task_type, environment, component, at DESC "
        "LIMIT 1 BY task_type, environment, component",
        {"project": project},
    )
    return [
        _describe(series_name(row["task_type"], row["component"], metric.name, row["environment"]))
        | {"center": center, "low": low, "high": high, "runs": runs}
        for row in rows
        for metric, runs, center, low, high in zip(
            METRICS[row["component"].partition("/")[0]],
            row["runs"],
            row["center"],
            row["low"],
            row["high"],
            strict=False,
        )
        if runs
    ]


def get_series(
    store: Store, project: str, series: str, since: float | None = None, until: float | None = None, points: int = 400
) -> Row:
    """One series for a chart. Raises BadQuery and NotFound.

    Besides its description, as in `list_series`:
    - `points`: `{at, value, run_id, runs}`, oldest first. With more runs than `points`, neighbours are merged into
      their median (their mean, for shares and counts), and `run_id` is the first one's.
    - `bands`: `{at, center, low, high}`, each in force until the next. A band with no `center` is being learned.
    - `versions` and `changes`: the markers within the points' span.
    - `runs`, and `truncated`, which says that the range held more than `MAX_RUNS` and these are the newest.
    """
    try:
        name = SeriesName.parse(series)
    except ValueError as error:
        raise BadQuery(str(error)) from None
    if not 1 <= points <= MAX_RUNS:
        raise BadQuery(f"points must be from 1 to {MAX_RUNS}")
    scope = {"project": project, "task_type": name.task_type, "component": name.component}
    scope_and_place = scope | {
        "place": POSITION[name.kind][name.metric.name] + 1,
        "environment": environment_of(series),
    }
    rows = _points(store, scope_and_place | _span(since, until), "environment = {environment:String}")
    if not rows and not environment_of(series):
        # Where every run names an environment, a name without one stands for them all.
        rows = _points(store, scope_and_place | _span(since, until), "1")
    # The table is read without FINAL, so that it can stop at the newest rows.
    seen = sorted({(row["at"], row["run_id"], row["value"]) for row in rows[:MAX_RUNS] if row["value"] is not None})
    first, last = (seen[0][0], seen[-1][0]) if seen else (since or 0.0, until or LATEST)
    bands = _bands(store, scope_and_place, first, last)
    if not seen and not any(each["series"] == series for each in list_series(store, project)):
        raise NotFound(f"project {project!r} has no series {series!r}")
    return _describe(series) | {
        "points": _merged(seen, points, name.metric.unit),
        "bands": bands,
        "versions": list_versions(store, project, first, last),
        "changes": list_changes(store, project, first, last, MAX_MARKERS),
        "runs": len(seen),
        "truncated": len(rows) > MAX_RUNS,
    }


def _points(store: Store, scope: Row, of_environment: str) -> list[Row]:
    return store.query(
        "SELECT toUnixTimestamp64Micro(ended_at) / 1e6 AS at, run_id, "
        "figures[{component:String}][{place:UInt8}] AS value "
        "FROM drift_points_stored WHERE project = {project:String} AND task_type = {task_type:String} "
        f"AND {of_environment} AND {_within('ended_at')} "
        f"ORDER BY project DESC, task_type DESC, ended_at DESC LIMIT {MAX_RUNS + 1}",
        scope,
    )


def list_versions(store: Store, project: str, since: float | None = None, until: float | None = None) -> list[Row]:
    """`{version, first_at, last_at}` for the newest versions that first ran in the range, oldest first."""
    return store.query(
        "SELECT version, first_at, last_at FROM drift_versions "
        f"WHERE project = {{project:String}} AND {_within('first_at')} ORDER BY first_at DESC LIMIT {MAX_MARKERS}",
        {"project": project} | _span(since, until),
    )[::-1]


def list_changes(
    store: Store, project: str | None = None, since: float | None = None, until: float | None = None, limit: int = 500
) -> list[Row]:
    """`{project, component, what, before, after, ts, source, run_id}`, newest first. `source` is event or observed."""
    if not 1 <= limit <= MAX_CHANGES:
        raise BadQuery(f"limit must be from 1 to {MAX_CHANGES}")
    of_project = "1" if project is None else "project = {project:String}"
    return store.query(
        f"SELECT * FROM changes WHERE {of_project} AND {_within('ts')} ORDER BY ts DESC, component, what LIMIT {limit}",
        {"project": project or ""} | _span(since, until),
    )


def _describe(series: str) -> Row:
    task_type, kind, component, metric = SeriesName.parse(series)
    place = {"series": series, "task_type": task_type, "kind": kind, "component": component_label(component)}
    place["environment"] = environment_of(series)
    return place | {"metric": metric.name, "label": metric.label, "unit": metric.unit, "role": metric.role}


def _within(column: str) -> str:
    return f"{column} BETWEEN fromUnixTimestamp64Micro({{since:Int64}}) AND fromUnixTimestamp64Micro({{until:Int64}})"


def _span(since: float | None, until: float | None) -> Row:
    bounds = {"since": since or 0.0, "until": LATEST if until is None else until}
    return {name: round(min(max(0.0, seconds), LATEST) * 1e6) for name, seconds in bounds.items()}


def _bands(store: Store, scope: Row, first: float, last: float) -> list[Row]:
    rows = store.query(
        "SELECT toUnixTimestamp64Micro(at) / 1e6 AS seconds, center[{place:UInt8}] AS middle, "
        "low[{place:UInt8}] AS bottom, high[{place:UInt8}] AS top FROM drift_baselines "
        "WHERE project = {project:String} AND task_type = {task_type:String} AND component = {component:String} "
        f"AND environment = {{environment:String}} AND {_within('at')} ORDER BY at DESC LIMIT {MAX_RUNS}",
        scope | _span(None, last),
    )
    bands: list[Row] = []
    for row in rows:
        band = {"center": row["middle"], "low": row["bottom"], "high": row["top"]}
        if bands and band.items() <= bands[-1].items():
            bands.pop()
        bands.append({"at": iso(max(row["seconds"], first))} | band)
        if row["seconds"] <= first:
            break
    return bands[::-1]


def _merged(seen: list[tuple[float, str, float]], points: int, unit: str) -> list[Row]:
    size = max(1, -(-len(seen) // points))
    typical = statistics.fmean if unit in ("share", "count", "score") else statistics.median
    groups = (seen[start : start + size] for start in range(0, len(seen), size))
    return [
        {"at": iso(group[0][0]), "value": typical([row[2] for row in group]), "run_id": group[0][1], "runs": len(group)}
        for group in groups
    ]
