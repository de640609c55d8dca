import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from msbench._numerics.resampling import block_bootstrap_means, diebold_mariano_p, mean_difference


@pytest.mark.parametrize("days", [1, 2, 30, 101])
def test_block_means_match_resamples_built_day_by_day(days):
    series = np.random.default_rng(days).normal(size=(days, 3))
    length = round(days**0.5)
    firsts = np.random.default_rng(0).integers(days, size=(20, round(days / length)))
    expected = [
        np.mean([series[(first + k) % days] for first in row for k in range(length)], axis=0)
        for row in firsts
    ]
    np.testing.assert_allclose(
        block_bootstrap_means(series, np.random.default_rng(0), 20), expected
    )


def test_intervals_cover_the_truth_when_days_depend_on_each_other():
    rng = np.random.default_rng(1000)
    series = lfilter([1], [1, -0.7], rng.normal(size=(150, 900)))
    intervals = [mean_difference(values, np.zeros(900), rng) for values in series]
    # Resampling single days would cover about 59%.
    assert 0.87 < np.mean([low < 0 < high for _, low, high in intervals]) < 0.99


@pytest.mark.parametrize(("horizon", "lags"), [(1, 3), (5, 8)])
def test_diebold_mariano_matches_a_sum_over_all_pairs_of_days(horizon, lags):
    gaps = np.random.default_rng(1001).normal(0.2, 1, 50)
    centred = gaps - gaps.mean()
    variance = sum(
        max(1 - abs(s - t) / (lags + 1), 0) * centred[s] * centred[t]
        for s in range(50)
        for t in range(50)
    )
    expected = 2 * stats.t.sf(abs(gaps.sum()) / variance**0.5, 49)
    assert diebold_mariano_p(gaps, horizon) == pytest.approx(expected)
