"""A metric, and what scoring a case with metrics gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanjury.attributes import Module
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.question import Question


@dataclass(frozen=True)
class Metric:
    """One measure of a case. `score` decides, or returns the question that a judge must answer."""

    name: str
    score: Callable[[Case, EvalTrace], "Verdict | Question"]
    description: str = ""
    module: Module | None = None  # None: end to end
    version: int = 1
    title: str = ""  # like the description, in English; `Phrase(title)` translates a built-in one
    by: str = "rule"  # or "judge", "rule, else judge", "feedback", "derived", "people"
    needs: str = ""  # the telemetry that it reads; empty where the answer is enough
    advisory: bool = False  # on a user's own metric: its failure does not fail the case
