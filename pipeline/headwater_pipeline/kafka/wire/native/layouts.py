"""Blocks of columns: which kind of column holds each field, and the record that carries a block of events."""

from msgspec import inspect

from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.wire.envelope import COLUMNS, LINES, VERSION, Envelope
from headwater_schemas.drift import DriftPoints
from headwater_schemas.run import OpenRun, RunSummary

# The records that come with every run.
STORED_AS_COLUMNS = (RunSummary, OpenRun, DriftPoints)

_TIMES = frozenset({"ts", "arrived", "deadline", "started_at", "ended_at", "listed_at", "filed_at"})
# Other text seldom repeats, and a dictionary would only cost.
_NAMES = frozenset({
    "project", "agent", "run_id", "task_type", "version", "model", "provider", "tool", "to_agent", "prompt_version",
    "capability", "service", "environment", "tenant", "user_id", "session_id",
})  # fmt: skip


def layout_of(struct: type) -> dict[str, str]:
    """Each field that is stored, in order, and what the C code calls its kind of column."""
    described = inspect.type_info(struct)
    assert isinstance(described, inspect.StructType)
    return {each.name: _column_for(each.name, each.type) for each in described.fields if each.name != "supersedes"}


def send_block(
    outbox: Outbox, topic: str, partition: int, block: bytes, clocks: dict[int, float], sources: int
) -> None:
    """Events, a tick, or both."""
    if block or clocks:
        envelope = Envelope(VERSION, [], clocks, sources, format=COLUMNS if block else LINES)
        outbox.send(topic, partition, block, headers=envelope.headers())


def _column_for(name: str, kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=[given, inspect.NoneType()]):
            return _column_for(name, given)
        case inspect.FloatType():
            return "Times" if name in _TIMES else "Floats"
        case inspect.IntType() | inspect.BoolType() | inspect.LiteralType(values=[int()]):
            return "Counts"
        case inspect.LiteralType():
            return "Names"
        case inspect.StrType():
            return "Names" if name in _NAMES else "Texts"
        case inspect.ListType(item_type=inspect.StrType()):
            return "TextLists"
        case inspect.ListType(item_type=inspect.IntType()):
            return "CountLists"
        case inspect.DictType(value_type=inspect.StrType()):
            return "TextMaps"
        case inspect.DictType(value_type=inspect.ListType()):
            return "FigureMaps"
        case _:
            return "Json"
