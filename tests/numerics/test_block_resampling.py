import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from msbench._numerics.resampling import (
    block_bootstrap_means,
    block_freedom,
    block_residuals,
    confidence_set_p,
    diebold_mariano_p,
    mean_difference,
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


@pytest.mark.parametrize(("days", "horizon"), [(100, 1), (401, 1), (401, 60)])
def test_block_residuals_are_a_mirrored_bell_shaped_average_and_pass_over_gaps(days, horizon):
    series = np.random.default_rng(days).normal(size=days)
    width = days / (block_freedom(days, horizon) + 0.6) / np.sqrt(2 * np.pi)

    def smooth(values):
        return gaussian_filter1d(values - values.mean(axis=0), width, axis=0, truncate=9)

    # Scaled so that the squares of independent days sum to the variance of their mean.
    expected = smooth(series) / np.sqrt(days * (smooth(np.eye(days)) ** 2).sum())
    residuals = block_residuals(np.insert(series, [0, 1, days], np.nan), horizon)
    assert np.flatnonzero(np.isnan(residuals)).tolist() == [0, 2, days + 2]
    np.testing.assert_allclose(residuals[~np.isnan(residuals)], expected, atol=1e-9)


def test_too_few_days_give_no_test():
    gaps = np.random.default_rng(1000).normal(5, 1, 40)
    assert diebold_mariano_p(gaps, 20) < 0.05
    assert np.isnan([diebold_mariano_p(gaps, 21), diebold_mariano_p(gaps[:8])]).all()


def persistent(memory):
    return lambda rng, trials, days: lfilter(
        [1], [1, -memory], rng.standard_t(5, (trials, 200 + days))
    )[:, 200:]


def clustered(rng, trials, days):
    """Return the gaps in squared error of two equal forecasts, under lasting volatility."""
    volatility = np.exp(0.1 * persistent(0.98)(rng, trials, days))
    first, second = volatility * rng.normal(size=(2, trials, days))
    return first**2 - second**2


def overlapping(horizon, power):
    """Return the gaps between two equal forecasts' errors, each a sum of `horizon` days."""

    def draw(rng, trials, days):
        errors = lfilter(np.ones(horizon), 1, rng.normal(size=(2, trials, horizon + days)))
        return np.subtract(*errors[..., horizon:] ** power)

    return draw


HISTORIES = {
    "a year of independent days": (persistent(0), 250, 1),
    "a year, autocorrelation 0.6": (persistent(0.6), 250, 1),
    "a year, autocorrelation 0.9": (persistent(0.9), 250, 1),
    "a year of lasting volatility": (clustered, 250, 1),
    "1,000 days, autocorrelation 0.95": (persistent(0.95), 1000, 1),
    "208 origins at 22, squared errors": (overlapping(22, 2), 208, 22),
    "208 origins at 22, errors": (overlapping(22, 1), 208, 22),
    "1,000 origins at 63, errors": (overlapping(63, 1), 1000, 63),
}


@pytest.mark.parametrize("trials", [2000, pytest.param(20_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("history", HISTORIES)
def test_equal_forecasts_are_told_apart_at_about_the_stated_level(history, trials):
    draw, days, horizon = HISTORIES[history]
    gaps = draw(np.random.default_rng(2000), trials, days)
    alarms = np.mean([diebold_mariano_p(each, horizon) < 0.05 for each in gaps])
    print(f"{history}: {alarms:.1%}")
    assert 0.01 < alarms <= 0.07


def test_an_interval_excludes_zero_when_the_test_is_significant():
    gaps = persistent(0.6)(np.random.default_rng(2001), 200, 250) + 0.5
    excluded = [mean_difference(each, np.zeros(250)).low > 0 for each in gaps]
    assert excluded == [diebold_mariano_p(each) < 0.05 for each in gaps]
    assert 0.3 < np.mean(excluded) < 0.8


@pytest.mark.parametrize("seed", [1002, 1003, 1004])
def test_the_confidence_set_matches_archs(seed):
    bootstrap = pytest.importorskip("arch.bootstrap")
    noise = lfilter([1], [1, -0.5], np.random.default_rng(seed).normal(size=(1764, 6)), axis=0)
    losses = noise * [1, 2, 1, 1, 0.5, 1] + [0, 0.02, 0.08, 0.12, 0.2, 0.5]
    theirs = bootstrap.MCS(losses, 0.1, reps=5000, block_size=42, bootstrap="circular", seed=1)
    theirs.compute()
    # With arch's blocks, and like it with no allowance for their being few.
    means = losses.mean(axis=0)
    errors = block_bootstrap_means(losses, np.random.default_rng(0), 5000) - means
    spread = (errors[:, :, None] - errors[:, None]).std(axis=0) + np.eye(6)
    ours = confidence_set_p((means[:, None] - means) / spread, errors, np.inf)
    assert ours == pytest.approx(theirs.pvalues.sort_index().to_numpy().ravel(), abs=0.03)
