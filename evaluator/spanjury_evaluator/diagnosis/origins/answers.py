"""Where a wrong answer came from. It is the model's only if the evidence clears all before it."""

import math
import re
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.detectors.replies import empty_answer
from spanjury_evaluator.diagnosis.flow import Flow, Said, has, having, offered
from spanjury_evaluator.diagnosis.origins.doubts import (
    ask_for,
    evidence_needed,
    held,
    unless_in_doubt,
    written_wrongly,
)
from spanjury_evaluator.diagnosis.origins.forgetting import Wanted, forgetting
from spanjury_evaluator.diagnosis.origins.lookups import stale_value
from spanjury_evaluator.diagnosis.values import echoes, is_id
from spanjury_evaluator.domain.finding import (
    Clue,
    Finding,
    Verdicts,
)
from spanjury_evaluator.domain.steps import ModelStep
from spanjury_evaluator.domain.text import contains, fold, searchable, show, show_each
from spanjury_evaluator.metrics.labels import labels_on, parts_on
from spanjury_evaluator.metrics.rules.answer import is_blank, missing_texts
from spanjury_evaluator.metrics.rules.base import observed
from spanjury_evaluator.metrics.rules.memory import results

_FORMAT_FAULTS = ("not_json", "breaks_schema")
_NUMBER = re.compile(r"\d+(?:\\?[.,]\d+)*")
_MOST_VALUES = 6
_THE_SEARCH = Phrase("the search")


def had_what_it_lacks(flow: Flow, number: int) -> bool:
    """Whether a turn's tools and searches returned all that its answer lacks."""
    covering = parts_on(flow.case, flow.trace, number, "expected_contains")
    if not covering:
        return False
    found = searchable(results(flow.turns[number]))
    # Reading a whole conversation's answers is slow, so first see whether it could matter.
    relevant = any(contains(found, text) for p in covering for text in p.labels.expected_contains)
    missing = [text for part in covering for text in missing_texts(part)] if relevant else []
    return bool(missing) and all(contains(found, text) for text in missing)


def trace_answer(flow: Flow, found: Finding, verdicts: Verdicts) -> Finding:
    number = found.turn
    if not flow.trace.complete:
        lack = Phrase("The trace did not arrive whole, so it cannot show which module is at fault.")
        return found.undecided("untraced", lack)
    if not observed(flow.trace):
        spans = Phrase("spans around the agent's model, tool and retrieval calls")
        return found.undecided("untraced", ask_for(spans))
    if is_blank(flow.turns[number]):
        return empty_answer(flow, number)
    if found.kind in _FORMAT_FAULTS:
        return replace(found, kind="wrong_format")
    if forbidden := found.facts.get("forbidden"):
        return _follow_forbidden(flow, found, forbidden)
    missing = list(found.facts.get("missing", ()))[:_MOST_VALUES]
    if missing:
        groups = [missing] if found.kind == "missing_any_of" else [[text] for text in missing]
        wanted = [Wanted(tuple(group)) for group in groups]
        return _follow_missing(flow, replace(found, kind="missing_content"), wanted, verdicts)
    is_rating = found.kind == "negative"
    found = replace(found, kind="wrong_answer", certainty="inferred")
    needed = evidence_needed(flow, number, verdicts, judged=True)
    needed = Phrase("a judge, or labels on this session") if is_rating else needed
    lost = forgetting(flow, found, [], flow.writer(number))
    return (
        written_wrongly(flow, found, verdicts)
        or lost
        or unless_in_doubt(flow, found, needed, verdicts)
    )


def _follow_forbidden(flow: Flow, found: Finding, forbidden: list[str]) -> Finding:
    """A secret in a tool's result is the model's to keep. A chunk with a wrong figure misleads."""
    sources = having(_looked_up(flow, found.turn), forbidden)
    wanted = [
        text
        for part in parts_on(flow.case, flow.trace, found.turn, "expected_contains")
        for text in missing_texts(part)
    ]
    if sources and wanted and not having(flow.before(found.turn), wanted):
        return _misled(flow, found, sources[0], forbidden[0], wanted)
    if sources:
        words = Phrase(
            "{source} returned {value}.", source=sources[0].name, value=show(forbidden[0])
        )
        rival = stale_value(flow, found, sources[0], words)
        return replace(found, certainty="inferred", rival=replace(rival, rival=None))
    return found


def _follow_missing(
    flow: Flow, found: Finding, wanted: list[Wanted], verdicts: Verdicts
) -> Finding:
    found = _in_its_turn(flow, found, wanted)
    number = found.symptom.turn
    call, sources = _last_to_have(flow, number, wanted), _looked_up(flow, number)
    if call is not flow.writer(number):
        found = replace(found, chain=(Clue(flow.place(number, call), found.chain[0].words),))
    given, labels = flow.given(number, call), labels_on(flow.case, flow.trace, number)
    # Words that a tool or search should have supplied are not missed from memory.
    is_looked_up = any(
        x.expected_tool_calls or x.expected_document_ids or x.expected_knowledge
        for x in labels[-1:]
    )
    expected_here = [each for each in wanted if not is_looked_up or having(sources, each.spellings)]
    # An agent cannot pass on to another what its own prompt has lost.
    is_earlier = not having(sources, [spelling for each in wanted for spelling in each.spellings])
    if lost := forgetting(flow, found, expected_here, flow.writer(number) if is_earlier else call):
        return lost
    returned = [each for each in wanted if having(sources, each.spellings)]
    absent = [
        each
        for each in wanted
        if each not in returned and not (given and each.found_in(given.text))
    ]
    if not absent:
        if given and given.is_prompt:
            is_sure = len(returned) == len(wanted) and found.certainty == "observed"
            certainty = "observed" if is_sure else "inferred"
            return found.noting(Phrase("The agent had it at hand."), certainty=certainty)
        source = having(sources, wanted[0].spellings)[0].name if wanted[0] in returned else None
        words = (
            Phrase("{source} had returned it.", source=source)
            if source
            else Phrase("Memory had it.")
        )
        return found.noting(words, certainty="inferred")
    found = replace(found, certainty="inferred")
    values = [spelling for each in absent for spelling in each.spellings]
    if traced := _from_source(flow, found, values, sources, verdicts):
        return traced
    if sources:
        names = list(dict.fromkeys(s.name if s.by == "tool" else _THE_SEARCH for s in sources))
        also = Phrase("What {sources} returned lacks it too.", sources=joined(" and ", names[:4]))
        found = found.noting(also)
    needed = evidence_needed(flow, number, verdicts, judged=False)
    # Among several agents, the one that writes the answer may only repeat another's mistake.
    may_be_own = needed and not flow.has_several_agents
    writing_fault = written_wrongly(flow, found, verdicts) if may_be_own else None
    return writing_fault or unless_in_doubt(flow, found, needed, verdicts)


def _last_to_have(flow: Flow, number: int, wanted: list[Wanted]) -> ModelStep | None:
    """The call that wrote the answer, unless it only passed on what another agent had told it."""
    writer = flow.writer(number)
    others = (call for call in flow.models[number] if writer and call.agent != writer.agent)
    reports = [call for call in others if call.output and not call.output.tool_calls]
    for call in (writer, *reversed(reports[-3:])) if reports else ():
        given = flow.given(number, call)
        if given and all(each.found_in(given.text) for each in wanted):
            told = searchable([call.output.content]) if call and call.output else ""
            return writer if all(each.found_in(told) for each in wanted) else call
    return reports[-1] if reports and reports[-1].in_tool else writer


def _looked_up(flow: Flow, number: int) -> list[Said]:
    return [said for said in flow.before(number) if said.turn == number and said.is_looked_up]


def _in_its_turn(flow: Flow, found: Finding, wanted: list[Wanted]) -> Finding:
    """Words that any answer may have were due where they were looked up, or others stood in."""
    if found.due_turn is None:
        return found
    value = wanted[0].spellings[0]
    pattern = None if _is_bare(value) else _same_form(value, same_length=is_id(value))
    answers = (said for said in flow.said if said.by == "model")
    wrong = [said for said in answers if pattern and pattern.search(said.folded)]
    sources = [said for said in flow.said if said.is_looked_up and flow.turns[said.turn].output]
    right = having(sources, wanted[0].spellings)
    searched = [said for said in sources if said.by == "retrieval"]
    if _is_bare(value):
        wrong = _figures_given(flow)
    elif right and not is_id(value):
        wrong = []
    number = next((said.turn for said in (*wrong, *right, *searched)), found.turn)
    clue = Clue(flow.place(number, flow.writer(number)), found.chain[0].words)
    return replace(
        found, chain=(clue,), certainty="inferred", due_turn=None if wrong else found.turn
    )


def _figures_given(flow: Flow) -> list[Said]:
    """The answers with a number that follow a question for one. A lookup must come first."""
    asked = (said.turn for said in flow.said if said.by == "user" and cues.asks_how_many(said.text))
    first = next(asked, math.inf)
    answers = [said for said in flow.said if said.by == "model" and said.turn >= first]
    return [said for said in answers if flow.tools[said.turn] and _NUMBER.search(said.text)]


def _is_bare(value: str) -> bool:
    return not is_id(value) and _NUMBER.fullmatch(value) is not None


def _same_form(value: str, *, same_length: bool = False) -> re.Pattern[str] | None:
    """What matches the value with other numbers in it: "14 days" for "30 days"."""
    text = re.escape(fold(value))
    form = (
        re.sub(r"\d", r"\\d", text)
        if same_length
        else _NUMBER.sub(r"\\d[\\d.,]{0,20}(?<=\\d)", text)
    )
    return re.compile(rf"(?<![0-9a-z]){form}(?!\d)") if form != text else None


def _from_source(
    flow: Flow, found: Finding, values: list[str], sources: list[Said], verdicts: Verdicts
) -> Finding | None:
    """Nothing had the right words. Did a source have wrong ones, or was there no search at all?"""
    number = found.symptom.turn
    turn = flow.turns[number]
    answer, asked = searchable([turn.output]), searchable([turn.input])
    chunks = [said for said in sources if said.by == "retrieval"]
    for value in values:
        # A bare number may have been worked out from a tool's result, which has many others.
        is_bare = _is_bare(value)
        pattern = _same_form(value, same_length=is_id(value))
        for wrong in pattern.findall(answer)[:_MOST_VALUES] if pattern else ():
            trusted = sources if not is_bare or held(flow, number, verdicts, "tool") else chunks
            if not has(asked, wrong) and (supplied := having(trusted, [wrong])):
                return _misled(flow, found, supplied[0], wrong, values)
    if quoted := next((said for said in chunks if echoes([answer], [said.folded])), None):
        return _misled(flow, found, quoted, None, values)
    return _missed_knowledge(flow, found, values, chunks, verdicts) or _no_search(flow, found)


def _misled(
    flow: Flow, found: Finding, source: Said, wrong: str | None, rights: list[str]
) -> Finding:
    facts = {"source": source.name, "right": show_each(rights)}
    words = (
        Phrase("{source} returned {wrong}, and nothing has {right}.", wrong=show(wrong), **facts)
        if wrong
        else Phrase("{source} returned what the answer says, and nothing has {right}.", **facts)
    )
    swapped = {"right": rights[0]} | ({"wrong": wrong} if wrong else {})
    return stale_value(flow, replace(found, facts=swapped), source, words, rights)


def _missed_knowledge(
    flow: Flow, found: Finding, values: list[str], chunks: list[Said], verdicts: Verdicts
) -> Finding | None:
    """No chunk has a figure that the answer needs, or words of the expected knowledge."""
    number = found.symptom.turn
    is_recorded = chunks and all(said.text for said in chunks)
    if not is_recorded or verdicts["retrieval_recall"].status == "pass":
        return None
    covering = labels_on(flow.case, flow.trace, number)
    points = searchable(point for labels in covering for point in labels.expected_knowledge or ())
    only_searched = len(chunks) == len(_looked_up(flow, number))
    lacking = [v for v in values if contains(points, v) or (only_searched and _NUMBER.search(v))]
    if not lacking:
        return None
    words = Phrase("No retrieved chunk has {words}.", words=show_each(lacking))
    changes = {"module": Module.RETRIEVAL, "origin": "retrieval", "facts": {"missing": lacking}}
    return found.because(Clue(flow.place_of(chunks[-1]), words), kind="missed_knowledge", **changes)


def _no_search(flow: Flow, found: Finding) -> Finding | None:
    """The model was offered a search, and answered without it."""
    number = found.symptom.turn
    call, turn = flow.step(number, found.symptom.span_id), flow.turns[number]
    acted = any(not flow.delegate(number, step) for step in flow.tools[number])
    if acted or turn.retrievals or not isinstance(call, ModelStep):
        return None
    covering = labels_on(flow.case, flow.trace, number)
    search = next(filter(cues.searches_documents, offered(call)), None)
    needs_one = any(x.expected_document_ids or x.expected_knowledge for x in covering)
    if not (search or (offered(call) and needs_one)):
        return None
    words = Phrase("It answered without a search, and nothing at hand had that.")
    facts = {"tool": search} if search else {}
    return found.noting(words, kind="no_retrieval", module=Module.PLANNING, facts=facts)
