"""Apply the numbered migrations. Each statement is idempotent, so a crash or a second server repeats no harm."""

import re
from collections.abc import Iterator
from importlib.resources import files

from clickhouse_connect.driver import Client
from msgspec.structs import fields

from headwater_schemas.event import LATER_FIELDS, Event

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
    pending = [each for each in known if each[0] not in applied]
    for number, name, text in pending:
        for statement in _statements(text):
            client.command(statement)
        if number == pending[-1][0]:
            client.command(_events_view())
        client.command(f"INSERT INTO schema_migrations (number, name) VALUES ({number}, '{name}')")


def _events_view() -> str:
    """Made from `Event`, so that `extra['name']` goes on giving each field that was once unknown."""
    lists = {each.name for each in fields(Event) if each.type == list[str] | None}
    texts = ", ".join(
        f"'{name}', "
        + (f"if(empty({name}), '', toJSONString({name}))" if name in lists else f"ifNull(toString({name}), '')")
        for name in LATER_FIELDS
    )
    extra = f"mapUpdate(mapFilter((field, text) -> text != '', map({texts})), extra)"
    return f"CREATE OR REPLACE VIEW events AS SELECT * REPLACE ({extra} AS extra) FROM events_stored FINAL"


def _migrations() -> Iterator[tuple[int, str, str]]:
    for file in sorted((files("headwater_schemas") / "migrations").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".sql"):
            yield int(file.name.partition("_")[0]), file.name, file.read_text(encoding="utf-8")


def _statements(text: str) -> list[str]:
    bare = re.sub(r"^\s*--.*$", "", text, flags=re.MULTILINE)
    return [statement.strip() for statement in re.split(r";[ \t]*$", bare, flags=re.MULTILINE) if statement.strip()]
