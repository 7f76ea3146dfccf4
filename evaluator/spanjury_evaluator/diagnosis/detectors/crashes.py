"""A turn that ended in an error: the provider's, a limit on turns, or a crash."""

import math
from collections import Counter
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.detectors.calls import error_fact
from spanjury_evaluator.diagnosis.detectors.loops import loop_from
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.steps import ModelStep, Step, ToolStep
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import Turn
from spanjury_evaluator.domain.verdict import Origin
from spanjury_evaluator.metrics.rules.tools import LOOP

_ORIGINS: dict[str, Origin] = {"tool": "tool", "retrieval": "retrieval"}
# The errors of model clients, which name their provider where the call itself has no span.
_CLIENTS = ("RateLimitError", "APITimeoutError", "APIConnectionError", "ModelHTTPError")


def crash(flow: Flow) -> Finding | None:
    number, turn = next(((n, t) for n, t in flow.turns.items() if t.error), (0, None))
    if turn is None or turn.error is None:
        return None
    step, error = _deepest_failure(turn, turn.error), turn.error
    step = None if flow.delegate(number, step) else step
    is_the_models = isinstance(step, ModelStep) or (
        any(name in error for name in _CLIENTS) and not (step and step.kind in _ORIGINS)
    )
    own_error = (
        step.error if step and step.error and cues.PROVIDER_ERROR.search(step.error) else error
    )
    if is_the_models and (found := provider_fault(flow, number, step, own_error)):
        return found
    if error.startswith("NoPause: "):  # the replay's own word, and no crash
        words = Phrase("The case has `approve`, and the agent went on without asking.")
        call = flow.writer(number)
        clue = Clue(flow.place(number, call)._replace(start_ms=math.inf), words)
        return Finding("no_pause", Module.PLANNING, "unknown", (clue,))
    is_late = bool(cues.TIME_OUT.search(error))
    what = Phrase("timed out") if is_late else Phrase("crashed")
    is_inside = step is not None and step.span_id != turn.span_id
    if step and is_inside:
        what = Phrase("{what} in {span}", what=what, span=clip(step.name, 60))
    if cues.TURN_LIMIT.search(error[:500]) and not (step and step.kind in _ORIGINS):
        what = Phrase("reached its turn limit")
        return turn_limit(flow, number, _ended(what, error))
    module = step.module if step else None
    facts = error_fact(error) | ({"step": step.name} if step and is_inside else {})
    if isinstance(step, ToolStep):
        facts |= {"tool": step.tool, "arguments": step.input}
    origin = _ORIGINS.get(step.kind if step else "", "unknown" if is_late else "code")
    place = flow.place(number, step if is_inside else None)
    place = place._replace(start_ms=_end(step) if step and step.kind in _ORIGINS else math.inf)
    advice = Phrase("A span with `spanjury.module` around that code would name the module.")
    return Finding(
        "timeout" if is_late else "crash",
        module or "unknown",
        origin,
        (Clue(place, _ended(what, error)),),
        facts,
        subject=step.span_id if step else None,
        advice=None if module else advice,
    )


def _ended(what: Phrase, error: str) -> Phrase:
    return Phrase("The agent {what}: {error}.", what=what, error=clip(error).rstrip("."))


def provider_fault(flow: Flow, number: int, step: Step | None, error: str) -> Finding | None:
    """None for a request that was itself wrong, such as a bad key or a prompt that is too long."""
    is_filtered = cues.CONTENT_FILTER.search(error[:2000])
    if not (is_filtered or cues.PROVIDER_ERROR.search(error[:2000])):
        return None
    words = Phrase("The model's service failed: {error}.", error=clip(error).rstrip("."))
    return Finding(
        "content_filter" if is_filtered else "provider_error",
        (step.module if step else None) or Module.GENERATION,
        "provider",
        (Clue(flow.place(number, step), words),),
        error_fact(error),
    )


def turn_limit(flow: Flow, number: int, words: Phrase) -> Finding:
    """Calls to one tool again and again are a loop, even if their arguments vary."""
    steps, calls = flow.tools[number], flow.models[number]
    place = flow.place(number, calls[-1] if calls else None)._replace(start_ms=math.inf)
    origin = flow.who_decided(calls[-1] if calls else None)
    limit = Finding("turn_limit", Module.PLANNING, origin, (Clue(place, words),), {}, "inferred")
    for tool, times in Counter(step.tool for step in steps).most_common(1):
        if times >= LOOP:
            again = [step for step in steps if step.tool == tool][1]
            often = Phrase("{tool} was called {times} times.", tool=clip(tool, 60), times=times)
            found = loop_from(flow, number, again, often)
            return replace(found, chain=(*found.chain, *limit.chain), certainty="inferred")
    return limit


def _deepest_failure(turn: Turn, error: str) -> Step | None:
    """Where the error began. A failure that the agent carried on from is not it."""
    failing = [step for step in turn.steps if step.error is not None]
    last_start = max((step.start_ms for step in turn.steps), default=0.0)

    def same_error(step: Step) -> bool:
        message = (step.error or "").split(": ", 1)[-1]
        return bool(message) and message in error

    fatal = [step for step in failing if same_error(step) or _end(step) >= last_start]
    parents = {step.parent_id for step in fatal}
    origins = [step for step in fatal if step.span_id not in parents]
    deepest = max(origins, key=lambda s: (same_error(s), _end(s), s.depth), default=None)
    # A call may be recorded twice, one span inside the other.
    around = [deepest, *turn.ancestors(deepest)] if deepest else []
    calls = (s for s in around if s.kind in ("model", "tool", "retrieval") and s.error is not None)
    return next(calls, deepest)


def _end(step: Step) -> float:
    return step.start_ms + (step.duration_ms or 0.0)
