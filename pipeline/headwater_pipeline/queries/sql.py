"""A person's own query over the stable views: read-only, and bounded in time, memory and size."""

import re
import threading
from typing import Any

import msgspec

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.sql_guard import ONLY_SELECT, Catalogue, check_tree, stable_views
from headwater_pipeline.store import Store, StoreError

DEFAULT_ROWS = 1000
MAX_ROWS = 100_000
MAX_QUERY_BYTES = 16_000

_LIMITS = {"max_execution_time": 30, "max_memory_usage": 2**30, "max_result_bytes": 64 * 2**20, "max_threads": 2}
_ADVICE = {
    "TIMEOUT_EXCEEDED": "the query ran out of time: narrow it by project and time",
    "TOO_SLOW": "the query would run out of time: narrow it by project and time",
    "MEMORY_LIMIT_EXCEEDED": "the query needs too much memory: narrow it, or group by less",
    "TOO_MANY_ROWS_OR_BYTES": "the result is too large: select fewer rows or columns",
}
# The pipeline's writes and the pages share the store's connections, and must always find one.
_turns = threading.Semaphore(2)
_MAX_WAIT = 20


class Busy(Exception):
    """Other queries held every turn for too long."""


class Column(msgspec.Struct):
    name: str
    type: str


class Result(msgspec.Struct):
    columns: list[Column]
    rows: list[dict[str, Any]]
    # There were more rows than the limit.
    truncated: bool


def run_sql(store: Store, query: str, limit: int = DEFAULT_ROWS) -> Result:
    """Blocks. Raises BadQuery for whatever is refused or fails, Busy, and StoreError if ClickHouse is away."""
    if not query.strip():
        raise BadQuery("the query is empty: try SHOW TABLES")
    if len(query.encode()) > MAX_QUERY_BYTES:
        raise BadQuery(f"the query is over {MAX_QUERY_BYTES:,} bytes")
    if not 1 <= limit <= MAX_ROWS:
        raise BadQuery(f"limit must be from 1 to {MAX_ROWS}")
    if not _turns.acquire(timeout=_MAX_WAIT):
        raise Busy("other queries are still running: try again")
    try:
        return _fetch(store, _vetted(store, query), limit)
    except StoreError as error:
        if error.unreachable:
            raise
        raise BadQuery(_explain(str(error))) from None
    finally:
        _turns.release()


def _vetted(store: Store, query: str) -> str:
    """One statement, as ClickHouse writes it. The text goes in as a value, so none of it runs before it is judged."""
    statement: str = _apply(store, "formatQuerySingleLine", query)
    if statement == "SHOW TABLES":
        return f"SELECT arrayJoin({list(stable_views())}) AS name"
    if described := re.fullmatch(r"DESCRIBE TABLE (\w+)", statement):
        if described[1] not in stable_views():
            raise BadQuery(f"{described[1]!r:.100} is not one of the views: {', '.join(stable_views())}")
        return (
            "SELECT name, type FROM system.columns "
            f"WHERE database = currentDatabase() AND table = '{described[1]}' ORDER BY position"
        )
    check_tree(msgspec.json.decode(_apply(store, "parseQueryToJSON", statement)), Catalogue.of(store))
    return statement


def _apply(store: Store, function: str, text: str) -> Any:
    return store.query(f"SELECT {function}({{text:String}}) AS result", {"text": text})[0]["result"]


def _fetch(store: Store, statement: str, limit: int) -> Result:
    # In a clause, settings end with the query. chDB would keep a connection read-only for good after a SET.
    settings = ", ".join(f"{name} = {value}" for name, value in _LIMITS.items())
    bounded = f"SELECT * FROM ({statement}) LIMIT {limit + 1} SETTINGS {settings}, readonly = 1"
    with store.connection() as client:
        reply = msgspec.json.decode(client.raw_query(bounded, fmt="JSONCompact"))
    if "exception" in reply:
        raise StoreError(reply["exception"])
    columns = msgspec.convert(reply["meta"], list[Column])
    names = [column.name for column in columns]
    rows = reply["data"][:limit] + ([reply["totals"]] if "totals" in reply else [])
    return Result(columns, [dict(zip(names, row, strict=True)) for row in rows], len(reply["data"]) > limit)


def _explain(message: str) -> str:
    """ClickHouse's own words, without its address and the query that was put around the person's."""
    if "does not support JSON serialization" in message:
        return ONLY_SELECT
    if re.search(r"`parseQueryToJSON` does not exist.*\(UNKNOWN_FUNCTION\)", message, re.DOTALL):
        return "queries cannot be checked on this server: they need ClickHouse 26.8 or later"
    if advice := next((words for code, words in _ADVICE.items() if f"({code})" in message), None):
        return advice
    cause = message.partition("DB::Exception: ")[2] or message
    hint = re.search(r"Maybe you meant: \[.*?]", cause)
    cause = re.split(r"[.: ]* [Ii]n scope |\. Expected one of|\.? \([A-Z_]+\)| \(for url ", cause)[0]
    return cause[:1000] + (f". {hint[0]}" if hint and hint[0] not in cause else "")
