"""Did a case break, or is it only flaky?

A case that passed in the baseline and fails now may have been lucky then. Each further failure
makes that less likely, and each other case that is seen to vary makes it more so. This module
weighs the plays made so far and says which to make next. It calls no agent.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from spanjury_evaluator.analysis import significance
from spanjury_evaluator.analysis.figures import PASS_RATE
from spanjury_evaluator.analysis.outcomes import CaseOutcome
from spanjury_evaluator.analysis.pairing import Pairing
from spanjury_evaluator.domain.run import Plays, Recheck

ALPHA = 0.02  # the accepted chance of calling a flaky case broken
# A suspect is played until it passes, up to each of these totals in turn. Many suspects prove a
# regression after 2 plays each. A lone one takes 24, or 60 beside cases that are flaky.
ROUNDS = (2, 8, 24, 60)
MOST_SUSPECTS = 20
MOST_PLAYS = 200
# Controls are cases that did not fall. They show how noisy the agent is, and that it still works.
CONTROLS = {"rose": 3, "passed": 2, "failed": 2}
CONTROL_PLAYS = 2


@dataclass(frozen=True, slots=True)
class History:
    """Every play of one paired case."""

    position: int  # in the new run
    group: str
    base: Plays  # with the base's own recheck
    new: Plays
    again: Plays  # in the new run's recheck

    @property
    def varies(self) -> bool:
        both = self.new + self.again
        return bool(both.passed and both.failed)

    @property
    def chance(self) -> float:
        """How often a flaky case that has failed once goes on to do this badly."""
        if self.again.passed:
            return 1.0
        return significance.few_passes_p(
            self.new.passed,
            self.new.scored + self.again.scored - 1,
            self.base.passed,
            self.base.failed + 1,
        )


class Steadiness:
    """What the plays of a pair of runs show."""

    def __init__(self, pairing: Pairing, base: Recheck | None, new: Recheck | None) -> None:
        def history(index: int) -> History:
            old, current = pairing.pairs[index]
            position = current.shown.position
            before, again = _plays(old) + _again(base, old), _again(new, current)
            return History(position, pairing.groups[index], before, _plays(current), again)

        kinds = _by_kind(pairing)
        fell = list(map(history, kinds["fell"]))
        self._suspects = fell[:MOST_SUSPECTS]
        self._repeated = [each for each in fell[MOST_SUSPECTS:] if each.new.scored > 1]
        chosen = {k: list(map(history, _spread(kinds[k], count))) for k, count in CONTROLS.items()}
        self._controls = [control for controls in chosen.values() for control in controls]
        self._passing_controls = chosen["passed"]
        self._room = MOST_PLAYS - (new.total if new else 0)

    @cached_property
    def broken(self) -> list[History]:
        """The cases that fail too steadily for noise."""
        return [] if self.controls_fail else self._too_steady(self._suspects)

    @property
    def controls_fail(self) -> bool:
        """Whether cases that passed in both runs now fail too, as they do in an outage."""
        steady = [each.again for each in self._passing_controls]
        return bool(steady) and all(plays.total and not plays.passed for plays in steady)

    @property
    def mostly_fail(self) -> bool:
        """Whether the cases that fell passed under a third of their further plays."""
        again = sum((each.again for each in self._suspects), Plays())
        return again.failed > 2 * again.passed

    @property
    def is_settled(self) -> bool:
        """Whether more plays could show nothing, and none that mattered went unscored."""
        lost = any(each.again.unscored and not each.again.passed for each in self._suspects)
        return not (lost or self.controls_fail or self.next_plays())

    def next_plays(self) -> list[int]:
        """The positions to play next, each as often as it is listed. None once it is decided."""
        if self.controls_fail:
            return []
        if self.broken:
            unplayed = [each.position for each in self._controls if not each.again.total]
            return unplayed * CONTROL_PLAYS
        # A case that got no score in a whole round would only use up the plays.
        waiting = [
            each
            for each in self._suspects
            if not each.again.passed and (each.again.scored or not each.again.total)
        ]
        played = min((each.again.total for each in waiting), default=ROUNDS[-1])
        if played >= ROUNDS[-1] or (played and not self._could_prove(waiting)):
            return []
        goal = next(total for total in ROUNDS if total > played)
        room = self._room - CONTROL_PLAYS * sum(not each.again.total for each in self._controls)
        wanted = [each.position for n in range(goal) for each in waiting if each.again.total <= n]
        return wanted[: max(room, 0)]

    def _could_prove(self, waiting: Sequence[History]) -> bool:
        """Whether it would be a regression if these cases failed in every round that is left."""
        longest = Plays(failed=ROUNDS[-1])
        hoped = [replace(s, again=longest) if s in waiting else s for s in self._suspects]
        return bool(self._too_steady(hoped))

    def _too_steady(self, suspects: Sequence[History]) -> list[History]:
        """The steadiest failures, if they are too many for the cases that may be flaky."""
        fell = [*suspects, *self._repeated]
        flaky = len(fell) + sum(control.varies for control in self._controls)
        chances = {each.position: each.chance for each in fell}
        by_group: dict[str, float] = {}  # variants of one case are one observation
        for each in fell:
            by_group[each.group] = min(chances[each.position], by_group.get(each.group, 1.0))
        limit = -1.0
        for count, chance in enumerate(sorted(by_group.values()), 1):
            # Every count is one more try at a finding, so the later ones must be clearer.
            if significance.at_least_p(count, flaky, chance) <= ALPHA / count**2:
                limit = chance
        return [each for each in fell if chances[each.position] <= limit]


def _by_kind(pairing: Pairing) -> dict[str, list[int]]:
    """The indexes of the pairs that fell (furthest first), rose, passed or failed."""
    kinds, falls = defaultdict(list), {}
    for index, (old, current) in enumerate(pairing.pairs):
        before, after = old.values.get(PASS_RATE), current.values.get(PASS_RATE)
        if before is None or after is None:
            continue
        if after < before:
            falls[index] = before - after
        else:
            kinds["rose" if after > before else "passed" if after == 1 else "failed"].append(index)
    kinds["fell"] = sorted(falls, key=lambda index: -falls[index])
    return kinds


def _plays(case: CaseOutcome) -> Plays:
    return Plays.of([repeat.status for repeat in case.repeats])


def _again(recheck: Recheck | None, case: CaseOutcome) -> Plays:
    return (recheck.plays if recheck else {}).get(case.shown.position, Plays())


def _spread(indexes: Sequence[int], count: int) -> Sequence[int]:
    """A few from all over the dataset."""
    return indexes[:: max(len(indexes) // count, 1)][:count]
