"""Paired tests and intervals.

Each takes one difference for each independent observation: a case, or the sum over a group of
variants. The distributions come from `scipy.special`, which loads far sooner than `scipy.stats`.
Even so it is imported only where it is used, because a run with no gate needs none of it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from spanjury_evaluator.domain.statistics import Z95

MOST_ENUMERATED = 16  # differences whose every choice of signs is counted
# However noisy an unchanged agent is, a case passes once and then fails at most this often.
FLIP_CHANCE = 0.25


def sign_flip_p(differences: Sequence[float]) -> float:
    """One-sided mid-p of a sum this high, if each difference were as likely to have either sign.

    On passes and failures this is McNemar's exact test.
    """
    from scipy.special import ndtr

    moved = [round(difference, 9) for difference in differences if abs(difference) > 1e-9]
    sizes = [abs(difference) for difference in moved]
    if len(set(sizes)) <= 1:
        rises = sum(difference > 0 for difference in moved)
        return (at_least_p(rises, len(moved), 0.5) + at_least_p(rises + 1, len(moved), 0.5)) / 2
    if len(moved) > MOST_ENUMERATED:
        return float(ndtr(-sum(moved) / math.hypot(*moved)))
    # Flipping signs lowers the sum unless the flipped differences add up to zero or less.
    flipped = Counter([0.0])
    for difference in moved:
        flipped += Counter({round(s + difference, 7): ways for s, ways in flipped.items()})
    ties = sum(ways for total, ways in flipped.items() if abs(total) < 1e-6)
    higher = sum(ways for total, ways in flipped.items() if total <= -1e-6)
    return float((higher + ties / 2) / 2 ** len(moved))


def at_least_p(count: int, trials: int, chance: float) -> float:
    """The binomial chance of `count` or more."""
    from scipy.special import bdtrc

    return float(bdtrc(count - 1, trials, chance))


@lru_cache
def few_passes_p(passes: int, plays: int, passed_before: int, failed_before: int) -> float:
    """The chance of at most `passes` in `plays`, for a case with this record so far.

    This is the beta-binomial with Jeffreys' prior, under which a case that nearly always fails is
    common. That keeps one lucky pass from counting for much.
    """
    from scipy.special import betaln

    a, b = passed_before + 0.5, failed_before + 0.5
    return math.fsum(
        math.comb(plays, count) * math.exp(betaln(a + count, b + plays - count) - betaln(a, b))
        for count in range(min(passes, plays) + 1)
    )


def share_interval(differences: Sequence[float], sizes: Sequence[int]) -> tuple[float, float]:
    """95% interval of a change in a share; `sizes` counts the cases behind each difference.

    Bonett and Price's adjustment adds one rise and one fall, so that few cases never look certain.
    """
    usual = sum(sizes) / len(sizes)
    centre, error = _mean_and_error([*differences, usual, -usual], [*sizes, usual, usual])
    return max(centre - Z95 * error, -1.0), min(centre + Z95 * error, 1.0)


def t_interval(differences: Sequence[float], sizes: Sequence[int]) -> tuple[float, float] | None:
    """95% interval of a change in a mean; None from a single observation."""
    from scipy.special import stdtrit

    count = len(differences)
    if count < 2:
        return None
    centre, error = _mean_and_error(differences, sizes)
    half = float(stdtrit(count - 1, 0.975)) * error * math.sqrt(count / (count - 1))
    return centre - half, centre + half


def t_test_p(differences: Sequence[float], sizes: Sequence[int], margin: float = 0.0) -> float:
    """One-sided p of the paired t-test that the mean change exceeds `margin`."""
    from scipy.special import stdtr

    count = len(differences)
    centre, error = _mean_and_error(differences, sizes)
    excess = centre - margin
    if count < 2 or error <= 1e-9 * abs(centre):
        # Identical changes give no variance to test with: count them as so many flips.
        return FLIP_CHANCE**count if excess > 1e-9 * abs(centre) else 0.5 if not excess else 1.0
    return float(stdtr(count - 1, -excess / error * math.sqrt((count - 1) / count)))


def _mean_and_error(sums: Sequence[float], sizes: Sequence[float]) -> tuple[float, float]:
    total = sum(sizes)
    centre = math.fsum(sums) / total
    return centre, math.dist(sums, [centre * size for size in sizes]) / total


def holm(p_values: Mapping[str, float], alpha: float) -> set[str]:
    """The findings that stand when all of them together may be wrong with chance `alpha`."""
    found: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] * (len(p_values) - len(found)) > alpha:
            break
        found.add(name)
    return found
