"""Where a chart's marks go, in percent of its area. charts.html draws them with no library."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from spanjury_evaluator.domain.units import Unit

Kind = Literal["line", "dots", "columns"]


@dataclass(frozen=True)
class Mark:
    x: float
    y: float | None
    tip: str = ""
    low: float | None = None
    high: float | None = None
    href: str | None = None
    label: str = ""
    joined: bool = True  # to the mark before it


@dataclass(frozen=True)
class Series:
    marks: Sequence[Mark]
    name: str = ""
    colour: str = "accent"  # a colour of style.css


@dataclass(frozen=True)
class Chart:
    series: Sequence[Series]
    unit: Unit
    x_ticks: Sequence[tuple[float, str]]
    kind: Kind = "line"

    @cached_property
    def known(self) -> list[Mark]:
        return [mark for series in self.series for mark in series.marks if mark.y is not None]

    @cached_property
    def y_ticks(self) -> list[float]:
        if self.unit == "share":
            return [0, 0.25, 0.5, 0.75, 1]
        if self.kind == "columns":
            return ticks([end for *_, end in self.columns()])
        return ticks([mark.y or 0 for mark in self.known])

    @cached_property
    def places(self) -> list[float]:
        marked = {mark.x for series in self.series for mark in series.marks}
        return sorted(marked | {x for x, _ in self.x_ticks})

    def left(self, x: float) -> float:
        first, last = self.places[0], self.places[-1]
        margin = 50 / len(self.places) if self.kind == "columns" else 5
        share = (x - first) / (last - first) if last > first else 0.5
        return round(margin + share * (100 - 2 * margin), 2)

    def top(self, y: float) -> float:
        lowest, highest = self.y_ticks[0], self.y_ticks[-1]
        return round(100 * (highest - y) / (highest - lowest), 2)

    def path(self, series: Series) -> str:
        """A line that breaks where a value is unknown."""
        parts, drawing = [], False
        for mark in series.marks:
            if mark.y is not None:
                pen = "L" if drawing and mark.joined else "M"
                parts.append(f"{pen}{self.left(mark.x)} {self.top(mark.y)}")
            drawing = mark.y is not None
        return "".join(parts)

    def columns(self) -> Iterator[tuple[Series, Mark, float, float]]:
        """Each mark with the values at which its piece of a stack starts and ends."""
        heights: dict[float, float] = defaultdict(float)
        for series in self.series:
            for mark in series.marks:
                if mark.y:
                    yield series, mark, heights[mark.x], heights[mark.x] + mark.y
                    heights[mark.x] += mark.y


def ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span zero and every value."""
    low, high = min([0, *values]), max([0, *values])
    rough = (high - low if high - low > 1e-12 else 1) / 4
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def spaced(labels: Sequence[str], most: int = 6) -> list[tuple[int, str]]:
    """Evenly chosen labels for marks at 0, 1, 2 and so on."""
    return list(enumerate(labels))[:: math.ceil(len(labels) / most) or 1]
