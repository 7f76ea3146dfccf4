"""A largest one-to-one matching of calls to their labels, in about linear time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from spanjury_evaluator.domain.case import ExpectedCall
from spanjury_evaluator.domain.trace import ToolCall
from spanjury_evaluator.metrics.rules.arguments import differing, fingerprint, right_values


def fits(want: ExpectedCall, call: ToolCall) -> bool:
    if want.name != call.name or (call.arguments is None and right_values(want)):
        return False
    return not differing(want, call.arguments)


def match(expected: Sequence[ExpectedCall], calls: Sequence[ToolCall]) -> dict[int, int]:
    """From call to expected call, by augmenting paths.

    A call that is matched stays matched, so trying the failed ones last uses as few as can be.
    """
    if len(expected) == len(calls) and all(map(fits, expected, calls)):
        return {index: index for index in range(len(calls))}
    alike = defaultdict(list)
    for e, want in enumerate(expected):
        alike[fingerprint(vars(want))].append(e)
    places = list(alike.values())
    matching = _Matching([expected[each[0]] for each in places], [*map(len, places)], calls)
    for index in sorted(range(len(calls)), key=lambda i: calls[i].ok is False):
        matching.add(index)
    held = zip(matching.holders, places, strict=True)
    return {i: e for holders, each in held for i, e in zip(sorted(holders), each, strict=False)}


class _Matching:
    """Distinct labels, each with room for as many calls as it was written."""

    def __init__(
        self, labels: list[ExpectedCall], room: list[int], calls: Sequence[ToolCall]
    ) -> None:
        self.labels, self.room, self.calls = labels, room, calls
        self.index = _Index(labels)
        self.holders: list[set[int]] = [set() for _ in labels]
        self.label_of: dict[int, int] = {}
        # Each label that a search came to, and from which call. A search that finds no room
        # changes nothing, so the next need not go the same way.
        self.reached: dict[int, int] = {}

    def add(self, start: int) -> None:
        queue = [start]
        for index in queue:
            call = self.calls[index]
            for label in sorted(self.index.candidates(call)):
                if label not in self.reached and fits(self.labels[label], call):
                    self.reached[label] = index
                    if len(self.holders[label]) < self.room[label]:
                        return self._shift(label)
                    queue += self.holders[label]
        return None

    def _shift(self, label: int | None) -> None:
        """Move each call on the path to the label that was reached from it."""
        while label is not None:
            index = self.reached[label]
            left = self.label_of.get(index)
            if left is not None:
                self.holders[left].remove(index)
            self.holders[label].add(index)
            self.label_of[index], label = label, left
        self.reached.clear()


class _Index:
    """Labels by tool, argument and value. Each is filed under its most telling argument."""

    def __init__(self, labels: list[ExpectedCall]) -> None:
        required = [_required(want) for want in labels]
        uses = Counter(v for each in required for values in each.values() for v in values)
        self.tools: dict[str, dict[str | None, dict[Hashable, list[int]]]] = {}
        for label, (want, each) in enumerate(zip(labels, required, strict=True)):
            costs = {name: sum(uses[value] for value in values) for name, values in each.items()}
            name = min(costs, key=costs.__getitem__, default=None)
            filed = self.tools.setdefault(want.name, {}).setdefault(name, {})
            for value in [None] if name is None else each[name]:
                filed.setdefault(value, []).append(label)

    def candidates(self, call: ToolCall) -> Iterator[int]:
        """Every label that the call may fit."""
        given = call.arguments
        for name, filed in self.tools.get(call.name, {}).items():
            if name is None or not isinstance(given, dict):
                yield from (label for labels in filed.values() for label in labels)
            else:
                yield from filed.get(fingerprint(given.get(name)), ())


def _required(want: ExpectedCall) -> dict[str, set[Hashable]]:
    """The arguments that must equal one of a few values, and those values."""
    loose = {*want.optional_arguments} | {
        name
        for name, options in want.accepted_arguments.items()
        if not options or any(v == "" or isinstance(v, dict | list) for v in options)
    }
    values = right_values(want).items()
    return {name: {*map(fingerprint, options)} for name, options in values if name not in loose}
