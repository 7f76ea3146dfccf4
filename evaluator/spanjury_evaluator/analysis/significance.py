"""Paired tests and intervals.

Each takes one difference for each independent observation: a case, or the sum over a group of
variants. They are written out here because importing SciPy takes longer than a whole comparison;
the tests check them against it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from spanjury_evaluator.statistics import Z95

MOST_ENUMERATED = 16  # differences whose every choice of signs is counted
MOST_DEGREES = (
    500  # beyond this Student's t hardly changes, and stopping here errs on the safe side
)
# However noisy an unchanged agent is, a case passes once and then fails at most this often.
FLIP_CHANCE = 0.25


def sign_flip_p(differences: Sequence[float]) -> float:
    """One-sided mid-p of a sum this high, if each difference were as likely to have either sign.

    On passes and failures this is McNemar's exact test.
    """
    moved = [round(difference, 9) for difference in differences if abs(difference) > 1e-9]
    sizes = [abs(difference) for difference in moved]
    if len(set(sizes)) <= 1:
        return _binomial_mid_p(sum(difference > 0 for difference in moved), len(moved))
    if len(moved) > MOST_ENUMERATED:
        return math.erfc(sum(moved) / math.hypot(*moved) / math.sqrt(2)) / 2
    # Flipping signs lowers the sum unless the flipped differences add up to zero or less.
    flipped = Counter([0.0])
    for difference in moved:
        flipped += Counter({round(s + difference, 7): ways for s, ways in flipped.items()})
    ties = sum(ways for total, ways in flipped.items() if abs(total) < 1e-6)
    higher = sum(ways for total, ways in flipped.items() if total <= -1e-6)
    return float((higher + ties / 2) / 2 ** len(moved))


def _binomial_mid_p(heads: int, tosses: int) -> float:
    whole = math.lgamma(tosses + 1) - tosses * math.log(2)
    chances = [
        math.exp(whole - math.lgamma(count + 1) - math.lgamma(tosses - count + 1))
        for count in range(heads, tosses + 1)
    ]
    return min(math.fsum(chances) - chances[0] / 2, 1.0)


def share_interval(differences: Sequence[float], sizes: Sequence[int]) -> tuple[float, float]:
    """95% interval of a change in a share; `sizes` counts the cases behind each difference.

    Bonett and Price's adjustment adds one rise and one fall, so that few cases never look certain.
    """
    usual = sum(sizes) / len(sizes)
    centre, error = _mean_and_error([*differences, usual, -usual], [*sizes, usual, usual])
    return max(centre - Z95 * error, -1.0), min(centre + Z95 * error, 1.0)


def t_interval(differences: Sequence[float], sizes: Sequence[int]) -> tuple[float, float] | None:
    """95% interval of a change in a mean; None from a single observation."""
    count = len(differences)
    if count < 2:
        return None
    centre, error = _mean_and_error(differences, sizes)
    half = _t_975(min(count - 1, MOST_DEGREES)) * error * math.sqrt(count / (count - 1))
    return centre - half, centre + half


def t_test_p(differences: Sequence[float], sizes: Sequence[int], margin: float = 0.0) -> float:
    """One-sided p of the paired t-test that the mean change exceeds `margin`."""
    count = len(differences)
    centre, error = _mean_and_error(differences, sizes)
    excess = centre - margin
    if count < 2 or error <= 1e-9 * abs(centre):
        # Identical changes give no variance to test with: count them as so many flips.
        return FLIP_CHANCE**count if excess > 1e-9 * abs(centre) else 0.5 if not excess else 1.0
    return _t_tail(excess / error * math.sqrt((count - 1) / count), min(count - 1, MOST_DEGREES))


def _mean_and_error(sums: Sequence[float], sizes: Sequence[float]) -> tuple[float, float]:
    total = sum(sizes)
    centre = math.fsum(sums) / total
    return centre, math.dist(sums, [centre * size for size in sizes]) / total


def _t_tail(t: float, degrees: int) -> float:
    """P(T > t), from the finite series that holds for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(degrees))
    cosine, odd = math.cos(angle), degrees % 2
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    inside = math.sin(angle) * series
    return min(max((1 - (2 / math.pi * (angle + inside) if odd else inside)) / 2, 0.0), 1.0)


@lru_cache
def _t_975(degrees: int) -> float:
    low, high = Z95, 13.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if _t_tail(middle, degrees) > 0.025 else (low, middle)
    return high


def holm(p_values: Mapping[str, float], alpha: float) -> set[str]:
    """The findings that stand when all of them together may be wrong with chance `alpha`."""
    found: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] * (len(p_values) - len(found)) > alpha:
            break
        found.add(name)
    return found
