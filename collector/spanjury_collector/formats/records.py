"""The records in a file of JSON, JSON lines, CSV or Parquet, whichever tool wrote them."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from spanjury_collector.decoding import decode
from spanjury_collector.errors import BadValue

# A value, or the error that stands in its place, after its line where that is known.
Numbered = tuple[int | None, Any]

_VALUE = re.compile(r"[^\s,\ufeff]")  # files that were joined have a byte order mark inside
_LINE_OF_JSON = re.compile(r"^\s?\{.*\}[,\s]?\s?$", re.MULTILINE)
_NOT_JSON = re.compile(r"^(```|//|#).*", re.MULTILINE)  # a comment, or a Markdown fence
_DECODER = json.JSONDecoder(strict=False)
_CELL = re.compile(r'(?:"[^"]*")+|[^,;\s][^,;\t]*')
_MOST_TITLES = 50
_EMPTY_CELLS = ("", r"\N")


def read_records(data: bytes, suffix: str) -> Iterator[Numbered]:
    if data.startswith(b"PAR1"):
        return _parquet_rows(data)
    text = decode(data)[0].strip("\ufeff\x1a")
    if suffix in (".csv", ".tsv") or not (suffix.endswith(("json", "jsonl")) or _is_json(text)):
        return _csv_rows(text)
    text = _NOT_JSON.sub("", text)
    # Each line is read alone where it can be, so that a broken one costs only itself.
    opening = text.lstrip().partition("\n")[0].strip()
    is_lines = opening.endswith("}") or (opening[:1] not in "[{" and _LINE_OF_JSON.search(text))
    if is_lines or (suffix in (".jsonl", ".ndjson") and opening not in ("[", "{")):
        lines = enumerate(text.split("\n"), 1)
        return ((number, value) for number, line in lines for value in _values(line, False))
    return ((None, value) for value in _values(text, True))


def _is_json(text: str) -> bool:
    return (start := _VALUE.search(text)) is not None and start[0] in "[{"


def _values(text: str, has_lines: bool) -> Iterator[Any]:
    position = 0
    try:
        while start := _VALUE.search(text, position):
            value, position = _DECODER.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        reason = error if has_lines else f"{error.msg}: column {error.colno}"
        yield BadValue("not valid JSON: {error}", error=reason)
    except (RecursionError, ValueError):
        yield BadValue("the JSON is nested too deeply")


def _csv_rows(text: str) -> Iterator[Numbered]:
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="")
    titles, header = _find_header(list(islice(lines, _MOST_TITLES + 1)))
    lines.seek(0)
    rows = csv.reader(islice(lines, titles, None), delimiter=max(",;\t", key=header.count))
    headings: list[str] = []
    line = titles + 1
    for row in rows:
        is_filled = any(map(str.strip, row))
        if is_filled and not headings:
            headings = [cell.strip() for cell in row]
        elif is_filled and len(row) != len(headings):
            facts = {"found": len(row), "expected": len(headings)}
            yield line, BadValue("the row has {found} cells, and not {expected}", **facts)
        elif is_filled and row != headings:
            cells = (None if cell in _EMPTY_CELLS else cell for cell in row)
            yield line, dict(zip(headings, cells, strict=True))
        line = titles + rows.line_num + 1


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line with several filled cells, after the number of titles above it."""
    for number, line in enumerate(lines):
        if line.count('"') % 2:  # a cell of several lines: the table has only one column
            break
        if len(_CELL.findall(line)) > 1:
            return number, line
    return 0, ""


def _parquet_rows(data: bytes) -> Iterator[Numbered]:
    import pyarrow
    from pyarrow import parquet

    try:
        for batch in parquet.ParquetFile(io.BytesIO(data)).iter_batches(1000):
            yield from ((None, row) for row in batch.to_pylist(maps_as_pydicts="lossy"))
    except (pyarrow.ArrowException, OSError) as error:
        yield None, BadValue("not valid Parquet: {error}", error=error)
