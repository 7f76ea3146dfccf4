"""What a trial's tools answer: the case's own mocks, and else what they answered before."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from spanjury.mocks import PASSTHROUGH
from spanjury_evaluator.datasets.mock_files import Spec
from spanjury_evaluator.diagnosis.changes import FRESH, Steady
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.steps import AnyStep, RetrievalStep, ToolStep
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.values import as_text, decoded
from spanjury_evaluator.metrics.rules.arguments import differing
from spanjury_evaluator.replay.proofs.failure import Failure
from spanjury_evaluator.replay.proofs.stand_ins import function_name, tools_in

Match = dict[str, Any]  # the part of a mock's rule that says which calls it answers

PLACEHOLDER = "Done. (A placeholder: the tool was not run.)"


class _Recorded(NamedTuple):
    step: ToolStep
    turn: Turn
    trace: EvalTrace


@dataclass(frozen=True)
class ToolResults:
    failure: Failure
    own: Spec | None  # the case's mocks; None if it called its real tools
    others: Sequence[EvalTrace] = ()  # for a call that is new to this case
    # A trace holds a result as text, whether the tool returned that text or the value in it.
    as_json: bool = True

    def runs_for_real(self, tool: str) -> bool:
        """In the case itself, and so in a trial only if the user allows it."""
        return self.own is None or PASSTHROUGH in self.own.get(tool, ())

    def mocks(self, start: int) -> Spec:
        """Under these no real tool runs."""
        failure, flow = self.failure, self.failure.flow
        # Another agent at work in a tool is no real tool, and may have calls yet to be made.
        delegating = {
            step.tool
            for number, steps in flow.tools.items()
            for step in steps
            if flow.delegate(number, step) and failure.through(number, step) > start
        }
        recorded = {
            tool: rules
            for tool, rules in self._rules.items()
            if self.runs_for_real(tool) and tool not in delegating
        }
        for call in self._labelled:
            if call.name not in delegating:
                rule = {"arguments": call.arguments, **self._made_up(call.name)}
                recorded[call.name] = [*recorded.get(call.name, ()), rule]
        return without_passthrough(self.own or {}) | recorded

    def is_made_up(self, call: ToolStep) -> bool:
        """Whether a trial's call got a stand-in: it is the labelled one, and was never recorded."""
        if not (call.mocked and isinstance(given := decoded(call.input), dict)):
            return False
        own = (each for each in self._labelled if each.name == call.tool)
        recorded = (rule["arguments"] for rule in self._rules.get(call.tool, ()))
        return any(not differing(each, given) for each in own) and not any(
            each.items() <= given.items() for each in recorded
        )

    @cached_property
    def _labelled(self) -> list[ExpectedCall]:
        case = self.failure.result.case
        labels = (part.expected_tool_calls or () for part in (case, *case.conversation_chain))
        return [call for calls in labels for call in calls if self.runs_for_real(call.name)]

    def _made_up(self, tool: str) -> dict[str, Any]:
        """A good result for other arguments at least has the shape that the agent expects."""
        good = (s.output for s, *_ in self._recorded if s.tool == tool and s.ok and s.output)
        text = next(good, None)
        return self._response(text) if text else {"response": PLACEHOLDER}

    def corrected(self, mocks: Spec | None, step: ToolStep, text: str) -> Spec:
        """The mocks with another result for one call. With none, other tools run for real."""
        if mocks is None:
            mocks = {tool: [PASSTHROUGH] for tool in tools_in(self._traces)}
        name = next((name for name in mocks if function_name(name) == step.tool), step.tool)
        own = without_passthrough(self.own or {}).get(name)
        is_text = any(isinstance(rule.get("response"), str) for rule in own or ())
        answer = {"response": text} if is_text else self._response(text)
        rules = [match | answer for match in _matches(step, self.failure.trace)] or [answer]
        return mocks | {
            name: rules + (without_passthrough(mocks).get(name) or self._rules.get(name, []))
        }

    def as_if_real(self, turn: Turn) -> Turn:
        """A trial's turn in which recorded results count as real ones, with their searches."""
        steps: list[AnyStep] = []
        position = sum(step.kind == "retrieval" for step in turn.steps)
        for step in turn.steps:
            steps.append(step)
            if not (isinstance(step, ToolStep) and step.mocked and self.runs_for_real(step.tool)):
                continue
            steps[-1] = step.model_copy(update={"mocked": was_refused(step)})
            has_its_own = any(step in turn.ancestors(each) for each in turn.find("retrieval"))
            for search in () if has_its_own else self._searches_behind(step):
                place = {"parent_id": step.span_id, "start_ms": step.start_ms, "duration_ms": 0}
                steps.append(search.model_copy(update={**place, "position": position}))
                position += 1
        return turn.model_copy(update={"steps": tuple(steps)})

    def _searches_behind(self, call: ToolStep) -> list[RetrievalStep]:
        """Those of the call that had this result, or else of the one that had these arguments."""
        alike = [each for each in self._recorded if each.step.tool == call.tool]
        result = Steady().value(call.output)
        found = [each for each in alike if Steady().value(each.step.output) == result]
        found += [each for each in alike if each.step.input == call.input]
        return [
            search
            for step, turn, _ in found[:1]
            for search in turn.steps
            if isinstance(search, RetrievalStep) and step in turn.ancestors(search)
        ]

    @property
    def _traces(self) -> list[EvalTrace]:
        return [self.failure.trace, *filter(None, [self.failure.passing]), *self.others]

    @cached_property
    def _recorded(self) -> list[_Recorded]:
        return [
            _Recorded(step, turn, trace)
            for trace in self._traces
            for turn in trace.turns
            for step in sorted(turn.steps, key=lambda step: step.start_ms)
            if isinstance(step, ToolStep) and (step.output is not None or step.error)
        ]

    @cached_property
    def _rules(self) -> Spec:
        """Each call is answered as in the first trace that has it."""
        first: dict[tuple[str, str], tuple[EvalTrace, list[dict[str, Any]]]] = {}
        for step, _, trace in self._recorded:
            for match in _matches(step, trace):
                source, outcomes = first.setdefault((step.tool, json.dumps(match)), (trace, []))
                outcomes += [self._outcome(step)] if source is trace else []
        spec: Spec = defaultdict(list)
        for (tool, key), (_, outcomes) in first.items():
            spec[tool].append({**json.loads(key), "sequence": outcomes})
        for rules in spec.values():  # a rule that ignores some arguments must not hide a closer one
            rules.sort(key=lambda rule: -len(rule["arguments"]))
        return dict(spec)

    def _outcome(self, step: ToolStep) -> dict[str, Any]:
        return {"error": step.error} if step.output is None else self._response(step.output)

    def _response(self, text: str) -> dict[str, Any]:
        return {"response": decoded(text) if self.as_json else text}


def was_refused(step: ToolStep) -> bool:
    return "NoMock" in (step.error or "")


def without_passthrough(spec: Spec) -> Spec:
    return {tool: rules for tool, rules in spec.items() if PASSTHROUGH not in rules}


def _matches(step: ToolStep, trace: EvalTrace) -> Iterator[Match]:
    """The ways in which a rule may know this call: as it was traced, and as the model asked."""
    replies = [call.output for call in trace.find("model") if call.span_id == step.asked_by]
    requests = (request for reply in filter(None, replies) for request in reply.tool_calls)
    traced = decoded(step.input)
    asked = next((decoded(each.arguments) for each in requests if each.id == step.call_id), traced)
    for arguments in [traced] if asked == traced else [traced, asked]:
        if isinstance(arguments, dict):
            steady = {
                name: value
                for name, value in arguments.items()
                if step.asked_by or not _is_made_anew(as_text(value) or "", trace)
            }
            # With no span, the function may have been given more than the model's arguments.
            yield {"arguments": steady, "exact": step.has_span and steady == arguments}


def _is_made_anew(value: str, trace: EvalTrace) -> bool:
    """A time or an id that the agent's code made up."""
    return bool(FRESH.fullmatch(value)) and not any(value in (t.input or "") for t in trace.turns)
