"""Did the search find what was needed?"""

import re

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import clip, show, show_each
from spanjury_evaluator.domain.trace import Chunk, EvalTrace, Retrieval, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.base import (
    NO_LABEL,
    UNTRACED,
    combine,
    failed,
    not_applicable,
    observed,
    passed,
    rule,
    unscored,
)
from spanjury_evaluator.metrics.rules.planning import NO_RETRIEVAL_SPAN, searches_show

_NO_SEARCH = not_applicable("Nothing was searched.")
# A UUID or a hash, as a vector store gives a chunk when it is indexed.
_GENERATED = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}")


def document_names(chunk: Chunk) -> set[str | None]:
    """What a label may call the chunk's document: `docs/a.md` is also `a.md` and `a`."""
    steps = (chunk.source or "").replace("\\", "/").split("/")
    endings = ("/".join(steps[start:]) for start in range(max(len(steps) - 8, 0), len(steps)))
    return {chunk.id, chunk.source, *endings, steps[-1].rpartition(".")[0]}


def _known_as(chunk: Chunk, wanted: list[str]) -> str | None:
    """None where it may well be a wanted document, under an id that no label could know."""
    is_generated = _GENERATED.fullmatch(chunk.id or "") and not all(
        map(_GENERATED.fullmatch, wanted)
    )
    return chunk.source if is_generated or not chunk.id else chunk.id


def _named(search: Retrieval) -> Phrase:
    query = search.query
    return Phrase("The search for {query}", query=show(query)) if query else Phrase("The search")


def _failure(search: Retrieval, turn: Turn) -> Phrase:
    error = next((step.error for step in turn.steps if step.span_id == search.span_id), None)
    return Phrase("failed ({error})", error=clip(error)) if error else Phrase("failed")


@rule("expected_document_ids", "expected_knowledge")
def documents_found(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    expected = dict.fromkeys(part.labels.expected_document_ids or ())
    searches = [(n, search) for n, turn in part.turns.items() for search in turn.retrievals]
    if not searches:
        nothing = Phrase("Nothing was searched, so nothing was found.")
        return failed("no_retrieval", nothing) if searches_show(trace) else NO_RETRIEVAL_SPAN
    if not expected:
        return NO_LABEL
    chunks = [chunk for _, search in searches for chunk in search.chunks or ()]
    names = {name for chunk in chunks for name in document_names(chunk)}
    missing = [name for name in expected if name not in names]
    found = dict.fromkeys(_known_as(chunk, missing) for chunk in chunks)
    value = 1 - len(missing) / len(expected)
    if not missing:
        return passed(Phrase("Retrieved {ids}.", ids=show_each(expected)), value=value)
    if None in found or any(s.chunks is None and s.ok is not False for _, s in searches):
        return unscored(
            "The retrieval span records no lasting id or `metadata.source` of its documents."
        )
    number, search = searches[-1]
    if search.ok is False:
        kind, how = "retrieval_failed", _failure(search, part.turns[number])
    elif found:
        kind, how = "missed_documents", Phrase("returned {ids}", ids=show_each(found))
    else:
        kind, how = "empty_retrieval", Phrase("returned nothing")
    facts = {"search": _named(search), "outcome": how, "ids": show_each(missing)}
    reason = Phrase("{search} {outcome}; expected {ids}.", **facts)
    detail = {"missing": missing}
    return failed(kind, reason, search.span_id, value=value, turns={number: False}, detail=detail)


def search_outcome(turn: Turn) -> Verdict:
    """Whether any of a turn's searches found something."""
    if any(search.chunks and search.ok is not False for search in turn.retrievals):
        return passed("The search found something.")
    last = turn.retrievals[-1]
    if last.ok is False:
        reason = Phrase("{search} {outcome}.", search=_named(last), outcome=_failure(last, turn))
        return failed("retrieval_failed", reason, last.span_id)
    if any(search.chunks is None and search.ok is not False for search in turn.retrievals):
        return unscored("The retrieval span does not record its documents.")
    reason = Phrase("{search} {outcome}.", search=_named(last), outcome=Phrase("returned nothing"))
    return failed("empty_retrieval", reason, last.span_id)


def retrieval_success(case: Case, trace: EvalTrace) -> Verdict:
    each = [(n, search_outcome(turn)) for n, turn in enumerate(trace.turns, 1) if turn.retrievals]
    if not each:
        return _NO_SEARCH if observed(trace) else UNTRACED
    return combine(each, len(trace.turns))
