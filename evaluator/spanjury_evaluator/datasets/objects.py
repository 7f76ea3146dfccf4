"""Cases that a program holds: a list of dicts, or a DataFrame."""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from os import PathLike, fspath
from typing import Any
from uuid import UUID

from spanjury_evaluator.datasets.formats.source import MAX_DEPTH, TOO_DEEP, Document, Unreadable
from spanjury_evaluator.datasets.formats.tables import NO_HEADER, Row, find_header, parse_table
from spanjury_evaluator.domain.case import Case


def entries_of(rows: Any) -> Iterator[Document | Unreadable]:
    """Rows count from 1. A DataFrame is read as the table that it may well have come from."""
    if not hasattr(rows, "columns"):
        return _records(rows)
    if hasattr(rows, "itertuples"):  # pandas
        frame = rows.reset_index(drop=not any(rows.index.names))
        columns, cells = frame.columns, frame.itertuples(index=False, name=None)
    else:  # Polars
        columns, cells = rows.columns, rows.iter_rows()
    header = Row(0, [str(column) for column in columns])
    if find_header([header]) is None:
        raise Unreadable(NO_HEADER)
    return parse_table([header, *(Row(n, list(map(_cell, row))) for n, row in enumerate(cells, 1))])


def _records(rows: Iterable[Any]) -> Iterator[Document]:
    for number, row in enumerate(rows, 1):
        if hasattr(row, "model_dump"):  # ours, or such as a golden of DeepEval's
            row = row.model_dump(exclude_none=not isinstance(row, Case))
        yield Document(_data(row), lambda _, line=number: line)  # type: ignore[misc]


def _cell(value: Any) -> Any:
    value = None if _is_missing(value) else _data(value)
    if isinstance(value, float) and value.is_integer():  # a gap makes a column of integers floats
        return int(value)
    return "" if value is None else value


def _is_missing(value: Any) -> bool:
    if type(value).__name__ in ("NAType", "NaTType"):
        return True
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return isinstance(value, float) and math.isnan(value)


def _data(value: Any, depth: int = 0) -> Any:
    """The value as JSON data. NaN is absent."""
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(k): _data(v, depth + 1) for k, v in value.items() if not _is_missing(v)}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [_data(item, depth + 1) for item in items if not _is_missing(item)]
    if isinstance(value, Enum):
        return _data(value.value, depth + 1)
    if isinstance(value, datetime) and value.time() == time():
        return date.isoformat(value)
    if hasattr(value, "model_dump"):
        return _data(value.model_dump(exclude_none=True), depth + 1)
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, date | time | Decimal | UUID):
        return str(value)
    raise Unreadable("a case holds JSON values, and no {kind}", kind=type(value).__name__)
