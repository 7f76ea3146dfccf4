"""Did the search find what was needed?"""

from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.base import (
    NO_LABEL,
    UNTRACED,
    combine,
    failed,
    observed,
    passed,
    rule,
    unscored,
)
from spanjury_evaluator.metrics.rules.planning import NO_RETRIEVAL_SPAN, searches_show
from spanjury_evaluator.metrics.sentences import Said, say
from spanjury_evaluator.metrics.text import clip, listing, show
from spanjury_evaluator.metrics.verdict import Verdict
from spanjury_evaluator.traces.model import EvalTrace, Retrieval, Turn

_NO_SEARCH = Verdict(status="not_applicable", reason="Nothing was searched.")


def _named(search: Retrieval) -> Said:
    query = search.query
    return say("The search for {query}", query=show(query)) if query else say("The search")


def _failure(search: Retrieval, turn: Turn) -> Said:
    error = next((step.error for step in turn.steps if step.span_id == search.span_id), None)
    return say("failed ({error})", error=clip(error)) if error else say("failed")


@rule("expected_document_ids", "expected_knowledge")
def documents_found(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    expected = dict.fromkeys(part.labels.expected_document_ids or ())
    searches = [(n, search) for n, turn in part.turns.items() for search in turn.retrievals]
    if not searches:
        nothing = "Nothing was searched, so nothing was found."
        return failed("no_retrieval", nothing) if searches_show(trace) else NO_RETRIEVAL_SPAN
    if not expected:
        return NO_LABEL
    found = dict.fromkeys(chunk.id for _, search in searches for chunk in search.chunks or ())
    missing = [name for name in expected if name not in found]
    value = 1 - len(missing) / len(expected)
    if not missing:
        return passed(say("Retrieved {ids}.", ids=listing(expected)), value=value)
    if None in found or any(s.chunks is None and s.ok is not False for _, s in searches):
        return unscored("The retrieval span does not record the ids of its documents.")
    number, search = searches[-1]
    if search.ok is False:
        kind, how = "retrieval_failed", _failure(search, part.turns[number])
    elif found:
        kind, how = "missed_documents", say("returned {ids}", ids=listing(found))
    else:
        kind, how = "empty_retrieval", say("returned nothing")
    facts = {"search": _named(search), "outcome": how, "ids": listing(missing)}
    reason = say("{search} {outcome}; expected {ids}.", **facts)
    detail = {"missing": missing}
    return failed(kind, reason, search.span_id, value=value, turns={number: False}, detail=detail)


def search_outcome(turn: Turn) -> Verdict:
    """Whether any of a turn's searches found something."""
    if any(search.chunks and search.ok is not False for search in turn.retrievals):
        return passed("The search found something.")
    last = turn.retrievals[-1]
    if last.ok is False:
        reason = say("{search} {outcome}.", search=_named(last), outcome=_failure(last, turn))
        return failed("retrieval_failed", reason, last.span_id)
    if any(search.chunks is None and search.ok is not False for search in turn.retrievals):
        return unscored("The retrieval span does not record its documents.")
    reason = say("{search} {outcome}.", search=_named(last), outcome=say("returned nothing"))
    return failed("empty_retrieval", reason, last.span_id)


def retrieval_success(case: Case, trace: EvalTrace) -> Verdict:
    each = [(n, search_outcome(turn)) for n, turn in enumerate(trace.turns, 1) if turn.retrievals]
    if not each:
        return _NO_SEARCH if observed(trace) else UNTRACED
    return combine(each, len(trace.turns))
