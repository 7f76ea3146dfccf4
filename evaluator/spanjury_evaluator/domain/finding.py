"""A finding: one fault as data, placed in the flow of its turn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.verdict import Cause, Verdict

Verdicts = Mapping[str, Verdict]

MODULE_ORDER = {module: place for place, module in enumerate([*Module, "unknown"])}


class Stage(IntEnum):
    """When in a turn a fault lies. What was left undone may follow from what was done wrong."""

    INTENT = 0
    ROUTE = 1
    ACTION = 2
    OMISSION = 3
    ANSWER = 4


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    module: Module | Literal["unknown"]
    turn: int  # from 1
    span_id: str | None
    evidence: tuple[Phrase, ...]  # whole sentences, which only `as_cause` puts together
    facts: Mapping[str, Any] = field(default_factory=dict)
    advice: Phrase | None = None  # what would settle the module, where that is in doubt
    stage: Stage = Stage.ANSWER
    start_ms: float = math.inf
    # A tool that fails, or a search that finds nothing, may be just what the case is about.
    breaks_a_label: bool = True

    @classmethod
    def of(cls, verdict: Verdict, module: Module, turn: int, kind: str | None = None) -> "Finding":
        """The finding that a failed verdict states."""
        kind = kind or verdict.kind or "failed_metric"
        facts = {name: value for name, value in verdict.detail.items() if name != "calls"}
        return cls(kind, module, turn, verdict.span_id, (verdict.phrase,), facts)

    @property
    def position(self) -> tuple[int, Stage, float, int]:
        """Sorts findings in the order in which they happened."""
        return self.turn, self.stage, self.start_ms, MODULE_ORDER[self.module]

    def as_cause(self) -> Cause:
        words = sentences(filter(None, [*self.evidence, self.advice]))
        place = {"module": self.module, "span_id": self.span_id, "turn": self.turn}
        return Cause.of(words, kind=self.kind, facts=dict(self.facts), **place)


def has_failed(verdicts: Verdicts, name: str) -> bool:
    return name in verdicts and verdicts[name].status == "fail"


def failing_turn(verdict: Verdict) -> int | None:
    return min((number for number, held in verdict.turns.items() if not held), default=None)
