"""What the rules share: a check of one part of a case, and the verdict on all its parts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part, parts

Check = Callable[[Part, Case, EvalTrace], Verdict]


def worded(reason: Phrase | str) -> dict[str, Any]:
    """A verdict's fields for its reason."""
    if isinstance(reason, Phrase):
        english, chinese = str(reason), reason.in_language("zh")
        return {"reason": english, "reason_zh": "" if chinese == english else chinese}
    return {"reason": reason}


def passed(reason: Phrase | str, **more: Any) -> Verdict:
    return Verdict(status="pass", **worded(reason), **more)


def failed(kind: str, reason: Phrase | str, span_id: str | None = None, **more: Any) -> Verdict:
    return Verdict(status="fail", kind=kind, span_id=span_id, **worded(reason), **more)


def unscored(reason: Phrase | str, **more: Any) -> Verdict:
    return Verdict(status="unscored", **worded(reason), **more)


def not_applicable(reason: Phrase | str) -> Verdict:
    return Verdict(status="not_applicable", **worded(reason))


NO_LABEL = not_applicable("The case has no label for this.")
UNTRACED = unscored("The agent emitted no span that shows what it did.")
NOT_REACHED = unscored("The session ended before the labelled turn.")


def in_turn(number: int | None, reason: Phrase | str = "") -> Phrase:
    return Phrase("Turn {number}: {reason}", number=number, reason=reason)


def observed(trace: EvalTrace) -> bool:
    """Whether the spans show the agent's work, so that a call that is absent was not made."""
    return any(
        turn.traced
        and bool(
            turn.calls
            or turn.tool_calls
            or any(step.module for step in turn.steps)
            or all(step.span_id == turn.span_id for step in turn.steps)
        )
        for turn in trace.turns
    )


def shows_calls(trace: EvalTrace) -> bool:
    """As `observed`, and no tool ran that the spans leave unnamed."""
    return observed(trace) and all(turn.shows_tools for turn in trace.turns)


@dataclass(frozen=True)
class Rule:
    """A metric that checks each part of a case that has one of the labels."""

    fields: tuple[str, ...]
    check: Check
    also: "Rule | None" = None  # for labels that divide a case into other parts

    def __call__(self, case: Case, trace: EvalTrace) -> Verdict:
        return combine(self.each(case, trace), len(trace.turns))

    def each(self, case: Case, trace: EvalTrace) -> list[tuple[int, Verdict]]:
        """Each part's verdict, after the number of the turn that it points to."""
        found = []
        for part in parts(case, trace, *self.fields):
            if part.turns:
                verdict = self.check(part, case, trace)
                found.append((min(verdict.turns, default=part.number), verdict))
            else:
                found.append((0, NOT_REACHED))
        return found + (self.also.each(case, trace) if self.also else [])


def rule(*fields: str) -> Callable[[Check], Rule]:
    return lambda check: Rule(fields, check)


def combine(each: Sequence[tuple[int, Verdict]], turns: int) -> Verdict:
    """The earliest failure; else unscored if any part is; else a pass."""
    if not each:
        return NO_LABEL
    order = ("fail", "unscored", "pass", "not_applicable")
    number, worst = min(each, key=lambda item: (order.index(item[1].status), item[0]))
    if turns <= 1 and len(each) == 1:
        return worst
    scored = [(n, verdict) for n, verdict in each if verdict.status in ("pass", "fail")]
    failing = {n for n, verdict in scored if verdict.status == "fail"}
    values = [verdict.value for _, verdict in scored if verdict.value is not None]
    placed = worded(in_turn(number, worst.phrase)) if failing and turns > 1 else {}
    calls = [row for _, verdict in each for row in verdict.detail.get("calls", ())]
    return worst.model_copy(
        update={
            **placed,
            "turns": {n: n not in failing for n, _ in scored},
            "value": sum(values) / len(values) if values else None,
            "kind": worst.kind or next((v.kind for _, v in scored if v.kind), None),
            "detail": worst.detail | ({"calls": calls} if calls else {}),
        }
    )


def share(outcomes: Iterable[bool]) -> float | None:
    known = list(outcomes)
    return sum(known) / len(known) if known else None
