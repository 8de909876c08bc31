"""Which kind of column holds each field of an event or a record."""

from collections.abc import Callable

from msgspec import inspect

from headwater_pipeline.columns import writing
from headwater_pipeline.columns.writing import Column

# What makes the column of each field, in the order of the fields.
Layout = dict[str, Callable[[str], Column]]

_TIMES = frozenset({"ts", "arrived", "deadline", "started_at", "ended_at", "listed_at", "filed_at"})
# Other text seldom repeats, and a dictionary would only cost.
_NAMES = frozenset({
    "project", "agent", "run_id", "task_type", "version", "model", "provider", "tool", "to_agent", "prompt_version",
    "capability",
})  # fmt: skip


def layout_of(struct: type) -> Layout:
    described = inspect.type_info(struct)
    assert isinstance(described, inspect.StructType)
    return {each.name: _column_for(each.name, each.type) for each in described.fields}


def kind_name(make: Callable[[str], Column]) -> str:
    """What the C code calls that kind of column."""
    return type(make("")).__name__


def _column_for(name: str, kind: inspect.Type) -> Callable[[str], Column]:
    match kind:
        case inspect.UnionType(types=[given, inspect.NoneType()]):
            return _column_for(name, given)
        case inspect.FloatType():
            return writing.Times if name in _TIMES else writing.Floats
        case inspect.IntType() | inspect.BoolType() | inspect.LiteralType(values=[int()]):
            return writing.Counts
        case inspect.LiteralType():
            return writing.Names
        case inspect.StrType():
            return writing.Names if name in _NAMES else writing.Texts
        case inspect.ListType(item_type=inspect.StrType()):
            return writing.TextLists
        case inspect.ListType(item_type=inspect.IntType()):
            return writing.CountLists
        case inspect.DictType(value_type=inspect.StrType()):
            return writing.TextMaps
        case inspect.DictType(value_type=inspect.ListType()):
            return writing.FigureMaps
        case _:
            return writing.Json
