"""Versions side by side, from the values that the drift detector stored, the runs' summaries and their scores."""

from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from headwater_pipeline.queries.drift import list_changes, list_versions
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.incidents import list_incidents
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.store import Store
from headwater_processors.drift.changes import settings_of
from headwater_processors.drift.comparison import Comparison, ConfigChange, Link, Measured, compare
from headwater_schemas.run import AgentFigures
from headwater_schemas.times import parse_time

# Each side is its version's newest runs, up to this many.
MAX_RUNS = 1000
MAX_PAIRS = 20
_CONFIG_RUNS = 50
PAIRINGS = ("first", "previous", "each")
_MAX_INCIDENTS = 3
# An incident may open this long after the run that shows it.
_INCIDENT_DELAY = 900.0

_decode_agents = msgspec.json.Decoder(dict[str, AgentFigures]).decode


class _Side(NamedTuple):
    runs: list[Measured]
    # When each of them ended, the newest first.
    ends: list[float]
    settings: dict[tuple[str, str], str]


def compare_versions(
    store: Store,
    project: str,
    base: str | None = None,
    target: str | None = None,
    pairing: str = "first",
    task_type: str | None = None,
    environment: str | None = None,
) -> list[Comparison]:
    """`target` defaults to the newest version, and `base` to the `first` or to the one `previous` to the target.

    `each` compares every consecutive pair between them (the last `MAX_PAIRS`), and gives regressions first.
    `environment` defaults to the one in which both versions have the most runs. Raises BadQuery and NotFound.
    """
    require_project(store, project)
    versions = {row["version"]: row for row in list_versions(store, project)}
    known = list(versions)
    if base is None and len(known) > 2 and target in (None, *known):
        known = _of_one_service(store, project, known, target)
    pairs = _pairs(project, known, base, target, pairing)

    @cache
    def side(version: str, place: str | None) -> _Side:
        return _side(store, versions[version] | {"project": project}, task_type, place)

    comparisons, found = [], 0
    for old, new in pairs:
        place = _environment(store, project, (old, new), environment)
        before, after = side(old, place), side(new, place)
        changes = [
            ConfigChange(*setting, before.settings[setting], value)
            for setting, value in sorted(after.settings.items())
            if before.settings.get(setting, value) != value
        ]
        changes += _announced(store, project, before.ends, parse_time(versions[new]["first_at"]), changes)
        comparison = compare(old, new, (before.runs, after.runs), changes)
        comparison.environment = place or None
        comparison.links = _links(store, project, comparison, versions[new], task_type)
        comparisons.append(comparison)
        found += len(before.runs) + len(after.runs)
    asked = {"of the task type": task_type, "in the environment": environment}
    if not found and (named := [f"{words} {name!r}" for words, name in asked.items() if name is not None]):
        raise NotFound(f"these versions have no runs {' '.join(named)}")
    return sorted(comparisons, key=lambda each: each.verdict != "regression")


def _of_one_service(store: Store, project: str, known: list[str], target: str | None) -> list[str]:
    """The versions that share a service with the target, or else with the newest that has an earlier one to share."""
    rows = store.query(
        "SELECT version, groupUniqArray(service) AS services FROM runs_stored "
        "WHERE project = {project:String} AND service != '' GROUP BY version",
        {"project": project},
    )
    services = {row["version"]: set(row["services"]) for row in rows}
    for newest in [target] if target else reversed(known):
        own = services.get(newest)
        # A version from before services were labelled may be of any.
        kin = [each for each in known if not own or services.get(each, own) & own]
        if kin.index(newest) > 0:
            return kin if target else kin[: kin.index(newest) + 1]
    return known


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


def _environment(store: Store, project: str, pair: tuple[str, str], asked: str | None) -> str | None:
    """Staging is not compared with production, unless the versions share no environment. Then this is None."""
    if asked is not None:
        return asked
    rows = store.query(
        "SELECT environment, least(countIf(version = {base:String}), countIf(version = {target:String})) AS runs "
        "FROM drift_points_stored WHERE project = {project:String} AND version IN ({base:String}, {target:String}) "
        "GROUP BY environment ORDER BY runs DESC, environment LIMIT 1",
        {"project": project, "base": pair[0], "target": pair[1]},
    )
    return rows[0]["environment"] if rows and rows[0]["runs"] else None


def _side(store: Store, version: dict[str, Any], task_type: str | None, environment: str | None) -> _Side:
    params = version | {"task_type": task_type or "", "environment": environment or ""}
    scope = "project = {project:String} AND version = {version:String}"
    scope += " AND task_type = {task_type:String}" * (task_type is not None)
    scope += " AND environment = {environment:String}" * (environment is not None)
    within = (
        f"FROM drift_points_stored WHERE {scope} AND ended_at BETWEEN "
        "parseDateTime64BestEffort({first_at:String}, 6) AND parseDateTime64BestEffort({last_at:String}, 6)"
    )
    # The newest are found first, so that only their figures are read.
    points = store.query(
        f"SELECT task_type, run_id, toFloat64(ended_at) AS at, figures {within} AND ended_at >= ("
        f"SELECT min(ended_at) FROM (SELECT ended_at {within} ORDER BY ended_at DESC LIMIT {MAX_RUNS})) "
        f"ORDER BY ended_at DESC, run_id LIMIT {MAX_RUNS}",
        params,
    )
    # These are in order of their start, so a few more are read.
    newest = f"FROM runs_stored WHERE {scope} AND revision > 0 ORDER BY block, recency LIMIT {MAX_RUNS * 6 // 5}"
    rows = store.query(f"SELECT run_id, revision, session_id, agent, failed_agent, agents {newest}", params)
    summaries: dict[str, dict[str, Any]] = {}
    for row in rows:
        if row["revision"] > summaries.get(row["run_id"], {}).get("revision", 0):
            summaries[row["run_id"]] = row | {"agents": _decode_agents(row["agents"])}
    scores = _scores(store, newest, params, summaries)
    runs = {
        row["run_id"]: _measured(row, summaries.get(row["run_id"]), scores.get(row["run_id"], [])) for row in points
    }
    settings = _configuration([row["agents"] for row in summaries.values()][:_CONFIG_RUNS])
    return _Side(list(runs.values()), [row["at"] for row in points], settings)


def _measured(point: dict[str, Any], summary: dict[str, Any] | None, scores: list[tuple[str, str, float]]) -> Measured:
    if summary is None:
        return Measured(point["task_type"], point["figures"])
    # The agent that begins a run also ends it, whoever failed.
    failed = summary["failed_agent"] if summary["failed_agent"] not in ("", summary["agent"]) else None
    return Measured(point["task_type"], point["figures"], summary["agents"], failed, scores)


def _scores(
    store: Store, newest: str, params: dict[str, Any], summaries: dict[str, dict[str, Any]]
) -> dict[str, list[tuple[str, str, float]]]:
    """By run. Each source's latest word counts, however late it came. A conversation's score goes to its last run."""
    last_runs = {row["session_id"]: run_id for run_id, row in reversed(summaries.items())}
    scores: dict[str, list[tuple[str, str, float]]] = defaultdict(list)
    for row in store.query(
        "SELECT run_id, session, name, agent, avg(latest) AS score FROM ("
        "SELECT run_id, if(run_id = '', session_id, '') AS session, name, agent, argMax(score, ts) AS latest "
        f"FROM scores WHERE project = {{project:String}} AND (run_id IN (SELECT run_id {newest}) "
        f"OR (run_id = '' AND session_id != '' AND session_id IN (SELECT session_id {newest}))) "
        "GROUP BY run_id, session, name, agent, source) GROUP BY run_id, session, name, agent ORDER BY name, agent",
        params,
    ):
        scores[row["run_id"] or last_runs.get(row["session"], "")].append((row["name"], row["agent"], row["score"]))
    return scores


def _configuration(runs: list[dict[str, AgentFigures]]) -> dict[tuple[str, str], str]:
    """The commonest value of each agent's prompt, model, tools and parameters."""
    seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for agents in runs:
        for name, agent in agents.items():
            for what, value in settings_of(agent).items():
                seen[name, what][value] += 1
    tops = {setting: (*values.most_common(1)[0], values.total()) for setting, values in seen.items()}
    return {setting: value for setting, (value, count, total) in tops.items() if 2 * count > total}


def _announced(
    store: Store, project: str, base_ends: list[float], released_at: float, observed: list[ConfigChange]
) -> list[ConfigChange]:
    """`change` events that the runs do not show, from after nearly all of the base's runs until the release."""
    earlier = [at for at in base_ends if at < released_at]
    if not earlier:
        return []
    known = {(change.component, change.what) for change in observed}
    return [
        ConfigChange(row["component"], row["what"], row["before"], row["after"])
        for row in list_changes(store, project, earlier[len(earlier) // 10], released_at, 50)
        if row["source"] == "event" and (row["component"], row["what"]) not in known
    ]


def _links(store: Store, project: str, found: Comparison, target: dict[str, Any], task_type: str | None) -> list[Link]:
    def path(page: str, **query: str | None) -> str:
        return f"{page}?{urlencode({name: value for name, value in ({'project': project} | query).items() if value})}"

    asked = {"base": found.base, "target": found.target, "task_type": task_type, "environment": found.environment}
    links = [Link("comparison", "The comparison", path("/compare", **asked))]
    agents = found.suspect.split("->") if found.suspect else []
    links += [Link("agent", f"The agent {agent}", path("/agent", name=agent)) for agent in agents]
    if found.changes:
        links.append(Link("change", "The changes", path("/changes")))
    began, ended = parse_time(target["first_at"]), parse_time(target["last_at"]) + _INCIDENT_DELAY
    during = [
        incident
        for incident in list_incidents(store, project, state="all", since=began, limit=200)
        if parse_time(incident.opened_at) <= ended
        and incident.environment in (None, found.environment or incident.environment)
    ]
    # One with another cause matters too, since it may be why the version looks worse.
    during.sort(key=lambda incident: incident.latest_cause.name not in (found.target, found.suspect))
    return links + [
        Link("incident", f"Incident: {each.title}", f"/incidents/{quote(each.id, safe='')}")
        for each in during[:_MAX_INCIDENTS]
    ]
