"""One case, or one production session, as people read it."""

from dataclasses import dataclass

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.advice import advice_for
from spanjury_evaluator.domain.case import Expectations
from spanjury_evaluator.domain.run import CaseResult
from spanjury_evaluator.domain.verdict import Cause, Verdict
from spanjury_evaluator.metrics.labels import labelled, parts
from spanjury_evaluator.present.table import Words

_VERDICT_ORDER = ("fail", "pass", "blocked", "unscored")


def outcome(status: str, unread: bool, fault: Cause | None = None) -> str:
    """What no judge read has not passed. At best the rules found no fault in it.

    They may also find one that fails no session, such as a search that returns nothing.
    """
    if not unread or status != "pass":
        return status
    return "faulty_step" if fault else "no_fault"


@dataclass(frozen=True)
class FaultView:
    cause: Cause
    title: Phrase
    look_at: Phrase
    note: Words = ""  # where the fault did not fail its case

    @classmethod
    def of(cls, cause: Cause, note: Words = "") -> "FaultView":
        return cls(cause, *advice_for(cause.module, cause.kind), note)


@dataclass(frozen=True)
class CaseView:
    result: CaseResult
    unread: bool = False
    shown_fault: Cause | None = None  # in place of the result's own

    @property
    def status(self) -> str:
        return outcome(self.result.status, self.unread, self.shown_fault or self.result.lucky)

    @property
    def reason(self) -> Words:
        if self.result.status == "pending":
            return Phrase("This case has not run yet.")
        return self.result.phrase if self.result.reason else ""

    @property
    def fault(self) -> FaultView | None:
        cause = self.shown_fault or self.result.cause or self.result.lucky
        notes = {
            "pass": Phrase("It passed in spite of this."),
            "faulty_step": Phrase("The session went on in spite of this."),
        }
        return FaultView.of(cause, notes.get(self.status, "")) if cause else None

    @property
    def verdicts(self) -> list[tuple[str, str, Verdict]]:
        """The name, status and verdict of each metric that applies, failures first."""
        return [
            (name, outcome(status, self.unread), verdict)
            for status in _VERDICT_ORDER
            for name, verdict in self.result.verdicts.items()
            if verdict.status == status
        ]

    @property
    def expected(self) -> dict[int, list[tuple[str, object]]]:
        """Each label of the case, under the turn by which it had to be met."""
        by_turn: dict[int, list[tuple[str, object]]] = {}
        case, trace = self.result.case, self.result.trace
        for field in Expectations.model_fields:
            for part in parts(case, trace, field) if trace and field != "user_input" else ():
                if part.turns and labelled(part.labels, field):
                    by_turn.setdefault(part.number, []).append((field, getattr(part.labels, field)))
        return by_turn
