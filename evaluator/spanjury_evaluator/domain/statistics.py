"""Intervals and spreads for weighted observations. Plain Python, so that importing it is free."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import mul

Z95 = 1.959963984540054


def wilson(rate: float, size: float, z: float = Z95) -> tuple[float, float]:
    """The Wilson score interval of a share seen in `size` independent observations."""
    pull = z * z / size
    centre = (rate + pull / 2) / (1 + pull)
    half = math.sqrt(pull * max(rate * (1 - rate), 0) + pull * pull / 4) / (1 + pull)
    low = 0.0 if rate <= 0 else min(centre - half, rate)
    high = 1.0 if rate >= 1 else max(centre + half, rate)
    return low, high


def effective_size(weights: Iterable[float]) -> float:
    """Kish's number of equally weighted observations that tell as much as these do."""
    listed = list(weights)
    return math.fsum(listed) ** 2 / math.fsum(map(mul, listed, listed))


def mean(values: Sequence[float], weights: Sequence[float]) -> float:
    return math.fsum(map(mul, values, weights)) / math.fsum(weights)


def deviation(values: Sequence[float], weights: Sequence[float]) -> float | None:
    """The sample standard deviation; None for a single observation."""
    if len(values) < 2:
        return None
    centre, size = mean(values, weights), effective_size(weights)
    return math.sqrt(mean([(value - centre) ** 2 for value in values], weights) * size / (size - 1))


def quantiles(
    values: Sequence[float], weights: Sequence[float], shares: Sequence[float]
) -> list[float]:
    """Weighted quantiles. With equal weights they are the usual, linearly interpolated ones."""
    order = sorted(range(len(values)), key=values.__getitem__)
    masses = [weights[index] for index in order]
    centres = [end - mass / 2 for end, mass in zip(accumulate(masses), masses, strict=True)]

    def at(share: float) -> float:
        place = centres[0] + share * (centres[-1] - centres[0])
        above = bisect_right(centres, place)
        low = values[order[above - 1]]
        if above == len(order):
            return low
        step = (place - centres[above - 1]) / (centres[above] - centres[above - 1])
        return low + step * (values[order[above]] - low)

    return [at(share) for share in shares]
