"""A report's phrases and titles, in English or Chinese."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from spanjury_evaluator.analysis.figures import Unit, show
from spanjury_evaluator.diagnosis.advice import module_title
from spanjury_evaluator.metrics.catalog import METRICS


@cache
def _phrases() -> dict[str, list[str]]:
    return tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Words:
    lang: str
    unread: bool = False  # sessions that no judge read have not passed, and are worded so

    def __call__(self, key: str, **values: object) -> str:
        if self.unread and f"unread_{key}" in _phrases():
            key = f"unread_{key}"
        return _phrases()[key][self.lang == "zh"].format(**values)

    def module(self, name: str) -> str:
        return module_title(name, self.lang)

    def metric(self, name: str) -> str:
        if (metric := METRICS.get(name)) is None:
            return name
        if self.lang == "zh":
            return metric.title_zh
        title = metric.title.removeprefix("Rubric ")
        return title[0].upper() + title[1:]

    def amount(self, name: str) -> str:
        """A cost or a latency; a module's time goes by the module's title."""
        return self(name) if name in _phrases() else self.module(name)

    def between(self, low: float | None, high: float | None, unit: Unit) -> str:
        return "" if low is None else self("range_of", low=show(low, unit), high=show(high, unit))
