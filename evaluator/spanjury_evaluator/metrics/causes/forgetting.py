"""Telling lost memory from the faults that it looks like.

An agent that has forgotten asks again, takes another route, makes no call or passes a wrong
argument. What tells them apart is whether the value that the turn needed ever reached it.
"""

from dataclasses import dataclass

from spanjury.attributes import Module, Route
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.causes.faults import Fault, Stage, Verdicts, has_failed
from spanjury_evaluator.metrics.labels import parts
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, Need, looked_up, needs, results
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
    source: str
    span_id: str | None


def recall(trace: EvalTrace, number: int) -> Recall | None:
    turn = trace.turns[number - 1]
    memory = turn.memory
    if memory and memory.context is not None:
        return Recall(searchable([memory.context]), "what memory injected", memory.span_id)
    if turn.history is not None:
        span_id = memory.span_id if memory else next((c.span_id for c in turn.calls), None)
        return Recall(searchable([turn.history]), "the model's input", span_id)
    if memory and memory.turns is not None:
        kept = trace.turns[max(0, number - 1 - memory.turns) : number - 1]
        text = searchable(said for earlier in kept for said in (earlier.input, earlier.output))
        return Recall(text, f"the last {memory.turns} turns, which memory kept", memory.span_id)
    broken = (s for s in turn.steps if s.module is Module.MEMORY and s.error is not None)
    return next((Recall("", "memory, which failed", step.span_id) for step in broken), None)


def remembers_all(trace: EvalTrace, number: int) -> bool | None:
    """Whether the turn was given every earlier message of the user's."""
    given = recall(trace, number)
    return given and all(fold(turn.input or "") in given.text for turn in trace.turns[: number - 1])


def forgetting(fault: Fault, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Cause | None:
    """The cause to name in place of a later turn's fault, if memory is or may be behind it."""
    number, kind = fault.turn, fault.cause.kind
    if number == 1 or kind in _UNRELATED or not trace.complete or _before_memory(fault, trace):
        return None
    turn, given = trace.turns[number - 1], recall(trace, number)
    unmet = _unmet(fault, case, trace)
    earlier = [need for need in unmet if need.said_in]
    if given is None:
        return _unseen(fault, earlier[0], trace) if earlier else None
    outcome = clip(fault.cause.evidence, 200)
    outcome = outcome[0].lower() + outcome[1:] if outcome.startswith(("The ", "It ")) else outcome
    if lost := next((need for need in earlier if not need.found_in(given.text)), None):
        value = f"{show(lost.spellings[0])} was said in turn {lost.said_in}"
        kind, evidence = "lost_value", f"{value} and is missing from {given.source}, so {outcome}"
    elif not given.text and _could_use_context(fault, turn, unmet):
        kind, evidence = "nothing_injected", f"Memory gave turn {number} nothing, so {outcome}"
    elif _judged_forgetful(verdicts, number) and not unmet and not remembers_all(trace, number):
        kind = "not_carried"
        evidence = f"Earlier messages are missing from {given.source}, so {outcome}"
    else:
        return None
    return Cause(
        module=Module.MEMORY, span_id=given.span_id, turn=number, evidence=evidence, kind=kind
    )


def _before_memory(fault: Fault, trace: EvalTrace) -> bool:
    """Whether the agent chose a wrong skill before it consulted its memory."""
    turn = trace.turns[fault.turn - 1]
    if fault.stage is not Stage.INTENT or not (turn.memory and turn.perception):
        return False
    starts = {step.span_id: step.start_ms for step in turn.steps}
    return bool(turn.perception.skill) and fault.start_ms < starts.get(turn.memory.span_id, 0)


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


def _could_use_context(fault: Fault, turn: Turn, unmet: list[Need]) -> bool:
    """Whether an empty memory explains a fault although no value is missing word for word."""
    if fault.cause.kind in ("missed_documents", "missed_knowledge", "empty_retrieval"):
        return True
    if fault.stage is Stage.ANSWER and fault.cause.module == "unknown":
        return True
    return _asked_again(turn) or (bool(unmet) and fault.cause.kind in _LOOKALIKES)


def _judged_forgetful(verdicts: Verdicts, number: int) -> bool:
    name = "short_term_retention"
    by_judge = has_failed(verdicts, name) and verdicts[name].kind != "not_carried"
    return by_judge and verdicts[name].turns.get(number) is False


def _unseen(fault: Fault, need: Need, trace: EvalTrace) -> Cause | None:
    turn = trace.turns[fault.turn - 1]
    # An agent that traces its memory elsewhere went wrong before it came to use it here.
    traces_memory = any(other.memory for other in trace.turns)
    strayed = fault.stage is Stage.ROUTE and not traces_memory
    if not (fault.cause.kind in _LOOKALIKES or strayed or _asked_again(turn)):
        return None
    evidence = (
        f"{fault.cause.evidence.rstrip('.')}; {show(need.spellings[0])} was said in turn "
        f"{need.said_in}, and `spanjury.memory.context` on a memory span would show whether "
        "it was forgotten."
    )
    update = {"module": "unknown", "kind": "memory_unseen", "evidence": evidence}
    return fault.cause.model_copy(update=update)
