"""Exact totals over the stored events. This reads them all, so pages use the run summaries instead."""

from typing import Any

import orjson

from headwater_pipeline.store import Store
from headwater_schemas.event import CONTROL_TYPES

_TOTALS = """
SELECT
    count() AS n_events,
    uniqExactIf(project, run_id, run_id != '' AND type != 'score') AS n_runs,
    countIf(type = 'llm_call') AS n_llm_calls,
    sumIf(ifNull(input_tokens, 0), type = 'llm_call') AS n_input_tokens,
    sumIf(ifNull(output_tokens, 0), type = 'llm_call') AS n_output_tokens,
    sumIf(ifNull(cached_tokens, 0), type = 'llm_call') AS n_cached_tokens,
    round(sumIf(ifNull(cost_usd, 0), type = 'llm_call'), 9) AS n_cost_usd,
    countIf(type = 'llm_call' AND cost_usd IS NULL) AS n_unpriced_llm_calls,
    countIf(type = 'tool_call') AS n_tool_calls,
    countIf(type = 'tool_call' AND status = 'error') AS n_tool_errors,
    sumMapIf(map(toString(agent), 1), type = 'llm_call') AS n_llm_calls_by_agent,
    sumMapIf(map(toJSONString([toString(agent), to_agent]), 1), type = 'handoff' AND to_agent != '') AS n_handoffs
FROM events
WHERE type NOT IN {control:Array(String)}
"""


def stored_totals(store: Store, project: str | None = None) -> dict[str, Any]:
    scope = "" if project is None else " AND project = {project:String}"
    row = store.query(_TOTALS + scope, {"control": sorted(CONTROL_TYPES), "project": project})[0]
    totals = {name.removeprefix("n_"): value for name, value in row.items()}
    totals["handoffs"] = sorted([*orjson.loads(pair), count] for pair, count in totals["handoffs"].items())
    return totals
