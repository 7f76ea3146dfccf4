"""Which turns of a session each of a case's labels is about."""

from dataclasses import dataclass

from spanjury_evaluator.cases.model import Case, Expectations
from spanjury_evaluator.metrics.text import fold
from spanjury_evaluator.traces.model import EvalTrace, Turn

# On a case, these label its first turn; its other labels hold for the whole conversation.
OPENING = frozenset({"expected_intent", "expected_intents", "expected_skill", "expected_route"})


@dataclass(frozen=True, slots=True)
class Part:
    """Labels, and the turns that they are about, by number from 1."""

    labels: Expectations
    turns: dict[int, Turn]  # empty where the session never got that far

    @property
    def number(self) -> int:
        """The last turn that the agent took: the one by which the labels had to be met."""
        taken = (n for n, t in reversed(self.turns.items()) if t.output is not None or t.error)
        return next(taken, 0) or max(self.turns)

    @property
    def turn(self) -> Turn:
        return self.turns[self.number]


def labelled(labels: Expectations, field: str) -> bool:
    if field in OPENING:
        return field in labels.model_fields_set
    value = getattr(labels, field)
    return value is not None if field == "expected_tool_calls" else bool(value)


def parts(case: Case, trace: EvalTrace, *fields: str) -> list[Part]:
    """The parts of the case that label any of the fields, turns first and the whole last."""
    own, opening = any(labelled(case, field) for field in fields), fields[0] in OPENING
    if not own and not case.conversation_chain:
        return []
    turns = dict(enumerate(trace.turns, 1))
    if not case.conversation_chain and len(turns) <= 1:
        return [Part(case, turns)]
    places = [{n: turns[n]} if n in turns else {} for n in turn_numbers(case, trace)]
    chain: list[Expectations] = list(case.conversation_chain)
    if own and opening:
        first = {f: getattr(x, f) for x in (case, *chain[:1]) for f in OPENING if labelled(x, f)}
        chain[:1] = [chain[0].model_copy(update=first) if chain else case]
    found = [
        Part(labels, place)
        for labels, place in zip(chain, places, strict=False)
        if any(labelled(labels, field) for field in fields)
    ]
    return [*found, Part(case, turns)] if own and not opening else found


def labels_on(case: Case, trace: EvalTrace, number: int) -> list[Expectations]:
    """The labels that cover a turn: the case's, and then its own."""
    chain = zip(case.conversation_chain, turn_numbers(case, trace), strict=False)
    return [case, *(labels for labels, place in chain if place == number)]


def turn_numbers(case: Case, trace: EvalTrace) -> list[int]:
    """The turn of the session that each of the case's messages is.

    A recorded session may have more turns than the case names. They are then found by their text,
    or else by `turnNumber`, or else taken from the start.
    """
    messages = case.messages
    in_order = list(range(1, len(messages) + 1))
    if len(trace.turns) <= len(messages):
        return in_order
    said = ((number, fold(turn.input or "")) for number, turn in enumerate(trace.turns, 1))
    found = [next((n for n, text in said if text == fold(message)), 0) for message in messages]
    numbered = [turn.turn_number or 0 for turn in case.conversation_chain]
    return next((numbers for numbers in (found, numbered) if numbers and all(numbers)), in_order)
