"""Pairing the calls that a case expects with those that the agent made."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from spanjury_evaluator.domain.case import Case, ExpectedCall
from spanjury_evaluator.domain.trace import ToolCall
from spanjury_evaluator.metrics.labels import Part
from spanjury_evaluator.metrics.rules.arguments import differing, fingerprint, masked_apart
from spanjury_evaluator.metrics.rules.matching import fits, match

_AT_ONCE = 8  # unmet labels of one tool that compete for the nearest call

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
    partners = match(expected, calls)
    near = _nearest(expected, calls, partners) if len(partners) < len(expected) else {}
    matched = {identity(calls[i]): calls[i] for i in partners} if len(partners) < len(calls) else {}
    names = {want.name for want in expected}
    pairs = []
    for index, (number, call) in enumerate(made):
        if index in partners:
            pairs.append(Pair("matched", number, call.name, expected[partners[index]], call))
        elif index in near:
            want = expected[near[index]]
            if call.arguments is None or masked_apart(want, call.arguments):
                pairs.append(Pair("unknown", number, call.name, want, call))
            else:
                wrong = tuple(differing(want, call.arguments))
                pairs.append(Pair("wrong_arguments", number, call.name, want, call, wrong))
        else:
            outcome = _surplus(call, matched.get(identity(call)), names)
            pairs.append(Pair(outcome, number, call.name, call=call))
    paired = {*partners.values(), *near.values()}
    left = (want for index, want in enumerate(expected) if index not in paired)
    return pairs + [Pair("missing", part.number, want.name, want) for want in left]


def identity(call: ToolCall) -> Hashable:
    return call.name, fingerprint(call.arguments)


def _surplus(call: ToolCall, twin: ToolCall | None, expected_names: set[str]) -> Outcome:
    if call.name not in expected_names:
        return "extra" if held_against(call) else "failed_attempt"
    if call.ok is False:
        return "failed_attempt"
    if twin is None:
        return "extra"
    # Where no outcome is recorded, only an equal result tells a repeat from a retry.
    sure = call.ok or (call.result is not None and call.result == twin.result)
    return "repeated" if sure else "unknown"


def _nearest(
    expected: Sequence[ExpectedCall], calls: Sequence[ToolCall], partners: dict[int, int]
) -> dict[int, int]:
    """Pair what is left by tool name, the fewest wrong arguments first.

    This only explains a failure, so a long list is paired a stretch at a time.
    """
    unmet, spare = defaultdict(list), defaultdict(list)
    for e in sorted(set(range(len(expected))) - set(partners.values())):
        unmet[expected[e].name].append(e)
    for index, call in enumerate(calls):
        if index not in partners:
            spare[call.name].append(index)
    near: dict[int, int] = {}
    for name, labels in unmet.items():
        for start in range(0, len(labels), _AT_ONCE):
            end = start + _AT_ONCE if start + _AT_ONCE < len(labels) else None
            left = set(labels[start:end])
            for *_, index, e in sorted(
                (len(differing(expected[e], calls[i].arguments)), calls[i].ok is False, i, e)
                for e in left
                for i in spare[name][start:end]
            ):
                if index not in near and e in left:
                    near[index] = e
                    left.remove(e)
    return near


def in_order(part: Part, case: Case) -> bool:
    """A call that was retried keeps the place of its first attempt."""
    expected, made = expected_and_made(part, case)
    calls = (call for _, call in made)
    return all(any(fits(want, call) for call in calls) for want in expected)
