"""Which of an agent's tools a proof can keep from running. With any other, nothing is played."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spanjury._replay.wire import Script
from spanjury.attributes import ANSWER_TOOLS
from spanjury.mocks import ANY_TOOL
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import listing
from spanjury_evaluator.domain.trace import EvalTrace
from spanjury_evaluator.domain.values import as_list, dig
from spanjury_evaluator.replay.attempts import CasePlayer
from spanjury_evaluator.replay.proofs.correction import tool_name
from spanjury_evaluator.replay.proofs.failure import Failure

_RUN_BY_THE_AGENT = (None, "function", "custom")  # the provider runs tools of other types
_ADVICE = Phrase("mock each function by its import path, or decorate it with @spanjury.tool")


@dataclass(frozen=True)
class StandIns:
    names: set[str] = field(default_factory=set)  # of the tools that mocks can replace
    has_framework: bool = False  # it runs the agent's tools, so that any name will do
    problem: Phrase | None = None  # why a remote agent takes no mocks
    # Of a remote agent, the tools that ran in any case: nothing would stop its code calling them.
    unstoppable: set[str] = field(default_factory=set)

    def covers(self, tool: str) -> bool:
        return self.has_framework or tool in self.names or tool in ANSWER_TOOLS

    def risk_in(self, failure: Failure) -> Phrase | None:
        """Why a real tool might run if this case were played."""
        is_marked = not self.problem and any(step.module for step in failure.trace.find())
        if not (self.names or failure.calls or is_marked):
            return self._refusal(Phrase("tools that the trace does not show"))
        case = failure.result.case
        labels = (part.expected_tool_calls or () for part in (case, *case.conversation_chain))
        tools = tools_in([failure.trace]) or {call.name for calls in labels for call in calls}
        return self._lacking(tools | self.unstoppable)

    def risk_in_request(self, body: dict[str, Any]) -> Phrase | None:
        """A corrected play may reach a model that is offered tools which no trace has shown."""
        offered = [
            t for key in ("tools", "functions", "mcp_servers") for t in as_list(body.get(key))
        ]
        if hosted := [each for each in offered if dig(each, "type") not in _RUN_BY_THE_AGENT]:
            advice = Phrase("the model's provider runs them")
            return self._refusal(listing(map(tool_name, hosted)), advice)
        return self._lacking(map(tool_name, offered))

    def _lacking(self, tools: Iterable[str]) -> Phrase | None:
        lacking = sorted({tool for tool in tools if not self.covers(tool)})
        return self._refusal(listing(lacking)) if lacking else None

    def _refusal(self, tools: Phrase, advice: Phrase | None = None) -> Phrase:
        return Phrase(
            "Nothing can stand in for {tools}, so the case was not played: {advice}. With "
            "--real-tools they run for real.",
            tools=tools,
            advice=advice or self.problem or _ADVICE,
        )


async def find_stand_ins(
    player: CasePlayer, traces: Sequence[EvalTrace], problem: Phrase | None
) -> StandIns:
    """A plain function of the agent's own code stands for the tool of its name."""
    delivery = player.delivery
    names = delivery.mockable | {function_name(each) for each in delivery.mockable}
    has_framework = ANY_TOOL in names and _runs_in_a_framework(traces)
    if not delivery.is_function:
        ran = {call.name for trace in traces for call in trace.tool_calls if call.ok is not False}
        return StandIns(names, has_framework, problem, ran)
    if plain := {name for name in tools_in(traces) - names if name.isidentifier()}:
        probe = Script(uuid.uuid4().hex, [], import_paths=[*delivery.import_paths, *plain])
        plain.intersection_update((await player.connection.play(probe, None, alone=False)).replaced)
        delivery.import_paths = sorted({*delivery.import_paths, *plain})
    return StandIns(names | plain, has_framework)


def function_name(mock: str) -> str:
    """The name under which the calls of a mock's function show, if the mock is an import path."""
    return mock.replace(":", ".").rpartition(".")[2]


def tools_in(traces: Iterable[EvalTrace]) -> set[str]:
    """Those that a model was offered or that ran, but not one that a model made up."""
    steps = [step for trace in traces for step in trace.find()]
    prompts = (step.input for step in steps if isinstance(step, ModelStep) and step.input)
    offered = {tool.name for prompt in prompts for tool in prompt.tools or ()}
    calls = (step for step in steps if isinstance(step, ToolStep))
    return offered | {call.tool for call in calls if call.has_span or call.ok or not offered}


def _runs_in_a_framework(traces: Sequence[EvalTrace]) -> bool:
    """An agent may import one for its model client alone, and call its functions itself."""
    steps = [step for trace in traces for step in trace.find()]
    if any(step.kind == "tool" and not step.has_span and step.ok for step in steps):
        return False
    return any(s.kind == "model" and (s.depth > 1 or (s.agent and s.depth)) for s in steps)
