"""A metric, and what scoring a case with metrics gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from spanjury.attributes import Module
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.sentences import Said, stored
from spanjury_evaluator.model import Record
from spanjury_evaluator.traces.model import EvalTrace

if TYPE_CHECKING:
    from spanjury_evaluator.judges.question import Question

Status = Literal["pass", "fail", "not_applicable", "blocked", "unscored"]


class Verdict(Record):
    status: Status
    reason: str
    reason_zh: str = ""  # where a rule put facts into the reason; read it through `said`
    value: float | None = None  # a share or a rating, where the metric measures one
    kind: str | None = None  # a class that summaries count apart, such as "asked" or "needless"
    span_id: str | None = None
    turns: dict[int, bool] = Field(default_factory=dict)  # by number from 1, where judged apart
    detail: dict[str, Any] = Field(default_factory=dict)  # JSON values that explain the verdict
    # On a failure that decided its case but came from elsewhere. It counts against the case, and
    # as blocked in the metric's own rate.
    upstream: Module | Literal["unknown"] | None = None
    module: Module | None = None  # of a user's own metric; a built-in one's is in the catalog

    @property
    def said(self) -> Said:
        return stored(self.reason, self.reason_zh)


@dataclass(frozen=True)
class Metric:
    """One measure of a case. `score` decides, or returns the question that a judge must answer."""

    name: str
    score: Callable[[Case, EvalTrace], "Verdict | Question"]
    description: str = ""
    module: Module | None = None  # None: end to end
    version: int = 1
    title_zh: str = ""
    description_zh: str = ""
    by: str = "rule"  # or "judge", "rule, else judge", "feedback", "derived", "people"
    needs: str = ""  # the telemetry that it reads; empty where the answer is enough
    advisory: bool = False  # on a user's own metric: its failure does not fail the case

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize().replace("Mcp", "MCP")


class Cause(Record):
    module: Module | Literal["unknown"]
    span_id: str | None = None
    turn: int | None = None  # from 1
    evidence: str
    evidence_zh: str = ""
    kind: str = ""  # the sort of fault, such as "wrong_argument"; like failures share it
    facts: dict[str, Any] = Field(default_factory=dict)  # what the evidence says, as JSON values

    @classmethod
    def of(cls, evidence: Said, **fields: Any) -> "Cause":
        return cls(evidence=evidence.en, evidence_zh=evidence.zh, **fields)

    @property
    def said(self) -> Said:
        return stored(self.evidence, self.evidence_zh)


class Score(Record):
    status: Literal["pass", "fail", "unscored"]
    reason: str = ""
    reason_zh: str = ""
    primary: str | None = None  # the metric that decided
    verdicts: dict[str, Verdict] = {}
    cause: Cause | None = None  # on every failed case, and on no other
    lucky: Cause | None = None  # a fault that the case passed in spite of
