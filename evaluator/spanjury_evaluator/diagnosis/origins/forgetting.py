"""Telling a value that the prompt left out from the faults that it looks like.

An agent that has forgotten asks again, takes another route, makes no call or passes a wrong
argument. What tells them apart is whether the value that a step needed ever reached it.
"""

from dataclasses import replace
from typing import NamedTuple

from spanjury.attributes import Module, Route
from spanjury_collector.phrases import Phrase
from spanjury_evaluator.diagnosis import cues
from spanjury_evaluator.diagnosis.flow import Flow, Given, Said, continues, has, having, texts_of
from spanjury_evaluator.diagnosis.values import are_alike
from spanjury_evaluator.domain.finding import Clue, Finding, Place, Stage
from spanjury_evaluator.domain.steps import ModelStep, ToolStep
from spanjury_evaluator.domain.text import fold, leaves, searchable, show
from spanjury_evaluator.metrics.labels import parts_on
from spanjury_evaluator.metrics.rules.identifiers import identifiers
from spanjury_evaluator.metrics.rules.memory import OUTCOMES, looked_up, needs, results

# Faults that may be nothing but a loss of memory.
_LOOKALIKES = {"wrong_argument", "missing_content", "tool_not_called", "missing_call"}
_BAD_SEARCHES = {"missed_documents", "missed_knowledge", "empty_retrieval"}


class Wanted(NamedTuple):
    """A value that a step should have used."""

    spellings: tuple[str, ...]  # any one will do
    tool: str | None = None  # None: in the answer

    def found_in(self, folded: str) -> bool:
        return any(has(folded, spelling) for spelling in self.spellings)


def forgetting(
    flow: Flow, fault: Finding, wanted: list[Wanted], call: ModelStep | None
) -> Finding | None:
    """The cause to name in place of a fault, if a gap in what it was given may be behind it."""
    number = fault.symptom.turn
    if not flow.trace.complete or _before_memory(flow, fault):
        return None
    given, known = flow.given(number, call), flow.before(number, call)
    if given is None or not given.is_prompt:  # only a prompt shows what became of this turn's own
        own = [said for said in known if said.turn == number]
        wanted = [each for each in wanted if not having(own, each.spellings)]
    wanted = [each for each in wanted if not (given and each.found_in(given.text))]
    for each in wanted:
        if said := having(known, each.spellings):
            if given is not None:
                return _left_out(flow, fault, each, said, given, call)
            if not said[-1].is_looked_up:
                return _unseen(flow, fault, each, said[-1], call)
    return _lost_in_other_words(flow, fault, given, wanted) if given else None


def _left_out(
    flow: Flow,
    fault: Finding,
    wanted: Wanted,
    said: list[Said],
    given: Given,
    call: ModelStep | None,
) -> Finding:
    last, value = said[-1], show(wanted.spellings[0])
    gap = Phrase(
        "{said} and is missing from {source}.", said=_when(value, last), source=given.source
    )
    facts = {"value": wanted.spellings[0], "said_in": last.turn}
    number = fault.symptom.turn
    memory = flow.turns[number].memory
    was_injected = memory and wanted.found_in(searchable([memory.context]))
    is_fresh = said[0].turn == number and last.is_looked_up
    if was_injected or (is_fresh and (last.by == "retrieval" or _lost_nothing(flow, number, call))):
        modules = {"retrieval": Module.RETRIEVAL, "tool": Module.TOOL}
        module = Module.MEMORY if was_injected else modules[last.by]
        changes = {"kind": "dropped_context", "module": module, "origin": "code", "facts": facts}
        return fault.because(Clue(given.place, gap), **changes, subject=given.place.span_id)
    return _blame_memory(
        flow, fault, given.place, "lost_value", gap, facts=facts, certainty="observed"
    )


def _lost_nothing(flow: Flow, number: int, call: ModelStep | None) -> bool:
    """Whether the prompt has all that the same agent's last one had, and every user message."""
    calls = [each for each in flow.models[number] if call and each.start_ms < call.start_ms]
    given = flow.given(number, call)
    if not (call and given) or flow.dropped(given, number + 1):
        return False
    return not calls or (calls[-1].agent == call.agent and continues(call, calls[-1]))


def _lost_in_other_words(
    flow: Flow, fault: Finding, given: Given, wanted: list[Wanted]
) -> Finding | None:
    """A label often restates a fact ("DE" for Germany), so that only its message can be missed."""
    number = fault.symptom.turn
    turn = flow.turns[number]
    if not (gone := flow.dropped(given, number)):
        return None
    answered_alone = not (turn.tool_calls or turn.retrievals)
    need = next((each for each in wanted if each.tool or answered_alone), None)
    asked_again = _asked_again(flow, number)
    lacking = need if fault.kind in _LOOKALIKES or asked_again else None
    injected = turn.memory.context if turn.memory else None
    if (not given.text or injected == "") and (
        lacking or asked_again or fault.kind in _BAD_SEARCHES
    ):
        nothing = Phrase("Memory gave turn {turn} nothing.", turn=number)
        return _blame_memory(flow, fault, given.place, "nothing_injected", nothing)
    if lacking is None:
        return None
    value = show(lacking.spellings[0])
    is_transcript = len(gone) < number - 1 or fold(turn.input or "") in fold(injected or "")
    if is_transcript or turn.memory is None:
        words = Phrase(
            "The message of turn {turn} is missing from {source}. Nothing at hand has {value}.",
            turn=gone[0],
            source=given.source,
            value=value,
        )
        return _blame_memory(flow, fault, given.place, "not_carried", words)
    digest = Phrase(
        "Memory holds a digest, and only a judge can tell if it has {value}.", value=value
    )
    return fault.undecided("memory_unseen", digest)


def history_cut(flow: Flow, fault: Finding, call: ModelStep, invented: str) -> Finding | None:
    """With no label: the model made up an id because its prompt had lost the real ones."""
    number = fault.symptom.turn
    given = flow.given(number, call)
    for said in reversed(flow.before(number, call)) if given else ():
        if given and said.folded not in given.text:
            for real in identifiers(said.text[:10_000]):
                if are_alike(real, invented) and not has(given.text, real):
                    lost = _left_out(flow, fault, Wanted((real,)), [said], given, call)
                    return replace(lost, certainty="inferred", subject=fault.subject, rival=fault)
    return None


def unmet(flow: Flow, fault: Finding) -> list[Wanted]:
    """The labelled values that the fault's turn needed, and shows no sign of having had."""
    number = fault.symptom.turn
    if number == 1 and not flow.case.history:
        return []
    turn = flow.turns[number]
    sent = (leaf for call in turn.tool_calls for leaf in leaves(call.arguments))
    at_hand = searchable([*results(turn), *sent, turn.output])
    return [
        Wanted(need.spellings, need.tool)
        for part in parts_on(flow.case, flow.trace, number, *OUTCOMES)
        for need in needs(part, flow.case, flow.trace)
        if need.turn == number and need.used is False and not need.found_in(at_hand)
        # Words that a tool or search should have supplied are missing for that reason.
        if need.tool or not looked_up(need, part)
    ]


def remembers_all(flow: Flow, number: int) -> bool:
    given = flow.given(number, flow.writer(number))
    return given is not None and not flow.dropped(given, number)


def _when(value: str, said: Said) -> Phrase:
    if isinstance(said.step, ToolStep):
        facts = {"tool": said.name, "value": value, "turn": said.turn}
        return Phrase("{value} came from {tool} in turn {turn}", **facts)
    if said.is_looked_up:
        return Phrase("{value} came from the search in turn {turn}", value=value, turn=said.turn)
    if not said.turn:
        return Phrase("{value} is in the case's history", value=value)
    return Phrase("{value} was said in turn {turn}", value=value, turn=said.turn)


def _blame_memory(
    flow: Flow, fault: Finding, prompt: Place, kind: str, gap: Phrase, **changes: object
) -> Finding:
    """The fault began in the turn's memory span if it has one, or else in the prompt."""
    number = fault.symptom.turn
    memory = flow.turns[number].memory
    place = flow.place(number, flow.step(number, memory.span_id)) if memory else prompt
    changes = {"facts": {}, "certainty": "inferred"} | changes
    clue = Clue(place, gap)
    return fault.because(clue, kind=kind, module=Module.MEMORY, origin="memory", **changes)


def _before_memory(flow: Flow, fault: Finding) -> bool:
    """Whether the intent or route went wrong before memory is seen to have played a part."""
    if fault.stage > Stage.ROUTE:
        return False
    starts = [step.start_ms for step in flow.turns[fault.turn].find(module=Module.MEMORY)]
    return fault.symptom.start_ms < min(starts) if starts else fault.stage is Stage.INTENT


def _asked_again(flow: Flow, number: int) -> bool:
    turn = flow.turns[number]
    if turn.plan and turn.plan.span_id and turn.plan.route:
        return turn.plan.route == Route.CLARIFY
    return not turn.tool_calls and cues.asks_again(turn.output or "")


def _unseen(
    flow: Flow, fault: Finding, wanted: Wanted, said: Said, call: ModelStep | None
) -> Finding | None:
    # An agent that traces its memory elsewhere went wrong before it came to use it here.
    strayed = fault.stage is Stage.ROUTE and not any(turn.memory for turn in flow.trace.turns)
    if not (fault.kind in _LOOKALIKES or strayed or _asked_again(flow, fault.symptom.turn)):
        return None
    when, number = _when(show(wanted.spellings[0]), said), fault.symptom.turn
    # The model's server may hold the history, but then the model would not have had to ask.
    shown = call.input.messages if call and call.input else None
    if shown and _asked_again(flow, number) and not wanted.found_in(searchable(texts_of(shown))):
        gap = Phrase("{said}, and the agent had to ask again.", said=when)
        return _blame_memory(flow, fault, flow.place(number, call), "lost_value", gap)
    settle = Phrase("{said}, and `spanjury.memory.context` would show if it was lost.", said=when)
    return fault.undecided("memory_unseen", settle)
