from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.screen import Names
from msbench.data.markets import factor, noh, rotation
from msbench.errors import InputError
from msbench.graphs.logo_precision import logo
from msbench.states import ICC
from msbench.states._base import prepare
from msbench.states.icc import PUBLISHED
from msbench.states.icc._model import CostModel
from tests.states import naive_icc_aspc as naive
from tests.states.notes import note

TEXTBOOK = {"heavy_tails": False, "shrink": False}
VARIANTS = list(product(["likelihood", "mahalanobis"], ["sparse", "full"], ["signed", "absolute"]))


def market(make, seed=0, **parameters):
    return make(np.random.default_rng(seed), **parameters)


def correlated_market(n_assets=14):
    simulation = market(factor, dims=n_assets, days=400, dof=None, volatility_spread=0.5)
    return simulation.returns, simulation.path


@pytest.mark.parametrize(("cost", "precision", "covariance"), VARIANTS)
def test_costs_match_naive_as_days_move(cost, precision, covariance):
    returns, path = correlated_market()
    prepared = prepare(returns, 2, Names())
    options = ICC(
        cost=cost, precision=precision, covariance=covariance, heavy_tails=False, shrink=False
    )
    model, rng = CostModel(prepared, options), np.random.default_rng(0)
    units = 2 * np.log(returns.std(axis=0)).sum() * (cost == "likelihood")
    for share in (0, 0.1, 0.01, 0, 0.3, 0.9):
        path = np.where(rng.random(path.size) < share, 1 - path, path)
        expected = naive.icc_costs(returns, path, cost, precision, covariance) - units
        np.testing.assert_allclose(model.estimate(path).costs, expected, rtol=1e-3, atol=1e-3)


def test_updated_costs_match_fresh_ones_as_states_come_and_go():
    prepared = prepare(market(factor, dims=30, days=400).returns, 4, Names())
    options = ICC(4, precision="full")
    model, rng = CostModel(prepared, options), np.random.default_rng(0)
    path = np.zeros(400, dtype=np.int64)
    for n_states, share in [(4, 1), (4, 0.4), (4, 0.01), (2, 0.2), (1, 0), (3, 1), (4, 0.5)]:
        path = np.where(rng.random(400) < share, rng.integers(n_states, size=400), path % n_states)
        expected = CostModel(prepared, options).estimate(path).costs
        np.testing.assert_allclose(model.estimate(path).costs, expected, atol=1e-3)


def test_a_quiet_state_keeps_its_precision_after_loud_days_leave():
    returns = np.random.default_rng(0).normal(size=(300, 8))
    returns[200:] *= 3000
    returns[200:] -= returns[200:].mean(axis=0)
    model = CostModel(
        prepare(returns, 2, Names()), ICC(cost="mahalanobis", heavy_tails=False, shrink=False)
    )
    model.estimate((np.arange(300) >= 230).astype(int))
    path = (np.arange(300) >= 200).astype(int)
    expected = naive.icc_costs(returns, path, "mahalanobis", "sparse", "signed")
    np.testing.assert_allclose(model.estimate(path).costs, expected, rtol=1e-3)


@pytest.mark.parametrize("penalty", [0, 8])
def test_textbook_settings_follow_the_naive_iteration(penalty):
    returns, _ = correlated_market()
    path = start = np.arange(len(returns)) // 50 % 2
    for _ in range(4):
        costs = naive.icc_costs(returns, path, "likelihood", "sparse", "signed")
        path, total = naive.viterbi(costs, penalty)
    model = ICC(2, penalty, init=start, max_iter=4, **TEXTBOOK).fit(returns)
    assert adjusted_rand(model.labels_, path) == 1
    units = 2 * len(returns) * np.log(returns.std(axis=0)).sum()
    assert model.objective_ == pytest.approx(total - units, rel=1e-5)


def test_student_costs_are_log_densities():
    simulation = market(rotation, dims=10, days=3000, dof=4.0)
    prepared = prepare(simulation.returns, 2, Names())
    model = CostModel(prepared, ICC(precision="full", shrink=False))
    estimate = model.estimate(simulation.path)
    assert estimate.dof == 4
    for k, state in enumerate(estimate.states):
        days = prepared.standardised()[simulation.path == k]
        shape = np.linalg.inv(state.precision)
        least = min(
            -2 * stats.multivariate_t(state.mean, scale * shape, df=4).logpdf(days).mean()
            for scale in np.linspace(0.4, 1.2, 81)
        )
        found = estimate.costs[simulation.path == k, k].mean() + 10 * np.log(2 * np.pi)
        assert found == pytest.approx(least, abs=2e-3)


@pytest.mark.parametrize("precision", ["sparse", "full"])
def test_fitted_states_are_in_the_units_of_the_returns(precision):
    returns, path = correlated_market()
    model = ICC(2, 10, init=1 - path, precision=precision, **TEXTBOOK).fit(returns)
    assert model.converged_
    for state in range(2):
        own = returns[model.labels_ == state]
        np.testing.assert_allclose(model.means_[state], own.mean(axis=0), atol=1e-7)
        found, expected = model.precisions_[state], np.linalg.inv(np.cov(own.T))
        if precision == "sparse":
            found, expected = found.toarray(), logo(np.cov(own.T)).toarray()
        np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(("states", "dims", "ics"), [(2, 100, 0.25), (3, 250, 0.5), (5, 100, 1.0)])
def test_defaults_find_states_that_differ_in_mean(states, dims, ics):
    simulation = market(noh, states=states, dims=dims, ics=ics, mixing="linear")
    model = ICC(states, random_state=0).fit(simulation.returns)
    assert model.converged_
    assert adjusted_rand(model.labels_, simulation.path) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_defaults_improve_on_their_start_when_states_differ_in_correlation(seed):
    simulation = market(rotation, seed, states=2, dims=100, separation=0.1)
    model = ICC(2, random_state=0).fit(simulation.returns)
    start = adjusted_rand(model.initial_labels_, simulation.path)
    assert adjusted_rand(model.labels_, simulation.path) > max(start + 0.2, 0.7)


def test_the_published_replica_needs_its_absolute_covariance():
    markets = [market(noh, seed, dims=100, ics=0.75, mixing="linear") for seed in range(5)]

    def score(**changes):
        model = ICC(2, random_state=0, **PUBLISHED | changes)
        return np.mean([adjusted_rand(model.fit(m.returns).labels_, m.path) for m in markets])

    assert score() > 0.95
    assert score(covariance="signed") < 0.2


def test_a_higher_penalty_means_fewer_switches():
    returns, _ = correlated_market()
    models = [ICC(2, penalty, random_state=0).fit(returns) for penalty in (0, 15, 1e9)]
    switches = [np.count_nonzero(np.diff(model.labels_)) for model in models]
    assert switches[0] > switches[1] > switches[2] == 0
    assert "1 of 2" in note(models[2], "fewer-states")


def test_reshuffling_never_settles_on_an_empty_state():
    returns, _ = correlated_market()
    model = ICC(2, random_state=0, **PUBLISHED | {"switch_penalty": 1e9}).fit(returns)
    assert (model.n_iter_, model.converged_) == (15, False)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tailed_noise_is_one_state(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(600, 50)) / np.sqrt(rng.chisquare(4, size=(600, 1)))
    model = ICC(2, random_state=0).fit(returns)
    assert model.n_states_ == 1
    assert note(model, "fewer-states").severity == "info"


@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_the_iteration_limit_is_reported(max_iter):
    returns, _ = correlated_market()
    model = ICC(2, 0, init="random", max_iter=max_iter, random_state=0).fit(returns)
    assert (model.n_iter_, model.converged_) == (max_iter, False)
    assert note(model, "not-converged").severity == "warning"
    assert np.array_equal(model.labels_, model.initial_labels_) == (max_iter == 0)


@pytest.mark.parametrize("n_assets", [1, 2, 3, 4, 5])
def test_works_with_a_handful_of_assets(n_assets):
    path = np.arange(600) // 100 % 2
    returns = np.random.default_rng(0).normal(size=(600, n_assets)) * (1 + 3 * path[:, None])
    assert np.mean(ICC(2, random_state=0).fit(returns).labels_ == path) > 0.95


@pytest.mark.parametrize(("cost", "precision", "covariance"), VARIANTS)
@pytest.mark.parametrize("safeguards", [True, False])
def test_every_variant_survives_degenerate_states(cost, precision, covariance, safeguards):
    rng = np.random.default_rng(0)
    path = np.arange(60) // 30
    returns = rng.normal(size=(60, 40)) + 3 * rng.normal(size=(2, 40))[path]
    returns[:30, 0] = 0
    returns[:, 1] = returns[:, 2] + 1e-5 * rng.normal(size=60)
    model = ICC(
        cost=cost,
        precision=precision,
        covariance=covariance,
        heavy_tails=safeguards,
        shrink=safeguards,
        random_state=0,
    ).fit(returns)
    assert np.isfinite(model.objective_)
    if covariance == "signed":
        assert adjusted_rand(model.labels_, path) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_states": "auto"}, "cannot choose the number of states.*MarketHMM"),
        ({"switch_penalty": -1}, "switch_penalty = -1"),
        ({"cost": "likelyhood"}, "did you mean 'likelihood'"),
        ({"init": [0, 1]}, "one integer for each of the 400 rows"),
        ({"init": np.arange(400) % 3}, "labels from 0 to 2"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        ICC(**parameters).fit(correlated_market()[0])


def test_real_returns_give_the_same_persistent_states_for_any_seed(shared):
    prices = pd.read_csv(shared / "data" / "sp500" / "close.csv.gz", index_col=0).dropna(axis=1)
    returns = np.log(prices.iloc[:, ::4]).diff().iloc[1:]
    first, second = (ICC(2, random_state=seed).fit(returns) for seed in range(2))
    assert first.converged_
    assert adjusted_rand(first.labels_, second.labels_) > 0.95
    assert 2 <= np.count_nonzero(np.diff(first.labels_)) < 100
