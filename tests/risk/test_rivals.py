"""The rivals against slow versions, and the published table."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from msbench.risk import CMIEWMA, DCC, EWMA, GJR, IEWMA, FactorModel, RiskMetrics2006, walk
from msbench.risk.dcc import shrink_nonlinearly
from tests.risk.markets import market


def correlation(matrix):
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


@pytest.mark.parametrize(("assets", "days"), [(1, 90), (4, 120), (4, 165), (12, 200)])
def test_cm_iewma_matches_a_general_optimiser(assets, days):
    returns, pairs = market(days, assets), [(5, 10), (10, 21), (21, 63), (63, 125), (125, 250)]

    def factors(stop):
        experts = [IEWMA(*pair).fit(returns[:stop]).covariance_ for pair in pairs]
        experts[0] += 0.05 * np.diag(experts[0].diagonal())
        return np.linalg.cholesky(np.linalg.inv(experts))

    recent = {t: factors(t) for t in range(days - 10, days)}

    def loss(weights):
        mixed = {t: np.tensordot(weights, experts, 1) for t, experts in recent.items()}
        return sum(
            np.sum((L.T @ returns[t]) ** 2) / 2 - np.log(L.diagonal()).sum()
            for t, L in mixed.items()
        )

    simplex = {"bounds": [(0, 1)] * 5, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    best = minimize(loss, np.full(5, 0.2), method="SLSQP", tol=1e-10, **simplex)
    model = CMIEWMA().fit(returns)
    weights = model.expert_weights_
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) < best.fun + 1e-5
    mixed = np.tensordot(weights, factors(days), 1)
    np.testing.assert_allclose(model.covariance_, np.linalg.inv(mixed @ mixed.T), rtol=1e-6)


def test_cm_iewma_slows_down_for_more_assets():
    returns, pairs = market(100, 16), [(10, 21), (21, 63), (63, 125), (125, 250), (250, 500)]
    np.testing.assert_array_equal(
        CMIEWMA().fit(returns).covariance_, CMIEWMA(pairs).fit(returns).covariance_
    )


def test_the_factor_model_keeps_the_leading_components():
    returns = market(300, 8)
    whole = IEWMA(63, 250).fit(returns).forecast(5)
    left, values, _ = np.linalg.svd(correlation(whole))
    expected = left[:, :2] * values[:2] @ left[:, :2].T
    np.fill_diagonal(expected, 1)
    found = FactorModel(2).fit(returns).forecast(5)
    np.testing.assert_allclose(correlation(found), expected)
    np.testing.assert_allclose(found.diagonal(), whole.diagonal())
    np.testing.assert_allclose(FactorModel(20).fit(returns).forecast(5), whole)


def test_riskmetrics_2006_feeds_its_averages_their_own_forecast():
    returns, times = market(300, 3), 4 * 2 ** (np.arange(14) / 2)
    averages = np.array([EWMA(time * np.log(2)).fit(returns).covariance_ for time in times])
    weights, decays, total = 1 - np.log(times) / np.log(1560), np.exp(-1 / times)[:, None, None], 0
    for _ in range(21):
        daily = np.average(averages, axis=0, weights=weights)
        averages, total = decays * averages + (1 - decays) * daily, total + daily
    expected = 0.8 * total + 0.2 * np.diag(total.diagonal())
    np.testing.assert_allclose(RiskMetrics2006(shrinkage=0.2).fit(returns).forecast(21), expected)


def test_shrinkage_follows_its_formula():
    sample = np.cov(market(60, 20).T)
    values, vectors = np.linalg.eigh(sample)
    x, c = 1 / values, 20 / 60
    h, shrunk = (c**2 / 20) ** 0.35, []
    for own in x:
        a = np.mean(x * (x - own) / ((x - own) ** 2 + h**2 * x**2))
        b = np.mean(h * x**2 / ((x - own) ** 2 + h**2 * x**2))
        shrunk.append(1 / (own * ((1 - c) ** 2 + 2 * c * (1 - c) * a + c**2 * (a**2 + b**2))))
    expected = vectors @ np.diag(shrunk) @ vectors.T * values.sum() / sum(shrunk)
    np.testing.assert_allclose(shrink_nonlinearly(sample, 60), expected)


@pytest.mark.parametrize("days", [50, 200])
def test_shrinkage_finds_a_flat_spectrum(days):
    noise = np.random.default_rng(0).normal(size=(days, 100))
    sample = noise.T @ noise / days
    error = np.sum((shrink_nonlinearly(sample, days) - np.eye(100)) ** 2)
    assert error < 0.05 * np.sum((sample - np.eye(100)) ** 2)


def test_dcc_matches_a_slow_version():
    rng = np.random.default_rng(0)
    returns = market(450, 3)
    returns[:, 1] += np.sin(np.arange(450) / 30) * returns[:, 0] + rng.normal(0, 1e-3, 450)
    model = DCC(window=300, refit=100).fit(returns)
    margins = GJR.fit(returns[100:400])
    variances = margins.filter(returns[100:])
    scaled = returns[100:] / np.sqrt(variances[:-1])
    unit = scaled[:300] / np.sqrt(np.mean(scaled[:300] ** 2, axis=0))
    sample = unit.T @ unit / 300

    def path(rows, target, a, b):
        products = [target]
        for row in rows:
            products.append((1 - a - b) * target + a * np.outer(row, row) + b * products[-1])
        return np.array([correlation(matrix) for matrix in products])

    target = correlation(shrink_nonlinearly(sample, 300))

    def loss(rates):
        if sum(rates) > 0.999:
            return np.inf
        matrices = path(unit, target, *rates)[:-1]
        distances = np.einsum("ti,tij,tj", unit, np.linalg.inv(matrices), unit)
        return distances + np.linalg.slogdet(matrices).logabsdet.sum()

    best = minimize(loss, [0.05, 0.9], method="Nelder-Mead", bounds=[(0, 0.3), (0, 1)], tol=0.01)
    assert loss(model.rates_) < best.fun + 0.5 < loss([0.01, 0.98])
    expected = path(scaled, target, *model.rates_)[-1] * np.sqrt(np.outer(*[variances[-1]] * 2))
    np.testing.assert_allclose(model.covariance_, expected)
    long_run = target * np.sqrt(np.outer(margins.level, margins.level))
    np.testing.assert_allclose(model.forecast(10**7) / 10**7, long_run, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "published"), [(EWMA(63), 0.561), (IEWMA(21, 63), 0.434), (CMIEWMA(), 0.379)], ids=str
)
def test_published_regrets_on_the_five_factors(shared, model, published):
    """Johansson et al. (2023): a prescient forecast's log-likelihood less the method's."""
    path = shared / "data/panels/factors_returns.csv.gz"
    returns = pd.read_csv(path, index_col=0, parse_dates=True).drop(columns="RF")
    quarters = returns.index.to_period("Q")
    prescient = {
        q: rows.cov() + np.outer(*[rows.mean()] * 2) for q, rows in returns.groupby(quarters)
    }
    first = returns.index.get_loc("1965-06-28") + 1
    matrices = np.array([matrix.to_numpy() for matrix in prescient.values()])
    matrices, rows = matrices[quarters.factorize()[0][first - 1 : -1]], returns.to_numpy()[first:]
    distances = np.einsum("ti,tij,tj->t", rows, np.linalg.inv(matrices), rows)
    ideal = -(5 * np.log(2 * np.pi) + np.linalg.slogdet(matrices).logabsdet + distances) / 2
    regrets = pd.Series(ideal - 5 * walk(model, returns, first).log_likelihood)
    regret = regrets.groupby(quarters[first:]).mean().mean()
    assert regret == pytest.approx(published, abs=0.001)
