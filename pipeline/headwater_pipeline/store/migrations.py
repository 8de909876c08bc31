"""Apply the numbered migrations. Each statement is idempotent, so a crash or a second server repeats no harm."""

import re
from collections.abc import Iterator
from importlib.resources import files

from clickhouse_connect.driver import Client

_LEDGER = """CREATE TABLE IF NOT EXISTS schema_migrations
(number UInt32, name String, applied_at DateTime DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY number"""


class NewerSchemaError(RuntimeError):
    """The tables were migrated by a later release."""


def migrate(client: Client) -> None:
    client.command(_LEDGER)
    applied = set(map(int, client.raw_query("SELECT number FROM schema_migrations", fmt="TSV").split()))
    known = list(_migrations())
    if applied and max(applied) > known[-1][0]:
        raise NewerSchemaError(f"the store has migration {max(applied)}, from a newer Headwater: upgrade this one")
    for number, name, text in known:
        if number not in applied:
            for statement in _statements(text):
                client.command(statement)
            client.command(f"INSERT INTO schema_migrations (number, name) VALUES ({number}, '{name}')")


def _migrations() -> Iterator[tuple[int, str, str]]:
    for file in sorted((files("headwater_schemas") / "migrations").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".sql"):
            yield int(file.name.partition("_")[0]), file.name, file.read_text(encoding="utf-8")


def _statements(text: str) -> list[str]:
    bare = re.sub(r"^\s*--.*$", "", text, flags=re.MULTILINE)
    return [statement.strip() for statement in re.split(r";[ \t]*$", bare, flags=re.MULTILINE) if statement.strip()]
