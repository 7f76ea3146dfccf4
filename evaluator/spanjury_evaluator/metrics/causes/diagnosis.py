"""The one fault to name, and the metrics that it left no fair chance."""

from collections.abc import Iterable

from spanjury.attributes import Module
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.catalog import METRICS
from spanjury_evaluator.metrics.causes.answers import blame, wrong_answers
from spanjury_evaluator.metrics.causes.faults import (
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
from spanjury_evaluator.metrics.rules.answer import EMPTY_ANSWER, answer_holds, is_blank
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, outcome_holds
from spanjury_evaluator.metrics.text import show
from spanjury_evaluator.metrics.verdict import Cause, Metric, Verdict
from spanjury_evaluator.traces.model import EvalTrace

_ORDER = {module: place for place, module in enumerate([*Module, "unknown"])}
# These fail without a cause being found in them, so only an earlier module's fault excuses them.
_STAND_ALONE = {"retrieval_precision", "retrieval_success", "tool_success", "loop_free"}
_KINDS = {"clarification_rate": "no_clarification", "multi_intent_recognition": "missed_intent"}


def find_cause(case: Case, trace: EvalTrace, verdicts: Verdicts, decider: Metric | None) -> Cause:
    """Why a case failed. `decider` is the metric that failed it, where one alone did."""
    faults = list(broken_labels(case, trace, verdicts))
    if crashed := crash(trace):
        before = (f for f in faults if f.stage <= Stage.ACTION and f.turn == crashed.turn)
        fault = _earliest([*before, crashed], case, trace)
        return _behind(fault, case, trace, verdicts)
    if not trace.turns:
        return Cause(module="unknown", kind="untraced", evidence="The session has no turn.")
    faults += mishaps(case, trace) if trace.complete else ()
    faults += wrong_answers(case, trace, verdicts)
    if decider:
        faults = _bearing_on(decider, faults, case, trace, verdicts)
    if not faults:
        number = next((n for n, turn in enumerate(trace.turns, 1) if is_blank(turn)), 1)
        faults.append(blame(EMPTY_ANSWER, number, case, trace, verdicts))
    return _behind(_earliest(faults, case, trace), case, trace, verdicts)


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
    """Real failures and loops that no expectation on the answer shows to have been handled."""
    return [
        fault
        for fault in (mishaps(case, trace) if trace.complete else ())
        if fault.cause.kind in ("call_failed", "retrieval_failed", "loop")
        if fault.cause.kind == "loop" or not answer_holds(case, trace, fault.turn)
    ]


def _place(fault: Fault) -> tuple[int, Stage, float, int]:
    return fault.turn, fault.stage, fault.start_ms, _ORDER[fault.cause.module]


def _earliest(faults: list[Fault], case: Case, trace: EvalTrace) -> Fault:
    return min(faults, key=lambda fault: (_recovered(fault, case, trace), _place(fault)))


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
            evidence = f"{show(load.name)} did not load. {fault.cause.evidence}"
            update = {"module": Module.TOOL, "kind": "load_failed", "span_id": load.span_id}
            return fault.cause.model_copy(update=update | {"evidence": evidence})
    return None


def excuse(
    verdicts: Verdicts, metrics: Iterable[Metric], cause: Cause, deciding: Iterable[str]
) -> dict[str, Verdict]:
    """The verdicts that follow from the cause, restated. One that passed all the same stands."""
    restated = {}
    for metric in metrics:
        verdict = verdicts[metric.name]
        if verdict.status != "fail" or not _follows(metric, verdict, cause):
            continue
        if metric.name in deciding:
            restated[metric.name] = verdict.model_copy(update={"upstream": cause.module})
        else:
            whose = "of unknown origin" if cause.module == "unknown" else f"in {cause.module}"
            reason = f"Blocked by a fault {whose}. {verdict.reason}"
            restated[metric.name] = Verdict(status="blocked", reason=reason, detail=verdict.detail)
    return restated


def _follows(metric: Metric, verdict: Verdict, cause: Cause) -> bool:
    if metric.module in (None, cause.module) or metric.name.endswith("_load_success"):
        return False
    if cause.turn and (failing_turn(verdict) or cause.turn) < cause.turn:
        return False
    if metric.name in _STAND_ALONE or metric.name not in METRICS:
        origin = Module.MEMORY if cause.kind == "memory_unseen" else cause.module
        return _ORDER[metric.module] > _ORDER[origin]
    return cause.module != "unknown" or cause.kind not in ("untraced", "unlabelled")
