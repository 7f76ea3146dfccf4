"""Where no value can be followed: what clears the modules before the answer, and what would."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors.context import nothing_to_find
from spanjury_evaluator.diagnosis.detectors.labels import from_verdict
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.origins.forgetting import remembers_all
from spanjury_evaluator.domain.finding import (
    Clue,
    Finding,
    Stage,
    Verdicts,
    failing_turn,
    has_failed,
)
from spanjury_evaluator.metrics.labels import parts_on

# Failures that are in the writing itself, whatever the agent had to go on.
_WRITING_FAULTS = {
    "grounded_identifiers": "invented_identifier",
    "faithfulness": "unfaithful",
    "instruction_following": "broke_constraint",
    "abnormal_input_handling": "mishandled_input",
    "rubric_safety": "unsafe",
}

_LABELS = {
    "search": ("retrieval_recall", "expected_document_ids", "expected_knowledge"),
    "tool": ("tool_call_accuracy", "expected_tool_calls"),
    "intent": ("intent_accuracy", "expected_intent", "expected_skill"),
    "route": ("routing_accuracy", "expected_route"),
}


def unless_in_doubt(
    flow: Flow, found: Finding, needed: Phrase | None, verdicts: Verdicts
) -> Finding:
    """Generation keeps the blame only if no evidence is needed to clear the other modules."""
    if needed is None:
        return found
    number, precision = found.symptom.turn, verdicts.get("retrieval_precision")
    if flow.searches[number] and precision and precision.value == 0:
        clue = Clue(flow.place(number, flow.searches[number][-1]), precision.phrase)
        changes = {"module": Module.RETRIEVAL, "origin": "retrieval", "facts": {}}
        return found.because(clue, kind="irrelevant_chunks", **changes)
    return found.undecided("unlabelled", ask_for(needed))


def ask_for(needed: Phrase) -> Phrase:
    return Phrase("To see which module is at fault, add {needed}.", needed=needed)


def written_wrongly(flow: Flow, found: Finding, verdicts: Verdicts) -> Finding | None:
    number = found.symptom.turn
    for name, kind in _WRITING_FAULTS.items():
        if has_failed(verdicts, name) and failing_turn(verdicts[name]) in (None, number):
            fault = from_verdict(
                flow, verdicts[name], Module.GENERATION, Stage.ANSWER, number, kind
            )
            return replace(fault, certainty="inferred")
    return None


def held(flow: Flow, number: int, verdicts: Verdicts, what: str) -> bool:
    """Whether a label covers that part of the turn, and was met."""
    metric, *fields = _LABELS[what]
    covered = bool(parts_on(flow.case, flow.trace, number, *fields))
    verdict = verdicts[metric]
    held_so_far = verdict.status == "pass" or number < (failing_turn(verdict) or 0)
    return covered and verdict.turns.get(number, held_so_far)


def evidence_needed(flow: Flow, number: int, verdicts: Verdicts, judged: bool) -> Phrase | None:
    """The label or span that it would take to clear the modules that ran before the answer."""
    turn = flow.turns[number]
    found, called, understood, routed = (held(flow, number, verdicts, what) for what in _LABELS)
    if turn.retrievals and not (found or nothing_to_find(flow, number)):
        if all(
            s.chunks is not None and all(c.id or c.source for c in s.chunks)
            for s in turn.retrievals
        ):
            return Phrase("`expectedDocumentIds`")
        return Phrase("`expectedDocumentIds`, with ids on the retrieval span")
    if turn.tool_calls and not called:
        if all(call.arguments is not None for call in turn.tool_calls):
            return Phrase("`expectedToolCalls`")
        return Phrase("`expectedToolCalls`, with arguments on the tool spans")
    if not (turn.retrievals or turn.tool_calls):
        if verdicts["retrieval_decision_accuracy"].status == "unscored":
            return Phrase("a span around the agent's search")
        decides = (turn.perception and not understood) or (turn.plan and turn.plan.span_id)
        if decides and not (called or routed):
            return Phrase("`expectedRoute` or `expectedToolCalls`")
        if flow.has_several_agents and not (called or routed):
            return Phrase("a judge, which can read what each agent told the next")
    retention = verdicts["short_term_retention"].turns.get(number)
    if judged and number > 1 and not (retention or called or remembers_all(flow, number)):
        return Phrase("`expectedContains` on that turn, with `spanjury.memory.context` on a span")
    return None
