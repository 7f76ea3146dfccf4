"""Why a call was never made, and in which turn it should have been."""

from dataclasses import replace

from spanjury.attributes import Module
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow, having, offered
from spanjury_evaluator.diagnosis.origins.forgetting import Wanted, forgetting
from spanjury_evaluator.diagnosis.values import is_id
from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.finding import Clue, Finding
from spanjury_evaluator.domain.text import clip, leaves, show
from spanjury_evaluator.metrics.labels import Part, labels_on
from spanjury_evaluator.metrics.rules.arguments import right_values

_HANDS_OFF = ("transfer_to", "handoff", "delegate", "ask_")
_MOST_VALUES = 6


def trace_omission(flow: Flow, found: Finding, expected: ExpectedCall, part: Part) -> Finding:
    wanted = [
        Wanted(spellings, expected.name)
        for name, options in right_values(expected).items()
        if name not in expected.optional_arguments and "" not in options
        for spellings in (
            [(v,) for v in leaves(options)] if len(options) == 1 else [(*leaves(options),)]
        )
        if spellings
    ]
    wanted = sorted(wanted, key=lambda each: not is_id(each.spellings[0]))[:_MOST_VALUES]
    if len(part.turns) > 1:
        if ended := _ended_early(flow, found, max(part.turns)):
            return ended
        number = _turn_due(flow, expected, wanted, part)
        clue = Clue(flow.place(number, flow.writer(number)), found.chain[0].words)
        origin = flow.who_decided(flow.writer(number))
        found = replace(found, chain=(clue,), origin=origin, certainty="inferred")
    call = flow.model_in(found.symptom.turn, flow.step(found.symptom.turn, found.symptom.span_id))
    call = call or flow.writer(found.symptom.turn)
    return unavailable(flow, found, expected.name) or forgetting(flow, found, wanted, call) or found


def _ended_early(flow: Flow, found: Finding, last: int) -> Finding | None:
    """The user said to go ahead, and the session ends before the agent's turn."""
    turn = flow.turns[last]
    if turn.traced or turn.output is not None or not cues.says_go_ahead(turn.input or ""):
        return None
    words = Phrase("The session ends on the user's go-ahead in turn {turn}.", turn=last)
    changes = {"kind": "ended_early", "origin": "user", "certainty": "inferred", "facts": {}}
    clue = Clue(flow.place(last, None), words)
    return found.because(clue, **changes, rival=replace(found, certainty="inferred"))


def _turn_due(flow: Flow, expected: ExpectedCall, wanted: list[Wanted], part: Part) -> int:
    """The turn that dealt with the matter: by its other calls, its claim, or what was talked of."""
    answered = [number for number in part.turns if flow.writer(number)]
    ids = [value for each in wanted for value in each.spellings if is_id(value)]
    talk = [said for said in flow.said if not said.is_looked_up and said.turn in part.turns]
    topical = {said.turn for said in having(talk, ids)}

    def signs(number: int) -> tuple[bool, ...]:
        steps, turn = flow.tools[number], flow.turns[number]
        wrote = any(step.ok is not False and not cues.only_reads(step.tool) for step in steps)
        was_told_to = cues.says_go_ahead(turn.input or "")
        return (
            not wrote and was_told_to and cues.claims_success(turn.output or ""),
            any(step.tool == expected.name for step in steps),
            number in topical,
        )

    return max(reversed(answered), key=signs, default=part.number)


def unavailable(flow: Flow, found: Finding, tool: str | None) -> Finding | None:
    """The tool or skill was not there to be chosen: it did not load, or this agent lacks it."""
    number = found.symptom.turn
    skills = {labels.expected_skill for labels in labels_on(flow.case, flow.trace, number)}
    wants_a_tool = tool is not None or found.kind == "wrong_route"
    for load in {(load.kind, load.name): load for load in flow.trace.loads}.values():
        if not load.ok and (wants_a_tool if load.kind == "mcp" else load.name in skills):
            place = found.symptom._replace(span_id=load.span_id)
            clue = Clue(place, Phrase("{name} did not load.", name=show(load.name)))
            changes = {"module": Module.TOOL, "origin": "tool", "facts": {"name": load.name}}
            return found.because(clue, kind="load_failed", **changes)
    names = offered(flow.last_offered(number, lambda name: name == tool))
    return _not_offered(flow, found, tool, names) if tool and names and tool not in names else None


def _not_offered(flow: Flow, found: Finding, tool: str, names: list[str]) -> Finding | None:
    """Where there are several agents, the request reached one that cannot do it."""
    number = found.symptom.turn
    turn, name = flow.turns[number], clip(tool, 60)
    if any(x.expected_agent for x in labels_on(flow.case, flow.trace, number)):
        handoffs, may_hand_off = [], False  # that label has been checked
    else:
        handoffs = [step for step in turn.find("handoff") if step.ok is not False]
        may_hand_off = any(each.startswith(_HANDS_OFF) for each in names)
    if handoffs:
        last = max(handoffs, key=lambda step: step.start_ms)
        place, origin = flow.choice(number, last)
        facts = {"agent": show(last.agent), "to": show(last.output), "tool": name}
        words = Phrase("{agent} handed off to {to}, which does not have {tool}.", **facts)
        return found.because(
            Clue(place, words),
            kind="wrong_handoff",
            module=Module.PLANNING,
            origin=origin,
            certainty="inferred",
            facts={"to_agent": last.output},
        )
    words = Phrase("The model was not offered {tool}.", tool=name)
    if may_hand_off:
        return found.noting(words, kind="missing_handoff", certainty="inferred", facts={})
    changes = {"module": Module.PLANNING, "origin": "code", "facts": {"tool": tool}}
    return found.noting(words, kind="tool_not_offered", **changes)
