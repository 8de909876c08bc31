"""Rows hold times as JSON numbers. ClickHouse reads those only from 26.8 on, and reads quoted times everywhere."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
from clickhouse_connect.driver import Client

_ROW = msgspec.json.Decoder(dict[str, msgspec.Raw])
_READS_NUMBERS = (
    "SELECT count() FROM system.settings WHERE name = 'input_format_read_datetime_number_as_raw_value' AND value = '0'"
)
_TIME_COLUMNS = "SELECT table, name FROM system.columns WHERE database = currentDatabase() AND type LIKE '%DateTime%'"


def columns_to_quote(client: Client) -> dict[str, list[str]]:
    """By table. Empty where the server reads numbers, which also depends on its `compatibility` setting."""
    columns: dict[str, list[str]] = defaultdict(list)
    if not int(client.raw_query(_READS_NUMBERS, fmt="TSV")):
        for line in client.raw_query(_TIME_COLUMNS, fmt="TSV").decode().splitlines():
            table, name = line.split("\t")
            columns[table].append(name)
    return dict(columns)


def quote_times(json_lines: bytes, columns: list[str]) -> bytes:
    return b"".join(_quoted(line, columns) + b"\n" for line in json_lines.splitlines())


def _time(seconds: float) -> datetime:
    """Digits past the microsecond are cut off, as in a block of columns, so that a row has the same key either way."""
    nearest = datetime.fromtimestamp(seconds, UTC)
    return nearest - timedelta(microseconds=1) if nearest.timestamp() > seconds else nearest


def _quoted(line: bytes, columns: list[str]) -> bytes:
    # What is wrong with a row is for ClickHouse to say.
    with suppress(ValueError, OverflowError, OSError):
        row: dict[str, object] = dict(written := _ROW.decode(line))
        for name in columns:
            if name in written and (value := bytes(written[name]))[:1] not in (b'"', b"n"):
                row[name] = _time(float(value))
        return msgspec.json.encode(row)
    return line
