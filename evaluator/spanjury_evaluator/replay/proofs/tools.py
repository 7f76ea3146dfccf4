"""What stands in for an agent's tools in a proof, and when nothing can."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from spanjury._replay.wire import Script
from spanjury.attributes import ANSWER_TOOLS
from spanjury.mocks import ANY_TOOL, PASSTHROUGH
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.datasets.mock_files import Spec
from spanjury_evaluator.diagnosis.changes import FRESH
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.replay.attempts import CasePlayer
from spanjury_evaluator.replay.proofs.correction import tool_name
from spanjury_evaluator.replay.proofs.failure import Failure

_RUN_BY_THE_AGENT = (None, "function", "custom")  # the provider runs tools of other types


@dataclass
class StandIns:
    """The tools that mocks are sure to replace."""

    names: set[str] = field(default_factory=set)
    has_framework: bool = False  # it runs the agent's tools, so that any name will do
    problem: Phrase | None = None  # why a remote agent takes no mocks

    def lacking(self, tools: Iterable[str]) -> list[str]:
        return [] if self.has_framework else sorted(set(tools) - self.names - set(ANSWER_TOOLS))

    def lacking_in(self, request: dict[str, Any]) -> list[str]:
        """Of the tools that a request offers. A model can ask for no other."""
        offered = as_list(request.get("tools")) + as_list(request.get("functions"))
        offered += as_list(request.get("mcp_servers"))
        hosted = [tool_name(t) for t in offered if dig(t, "type") not in _RUN_BY_THE_AGENT]
        return hosted or self.lacking(map(tool_name, offered))

    def refusal(self, tools: Sequence[str]) -> Phrase:
        advice = Phrase("mock each function by its import path, or decorate it with @spanjury.tool")
        return Phrase(
            "Nothing can stand in for {tools}, so the case was not played: {advice}. With "
            "--real-tools they run for real.",
            tools=listing(tools),
            advice=self.problem or advice,
        )


async def find_stand_ins(
    player: CasePlayer, traces: Sequence[EvalTrace], tools: set[str]
) -> StandIns:
    """A plain function of the agent's own code stands for the tool of its name."""
    delivery = player.delivery
    names = {name.replace(":", ".").rpartition(".")[2] for name in delivery.mockable}
    names |= delivery.mockable
    plain = {name for name in tools - names if name.isidentifier()}
    if plain and delivery.is_function:
        probe = Script(uuid.uuid4().hex, [], import_paths=[*delivery.import_paths, *plain])
        found = plain.intersection(
            (await player.connection.play(probe, None, alone=False)).replaced
        )
        delivery.import_paths = sorted({*delivery.import_paths, *found})
        names |= found
    return StandIns(names, ANY_TOOL in names and _runs_in_a_framework(traces))


def _runs_in_a_framework(traces: Sequence[EvalTrace]) -> bool:
    """An agent may import one for its model client alone, and call its functions itself."""
    steps = [step for trace in traces for turn in trace.turns for step in turn.steps]
    if any(step.kind == "tool" and not step.has_span and step.ok for step in steps):
        return False
    return any(step.kind == "model" and step.depth > 1 for step in steps) or any(
        step.kind == "model" and step.agent and step.depth for step in steps
    )


def tools_of(failure: Failure) -> set[str]:
    """Those that the agent offered, ran or should have run."""
    case, steps = failure.result.case, failure.trace.find()
    prompts = (step.input for step in steps if isinstance(step, ModelStep) and step.input)
    offered = {tool.name for prompt in prompts for tool in prompt.tools or ()}
    ran = {s.tool for s in steps if isinstance(s, ToolStep) and (s.has_span or s.ok or not offered)}
    labels = (part.expected_tool_calls or () for part in (case, *case.conversation_chain))
    return offered | ran | {call.name for calls in labels for call in calls if not offered}


def recorded_rules(traces: Iterable[EvalTrace], *, as_json: bool) -> Spec:
    """Mocks that answer each call as it was answered. The first trace that has it decides."""
    spec: Spec = defaultdict(list)
    for trace in traces:
        outcomes = defaultdict(list)
        for step, match in _answered(trace):
            outcomes[step.tool, json.dumps(match)].append(outcome_of(step, as_json=as_json))
        for (tool, key), sequence in outcomes.items():
            spec[tool].append({**json.loads(key), "sequence": sequence})
    for rules in spec.values():  # a rule that ignores some arguments must not hide a closer one
        rules.sort(key=lambda rule: -len(rule["arguments"]))
    return dict(spec)


def _answered(trace: EvalTrace) -> Iterator[tuple[ToolStep, dict[str, Any]]]:
    for turn in trace.turns:
        for step in sorted(turn.steps, key=lambda step: step.start_ms):
            if isinstance(step, ToolStep) and (step.output is not None or step.error):
                yield from ((step, match) for match in matches(step, trace))


def matches(step: ToolStep, trace: EvalTrace) -> list[dict[str, Any]]:
    """The ways in which a rule may know this call: as it was traced, or as the model asked."""
    replies = (call.output for call in trace.find("model") if call.span_id == step.asked_by)
    asked = [
        r.arguments for reply in replies if reply for r in reply.tool_calls if r.id == step.call_id
    ]
    found: list[dict[str, Any]] = []
    for arguments in map(decoded, (step.input, *asked[:1])):
        if isinstance(arguments, dict):
            # A time or an id that the agent's code made up is new on every play.
            steady = {
                name: value
                for name, value in arguments.items()
                if step.asked_by or not _is_made_anew(value, trace)
            }
            # With no span, the function may have been given more than the model's arguments.
            match = {"arguments": steady, "exact": step.has_span and steady == arguments}
            found += [match] if match not in found else []
    return found


def _is_made_anew(value: Any, trace: EvalTrace) -> bool:
    text = as_text(value) or ""
    return bool(FRESH.fullmatch(text)) and not any(text in (t.input or "") for t in trace.turns)


def outcome_of(step: ToolStep, *, as_json: bool) -> dict[str, Any]:
    if step.output is None or (step.has_span and step.error and step.output == step.error):
        return {"error": step.error}
    return response(step.output, as_json=as_json)


def response(text: str, *, as_json: bool) -> dict[str, Any]:
    """A trace holds a result as text, whether the tool returned that text or the value in it."""
    return {"response": decoded(text) if as_json else text}


def without_passthrough(spec: Spec) -> Spec:
    return {tool: rules for tool, rules in spec.items() if PASSTHROUGH not in rules}
