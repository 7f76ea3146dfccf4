"""Pairing the calls that a case expects with those that the agent made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from spanjury_evaluator.cases.model import Case, ExpectedCall
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.arguments import differing, right_values, same
from spanjury_evaluator.traces.model import ToolCall

Made = tuple[int, ToolCall]  # a call, after the number of its turn
Outcome = Literal[
    "matched", "wrong_arguments", "missing", "extra", "repeated", "failed_attempt", "unknown"
]


@dataclass(frozen=True, slots=True)
class Pair:
    outcome: Outcome
    turn: int
    name: str
    expected: ExpectedCall | None = None
    call: ToolCall | None = None
    differs: tuple[str, ...] = ()

    @property
    def span_id(self) -> str | None:
        return self.call.span_id if self.call else None

    def as_json(self) -> dict[str, Any]:
        expected, call = self.expected, self.call
        return {
            "outcome": self.outcome,
            "turn": self.turn,
            "name": self.name,
            "expected": expected and expected.accepted_arguments | expected.arguments,
            "actual": call and call.arguments,
            "differs": list(self.differs),
            "span_id": self.span_id,
            "ok": call and call.ok,
        }


def expected_and_made(part: Part, case: Case) -> tuple[list[ExpectedCall], list[Made]]:
    ignored = {*case.ignore_tools, *part.labels.ignore_tools}
    expected = [c for c in part.labels.expected_tool_calls or () if c.name not in ignored]
    made = [(n, c) for n, t in part.turns.items() for c in t.tool_calls if c.name not in ignored]
    return expected, made


def held_against(call: ToolCall) -> bool:
    """Whether a call to an unexpected tool counts. One that only a mock stopped would have run."""
    return call.ok is not False or call.mocked


def pair_calls(part: Part, case: Case) -> list[Pair]:
    """Every call that was made, in order, and then every expected call that was not."""
    expected, made = expected_and_made(part, case)
    calls = [call for _, call in made]
    partners = _match(expected, calls)
    near = _nearest(expected, calls, partners)
    names = {want.name for want in expected}
    pairs = []
    for index, (number, call) in enumerate(made):
        if index in partners:
            pairs.append(Pair("matched", number, call.name, expected[partners[index]], call))
        elif index in near:
            want = expected[near[index]]
            if call.arguments is None:
                pairs.append(Pair("unknown", number, call.name, want, call))
            else:
                wrong = tuple(differing(want, call.arguments))
                pairs.append(Pair("wrong_arguments", number, call.name, want, call, wrong))
        else:
            twins = [calls[i] for i in partners if identical(calls[i], call)]
            pairs.append(Pair(_surplus(call, twins, names), number, call.name, call=call))
    paired = {*partners.values(), *near.values()}
    left = (want for index, want in enumerate(expected) if index not in paired)
    return pairs + [Pair("missing", part.number, want.name, want) for want in left]


def identical(left: ToolCall, right: ToolCall) -> bool:
    return left.name == right.name and same(left.arguments, right.arguments)


def _surplus(call: ToolCall, twins: list[ToolCall], expected_names: set[str]) -> Outcome:
    if call.name not in expected_names:
        return "extra" if held_against(call) else "failed_attempt"
    if call.ok is False:
        return "failed_attempt"
    if not twins:
        return "extra"
    # Where no outcome is recorded, only an equal result tells a repeat from a retry.
    sure = call.ok or (call.result is not None and call.result == twins[0].result)
    return "repeated" if sure else "unknown"


def fits(want: ExpectedCall, call: ToolCall) -> bool:
    if want.name != call.name or (call.arguments is None and right_values(want)):
        return False
    return not differing(want, call.arguments)


def _match(expected: Sequence[ExpectedCall], calls: Sequence[ToolCall]) -> dict[int, int]:
    """A largest one-to-one matching, from call to expected call, by augmenting paths.

    A call that is matched stays matched, so trying the failed ones last uses as few as can be.
    """
    edges = [[e for e, want in enumerate(expected) if fits(want, call)] for call in calls]
    holders: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for e in sorted(edges[index], key=holders.__contains__):
            if e not in tried:
                tried.add(e)
                if e not in holders or place(holders[e], tried):
                    holders[e] = index
                    return True
        return False

    for index in sorted(range(len(calls)), key=lambda i: calls[i].ok is False):
        if len(holders) < len(expected):
            place(index, set())
    return {index: e for e, index in holders.items()}


def _nearest(
    expected: Sequence[ExpectedCall], calls: Sequence[ToolCall], partners: dict[int, int]
) -> dict[int, int]:
    """Pair what is left by tool name, the fewest wrong arguments first."""
    unmet = set(range(len(expected))) - set(partners.values())
    candidates = sorted(
        (len(differing(expected[e], call.arguments)), call.ok is False, index, e)
        for e in unmet
        for index, call in enumerate(calls)
        if index not in partners and call.name == expected[e].name
    )
    near: dict[int, int] = {}
    for *_, index, e in candidates:
        if index not in near and e in unmet:
            near[index] = e
            unmet.remove(e)
    return near


def in_order(part: Part, case: Case) -> bool:
    """A call that was retried keeps the place of its first attempt."""
    expected, made = expected_and_made(part, case)
    calls = (call for _, call in made)
    return all(any(fits(want, call) for call in calls) for want in expected)
