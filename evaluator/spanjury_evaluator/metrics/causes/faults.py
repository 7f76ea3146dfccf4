"""Every fault that the verdicts and spans show, each placed in the flow of data."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from spanjury.attributes import Module
from spanjury_evaluator.cases.model import Case
from spanjury_evaluator.metrics.labels import labels_on, parts
from spanjury_evaluator.metrics.rules import perception, planning, retrieval, tools
from spanjury_evaluator.metrics.rules.base import Rule, in_turn
from spanjury_evaluator.metrics.rules.calls import pair_calls
from spanjury_evaluator.metrics.sentences import Said, say
from spanjury_evaluator.metrics.text import clip
from spanjury_evaluator.metrics.verdict import Cause, Verdict
from spanjury_evaluator.traces.model import EvalTrace, Step, ToolCall, Turn

Verdicts = Mapping[str, Verdict]

ORDER = {module: place for place, module in enumerate([*Module, "unknown"])}
# Where the Chinese of any evidence turns from what happened to what would settle the module.
ADVICE_ZH = "；要定位模块"


class Stage(IntEnum):
    """When in a turn a fault lies. What was left undone may follow from what was done wrong."""

    INTENT = 0
    ROUTE = 1
    ACTION = 2
    OMISSION = 3
    ANSWER = 4


@dataclass(frozen=True, slots=True)
class Fault:
    cause: Cause
    stage: Stage
    start_ms: float = math.inf
    # A mishap breaks no label: a tool that fails may be just what the case is about.
    mishap: bool = False

    @property
    def turn(self) -> int:
        return self.cause.turn or 1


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
_OTHERS = (
    ("retrieval_decision_accuracy", Module.PLANNING, "no_retrieval"),
    ("retrieval_recall", Module.RETRIEVAL, "missed_knowledge"),
    ("parameter_accuracy", Module.TOOL, "wrong_argument"),
    ("rubric_tool_usage", Module.TOOL, "failed_metric"),
)
_OMISSIONS = {"tool_not_called", "no_retrieval", "missing_call", "wrong_order"}
_TIMED_OUT = re.compile(r"(?i)timed?[ -]?out|no answer (?:with)?in")


def has_failed(verdicts: Verdicts, name: str) -> bool:
    return name in verdicts and verdicts[name].status == "fail"


def failing_turn(verdict: Verdict) -> int | None:
    return min((number for number, held in verdict.turns.items() if not held), default=None)


def cause_of(verdict: Verdict, module: Module, turn: int | None, kind: str | None = None) -> Cause:
    texts = zip(verdict.said, in_turn(turn), strict=True)
    evidence = Said(*(clip(text.removeprefix(where), 300) for text, where in texts))
    kind = kind or verdict.kind or "failed_metric"
    return Cause.of(evidence, module=module, span_id=verdict.span_id, turn=turn, kind=kind)


def _placed(cause: Cause, stage: Stage, turn: Turn, span_id: str | None, mishap: bool) -> Fault:
    start = next((step.start_ms for step in turn.steps if step.span_id == span_id), math.inf)
    if cause.kind in _OMISSIONS:
        return Fault(cause, Stage.OMISSION, mishap=mishap)
    return Fault(cause, stage, start, mishap)


def broken_labels(case: Case, trace: EvalTrace, verdicts: Verdicts) -> Iterator[Fault]:
    explained = set()
    for name, rule, module, stage in _RULES:
        for number, verdict in rule.each(case, trace) if has_failed(verdicts, name) else ():
            if verdict.status == "fail":
                explained.add(module)
                span_id = verdict.detail.get("call_span_id", verdict.span_id)
                cause = cause_of(verdict, module, number)
                yield _placed(cause, stage, trace.turns[number - 1], span_id, mishap=False)
    for name, module, kind in _OTHERS:
        if has_failed(verdicts, name) and module not in explained and trace.turns:
            verdict = verdicts[name]
            number, span_id = _where(verdict, module, trace)
            cause = cause_of(verdict, module, number, kind).model_copy(update={"span_id": span_id})
            mishap = module is Module.PLANNING
            yield _placed(cause, Stage.ACTION, trace.turns[number - 1], span_id, mishap)


def _where(verdict: Verdict, module: Module, trace: EvalTrace) -> tuple[int, str | None]:
    """The turn and span of a verdict that may name neither."""
    steps = [
        (number, step.span_id)
        for number, turn in enumerate(trace.turns, 1)
        for step in turn.steps
        if (step.span_id == verdict.span_id if verdict.span_id else step.module is module)
        and failing_turn(verdict) in (None, number)
    ]
    return steps[0] if steps else (failing_turn(verdict) or len(trace.turns), verdict.span_id)


def mishaps(case: Case, trace: EvalTrace) -> Iterator[Fault]:
    """Calls that failed for good, loops, and searches that found nothing."""
    for number, turn in enumerate(trace.turns, 1) if trace.complete else ():
        causes = [
            Cause.of(
                tools.call_failure(call),
                module=Module.TOOL,
                span_id=call.span_id,
                turn=number,
                kind="mocked_failure" if call.mocked else "call_failed",
            )
            for call in _failed_for_good(case, trace, number)[:1]
        ]
        if looped := tools.loop(turn):
            causes.append(cause_of(looped, Module.TOOL, number))
        if turn.retrievals and not any(search.chunks for search in turn.retrievals):
            outcome = retrieval.search_outcome(turn)
            answered = any(call.ok is not False for call in turn.tool_calls)
            harmless = answered or nothing_to_find(case, trace, number)
            if outcome.kind == "retrieval_failed" or (outcome.kind and not harmless):
                causes.append(cause_of(outcome, Module.RETRIEVAL, number))
        for cause in causes:
            yield _placed(cause, Stage.ACTION, turn, cause.span_id, mishap=True)


def nothing_to_find(case: Case, trace: EvalTrace, number: int) -> bool:
    covering = labels_on(case, trace, number)
    return any(() in (x.expected_knowledge, x.expected_document_ids) for x in covering)


def _failed_for_good(case: Case, trace: EvalTrace, number: int) -> list[ToolCall]:
    calls = trace.turns[number - 1].tool_calls
    if not any(call.ok is False for call in calls):
        return []
    if labelled := [p for p in parts(case, trace, "expected_tool_calls") if number in p.turns]:
        pairs = (pair for part in labelled for pair in pair_calls(part, case))
        wanted = (pair.call for pair in pairs if pair.expected and pair.turn == number)
        return [call for call in wanted if call and call.ok is False]
    ignored = {name for labels in labels_on(case, trace, number) for name in labels.ignore_tools}
    # A later turn may make up for it, unless this turn's own answer was to be right.
    alone = any(labels.expected_contains for labels in labels_on(case, trace, number)[1:])
    later = (call for turn in (() if alone else trace.turns[number:]) for call in turn.tool_calls)
    ignored |= {call.name for call in later if call.ok is not False}
    last = {call.name: call for call in calls if call.name not in ignored}
    return [call for call in last.values() if call.ok is False]


def crash(trace: EvalTrace) -> Fault | None:
    number, turn = next(((n, t) for n, t in enumerate(trace.turns, 1) if t.error), (0, None))
    if turn is None or turn.error is None:
        return None
    kind = "timeout" if _TIMED_OUT.search(turn.error) else "crash"
    what = say("timed out") if kind == "timeout" else say("crashed")
    step = _deepest_failure(turn, turn.error)
    if step and step.span_id != turn.span_id:
        what = say("{what} in {span}", what=what, span=clip(step.name, 60))
    evidence = say("The agent {what}: {error}.", what=what, error=clip(turn.error).rstrip("."))
    module = step.module if step else None
    if module is None:
        evidence = say(
            "{finding}; a span with `spanjury.module` around that code would name the module.",
            finding=evidence.clause,
        )
    span_id = step.span_id if step else turn.span_id or None
    cause = Cause.of(evidence, module=module or "unknown", span_id=span_id, turn=number, kind=kind)
    return Fault(cause, Stage.ACTION, step.start_ms if step else math.inf)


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
