"""How much of the OpenTelemetry traffic was understood."""

from typing import Any

from headwater_pipeline.queries.scope import parse_range, require_project
from headwater_pipeline.store import Store

_IN_SCOPE = """
FROM span_counts
WHERE ({project:String} = '' OR project = {project:String})
  AND toFloat64(minute) + 60 >= toFloat64(now()) - {range:Float64}
"""


def span_counts(store: Store, project: str | None, time_range: str | None) -> dict[str, Any]:
    """Spans by kind, and the commonest of those that were not understood. Raises NotFound and BadQuery."""
    params = {"project": project or "", "range": parse_range(time_range) or 1e12}
    kinds = store.query(f"SELECT kind, sum(spans) AS total {_IN_SCOPE} GROUP BY kind ORDER BY kind", params)
    if not kinds:
        # A project whose spans gave no event at all is not listed, and is the one that most needs this answer.
        require_project(store, project)
    unknown = store.query(
        f"SELECT scope, name, sum(spans) AS total {_IN_SCOPE} AND kind = 'unknown' "
        "GROUP BY scope, name ORDER BY total DESC, scope, name LIMIT 100",
        params,
    )
    by_kind = {row["kind"]: row["total"] for row in kinds}
    return {
        "spans": sum(by_kind.values()),
        "not_understood": by_kind.get("unknown", 0),
        "by_kind": by_kind,
        "unknown": [{"scope": row["scope"], "name": row["name"], "spans": row["total"]} for row in unknown],
    }
