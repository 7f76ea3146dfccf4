"""A wrong answer is generation's only where the evidence clears everything before it."""

from collections.abc import Iterator

from spanjury.attributes import Module
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.causes.faults import (
    Fault,
    Stage,
    Verdicts,
    cause_of,
    failing_turn,
    has_failed,
    nothing_to_find,
)
from spanjury_evaluator.metrics.causes.forgetting import recall, remembers_all
from spanjury_evaluator.metrics.labels import parts
from spanjury_evaluator.metrics.rules.answer import (
    answering_span,
    expected_content,
    is_blank,
    missing_texts,
)
from spanjury_evaluator.metrics.rules.base import observed
from spanjury_evaluator.metrics.rules.memory import results
from spanjury_evaluator.metrics.sentences import Said, joined, say
from spanjury_evaluator.metrics.text import clip, contains, listing, searchable
from spanjury_evaluator.metrics.verdict import Cause, Verdict
from spanjury_evaluator.traces.model import EvalTrace, Turn

# Failures that are in the writing itself, whatever the agent had to go on.
_OF_WRITING = {
    "grounded_identifiers": "invented_identifier",
    "faithfulness": "unfaithful",
    "instruction_following": "broke_constraint",
    "abnormal_input_handling": "mishandled_input",
    "rubric_safety": "unsafe",
}
_OF_CONTENT = ("missing_content", "forbidden_content")
_UNTRACED = "spans around the agent's model, tool and retrieval calls"
_WITH_IDS = "`expectedDocumentIds`, with ids on the retrieval span,"
_WITH_ARGUMENTS = "`expectedToolCalls`, with arguments on the tool spans,"


def wrong_answers(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Iterator[Fault]:
    if not has_failed(verdicts, "expected_content"):
        return
    failures = [each for each in expected_content.each(case, trace) if each[1].status == "fail"]
    whole = verdicts["expected_content"]  # all there is, once a stored answer is masked
    for number, verdict in failures or [(failing_turn(whole) or 1, whole)]:
        yield blame(verdict, number, case, trace, verdicts)


def supplied(case: Case, trace: EvalTrace, number: int) -> bool:
    """Whether a turn's tools and searches returned all that its answer lacks."""
    covering = (part for part in parts(case, trace, "expected_contains") if number in part.turns)
    missing = [text for part in covering for text in missing_texts(part)]
    found = searchable(results(trace.turns[number - 1]))
    return bool(missing) and all(contains(found, text) for text in missing)


def blame(verdict: Verdict, number: int, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Fault:
    """The fault behind a failed verdict on one turn's answer."""
    turn = trace.turns[number - 1]
    kind = verdict.kind if verdict.kind in _OF_CONTENT else "wrong_answer"
    cause = cause_of(verdict, Module.GENERATION, number, kind)
    cause = cause.model_copy(update={"span_id": answering_span(turn) or turn.span_id or None})
    if not (trace.complete and observed(trace)):
        settle = _UNTRACED if trace.complete else "the whole trace, which did not arrive,"
        cause = _unknown(cause, "untraced", settle)
    elif is_blank(turn):
        cause = cause.model_copy(update={"kind": "empty_answer"})
    elif kind == "wrong_answer":
        rated = "a judge, or labels on this session," if verdict.kind == "negative" else None
        doubt = rated or _doubt(number, case, trace, verdicts, judged=True)
        cause = _bad_writing(cause, verdicts) or _despite(doubt, cause, turn, verdicts)
    else:
        cause = _behind_words(verdict, cause, number, case, trace, verdicts)
    return Fault(cause, Stage.ANSWER)


def _behind_words(
    verdict: Verdict, cause: Cause, number: int, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Cause:
    """Follow the words that the answer lacks, or must not have, back to the turn's sources."""
    turn, given = trace.turns[number - 1], recall(trace, number)
    found = searchable(results(turn))
    at_hand = f"{found} {given.text if given else ''}"
    absent = [text for text in verdict.detail.get("missing", ()) if not contains(at_hand, text)]
    if cause.kind == "missing_content" and not absent:
        lack = cause.said.clause
        return cause.restated(say("{lack}, although the agent had it at hand.", lack=lack))
    forbidden = verdict.detail.get("forbidden", ())
    if not absent and not any(contains(found, text) for text in forbidden):
        return cause
    if unfound := _unfound_knowledge(absent, number, case, trace, verdicts):
        return unfound
    if absent and found:
        cause = _lacking_too(cause, turn)
    doubt = _doubt(number, case, trace, verdicts, judged=False)
    return (doubt and _bad_writing(cause, verdicts)) or _despite(doubt, cause, turn, verdicts)


def _lacking_too(cause: Cause, turn: Turn) -> Cause:
    tools = dict.fromkeys(call.name for call in turn.tool_calls)
    sources = joined(" and ", [*tools, say("the search")] if turn.retrievals else tools)
    facts = {"lack": cause.said.clause, "sources": Said(*map(clip, sources))}
    return cause.restated(say("{lack}, and so does what {sources} returned.", **facts))


def _despite(doubt: str | None, cause: Cause, turn: Turn, verdicts: Verdicts) -> Cause:
    if doubt is None:
        return cause
    precision = verdicts.get("retrieval_precision")
    if turn.retrievals and precision and precision.value == 0:
        useless = cause_of(precision, Module.RETRIEVAL, cause.turn, "irrelevant_chunks")
        return useless.model_copy(update={"span_id": turn.retrievals[-1].span_id})
    return _unknown(cause, "unlabelled", doubt)


def _unknown(cause: Cause, kind: str, settle: str) -> Cause:
    facts = {"finding": cause.said.clause, "settle": say(settle)}
    evidence = say("{finding}; {settle} would show which module is at fault.", **facts)
    return cause.restated(evidence, module="unknown", kind=kind)


def _bad_writing(cause: Cause, verdicts: Verdicts) -> Cause | None:
    for name, kind in _OF_WRITING.items():
        if has_failed(verdicts, name) and failing_turn(verdicts[name]) in (None, cause.turn):
            found = cause_of(verdicts[name], Module.GENERATION, cause.turn, kind)
            return found.model_copy(update={"span_id": cause.span_id})
    return None


def _unfound_knowledge(
    absent: list[str], number: int, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Cause | None:
    """Words that the case expects of both the search and the answer, and that no chunk has."""
    searches = trace.turns[number - 1].retrievals
    if not searches or verdicts["retrieval_recall"].status != "unscored":
        return None
    if not all(s.chunks is not None and all(c.text for c in s.chunks) for s in searches):
        return None
    covering = (part for part in parts(case, trace, "expected_knowledge") if number in part.turns)
    points = searchable(p for part in covering for p in part.labels.expected_knowledge or ())
    if not (words := [text for text in absent if contains(points, text)]):
        return None
    evidence = say(
        "No retrieved chunk has {words}, which the expected knowledge has.", words=listing(words)
    )
    return Cause.of(
        evidence,
        module=Module.RETRIEVAL,
        span_id=searches[-1].span_id,
        turn=number,
        kind="missed_knowledge",
    )


def _doubt(
    number: int, case: Case, trace: EvalTrace, verdicts: Verdicts, judged: bool
) -> str | None:
    """What it would take to clear the modules that ran before the answer."""
    turn = trace.turns[number - 1]

    def held(metric: str, *fields: str) -> bool:
        covered = any(number in part.turns for part in parts(case, trace, *fields))
        return covered and verdicts[metric].turns.get(number, verdicts[metric].status == "pass")

    found = held("retrieval_recall", "expected_document_ids", "expected_knowledge")
    called = held("tool_call_accuracy", "expected_tool_calls")
    if turn.retrievals and not (found or nothing_to_find(case, trace, number)):
        named = all(s.chunks is not None and all(c.id for c in s.chunks) for s in turn.retrievals)
        return "`expectedDocumentIds`" if named else _WITH_IDS
    if turn.tool_calls and not called:
        known = all(call.arguments is not None for call in turn.tool_calls)
        return "`expectedToolCalls`" if known else _WITH_ARGUMENTS
    if not (turn.retrievals or turn.tool_calls):
        if verdicts["retrieval_decision_accuracy"].status == "unscored":
            return "a span around the agent's search"
        understood = held("intent_accuracy", "expected_intent", "expected_skill")
        decides = (turn.perception and not understood) or (turn.plan and turn.plan.span_id)
        if decides and not (called or held("routing_accuracy", "expected_route")):
            return "`expectedRoute` or `expectedToolCalls`"
    retention = verdicts["short_term_retention"].turns.get(number)
    if judged and number > 1 and not (retention or called or remembers_all(trace, number)):
        return "`expectedContains` on that turn, with `spanjury.memory.context` on a span,"
    return None
