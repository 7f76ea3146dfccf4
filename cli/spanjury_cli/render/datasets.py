"""Datasets and drafts in the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Column

from spanjury_cli.output import console, one_line
from spanjury_cli.render.layout import new_table, number_columns
from spanjury_evaluator.domain.case import Case

if TYPE_CHECKING:
    from spanjury_evaluator.services.drafts import Draft


def print_check(cases: Sequence[Case], warnings: int) -> None:
    table = new_table("Type", *number_columns("Cases", "Mocked"))
    mocked = Counter(case.type for case in cases if case.mocked)
    for kind, amount in Counter(case.type for case in cases).items():
        table.add_row(kind, str(amount), str(mocked[kind]))
    console().print(table)
    print(f"{_counted(len(cases), 'valid case')}, {_counted(warnings, 'warning')}")


def print_drafts(drafts: Sequence["Draft"]) -> None:
    if not drafts:
        print("No drafts await review.")
        return
    table = new_table(Column("Id", min_width=12), "Origin", "Review", "Type", "Input")
    for draft in drafts:
        said = one_line(" / ".join(draft.case.outline), 100)
        table.add_row(draft.id, draft.origin, draft.review, draft.case.type, said)
    console().print(table)


def _counted(amount: int, thing: str) -> str:
    return f"{amount:,} {thing}{'' if amount == 1 else 's'}"
