"""Outputs as rows: JSON Lines, which ClickHouse parses itself, so no Python runs for each column."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from headwater_processors.processor import Output
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding

EVENTS_TABLE = "events_stored"
FINDINGS_TABLE = "findings_stored"

encode_lines = msgspec.json.Encoder().encode_lines


def table_of(output: Output) -> str | None:
    if isinstance(output, Event):
        return EVENTS_TABLE
    return FINDINGS_TABLE if isinstance(output, Finding) else output.TABLE


def rows_by_table(outputs: Iterable[Output]) -> dict[str, bytes]:
    grouped: dict[str, list[Output]] = defaultdict(list)
    for output in outputs:
        if table := table_of(output):
            grouped[table].append(output)
    return {table: encode_lines(rows) for table, rows in grouped.items()}
