"""Each sort of finding is traced back in its own way."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors.labels import Broken
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.origins.answers import trace_answer
from spanjury_evaluator.diagnosis.origins.arguments import trace_argument
from spanjury_evaluator.diagnosis.origins.forgetting import forgetting, unmet
from spanjury_evaluator.diagnosis.origins.omissions import trace_omission, unavailable
from spanjury_evaluator.diagnosis.origins.refusals import trace_refusal
from spanjury_evaluator.domain.finding import Finding, Stage, Verdicts
from spanjury_evaluator.domain.steps import ToolStep

# What a step may get wrong for want of a value from an earlier turn.
_MAY_BE_FORGETTING = {
    *("wrong_intent", "wrong_skill", "missed_intent", "wrong_route", "wrong_tool", "crash"),
    *("no_retrieval", "missed_documents", "missed_knowledge", "empty_retrieval", "missing_handoff"),
}


def trace_back(flow: Flow, broken: Broken, verdicts: Verdicts) -> Finding:
    found, pair, part = broken
    number = found.symptom.turn
    step = flow.step(number, found.subject)
    if found.stage is Stage.ANSWER:
        return trace_answer(flow, found, verdicts) if found.kind != "empty_answer" else found
    if pair and pair.expected and part:
        if not isinstance(step, ToolStep):
            found = trace_omission(flow, found, pair.expected, part)
        elif pair.differs:
            return trace_argument(flow, found, step, pair.expected)
        else:
            return trace_refusal(flow, found, step, list(part.labels.expected_tool_calls or ()))
    elif found.kind in _MAY_BE_FORGETTING:
        decided = found.module in (Module.PERCEPTION, Module.PLANNING) and found.kind != "crash"
        tool = found.facts.get("expected") if found.kind == "wrong_tool" else None
        call = flow.model_in(number, flow.step(number, found.symptom.span_id))
        call = call or (flow.writer(number) if found.stage > Stage.INTENT else None)
        found = (
            (unavailable(flow, found, tool) if decided else None)
            or forgetting(flow, found, unmet(flow, found), call)
            or found
        )
    if found.module is Module.PLANNING and verdicts["intent_accuracy"].status == "unscored":
        advice = Phrase(
            "The intent may have been wrong first; `spanjury.intents` on a span would show."
        )
        return replace(found, advice=advice)
    return found
