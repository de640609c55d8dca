import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from msbench._numerics.resampling import (
    block_bootstrap_means,
    block_freedom,
    block_residuals,
    confidence_set_p,
    diebold_mariano_p,
    mean_difference,
    resampled_errors,
)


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


@pytest.mark.parametrize(("days", "length"), [(2, 1), (30, 9), (101, 21)])
def test_swings_give_the_variance_over_all_blocks_and_pass_over_gaps(days, length):
    series = np.random.default_rng(days).normal(size=days)
    blocks = [np.mean(np.roll(series, -first)[:length]) for first in range(days)]
    residuals = block_residuals(np.insert(series, [0, 1, days], np.nan))
    assert np.nansum(residuals**2) == pytest.approx(np.var(blocks) * length / (days - length))
    assert np.isnan(residuals).sum() == 3


def set_p(losses, freedom, n_resamples):
    residuals = np.column_stack([block_residuals(column) for column in losses.T])
    errors = resampled_errors(residuals, np.random.default_rng(0), n_resamples)
    return confidence_set_p(losses.mean(axis=0), errors, freedom)


@pytest.mark.parametrize("seed", [1002, 1003, 1004])
def test_the_confidence_set_matches_archs(seed):
    bootstrap = pytest.importorskip("arch.bootstrap")
    noise = lfilter([1], [1, -0.5], np.random.default_rng(seed).normal(size=(1728, 6)), axis=0)
    losses = noise * [1, 2, 1, 1, 0.5, 1] + [0, 0.02, 0.08, 0.12, 0.2, 0.5]
    theirs = bootstrap.MCS(losses, 0.1, reps=5000, block_size=144, bootstrap="circular", seed=1)
    theirs.compute()
    # arch has no allowance for few blocks: neither degrees of freedom nor Bessel's 12/11.
    means = losses.mean(axis=0)
    ours = set_p(means + (losses - means) * (11 / 12) ** 0.5, np.inf, 5000)
    assert ours == pytest.approx(theirs.pvalues.sort_index().to_numpy().ravel(), abs=0.03)


@pytest.mark.parametrize(
    ("methods", "trials"),
    [(5, 400), *(pytest.param(n, 2000, marks=pytest.mark.long) for n in (2, 5, 12))],
)
def test_the_confidence_set_holds_all_equals_at_its_level(methods, trials):
    rng = np.random.default_rng(1005)
    noise = (rng.standard_t(4, (1000, methods)) for _ in range(trials))
    studies = (lfilter([1], [1, -0.5], each, axis=0) for each in noise)
    lost = np.mean([(set_p(losses, block_freedom(1000), 1000) < 0.1).any() for losses in studies])
    print(f"{methods} methods: {lost:.1%}")
    assert lost == pytest.approx(0.1, abs=0.04)


def test_copies_of_the_best_stay_in_the_confidence_set_and_a_steady_loser_leaves():
    losses = np.random.default_rng(1006).normal(size=(500, 1)) + np.array([0, 0, 0.01])
    assert set_p(losses, block_freedom(500), 500).tolist() == pytest.approx([1, 1, 0])


def test_one_wild_day_drops_nobody_from_the_confidence_set():
    losses = np.random.default_rng(1007).normal(size=(2000, 2))
    losses += [0, 0.45] - losses.mean(axis=0)
    losses[900, 1] += 2000
    assert set_p(losses, block_freedom(2000), 2000).min() > 0.15
