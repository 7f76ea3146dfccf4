"""The one fault to name."""

from spanjury.attributes import Module
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.causes.answers import blame, supplied, wrong_answers
from spanjury_evaluator.metrics.causes.faults import (
    ADVICE_ZH,
    ORDER,
    Fault,
    Stage,
    Verdicts,
    broken_labels,
    cause_of,
    crash,
    failing_turn,
    mishaps,
)
from spanjury_evaluator.metrics.causes.forgetting import forgetting, remembers_all
from spanjury_evaluator.metrics.labels import labels_on, parts
from spanjury_evaluator.metrics.rules.answer import EMPTY_ANSWER, is_blank
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, outcome_holds
from spanjury_evaluator.metrics.sentences import joined, say
from spanjury_evaluator.metrics.text import show
from spanjury_evaluator.metrics.verdict import Cause, Metric
from spanjury_evaluator.traces.model import EvalTrace

_FAILURES = ("call_failed", "retrieval_failed")
_KINDS = {"clarification_rate": "no_clarification", "multi_intent_recognition": "missed_intent"}


def find_cause(case: Case, trace: EvalTrace, verdicts: Verdicts, decider: Metric | None) -> Cause:
    """Why a case failed. `decider` is the metric that failed it, where one alone did."""
    faults = list(broken_labels(case, trace, verdicts))
    if crashed := crash(trace):
        return _crash_cause(crashed, faults, case, trace, verdicts)
    if not trace.turns:
        return Cause.of(say("The session has no turn."), module="unknown", kind="untraced")
    faults += (fault for fault in mishaps(case, trace) if not supplied(case, trace, fault.turn))
    faults += wrong_answers(case, trace, verdicts)
    if decider:
        faults = _bearing_on(decider, faults, case, trace, verdicts)
    if not faults:
        number = next((n for n, turn in enumerate(trace.turns, 1) if is_blank(turn)), 1)
        faults.append(blame(EMPTY_ANSWER, number, case, trace, verdicts))
    cause = _behind(_earliest(faults, case, trace), case, trace, verdicts)
    if cause.module is Module.PLANNING and verdicts["intent_accuracy"].status == "unscored":
        doubt = say(
            "The intent may have been wrong first; `spanjury.intents` on a span would show."
        )
        return cause.restated(joined(" ", [cause.said, doubt]))
    return cause


def _crash_cause(
    crashed: Fault, faults: list[Fault], case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Cause:
    """The crash, unless its turn had already gone wrong."""
    before = (
        fault
        for fault in faults
        if fault.stage <= Stage.ACTION and fault.turn == crashed.turn
        if fault.cause.kind not in _FAILURES or fault.cause.span_id != crashed.cause.span_id
    )
    fault = min([*before, crashed], key=_place)
    cause = _behind(fault, case, trace, verdicts)
    if fault is crashed:
        return cause
    then = crashed.cause.said.before("; a span", ADVICE_ZH)
    return cause.restated(joined(". ", [cause.said.clause, then]))


def _bearing_on(
    decider: Metric, faults: list[Fault], case: Case, trace: EvalTrace, verdicts: Verdicts
) -> list[Fault]:
    """The faults that can explain the deciding metric's failure."""
    number = failing_turn(verdicts[decider.name])
    module = None if _reads_the_answer(decider, verdicts) else decider.module
    if decider.module:
        faults = [
            fault
            for fault in faults
            if fault.turn <= (number or fault.turn)
            if fault.stage is not Stage.ANSWER or (not module and number in (None, fault.turn))
        ]
    if all(fault.turn != number and _recovered(fault, case, trace) for fault in faults):
        return [*faults, _own_fault(decider, module, case, trace, verdicts)]
    return faults


def _reads_the_answer(decider: Metric, verdicts: Verdicts) -> bool:
    """Whether a module's metric may have failed for no fault but the answer's."""
    if decider.name == "clarification_rate":
        return verdicts["routing_accuracy"].status == "pass"
    return decider.name in ("short_term_retention", "knowledge_coverage")


def _own_fault(
    decider: Metric, module: Module | None, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Fault:
    """The fault to name where the deciding metric's failure is all there is to go on."""
    verdict = verdicts[decider.name]
    retention = verdicts["short_term_retention"]
    forgot = failing_turn(retention) if retention.status == "fail" else None
    number = failing_turn(verdict) or forgot or 0
    number = number if 0 < number <= len(trace.turns) else len(trace.turns)
    if module is None and number == forgot and not remembers_all(trace, number):
        verdict, module, kind = retention, Module.MEMORY, "not_carried"
    elif module is None:
        return blame(verdict, number, case, trace, verdicts)
    else:
        kind = _KINDS.get(decider.name, "failed_metric")
    cause = cause_of(
        verdict, module, number, kind if decider.by != "rule" else verdict.kind or kind
    )
    steps = (step.span_id for step in trace.turns[number - 1].steps if step.module is module)
    span_id = cause.span_id or next(steps, None)
    return Fault(cause.model_copy(update={"span_id": span_id}), Stage.ANSWER)


def find_luck(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Cause | None:
    """The fault that a case passed in spite of."""
    faults = [fault for fault in broken_labels(case, trace, verdicts) if not fault.mishap]
    faults += breakdowns(case, trace)
    faults += wrong_answers(case, trace, verdicts)
    return _behind(min(faults, key=_place), case, trace, verdicts) if faults else None


def breakdowns(case: Case, trace: EvalTrace) -> list[Fault]:
    """Real calls and searches that failed for good, and loops."""
    return [fault for fault in mishaps(case, trace) if fault.cause.kind in (*_FAILURES, "loop")]


def _place(fault: Fault) -> tuple[int, Stage, float, int]:
    return fault.turn, fault.stage, fault.start_ms, ORDER[fault.cause.module]


def _earliest(faults: list[Fault], case: Case, trace: EvalTrace) -> Fault:
    faults = sorted(faults, key=_place)
    return next((fault for fault in faults if not _recovered(fault, case, trace)), faults[0])


def _recovered(fault: Fault, case: Case, trace: EvalTrace) -> bool:
    """Whether the fault's own turn came out as labelled all the same."""
    if fault.stage is Stage.ANSWER or trace.turns[fault.turn - 1].error or len(trace.turns) == 1:
        return False
    own = [
        p for p in parts(case, trace, *OUTCOMES) if p.labels is not case and fault.turn in p.turns
    ]
    own = [part for part in own if part.labels.expected_contains or not fault.mishap]
    return any(outcome_holds(part, case, trace).status == "pass" for part in own)


def _behind(fault: Fault, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Cause:
    """What the fault follows from, if anything: a failed load, or lost memory."""
    return (
        _failed_load(fault, case, trace) or forgetting(fault, case, trace, verdicts) or fault.cause
    )


def _failed_load(fault: Fault, case: Case, trace: EvalTrace) -> Cause | None:
    skills = {labels.expected_skill for labels in labels_on(case, trace, fault.turn)}
    no_tool = fault.cause.kind in ("tool_not_called", "wrong_tool", "wrong_route")
    for load in {(load.kind, load.name): load for load in trace.loads}.values():
        needed = no_tool if load.kind == "mcp" else load.name in skills
        if not load.ok and needed and fault.cause.module in (Module.PERCEPTION, Module.PLANNING):
            unloaded = say("{name} did not load.", name=show(load.name))
            update = {"module": Module.TOOL, "kind": "load_failed", "span_id": load.span_id}
            return fault.cause.restated(joined(" ", [unloaded, fault.cause.said]), **update)
    return None
