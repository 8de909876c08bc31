"""Versions side by side, from the values that the drift detector stored."""

from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from typing import Any

import msgspec

from headwater_pipeline.queries.drift import list_changes, list_versions
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.store import Store
from headwater_processors.drift.changes import settings_of
from headwater_processors.drift.comparison import Comparison, ConfigChange, Measured, compare
from headwater_schemas.run import AgentFigures
from headwater_schemas.times import parse_time

# Each side is its version's newest runs, up to this many.
MAX_RUNS = 1000
MAX_PAIRS = 20
_CONFIG_RUNS = 50
PAIRINGS = ("first", "previous", "each")


def compare_versions(
    store: Store,
    project: str,
    base: str | None = None,
    target: str | None = None,
    pairing: str = "first",
    task_type: str | None = None,
) -> list[Comparison]:
    """`target` defaults to the newest version, and `base` to the `first` or to the one `previous` to the target.

    `each` compares every consecutive pair between them (the last `MAX_PAIRS`), and gives regressions first.
    Raises BadQuery and NotFound.
    """
    require_project(store, project)
    versions = {row["version"]: row for row in list_versions(store, project)}
    pairs = _pairs(project, list(versions), base, target, pairing)

    @cache
    def side(version: str) -> tuple[list[Measured], dict[tuple[str, str], str]]:
        return _runs(store, project, versions[version], task_type), _configuration(store, project, version)

    comparisons = []
    for old, new in pairs:
        (old_runs, old_config), (new_runs, new_config) = side(old), side(new)
        changes = [
            ConfigChange(*setting, old_config[setting], value)
            for setting, value in sorted(new_config.items())
            if old_config.get(setting, value) != value
        ]
        changes += _announced(store, project, versions[old], versions[new], changes)
        comparisons.append(compare(old, new, (old_runs, new_runs), changes))
    if task_type is not None and not any(side(version)[0] for pair in pairs for version in pair):
        raise NotFound(f"these versions have no runs of the task type {task_type!r}")
    return sorted(comparisons, key=lambda each: each.verdict != "regression")


def _pairs(project: str, known: list[str], base: str | None, target: str | None, pairing: str) -> list[tuple[str, str]]:
    if pairing not in PAIRINGS:
        raise BadQuery(f"pairing must be one of {', '.join(PAIRINGS)}, not {pairing!r:.40}")
    for name in (base, target):
        if name is not None and name not in known:
            raise NotFound(f"project {project!r} has no version {name!r}; known: {', '.join(known[-20:]) or 'none'}")
    if len(known) < 2:
        raise NotFound(f"project {project!r} has runs of {len(known)} version(s): label runs with `version` to compare")
    last = known.index(target or known[-1])
    first = known.index(base) if base else max(0, last - 1) if pairing == "previous" else 0
    if first == last:
        raise BadQuery(f"{known[last]!r} would be compared with itself: name another base or target")
    if pairing == "each":
        return list(pairwise(known[min(first, last) : max(first, last) + 1]))[-MAX_PAIRS:]
    return [(known[first], known[last])]


def _runs(store: Store, project: str, version: dict[str, Any], task_type: str | None) -> list[Measured]:
    of_task = "" if task_type is None else "AND task_type = {task_type:String}"
    scope = (
        f"project = {{project:String}} AND version = {{version:String}} {of_task} AND ended_at BETWEEN "
        "parseDateTime64BestEffort({first_at:String}, 6) AND parseDateTime64BestEffort({last_at:String}, 6)"
    )
    # The newest are found first, so that only their figures are read.
    rows = store.query(
        f"SELECT task_type, run_id, figures FROM drift_points_stored WHERE {scope} AND ended_at >= ("
        f"SELECT min(ended_at) FROM (SELECT ended_at FROM drift_points_stored WHERE {scope} "
        f"ORDER BY ended_at DESC LIMIT {MAX_RUNS})) ORDER BY ended_at DESC, run_id LIMIT {MAX_RUNS}",
        version | {"project": project, "task_type": task_type or ""},
    )
    return list({row["run_id"]: Measured(row["task_type"], row["figures"]) for row in rows}.values())


def _configuration(store: Store, project: str, version: str) -> dict[tuple[str, str], str]:
    """The commonest value of each agent's prompt, model, tools and parameters in the version's newest runs."""
    seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in store.query(
        "SELECT agents FROM runs_stored WHERE project = {project:String} AND version = {version:String} "
        f"AND agents != '{{}}' ORDER BY block, recency LIMIT {_CONFIG_RUNS}",
        {"project": project, "version": version},
    ):
        for name, agent in msgspec.json.decode(row["agents"], type=dict[str, AgentFigures]).items():
            for what, value in settings_of(agent).items():
                seen[name, what][value] += 1
    tops = {setting: (*values.most_common(1)[0], values.total()) for setting, values in seen.items()}
    return {setting: value for setting, (value, count, total) in tops.items() if 2 * count > total}


def _announced(
    store: Store, project: str, base: dict[str, Any], target: dict[str, Any], observed: list[ConfigChange]
) -> list[ConfigChange]:
    """`change` events from the base's first run to the target's, that the runs themselves do not show."""
    known = {(change.component, change.what) for change in observed}
    return [
        ConfigChange(row["component"], row["what"], row["before"], row["after"])
        for row in list_changes(store, project, parse_time(base["first_at"]), parse_time(target["first_at"]), 50)
        if row["source"] == "event" and (row["component"], row["what"]) not in known
    ]
