import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from spanjury_evaluator.analysis import significance


@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(0, 9))
def test_passes_and_failures_get_mcnemars_mid_p(ups, downs, level):
    flips = ups + downs
    expected = stats.binom.sf(ups, flips, 0.5) + stats.binom.pmf(ups, flips, 0.5) / 2
    found = significance.sign_flip_p([1] * ups + [-1] * downs + [0] * level)
    assert found == approx(expected, rel=1e-6, abs=1e-300)


@given(st.lists(st.sampled_from([-1, -2 / 3, -1 / 3, 1 / 3, 2 / 3, 1, 2]), min_size=2, max_size=9))
def test_folded_repeats_get_the_exact_permutation_test(differences):
    test = stats.permutation_test((differences,), np.sum, permutation_type="samples")
    gaps = test.null_distribution - test.statistic
    expected = np.mean(gaps > 1e-9) + np.mean(abs(gaps) <= 1e-9) / 2
    assert significance.sign_flip_p(differences) == approx(expected)


def test_many_uneven_differences_come_close_to_the_permutation_test():
    differences = np.random.default_rng(1).choice([-1, -0.5, 0.5, 1], 60, p=[0.2, 0.2, 0.3, 0.3])
    test = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", alternative="greater", rng=1
    )
    assert significance.sign_flip_p(differences.tolist()) == approx(test.pvalue, abs=0.02)


@given(st.lists(st.integers(-500, 500), min_size=2, max_size=60), st.floats(0, 100))
def test_the_t_test_and_its_interval_agree_with_scipy(differences, margin):
    assume(len(set(differences)) > 1)
    sizes = [1] * len(differences)
    beyond = stats.ttest_1samp(differences, margin, alternative="greater")
    assert significance.t_test_p(differences, sizes, margin) == approx(beyond.pvalue, abs=1e-9)
    interval = stats.ttest_1samp(differences, 0).confidence_interval()
    assert significance.t_interval(differences, sizes) == approx(tuple(interval), abs=1e-5)


def test_a_large_sample_stays_close_to_scipy():
    differences = np.random.default_rng(2).normal(0.03, 1, 5000)
    expected = stats.ttest_1samp(differences, 0, alternative="greater").pvalue
    assert significance.t_test_p(differences.tolist(), [1] * 5000) == approx(expected, abs=1e-3)


@given(st.integers(0, 50), st.integers(0, 50), st.integers(1, 50))
def test_the_share_interval_is_bonett_and_prices(ups, downs, level):
    size = ups + downs + level + 2
    up, down = (ups + 1) / size, (downs + 1) / size
    half = stats.norm.ppf(0.975) * np.sqrt((up + down - (up - down) ** 2) / size)
    found = significance.share_interval([1] * ups + [-1] * downs + [0] * level, [1] * (size - 2))
    assert found == approx((max(up - down - half, -1), min(up - down + half, 1)))


@given(st.integers(0, 9), st.integers(0, 70), st.integers(0, 9), st.integers(0, 9))
def test_few_passes_follow_the_beta_binomial(passes, plays, passed, failed):
    expected = stats.betabinom.cdf(passes, plays, passed + 0.5, failed + 0.5)
    assert significance.few_passes_p(passes, plays, passed, failed) == approx(expected)


def test_holm_stops_at_the_first_finding_that_fails():
    assert significance.holm({"a": 0.01, "b": 0.02, "c": 0.06}, 0.05) == {"a", "b"}
    assert significance.holm({"a": 0.02, "b": 0.02, "c": 0.02}, 0.05) == set()
