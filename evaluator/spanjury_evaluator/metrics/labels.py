"""Which turns of a session each of a case's labels is about."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from spanjury_evaluator.domain.case import Case, Expectations
from spanjury_evaluator.domain.text import fold, last_mention, leaves, searchable
from spanjury_evaluator.domain.trace import EvalTrace, Turn

# On a case, these label its first turn; its other labels hold for the whole conversation.
OPENING = frozenset({"expected_intent", "expected_intents", "expected_skill", "expected_route"})
IN_HISTORY = -1  # in place of a turn's number
_EMPTY_IS_A_LABEL = frozenset({"expected_tool_calls", "expected_json", "expected_schema"})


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
    return value is not None if field in _EMPTY_IS_A_LABEL else bool(value)


def history_texts(case: Case) -> list[str]:
    said = ((message.get("content"), message.get("tool_calls")) for message in case.history)
    return list(leaves(list(said)))


class Alignment:
    """A case laid against a session. Rules ask about it turn by turn, so it is worked out once."""

    def __init__(self, case: Case, trace: EvalTrace) -> None:
        self.case, self.trace = case, trace
        self.turns = dict(enumerate(trace.turns, 1))
        self.numbers = turn_numbers(case, trace)
        self.labels_by_turn: dict[int, list[Expectations]] = defaultdict(list)
        for labels, number in zip(case.conversation_chain, self.numbers, strict=False):
            self.labels_by_turn[number].append(labels)
        self.parts_by_turn: dict[tuple[str, ...], dict[int, list[Part]]] = {}

    def last_said(self, spellings: Sequence[str], before: int) -> int | None:
        """The latest turn before this one whose message or answer has one of the spellings, or
        else `IN_HISTORY` if the case's history has."""
        text, starts = self._conversation
        latest = max(
            (last_mention(text, each, starts[before - 1]) for each in spellings), default=-1
        )
        return None if latest < 0 else bisect_right(starts, latest) or IN_HISTORY

    @cached_property
    def _conversation(self) -> tuple[str, list[int]]:
        """All that was said, and where each turn starts in it."""
        texts = [searchable([turn.input, turn.output]) + "\n" for turn in self.trace.turns]
        seeded = searchable(history_texts(self.case)) + "\n"
        return seeded + "".join(texts), list(accumulate(map(len, texts), initial=len(seeded)))


_latest: Alignment | None = None


def aligned(case: Case, trace: EvalTrace) -> Alignment:
    global _latest
    alignment = _latest
    if alignment is None or alignment.case is not case or alignment.trace is not trace:
        _latest = alignment = Alignment(case, trace)
    return alignment


def parts(case: Case, trace: EvalTrace, *fields: str) -> list[Part]:
    """The parts of the case that label any of the fields, turns first and the whole last."""
    if all(each.model_fields_set.isdisjoint(fields) for each in (case, *case.conversation_chain)):
        return []
    own, opening = any(labelled(case, field) for field in fields), fields[0] in OPENING
    if not own and not case.conversation_chain:
        return []
    if not case.conversation_chain and len(trace.turns) <= 1:
        return [Part(case, dict(enumerate(trace.turns, 1)))]
    alignment = aligned(case, trace)
    turns, chain = alignment.turns, list[Expectations](case.conversation_chain)
    if own and opening:
        first = {f: getattr(x, f) for x in (case, *chain[:1]) for f in OPENING if labelled(x, f)}
        chain[:1] = [chain[0].model_copy(update=first) if chain else case]
    found = [
        Part(labels, {number: turns[number]} if number in turns else {})
        for labels, number in zip(chain, alignment.numbers, strict=False)
        if any(labelled(labels, field) for field in fields)
    ]
    return [*found, Part(case, turns)] if own and not opening else found


def parts_on(case: Case, trace: EvalTrace, number: int, *fields: str) -> list[Part]:
    """Those of the parts that cover a turn."""
    known = aligned(case, trace).parts_by_turn
    if fields not in known:
        by_turn = defaultdict(list)
        for part in parts(case, trace, *fields):
            for covered in part.turns:
                by_turn[covered].append(part)
        known[fields] = by_turn
    return known[fields].get(number, [])


def before_retries(part: Part, trace: EvalTrace) -> list[Part]:
    """The same part in each attempt that was retried, as far as that attempt got."""
    reached = (
        {number: attempt.turns[number - 1] for number in part.turns if number <= len(attempt.turns)}
        for attempt in trace.earlier_attempts
    )
    return [Part(part.labels, turns) for turns in reached if turns]


def labels_on(case: Case, trace: EvalTrace, number: int) -> list[Expectations]:
    """The labels that cover a turn: the case's, and then its own."""
    return [case, *aligned(case, trace).labels_by_turn.get(number, ())]


def turn_numbers(case: Case, trace: EvalTrace) -> list[int]:
    """The turn of the session that each of the case's messages is.

    A recorded session may have more turns than the case names. They are then found by their text,
    or else by `turnNumber`, or else taken from the start.
    """
    messages = case.messages
    in_order = list(range(1, len(messages) + 1))
    if len(trace.turns) < len(messages):  # the answer to a pause may be a part of the paused turn
        later = (not turn.only_approves for turn in case.conversation_chain[1:])
        return list(accumulate(later, initial=1))
    if len(trace.turns) == len(messages):
        return in_order
    said = ((number, fold(turn.input or "")) for number, turn in enumerate(trace.turns, 1))
    found = [next((n for n, text in said if text == fold(message)), 0) for message in messages]
    numbered = [turn.turn_number or 0 for turn in case.conversation_chain]
    return next((numbers for numbers in (found, numbered) if numbers and all(numbers)), in_order)
