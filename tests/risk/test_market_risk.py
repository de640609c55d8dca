import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from bench.risk_panels import PANELS, panel
from msbench.risk import EWMA, MarketRisk, walk
from msbench.risk.market_risk import _experts, _log_linear, _mixture
from tests.risk.markets import market, with_gaps


def edited(index, value, returns=None):
    returns = market(200) if returns is None else returns
    returns[index] = value
    return returns


HARD = {
    "one asset": market(200, 1),
    "more assets than days": market(30, 120),
    "gaps": with_gaps(market(200)),
    "mostly gaps": edited(np.random.default_rng(0).random((200, 5)) < 0.8, np.nan),
    "only gaps": np.full((50, 3), np.nan),
    "only zeros": np.zeros((50, 3)),
    "only constants": np.full((200, 3), 1e-4),
    "only copies": np.tile(market(600, 1), 4),
    "opposites": market(600, 1) * [1, -1],
    "a sum of others": edited(np.s_[:, 0], market(200)[:, 1:].sum(axis=1)),
    "a zero column": edited(np.s_[:, 0], 0),
    "a closed market": edited(np.s_[80:150], 0),
    "a wild tick": edited((100, 0), 1e6),
    "a wild first row": edited(0, 1e3),
    "a tiny first row": edited(0, 1e-17),
    "mixed units": market(200) * np.logspace(-4, 4, 5),
}


@pytest.mark.parametrize("name", HARD)
def test_every_forecast_is_positive_definite(name):
    returns = HARD[name]
    for block in MarketRisk().fit(returns[:1]).forecasts(returns[1:], [1, 21, 10**6]):
        assert np.isfinite(block).all()
        np.testing.assert_array_equal(block, block.mT)
        np.linalg.cholesky(block)


@pytest.mark.parametrize("name", ["one asset", "only copies", "opposites", "mixed units"])
def test_hard_panels_keep_their_variances(name):
    returns = HARD[name]
    weights = np.eye(returns.shape[1])[-1]
    variances = MarketRisk().fit(returns[:50]).portfolio_variances(returns[50:], weights)
    assert np.mean(returns[50:, -1] ** 2 / variances[:, 0]) == pytest.approx(1, abs=0.3)


def test_a_perfect_hedge_has_little_risk():
    covariance = MarketRisk().fit(HARD["opposites"]).covariance_
    assert covariance.sum() < 0.02 * covariance.trace()


def test_it_finds_a_known_covariance():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(8, 3))
    truth = 1e-4 * (loadings @ loadings.T + np.eye(8))
    model = MarketRisk().fit(rng.multivariate_normal(np.zeros(8), truth, 3000))
    for horizon in (1, 1000):
        ratios = np.linalg.eigvals(np.linalg.solve(truth, model.forecast(horizon) / horizon)).real
        assert np.log(ratios).std() < 0.2
        assert ratios.mean() == pytest.approx(1, abs=0.1)


def test_a_storm_is_seen_at_once_and_expected_to_pass():
    returns = np.random.default_rng(0).normal(0, 0.01, (1003, 20))
    returns[1000:] *= 4
    model = MarketRisk().fit(returns)
    day, month, years = (model.forecast(h).diagonal().mean() / h / 1e-4 for h in (1, 21, 1000))
    assert day > 2
    assert day > month > years
    assert years - 1 < (day - 1) / 10


@pytest.mark.parametrize("padding", [np.nan, 0])
def test_a_late_listing_soon_has_its_risk_and_correlations(padding):
    returns = market(900, 10)
    whole = MarketRisk().fit(returns).covariance_
    late = MarketRisk().fit(edited(np.s_[:840, 0], padding, returns.copy())).covariance_
    assert late[0, 0] == pytest.approx(whole[0, 0], rel=0.4)
    assert late[0, 1:].mean() == pytest.approx(whole[0, 1:].mean(), rel=0.3)
    np.testing.assert_allclose(late[1:, 1:], whole[1:, 1:], rtol=0.2)


def test_an_unseen_asset_is_typical_and_an_idle_one_riskless():
    returns = np.column_stack([market(), np.full((300, 2), [np.nan, 0])])
    variances = MarketRisk().fit(returns).covariance_.diagonal()
    assert variances[5] == pytest.approx(variances[:5].mean(), rel=0.3)
    assert 0 < variances[6] < 1e-10 * variances[5]


def test_a_bad_tick_leaves_other_assets_alone():
    clean = MarketRisk().fit(market(600, 10)).covariance_
    spoilt = MarketRisk().fit(edited((550, 0), 99, market(600, 10))).covariance_
    np.testing.assert_allclose(spoilt.diagonal()[1:], clean.diagonal()[1:], rtol=0.3)


def test_a_suspended_asset_keeps_its_risk():
    before = MarketRisk().fit(market(300)).covariance_[0, 0]
    after = MarketRisk().fit(edited(np.s_[200:, 0], 0, market(300))).covariance_[0, 0]
    assert after > 0.3 * before


def test_the_order_of_assets_does_not_matter():
    returns = with_gaps(market())
    flipped = MarketRisk().fit(returns[:, ::-1]).forecast(5)
    np.testing.assert_allclose(flipped[::-1, ::-1], MarketRisk().fit(returns).forecast(5))


@pytest.mark.parametrize("assets", [1, 5, 40])
def test_it_beats_exponential_averages(assets):
    returns = market(1200, assets, seed=3)
    best = max(walk(EWMA(h), returns).log_likelihood.mean() for h in (10, 21, 63, 250))
    assert walk(MarketRisk(), returns).log_likelihood.mean() > best


def slow_experts(state, parts):
    n = len(parts.levels)
    to_assets = np.column_stack([np.eye(n), parts.levels * parts.direction])
    for k, triangle in enumerate([*state.triangles, None]):
        products = np.eye(n + 1)
        if triangle is not None:
            products[np.tril_indices(n + 1)] = triangle
            products = np.tril(products) + np.tril(products, -1).T
        factor = 0 if k in (_experts.SCALED, _experts.PLAIN) else np.sqrt(parts.factor_variance)
        scale = np.append(parts.deviations[k], factor) / np.sqrt(products.diagonal())
        covariance = to_assets @ (products * np.outer(scale, scale)) @ to_assets.T
        yield covariance + 1e-4 * np.diag(covariance.diagonal())


def test_the_forecast_is_the_corrected_mixture():
    model = MarketRisk().fit(with_gaps(market(400, 6)))
    state, forecast = model._state.models.mixture, np.empty((1, 6, 6))
    state.tilt[0] = 3
    parts = _mixture._parts(state)
    mixture = np.tensordot([*model.expert_weights_.values()], [*slow_experts(state, parts)], 1)
    exposures, rest = mixture @ parts.market, state.rest.variances[0]
    explained = np.outer(exposures, exposures) / (parts.market @ exposures)
    tilt = (3 - rest) * np.outer(state.tilt_loadings, state.tilt_loadings)
    expected = explained + rest * (mixture - explained) + tilt
    _mixture.advance(state, np.empty((0, 6)), forecast, 0)
    np.testing.assert_allclose(forecast[0], expected)


def test_the_weights_follow_the_gradient_of_the_likelihood():
    returns, assets = market(201, 6), np.array([0, 1, 3, 5])
    state = MarketRisk().fit(returns[:200])._state.models.mixture
    parts, row = _mixture._parts(state), returns[200, assets]
    experts = np.array([*slow_experts(state, parts)])[:, assets][:, :, assets]

    def mixture(logs):
        return np.tensordot(np.exp(logs) / np.exp(logs).sum(), experts, 1)

    def likelihood(logs):
        distance = row @ np.linalg.solve(mixture(logs), row)
        return -(np.linalg.slogdet(mixture(logs)).logabsdet + 24 * np.log(20 + distance)) / 2

    start = _experts.PRIOR_LOG_WEIGHTS
    logs, information, root = start.copy(), np.zeros((6, 6)), np.linalg.cholesky(mixture(start))
    _experts.step_weights(logs, information, state.triangles, parts, assets, row, root, 200.0, 1)
    curvature = information + np.tril(information, -1).T + 5 * np.eye(6)
    np.testing.assert_allclose(
        curvature @ (logs - start), approx_fprime(start, likelihood), atol=1e-5
    )


def test_log_linear_volatility_matches_a_slow_version():
    returns, prior = market(80, 3), np.linspace(0.3, -0.1, 14)
    frame = pd.DataFrame(returns)
    level, *sizes = (frame.abs().ewm(halflife=h).mean() for h in (500, 1, 4, 16, 70))
    own = [np.log(0.9 * size / level + 0.1) for size in sizes]
    for h in (3, 15):
        signed = frame.ewm(halflife=h)
        own.append(
            np.sqrt(signed.sum() / signed.mean()) * signed.mean() / (2 * sizes[2] + level / 5)
        )
    tails = np.log((frame**2).ewm(halflife=500).mean() / level**2 / 1.9)
    common = [np.tile(feature.mean(axis=1), (3, 1)).T for feature in own]
    features, base = (
        np.dstack([*own, *common, tails, np.ones((80, 3))]),
        1.9 * level.to_numpy() ** 2,
    )

    model, decay, own_prior = (
        _log_linear.start_model(3, prior, 20),
        0.5**0.001,
        _log_linear._OWN_PRIOR,
    )
    shared, information, slope, large, variances = prior.copy(), 0, 0, 0, None
    deviations, own_information = np.zeros((2, 3, 14))
    for t, row in enumerate(returns):
        if t > 10:
            x, errors = features[t - 1], np.minimum(row**2 / variances, 50)[:, None] - 1
            excess = errors.clip(0)
            slope, large = slope + (errors * x).mean(axis=0), large + x.T @ (excess * x) / 3
            if t % 4 == 2:
                information = decay**4 * information + 4 * x.T @ x / 3
                slope -= (1 - decay**4) * 20 * (shared - prior)
                shared += np.linalg.solve(information + large + 20 * np.eye(14), slope)
                slope = large = 0
            own_information = decay * own_information + x**2
            damping = excess * (x**2).sum(axis=1, keepdims=True)
            pull = errors * x - (1 - decay) * own_prior * deviations
            deviations += pull / (own_information + own_prior + damping)
        variances = base[t] * np.exp((features[t] * (shared + deviations)).sum(axis=1))
        _log_linear.learn(model, row)
        np.testing.assert_allclose(model.variances, variances)


def test_it_serves_skfolio_optimisers():
    optimization = pytest.importorskip("skfolio.optimization")
    from skfolio.prior import EmpiricalPrior

    returns = pd.DataFrame(market(), columns=list("abcde"))
    prior = EmpiricalPrior(covariance_estimator=MarketRisk())
    optimiser = optimization.MeanRisk(prior_estimator=prior, min_weights=None).fit(returns)
    least = np.linalg.solve(MarketRisk().fit(returns).covariance_, np.ones(5))
    np.testing.assert_allclose(optimiser.weights_, least / least.sum(), atol=1e-3)
    assert optimization.RiskBudgeting(prior_estimator=prior).fit(returns).weights_.min() > 0


@pytest.mark.parametrize("day", ["2008-10-10", "2020-03-13"])
def test_crises_are_seen(shared, day):
    stocks = pd.read_csv(shared / "data/panels/us315_percent.csv.gz", index_col=0) / 100
    past = stocks.sample(100, axis=1, random_state=0).loc[:day].iloc[-2000:]
    assert np.sqrt(MarketRisk().fit(past).forecast(21).mean() * 12) > 0.5


@pytest.mark.long
def test_targets_on_the_eight_panels(shared):
    """skfolio at its best half-lives gains 0.0572 on average on these panels."""
    rows = []
    for returns in map(panel, PANELS):
        ours = walk(MarketRisk(), returns)
        plain = (walk(EWMA(h), returns) for h in (21, 63, 125, 250, 500, 1000))
        best = max(plain, key=lambda scores: scores.log_likelihood.mean())
        squares = ours.minimum_variance_return**2
        rows.append(
            [
                ours.log_likelihood.mean() - best.log_likelihood.mean(),
                np.sqrt(squares.mean() / np.mean(best.minimum_variance_return**2)),
                np.sqrt(np.mean(squares / ours.minimum_variance_forecast)),
            ]
        )
    gain, volatility, bias = np.mean(rows, axis=0)
    assert gain > 1.35 * 0.0572
    assert volatility < 0.95
    assert 0.9 < bias < 1.15
