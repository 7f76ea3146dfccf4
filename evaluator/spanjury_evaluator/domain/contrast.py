"""Where a failed play of a case first parts from one that passed."""

from typing import Literal

from spanjury_collector.phrases import Phrase, Stored
from spanjury_evaluator.domain.record import Record

Difference = Literal[
    "user_message",
    "system_prompt",
    "model",
    "tool_definitions",
    "parameters",
    "history",  # the prompt has fewer messages
    "prompt",
    "provider_error",
    "decision",  # another call, hand-off, intent or route
    "tool_result",
    "chunks",
    "memory",
    "wording",  # nothing but a reply's text
]


class Contrast(Record):
    kind: Difference
    step: int  # from 1, among the session's calls, searches, hand-offs and decisions
    turn: int
    span_id: str | None = None  # in the failed play
    evidence: str
    evidence_zh: str = ""
    run_id: str = ""  # the run of the passing play, and its position there
    position: int = 0

    @property
    def phrase(self) -> Phrase:
        return Stored(self.evidence, self.evidence_zh)
