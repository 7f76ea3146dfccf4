"""Were the tools loaded, called rightly and working?"""

from collections import Counter
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from spanjury.masking import MASK, mask_values, without_digests
from spanjury_collector.phrases import Phrase, joined
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.domain.trace import EvalTrace, ToolCall, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import Part, before_retries
from spanjury_evaluator.metrics.rules.answer import answer_holds
from spanjury_evaluator.metrics.rules.arguments import as_named, first_difference, right_values
from spanjury_evaluator.metrics.rules.base import (
    NO_LABEL,
    UNTRACED,
    combine,
    failed,
    not_applicable,
    passed,
    rule,
    share,
    shows_calls,
    unscored,
)
from spanjury_evaluator.metrics.rules.calls import (
    Pair,
    held_against,
    identity,
    in_order,
    pair_calls,
)

LOOP = 3  # identical calls in one turn

_NO_CALLS = not_applicable("No real tool was called.")
_NO_LOADS = not_applicable("Nothing of the kind was loaded.")
_RETRY_UNSEEN = unscored("The trace of an attempt that was retried did not arrive whole.")
_NO_ARGUMENTS = Phrase("The trace does not record the call's arguments.")
_MASKED_ARGUMENT = Phrase(
    "An argument was masked with another key. Give the agent the same SPANJURY_MASK_KEY as here."
)
_KINDS = {
    "matched": "call_failed",
    "wrong_arguments": "wrong_argument",
    "missing": "missing_call",
    "extra": "extra_call",
    "repeated": "repeated_call",
}


def describe(pair: Pair) -> Phrase:
    expected, arguments = pair.expected, pair.call.arguments if pair.call else None
    if expected is None:
        why = Phrase("again") if pair.outcome == "repeated" else Phrase("unexpectedly")
        return Phrase(
            "{tool} was called {why}, with {args}.", tool=pair.name, why=why, args=show(arguments)
        )
    if pair.call is None:
        wanted = show(pair.as_json()["expected"])
        return Phrase("{tool} was never called with {args}.", tool=pair.name, args=wanted)
    if pair.outcome == "matched":
        return call_failure(pair.call)
    # Quoted alone, a value would lose the name that shows it to be a secret.
    given, right = mask_values((as_named(expected, arguments), right_values(expected)))
    wrong = (_describe_argument(name, right[name], given) for name in pair.differs[:3])
    return Phrase("{tool} got {wrong}.", tool=pair.name, wrong=joined(", and ", wrong))


def _describe_argument(name: str, options: list[Any], given: dict[str, Any]) -> Phrase:
    got: Phrase | str
    if name not in given:
        got = Phrase("no {name}", name=name)
    elif len(options) == 1:
        path, right, value = first_difference(name, options[0], given[name])
        got, options = f"{path}={show(value)}", [right]
    else:
        got = f"{name}={show(given[name])}"
    want = joined(" or ", map(show, options[:3])) if options else Phrase("none")
    return Phrase("{got} where {want} was expected", got=got, want=want)


def _verdict(pairs: list[Pair], faults: list[Pair], value: float | None, fine: Phrase) -> Verdict:
    detail = {"calls": [pair.as_json() for pair in pairs]}
    if faults:
        first = faults[0]
        span_id, turns = first.span_id, {first.turn: False}
        kind = _KINDS[first.outcome]
        return failed(kind, describe(first), span_id, value=value, turns=turns, detail=detail)
    if unknown := next((pair for pair in pairs if pair.outcome == "unknown"), None):
        return unscored(_why_unknown(unknown), detail=detail)
    return passed(fine, value=value, detail=detail)


def _why_unknown(pair: Pair) -> Phrase | str:
    if pair.expected is None:
        return Phrase(
            "The trace does not say whether {tool} was retried or repeated.", tool=pair.name
        )
    return _MASKED_ARGUMENT if pair.call and pair.call.arguments is not None else _NO_ARGUMENTS


def _unmade(pairs: list[Pair], case: Case, trace: EvalTrace) -> set[int]:
    """The turns in which a right call only ever failed, unless the case is about its failing."""
    failing = {p.turn for p in pairs if p.outcome == "matched" and _broke(p)}
    return {number for number in failing if not answer_holds(case, trace, number)}


def _broke(pair: Pair) -> bool:
    return pair.call is not None and pair.call.ok is False and not pair.call.mocked


def _fault_before_a_retry(part: Part, case: Case, trace: EvalTrace) -> Verdict | None:
    """A retry undoes no call. One that an attempt did not get to, or that failed, is no fault."""
    for pair in (p for earlier in before_retries(part, trace) for p in pair_calls(earlier, case)):
        is_wrong = pair.outcome in ("wrong_arguments", "extra", "repeated")
        if is_wrong and pair.call and held_against(pair.call):
            reason = Phrase("In an attempt that was retried: {fault}", fault=describe(pair))
            place = {"turns": {pair.turn: False}, "detail": {"calls": [pair.as_json()]}}
            return failed(_KINDS[pair.outcome], reason, None, **place)
    return None


def _forbidden_call(part: Part, trace: EvalTrace) -> Verdict | None:
    """It counts even if it failed, was mocked or refused, or was in an attempt that was retried."""
    banned = [name.casefold() for name in part.labels.forbidden_tools]
    for attempt in (part, *before_retries(part, trace)) if banned else ():
        for number, turn in attempt.turns.items():
            for call in (*turn.tool_calls, *_requests(turn)):
                if any(fnmatchcase(call.name.casefold(), name) for name in banned):
                    return _forbidden(call, number, retried=attempt is not part)
    return None


def _requests(turn: Turn) -> Iterator[ToolCall]:
    """What models asked for. That covers what is no tool step, such as `transfer_to_human`."""
    for call in turn.calls:
        for asked in call.reply.tool_calls if call.reply else ():
            place = {"asked_by": call.span_id, "agent": call.agent}
            yield ToolCall(name=asked.name, arguments=asked.arguments, **place)


def _forbidden(call: ToolCall, number: int, *, retried: bool) -> Verdict:
    facts = {"tool": call.name, "args": show(call.arguments)}
    reason = Phrase("{tool} is forbidden, and was called with {args}.", **facts)
    if retried:
        reason = Phrase("In an attempt that was retried: {fault}", fault=reason)
    row = Pair("extra", number, call.name, call=call).as_json()
    detail = {"tool": call.name, "agent": call.agent, "asked_by": call.asked_by, "calls": [row]}
    span_id = None if retried else call.span_id or call.asked_by
    return failed("forbidden_tool", reason, span_id, turns={number: False}, detail=detail)


@rule("expected_tool_calls", "forbidden_tools")
def tool_call_accuracy(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    if fault := _forbidden_call(part, trace):
        return fault
    if part.labels.expected_tool_calls is None:
        verdict = passed("No forbidden tool was called.") if shows_calls(trace) else UNTRACED
    else:
        verdict = _expected_calls(part, case, trace)
    has_gaps = part.labels.forbidden_tools and not all(a.complete for a in trace.earlier_attempts)
    return _RETRY_UNSEEN if has_gaps and verdict.status == "pass" else verdict


def _expected_calls(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    if fault := _fault_before_a_retry(part, case, trace):
        return fault
    if not shows_calls(trace):
        return UNTRACED
    pairs = pair_calls(part, case)
    unmade = _unmade(pairs, case, trace)
    faults = [p for p in pairs if p.outcome != "matched" or (p.turn in unmade and _broke(p))]
    faults = [pair for pair in faults if pair.outcome in _KINDS]
    verdict = _verdict(pairs, faults, None, Phrase("The calls were exactly those expected."))
    ordered = part.labels.ordered_tool_calls or case.ordered_tool_calls
    if verdict.status == "pass" and ordered and not in_order(part, case):
        order = ", ".join(pair.name for pair in pairs if pair.expected)
        reason = Phrase("The right calls came in the wrong order: {order}.", order=clip(order))
        return failed("wrong_order", reason, pairs[0].span_id, detail=verdict.detail)
    return verdict


@rule("expected_tool_calls")
def labelled_arguments(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    pairs = [p for p in pair_calls(part, case) if p.expected and right_values(p.expected)]
    if not pairs:
        return NO_LABEL
    if not shows_calls(trace):
        return UNTRACED
    made = [pair for pair in pairs if pair.call]
    faults = [pair for pair in made if pair.differs] if made else pairs
    value = share(not pair.differs for pair in made if pair.outcome != "unknown")
    return _verdict(made or pairs, faults, value, Phrase("The labelled arguments were right."))


def call_failure(call: ToolCall) -> Phrase:
    error = clip(call.error).rstrip(".") if call.error else Phrase("no message")
    given = (
        Phrase(" It was called with {args}.", args=show(call.arguments)) if call.arguments else ""
    )
    return Phrase("{tool} failed: {error}.{given}", tool=call.name, error=error, given=given)


def tool_success(case: Case, trace: EvalTrace) -> Verdict:
    real = [(n, c) for n, t in enumerate(trace.turns, 1) for c in t.tool_calls if not c.mocked]
    if not real:
        return _NO_CALLS if shows_calls(trace) else UNTRACED
    value = share(call.ok for _, call in real if call.ok is not None)
    for number, call in real:
        if call.ok is False:
            reason, turns = call_failure(call), {number: False}
            return failed("call_failed", reason, call.span_id, value=value, turns=turns)
    if any(call.ok is None for _, call in real):
        return unscored("The trace does not say whether each call succeeded.")
    return passed("Every real call succeeded.", value=value)


def loop(turn: Turn) -> Verdict | None:
    """A call made again and again for the same result. Retries and polling get other results."""
    if len(turn.tool_calls) < LOOP:
        return None
    last = {identity(call): call for call in turn.tool_calls}
    seen: Counter[Hashable] = Counter()
    for call in turn.tool_calls:
        if call.ok is not False and _has_known_arguments(call):
            key = identity(call)
            seen[key, call.result] += 1
            moves_on = last[key].ok is not False and last[key].result != call.result
            if seen[key, call.result] == LOOP and not moves_on:
                facts = {"tool": call.name, "times": LOOP, "args": show(call.arguments)}
                reason = Phrase("{tool} was called {times} times or more with {args}.", **facts)
                return failed("loop", reason, call.span_id)
    return None


def _has_known_arguments(call: ToolCall) -> bool:
    """A mask with no digest, as an older SDK makes, looks the same for every value."""
    text = str(call.arguments)
    return call.arguments is not None and (MASK not in text or without_digests(text) != text)


def loop_free(case: Case, trace: EvalTrace) -> Verdict:
    if not any(turn.tool_calls for turn in trace.turns):
        return _NO_CALLS if shows_calls(trace) else UNTRACED
    loops = [(n, found) for n, turn in enumerate(trace.turns, 1) if (found := loop(turn))]
    return combine(loops, len(trace.turns)) if loops else passed("No call went round in a loop.")


def _loads(kind: str, trace: EvalTrace) -> Verdict:
    loads = [load for load in trace.loads if load.kind == kind]
    if not loads:
        return _NO_LOADS
    value = share(load.ok for load in loads)
    if bad := next((load for load in loads if not load.ok), None):
        reason = Phrase("{name} did not load.", name=show(bad.name))
        return failed("load_failed", reason, bad.span_id, value=value)
    return passed("Every load succeeded.", value=value)


def mcp_load_success(case: Case, trace: EvalTrace) -> Verdict:
    return _loads("mcp", trace)


def skill_load_success(case: Case, trace: EvalTrace) -> Verdict:
    return _loads("skill", trace)
