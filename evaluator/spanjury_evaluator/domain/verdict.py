"""What scoring a case gives: verdicts, an outcome and a cause."""

from typing import Any, Literal

from pydantic import Field

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, Stored
from spanjury_evaluator.domain.record import Record

Status = Literal["pass", "fail", "not_applicable", "blocked", "unscored"]
# What to go and fix. "provider" and "user" count against no module.
Origin = Literal["model", "tool", "retrieval", "memory", "code", "provider", "user", "unknown"]
# The spans show it; data flow or contrast points to it; a model proposed it; a replay proved it.
Certainty = Literal["observed", "inferred", "suggested", "confirmed"]


class Verdict(Record):
    status: Status
    reason: str
    reason_zh: str = ""  # where a rule put facts into the reason; read it through `phrase`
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
    def phrase(self) -> Phrase:
        return Stored(self.reason, self.reason_zh)


class Link(Record):
    """One step on the way from a fault's origin to its symptom."""

    span_id: str | None = None
    evidence: str
    evidence_zh: str = ""

    @classmethod
    def of(cls, span_id: str | None, evidence: Phrase) -> "Link":
        return cls(span_id=span_id, evidence=str(evidence), evidence_zh=evidence.in_language("zh"))

    @property
    def phrase(self) -> Phrase:
        return Stored(self.evidence, self.evidence_zh)


class Cause(Record):
    module: Module | Literal["unknown"]  # whose rate the fault counts against
    origin: Origin = "unknown"
    certainty: Certainty = "inferred"
    span_id: str | None = None  # where the fault began
    turn: int | None = None  # from 1
    agent: str | None = None  # whose step it lay in
    evidence: str
    evidence_zh: str = ""
    kind: str = ""  # the sort of fault, such as "wrong_argument"; like failures share it
    facts: dict[str, Any] = Field(default_factory=dict)  # what the evidence says, as JSON values
    chain: tuple[Link, ...] = ()  # from the origin to the symptom

    @classmethod
    def of(cls, evidence: Phrase, **fields: Any) -> "Cause":
        return cls(evidence=str(evidence), evidence_zh=evidence.in_language("zh"), **fields)

    @property
    def counts_against(self) -> Module | Literal["unknown"] | None:
        """Its module, unless the fault lay outside the agent."""
        return None if self.origin in ("provider", "user") else self.module

    @property
    def phrase(self) -> Phrase:
        return Stored(self.evidence, self.evidence_zh)


class Score(Record):
    status: Literal["pass", "fail", "unscored"]
    reason: str = ""
    reason_zh: str = ""
    primary: str | None = None  # the metric that decided
    verdicts: dict[str, Verdict] = {}
    cause: Cause | None = None  # on every failed case, and on no other
    other_causes: tuple[Cause, ...] = ()  # the runners-up, the likeliest first
    lucky: Cause | None = None  # a fault that the case passed in spite of
