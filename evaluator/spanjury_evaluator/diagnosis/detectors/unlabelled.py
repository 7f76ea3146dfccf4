"""The detectors that need no label. They run on every session, so each bows out early."""

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis.detectors import calls, context, loops, replies, sources, writes
from spanjury_evaluator.diagnosis.detectors.crashes import crash
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import Finding
from spanjury_evaluator.domain.trace import EvalTrace

# Where two find fault with the same step, the first is kept.
_DETECTORS = (
    calls.unknown_tools,
    sources.invented_arguments,
    calls.failed_calls,
    loops.call_loops,
    loops.refusal_loops,
    loops.handoff_loops,
    writes.unwanted_writes,
    context.failed_searches,
    context.dropped_chunks,
    context.dropped_history,
    replies.calls_as_text,
    replies.unfinished_replies,
    replies.missing_answers,
)


def detect(flow: Flow) -> list[Finding]:
    """In the order in which they showed. Part of a trace cannot show what was made up for."""
    if not flow.trace.complete:
        return []
    findings: dict[object, Finding] = {}
    for detector in _DETECTORS:
        for found in detector(flow):
            findings.setdefault((found.turn, found.subject or id(found)), found)
    return sorted(findings.values(), key=lambda found: found.position)


def provider_failure(case: Case, trace: EvalTrace) -> Phrase | None:
    """How the model's service failed the session, whether or not the agent caught the error."""
    flow = Flow(case, trace)
    found = filter(None, (crash(flow), *replies.unfinished_replies(flow)))
    return next((each.chain[0].words for each in found if each.kind == "provider_error"), None)
