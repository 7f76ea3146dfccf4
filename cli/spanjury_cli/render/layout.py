"""The look that the commands' tables share."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spanjury_cli.output import one_line
from spanjury_evaluator.present import table as views

BAR_WIDTH = 20
COLOURS = {"pass": "green", "fail": "red", "unscored": "yellow", "inconclusive": "yellow"}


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


def drawn(table: views.Table) -> Table:
    """Rows go by the names that options and gates take. Their notes come last."""
    first, *others = map(str, table.head)
    made = new_table(Column(first, no_wrap=True), *number_columns(*others), "")
    for row in table.rows:
        cells = [Text(str(cell)) for cell in row.cells]
        if row.rate and row.rate.failed:
            cells[0].stylize("red")
        made.add_row(one_line(row.name, 40), *cells, Text(str(row.note), "dim"))
    return made


def status_word(code: str) -> str:
    return {"no_fault": "no fault found", "faulty_step": "faulty step"}.get(code, code)
