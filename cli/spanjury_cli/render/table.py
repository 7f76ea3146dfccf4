"""A query's result. Cells are never cut or wrapped, so ids can be copied and rows piped."""

from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from spanjury.values import to_text
from spanjury_cli.output import one_line, say

_WIDEST = 60  # a longer cell pushes its own row out, not the whole column


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [[_text(value) for value in row] for row in (columns, *rows)]
    widths = [min(max(map(cell_len, column)), _WIDEST) for column in zip(*lines, strict=True)]
    numeric = [any(type(row[i]) in (int, float) for row in rows) for i in range(len(columns))]
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        print("  ".join(map(_padded, line, widths, numeric)).rstrip())
    if not rows:
        say("No rows.")


def _text(value: Any) -> str:
    return "NULL" if value is None else one_line(to_text(value), None)


def _padded(text: str, width: int, right: bool) -> str:
    gap = " " * (width - cell_len(text))
    return gap + text if right else text + gap
