import numpy as np
import pytest
from scipy.optimize import minimize

from msbench.errors import InputError
from msbench.portfolio.weights import (
    long_only,
    mean_variance,
    minimum_variance,
    shrunk_moments,
    state_moments,
)


def problem(assets, seed):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(3 * assets, assets)) + rng.normal(size=(3 * assets, 1))
    return rng.normal(size=assets), np.cov(draws.T)


def generic_solver(mean, covariance, target=None, lowest=None):
    constraints = [{"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}]
    if target is not None:
        constraints.append(
            {"type": "eq", "fun": lambda w: w @ mean - target, "jac": lambda _: mean}
        )
    result = minimize(
        lambda w: w @ covariance @ w,
        np.full(len(mean), 1 / len(mean)),
        jac=lambda w: 2 * covariance @ w,
        method="SLSQP",
        bounds=[(lowest, None)] * len(mean),
        constraints=constraints,
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert result.success
    return result.x


@pytest.mark.parametrize("assets", [2, 5, 25])
@pytest.mark.parametrize("seed", [1000, 1001, 1002])
def test_weights_agree_with_a_generic_solver(assets, seed):
    mean, covariance = problem(assets, seed)
    target = np.quantile(mean, 0.7)
    daily = (1e-4 * mean, 1e-4 * covariance, 1e-4 * target)
    expected = generic_solver(mean, covariance, target)
    assert mean_variance(*daily) == pytest.approx(expected, abs=1e-6)
    expected = generic_solver(mean, covariance, target, lowest=0)
    assert long_only(*daily) == pytest.approx(expected, abs=1e-6)
    assert minimum_variance(daily[1]) == pytest.approx(generic_solver(mean, covariance), abs=1e-6)


def test_mean_variance_is_the_textbook_formula():
    mean, covariance = problem(6, 1003)
    inverse, ones, target = np.linalg.inv(covariance), np.ones(6), 0.4
    a, b, c = ones @ inverse @ mean, mean @ inverse @ mean, ones @ inverse @ ones
    expected = inverse @ ((b - a * target) * ones + (c * target - a) * mean) / (b * c - a * a)
    assert mean_variance(mean, covariance, target) == pytest.approx(expected)


def test_equal_means_and_a_single_asset_ignore_the_target():
    _, covariance = problem(4, 1004)
    assert mean_variance(np.ones(4), covariance, 9) == pytest.approx(minimum_variance(covariance))
    expected = generic_solver(np.ones(4), covariance, lowest=0)
    assert long_only(np.ones(4), covariance, 9) == pytest.approx(expected, abs=1e-6)
    assert mean_variance([0.1], [[2.0]], 9) == long_only([0.1], [[2.0]], 9) == [1.0]


def test_a_singular_covariance_is_refused():
    with pytest.raises(InputError, match="positive definite"):
        minimum_variance(np.ones((3, 3)))


def test_shrinking_beats_the_sample_estimates():
    rng = np.random.default_rng(1005)
    beta, mean = rng.normal(1, 0.3, 80), rng.normal(0.03, 0.02, 80)
    returns = mean + rng.normal(size=(100, 1)) * beta + rng.normal(size=(100, 80))
    truth = np.outer(beta, beta) + np.eye(80)
    shrunk = shrunk_moments(returns)
    ours, plain = minimum_variance(shrunk.covariance), minimum_variance(np.cov(returns.T))
    assert ours @ truth @ ours < 0.5 * plain @ truth @ plain
    assert np.std(shrunk.mean - mean) < 0.8 * np.std(returns.mean(axis=0) - mean)
    assert shrunk.mean.mean() == pytest.approx(returns.mean())


def test_twins_few_days_and_halted_assets_give_moderate_weights():
    returns = np.random.default_rng(1006).normal(size=(40, 100))
    returns[:, 1] = returns[:, 0]
    returns[:10, 2] = 0
    pooled = shrunk_moments(returns)
    for days in (0, 1, 3, 10):
        weights = minimum_variance(state_moments(returns[:days], pooled).covariance)
        assert np.abs(weights).max() < 0.1
