import numpy as np
import pytest
from scipy import optimize, stats

from msbench.risk import GJR


def simulate(days, rise=0.02, fall=0.14, memory=0.9, seed=0):
    variance, returns = 1.0, []
    for shock in np.random.default_rng(seed).standard_t(8, days) * np.sqrt(6 / 8):
        returns.append(shock * np.sqrt(variance))
        news = (fall if shock < 0 else rise) * returns[-1] ** 2
        variance = 1 - (rise + fall) / 2 - memory + news + memory * variance
    return 0.01 * np.array(returns)


def slow_variances(series, level, rise, fall, memory):
    variances = [level]
    for value in series:
        if np.isnan(value):
            news = (rise + fall) / 2 * variances[-1]
        else:
            news = (fall if value < 0 else rise) * value**2
        variances.append(level * (1 - (rise + fall) / 2 - memory) + news + memory * variances[-1])
    return np.array(variances)


@pytest.mark.parametrize("dof", [np.inf, 6])
def test_fit_reaches_the_likelihood_of_a_general_optimiser(dof):
    series = simulate(1500)
    series[100:130] = series[::50] = np.nan
    model = GJR.fit(series[:, None], dof)
    level = np.nanmean(series**2)

    def loss(rates):
        if min(rates) < 0 or (rates[0] + rates[1]) / 2 + rates[2] >= 1:
            return np.inf
        deviations = np.sqrt(slow_variances(series, level, *rates)[:-1])
        return -np.nansum(stats.t.logpdf(series, dof, scale=deviations * np.sqrt(1 - 2 / dof)))

    best = optimize.minimize(loss, [0.03, 0.1, 0.88], method="Nelder-Mead", tol=1e-3)
    assert model.level[0] == pytest.approx(level)
    assert loss(np.ravel(model[1:])) < best.fun + 0.05
    slow = slow_variances(series, *np.ravel(model))
    np.testing.assert_allclose(model.filter(series[:, None])[:, 0], slow)


def test_fit_recovers_parameters_in_any_unit():
    series = simulate(30_000)
    model = GJR.fit(np.column_stack([series, 1e6 * series]))
    np.testing.assert_allclose(np.array(model)[1:, 0], [0.02, 0.14, 0.9], atol=0.015)
    np.testing.assert_allclose(np.array(model)[1:, 0], np.array(model)[1:, 1], atol=1e-9)


def test_forecast_sums_the_path_through_a_gap():
    model = GJR.fit(simulate(500)[:, None])
    path = model.filter(np.full((20, 1), np.nan), start=5 * model.level)
    np.testing.assert_allclose(model.forecast(5 * model.level, 21), path.sum(axis=0))


def test_empty_columns_have_no_variance():
    returns = np.column_stack([np.zeros(50), np.full(50, np.nan)])
    assert not GJR.fit(returns).filter(returns).any()
