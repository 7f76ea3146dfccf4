"""Picking the cause: the earliest finding that the agent did not recover from."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.answers import (
    explain_answer,
    had_what_it_lacks,
    wrong_answers,
)
from spanjury_evaluator.diagnosis.detectors import broken_labels, crash, failed_actions
from spanjury_evaluator.diagnosis.forgetting import forgetting, remembers_all
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Finding, Stage, Verdicts, failing_turn
from spanjury_evaluator.domain.text import show
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.labels import labels_on, parts_on
from spanjury_evaluator.metrics.rules.answer import EMPTY_ANSWER, is_blank
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, outcome_holds
from spanjury_evaluator.metrics.verdict import Metric

_FAILURES = ("call_failed", "retrieval_failed")
_KINDS = {"clarification_rate": "no_clarification", "multi_intent_recognition": "missed_intent"}


def find_cause(case: Case, trace: EvalTrace, verdicts: Verdicts, decider: Metric | None) -> Cause:
    """Why a case failed. `decider` is the metric that failed it, where one alone did."""
    if not trace.turns:
        return Cause.of(Phrase("The session has no turn."), module="unknown", kind="untraced")
    findings = list(broken_labels(case, trace, verdicts))
    if crashed := crash(trace):
        return _explain_crash(crashed, findings, case, trace, verdicts).as_cause()
    actions = failed_actions(case, trace)
    findings += (found for found in actions if not had_what_it_lacks(case, trace, found.turn))
    findings += wrong_answers(case, trace, verdicts)
    if decider:
        findings = _relevant_to(decider, findings, case, trace, verdicts)
    if not findings:
        number = next((n for n, turn in enumerate(trace.turns, 1) if is_blank(turn)), 1)
        findings.append(explain_answer(EMPTY_ANSWER, number, case, trace, verdicts))
    findings.sort(key=lambda found: found.position)
    first = next((found for found in findings if not _recovered(found, case, trace)), findings[0])
    cause = _root_of(first, case, trace, verdicts)
    if cause.module is Module.PLANNING and verdicts["intent_accuracy"].status == "unscored":
        advice = Phrase(
            "The intent may have been wrong first; `spanjury.intents` on a span would show."
        )
        cause = replace(cause, advice=advice)
    return cause.as_cause()


def find_luck(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Cause | None:
    """The fault that a case passed in spite of."""
    findings = [found for found in broken_labels(case, trace, verdicts) if found.breaks_a_label]
    findings += breakdowns(case, trace)
    findings += wrong_answers(case, trace, verdicts)
    first = min(findings, key=lambda found: found.position, default=None)
    return _root_of(first, case, trace, verdicts).as_cause() if first else None


def breakdowns(case: Case, trace: EvalTrace) -> list[Finding]:
    """Real calls and searches that failed for good, and loops."""
    return [found for found in failed_actions(case, trace) if found.kind in (*_FAILURES, "loop")]


def _explain_crash(
    crashed: Finding, findings: list[Finding], case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Finding:
    """The crash, unless its turn had already gone wrong."""
    before = (
        found
        for found in findings
        if found.stage <= Stage.ACTION and found.turn == crashed.turn
        if found.kind not in _FAILURES or found.span_id != crashed.span_id
    )
    first = min([*before, crashed], key=lambda found: found.position)
    cause = _root_of(first, case, trace, verdicts)
    if first is crashed:
        return cause
    return replace(cause, evidence=(*cause.evidence, *crashed.evidence))


def _relevant_to(
    decider: Metric, findings: list[Finding], case: Case, trace: EvalTrace, verdicts: Verdicts
) -> list[Finding]:
    """The findings that can explain the deciding metric's failure."""
    number = failing_turn(verdicts[decider.name])
    module = None if _reads_the_answer(decider, verdicts) else decider.module
    if decider.module:
        findings = [
            found
            for found in findings
            if found.turn <= (number or found.turn)
            if found.stage is not Stage.ANSWER or (not module and number in (None, found.turn))
        ]
    if all(found.turn != number and _recovered(found, case, trace) for found in findings):
        return [*findings, _from_decider(decider, module, case, trace, verdicts)]
    return findings


def _reads_the_answer(decider: Metric, verdicts: Verdicts) -> bool:
    """Whether a module's metric may have failed for no fault but the answer's."""
    if decider.name == "clarification_rate":
        return verdicts["routing_accuracy"].status == "pass"
    return decider.name in ("short_term_retention", "knowledge_coverage")


def _from_decider(
    decider: Metric, module: Module | None, case: Case, trace: EvalTrace, verdicts: Verdicts
) -> Finding:
    """The finding where the deciding metric's failure is all there is to go on."""
    verdict = verdicts[decider.name]
    retention = verdicts["short_term_retention"]
    forgot = failing_turn(retention) if retention.status == "fail" else None
    number = failing_turn(verdict) or forgot or 0
    number = number if 0 < number <= len(trace.turns) else len(trace.turns)
    if module is None and number == forgot and not remembers_all(trace, number):
        verdict, module, kind = retention, Module.MEMORY, "not_carried"
    elif module is None:
        return explain_answer(verdict, number, case, trace, verdicts)
    else:
        kind = _KINDS.get(decider.name, "failed_metric")
    kind = (verdict.kind if decider.by == "rule" else None) or kind
    steps = (step.span_id for step in trace.turns[number - 1].steps if step.module is module)
    found = Finding.of(verdict, module, number, kind)
    return replace(found, span_id=found.span_id or next(steps, None))


def _recovered(found: Finding, case: Case, trace: EvalTrace) -> bool:
    """Whether the finding's own turn came out as labelled all the same."""
    if found.stage is Stage.ANSWER or trace.turns[found.turn - 1].error or len(trace.turns) == 1:
        return False
    own = [part for part in parts_on(case, trace, found.turn, *OUTCOMES) if part.labels is not case]
    own = [part for part in own if part.labels.expected_contains or found.breaks_a_label]
    return any(outcome_holds(part, case, trace).status == "pass" for part in own)


def _root_of(found: Finding, case: Case, trace: EvalTrace, verdicts: Verdicts) -> Finding:
    """What the finding follows from, if anything: a failed load, or lost memory."""
    return _failed_load(found, case, trace) or forgetting(found, case, trace, verdicts) or found


def _failed_load(found: Finding, case: Case, trace: EvalTrace) -> Finding | None:
    skills = {labels.expected_skill for labels in labels_on(case, trace, found.turn)}
    no_tool = found.kind in ("tool_not_called", "wrong_tool", "wrong_route")
    for load in {(load.kind, load.name): load for load in trace.loads}.values():
        needed = no_tool if load.kind == "mcp" else load.name in skills
        if not load.ok and needed and found.module in (Module.PERCEPTION, Module.PLANNING):
            evidence = (Phrase("{name} did not load.", name=show(load.name)), *found.evidence)
            facts = {"name": load.name}
            return Finding("load_failed", Module.TOOL, found.turn, load.span_id, evidence, facts)
    return None
