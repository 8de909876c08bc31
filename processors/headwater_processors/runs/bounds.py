"""Keeping a summary small enough for one Kafka record, beside the revision that it supersedes."""

from typing import Any, Final

import msgspec
import xxhash

from headwater_schemas.run import RunSummary

MAX_SETTING_BYTES: Final = 4096
MAX_SUMMARY_BYTES: Final = 240_000
# JSON's escapes, and the names that a route and handoffs repeat, make a summary at most so many times its run's state.
_MOST_GROWTH: Final = 25

_encode: Final = msgspec.json.Encoder().encode


def bounded_params(params: dict[str, Any]) -> dict[str, Any]:
    """Large ones become a digest, so that a change is still seen."""
    if len(_encode(params)) <= MAX_SETTING_BYTES:
        return params
    return {"digest": xxhash.xxh3_64_hexdigest(msgspec.json.encode(params, order="sorted"))}


def bounded_tools(tools: list[str]) -> list[str]:
    if len(_encode(tools)) <= MAX_SETTING_BYTES:
        return tools
    return [f"{len(tools)} tools ({xxhash.xxh3_64_hexdigest(_encode(sorted(tools)))})"]


def fit(summary: RunSummary, state_bytes: int) -> None:
    """Halve whatever is largest until the whole fits. The run's own totals stay exact."""
    if state_bytes * _MOST_GROWTH <= MAX_SUMMARY_BYTES:
        return
    while len(_encode(summary)) > MAX_SUMMARY_BYTES:
        summary.truncated = True
        parts = (summary.graph, summary.route, summary.handoffs, summary.agents)
        graph, route, handoffs, agents = [len(_encode(part)) for part in parts]
        if summary.graph and graph >= max(handoffs, agents):
            # Turns refer to each other by their places, so a part of the graph is no graph.
            summary.graph, summary.parallel, summary.critical_path = [], [], []
        elif route >= max(handoffs, agents):
            summary.route = summary.route[: len(summary.route) // 2]
        elif handoffs >= agents:
            summary.handoffs = summary.handoffs[: len(summary.handoffs) // 2]
        else:
            _halve_agents(summary)


def _halve_agents(summary: RunSummary) -> None:
    detailed = [each for each in summary.agents.values() if each.by_tool or each.tools or each.params]
    for figures in detailed[len(detailed) // 2 :]:
        figures.by_tool, figures.tools, figures.params = {}, None, None
    if not detailed:
        summary.agents = dict(list(summary.agents.items())[: len(summary.agents) // 2])
