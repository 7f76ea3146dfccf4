"""Corrections that impose the right intent, route, hand-off or call."""

import re
from typing import Any

from spanjury.attributes import ANSWER_TOOLS
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.messages import Message, Request
from spanjury_evaluator.domain.prompts import ToolDefinition
from spanjury_evaluator.domain.steps import ModelStep, Step
from spanjury_evaluator.domain.text import clip, show
from spanjury_evaluator.domain.values import as_list, as_text, decoded, dig
from spanjury_evaluator.domain.verdict import Cause
from spanjury_evaluator.metrics.labels import parts_on
from spanjury_evaluator.metrics.rules.arguments import differing, right_values
from spanjury_evaluator.metrics.rules.calls import Pair, pair_calls
from spanjury_evaluator.replay.models.request import with_texts
from spanjury_evaluator.replay.proofs.correction import Correction, Override
from spanjury_evaluator.replay.proofs.failure import Failure

# The field of a step's decision that each kind of cause is about.
_DECISIONS = {
    "wrong_intent": "intents",
    "missed_intent": "intents",
    "wrong_skill": "skill",
    "wrong_route": "route",
}
_HANDOFFS = ("wrong_handoff", "missing_handoff", "wrong_route")
_OMISSIONS = ("tool_not_called", "missing_call", "no_retrieval", "call_as_text")
_SURPLUS = (
    *("wrong_tool", "needless_tool", "extra_call", "repeated_call", "unknown_tool"),
    *("forbidden_tool", "unwanted_change"),
)


def forced(failure: Failure, cause: Cause) -> Correction | None:
    """A forced answer would pass whatever the cause, so only decisions are forced."""
    number, step = failure.place(cause)
    expected = cause.facts.get("expected")
    if cause.kind == "missed_intent":
        labelled = parts_on(failure.flow.case, failure.trace, number, "expected_intents")
        expected = labelled and list(labelled[0].labels.expected_intents or ())
    field = _DECISIONS.get(cause.kind)
    if step and expected and field and (found := decided(failure, number, step, expected, field)):
        return found
    call = failure.flow.model_in(number, step)
    if not (call and call.output and (number, call) in failure.calls):
        return None
    start = failure.calls.index((number, call))
    if cause.kind in _HANDOFFS and expected and (request := _handoff(call, str(expected))):
        words = Phrase("the hand-off to {agent} forced", agent=show(expected))
        return Correction(start, words, True, _asking([request]))
    return _call(failure, cause, number, call, start) or _passing_call(failure, number, call, start)


def decided(failure: Failure, number: int, step: Step, value: Any, field: str) -> Correction | None:
    """In the model's reply where that names the choice, or else in the marked step's result."""
    words = Phrase("{value} forced at {step}", value=show(value), step=clip(step.name, 60))
    call = failure.flow.model_in(number, step)
    chosen = as_list(_as_json(getattr(step.decision, field, None)))
    if call and call.output and (number, call) in failure.calls and isinstance(value, str):
        reply = _renamed(call.output, str(chosen[0]), value) if len(chosen) == 1 else call.output
        if reply != call.output:
            return Correction(failure.calls.index((number, call)), words, True, reply)
    if step.decision is None or step.decision.inferred or step.kind == "model":
        return None
    override = Override(number, step.name, field, value)
    return Correction(failure.before(number, step), words, True, override=override)


def _as_json(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _renamed(reply: Message, old: str, new: str) -> Message:
    word = re.compile(rf"(?<![0-9A-Za-z_]){re.escape(old)}(?![0-9A-Za-z_])", re.IGNORECASE)

    def rename(text: str) -> str:
        return word.sub(lambda _: new, text)

    def in_json(text: str) -> str:
        """A key may be spelt as the choice is."""
        value = decoded(text)
        if not isinstance(value, dict | list):
            return rename(text)
        return text if (changed := with_texts(value, rename)) == value else as_text(changed) or ""

    calls = [
        call.model_copy(update={"arguments": with_texts(call.arguments, rename)})
        for call in reply.tool_calls
    ]
    content = reply.content and in_json(reply.content)
    return reply.model_copy(update={"content": content, "tool_calls": tuple(calls)})


def _handoff(call: ModelStep, agent: str) -> Request | None:
    """By the tool that is named after the agent, or the one that takes an agent's name."""
    tools = _offered(call)
    ending = re.compile(rf"(?:^|to){_letters(agent)}(?:agent)?$")
    if named := [name for name in tools if ending.search(_letters(name))]:
        return Request(id=None, name=named[0], arguments={})
    for name, tool in tools.items():
        parameters = list(dig(tool.parameters, "properties") or ())
        if _letters(name) in ("transfertoagent", "handoff") and parameters:
            arguments = dict.fromkeys(parameters, "") | {parameters[0]: agent}
            return Request(id=None, name=name, arguments=arguments)
    return None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _call(
    failure: Failure, cause: Cause, number: int, call: ModelStep, start: int
) -> Correction | None:
    """The reply with its wrong arguments put right, and a missing call in place of a wrong one."""
    assert call.output
    case, tool = failure.flow.case, cause.facts.get("tool")
    labelled = parts_on(case, failure.trace, number, "expected_tool_calls")
    pairs = [pair for part in labelled for pair in pair_calls(part, case)]
    asked = list(call.output.tool_calls)
    requests = [_as_labelled(each, pairs) for each in asked]
    if cause.kind in _SURPLUS:
        requests = [each for each in requests if each.name != tool or _is_due(each, cause, pairs)]
    if cause.kind in (*_OMISSIONS, *_SURPLUS):
        missing = [pair.expected for pair in pairs if pair.outcome == "missing" and pair.expected]
        missing.sort(key=lambda each: each.name not in (tool, cause.facts.get("expected")))
        requests += filter(None, (_whole(each, call) for each in missing[:1]))
    if requests == asked:
        return None
    if not requests:
        words = Phrase("{tool} taken from the model", tool=clip(str(tool), 60))
        return Correction(start, words, True, without_tool=tool) if tool in _offered(call) else None
    new = next((each for each in requests if each not in asked), requests[0])
    words = Phrase("the labelled call to {tool} forced", tool=clip(new.name, 60))
    return Correction(start, words, True, _asking(requests))


def _passing_call(failure: Failure, number: int, call: ModelStep, start: int) -> Correction | None:
    """What the model asked for at this step when the case passed, unless that was its answer."""
    twin = failure.twin(number, call)
    if not (isinstance(twin, ModelStep) and twin.output and call.output):
        return None
    ours, theirs = (
        [each.model_copy(update={"id": None}) for each in reply.tool_calls]
        for reply in (call.output, twin.output)
    )
    is_answer = any(each.name in ANSWER_TOOLS or each.names_a_class for each in theirs)
    is_offered = all(each.name in _offered(call) for each in theirs)
    if not theirs or ours == theirs or is_answer or not is_offered:
        return None
    words = Phrase("the passing play's call to {tool} forced", tool=clip(theirs[0].name, 60))
    return Correction(start, words, True, _asking(theirs))


def _as_labelled(request: Request, pairs: list[Pair]) -> Request:
    given = decoded(request.arguments)
    for pair in pairs:
        if pair.outcome == "wrong_arguments" and pair.expected and pair.call:
            is_this = pair.name == request.name and decoded(pair.call.arguments) == given
            if is_this and isinstance(given, dict):
                right = right_values(pair.expected)
                changes = {name: right[name][0] for name in pair.differs if right.get(name)}
                return request.model_copy(update={"arguments": given | changes})
    return request


def _is_due(request: Request, cause: Cause, pairs: list[Pair]) -> bool:
    """Whether a call to the tool at fault is one of its right calls."""
    wanted = (pair.expected for pair in pairs if pair.name == request.name and pair.expected)
    fits = any(not differing(each, decoded(request.arguments)) for each in wanted)
    return fits and cause.kind == "extra_call"


def _whole(expected: ExpectedCall, call: ModelStep) -> Request | None:
    """None unless the model could have made the call, and the label gives all that it needs."""
    arguments = {name: values[0] for name, values in right_values(expected).items() if values}
    tool = (offered := _offered(call)).get(expected.name)
    required = as_list(dig(tool.parameters, "required")) if tool else []
    if (offered and not tool) or not arguments.keys() >= set(map(str, required)):
        return None
    return Request(id=None, name=expected.name, arguments=arguments)


def _offered(call: ModelStep) -> dict[str, ToolDefinition]:
    return {tool.name: tool for tool in (call.input and call.input.tools) or ()}


def _asking(requests: list[Request]) -> Message:
    return Message(role="assistant", tool_calls=tuple(requests))
