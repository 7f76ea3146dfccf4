"""Telling lost memory from the faults that it looks like.

An agent that has forgotten asks again, takes another route, makes no call or passes a wrong
argument. What tells them apart is whether the value that the turn needed ever reached it.
"""

from dataclasses import dataclass, replace

from spanjury.attributes import Module, Route
from spanjury_collector.phrases import Phrase, sentences
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Finding, Stage, Verdicts, has_failed
from spanjury_evaluator.domain.text import fold, leaves, searchable, show
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.metrics.labels import parts_on
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, Need, looked_up, needs, results

# Faults that no loss of memory brings about, and those that may be nothing else.
_UNRELATED = {"retrieval_failed", "repeated_call", "wrong_order", "loop", "forbidden_content"}
_LOOKALIKES = {"wrong_argument", "missing_content", "tool_not_called", "missing_call"}


@dataclass(frozen=True, slots=True)
class Recall:
    """What a turn was told of the earlier ones."""

    text: str  # folded
    source: Phrase
    span_id: str | None


def recall(trace: EvalTrace, number: int) -> Recall | None:
    turn = trace.turns[number - 1]
    memory = turn.memory
    if memory and memory.context is not None:
        return Recall(searchable([memory.context]), Phrase("what memory injected"), memory.span_id)
    if turn.history is not None:
        span_id = memory.span_id if memory else next((c.span_id for c in turn.calls), None)
        return Recall(searchable([turn.history]), Phrase("the model's input"), span_id)
    if memory and memory.turns is not None:
        kept = trace.turns[max(0, number - 1 - memory.turns) : number - 1]
        text = searchable(said for earlier in kept for said in (earlier.input, earlier.output))
        source = Phrase("the last {turns} turns, which memory kept", turns=memory.turns)
        return Recall(text, source, memory.span_id)
    broken = (s for s in turn.steps if s.module is Module.MEMORY and s.error is not None)
    return next((Recall("", Phrase("memory, which failed"), step.span_id) for step in broken), None)


def dropped(given: Recall, trace: EvalTrace, number: int) -> list[int]:
    """The earlier turns whose message this one was not given word for word."""
    earlier = enumerate(trace.turns[: number - 1], 1)
    return [n for n, turn in earlier if fold(turn.input or "") not in given.text]


def remembers_all(trace: EvalTrace, number: int) -> bool:
    given = recall(trace, number)
    return given is not None and not dropped(given, trace, number)


def forgetting(fault: Finding, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Finding | None:
    """The cause to name in place of a later turn's fault, if memory is or may be behind it."""
    number, kind = fault.turn, fault.kind
    if number == 1 or kind in _UNRELATED or not trace.complete or _before_memory(fault, trace):
        return None
    given, unmet = recall(trace, number), _unmet(fault, case, trace)
    if given is None:
        said = next((need for need in unmet if need.said_in), None)
        return _unseen(fault, said, trace) if said else None
    unmet = [need for need in unmet if not need.found_in(given.text)]
    if lost := next((need for need in unmet if need.said_in), None):
        gap = Phrase("{said} and is missing from {source}.", said=_when(lost), source=given.source)
        facts = {"value": lost.spellings[0], "said_in": lost.said_in}
        return replace(_blame_memory(fault, given, "lost_value", gap), facts=facts)
    return _lost_in_other_words(fault, given, unmet, trace, verdicts)


def _lost_in_other_words(
    fault: Finding, given: Recall, unmet: list[Need], trace: EvalTrace, verdicts: Verdicts
) -> Finding | None:
    """A label often restates a fact ("DE" for Germany), so that only its message can be missed."""
    number, turn = fault.turn, trace.turns[fault.turn - 1]
    if not (gone := dropped(given, trace, number)):
        return None
    answered_alone = not (turn.tool_calls or turn.retrievals)
    need = next((need for need in unmet if need.tool or answered_alone), None)
    lacking = need if fault.kind in _LOOKALIKES or _asked_again(turn) else None
    if not given.text and (lacking or _may_need_context(fault, turn)):
        nothing = Phrase("Memory gave turn {turn} nothing.", turn=number)
        return _blame_memory(fault, given, "nothing_injected", nothing)
    missing = Phrase(
        "The message of turn {turn} is missing from {source}.", turn=gone[0], source=given.source
    )
    if _judged_forgetful(verdicts, number) and (need or fault.stage is Stage.ANSWER):
        return _blame_memory(fault, given, "not_carried", missing)
    if lacking is None:
        return None
    value = show(lacking.spellings[0])
    verbatim = len(gone) < number - 1 or fold(turn.input or "") in given.text
    if verbatim or turn.memory is None:  # a transcript, with a gap in it
        nowhere = Phrase("Nothing at hand has {value}.", value=value)
        return _blame_memory(fault, given, "not_carried", missing, nowhere)
    digest = Phrase(
        "Memory holds a digest, and only a judge can tell if it has {value}.", value=value
    )
    return _undecided(fault, digest)


def _when(need: Need) -> Phrase:
    return Phrase(
        "{value} was said in turn {turn}", value=show(need.spellings[0]), turn=need.said_in
    )


def _blame_memory(fault: Finding, given: Recall, kind: str, *gaps: Phrase) -> Finding:
    """What memory lacked comes first, and then what followed from it."""
    evidence = (*gaps, Phrase("As a result: {symptom}", symptom=sentences(fault.evidence)))
    return Finding(kind, Module.MEMORY, fault.turn, given.span_id, evidence)


def _undecided(fault: Finding, advice: Phrase) -> Finding:
    return replace(fault, module="unknown", kind="memory_unseen", advice=advice)


def _before_memory(fault: Finding, trace: EvalTrace) -> bool:
    """Whether the intent or route went wrong before memory is seen to have played a part."""
    turn = trace.turns[fault.turn - 1]
    if fault.stage > Stage.ROUTE:
        return False
    starts = [step.start_ms for step in turn.steps if step.module is Module.MEMORY]
    return fault.start_ms < min(starts) if starts else fault.stage is Stage.INTENT


def _unmet(fault: Finding, case: Case, trace: EvalTrace) -> list[Need]:
    """The values that the turn needed and shows no sign of having had."""
    turn = trace.turns[fault.turn - 1]
    sent = (leaf for call in turn.tool_calls for leaf in leaves(call.arguments))
    at_hand = searchable([*results(turn), *sent, turn.output])
    return [
        need
        for part in parts_on(case, trace, fault.turn, *OUTCOMES)
        for need in needs(part, case, trace)
        if need.turn == fault.turn and need.used is False and not need.found_in(at_hand)
        # Words that a tool or search should have supplied are missing for that reason.
        if need.tool or fault.stage is Stage.ANSWER or not looked_up(need, part)
    ]


def _asked_again(turn: Turn) -> bool:
    return turn.plan is not None and turn.plan.route is Route.CLARIFY


def _may_need_context(fault: Finding, turn: Turn) -> bool:
    """Whether an empty memory explains a fault although no labelled value is lacking."""
    searched_badly = fault.kind in ("missed_documents", "missed_knowledge", "empty_retrieval")
    return searched_badly or fault.kind == "unlabelled" or _asked_again(turn)


def _judged_forgetful(verdicts: Verdicts, number: int) -> bool:
    name = "short_term_retention"
    by_judge = has_failed(verdicts, name) and verdicts[name].kind != "not_carried"
    return by_judge and verdicts[name].turns.get(number) is False


def _unseen(fault: Finding, need: Need, trace: EvalTrace) -> Finding | None:
    turn = trace.turns[fault.turn - 1]
    # An agent that traces its memory elsewhere went wrong before it came to use it here.
    traces_memory = any(other.memory for other in trace.turns)
    strayed = fault.stage is Stage.ROUTE and not traces_memory
    if not (fault.kind in (*_LOOKALIKES, "unlabelled") or strayed or _asked_again(turn)):
        return None
    settle = Phrase(
        "{said}, and `spanjury.memory.context` would show if it was lost.", said=_when(need)
    )
    return _undecided(fault, settle)
