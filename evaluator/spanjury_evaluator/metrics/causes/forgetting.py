"""Telling lost memory from the faults that it looks like.

An agent that has forgotten asks again, takes another route, makes no call or passes a wrong
argument. What tells them apart is whether the value that the turn needed ever reached it.
"""

from dataclasses import dataclass

from spanjury.attributes import Module, Route
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.causes.faults import ADVICE_ZH, Fault, Stage, Verdicts, has_failed
from spanjury_evaluator.metrics.labels import parts
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, Need, looked_up, needs, results
from spanjury_evaluator.metrics.sentences import Said, say
from spanjury_evaluator.metrics.text import clip, fold, leaves, searchable, show
from spanjury_evaluator.metrics.verdict import Cause
from spanjury_evaluator.traces.model import EvalTrace, Turn

# Faults that no loss of memory brings about, and those that may be nothing else.
_UNRELATED = {"retrieval_failed", "repeated_call", "wrong_order", "loop", "forbidden_content"}
_LOOKALIKES = {"wrong_argument", "missing_content", "tool_not_called", "missing_call"}


@dataclass(frozen=True, slots=True)
class Recall:
    """What a turn was told of the earlier ones."""

    text: str  # folded
    source: Said
    span_id: str | None


def recall(trace: EvalTrace, number: int) -> Recall | None:
    turn = trace.turns[number - 1]
    memory = turn.memory
    if memory and memory.context is not None:
        return Recall(searchable([memory.context]), say("what memory injected"), memory.span_id)
    if turn.history is not None:
        span_id = memory.span_id if memory else next((c.span_id for c in turn.calls), None)
        return Recall(searchable([turn.history]), say("the model's input"), span_id)
    if memory and memory.turns is not None:
        kept = trace.turns[max(0, number - 1 - memory.turns) : number - 1]
        text = searchable(said for earlier in kept for said in (earlier.input, earlier.output))
        source = say("the last {turns} turns, which memory kept", turns=memory.turns)
        return Recall(text, source, memory.span_id)
    broken = (s for s in turn.steps if s.module is Module.MEMORY and s.error is not None)
    return next((Recall("", say("memory, which failed"), step.span_id) for step in broken), None)


def dropped(given: Recall, trace: EvalTrace, number: int) -> list[int]:
    """The earlier turns whose message this one was not given word for word."""
    earlier = enumerate(trace.turns[: number - 1], 1)
    return [n for n, turn in earlier if fold(turn.input or "") not in given.text]


def remembers_all(trace: EvalTrace, number: int) -> bool:
    given = recall(trace, number)
    return given is not None and not dropped(given, trace, number)


def forgetting(fault: Fault, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Cause | None:
    """The cause to name in place of a later turn's fault, if memory is or may be behind it."""
    number, kind = fault.turn, fault.cause.kind
    if number == 1 or kind in _UNRELATED or not trace.complete or _before_memory(fault, trace):
        return None
    given, unmet = recall(trace, number), _unmet(fault, case, trace)
    if given is None:
        said = next((need for need in unmet if need.said_in), None)
        return _unseen(fault, said, trace) if said else None
    unmet = [need for need in unmet if not need.found_in(given.text)]
    if lost := next((need for need in unmet if need.said_in), None):
        finding = say("{said} and is missing from {source}", said=_when(lost), source=given.source)
        return _memory(fault, given, "lost_value", finding)
    return _lost_in_other_words(fault, given, unmet, trace, verdicts)


def _lost_in_other_words(
    fault: Fault, given: Recall, unmet: list[Need], trace: EvalTrace, verdicts: Verdicts
) -> Cause | None:
    """A label often restates a fact ("DE" for Germany), so that only its message can be missed."""
    number, turn = fault.turn, trace.turns[fault.turn - 1]
    if not (gone := dropped(given, trace, number)):
        return None
    answered_alone = not (turn.tool_calls or turn.retrievals)
    need = next((need for need in unmet if need.tool or answered_alone), None)
    lacking = need if fault.cause.kind in _LOOKALIKES or _asked_again(turn) else None
    if not given.text and (lacking or _may_need_context(fault, turn)):
        nothing = say("Memory gave turn {turn} nothing", turn=number)
        return _memory(fault, given, "nothing_injected", nothing)
    missing = say(
        "The message of turn {turn} is missing from {source}", turn=gone[0], source=given.source
    )
    if _judged_forgetful(verdicts, number) and (need or fault.stage is Stage.ANSWER):
        return _memory(fault, given, "not_carried", missing)
    if lacking is None:
        return None
    value = show(lacking.spellings[0])
    verbatim = len(gone) < number - 1 or fold(turn.input or "") in given.text
    if verbatim or turn.memory is None:  # a transcript, with a gap in it
        finding = say("{missing} and nothing at hand has {value}", missing=missing, value=value)
        return _memory(fault, given, "not_carried", finding)
    digest = say("memory holds a digest, and only a judge can tell if it has {value}", value=value)
    return _undecided(fault, digest)


def _when(need: Need) -> Said:
    return say("{value} was said in turn {turn}", value=show(need.spellings[0]), turn=need.said_in)


def _symptom(fault: Fault) -> Said:
    """The evidence, without its advice on labels."""
    return fault.cause.said.before("; `", ADVICE_ZH).clause


def _memory(fault: Fault, given: Recall, kind: str, finding: Said) -> Cause:
    en, zh = (clip(text, 200) for text in _symptom(fault))
    if en.startswith(("The ", "It ")):
        en = en[0].lower() + en[1:]
    evidence = say("{finding}, so {outcome}.", finding=finding, outcome=Said(en, zh))
    return Cause.of(
        evidence, module=Module.MEMORY, span_id=given.span_id, turn=fault.turn, kind=kind
    )


def _undecided(fault: Fault, settle: Said) -> Cause:
    evidence = say("{symptom}; {settle}.", symptom=_symptom(fault), settle=settle)
    return fault.cause.restated(evidence, module="unknown", kind="memory_unseen")


def _before_memory(fault: Fault, trace: EvalTrace) -> bool:
    """Whether the intent or route went wrong before memory is seen to have played a part."""
    turn = trace.turns[fault.turn - 1]
    if fault.stage > Stage.ROUTE:
        return False
    starts = [step.start_ms for step in turn.steps if step.module is Module.MEMORY]
    return fault.start_ms < min(starts) if starts else fault.stage is Stage.INTENT


def _unmet(fault: Fault, case: Case, trace: EvalTrace) -> list[Need]:
    """The values that the turn needed and shows no sign of having had."""
    turn = trace.turns[fault.turn - 1]
    sent = (leaf for call in turn.tool_calls for leaf in leaves(call.arguments))
    at_hand = searchable([*results(turn), *sent, turn.output])
    return [
        need
        for part in parts(case, trace, *OUTCOMES)
        if fault.turn in part.turns
        for need in needs(part, case, trace)
        if need.turn == fault.turn and need.used is False and not need.found_in(at_hand)
        # Words that a tool or search should have supplied are missing for that reason.
        if need.tool or fault.stage is Stage.ANSWER or not looked_up(need, part)
    ]


def _asked_again(turn: Turn) -> bool:
    return turn.plan is not None and turn.plan.route is Route.CLARIFY


def _may_need_context(fault: Fault, turn: Turn) -> bool:
    """Whether an empty memory explains a fault although no labelled value is lacking."""
    searched_badly = fault.cause.kind in ("missed_documents", "missed_knowledge", "empty_retrieval")
    return searched_badly or fault.cause.kind == "unlabelled" or _asked_again(turn)


def _judged_forgetful(verdicts: Verdicts, number: int) -> bool:
    name = "short_term_retention"
    by_judge = has_failed(verdicts, name) and verdicts[name].kind != "not_carried"
    return by_judge and verdicts[name].turns.get(number) is False


def _unseen(fault: Fault, need: Need, trace: EvalTrace) -> Cause | None:
    turn = trace.turns[fault.turn - 1]
    # An agent that traces its memory elsewhere went wrong before it came to use it here.
    traces_memory = any(other.memory for other in trace.turns)
    strayed = fault.stage is Stage.ROUTE and not traces_memory
    if not (fault.cause.kind in (*_LOOKALIKES, "unlabelled") or strayed or _asked_again(turn)):
        return None
    settle = say(
        "{said}, and `spanjury.memory.context` would show if it was lost", said=_when(need)
    )
    return _undecided(fault, settle)
