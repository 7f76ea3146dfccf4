"""A finding: one fault as data, with the steps that lead from where it began to where it showed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.verdict import Cause, Certainty, Link, Origin, Verdict

Verdicts = Mapping[str, Verdict]
AnyModule = Module | Literal["unknown"]

MODULE_ORDER = {module: place for place, module in enumerate([*Module, "unknown"])}


class Stage(IntEnum):
    """When in a turn a fault shows. What was left undone may follow from what was done wrong."""

    INTENT = 0
    ROUTE = 1
    ACTION = 2
    OMISSION = 3
    ANSWER = 4


class Place(NamedTuple):
    turn: int  # from 1
    span_id: str | None = None
    agent: str | None = None
    start_ms: float = math.inf


class Clue(NamedTuple):
    place: Place
    words: Phrase  # whole sentences


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    module: AnyModule
    origin: Origin
    chain: tuple[Clue, ...]  # from the origin to the symptom
    facts: Mapping[str, Any] = field(default_factory=dict)
    certainty: Certainty = "observed"
    stage: Stage = Stage.ACTION
    due_turn: int | None = None  # for what never happened: the last turn that could have done it
    subject: str | None = None  # the step that it is about, by which two findings are the same
    # An empty search, say, may be right. It is a cause only of a failure that it can explain.
    is_suspect: bool = False
    advice: Phrase | None = None  # what would settle the origin, where that is in doubt
    rival: "Finding | None" = None  # another origin that fits the same spans

    @property
    def symptom(self) -> Place:
        return self.chain[-1].place

    @property
    def turn(self) -> int:
        """The turn by which the fault had shown."""
        return self.due_turn or self.symptom.turn

    @property
    def position(self) -> tuple[int, Stage, float, int]:
        """Sorts findings in the order in which they showed."""
        return self.turn, self.stage, self.symptom.start_ms, MODULE_ORDER[self.module]

    def because(self, *clues: Clue, **changes: Any) -> "Finding":
        """The same symptom, traced back through these steps."""
        return replace(self, chain=(*clues, *self.chain), **changes)

    def noting(self, words: Phrase, **changes: Any) -> "Finding":
        """The same finding with one more sentence on its symptom."""
        *earlier, last = self.chain
        noted = Clue(last.place, sentences([last.words, words]))
        return replace(self, chain=(*earlier, noted), **changes)

    def undecided(self, kind: str, advice: Phrase) -> "Finding":
        """The same symptom, where the spans cannot tell its origin. `advice` says what would."""
        unknown: dict[str, Any] = {
            "module": "unknown",
            "origin": "unknown",
            "certainty": "inferred",
        }
        return replace(self, kind=kind, advice=advice, **unknown)

    def as_cause(self, *later: Clue) -> Cause:
        """`later` steps only lengthen the chain."""
        began = self.chain[0].place
        return Cause.of(
            sentences(filter(None, [*(clue.words for clue in self.chain), self.advice])),
            kind=self.kind,
            module=self.module,
            origin=self.origin,
            certainty=self.certainty,
            span_id=began.span_id,
            turn=began.turn,
            agent=next(filter(None, (clue.place.agent for clue in self.chain)), None),
            facts=dict(self.facts),
            chain=tuple(Link.of(place.span_id, words) for place, words in (*self.chain, *later)),
        )


def has_failed(verdicts: Verdicts, name: str) -> bool:
    return name in verdicts and verdicts[name].status == "fail"


def failing_turn(verdict: Verdict) -> int | None:
    return min((number for number, held in verdict.turns.items() if not held), default=None)
