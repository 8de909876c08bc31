"""The token rates behind the live charts."""

from typing import Any

from headwater_pipeline.store import Store


def rates_since(store: Store, project: str, cursor: int, start: float, limit: int) -> list[dict[str, Any]]:
    """The newest `{cursor, agent, at, rate}` from `start` on that were stored after `cursor`, in order of storage."""
    return store.query(
        "SELECT toUnixTimestamp64Micro(stored_at) AS cursor, agent, toUnixTimestamp64Milli(series.at) / 1e3 AS at, "
        "token_rate AS rate FROM agent_series_stored AS series WHERE project = {project:String} "
        "AND series.at >= fromUnixTimestamp64Micro({start:Int64}) AND cursor > {cursor:Int64} "
        "ORDER BY cursor DESC, at DESC LIMIT {limit:UInt32}",
        {"project": project, "start": int(start * 1e6), "cursor": cursor, "limit": limit},
    )[::-1]


def rates_between(store: Store, project: str, agent: str, start: float, end: float) -> list[dict[str, Any]]:
    """`{at, value}` for each status of one agent that had a token rate, oldest first."""
    return store.query(
        "SELECT at, token_rate AS value FROM agent_series WHERE project = {project:String} AND agent = {agent:String} "
        "AND at BETWEEN fromUnixTimestamp64Micro({start:Int64}) AND fromUnixTimestamp64Micro({end:Int64}) "
        "AND token_rate IS NOT NULL ORDER BY at",
        {"project": project, "agent": agent, "start": int(start * 1e6), "end": int(end * 1e6)},
    )
