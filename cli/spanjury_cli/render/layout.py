"""The look that the commands' tables share."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spanjury_evaluator.analysis.figures import Unit, show

BAR_WIDTH = 20


def new_table(*columns: str | Column) -> Table:
    """A table without rules. A plain title makes a column of text, which wraps and is never cut."""
    made = (Column(each, overflow="fold") if isinstance(each, str) else each for each in columns)
    return Table(*made, box=None, pad_edge=False)


def number_columns(*titles: str) -> list[Column]:
    return [Column(title, justify="right", no_wrap=True) for title in titles]


def print_whole(out: Console, table: Table) -> None:
    """Figures are never cut to fit: a CI log has no width, and a terminal wraps."""
    table.width = out.measure(table, options=out.options.update_width(1000)).maximum
    out.print(table, crop=False)


def bar(share: float) -> Text:
    return Text("━" * round(share * BAR_WIDTH), "cyan")


def interval(low: float | None, high: float | None, unit: Unit = "share") -> str:
    return "" if low is None else f"{show(low, unit)} to {show(high, unit)}"
