"""Excel workbooks, with each cell read as the text that it shows."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from spanjury_evaluator.datasets.formats.source import MAX_BYTES, Document, Unreadable
from spanjury_evaluator.datasets.formats.tables import (
    NO_HEADER,
    Row,
    find_header,
    parse_table,
    rounded,
)

EXCEL_DIGITS = 15

_FIXED = re.compile(r"(?P<grouped>#,##)?(?P<whole>0+)(\.(?P<places>0+))?(?P<percent>%)?(_.)?")


def sheet_rows(data: bytes) -> dict[str, list[Row]]:
    """The rows of each visible sheet, without the empty ones."""
    sheets = [sheet for sheet in _open(data).worksheets if sheet.sheet_state == "visible"]
    has_formulas = any(cell.data_type == "f" for sheet in sheets for cell in _cells(sheet))
    results = _open(data, data_only=True) if has_formulas else None
    return {sheet.title: _rows(sheet, results) for sheet in sheets}


def parse_workbook(data: bytes) -> dict[str, Iterator[Document | Unreadable]]:
    """The cases of each sheet that has a header."""
    tables = sheet_rows(data)
    if all(find_header(rows) is None for rows in tables.values()):
        raise Unreadable(NO_HEADER)
    return {title: parse_table(rows, title) for title, rows in tables.items()}


def _open(data: bytes, *, data_only: bool = False) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles that it does not know
                return openpyxl.load_workbook(io.BytesIO(data), data_only=data_only)
    except Exception:  # a damaged workbook fails anywhere in the zip and XML readers
        raise Unreadable(
            "this is not a readable Excel workbook; save it as .xlsx with no password"
        ) from None
    raise Unreadable(
        "the workbook unpacks to more than {limit} MB; split it", limit=MAX_BYTES // 2**20
    )


def _cells(sheet: Any) -> list[Any]:
    # `iter_rows` would create a million rows to reach one stray format at the foot of a sheet.
    return [cell for cell in sheet._cells.values() if cell.value is not None]


def _rows(sheet: Any, results: Any) -> list[Row]:
    grid: dict[int, dict[int, str | Unreadable]] = defaultdict(dict)
    for cell in _cells(sheet):
        shown = results[sheet.title][cell.coordinate] if cell.data_type == "f" else cell
        grid[cell.row][cell.column] = _text(shown)
    # A cell merged down a column labels each of its rows.
    for merged in sheet.merged_cells.ranges:
        value = grid.get(merged.min_row, {}).get(merged.min_col, "")
        for line in range(merged.min_row, merged.max_row + 1):
            if line in grid:
                grid[line][merged.min_col] = value
    return [
        Row(line, [cells.get(column, "") for column in range(1, max(cells) + 1)])
        for line, cells in sorted(grid.items())
    ]


def _text(cell: Any) -> str | Unreadable:
    value = cell.value
    if value is None and cell.data_type == "n":
        return Unreadable("the formula has no saved result; open the file in Excel and save it")
    if cell.data_type == "e":
        return Unreadable("the cell shows the error {value}", value=value)
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool | date | time):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(str(value)), cell.number_format, cell.row)
    return str(unescape(str(value or ""))).replace("\r\n", "\n")


def _number(value: Decimal, number_format: str, line: int) -> str | Unreadable:
    if abs(value) >= 10**EXCEL_DIGITS:
        # Other programs write up to 2**53 exactly; Excel turns the digits past its limit to zeros.
        exact = abs(value) < 2**53 and value % 10 != 0
        return str(int(value)) if exact else rounded(f"{value:f}", line)
    value = Decimal(f"{value:.{EXCEL_DIGITS}g}")
    if not (shape := _FIXED.fullmatch(number_format)):
        return f"{value.normalize():f}"
    value = (value * 100 if shape["percent"] else value).normalize()
    places = max(len(shape["places"] or ""), -int(value.as_tuple().exponent))
    width = len(shape["whole"]) + (places and places + 1)
    return f"{value:0{width}{',' if shape['grouped'] else ''}.{places}f}{shape['percent'] or ''}"
