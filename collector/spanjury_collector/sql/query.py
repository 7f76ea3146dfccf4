"""Running a user's query, within limits."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from spanjury.masking import mask_values, may_have_secrets
from spanjury.values import to_json
from spanjury_collector.errors import QueryError, UserError
from spanjury_collector.phrases import Phrase
from spanjury_collector.sql.guard import TABLES, checked
from spanjury_collector.sql.views import DESCRIPTIONS

if TYPE_CHECKING:
    from spanjury_collector.store import Store

MAX_SECONDS = 30
MAX_MEMORY = 2_000_000_000
MAX_ROWS = 100_000
MAX_BYTES = 100_000_000
MAX_LENGTH = 30_000

# ClickHouse's error codes.
_TIMEOUT_EXCEEDED, _TOO_SLOW, _MEMORY_LIMIT_EXCEEDED, _TOO_MANY_ROWS_OR_BYTES = 159, 160, 241, 396

_OUTPUT = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_validate_utf8": 1,
    "date_time_output_format": "iso",
}
_COLUMNS = """
SELECT table, name, type FROM system.columns
WHERE database = currentDatabase() AND table IN {tables:Array(String)} ORDER BY table, position
"""


@dataclass(frozen=True)
class Table:
    """A query's result, as JSON values. Times are ISO text in UTC."""

    columns: list[str]
    rows: list[list[Any]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, row) for row in [self.columns, *self.rows])
        return text.getvalue()


@dataclass(frozen=True)
class View:
    name: str
    holds: Phrase
    columns: dict[str, str]  # type by name


def run_sql(
    store: "Store",
    text: str,
    *,
    max_rows: int = MAX_ROWS,
    max_seconds: float = MAX_SECONDS,
    prepare: Callable[[str], Mapping[str, Any]] = lambda _: {},
) -> Table:
    """Run one SELECT, `SHOW TABLES` or `DESCRIBE name`. A result is whole or refused, never cut.

    `prepare` gets the statement once it is allowed, and returns further settings for it.
    """
    statement = _parsed(store, text)
    if statement == "SHOW TABLES":
        return Table(["View", "Holds"], [[name, str(held)] for name, held in DESCRIPTIONS.items()])
    if (name := statement.removeprefix("DESCRIBE TABLE ")) in TABLES:
        return Table(["Column", "Type"], [row[1:] for row in _columns(store, [name])])
    limits = {
        "max_execution_time": max_seconds,
        "max_memory_usage": MAX_MEMORY,
        "max_result_rows": max_rows,
        "result_overflow_mode": "throw",
        "timeout_overflow_mode": "throw",
        "readonly": 1,
    }
    too_slow = Phrase(
        "the query ran for more than {seconds:g} s; filter it by Timestamp", seconds=max_seconds
    )
    too_large = Phrase(
        "the query needs more than {limit:g} GB of memory; filter it by Timestamp",
        limit=MAX_MEMORY / 1000000000.0,
    )
    too_long = Phrase(
        "the result has more than {max_rows:,} rows or {limit:g} MB; add a LIMIT",
        max_rows=max_rows,
        limit=MAX_BYTES / 1000000.0,
    )
    explanations: dict[int | None, Phrase] = {
        _TIMEOUT_EXCEEDED: too_slow,
        _TOO_SLOW: too_slow,
        _MEMORY_LIMIT_EXCEEDED: too_large,
        _TOO_MANY_ROWS_OR_BYTES: too_long,
    }
    try:
        allowed = checked(store, statement)
        settings = {**prepare(allowed), **_OUTPUT, **limits}
        reply = store.connection.read_at_most(MAX_BYTES, allowed, settings, "JSONCompact")
    except QueryError as error:
        raise UserError(explanations.get(error.code) or _brief(error)) from None
    result = json.loads(reply)
    columns = [column["name"] for column in result["meta"]]
    return Table(columns, _masked(columns, result["data"]))


def _masked(columns: list[str], rows: list[list[Any]]) -> list[list[Any]]:
    """Spans are stored as they were sent, and other SDKs send credentials."""
    # The column of `SpanAttributes['db.password']` is named `arrayElement(..., 'db.password')`.
    names = [column.rstrip("')]") for column in columns]
    for row in rows:
        cells = [{name: value} for name, value in zip(names, row, strict=True)]
        if may_have_secrets(to_json(cells)):
            row[:] = [value for cell in mask_values(cells) for value in cell.values()]
    return rows


def describe(store: "Store") -> list[View]:
    rows = _columns(store, list(DESCRIPTIONS))
    return [
        View(name, holds, {column: kind for view, column, kind in rows if view == name})
        for name, holds in DESCRIPTIONS.items()
    ]


def _columns(store: "Store", tables: list[str]) -> list[list[str]]:
    return [list(row) for row in store.table(_COLUMNS, {"tables": tables})[1]]


def _parsed(store: "Store", text: str) -> str:
    """The one statement in the text, as ClickHouse writes it. The text travels as data."""
    encoded = text.removeprefix("\ufeff").encode(errors="replace")
    if len(encoded) > MAX_LENGTH:
        raise UserError("the query is longer than {limit:,} bytes", limit=MAX_LENGTH)
    if not encoded.strip():
        raise UserError("the query is empty")
    try:
        _, rows = store.table("SELECT formatQuery(unhex({text:String}))", {"text": encoded.hex()})
    except QueryError as error:
        if "Multi-statements" in str(error):
            raise UserError("give one statement at a time") from None
        raise UserError(_brief(error)) from None
    return str(rows[0][0])


def _brief(error: QueryError) -> str:
    """ClickHouse's message, without the copy of the query and the list of every keyword."""
    message = str(error)
    hint = re.search(r"Maybe you meant.*?[\]?]", message)
    cause = re.split(r"[.:,]* (?:[Ii]n scope |Expected one of|while executing|Maybe you)", message)
    return f"{cause[0][:500]}. {hint[0]}" if hint else cause[0][:500]


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run it
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) else value
    return None if value is None else json.dumps(value, ensure_ascii=False)
