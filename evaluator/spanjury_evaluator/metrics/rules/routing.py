"""Did the request take the right route, and reach the right agent?"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spanjury.attributes import Module, Route
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.domain.text import fold, show, show_each
from spanjury_evaluator.domain.trace import EvalTrace, ModelCall, Step, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.domain.views import route_names
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.base import UNTRACED, failed, observed, passed, rule, unscored

NO_AGENT = unscored("No span names the agent that answered.")
NO_ROUTE = unscored("No planning span records `spanjury.route`.")

_SEPARATORS = re.compile(r"[\W_]")
_AGENT_WORD = re.compile("(?<=.)(?:agent|智能体)$")


def deciding_span(turn: Turn) -> str | None:
    """Where the agent decided what to do: its planning span, or else its first model call."""
    if turn.plan and turn.plan.span_id:
        return turn.plan.span_id
    planning = (step.span_id for step in turn.steps if step.module is Module.PLANNING)
    return next(planning, turn.calls[0].span_id if turn.calls else None)


def _letters(name: str) -> str:
    return _SEPARATORS.sub("", fold(name))


def _among(wanted: str, names: Iterable[str | None]) -> bool:
    """Frameworks respell names, so "Seat Agent" is also `seat_agent`."""
    return _letters(wanted) in {_letters(name) for name in set(names) if name}


def names_an_agent(skill: str, turn: Turn, trace: EvalTrace) -> bool:
    """Whether `expectedSkill` can only mean an agent, where no span records a skill."""
    agents = {step.agent for each in trace.turns for step in each.steps}
    return turn.agent is not None and (
        _among(skill, agents)
        or _AGENT_WORD.search(_letters(skill)) is not None
        or (any(each.handoffs for each in trace.turns) and not _is_short_for(skill, turn.agent))
        or any(_offers(call, skill, handoff_only=True) for call in turn.calls)
    )


def _is_short_for(skill: str, agent: str) -> bool:
    return _letters(skill) in _letters(agent)


def answered_by(expected: str, part: Part, trace: EvalTrace) -> Verdict:
    """Of a whole conversation, it is enough that the agent answers one turn."""
    if _among(expected, (name for turn in part.turns.values() for name in _answering(turn))):
        reason = Phrase("{agent} answered, as expected.", agent=show(expected))
        return passed(reason, detail={"expected": expected, "predicted": expected})
    turn = part.turn
    if turn.agent is None:
        return NO_AGENT
    detail = {"expected": expected, "predicted": turn.agent}
    if wrong := _wrong_handoff(expected, part, trace, detail):
        return wrong
    facts = {"agent": show(turn.agent), "want": show(expected)}
    if _was_chosen(turn):
        reason = Phrase("{agent} was chosen to answer; expected {want}.", **facts)
        return failed("wrong_agent", reason, deciding_span(turn), detail=detail)
    reason = Phrase("{agent} answered by itself; expected a hand-off to {want}.", **facts)
    span_id = next((call.span_id for call in turn.calls), None)
    return failed("missing_handoff", reason, span_id, detail=detail | {"agent": turn.agent})


def _answering(turn: Turn) -> set[str | None]:
    """The agent that answered, and any pipeline around it that calls no model itself."""
    last = [step for step in turn.find("model") if step.agent == turn.agent][-1:]
    around = {outer.agent for step in last for outer in turn.ancestors(step)}
    acting = {step.agent for step in turn.steps if step.kind in ("model", "handoff")}
    return {turn.agent} | (around - acting)


def _was_chosen(turn: Turn) -> bool:
    """Whether something else, such as a graph's router, came before the agent that answered."""
    return bool(turn.plan and turn.plan.span_id) or any(
        call.agent != turn.agent for call in turn.calls[:1]
    )


def _wrong_handoff(
    expected: str, part: Part, trace: EvalTrace, detail: dict[str, Any]
) -> Verdict | None:
    """The hand-off that led away from the expected agent.

    One from that agent itself is the plainest. Otherwise it is the first that could have gone
    there. Going back to the agent that opened the session only starts the search again.
    """
    made = [(n, step) for n, turn in part.turns.items() for step in _handoffs(turn)]
    if not made:
        return None
    opener = next((call.agent for call in trace.calls), None)
    onward = [(n, step) for n, step in made if step.output != opener]
    away = [(n, step) for n, step in made if _among(expected, [step.agent])]
    able = (pair for pair in onward if _offers(_asking(pair[1], part.turns[pair[0]]), expected))
    number, step = away[-1] if away else next(able, (onward or made)[0])
    facts = {"agent": show(step.agent) if step.agent else Phrase("The agent")}
    facts |= {"to": show(step.output), "want": show(expected)}
    if away:
        reason = Phrase("{agent} handed off to {to}, and should have answered.", **facts)
    else:
        reason = Phrase("{agent} handed off to {to}; expected {want}.", **facts)
    asking = _asking(step, part.turns[number])
    detail |= {"agent": step.agent, "to_agent": step.output, "asked_by": asking and asking.span_id}
    span_id = step.span_id if step.has_span else step.parent_id
    return failed("wrong_handoff", reason, span_id, turns={number: False}, detail=detail)


def _handoffs(turn: Turn) -> list[Step]:
    made = (step for step in turn.find("handoff") if step.outcome != "error")
    return sorted(made, key=lambda step: step.start_ms)


def _asking(handoff: Step, turn: Turn) -> ModelCall | None:
    """The last model call to begin before the hand-off."""
    before = {step.span_id for step in turn.find("model") if step.start_ms <= handoff.start_ms}
    return next((call for call in reversed(turn.calls) if call.span_id in before), None)


def _offers(call: ModelCall | None, agent: str, *, handoff_only: bool = False) -> bool:
    """Whether the model was told of the agent, by a tool or in its instructions."""
    if call is None or call.prompt is None:
        return False
    told = [text for tool in call.prompt.tools or () for text in (tool.name, tool.description)]
    told += [message.content for message in call.messages or () if message.role == "system"]
    wanted = ("transferto" if handoff_only else "") + _letters(agent)
    return any(wanted in _letters(text) for text in told if text)


@rule("expected_agent")
def _right_agent(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    return answered_by(part.labels.expected_agent or "", part, trace)


@rule("expected_route")
def _right_route(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    plan, expected = part.turn.plan, part.labels.expected_route
    route = plan.route if plan else None
    if expected is not None and expected not in list(Route):
        return _went_through(expected, part, trace)
    if route is None and expected is not None:  # a graph may have a node called "clarify"
        return _took(expected) if _among(expected, _way(part.turn)) else NO_ROUTE
    if route is None and not observed(trace):
        return UNTRACED
    if route == expected:
        return _took(route)
    saw = route if plan and plan.span_id else Phrase("{route}, going by what ran", route=route)
    reason = Phrase(
        "The route was {saw}; expected {want}.", saw=saw, want=expected or Phrase("none")
    )
    detail = {"expected": expected, "predicted": route}
    return failed("wrong_route", reason, deciding_span(part.turn), detail=detail)


routing_accuracy = replace(_right_route, also=_right_agent)


def _took(route: str | None) -> Verdict:
    reason = Phrase("The route was {saw}, as expected.", saw=route or Phrase("none"))
    return passed(reason, detail={"expected": route, "predicted": route})


def _went_through(expected: str, part: Part, trace: EvalTrace) -> Verdict:
    turn = part.turn
    way = _way(turn)
    if _among(expected, way):
        return _took(expected)
    stated = [step for step in turn.steps if step.decision and step.decision.route]
    chosen = stated[-1].decision.route if stated and stated[-1].decision else turn.agent
    detail = {"expected": expected, "predicted": chosen or next(reversed(way), None)}
    if wrong := _wrong_handoff(expected, part, trace, detail):
        return wrong
    if not way:
        return unscored("No span names a route, a node or an agent.")
    if way == [turn.agent]:
        return answered_by(expected, part, trace)
    saw = show(chosen) if stated else show_each(way)
    reason = Phrase("The route was {saw}; expected {want}.", saw=saw, want=show(expected))
    span_id = stated[-1].span_id if stated else deciding_span(turn)
    return failed("wrong_route", reason, span_id, detail=detail)


def _way(turn: Turn) -> list[str]:
    """The routes, nodes and agents that a turn went through.

    The agent that only received the message and handed it on is not one of them.
    """
    names: list[str | None] = [*route_names([s for s in turn.steps if s.span_id != turn.span_id])]
    names += [step.decision.route for step in turn.steps if step.decision]
    handoffs = turn.handoffs
    opener = next((call.agent for call in turn.calls), None) if handoffs else None
    names = [name for name in names if name != opener] + [each.to_agent for each in handoffs]
    return [name for name in dict.fromkeys([*names, turn.agent]) if name]
