"""Decide whether a user's query may run.

`readonly` is no sandbox: an embedded ClickHouse still reads and writes files under it. So
ClickHouse parses the query, and every node, function and table in its tree must be on a list.
"""

import re
from typing import TYPE_CHECKING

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

_NAMES = f"""
SELECT if(coalesce(nullIf(alias_to, ''), name) IN (
    SELECT name FROM system.functions WHERE categories IN ({quoted(_CATEGORIES)})
), 'allowed', 'refused'), lower(name) FROM system.functions
UNION ALL SELECT 'refused', lower(name) FROM system.table_functions
UNION ALL SELECT 'table', name FROM system.tables WHERE database = currentDatabase()
UNION ALL SELECT 'database', name FROM system.databases
"""


def checked(store: "Store", statement: str) -> str:
    """Return a statement from `formatQuery` if it only selects from our tables."""
    if not re.match(r"[(\s]*(SELECT|WITH)\b", statement):
        raise UserError("only SELECT queries can run here")
    try:  # A subquery cannot have an output clause, so none takes effect while we look.
        tree = store.raw(f"EXPLAIN AST (SELECT * FROM (\n{statement}\n))", settings={"readonly": 1})
    except UserError as error:
        if "SYNTAX_ERROR" not in str(error):
            raise
        raise UserError(
            "only a plain SELECT can run here, with no INTO OUTFILE, FORMAT or SETTINGS"
        ) from None
    names: dict[str, set[str]] = {}
    for kind, name in store.table(_NAMES)[1]:
        names.setdefault(kind, set()).add(name)
    nodes = [found for line in tree.decode().split("\n") if (found := _NODE.fullmatch(line))]
    for index, node in enumerate(nodes):
        # `arrayMap(name, ...)` calls the function of that name.
        is_callback = (
            nodes[index - 2][0].lstrip().lower().startswith(("function array", "function map"))
        )
        _check(node[1], node[2], names, is_callback=is_callback)
    return statement


def _check(kind: str, name: str, names: dict[str, set[str]], *, is_callback: bool) -> None:
    if kind not in _NODES:
        clause = {"Set": "SETTINGS", "ColumnsApplyTransformer": "APPLY"}.get(kind, kind)
        raise UserError(f"{clause} cannot be used here")
    if kind == "Function" or (is_callback and name.lower() in names["refused"]):
        _check_function(name, names)
    elif kind in ("TableIdentifier", "Identifier"):  # `x IN name` reads a table too
        database, dot, _ = name.partition(".")
        is_path = kind == "TableIdentifier" and re.search(r"[./\\]", name)
        elsewhere = is_path or (dot and database in names["database"])
        if elsewhere or name in names["table"] - TABLES:
            raise UserError(f"{name} cannot be read here; the views are {', '.join(DESCRIPTIONS)}")


def _check_function(name: str, names: dict[str, set[str]]) -> None:
    word = name.lower()
    known = word in names["allowed"] or _COMBINATORS.sub("", word) in names["allowed"]
    if name in _FURTHER or (known and word not in names["refused"]):
        return
    if word not in names["refused"]:
        raise UserError(f"there is no function {name}")
    raise UserError(f"the function {name} cannot be used here: queries may only read the views")
