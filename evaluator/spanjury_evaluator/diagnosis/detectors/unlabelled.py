"""The detectors that need no label. They run on every session, so each bows out early."""

from spanjury_evaluator.diagnosis.detectors import calls, context, loops, replies, sources, writes
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.domain.finding import Finding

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
