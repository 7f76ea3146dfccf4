"""A stretch of time, and the rates in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from spanjury.attributes import Module
from spanjury_collector.errors import UserError
from spanjury_evaluator.domain.run import now
from spanjury_evaluator.domain.statistics import wilson
from spanjury_evaluator.domain.summary import Rate
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.services.index.checks import OVERALL
from spanjury_evaluator.storage.production.figures import Figures
from spanjury_evaluator.storage.production.sources import Basis


@dataclass(frozen=True)
class Window:
    start: datetime
    end: datetime
    agent: str | None = None  # a `service.name`

    @classmethod
    def last(cls, length: timedelta, agent: str | None = None) -> Self:
        end = now()
        return cls(end - length, end, agent)

    def parameters(self, fingerprint: str) -> dict[str, Any]:
        """For the statements in `storage`, on the index with this fingerprint."""
        times = {name: f"{getattr(self, name).timestamp():.3f}" for name in ("start", "end")}
        return times | {"agent": self.agent or "", "fingerprint": fingerprint}


def time_ago(age: str) -> datetime:
    """The time that an age such as `7d` leads back to."""
    units = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    if not (stated := re.fullmatch(r"(\d{1,4})([mhdw])", age.strip())):
        raise UserError("an age is written as 30m, 6h, 7d or 2w; not {text!r}", text=age)
    return now() - timedelta(**{units[stated[2]]: int(stated[1])})


def basis_of(figures: Figures) -> Basis:
    return figures.basis([OVERALL, *map(str, Module), *METRICS])


def rate_of(tally: Mapping[str, Any]) -> Rate:
    """The weighted rate in a tally, with the interval that its effective size allows."""
    rate = min(tally["good"] / tally["total"], 1.0)
    low, high = wilson(rate, tally["total"] ** 2 / tally["squares"])
    return Rate(passed=tally["passed"], failed=tally["failed"], rate=rate, low=low, high=high)
