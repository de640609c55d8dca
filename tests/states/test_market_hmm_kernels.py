"""MarketHMM's parts against slow, obvious versions."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, stats

from msbench._numerics.chains import forward, forward_backward
from msbench._numerics.student_t import squared_distances
from msbench.data import markets
from msbench.data.market_model import MarkovChain
from msbench.risk.factor_garch import FactorGarch
from msbench.risk.volatility import GJR
from msbench.states._drift import GRID
from msbench.states.market_hmm import _kernels as kernels
from msbench.states.market_hmm._correlation import Covariance, OwnFactors
from msbench.states.market_hmm._em import em_step
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._line import along_line
from msbench.states.market_hmm._means import Means, _Space, shrink
from msbench.states.market_hmm._panel import Panel, find_factors, spike_evidence, spike_strengths
from msbench.states.market_hmm._volatility import Volatility


@pytest.mark.parametrize("n_states", [1, 2, 3])
def test_forward_backward_matches_a_sum_over_all_paths(n_states):
    rng, n_days = np.random.default_rng(n_states), 6
    density = rng.random((n_days, n_states))
    start, *transition = rng.dirichlet(np.ones(n_states), n_states + 1)
    transition = np.array(transition)
    marginals, moves = np.zeros((n_days, n_states)), np.zeros((n_states, n_states))
    for path in product(range(n_states), repeat=n_days):
        chance = start[path[0]] * np.prod([transition[move] for move in pairwise(path)])
        chance *= density[range(n_days), path].prod()
        marginals[range(n_days), path] += chance
        for move in pairwise(path):
            moves[move] += chance
    total = marginals[0].sum()

    filtered, predictive = forward(density, transition, start)
    smoothed, counts, log_likelihood = forward_backward(density.T, transition, start)
    np.testing.assert_allclose(smoothed.T, marginals / total)
    np.testing.assert_allclose(counts, moves / total)
    np.testing.assert_allclose(filtered[-1], marginals[-1] / total)
    assert [log_likelihood, np.log(predictive).sum()] == pytest.approx([np.log(total)] * 2)


@pytest.mark.parametrize("scale", [1e-40, 1.0, 1e40])
def test_forward_backward_stays_in_range_over_a_long_history(scale):
    rng = np.random.default_rng(0)
    logs = -200 * rng.random((3000, 3)) ** 4 + np.log(scale)
    chain = MarkovChain.sticky(3, 1 - 1e-6)
    smoothed, counts, total = forward_backward(np.exp(logs.T), chain.transition, chain.start)
    np.testing.assert_allclose(smoothed.T, chain.posterior(logs), atol=1e-8)
    np.testing.assert_allclose(counts.sum(axis=1), smoothed[:, :-1].sum(axis=1))
    predictive = forward(np.exp(logs), chain.transition, chain.start)[1]
    assert total == pytest.approx(np.log(predictive).sum())


def test_densities_match_scipy():
    rng = np.random.default_rng(0)
    days, means = rng.normal(size=(9, 5)), rng.normal(size=(2, 5))
    diagonal, axes, gains = 1 + rng.random((2, 5)), rng.normal(size=(2, 3, 5)), rng.random((2, 3))
    shapes = [np.linalg.inv(np.diag(diagonal[k]) + axes[k].T * gains[k] @ axes[k]) for k in (0, 1)]
    expected = np.column_stack(
        [stats.multivariate_t(means[k], shapes[k], df=4).logpdf(days) for k in (0, 1)]
    )
    expected += 2.5 * np.log(np.pi)

    squared = squared_distances(days, means, diagonal, axes, gains)
    log_dets = np.linalg.slogdet(shapes)[1]
    *_, gaps, relative, level = kernels.densities(squared.T, log_dets, 5, 4.0)
    np.testing.assert_allclose(gaps.T, expected - expected.max(axis=1, keepdims=True))
    np.testing.assert_allclose(relative, np.exp(gaps))
    assert level == pytest.approx(expected.max(axis=1).sum())


def test_newton_steps_find_the_likeliest_degrees_of_freedom():
    values = np.random.default_rng(0).standard_t(4, (1, 2000))
    best = optimize.minimize_scalar(lambda dof: -stats.t(dof).logpdf(values).sum(), bounds=(2, 50))
    dof = 500.0
    for _ in range(15):
        ratios, logs, *_ = kernels.densities(values**2, np.zeros(1), 1, dof)
        weights, change = kernels.weigh_days(ratios, logs, np.ones_like(values), 1, dof)
        dof *= np.exp(change)
    assert dof == pytest.approx(best.x, rel=1e-3)
    np.testing.assert_allclose(weights, (dof + 1) / (dof + values**2), rtol=1e-6)


def test_the_cost_of_transitions_is_what_integrating_them_out_takes():
    counts = np.array([[90.0, 4.0], [5.0, 1.0]])
    transition, cost = kernels.estimate_transition(counts, 50.0, 0.9)
    stay = np.linspace(0, 1, 20001)
    prior = 0.9 * stats.beta(50, 1).pdf(stay) + 0.1
    marginal = 0
    for state, (stays, leaves) in enumerate([(90, 4), (1, 5)]):
        joint = prior * stay**stays * (1 - stay) ** leaves
        marginal += np.log(integrate.simpson(joint, x=stay))
        assert transition[state, state] == pytest.approx(joint @ stay / joint.sum())
    assert cost == pytest.approx(np.sum(counts * np.log(transition)) - marginal)


def test_spike_formulas():
    ratio, strength = 0.6, 3.0
    eigenvalue = np.array([(1 + strength) * (1 + ratio / strength)])
    assert spike_strengths(eigenvalue, ratio) == pytest.approx(strength)
    area, _ = integrate.quad(
        lambda x: (x / (1 + x) - ratio / (x + ratio)) * (1 - ratio / x**2), ratio**0.5, strength
    )
    assert spike_evidence(eigenvalue, ratio) == pytest.approx(area)
    assert spike_evidence(np.array([0.0, 1.0, 3.0]), ratio) == pytest.approx(0, abs=1e-6)


def test_factors_recover_the_strong_axes_and_each_assets_noise():
    rng = np.random.default_rng(0)
    noise = rng.lognormal(0, 1, 60)
    days = (
        rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(2000, 60))
    ) * noise
    factors = find_factors(days, np.ones(2000), rng.normal(size=(60, 10)), n_iter=2)
    assert factors.rank >= 3
    assert factors.variances[2] > 10 * factors.variances[3]
    assert np.abs(np.log(factors.scale / noise)).mean() < 0.05


@pytest.mark.parametrize(("responding", "most_error"), [(0, 0.03), (20, 0.12), (400, 0.85)])
def test_shrinkage_adapts_to_how_many_assets_respond(responding, most_error):
    rng = np.random.default_rng(0)
    truth = np.zeros((2, 400))
    truth[:, :responding] = np.outer([1, -1], rng.normal(0, 4, responding))
    shrunk = shrink(truth + rng.normal(size=truth.shape))
    assert np.mean((shrunk.means - truth) ** 2) < most_error


@pytest.mark.parametrize(
    "build",
    [
        lambda panel, rng: Volatility(panel, whole=True),
        lambda panel, rng: Volatility(panel, whole=False),
        Means,
        Covariance,
        OwnFactors,
    ],
    ids=["volatility", "market", "means", "covariance", "factors"],
)
def test_the_final_densities_are_those_that_were_fitted(build):
    """With many days per asset, leaving a day out changes next to nothing."""
    rng = np.random.default_rng(0)
    market = markets.factor(rng, dims=8, sectors=2, days=4000, volatility_spread=1.0)
    returns = market.returns + 0.3 * market.returns.std(axis=0) * market.path[:, None]
    returns[:, 0] *= 1 - 2 * market.path
    panel = Panel.of((returns - returns.mean(axis=0)) / returns.std(axis=0), rng).steadied(rng)
    family = build(panel, rng)
    start = panel.start(np.eye(2)[market.path].T)
    step = _Space(panel, start).step if isinstance(family, Means) else family._step
    fit = em_step(step, em_step(step, start))
    last = em_step(step, fit)
    fitted = kernels.densities(*step(fit)[:3], last.dof).relative.T
    emission = family.emission(last)
    final = emission.density(emission.volatility.steadied(panel.standardised)[0])
    assert np.abs(np.log(final / fitted)).mean() < 0.1 * np.abs(np.log(fitted)).mean()


def test_steadying_divides_each_factor_and_each_noise_by_its_own_deviation():
    days = markets.clustered(np.random.default_rng(0), days=300).returns
    model = FactorGarch.fit(days, np.linalg.svd(days, full_matrices=False)[2][:2].T, np.ones(6))
    factors = days @ model.portfolios.T
    parts = np.hstack([factors, days - factors @ model.loadings])
    variances = GJR(*model.garch).filter(parts)
    parts /= np.sqrt(variances[:-1] / variances[0])
    steadied, last = model.steadied(days)
    np.testing.assert_allclose(steadied, parts[:, :2] @ model.loadings + parts[:, 2:], atol=1e-12)
    np.testing.assert_allclose(last, variances[-1])


@pytest.mark.parametrize("n_assets", [3, 9])
def test_densities_along_the_line_are_those_on_the_geodesic_between_the_states(n_assets):
    rng = np.random.default_rng(0)
    days, means = rng.normal(size=(7, n_assets)), rng.normal(size=(2, n_assets)) / 3
    diagonal = np.outer([1.0, 0.6], 1 + rng.random(n_assets))
    axes, gains = rng.normal(size=(2, 2, n_assets)), rng.random((2, 2))
    shapes = [np.linalg.inv(np.diag(diagonal[k]) + axes[k].T * gains[k] @ axes[k]) for k in (0, 1)]
    log_dets, flat = np.linalg.slogdet(shapes)[1], FactorGarch.flat(n_assets)
    pair = Emission(means, diagonal, axes, gains, log_dets, n_assets, 5.0, flat)

    def log_density(u):
        shape = linalg.fractional_matrix_power(shapes[1] @ np.linalg.inv(shapes[0]), u) @ shapes[0]
        return stats.multivariate_t((1 - u) * means[0] + u * means[1], shape.real, 5).logpdf(days)

    expected = np.column_stack([log_density(u) for u in GRID]) + n_assets / 2 * np.log(np.pi)
    table, level = along_line(pair, days)
    np.testing.assert_allclose(table, np.exp(expected - expected.max(axis=1)[:, None]), rtol=1e-6)
    assert level == pytest.approx(expected.max(axis=1).sum())
