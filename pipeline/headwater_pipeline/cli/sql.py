"""`headwater sql`."""

import argparse
import codecs
import csv
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from rich.cells import cell_len

from headwater_pipeline.cli.common import add_server, print_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.files import open_text
from headwater_pipeline.terminal import plain
from headwater_schemas.plurals import counted

# Percent-encoded, anything longer might not fit a request line. The server has the same cap.
_MAX_QUERY_BYTES = 16_000
_WIDEST_PADDING = 60
_QUERY_START = re.compile(r"\s*(select|with)\s", re.IGNORECASE)


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("query", nargs="?", metavar="QUERY", help="one SELECT, a .sql file, or - for standard input")
    source.add_argument("-f", "--file", type=Path, metavar="FILE", help="read the query from this file")
    parser.add_argument("--limit", type=int, metavar="N", help="at most this many rows, up to 100000 [default 1000]")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON: {columns, rows, truncated}")
    form.add_argument("--csv", action="store_true", help="print CSV, with a header")
    add_server(parser)
    parser.epilog = "`SHOW TABLES` lists the views, and `DESCRIBE runs` the columns of one."


def run(args: argparse.Namespace) -> int:
    result = Server(args).get("/api/sql", {"q": _query(args), "limit": args.limit})
    names = [column["name"] for column in result["columns"]]
    rows = [[row[name] for name in names] for row in result["rows"]]
    if args.json:
        print_json(result)
    elif args.csv:
        _print_csv(names, rows)
    else:
        _print_table(names, rows)
    if result["truncated"]:
        print(f"headwater sql: cut at {counted(len(rows), 'row')}: raise --limit, or narrow it", file=sys.stderr)
    return 0


def _query(args: argparse.Namespace) -> str:
    written: str = args.query or ""
    names_a_file = written == "-" or (written.lower().endswith(".sql") and not _QUERY_START.match(written))
    path = args.file or (written if names_a_file else None)
    text = b"".join(open_text(path)) if path else written.encode(errors="surrogateescape")
    if len(text) > _MAX_QUERY_BYTES:
        raise CommandError(f"the query is over {_MAX_QUERY_BYTES:,} bytes")
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise CommandError("the query is not UTF-8 text") from None


def _text(value: Any, null: str) -> str:
    if value is None:
        return null
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _print_csv(names: list[str], rows: list[list[Any]]) -> None:
    """A file or a pipe gets the values exactly, in UTF-8 whatever the locale."""
    shown = plain if sys.stdout.isatty() else str
    writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer))
    writer.writerows([shown(_text(value, "")) for value in row] for row in [names, *rows])
    sys.stdout.flush()


def _print_table(names: list[str], rows: list[list[Any]]) -> None:
    columns = [_column(name, [row[index] for row in rows]) for index, name in enumerate(names)]
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())
    print(f"({counted(len(rows), 'row')})")


def _column(name: str, values: list[Any]) -> list[str]:
    """The heading, a rule and the cells, padded alike. Nothing is shortened."""
    heading, *cells = (plain(_text(value, "NULL")) for value in [name, *values])
    width = min(max(map(cell_len, [heading, *cells])), _WIDEST_PADDING)
    numeric = all(value is None or type(value) in (int, float) for value in values)
    padded = ((cell, " " * (width - cell_len(cell))) for cell in [heading, "-" * width, *cells])
    return [padding + cell if numeric else cell + padding for cell, padding in padded]
