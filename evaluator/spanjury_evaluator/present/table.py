"""The parts that views are made of. Each front end has one way to draw each."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.domain.units import Unit, show

Words = Phrase | str  # a plain text is recorded or a figure, and is never translated

UNKNOWN = "–"


@dataclass(frozen=True)
class Tile:
    """One figure that stands by itself."""

    name: str
    title: Words
    value: str
    note: Words = ""


@dataclass(frozen=True)
class Row:
    name: str  # as options, gates and JSON call it; the terminal shows this in place of the title
    title: Words
    cells: tuple[Words, ...]
    note: Words = ""
    share: float | None = None  # to draw as a bar
    rate: Rate | None = None


@dataclass(frozen=True)
class Table:
    head: tuple[Words, ...]  # over the rows' titles, then over their cells
    rows: Sequence[Row]
    bar_cell: int = 0  # the cell that a row's bar belongs to

    def __bool__(self) -> bool:
        return bool(self.rows)


def in_language(words: Words, language: str) -> str:
    return words.in_language(language) if isinstance(words, Phrase) else words


def amount(value: float | None, unit: Unit = "number") -> str:
    return UNKNOWN if value is None else show(value, unit)


def between(low: float | None, high: float | None, unit: Unit = "share") -> Words:
    if low is None:
        return ""
    return Phrase("{low} to {high}", low=show(low, unit), high=show(high, unit))
