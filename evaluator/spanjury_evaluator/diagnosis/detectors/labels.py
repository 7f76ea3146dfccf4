"""What a case's labels show to be wrong, each where it showed. `origins` traces them back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from spanjury.attributes import Module
from spanjury.values import same_json
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.detectors.calls import error_fact, tool_failure
from spanjury_evaluator.diagnosis.flow import Flow
from spanjury_evaluator.diagnosis.values import named_ids
from spanjury_evaluator.domain.finding import (
    Clue,
    Finding,
    Stage,
    Verdicts,
    failing_turn,
    has_failed,
)
from spanjury_evaluator.domain.steps import Step, ToolStep
from spanjury_evaluator.domain.text import clip, leaves, show_each
from spanjury_evaluator.domain.verdict import Origin, Verdict
from spanjury_evaluator.metrics.labels import Part, parts
from spanjury_evaluator.metrics.rules import answer, perception, planning, retrieval, routing, tools
from spanjury_evaluator.metrics.rules.base import Rule
from spanjury_evaluator.metrics.rules.calls import Pair, held_against, pair_calls

_RULES: tuple[tuple[str, Rule, Module, Stage], ...] = (
    ("intent_accuracy", perception.intent_accuracy, Module.PERCEPTION, Stage.INTENT),
    ("multi_intent_recognition", perception.intent_set, Module.PERCEPTION, Stage.INTENT),
    ("routing_accuracy", routing.routing_accuracy, Module.PLANNING, Stage.ROUTE),
    ("retrieval_decision_accuracy", planning.needed_search, Module.PLANNING, Stage.OMISSION),
    ("retrieval_recall", retrieval.documents_found, Module.RETRIEVAL, Stage.ACTION),
    ("expected_content", answer.expected_content, Module.GENERATION, Stage.ANSWER),
)
# Metrics whose failure is a fault although no rule above gives it: by a judge, or by the route.
_JUDGED = (
    ("retrieval_decision_accuracy", Module.PLANNING, "no_retrieval", Stage.OMISSION),
    ("retrieval_recall", Module.RETRIEVAL, "missed_knowledge", Stage.ACTION),
    ("parameter_accuracy", Module.TOOL, "wrong_argument", Stage.ACTION),
    ("rubric_tool_usage", Module.TOOL, "failed_metric", Stage.ACTION),
    ("expected_content", Module.GENERATION, "", Stage.ANSWER),  # a stored answer may be masked
)
# Some kinds belong to one module and stage, whichever metric finds them.
_SETTLED = {
    "wrong_handoff": (Module.PLANNING, Stage.ACTION),
    "missing_handoff": (Module.PLANNING, Stage.ROUTE),
    "wrong_agent": (Module.PLANNING, Stage.ROUTE),
    "forbidden_tool": (Module.PLANNING, Stage.ACTION),
    "no_retrieval": (Module.PLANNING, Stage.OMISSION),
    "wrong_order": (Module.TOOL, Stage.OMISSION),
}
_ORIGINS: dict[Module, Origin] = {Module.RETRIEVAL: "retrieval", Module.MEMORY: "memory"}
_MOST_WRONG_CALLS = 10


class Broken(NamedTuple):
    finding: Finding
    pair: Pair | None = None  # the call and its label
    part: Part | None = None


def broken_labels(flow: Flow, verdicts: Verdicts) -> list[Broken]:
    found = list(_wrong_calls(flow, verdicts))
    for name, rule, module, stage in _RULES:
        for number, verdict in (
            rule.each(flow.case, flow.trace) if has_failed(verdicts, name) else ()
        ):
            if verdict.status == "fail":
                each = from_verdict(flow, verdict, module, stage, number)
                found.append(
                    Broken(replace(each, due_turn=number) if _fits_any_turn(flow, each) else each)
                )
    explained = {each.finding.module for each in found} | {Module.TOOL for x in found if x.pair}
    for name, module, kind, stage in _JUDGED:
        if has_failed(verdicts, name) and module not in explained:
            judged = from_verdict(flow, verdicts[name], module, stage, kind=kind)
            if judged.kind != "no_retrieval" or module is Module.PLANNING:
                is_by_route = module is Module.PLANNING
                found.append(Broken(replace(judged, certainty="inferred", is_suspect=is_by_route)))
    return found


def _fits_any_turn(flow: Flow, found: Finding) -> bool:
    """Whether the words are a label of the whole conversation, which any answer could have met."""
    wanted = {*flow.case.expected_contains, *flow.case.expected_any_of}
    return len(flow.turns) > 1 and not wanted.isdisjoint(found.facts.get("missing", ()))


def from_verdict(
    flow: Flow, verdict: Verdict, module: Module, stage: Stage, number: int = 0, kind: str = ""
) -> Finding:
    """The finding that a failed verdict states. Its turn is looked for if none is given."""
    kind = (verdict.kind if verdict.kind in _SETTLED else kind) or verdict.kind or "failed_metric"
    module, stage = _SETTLED.get(kind, (module, stage))
    number = number if number in flow.turns else _turn_of(flow, verdict, module)
    step = flow.step(number, verdict.detail.get("asked_by") or verdict.span_id)
    if stage is Stage.ANSWER:
        step = flow.writer(number) or flow.step(number, answer.answering_span(flow.turns[number]))
    elif kind == "no_retrieval":
        step = _planning_step(flow, number) or flow.last_offered(number, cues.searches_documents)
    step = step or next(iter(flow.turns[number].find(module=module)), None)
    if step and step.kind in ("tool", "handoff") and module not in _ORIGINS:
        place, origin = flow.choice(number, step)
    else:
        place = flow.place(number, step)
        origin = _ORIGINS.get(module) or flow.who_decided(flow.model_in(number, step))
    facts = {k: v for k, v in verdict.detail.items() if k not in ("calls", "agent", "asked_by")}
    if isinstance(step, ToolStep):
        facts["tool"] = step.tool
    if step and module is Module.RETRIEVAL:
        facts |= error_fact(step.error)
    place = place._replace(agent=verdict.detail.get("agent") or place.agent)
    subject = verdict.span_id if stage is Stage.ACTION else None
    clue = Clue(place, verdict.phrase)
    return Finding(kind, module, origin, (clue,), facts, stage=stage, subject=subject)


def _turn_of(flow: Flow, verdict: Verdict, module: Module) -> int:
    if (number := failing_turn(verdict)) in flow.turns:
        return number or 0
    fitting = (
        number
        for number, turn in flow.turns.items()
        for step in turn.steps
        if (step.span_id == verdict.span_id if verdict.span_id else step.module is module)
    )
    return next(fitting, len(flow.turns))


def _planning_step(flow: Flow, number: int) -> Step | None:
    """Where an agent with a planner of its own decided what to do. A hand-off is no such step."""
    planning = flow.turns[number].find(module=Module.PLANNING)
    return next((s for s in reversed(planning) if s.decision or s.kind == "model"), None)


def _wrong_calls(flow: Flow, verdicts: Verdicts) -> Iterator[Broken]:
    names = ("tool_call_accuracy", "tool_decision_accuracy")
    if not any(has_failed(verdicts, name) for name in names):
        return
    for part in parts(flow.case, flow.trace, "expected_tool_calls"):
        yield from _in_part(flow, part) if part.turns else ()
    verdict = verdicts["tool_call_accuracy"]
    # The pairs of this attempt show neither the order, nor what a retried attempt did.
    is_unpaired = verdict.kind in _SETTLED or (flow.trace.earlier_attempts and not verdict.span_id)
    if verdict.status == "fail" and is_unpaired:
        stage = Stage.OMISSION if verdict.kind == "missing_call" else Stage.ACTION
        yield Broken(from_verdict(flow, verdict, Module.TOOL, stage))


def _in_part(flow: Flow, part: Part) -> Iterator[Broken]:
    pairs = pair_calls(part, flow.case)
    steps = {
        id(call): step
        for number, turn in part.turns.items()
        for call, step in zip(turn.tool_calls, flow.tools[number], strict=True)
    }
    expected = {pair.name for pair in pairs if pair.expected}
    uncalled = sorted(expected - {pair.name for pair in pairs if pair.call})
    wanted = {
        value
        for p in pairs
        if p.expected and p.name in uncalled
        for value in leaves(p.expected.arguments)
    }
    moved_on = max(
        (i for i, p in enumerate(pairs) if p.call and (p.expected or held_against(p.call))),
        default=-1,
    )
    wrong = 0
    for index, pair in enumerate(pairs):
        step = steps.get(id(pair.call))
        if step is None:
            found: Finding | None = _omission(flow, pair, part, is_uncalled=pair.name in uncalled)
        elif pair.name not in expected:
            # A refused call counts if it was all that the agent ever tried for an expected one.
            stood_in = index > moved_on or any(
                value in wanted for _, value in named_ids(step.input)
            )
            counts = pair.outcome == "extra" or (uncalled and stood_in)
            found = _wrong_tool(flow, pair, step, uncalled) if counts else None
        elif pair.outcome == "matched":
            inner = flow.delegate(pair.turn, step)
            is_own = step.ok is False and not (inner and inner.error)
            found = tool_failure(flow, pair.turn, step) if is_own else None
            found = found and replace(found, is_suspect=step.mocked)
        else:
            found = _wrong_call(flow, pair, step)
        if found:
            yield Broken(found, pair, part)
            if (wrong := wrong + 1) == _MOST_WRONG_CALLS:
                return


def _wrong_call(flow: Flow, pair: Pair, step: ToolStep) -> Finding | None:
    kinds = {
        "wrong_arguments": "wrong_argument",
        "extra": "extra_call",
        "repeated": "repeated_call",
    }
    if pair.outcome not in kinds:
        return None
    place, origin = flow.choice(pair.turn, step)
    clue = Clue(place, tools.describe(pair))
    facts = {"tool": pair.name} | ({"argument": pair.differs[0]} if pair.differs else {})
    found = Finding(kinds[pair.outcome], Module.TOOL, origin, (clue,), facts, subject=step.span_id)
    want = pair.expected
    is_harmless = (
        step.ok and want and not want.accepted_arguments and _only_adds(want.arguments, step.input)
    )
    return replace(found, is_suspect=True) if is_harmless else found


def _only_adds(expected: Any, actual: Any) -> bool:
    """Whether a value is the expected one, but for further fields in its objects."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected:
        return all(_only_adds(value, actual.get(key)) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return all(map(_only_adds, expected, actual))
    return same_json(expected, actual)


def _wrong_tool(flow: Flow, pair: Pair, step: ToolStep, uncalled: list[str]) -> Finding:
    chosen = show_each([pair.name])
    words = (
        Phrase("It called {chosen} instead of {tools}.", chosen=chosen, tools=show_each(uncalled))
        if uncalled
        else Phrase("It called {chosen}, which the case does not expect.", chosen=chosen)
    )
    place, origin = flow.choice(pair.turn, step)
    if own := _planning_step(flow, pair.turn):
        place = place._replace(span_id=own.span_id)
    clue = Clue(place, words)
    kind, facts = "wrong_tool" if uncalled else "needless_tool", {"tool": pair.name}
    facts |= {"expected": uncalled[0]} if uncalled else {}
    found = Finding(kind, Module.PLANNING, origin, (clue,), facts, subject=step.span_id)
    return replace(found, is_suspect=flow.delegate(pair.turn, step) is not None)


def _omission(flow: Flow, pair: Pair, part: Part, *, is_uncalled: bool) -> Finding:
    step = _planning_step(flow, pair.turn) if is_uncalled else None
    step = step or flow.last_offered(pair.turn, pair.name.__eq__)
    words = Phrase("It never called {tools}.", tools=show_each([clip(pair.name, 60)]))
    return Finding(
        "tool_not_called" if is_uncalled else "missing_call",
        Module.PLANNING if is_uncalled else Module.TOOL,
        flow.who_decided(flow.model_in(pair.turn, step)),
        (Clue(flow.place(pair.turn, step), words if is_uncalled else tools.describe(pair)),),
        {"tool": pair.name},
        stage=Stage.OMISSION,
        due_turn=max(part.turns) if len(part.turns) > 1 else None,
    )
