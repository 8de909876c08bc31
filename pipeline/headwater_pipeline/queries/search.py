"""Find what an id or a label belongs to."""

from typing import NamedTuple

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import require_project
from headwater_pipeline.store import Store
from headwater_schemas.event import LABELS
from headwater_schemas.limits import MAX_NAME_LENGTH

MAX_A_KIND = 20
# The columns of `runs` that are searched. A match in the first two is one run.
_OF_RUNS = ("run_id", "app_run_id", *(label for label in LABELS if label != "app_run_id"))
_OF_EVENTS = ("event_id", "span_id", "response_id", "id", "model", "provider", "tool")
_IN_PROJECT = "({project:String} = '' OR project = {project:String})"
_NAMED = (
    ("incident", "incidents_stored", "id"),
    ("finding", "findings_stored", "id"),
    ("agent", "agents_stored", "agent"),
    ("project", "projects_stored", "project"),
)


class Match(NamedTuple):
    # A label, `run_id`, `incident`, `finding`, `agent`, `project`, or a field of events.
    kind: str
    value: str
    project: str
    # The run to open, where the match is in one.
    run_id: str | None
    runs: int | None
    is_exact: bool


def search(store: Store, text: str, project: str | None = None, thorough: bool = False) -> list[Match]:
    """What has exactly this id or label. Raises BadQuery and NotFound.

    A `thorough` search reads every run and event. It also finds part of a label in any letter case, and the ids and
    names that only events have.
    """
    require_project(store, project)
    if not (text := text.strip()):
        return []
    if len(text) > MAX_NAME_LENGTH:
        raise BadQuery(f"an id or a label has at most {MAX_NAME_LENGTH} characters")
    params = {"text": text, "project": project or ""}
    holds = "positionCaseInsensitiveUTF8({}, {{text:String}}) > 0" if thorough else "{} = {{text:String}}"
    selects = [
        f"SELECT DISTINCT '{kind}' AS kind, toString({column}) AS value, toString(project) AS holder, '' AS run, "
        f"toUInt64(0) AS runs FROM {table} WHERE {holds.format(column)} AND {_IN_PROJECT} LIMIT {MAX_A_KIND}"
        for kind, table, column in _NAMED
    ]
    selects.append(_in_columns("runs_stored", _OF_RUNS, holds, "block = false"))
    if thorough:
        selects.append(_in_columns("events_stored", _OF_EVENTS, "{} = {{text:String}}", "run_id != ''"))
    matches = [
        Match(row["kind"], row["value"], row["holder"], row["run"] or None, row["runs"] or None, row["value"] == text)
        for row in store.query(" UNION ALL ".join(selects), params)
    ]
    return sorted(matches, key=lambda each: (not each.is_exact, each.kind != "user_id", each.kind, each.value))


def _in_columns(table: str, columns: tuple[str, ...], holds: str, where: str) -> str:
    pairs = ", ".join(f"('{name}', toString({name}))" for name in columns)
    return (
        "SELECT pair.1 AS kind, pair.2 AS value, toString(project) AS holder, argMax(run_id, arrived) AS run, "
        f"uniqExact(run_id) AS runs FROM {table} ARRAY JOIN [{pairs}] AS pair WHERE {where} AND {_IN_PROJECT} "
        f"AND ({' OR '.join(map(holds.format, columns))}) AND {holds.format('pair.2')} GROUP BY kind, value, holder "
        f"ORDER BY value != {{text:String}}, runs DESC, value LIMIT {MAX_A_KIND} BY kind"
    )
