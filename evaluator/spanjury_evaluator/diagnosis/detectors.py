"""Detectors: each looks for one sort of fault in the verdicts or the spans."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.finding import (
    Finding,
    Stage,
    Verdicts,
    failing_turn,
    has_failed,
)
from spanjury_evaluator.domain.text import clip
from spanjury_evaluator.domain.trace import EvalTrace, Step, ToolCall, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import labels_on, parts
from spanjury_evaluator.metrics.rules import perception, planning, retrieval, tools
from spanjury_evaluator.metrics.rules.base import Rule
from spanjury_evaluator.metrics.rules.calls import pair_calls

_RULES: tuple[tuple[str, Rule, Module, Stage], ...] = (
    ("intent_accuracy", perception.intent_accuracy, Module.PERCEPTION, Stage.INTENT),
    ("multi_intent_recognition", perception.intent_set, Module.PERCEPTION, Stage.INTENT),
    ("routing_accuracy", planning.routing_accuracy, Module.PLANNING, Stage.ROUTE),
    ("tool_decision_accuracy", planning.tool_decision_accuracy, Module.PLANNING, Stage.ACTION),
    ("retrieval_decision_accuracy", planning.needed_search, Module.PLANNING, Stage.ACTION),
    ("retrieval_recall", retrieval.documents_found, Module.RETRIEVAL, Stage.ACTION),
    ("tool_call_accuracy", tools.tool_call_accuracy, Module.TOOL, Stage.ACTION),
)
# Metrics whose failure is a fault although no rule above gives it: by a judge, or by the route.
_JUDGED = (
    ("retrieval_decision_accuracy", Module.PLANNING, "no_retrieval"),
    ("retrieval_recall", Module.RETRIEVAL, "missed_knowledge"),
    ("parameter_accuracy", Module.TOOL, "wrong_argument"),
    ("rubric_tool_usage", Module.TOOL, "failed_metric"),
)
_OMISSIONS = {"tool_not_called", "no_retrieval", "missing_call", "wrong_order"}
_TIMED_OUT = re.compile(r"(?i)timed?[ -]?out|no answer (?:with)?in")


def broken_labels(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Iterator[Finding]:
    explained = set()
    for name, rule, module, stage in _RULES:
        for number, verdict in rule.each(case, trace) if has_failed(verdicts, name) else ():
            if verdict.status == "fail":
                explained.add(module)
                span_id = verdict.detail.get("call_span_id", verdict.span_id)
                yield _placed(Finding.of(verdict, module, number), stage, trace, span_id)
    for name, module, kind in _JUDGED:
        if has_failed(verdicts, name) and module not in explained and trace.turns:
            number, span_id = _locate(verdicts[name], module, trace)
            found = Finding.of(verdicts[name], module, number, kind)
            found = replace(found, span_id=span_id, breaks_a_label=module is not Module.PLANNING)
            yield _placed(found, Stage.ACTION, trace, span_id)


def _placed(found: Finding, stage: Stage, trace: EvalTrace, span_id: str | None) -> Finding:
    """The finding at the time of this span. What never happened has no time."""
    if found.kind in _OMISSIONS:
        return replace(found, stage=Stage.OMISSION)
    steps = trace.turns[found.turn - 1].steps
    start = next((step.start_ms for step in steps if step.span_id == span_id), math.inf)
    return replace(found, stage=stage, start_ms=start)


def _locate(verdict: Verdict, module: Module, trace: EvalTrace) -> tuple[int, str | None]:
    """The turn and span of a verdict that may name neither."""
    turn_at_fault = failing_turn(verdict)
    steps = (
        (number, step.span_id)
        for number, turn in enumerate(trace.turns, 1)
        for step in (turn.steps if turn_at_fault in (None, number) else ())
        if (step.span_id == verdict.span_id if verdict.span_id else step.module is module)
    )
    return next(steps, (turn_at_fault or len(trace.turns), verdict.span_id))


def failed_actions(case: Case, trace: EvalTrace) -> Iterator[Finding]:
    """Calls that failed for good, loops, and searches that found nothing. They need no label."""
    if not trace.complete:
        return
    failed_calls = _failed_for_good(case, trace)
    for number, turn in enumerate(trace.turns, 1):
        findings = []
        if call := failed_calls.get(number):
            kind = "mocked_failure" if call.mocked else "call_failed"
            evidence, facts = (tools.call_failure(call),), {"tool": call.name}
            findings.append(Finding(kind, Module.TOOL, number, call.span_id, evidence, facts))
        if looped := tools.loop(turn):
            findings.append(Finding.of(looped, Module.TOOL, number))
        if turn.retrievals and not any(search.chunks for search in turn.retrievals):
            outcome = retrieval.search_outcome(turn)
            answered = any(call.ok is not False for call in turn.tool_calls)
            harmless = answered or nothing_to_find(case, trace, number)
            if outcome.kind == "retrieval_failed" or (outcome.kind and not harmless):
                findings.append(Finding.of(outcome, Module.RETRIEVAL, number))
        for found in findings:
            yield _placed(replace(found, breaks_a_label=False), Stage.ACTION, trace, found.span_id)


def nothing_to_find(case: Case, trace: EvalTrace, number: int) -> bool:
    covering = labels_on(case, trace, number)
    return any(() in (x.expected_knowledge, x.expected_document_ids) for x in covering)


def _failed_for_good(case: Case, trace: EvalTrace) -> dict[int, ToolCall]:
    """Each turn's first failed call that nothing made up for."""
    if not any(call.ok is False for call in trace.tool_calls):
        return {}
    failed: dict[int, ToolCall] = {}
    labelled = [part for part in parts(case, trace, "expected_tool_calls") if part.turns]
    for pair in (pair for part in labelled for pair in pair_calls(part, case)):
        if pair.expected and pair.call and pair.call.ok is False:
            failed.setdefault(pair.turn, pair.call)
    covered, worked_later = {number for part in labelled for number in part.turns}, set[str]()
    for number in range(len(trace.turns), 0, -1):
        calls, covering = trace.turns[number - 1].tool_calls, labels_on(case, trace, number)
        ignored = {name for labels in covering for name in labels.ignore_tools}
        # A later turn may make up for it, unless this turn's own answer was to be right.
        stands_alone = any(labels.expected_contains for labels in covering[1:])
        last_calls = {} if number in covered else {call.name: call for call in calls}
        for name, call in last_calls.items():
            made_up_for = name in worked_later and not stands_alone
            if call.ok is False and name not in ignored and not made_up_for:
                failed.setdefault(number, call)
        worked_later.update(call.name for call in calls if call.ok is not False)
    return failed


def crash(trace: EvalTrace) -> Finding | None:
    number, turn = next(((n, t) for n, t in enumerate(trace.turns, 1) if t.error), (0, None))
    if turn is None or turn.error is None:
        return None
    kind = "timeout" if _TIMED_OUT.search(turn.error) else "crash"
    what = Phrase("timed out") if kind == "timeout" else Phrase("crashed")
    step, error = _deepest_failure(turn, turn.error), clip(turn.error).rstrip(".")
    if step and step.span_id != turn.span_id:
        what = Phrase("{what} in {span}", what=what, span=clip(step.name, 60))
    module = step.module if step else None
    advice = Phrase("A span with `spanjury.module` around that code would name the module.")
    return Finding(
        kind,
        module or "unknown",
        number,
        step.span_id if step else turn.span_id or None,
        (Phrase("The agent {what}: {error}.", what=what, error=error),),
        {"error": error},
        advice=None if module else advice,
        stage=Stage.ACTION,
        start_ms=step.start_ms if step else math.inf,
    )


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
    return max(origins, key=lambda s: (same_error(s), _end(s), s.depth), default=None)


def _end(step: Step) -> float:
    return step.start_ms + (step.duration_ms or 0.0)
