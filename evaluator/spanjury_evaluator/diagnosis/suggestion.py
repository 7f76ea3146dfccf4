"""The judge's suggestion of where a failure began, for what no rule can see.

It must cite a step and quote it. Code checks the quotation, and cannot check the reasoning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.steps import ModelStep, RetrievalStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import as_text, decoded
from spanjury_evaluator.domain.verdict import Cause, Link, Origin, Score, Verdict
from spanjury_evaluator.metrics.judges.prompts import FAILING_STEP, builtin_prompts
from spanjury_evaluator.metrics.judges.question import Item, Question
from spanjury_evaluator.metrics.judges.transcript import EXPECTED, written_labels

if TYPE_CHECKING:
    from spanjury_evaluator.metrics.judges.judge import Judge

PIECE_CHARACTERS = 40_000  # a longer session is read in two pieces, with its steps cut to fit
STEP_CHARACTERS = 4000
FEWEST_STEP_CHARACTERS = 160

_MODULES: dict[Origin, Module] = {
    "tool": Module.TOOL,
    "retrieval": Module.RETRIEVAL,
    "memory": Module.MEMORY,
}


async def with_suggestion(judge: "Judge", case: Case, trace: EvalTrace, score: Score) -> Score:
    """A suggestion leads only where the rules name no origin. Otherwise it is a runner-up."""
    first = score.cause
    if first is None or (first.certainty == "observed" and first.origin != "unknown"):
        return score
    causes = [first, *score.other_causes]
    if (suggested := await suggest(judge, case, trace, causes)) is None:
        return score
    if first.origin == "unknown":
        return score.model_copy(update={"cause": suggested})
    if any((c.span_id, c.origin) == (suggested.span_id, suggested.origin) for c in causes):
        return score
    return score.model_copy(update={"other_causes": (*score.other_causes, suggested)})


async def suggest(
    judge: "Judge", case: Case, trace: EvalTrace, findings: Sequence[Cause]
) -> Cause | None:
    """In two calls at most. None if the judge finds no fault, or its reply does not hold up."""
    for question in _questions(case, trace, findings):
        verdict = await judge.answer(question)
        if verdict.status == "fail":
            return _as_cause(verdict, trace, findings)
        if verdict.status == "unscored":  # a later piece cannot show the first fault
            break
    return None


def _questions(case: Case, trace: EvalTrace, findings: Sequence[Cause]) -> list[Question]:
    items = list(_items(trace)) if trace.complete else []
    pieces = _pieces(items)
    numbers = {item.span_id: number for number, item in enumerate(items, 1)}
    data: dict[str, Any] = {
        "findings": [{"step": numbers.get(c.span_id), "text": c.evidence} for c in findings[:3]],
        **written_labels(case, (*EXPECTED, "constraints", "expected_tool_calls")),
    }
    if len(pieces) > 1:
        data["request"] = clip(trace.turns[0].input or "", STEP_CHARACTERS)
        data["note"] = "These steps are one half of the run."
    prompt, said = builtin_prompts()[FAILING_STEP], " ".join(case.messages[:3])
    return [
        Question(prompt, data.copy, piece.copy, said, may_repeat=len(pieces) == 1)
        for piece in pieces
    ]


def _pieces(items: Sequence[Item]) -> list[dict[int, Item]]:
    """No piece for a session with nothing to choose from, or too many steps to show."""
    most, longest = STEP_CHARACTERS, max((len(item.text) for item in items), default=0)
    while sum(min(len(item.text), most) for item in items) > 2 * PIECE_CHARACTERS:
        if (most := min(most, longest) * 4 // 5) < FEWEST_STEP_CHARACTERS:
            return []
    cut = [replace(item, text=clip(item.text, most)) for item in items]
    total, so_far = sum(len(item.text) for item in cut), 0
    pieces: list[dict[int, Item]] = [{}, {}]
    for number, item in enumerate(cut, 1):
        pieces[total > PIECE_CHARACTERS and so_far > total / 2][number] = item
        so_far += len(item.text)
    return list(filter(None, pieces)) if len(items) > 1 else []


def _items(trace: EvalTrace) -> Iterator[Item]:
    instructed: set[str | None] = set()
    for number, turn in enumerate(trace.turns, 1):
        yield Item(f"user: {turn.input or ''}", number, turn.span_id)
        for step in sorted(turn.steps, key=lambda step: step.start_ms):
            if isinstance(step, ModelStep):
                for message in (step.input and step.input.messages) or ():
                    if message.role == "system" and message.content not in instructed:
                        instructed.add(message.content)
                        yield Item(f"system prompt: {message.content}", number, step.span_id)
            if text := _told(step):
                who = f"[{step.agent}] " if step.agent else ""
                failure = f" error: {step.error}" if step.error else ""
                yield Item(f"{who}{text}{failure}", number, step.span_id)


def _told(step: Step) -> str | None:
    if isinstance(step, ModelStep):
        reply = step.output
        calls = (
            [f"calls {c.name}({as_text(c.arguments)})" for c in reply.tool_calls] if reply else []
        )
        return " ".join(["model:", (reply and reply.content) or "", *calls])
    if isinstance(step, ToolStep):
        arguments = "" if step.asked_by else f"({as_text(step.input)})"
        return f"tool {step.tool}{arguments} returned: {as_text(decoded(step.output)) or ''}"
    if isinstance(step, RetrievalStep):
        chunks = None if step.output is None else [c.text or c.id for c in step.output]
        return f"search for {step.input} found: {as_text(chunks) or 'unknown'}"
    if step.kind == "handoff":
        return f"hands off to {step.output}"
    if step.decision:
        return f"{step.name} decided: {step.decision.model_dump_json(exclude_defaults=True)}"
    if step.memory:
        return f"memory gave: {step.memory.context}"
    return None


def _as_cause(verdict: Verdict, trace: EvalTrace, findings: Sequence[Cause]) -> Cause:
    origin, quotation = verdict.detail["origin"], verdict.detail["quotation"]
    number = next(iter(verdict.turns))
    steps = trace.turns[number - 1].steps
    step = next((each for each in steps if each.span_id == verdict.span_id), None)
    evidence = Phrase(
        "The judge points to “{quotation}”: {reason}", quotation=quotation, reason=verdict.phrase
    )
    symptom = [Link.of(each.span_id, each.phrase) for each in findings[:1]]
    return Cause.of(
        evidence,
        module=_MODULES.get(origin) or (step and step.module) or "unknown",
        origin=origin,
        certainty="suggested",
        kind="suggested",
        span_id=verdict.span_id or None,
        turn=number,
        agent=step.agent if step else None,
        facts={"tool": step.tool} if isinstance(step, ToolStep) else {},
        chain=(Link.of(verdict.span_id or None, evidence), *symptom),
    )
