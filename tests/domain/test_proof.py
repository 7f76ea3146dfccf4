from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanjury_evaluator.domain.proof import Trials, chance_it_helps, last_result

trials = st.integers(0, 8).flatmap(
    lambda count: st.builds(Trials, passed=st.integers(0, count), trials=st.just(count))
)


@given(trials, trials)
def test_the_chance_is_that_of_one_beta_draw_exceeding_another(control, corrected):
    draw = Random(0).betavariate
    wins = sum(
        draw(corrected.passed + 1, corrected.failed + 1)
        > draw(control.passed + 1, control.failed + 1)
        for _ in range(1000)
    )
    assert chance_it_helps(control, corrected) == pytest.approx(wins / 1000, abs=0.06)


@pytest.mark.parametrize(
    ("corrected", "control", "result"),
    [
        ((3, 3), (0, 2), "confirmed"),
        ((5, 6), (1, 6), "confirmed"),
        ((1, 1), (0, 1), "inconclusive"),
        ((3, 3), (0, 0), "inconclusive"),
        ((3, 6), (0, 6), "inconclusive"),
        ((3, 3), (1, 3), "flaky"),
        ((0, 2), (2, 2), "flaky"),
        ((0, 2), (0, 1), "refuted"),
    ],
)
def test_results(corrected, control, result):
    arms = (Trials(passed=passed, trials=count) for passed, count in (control, corrected))
    assert last_result(*arms) == result
