"""The rivals and the jump model: their choice of features, and hard inputs."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from msbench._numerics.agreement import adjusted_rand
from msbench.data import markets
from msbench.errors import InputError
from msbench.states import ICC, JumpModel
from msbench.states.features import choose_features, moving_average, principal_components
from msbench.states.rivals import (
    CorrelationKMeans,
    HMMRival,
    KMeansRival,
    MixtureRival,
    rolling_correlations,
)
from tests.states.notes import note

METHODS = {
    "jump": JumpModel,
    "sparse-jump": partial(JumpModel, sparse=True),
    "kmeans": KMeansRival,
    "gmm": MixtureRival,
} | ({"hmm": HMMRival} if find_spec("hmmlearn") else {})


@pytest.fixture(params=METHODS)
def fit(request):
    def fitted(returns, n_states=2, **params):
        settings = {"n_init": 4, "random_state": 0} | params
        return METHODS[request.param](n_states, **settings).fit(returns)

    return fitted


@pytest.fixture
def returns():
    market = markets.factor(np.random.default_rng(1), dims=20, days=400, separation=3, dof=10)
    return market.returns


@pytest.mark.parametrize(
    ("simulate", "params", "view"),
    [
        (markets.noh, {}, "columns"),
        (markets.factor, {"separation": 2, "volatility_spread": 0.4}, "volatility"),
        (markets.rotation, {"separation": 0.2, "market_volatility": 0.007}, "correlation"),
    ],
)
def test_finds_what_differs_between_states(fit, simulate, params, view):
    market = simulate(np.random.default_rng(0), **params)
    model = fit(market.returns)
    assert (model.features_, model.converged_) == (view, True)
    assert adjusted_rand(model.labels_, market.path) > 0.7


def test_returns_with_nothing_persistent_are_taken_as_they_are():
    noise = np.random.default_rng(0).standard_t(4, (500, 30))
    assert choose_features(noise - noise.mean(axis=0), 2, "auto").view == "columns"


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_principal_components_match_the_svd(shape):
    values = np.random.default_rng(0).normal(size=shape)
    left, singular, _ = np.linalg.svd(values, full_matrices=False)
    assert np.abs(principal_components(values, 3)) == pytest.approx(np.abs(left * singular)[:, :3])


def test_moving_average_matches_explicit_weights():
    values = np.random.default_rng(0).normal(size=(40, 2))
    weights = 0.5 ** (np.abs(np.subtract.outer(np.arange(40), np.arange(40))) / 2.5)
    assert moving_average(values, 2.5) == pytest.approx(weights @ values / weights.sum(1)[:, None])


def test_units_and_the_seed_change_no_state(fit, returns):
    labels = fit(returns).labels_
    assert (fit(100 * returns).labels_ == labels).all()
    assert np.mean(fit(returns, random_state=1).labels_ == labels) > 0.98


def test_state_zero_is_the_calmest(fit, returns):
    for days in (340, 400):
        labels = fit(returns[:days]).labels_
        assert returns[:days][labels == 1].std() > 1.5 * returns[:days][labels == 0].std()


@pytest.mark.parametrize("columns", [slice(None), 3])
def test_one_wild_day_or_tick_takes_no_state(fit, returns, columns):
    before = fit(returns).labels_
    returns[123, columns] = np.log(0.4)
    model = fit(returns)
    assert np.mean(model.labels_ == before) > 0.97
    assert "row 123" in note(model, "wild-returns" if columns == 3 else "wild-days")


def test_stale_days_and_idle_columns_are_left_out(fit, returns):
    padded = np.insert(np.c_[returns, np.zeros(400), returns[:, 0]], [200] * 100, 0, axis=0)
    model = fit(padded)
    assert (model.labels_ == np.insert(fit(returns).labels_, [200] * 100, -1)).all()
    codes = {each.code for each in model.notes_}
    assert {"stale-days", "constant-columns", "duplicated-columns"} <= codes


def test_float32_far_from_zero_gives_the_float64_states(fit, returns):
    shifted = (returns + 100).astype(np.float32)
    assert (fit(shifted).labels_ == fit(shifted.astype(np.float64)).labels_).all()


@pytest.mark.parametrize(("days", "dims"), [(250, 750), (600, 1), (600, 2)])
def test_any_shape_of_market_works(fit, days, dims):
    path = np.arange(days) // 125 % 2
    rng = np.random.default_rng(0)
    returns = (rng.normal(size=(days, dims)) + rng.normal(size=(days, 1))) * (1 + 2 * path[:, None])
    assert np.mean(fit(returns).labels_ == path) > 0.9


def test_what_cannot_be_fitted_is_named(fit, returns):
    with pytest.raises(InputError, match="needs at least 20 days"):
        fit(returns[:15])
    with pytest.raises(InputError, match="needs at least 150 days"):
        fit(returns[:40], 15)
    with pytest.raises(InputError, match="look like prices"):
        fit(100 * np.exp(returns.cumsum(axis=0)))
    with pytest.raises(InputError, match="at least 2 assets"):
        fit(returns[:, :1], features="correlation")
    frame = pd.DataFrame(returns, pd.date_range("2020-01-01", periods=400)).add_prefix("S")
    frame.iloc[2, 5] = np.nan
    with pytest.raises(InputError, match="2020-01-03, S5"):
        fit(frame)


def test_the_iteration_limit_is_reported(fit, monkeypatch):
    monkeypatch.setattr("msbench.states.jump._MOST_ROUNDS", 2)  # each round iterates again
    noise = np.random.default_rng(0).normal(size=(600, 30))
    params = {"switch_penalty": 0} if isinstance(fit(noise), JumpModel) else {}
    assert not fit(noise, 4, max_iter=1, **params).converged_


def test_one_state_can_be_asked_for(fit, returns):
    assert not fit(returns, 1).labels_.any()


def test_a_market_with_no_states_is_called_doubtful(fit):
    noise = markets.factor(np.random.default_rng(0), states=1, dims=20).returns
    assert note(fit(noise), "weak-evidence").severity == "warning"


@parametrize_with_checks([method(n_init=2) for method in METHODS.values()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", [ICC, JumpModel, KMeansRival, CorrelationKMeans])
def test_rivals_find_a_flip_once_volatility_is_taken_out(method):
    market = markets.clustered(np.random.default_rng(0), days=1500, correlation=0.6)
    labels = method(2, steady=True, n_init=3, random_state=0).fit(market.returns).labels_
    assert adjusted_rand(market.path, labels) > 0.7


@pytest.mark.parametrize("shape", [(30, 1), (30, 2), (30, 3), (20, 200)])
def test_steadying_takes_any_shape(shape):
    returns = np.random.default_rng(0).normal(size=shape)
    assert JumpModel(steady=True, random_state=0).fit(returns).labels_.min() == 0


def test_rolling_correlations_keep_the_distances_between_matrices():
    returns = np.random.default_rng(0).normal(size=(60, 5))
    matrices = [np.corrcoef(returns[start : start + 20].T).ravel() for start in range(0, 41, 4)]
    np.testing.assert_allclose(pdist(rolling_correlations(returns, 20, 4)), pdist(matrices))
