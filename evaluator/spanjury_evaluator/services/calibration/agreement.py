"""How far verdicts agree with people's labels, with 95% intervals.

The positive class is a failure, since finding failures is what a judge is for. A row with no
verdict stays in: it is never right, and it catches nothing.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from spanjury_evaluator.domain.record import Record
from spanjury_evaluator.domain.statistics import wilson

RESAMPLES = 2000

Counts = NDArray[np.float64]  # the last axis is the kinds of row

# Kinds of row: what people said (fail, pass) by what the judge said (fail, pass, nothing).
CAUGHT, MISSED, FAIL_UNSCORED, FALSE_ALARM, CLEARED, PASS_UNSCORED = range(6)


class Estimate(Record):
    value: float | None = None  # None: 0/0
    low: float | None = None
    high: float | None = None


class Agreement(Record):
    accuracy: Estimate
    precision: Estimate  # of the rows that it failed, the share that people failed
    recall: Estimate  # of the rows that people failed, the share that it failed
    kappa: Estimate
    caught: int
    missed: int
    false_alarms: int
    cleared: int
    unscored: int


def agreement(
    labels: Sequence[bool], verdicts: Sequence[bool | None], groups: Sequence[str]
) -> Agreement:
    pairs = zip(labels, verdicts, strict=True)
    kinds = [3 * label + (2 if verdict is None else verdict) for label, verdict in pairs]
    total, resampled = _resample(kinds, groups, 6)

    def ratio(part: list[int], whole: list[int]) -> Estimate:
        found = _estimate(lambda c: _sum(c, part) / _sum(c, whole), total, resampled)
        if found.value is None:
            return found
        # Resampling sees no doubt in 10 of 10, so the interval is never narrower than Wilson's.
        low, high = wilson(found.value, float(_sum(total, whole)))
        low = low if found.low is None else min(low, found.low)
        return Estimate(value=found.value, low=low, high=max(high, found.high or 0))

    return Agreement(
        accuracy=ratio([CAUGHT, CLEARED], list(range(6))),
        precision=ratio([CAUGHT], [CAUGHT, FALSE_ALARM]),
        recall=ratio([CAUGHT], [CAUGHT, MISSED, FAIL_UNSCORED]),
        kappa=_estimate(_kappa, total, resampled),
        caught=kinds.count(CAUGHT),
        missed=kinds.count(MISSED),
        false_alarms=kinds.count(FALSE_ALARM),
        cleared=kinds.count(CLEARED),
        unscored=kinds.count(FAIL_UNSCORED) + kinds.count(PASS_UNSCORED),
    )


def share(holds: Sequence[bool], groups: Sequence[str]) -> Estimate:
    return agreement([True] * len(holds), holds, groups).accuracy


def lead(first: Sequence[bool], second: Sequence[bool], groups: Sequence[str]) -> Estimate:
    """How much more often the first is right than the second, on the same rows."""
    kinds = [1 + one - other for one, other in zip(first, second, strict=True)]
    return _estimate(lambda c: (c[..., 2] - c[..., 0]) / c.sum(-1), *_resample(kinds, groups, 3))


def _kappa(counts: Counts) -> Counts:
    rows = _sum(counts, list(range(6)))
    fails = _sum(counts, [CAUGHT, MISSED, FAIL_UNSCORED]) * _sum(counts, [CAUGHT, FALSE_ALARM])
    passes = _sum(counts, [FALSE_ALARM, CLEARED, PASS_UNSCORED]) * _sum(counts, [MISSED, CLEARED])
    return (_sum(counts, [CAUGHT, CLEARED]) * rows - fails - passes) / (rows**2 - fails - passes)


def _sum(counts: Counts, kinds: list[int]) -> Counts:
    return np.asarray(counts[..., kinds].sum(-1))


def _resample(kinds: Sequence[int], groups: Sequence[str], width: int) -> tuple[Counts, Counts]:
    """The count of each kind, in the rows and in each redrawing of whole groups."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    by_group = np.zeros((len(numbers), width))
    np.add.at(by_group, ([numbers[group] for group in groups], list(kinds)), 1)
    # Groups with the same counts are interchangeable, so the work does not grow with the rows.
    distinct, times = np.unique(by_group, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(numbers), times / len(numbers), RESAMPLES)
    return by_group.sum(0), draws @ distinct


def _estimate(statistic: Callable[[Counts], Counts], total: Counts, resampled: Counts) -> Estimate:
    with np.errstate(invalid="ignore", divide="ignore"):
        value, spread = float(statistic(total)), statistic(resampled)
    if np.isnan(value):
        return Estimate()
    low, high = map(float, np.nanquantile(spread, [0.025, 0.975]))
    return Estimate(value=value, low=low, high=high) if low < high else Estimate(value=value)
