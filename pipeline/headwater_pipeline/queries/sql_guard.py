"""What a person's query may hold, judged on the syntax tree that ClickHouse itself makes of it.

`readonly` is not enough: under it chDB still reads files and URLs. So whatever is not listed here is refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Self

from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.store import Store

Node = dict[str, Any]

ONLY_SELECT = "only SELECT, SHOW TABLES and DESCRIBE VIEW_NAME can be run: the store is read-only here"

_NODES = {
    "SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "Subquery", "WithElement", "ExpressionList",
    "Literal", "Identifier", "Function", "TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression",
    "TableIdentifier", "TableJoin", "ArrayJoin", "SampleRatio", "OrderByElement", "InterpolateElement",
    "WindowDefinition", "WindowListElement", "Asterisk", "QualifiedAsterisk", "ColumnsRegexpMatcher",
    "ColumnsListMatcher", "QualifiedColumnsRegexpMatcher", "QualifiedColumnsListMatcher", "ColumnsTransformerList",
    "ColumnsApplyTransformer", "ColumnsExceptTransformer", "ColumnsReplaceTransformer",
    "ColumnsReplaceTransformerReplacement",
}  # fmt: skip
_CLAUSES = {
    "out_file": "INTO OUTFILE is not allowed: redirect the command's output",
    "format_ast": "FORMAT is not allowed: use --json or --csv",
    "settings_ast": "SETTINGS is not allowed",
    "settings": "SETTINGS is not allowed",
    "table_function": "table functions are not allowed: a query reads only Headwater's views",
}
# The categories of `system.functions` that only compute on their arguments.
_CATEGORIES = [
    "Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional", "Dates and Times",
    "Distance", "Encoding", "Hash", "IP Address", "JSON", "Logical", "Map", "Mathematical", "Null", "Random Number",
    "Rounding", "String", "String Replacement", "String Search", "String Splitting", "Time Window", "Tuple",
    "Type Conversion", "ULID", "URL", "UUID",
]  # fmt: skip
# The harmless ones of the other categories, and what the parser writes as a function.
_OTHER_FUNCTIONS = [
    "bar", "byteSize", "caseWithExpression", "countDigits", "currentDatabase", "currentUser", "digits", "exists",
    "formatReadableDecimalSize", "formatReadableQuantity", "formatReadableSize", "formatReadableTimeDelta", "grouping",
    "identity", "lambda", "materialize", "minSampleSizeContinuous", "minSampleSizeConversion", "parseTimeDelta",
    "revision", "rowNumberInAllBlocks", "seriesDecomposeSTL", "seriesOutliersDetectTukey", "throwIf", "toTypeName",
    "transform", "unnest", "untuple", "version",
]  # fmt: skip
_COMBINATOR = re.compile("(if|array|map|distinct|ornull|ordefault|foreach|resample|argmin|argmax|state|merge)$")
# A name on the right of these is read as a table.
_IN = re.compile("(global)?(not)?(null)?in(ignoreset)?")


@cache
def stable_views() -> tuple[str, ...]:
    """The views that the migrations make. One that somebody added to the database could read anything."""
    migrations = [file for file in (files("headwater_schemas") / "migrations").iterdir() if file.name.endswith(".sql")]
    text = "\n".join(file.read_text(encoding="utf-8") for file in migrations)
    return tuple(sorted(set(re.findall(r"^CREATE (?:OR REPLACE )?VIEW (?:IF NOT EXISTS )?(\w+)", text, re.MULTILINE))))


@dataclass(frozen=True)
class Catalogue:
    """What names mean in one store. Functions are in lower case."""

    database: str
    other_databases: set[str]
    other_tables: set[str]
    functions: set[str]
    aggregates: set[str]
    allowed_functions: set[str]
    table_functions: set[str]

    @classmethod
    def of(cls, store: Store) -> Self:
        [names] = store.query(
            "WITH allowed AS (SELECT name FROM system.functions WHERE origin = 'System' "
            "AND (categories IN {categories:Array(String)} OR name IN {others:Array(String)})) SELECT "
            "(SELECT groupArray(name) FROM system.databases WHERE name != currentDatabase()) AS other_databases, "
            "(SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase() "
            "AND name NOT IN {views:Array(String)}) AS other_tables, "
            "(SELECT groupArray(lower(name)) FROM system.table_functions) AS table_functions, "
            "groupArray(lower(name)) AS functions, groupArrayIf(lower(name), is_aggregate) AS aggregates, "
            "groupArrayIf(lower(name), name IN allowed OR alias_to IN allowed) AS allowed_functions "
            "FROM system.functions",
            {"categories": _CATEGORIES, "others": _OTHER_FUNCTIONS, "views": list(stable_views())},
        )
        names["allowed_functions"] += map(str.lower, _OTHER_FUNCTIONS)
        return cls(store.database, **{kind: set(listed) for kind, listed in names.items()})

    def allows(self, function: str) -> bool:
        name = function.lower()
        # `format` is both kinds of function, and an alias could carry it to where a table is read.
        if name in self.table_functions:
            return False
        if name in self.allowed_functions or _IN.fullmatch(name):
            return True
        if name in self.functions:
            return False
        while name not in self.aggregates and (suffix := _COMBINATOR.search(name)):
            name = name[: suffix.start()]
        return name in self.aggregates


def check_tree(tree: Node, catalogue: Catalogue) -> None:
    """Raises BadQuery unless the tree, from `parseQueryToJSON`, is a SELECT that only computes on the views."""
    if tree["type"] not in ("SelectWithUnionQuery", "SelectIntersectExceptQuery"):
        raise BadQuery(ONLY_SELECT)
    nodes = list(_nodes(tree))
    readable = {*stable_views(), *(node["name"] for node in nodes if node["type"] == "WithElement")}
    for node in nodes:
        kind = node["type"]
        if kind not in _NODES:
            raise BadQuery(f"this query has a part that is not allowed: {kind}")
        if clauses := node.keys() & _CLAUSES.keys():
            raise BadQuery(_CLAUSES[min(clauses)])
        if kind == "TableIdentifier":
            _check_table(node, readable, catalogue)
        if kind in ("TableIdentifier", "Identifier"):
            _check_name(node, catalogue)
        elif kind == "Function":
            _check_function(node["name"], catalogue)
            _check_set(node, readable, catalogue)
        elif node.get("func_name"):
            _check_function(node["func_name"], catalogue)


def _nodes(tree: Node) -> Iterator[Node]:
    """Every node, under whatever key, so that a clause that a later ClickHouse adds is judged too."""
    pending: list[Any] = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if "type" in value:
                yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _parts(name: Node, catalogue: Catalogue) -> list[str]:
    parts: list[str] = name.get("name_parts") or [name.get("name", "")]
    return parts[1:] if len(parts) > 1 and parts[0] == catalogue.database else parts


def _check_table(name: Node, readable: set[str], catalogue: Catalogue, advice: str = "") -> None:
    parts = _parts(name, catalogue)
    if len(parts) != 1 or parts[0] not in readable:
        raise BadQuery(f"{name.get('name')!r:.100} is not one of the views: {', '.join(stable_views())}{advice}")


def _check_name(name: Node, catalogue: Catalogue) -> None:
    """An alias, or a WITH that is out of scope, could otherwise stand for a table under a harmless name."""
    parts = _parts(name, catalogue)
    if parts[0] in catalogue.other_tables or (len(parts) > 1 and parts[0] in catalogue.other_databases):
        raise BadQuery(f"{name['name']!r:.100} names a table or a database that a query may not read")
    # In `arrayMap(file, paths)` a bare name is a function.
    if len(parts) == 1 and parts[0].lower() in catalogue.functions and not catalogue.allows(parts[0]):
        raise BadQuery(f"the function {parts[0]!r} is not allowed. If that is an alias of yours, choose another")


def _check_function(name: str, catalogue: Catalogue) -> None:
    if not catalogue.allows(name):
        known = name.lower() in catalogue.functions | catalogue.table_functions
        raise BadQuery(f"the function {name!r:.100} {'is not allowed' if known else 'does not exist'}")


def _check_set(call: Node, readable: set[str], catalogue: Catalogue) -> None:
    if not _IN.fullmatch(call["name"].lower()):
        return
    for argument in call.get("arguments", {}).get("children", [])[1:]:
        if argument["type"] == "Identifier":
            _check_table(argument, readable, catalogue, ". To look in an array, use has(array, value)")
