"""Did a later turn carry on what an earlier one said?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from spanjury_collector.phrases import Phrase
from spanjury_evaluator.domain.case import Case, DatasetType
from spanjury_evaluator.domain.text import (
    contains,
    fold,
    leaves,
    mentions,
    searchable,
    show,
    show_each,
)
from spanjury_evaluator.domain.trace import EvalTrace, Turn
from spanjury_evaluator.domain.verdict import Verdict
from spanjury_evaluator.metrics.labels import IN_HISTORY, Part, aligned, parts
from spanjury_evaluator.metrics.rules.answer import ANSWER_LABELS, expected_content
from spanjury_evaluator.metrics.rules.arguments import as_named, right_values
from spanjury_evaluator.metrics.rules.base import (
    NOT_REACHED,
    UNTRACED,
    combine,
    failed,
    observed,
    passed,
)
from spanjury_evaluator.metrics.rules.calls import Pair, pair_calls
from spanjury_evaluator.metrics.rules.tools import tool_call_accuracy

OUTCOMES = (*ANSWER_LABELS, "expected_tool_calls", "forbidden_tools")


@dataclass(frozen=True, slots=True)
class Need:
    """A value that a turn had to use, in a call or in its answer, and that its message lacks."""

    turn: int
    spellings: tuple[str, ...]  # any one will do
    tool: str | None  # None: the answer
    used: bool | None
    said_in: int | None  # the latest earlier turn that has it, or `IN_HISTORY`

    @property
    def place(self) -> Phrase:
        seeded = self.said_in == IN_HISTORY
        return Phrase("the case's history") if seeded else Phrase("turn {turn}", turn=self.said_in)

    def found_in(self, folded: str) -> bool:
        return any(mentions(folded, spelling) for spelling in self.spellings)


def results(turn: Turn) -> list[str | None]:
    """What a turn's tools and searches returned."""
    chunks = (chunk for search in turn.retrievals for chunk in search.chunks or ())
    return [*(call.result for call in turn.tool_calls), *(chunk.text for chunk in chunks)]


def needs(part: Part, case: Case, trace: EvalTrace) -> list[Need]:
    found = []
    for number, spellings, tool, used in _labelled_values(part, case, trace):
        message = searchable([trace.turns[number - 1].input])
        has_past = number > 1 or case.history
        if has_past and not any(mentions(message, spelling) for spelling in spellings):
            said_in = aligned(case, trace).last_said(spellings, number)
            found.append(Need(number, spellings, tool, used, said_in))
    return found


def _labelled_values(
    part: Part, case: Case, trace: EvalTrace
) -> Iterator[tuple[int, tuple[str, ...], str | None, bool | None]]:
    is_observed = observed(trace)
    for pair in pair_calls(part, case) if part.labels.expected_tool_calls else ():
        known = is_observed and pair.outcome != "unknown"
        for spellings, used in _argument_values(pair):
            yield pair.turn, spellings, pair.name, used if known else None
    known = part.turn.output is not None or part.turn.error is not None
    answers = {number: fold(turn.output or "") for number, turn in part.turns.items()}
    # Words that the whole conversation must have are due where they first come, or else at its end.
    for text in part.labels.expected_contains:
        first = next((number for number, answer in answers.items() if contains(answer, text)), None)
        yield first or part.number, (text,), None, bool(first) if known else None


def _argument_values(pair: Pair) -> list[tuple[tuple[str, ...], bool]]:
    if pair.expected is None:
        return []
    given = as_named(pair.expected, pair.call.arguments) if pair.call else {}
    values: list[tuple[tuple[str, ...], bool]] = []
    for name, options in right_values(pair.expected).items():
        if name not in given and (name in pair.expected.optional_arguments or "" in options):
            continue
        right = pair.call is not None and name not in pair.differs
        sent = set(leaves(given.get(name)))
        groups = (
            [(leaf,) for leaf in leaves(options)] if len(options) == 1 else [(*leaves(options),)]
        )
        values += [(group, right or bool(sent & set(group))) for group in groups if group]
    return values


def carried(part: Part, case: Case, trace: EvalTrace) -> list[Need]:
    """The needs that only memory could meet: an answer's words may also come from a source."""
    return [
        need
        for need in needs(part, case, trace)
        if need.said_in and (need.tool or not looked_up(need, part))
    ]


def looked_up(need: Need, part: Part) -> bool:
    """Whether the turn was to get the value from a tool or a search."""
    labels = part.labels
    if labels.expected_tool_calls or labels.expected_document_ids or labels.expected_knowledge:
        return True
    return need.found_in(searchable(results(part.turn)))


def _retained(found: list[Need], trace: EvalTrace) -> Verdict:
    if lost := next((need for need in found if need.used is False), None):
        memory = trace.turns[lost.turn - 1].memory
        where = (
            Phrase("in the call to {tool}", tool=lost.tool)
            if lost.tool
            else Phrase("in the answer")
        )
        facts = {"value": show(lost.spellings[0]), "place": lost.place, "where": where}
        reason = Phrase("{value}, from {place}, was not used {where}.", **facts)
        return failed("not_carried", reason, memory.span_id if memory else None)
    if any(need.used is None for need in found):
        return UNTRACED
    values = dict.fromkeys(need.spellings[0] for need in found)
    return passed(Phrase("It carried on {values} from an earlier turn.", values=show_each(values)))


def labelled_retention(case: Case, trace: EvalTrace) -> Verdict:
    """Turns that need an earlier value must use it. In a long conversation, every labelled turn
    after the first must also hold, since a fact need not come back in the same words."""
    each: list[tuple[int, Verdict]] = []
    probes: list[tuple[int, Verdict]] = []
    for part in parts(case, trace, *OUTCOMES) if len(case.messages) > 1 or case.history else ():
        if not part.turns:
            each.append((len(trace.turns), NOT_REACHED))
            continue
        if part.number == 1 and not case.history:
            continue
        found = carried(part, case, trace)
        for number, needed in groupby(sorted(found, key=attrgetter("turn")), attrgetter("turn")):
            each.append((number, _retained(list(needed), trace)))
        is_one_turn = part.labels is not case or not case.conversation_chain
        if case.type is DatasetType.LONG_CONVERSATION and is_one_turn:
            probes.append((part.number, outcome_holds(part, case, trace)))
    each += [(n, verdict) for n, verdict in probes if not each or verdict.status != "pass"]
    return combine(each, len(trace.turns))


def outcome_holds(part: Part, case: Case, trace: EvalTrace) -> Verdict:
    checks = [expected_content.check(part, case, trace)]
    if part.labels.expected_tool_calls is not None or part.labels.forbidden_tools:
        checks.insert(0, tool_call_accuracy.check(part, case, trace))
    worst = min(checks, key=lambda check: ("fail", "unscored", "pass").index(check.status))
    if worst.status == "pass":
        return passed("Every labelled later turn held.")
    return failed("not_carried", worst.phrase) if worst.status == "fail" else worst
