"""Decide whether a user's query may run.

`readonly` is no sandbox: an embedded ClickHouse still reads and writes files under it. So
ClickHouse parses the query, and every node, function and table in its tree must be on a list.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from spanjury_collector.errors import UserError
from spanjury_collector.sql.columns import quoted
from spanjury_collector.sql.views import DESCRIPTIONS

if TYPE_CHECKING:
    from spanjury_collector.store import Store

TABLES = {*DESCRIPTIONS, "otel_traces", "otel_logs", "eval_runs", "eval_results"}

_NODES = {
    *("SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "Subquery"),
    *("ExpressionList", "Function", "Identifier", "Literal", "Asterisk", "QualifiedAsterisk"),
    *("TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression", "TableIdentifier"),
    *("TableJoin", "ArrayJoin", "WithElement", "OrderByElement", "InterpolateElement"),
    *("WindowListElement", "WindowDefinition", "ColumnsRegexpMatcher", "ColumnsListMatcher"),
    *("ColumnsTransformerList", "ColumnsExceptTransformer", "ColumnsReplaceTransformer"),
    "ColumnsReplaceTransformer::Replacement",
}
# ClickHouse's own groups of functions that compute from their arguments alone.
_CATEGORIES = (
    *("Aggregate Functions", "Window Functions", "Arithmetic", "Mathematical", "Rounding", "Bit"),
    *("Comparison", "Conditional", "Logical", "Null", "Type Conversion", "Dates and Times"),
    *("String", "String Search", "String Replacement", "String Splitting", "Encoding", "Hash"),
    *("Arrays", "Map", "Tuple", "JSON", "URL", "UUID", "Random Number", "Distance"),
)
_FURTHER = {
    *("lambda", "exists", "grouping", "untuple", "numbers", "transform", "bar", "toTypeName"),
    *("formatReadableSize", "formatReadableQuantity", "formatReadableTimeDelta", "byteSize"),
    *("caseWithExpression", "rowNumberInAllBlocks"),
}
_COMBINATORS = re.compile(r"(if|array|map|distinct|ornull|ordefault|foreach|argmin|argmax)+$")
_NODE = re.compile(r" *(\S+) ?(.*?)(?: \((?:alias|children) .*)?")
# Stands in the tree for arguments that may hold a secret. They still run, so they must be seen.
_HIDDEN = "[HIDDEN]"
# A string or a quoted name, as `formatQuery` writes them.
_QUOTED = re.compile(r"""(['`"])(?:\\.|(?!\1)[^\\])*\1""")

_FUNCTIONS = f"""
SELECT if(coalesce(nullIf(alias_to, ''), name) IN (
    SELECT name FROM system.functions WHERE categories IN ({quoted(_CATEGORIES)})
), 'allowed', 'refused'), lower(name) FROM system.functions
UNION ALL SELECT 'refused', lower(name) FROM system.table_functions
"""
_TABLES = """
SELECT 'table', name FROM system.tables WHERE database = currentDatabase()
UNION ALL SELECT 'database', name FROM system.databases
"""
# Listing them takes longer than most queries. A function that is added later is refused.
_functions: "WeakKeyDictionary[Store, Sequence[Sequence[str]]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class _Names:
    """What this ClickHouse has. Functions are in lower case."""

    allowed: set[str]
    refused: set[str]
    tables: set[str]
    databases: set[str]


def checked(store: "Store", statement: str) -> str:
    """Return a statement from `formatQuery` if it only selects from our tables."""
    if not re.match(r"[(\s]*(SELECT|WITH)\b", statement):
        raise UserError("only SELECT queries can run here")
    _check_quoted_names(statement)
    nodes, names = _nodes(store, statement), _names(store)
    for index, (kind, name) in enumerate(nodes):
        if kind not in _NODES:
            clause = {"Set": "SETTINGS", "ColumnsApplyTransformer": "APPLY"}.get(kind, kind)
            raise UserError("{clause} cannot be used here", clause=clause)
        if _HIDDEN in name:
            raise UserError("a function that takes a key, or stands for a table, cannot be used")
        if kind == "Function" or (_is_callback(nodes, index) and name.lower() in names.refused):
            _check_function(name, names)
        elif kind in ("TableIdentifier", "Identifier"):  # `x IN name` reads a table too
            _check_identifier(kind, name, names)
    return statement


def views_read(store: "Store", statement: str) -> set[str]:
    """The views that a checked statement may read."""
    named = {name for kind, name in _nodes(store, statement) if kind.endswith("Identifier")}
    return named & DESCRIPTIONS.keys()


def _check_quoted_names(statement: str) -> None:
    """The tree has a node a line, so a line break in a name could pass for further nodes."""
    for found in _QUOTED.finditer(statement):
        if found[1] != "'" and "\\n" in re.findall(r"\\.", found[0]):
            raise UserError("a name cannot hold a line break")


def _nodes(store: "Store", statement: str) -> list[tuple[str, str]]:
    """The kind and name of each node in the statement's tree, parents first."""
    try:  # A subquery cannot have an output clause, so none takes effect while we look.
        tree = store.raw(f"EXPLAIN AST (SELECT * FROM (\n{statement}\n))", settings={"readonly": 1})
    except UserError as error:
        if "SYNTAX_ERROR" not in str(error):
            raise
        raise UserError(
            "only a plain SELECT can run here, with no INTO OUTFILE, FORMAT or SETTINGS"
        ) from None
    lines = map(_NODE.fullmatch, tree.decode().split("\n"))
    return [(line[1], line[2]) for line in lines if line]


def _names(store: "Store") -> _Names:
    found: defaultdict[str, set[str]] = defaultdict(set)
    if store not in _functions:
        _functions[store] = store.table(_FUNCTIONS)[1]
    for kind, name in (*_functions[store], *store.table(_TABLES)[1]):
        found[kind].add(name)
    return _Names(found["allowed"], found["refused"], found["table"], found["database"])


def _is_callback(nodes: list[tuple[str, str]], index: int) -> bool:
    """`arrayMap(name, ...)` calls the function of that name. Between them is the argument list."""
    kind, name = nodes[index - 2]
    return kind == "Function" and name.lower().startswith(("array", "map"))


def _check_identifier(kind: str, name: str, names: _Names) -> None:
    database, dot, _ = name.partition(".")
    is_path = kind == "TableIdentifier" and re.search(r"[./\\]", name)
    in_another_database = dot and database in names.databases
    if is_path or in_another_database or name in names.tables - TABLES:
        raise UserError(
            "{name} cannot be read here; the views are {views}",
            name=name,
            views=", ".join(DESCRIPTIONS),
        )


def _check_function(name: str, names: _Names) -> None:
    word = name.lower()
    known = word in names.allowed or _COMBINATORS.sub("", word) in names.allowed
    if name in _FURTHER or (known and word not in names.refused):
        return
    if word not in names.refused:
        raise UserError("there is no function {name}", name=name)
    raise UserError(
        "the function {name} cannot be used here: queries may only read the views", name=name
    )
