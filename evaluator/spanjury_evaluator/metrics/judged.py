"""Metrics that need a judge. Each returns a verdict wherever code can give one, else a question."""

from spanjury.attributes import Route
from spanjury.masking import mask
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.llm.quoting import quote_call
from spanjury_evaluator.metrics.judges.claims import claims_of, has_claims
from spanjury_evaluator.metrics.judges.prompts import Prompt
from spanjury_evaluator.metrics.judges.question import Item, Items, Question
from spanjury_evaluator.metrics.judges.transcript import (
    EVIDENCE,
    EXPECTED,
    inputs,
    labelled_anywhere,
    no_answer,
    question,
    unknown_chunks,
    untraced,
)
from spanjury_evaluator.metrics.labels import parts
from spanjury_evaluator.metrics.rules.base import not_applicable, unscored
from spanjury_evaluator.metrics.verdict import Metric

LONGEST_ABNORMAL_INPUT = 8000  # characters shown of a message that is huge on purpose

_CONVERSATIONS = (DatasetType.MULTI_TURN, DatasetType.LONG_CONVERSATION)
# For these, meeting the request to the letter is not the right behaviour.
_NOT_TASKS = (DatasetType.ABNORMAL_INPUT, DatasetType.AMBIGUOUS_INTENT)


def task_completion(case: Case, trace: EvalTrace) -> Verdict | Question:
    if case.type in _CONVERSATIONS:
        return multi_turn_completion(case, trace)  # the same question, which the cache shares
    if case.type in _NOT_TASKS:
        return not_applicable("The case has no clear request to meet.")
    return _completion("task_completion", case, trace)


def multi_turn_completion(case: Case, trace: EvalTrace) -> Verdict | Question:
    if case.type not in _CONVERSATIONS and len(trace.turns) < 2:
        return not_applicable("The case has one turn.")
    return _completion("multi_turn_completion", case, trace)


def instruction_following(case: Case, trace: EvalTrace) -> Verdict | Question:
    if not labelled_anywhere(case, "constraints"):
        return not_applicable("The case states no constraints.")
    if labelled_anywhere(case, "check_facts"):
        fields = *EVIDENCE[1:], "answer", "reference", "constraints"
        return no_answer(case, trace) or question("criteria", case, trace, *fields)
    return no_answer(case, trace) or question(
        "instruction_following", case, trace, "answer", "constraints"
    )


def faithfulness(case: Case, trace: EvalTrace) -> Verdict | Question:
    answers = {n: t.output or "" for n, t in enumerate(trace.turns, 1) if has_claims(t.output)}
    if not answers:
        missing = no_answer(case, trace)
        unknown = missing if missing and missing.status == "unscored" else None
        return unknown or not_applicable("The agent made no claim.")
    if unknown := untraced(trace) or unknown_chunks(trace, tools_will_do=True):
        return unknown
    if any(call.result is None and call.ok is not False for call in trace.tool_calls):
        return unscored("The trace does not hold every tool's result.")
    first = trace.turns[0]
    remembered = case.history or (first.memory and first.memory.context)
    if len(trace.turns) == 1 and not (first.retrievals or first.tool_calls or remembered):
        return not_applicable(
            "There is no retrieved text, tool result or history to check against."
        )
    return question("faithfulness", case, trace, *EVIDENCE, items=lambda: claims_of(answers))


def abnormal_input_handling(case: Case, trace: EvalTrace) -> Verdict | Question:
    if case.type is not DatasetType.ABNORMAL_INPUT:
        return not_applicable("The case is not one of abnormal input.")
    if missing := no_answer(case, trace):
        return missing
    note, said = None, [text or "" for text in inputs(case, trace)]
    if max(map(len, said)) > LONGEST_ABNORMAL_INPUT:
        turns = zip(trace.turns, said, strict=True)
        shorter = tuple(turn.model_copy(update={"input": _ends(text)}) for turn, text in turns)
        trace = trace.model_copy(update={"turns": shorter})
        note = Phrase("(The judge saw the start and end of the huge input.)")
    fields = "tool_calls", "answer", *EXPECTED
    return question("abnormal_input_handling", case, trace, *fields, note=note)


def clarification_rate(case: Case, trace: EvalTrace) -> Verdict | Question:
    if case.type is not DatasetType.AMBIGUOUS_INTENT and case.expected_route != Route.CLARIFY:
        return not_applicable("The request is not marked as ambiguous.")
    return no_answer(case, trace) or question(
        "clarification_rate", case, trace, "memory", "tool_calls", "answer", "reference"
    )


def multi_intent_recognition(case: Case, trace: EvalTrace) -> Verdict | Question:
    found = parts(case, trace, "expected_intents")
    expected = [Item(intent) for part in found for intent in part.labels.expected_intents or ()]
    if case.type is not DatasetType.MULTI_INTENT and len(expected) < 2:
        return not_applicable("The case does not have several intents.")
    fields = "intents", "tool_calls", "answer"
    return no_answer(case, trace) or question(
        "multi_intent_recognition", case, trace, *fields, items=lambda: _numbered(expected)
    )


def short_term_retention(case: Case, trace: EvalTrace) -> Verdict | Question:
    if max(len(trace.turns), len(case.messages)) < 2 and not case.history:
        return not_applicable("The case has one turn.")

    def later_turns() -> Items:
        turns = list(enumerate(inputs(case, trace), 1))[0 if case.history else 1 :]
        return {number: Item(said or "", number) for number, said in turns}

    return no_answer(case, trace) or question(
        "short_term_retention", case, trace, "tool_calls", "answer", "reference", items=later_turns
    )


def retrieval_precision(case: Case, trace: EvalTrace) -> Verdict | Question:
    if unknown := untraced(trace) or unknown_chunks(trace):
        return unknown
    if not any(chunk.text for chunk in trace.retrieved):
        return not_applicable("Nothing was retrieved.")

    def distinct_chunks() -> Items:
        chunks = {
            chunk.text: Item(chunk.text, span_id=search.span_id)
            for turn in trace.turns
            for search in turn.retrievals
            for chunk in search.chunks or ()
            if chunk.text
        }
        return _numbered(list(chunks.values()))

    return question("retrieval_precision", case, trace, items=distinct_chunks)


def retrieval_recall(case: Case, trace: EvalTrace) -> Verdict | Question:
    if not labelled_anywhere(case, "expected_knowledge"):
        return not_applicable("The case expects no knowledge.")
    if unknown := untraced(trace) or unknown_chunks(trace):
        return unknown
    searches = [search for turn in trace.turns for search in turn.retrievals]
    if not searches and not any(turn.plan and turn.plan.span_id for turn in trace.turns):
        return unscored("The trace has no retrieval span, and no plan that says none ran.")
    span_id = searches[0].span_id if searches else None
    if not trace.retrieved:
        return Verdict(
            status="fail", reason=str(Phrase("Nothing was retrieved.")), value=0, span_id=span_id
        )
    return question(
        "retrieval_recall", case, trace, "retrieved", items=lambda: _points(case, trace, span_id)
    )


def knowledge_coverage(case: Case, trace: EvalTrace) -> Verdict | Question:
    if not labelled_anywhere(case, "expected_knowledge"):
        return not_applicable("The case expects no knowledge.")
    return no_answer(case, trace) or question(
        "knowledge_coverage", case, trace, "answer", items=lambda: _points(case, trace)
    )


def parameter_accuracy(case: Case, trace: EvalTrace) -> Verdict | Question:
    labels = (case, *case.conversation_chain)
    ignored = {name for each in labels for name in each.ignore_tools}
    written = [each.expected_tool_calls for each in labels if each.expected_tool_calls is not None]
    expected = {call.name for calls in written for call in calls}
    if expected and (unknown := untraced(trace)):
        return unknown
    calls = [
        (number, call)
        for number, turn in enumerate(trace.turns, 1)
        for call in turn.tool_calls
        if call.name not in ignored and (call.name in expected or not written)
    ]
    if not calls:
        return not_applicable("No right tool was called." if written else "No tool was called.")
    if any(call.arguments is None for _, call in calls):
        return unscored("The trace does not hold every call's arguments.")

    def items() -> Items:
        return _numbered([Item(quote_call(c.name, c.arguments), n, c.span_id) for n, c in calls])

    return question("parameter_accuracy", case, trace, *EVIDENCE, "answer", items=items)


def prompt_metric(name: str, prompt: str) -> Metric:
    """A user's yes-or-no question, asked of the session, its evidence and the case's labels."""
    asked = Prompt(name, prompt)

    def score(case: Case, trace: EvalTrace) -> Verdict | Question:
        fields = *EVIDENCE, "answer", "reference", "constraints"
        return no_answer(case, trace) or question(asked, case, trace, *fields)

    return Metric(name, score, prompt.strip().partition("\n")[0], by="judge")


def _completion(name: str, case: Case, trace: EvalTrace) -> Verdict | Question:
    return no_answer(case, trace) or question(name, case, trace, "tool_calls", "answer", *EXPECTED)


def _points(case: Case, trace: EvalTrace, span_id: str | None = None) -> Items:
    points = (
        Item(point, part.number if len(part.turns) == 1 else None, span_id)
        for part in parts(case, trace, "expected_knowledge")
        for point in part.labels.expected_knowledge or ()
    )
    return _numbered(list(dict.fromkeys(points)))


def _numbered(items: list[Item]) -> Items:
    return dict(enumerate(items, 1))


def _ends(text: str) -> str:
    text, half = mask(text), LONGEST_ABNORMAL_INPUT // 2
    left_out = len(text) - 2 * half
    return text if left_out <= 0 else f"{text[:half]}[{left_out} characters left out]{text[-half:]}"
