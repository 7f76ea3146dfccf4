"""Did the agent choose the right tools and search?"""

from spanjury.attributes import Route
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import show_each
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part, parts
from spanjury_evaluator.metrics.rules.base import (
    UNTRACED,
    combine,
    failed,
    observed,
    passed,
    rule,
    shows_calls,
    unscored,
)
from spanjury_evaluator.metrics.rules.calls import expected_and_made, held_against
from spanjury_evaluator.metrics.rules.routing import deciding_span

NO_RETRIEVAL_SPAN = unscored(
    "The session has no retrieval span: the agent did not search, or its search is not traced."
)


def searches_show(trace: EvalTrace) -> bool:
    """Whether a search would have left a span: one did, or the agent traces its own modules and
    called no tool that could be its knowledge base."""
    turns = trace.turns
    if any(turn.retrievals for turn in turns):
        return True
    on_skill = (t.plan and t.plan.route is Route.SKILL_HIT for t in turns if t.tool_calls)
    own = (t.perception and not t.perception.inferred for t in turns)
    return (any(own) or any(t.plan and t.plan.span_id for t in turns)) and all(on_skill)


@rule("expected_tool_calls")
def tool_decision_accuracy(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    if not shows_calls(trace):
        return UNTRACED
    expected, made = expected_and_made(part, case)
    want = {call.name for call in expected}
    missing = sorted(want - {call.name for _, call in made})
    wrong = [(n, c) for n, c in made if c.name not in want and (missing or held_against(c))]
    if not missing and not wrong:
        return passed(
            Phrase("It chose the expected tools: {tools}.", tools=show_each(sorted(want)))
        )
    number = wrong[0][0] if wrong else part.number
    chosen = show_each(sorted({call.name for _, call in wrong}))
    if missing and wrong:
        kind = "wrong_tool"
        reason = Phrase(
            "It called {chosen} instead of {tools}.", chosen=chosen, tools=show_each(missing)
        )
    elif missing:
        kind, reason = (
            "tool_not_called",
            Phrase("It never called {tools}.", tools=show_each(missing)),
        )
    else:
        kind = "needless_tool"
        reason = Phrase("It called {chosen}, which the case does not expect.", chosen=chosen)
    call_id = wrong[0][1].span_id if wrong else None
    span_id = deciding_span(part.turns[number]) or call_id
    return failed(kind, reason, span_id, turns={number: False}, detail={"call_span_id": call_id})


def _searched(part: Part, trace: EvalTrace) -> Verdict:
    if any(turn.retrievals for turn in part.turns.values()):
        return passed("It searched the knowledge base, as expected.")
    if not searches_show(trace):
        return NO_RETRIEVAL_SPAN
    reason = Phrase("The answer needed the knowledge base, and it was never searched.")
    return failed("no_retrieval", reason, deciding_span(part.turn))


@rule("expected_document_ids", "expected_knowledge")
def needed_search(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    return _searched(part, trace)


def retrieval_decision_accuracy(case: Case, trace: EvalTrace) -> Verdict:
    each = needed_search.each(case, trace)
    done = {number for number, _ in each}
    for part in parts(case, trace, "expected_route"):
        if not part.turns or part.number in done or part.labels.expected_route not in list(Route):
            continue
        if part.labels.expected_route == Route.SKILL_MISS:
            verdict = _searched(part, trace)
        elif part.turn.retrievals:
            verdict = passed("It searched the knowledge base needlessly.", kind="needless")
        else:
            verdict = passed("It rightly did not search.") if observed(trace) else UNTRACED
        each.append((part.number, verdict))
    return combine(each, len(trace.turns))
