"""The `gate:` and `report:` sections of `spanjury.yaml`."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, FiniteFloat, NonNegativeInt, model_validator

from spanjury_collector.errors import BadValue
from spanjury_evaluator.domain.record import Section

Share = Annotated[float, Field(ge=0, le=1)]
Margin = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Tolerance(Section):
    """How much worse is not yet a regression."""

    quality: Share = 0.0  # points of a rate, as a share
    cost: Margin = 0.1  # of the baseline's mean
    latency: Margin = 0.5  # of the baseline's mean
    latency_ms: Margin = 100.0  # where this is more than `latency` allows
    scored: Share = 0.1  # of the cases that the baseline scored

    def accepts(self, change: float | None) -> bool:
        """Whether this move of the pass rate is accepted even if cases are known to have broken."""
        return self.quality > 0 and -(change or 0) <= self.quality + 1e-9


class GateSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    baseline: str | None = None  # a baseline's name, a run or an exported file
    min: dict[str, FiniteFloat] = {}  # by figure
    max: dict[str, FiniteFloat] = {}
    tolerance: Tolerance = Tolerance()
    ignore: tuple[str, ...] = ()  # metrics that are compared but never stop the gate
    max_unscored: NonNegativeInt = 0
    max_newly_failing: NonNegativeInt | None = None


class Grades(Section):
    """The lowest pass rate of each grade. Anything lower is a C."""

    S: Share = 0.95
    A: Share = 0.85
    B: Share = 0.70

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.S >= self.A >= self.B:
            raise BadValue("S must be at least A, and A at least B")
        return self

    def of(self, pass_rate: float | None) -> str | None:
        if pass_rate is None:
            return None
        return next((grade for grade, least in self if pass_rate >= least - 1e-9), "C")


class ReportSettings(Section):
    grades: Grades = Grades()
