"""Tables: find the header, and turn each row below it into a case's keys and values."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

from spanjury_collector.phrases import Phrase, at
from spanjury_evaluator.datasets.formats.source import MAX_BYTES, Document, KeyPath, Unreadable
from spanjury_evaluator.datasets.names import (
    GOALS,
    INPUTS,
    PROMPTFOO_COLUMN,
    field_named,
    fold,
    is_answer,
    is_remark,
    is_users_own,
    unknown_key,
)
from spanjury_evaluator.datasets.values import approval_in, keyword_lines, turn_digits
from spanjury_evaluator.domain.case import Case, ChainTurn

HEADER_WITHIN = 50  # rows
NO_HEADER = Phrase("no header row with a userInput column was found")

# Fields that a cell spells in a way of its own.
_CELL_READERS: dict[str | None, Callable[[str], Any]] = {
    "expected_contains": keyword_lines,
    "expected_not_contains": keyword_lines,
    "expected_any_of": keyword_lines,
    "expected_document_ids": keyword_lines,
    "approve": approval_in,
}
_OTHER_INPUTS = re.compile(
    r"(?i)messages|conversations|inputs|inputs?[._][\w.]{1,60}|user\.goal|" + "|".join(GOALS)
)
# DeepEval and Ragas write these even where they are empty.
_OTHER_LABELS = ("expectations", "expectedlabels", "rubrics", "referencetopics")
_BLANKS = {"-", "--", "/", "\\", "—", "——", "–", "－", "／"}  # typed for "does not apply"
_ROUNDED = re.compile(r"\d(\.\d+)?E\+(1[1-9]|[2-9]\d)")  # how Excel saves a long id in a CSV file


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]  # text, or Unreadable. A DataFrame's may be any JSON value


def split_csv(text: str) -> tuple[list[Row], str]:
    """The rows, and the delimiter: the one that reveals a header."""
    csv.field_size_limit(MAX_BYTES)
    delimiter = max(",\t;|", key=lambda candidate: _best_header(text, candidate))
    return list(_rows(text, delimiter)), delimiter


def parse_csv(text: str) -> Iterator[Document | Unreadable]:
    rows, _ = split_csv(text)
    if find_header(rows) is None:
        raise Unreadable(NO_HEADER, rows[0].line if rows else None)
    return parse_table(rows)


def plain_rows(text: str) -> Iterator[Document]:
    """Each row by the headings of the first, whatever they are."""
    rows = [row for row in split_csv(text)[0] if any(row.cells)]
    columns = [str(cell).strip() for row in rows[:1] for cell in row.cells]
    for row in rows[1:]:
        values = _values(columns, row, set(columns) - {""})
        yield Document(values, partial(_same_line, row.line))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield Row(line, [_cell(cell, line) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise Unreadable(
            'unbalanced quotes: a cell that starts with " must end with ", and a " inside it is'
            ' written ""',
            line,
        ) from None


def _cell(text: str, line: int) -> str | Unreadable:
    return rounded(text, line) if _ROUNDED.fullmatch(text) else text


def rounded(number: str, line: int) -> Unreadable:
    return Unreadable(
        "{number} is a long number that Excel has rounded; format the column as Text and enter "
        "it again",
        line,
        number=number,
    )


def _best_header(text: str, delimiter: str) -> int:
    best = 0
    with suppress(Unreadable):
        for row in islice(_rows(text, delimiter), HEADER_WITHIN):
            best = max(best, _header_score(row))
    return best


def _header_score(row: Row) -> int:
    cells = [cell.strip() for cell in row.cells if isinstance(cell, str)]
    fields = {field_named(Case, cell) for cell in cells} - {None}
    return len(fields) + (1 if fields & INPUTS else 2 * _is_foreign(cells))


def _is_foreign(columns: list[str]) -> bool:
    """Whether another tool wrote the table, so that its reader must find the user's message."""
    if any(map(PROMPTFOO_COLUMN.fullmatch, columns)):
        return True
    has_input = any(_field(column) in INPUTS for column in columns)
    return not has_input and any(map(_OTHER_INPUTS.fullmatch, columns))


def find_header(rows: Sequence[Row]) -> int | None:
    """The index of the row that names the most fields. Rows above it are titles."""
    scores = [_header_score(row) for row in rows[:HEADER_WITHIN]]
    return scores.index(max(scores)) if scores and max(scores) >= 2 else None


def parse_table(rows: Sequence[Row], sheet: str | None = None) -> Iterator[Document | Unreadable]:
    start = find_header(rows)
    if start is None:
        return
    header = rows[start]
    columns = [str(cell).strip() for cell in header.cells]
    is_foreign = _is_foreign(columns)
    faults = list(_header_faults(columns, header.line, is_foreign))
    yield from faults
    records, blank = [], _if_empty(columns)
    # An unknown column has been reported once, and is not again in each row.
    known = {column for column in columns if _is_read(column, is_foreign)}
    for row in rows[start + 1 :]:
        if row.cells == header.cells:  # files that were joined end to end
            continue
        try:
            if values := _values(columns, row, known):
                records.append(
                    Document(
                        values | {k: None for k in blank if k not in values},
                        partial(_same_line, row.line),
                        sheet,
                    )
                )
        except Unreadable as fault:
            yield fault
    fields = [field for field in map(_field, columns) if field not in (None, "notes")]
    if (is_foreign or INPUTS.intersection(fields)) and len(fields) == len(set(fields)):
        yield from _join_turns(records, columns)
    elif not faults:
        yield Unreadable("there is no userInput column", header.line)


def _same_line(line: int, _path: KeyPath) -> int:
    return line


def _field(column: str) -> str | None:
    return field_named(Case, column) or field_named(ChainTurn, column)


def _is_read(column: str, is_foreign: bool) -> bool:
    if not column or is_remark(column):
        return False
    is_label = _field(column) or fold(column) in _OTHER_LABELS or column.lower().startswith("user.")
    return bool(is_foreign or is_label or is_users_own(column))


def _header_faults(columns: list[str], line: int, is_foreign: bool) -> Iterator[Unreadable]:
    seen: dict[str, str] = {}
    for column in filter(None, columns):
        if _is_read(column, is_foreign):
            field = _field(column) or column
            if field in seen and (field != "notes" or column == seen[field]):
                yield Unreadable(
                    "the columns {first!r} and {column!r} mean the same",
                    line,
                    first=seen[field],
                    column=column,
                )
            seen[field] = column
        elif not is_remark(column):
            yield Unreadable(at(column, unknown_key(Case, column, Phrase("unknown column"))), line)


def _if_empty(columns: list[str]) -> list[str]:
    """The columns that say how to read the others, even in a row that leaves them empty."""
    return [
        column
        for column in columns
        if _field(column) == "reference_output" or _is_foreign([column])
    ]


def _values(columns: list[str], row: Row, known: set[str]) -> dict[str, Any]:
    """An empty cell is left out: it means "not labelled"."""
    values: dict[str, Any] = {}
    for index, cell in enumerate(row.cells):
        column = columns[index] if index < len(columns) else ""
        if isinstance(cell, Unreadable):
            if column in known and (is_answer(column) or not is_users_own(column)):
                raise Unreadable(at(column, cell.phrase), row.line)
        elif not isinstance(cell, str):
            values |= {column: cell} if column in known else {}
        elif not (cell := cell.strip()) or (cell in _BLANKS and _field(column) not in INPUTS):
            continue
        elif column in known:
            values[column] = _CELL_READERS.get(_field(column), str)(cell)
        elif not column and (index or not cell.isdigit()):  # pandas saves an unnamed index first
            raise Unreadable(
                "cell {number} has no column heading; name the column, or quote a cell that "
                "holds the delimiter",
                row.line,
                number=index + 1,
            )
    return values


def _join_turns(rows: list[Document], columns: list[str]) -> Iterator[Document]:
    """With a turnNumber column, the rows of one conversation become one case."""
    named = {_field(column): column for column in columns}
    if "turn_number" not in named:
        yield from rows
        return
    number, identity = named["turn_number"], named.get("id")
    case_numbers, count, current_id = [], 0, None
    for row in rows:
        row_id = row.value.get(identity, current_id)
        count += _is_first(row, number) or row_id != current_id
        current_id = row_id
        case_numbers.append(count)
    for _, group in groupby(zip(case_numbers, rows, strict=True), key=lambda pair: pair[0]):
        yield _conversation([row for _, row in group], number)


def _is_first(row: Document, number: str) -> bool:
    return turn_digits(str(row.value.get(number, "1"))) == "1"


def _conversation(rows: list[Document], number: str) -> Document:
    first = rows[0]
    if len(rows) == 1 and _is_first(first, number):
        return Document(
            {k: v for k, v in first.value.items() if k != number}, first.line_of, first.sheet
        )
    case: dict[str, Any] = {}
    chain = []
    for row in rows:
        has_reference = any(_field(key) == "reference_output" for key in row.value)
        of_turn = (
            k
            for k in row.value
            if field_named(ChainTurn, k) or (is_answer(k) and not has_reference)
        )
        chain.append({key: row.value[key] for key in of_turn})
        case = {k: v for k, v in row.value.items() if k not in chain[-1]} | case
    for key in filter(is_users_own, case):
        if any(row.value.get(key, case[key]) != case[key] for row in rows):
            case[key] = [row.value.get(key) for row in rows]

    def line_of(path: KeyPath) -> int:
        turn = path[1] if len(path) > 1 and path[0] == "conversationChain" else 0
        return rows[int(turn)].line_of(())

    return Document(case | {"conversationChain": chain}, line_of, first.sheet)
