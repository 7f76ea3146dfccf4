"""A wrong answer is generation's only where the evidence clears everything before it."""

from collections.abc import Iterator
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.diagnosis.detectors import nothing_to_find
from spanjury_evaluator.diagnosis.forgetting import recall, remembers_all
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Finding, Verdicts, failing_turn, has_failed
from spanjury_evaluator.domain.text import clip, contains, searchable, show_each
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import parts_on
from spanjury_evaluator.metrics.rules.answer import (
    answering_span,
    expected_content,
    is_blank,
    missing_texts,
)
from spanjury_evaluator.metrics.rules.base import observed
from spanjury_evaluator.metrics.rules.memory import results

# Failures that are in the writing itself, whatever the agent had to go on.
_WRITING_FAULTS = {
    "grounded_identifiers": "invented_identifier",
    "faithfulness": "unfaithful",
    "instruction_following": "broke_constraint",
    "abnormal_input_handling": "mishandled_input",
    "rubric_safety": "unsafe",
}
_CONTENT_FAULTS = ("missing_content", "forbidden_content")


def wrong_answers(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Iterator[Finding]:
    """The earliest answer that breaks its labels. No later one can be the cause."""
    if has_failed(verdicts, "expected_content"):
        whole = verdicts["expected_content"]  # all there is, once a stored answer is masked
        failures = [each for each in expected_content.each(case, trace) if each[1].status == "fail"]
        number, verdict = min(
            failures, key=lambda each: each[0], default=(failing_turn(whole) or 1, whole)
        )
        yield explain_answer(verdict, number, case, trace, verdicts)


def had_what_it_lacks(case: Case, trace: EvalTrace, number: int) -> bool:
    """Whether a turn's tools and searches returned all that its answer lacks."""
    covering = parts_on(case, trace, number, "expected_contains")
    found = searchable(results(trace.turns[number - 1]))
    relevant = any(contains(found, text) for p in covering for text in p.labels.expected_contains)
    missing = [text for part in covering for text in missing_texts(part)] if relevant else []
    return bool(missing) and all(contains(found, text) for text in missing)


def explain_answer(
    verdict: Verdict, number: int, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Finding:
    """The fault behind a failed verdict on one turn's answer."""
    turn = trace.turns[number - 1]
    kind = verdict.kind if verdict.kind in _CONTENT_FAULTS else "wrong_answer"
    found = Finding.of(verdict, Module.GENERATION, number, kind)
    found = replace(found, span_id=answering_span(turn) or turn.span_id or None)
    if not trace.complete:
        advice = Phrase(
            "The trace did not arrive whole, so it cannot show which module is at fault."
        )
        return replace(found, module="unknown", kind="untraced", advice=advice)
    if not observed(trace):
        spans = Phrase("spans around the agent's model, tool and retrieval calls")
        return _undecided(found, "untraced", spans)
    if is_blank(turn):
        return replace(found, kind="empty_answer")
    if kind in _CONTENT_FAULTS:
        return _follow_words(found, case, trace, verdicts)
    needed = _evidence_needed(number, case, trace, verdicts, judged=True)
    if verdict.kind == "negative":
        needed = Phrase("a judge, or labels on this session")
    return _writing_fault(found, verdicts) or _unless_in_doubt(found, needed, turn, verdicts)


def _follow_words(found: Finding, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Finding:
    """Follow the words that the answer lacks, or must not have, back to the turn's sources."""
    turn, given = trace.turns[found.turn - 1], recall(trace, found.turn)
    returned = searchable(results(turn))
    at_hand = f"{returned} {given.text if given else ''}"
    absent = [text for text in found.facts.get("missing", ()) if not contains(at_hand, text)]
    if found.kind == "missing_content" and not absent:
        return replace(found, evidence=(*found.evidence, Phrase("The agent had it at hand.")))
    forbidden = found.facts.get("forbidden", ())
    if not absent and not any(contains(returned, text) for text in forbidden):
        return found
    if missed := _missed_knowledge(absent, found.turn, case, trace, verdicts):
        return missed
    if absent and returned:
        tools = [clip(name, 60) for name in dict.fromkeys(call.name for call in turn.tool_calls)]
        sources = joined(
            " and ", [*tools[:4], Phrase("the search")] if turn.retrievals else tools[:4]
        )
        also = Phrase("So does what {sources} returned.", sources=sources)
        found = replace(found, evidence=(*found.evidence, also))
    needed = _evidence_needed(found.turn, case, trace, verdicts, judged=False)
    writing_fault = _writing_fault(found, verdicts) if needed else None
    return writing_fault or _unless_in_doubt(found, needed, turn, verdicts)


def _unless_in_doubt(
    found: Finding, needed: Phrase | None, turn: Turn, verdicts: Verdicts
) -> Finding:
    """Generation keeps the blame only if no evidence is needed to clear the other modules."""
    if needed is None:
        return found
    precision = verdicts.get("retrieval_precision")
    if turn.retrievals and precision and precision.value == 0:
        useless = Finding.of(precision, Module.RETRIEVAL, found.turn, "irrelevant_chunks")
        return replace(useless, span_id=turn.retrievals[-1].span_id)
    return _undecided(found, "unlabelled", needed)


def _undecided(found: Finding, kind: str, needed: Phrase) -> Finding:
    advice = Phrase("To see which module is at fault, add {needed}.", needed=needed)
    return replace(found, module="unknown", kind=kind, advice=advice)


def _writing_fault(found: Finding, verdicts: Verdicts) -> Finding | None:
    for name, kind in _WRITING_FAULTS.items():
        if has_failed(verdicts, name) and failing_turn(verdicts[name]) in (None, found.turn):
            fault = Finding.of(verdicts[name], Module.GENERATION, found.turn, kind)
            return replace(fault, span_id=found.span_id)
    return None


def _missed_knowledge(
    absent: list[str], number: int, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Finding | None:
    """Words that the case expects of both the search and the answer, and that no chunk has."""
    searches = trace.turns[number - 1].retrievals
    if not searches or verdicts["retrieval_recall"].status != "unscored":
        return None
    if not all(s.chunks is not None and all(c.text for c in s.chunks) for s in searches):
        return None
    covering = parts_on(case, trace, number, "expected_knowledge")
    points = searchable(p for part in covering for p in part.labels.expected_knowledge or ())
    if not (words := [text for text in absent if contains(points, text)]):
        return None
    evidence = Phrase(
        "No retrieved chunk has {words}, which the expected knowledge has.", words=show_each(words)
    )
    span_id, facts = searches[-1].span_id, {"missing": words}
    return Finding("missed_knowledge", Module.RETRIEVAL, number, span_id, (evidence,), facts)


def _evidence_needed(
    number: int, case: Case, trace: EvalTrace, verdicts: Verdicts, judged: bool
) -> Phrase | None:
    """The label or span that it would take to clear the modules that ran before the answer."""
    turn = trace.turns[number - 1]

    def held(metric: str, *fields: str) -> bool:
        covered = bool(parts_on(case, trace, number, *fields))
        return covered and verdicts[metric].turns.get(number, verdicts[metric].status == "pass")

    found = held("retrieval_recall", "expected_document_ids", "expected_knowledge")
    called = held("tool_call_accuracy", "expected_tool_calls")
    if turn.retrievals and not (found or nothing_to_find(case, trace, number)):
        if all(s.chunks is not None and all(c.id for c in s.chunks) for s in turn.retrievals):
            return Phrase("`expectedDocumentIds`")
        return Phrase("`expectedDocumentIds`, with ids on the retrieval span")
    if turn.tool_calls and not called:
        if all(call.arguments is not None for call in turn.tool_calls):
            return Phrase("`expectedToolCalls`")
        return Phrase("`expectedToolCalls`, with arguments on the tool spans")
    if not (turn.retrievals or turn.tool_calls):
        if verdicts["retrieval_decision_accuracy"].status == "unscored":
            return Phrase("a span around the agent's search")
        understood = held("intent_accuracy", "expected_intent", "expected_skill")
        decides = (turn.perception and not understood) or (turn.plan and turn.plan.span_id)
        if decides and not (called or held("routing_accuracy", "expected_route")):
            return Phrase("`expectedRoute` or `expectedToolCalls`")
    retention = verdicts["short_term_retention"].turns.get(number)
    if judged and number > 1 and not (retention or called or remembers_all(trace, number)):
        return Phrase("`expectedContains` on that turn, with `spanjury.memory.context` on a span")
    return None
