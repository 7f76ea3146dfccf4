"""The finding of the metric that failed a case, where no label or span says more."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_evaluator.diagnosis.detectors.labels import from_verdict
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.origins.forgetting import remembers_all
from spanjury_evaluator.domain.finding import Finding, Stage, Verdicts, failing_turn
from spanjury_evaluator.metrics.verdict import Metric

_KINDS = {"clarification_rate": "no_clarification", "multi_intent_recognition": "missed_intent"}


def reads_the_answer(decider: Metric, verdicts: Verdicts) -> bool:
    """Whether a module's metric may have failed for no fault but the answer's."""
    if decider.name == "clarification_rate":
        return verdicts["routing_accuracy"].status == "pass"
    return decider.name in ("short_term_retention", "knowledge_coverage")


def from_decider(flow: Flow, decider: Metric, module: Module | None, verdicts: Verdicts) -> Finding:
    """The finding where the deciding metric's failure is all there is to go on."""
    verdict, retention = verdicts[decider.name], verdicts["short_term_retention"]
    forgot = failing_turn(retention) if retention.status == "fail" else None
    number = failing_turn(verdict) or forgot or 0
    answered = (n for n, turn in reversed(flow.turns.items()) if turn.output is not None)
    number = number if number in flow.turns else next(answered, len(flow.turns))
    kind = _KINDS.get(decider.name, "failed_metric")
    if module is None and number == forgot and not remembers_all(flow, number):
        verdict, module, kind = retention, Module.MEMORY, "not_carried"
    elif module is None:
        return from_verdict(flow, verdict, Module.GENERATION, Stage.ANSWER, number)
    kind = (verdict.kind if decider.by == "rule" else None) or kind
    found = from_verdict(flow, verdict, module, Stage.OMISSION, number, kind)
    return found if decider.by == "rule" else replace(found, certainty="inferred")
