"""The markets whose volatility clusters."""

from itertools import groupby

import numpy as np
import pytest
from scipy import stats

from msbench.data import markets
from msbench.errors import InputError


def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize(
    ("generator", "differ"),
    [("clustered", "flip"), ("clustered", "means"), ("drifting", "rotation"), ("drifting", "flip")],
)
def test_densities_match_scipys_student_t(generator, differ):
    market = getattr(markets, generator)(rng(), differ=differ, states=3, dims=7, days=20)
    model, expected = market.model, np.empty((20, 3))
    for day, state in np.ndindex(expected.shape):
        mixing = model.structure.mixing[state] + model.wander[day]
        root = mixing * (model.factor_deviations[day] / np.linalg.norm(mixing, axis=1))[:, None]
        common = model.structure.loadings[state] @ root
        covariance = common @ common.T + np.diag(model.noise[day] ** 2)
        law = stats.multivariate_t(model.structure.means[state], covariance * 6 / 8, df=8)
        expected[day, state] = law.logpdf(market.returns[day])
    found = model.log_density(market.returns)
    np.testing.assert_allclose(found - found[:, :1], expected - expected[:, :1], atol=1e-8)


def test_variances_follow_the_gjr_recursion():
    market = markets.clustered(rng(), dims=2, days=20_000)
    model = market.model
    variances = model.noise**2 + model.factor_deviations**2 * [0.01**2, 0.004**2]
    shocks = market.returns / np.sqrt(variances)
    assert shocks.std(axis=0) == pytest.approx(1, abs=0.02)
    assert np.corrcoef(np.abs(market.returns[1:, 0]), np.abs(market.returns[:-1, 0]))[0, 1] > 0.1
    assert abs(np.corrcoef(np.abs(shocks[1:, 0]), np.abs(shocks[:-1, 0]))[0, 1]) < 0.02
    assert np.corrcoef(np.diff(variances[:, 0]), shocks[:-1, 0])[0, 1] < -0.3  # leverage


def test_stocks_and_bonds_change_sign():
    market = markets.clustered(rng(), days=10_000)
    books = market.returns.reshape(-1, 2, 3).mean(axis=2)
    found = [np.corrcoef(books[market.path == state].T)[0, 1] for state in (0, 1)]
    assert found == pytest.approx([-0.34, 0.34], abs=0.06)


def test_nothing_differs_means_one_state():
    market = markets.clustered(rng(), differ="none", days=50)
    assert (market.returns.shape, market.path.max(), market.ceiling().max()) == ((50, 60), 0, 0)


@pytest.mark.parametrize("generator", [markets.factor, markets.clustered, markets.drifting])
def test_the_true_filter_is_smoothing_cut_short(generator):
    market = generator(rng(), dims=10, days=60)
    model, filtered = market.model, market.model.filter_proba(market.returns)
    for end in (1, 17, 60):
        smoothed = model.chain.posterior(model.log_density(market.returns[:end]))
        np.testing.assert_allclose(filtered[end - 1], smoothed[-1])


def test_drifting_spells_are_regular_and_its_correlations_wander():
    path = markets.drifting(rng(), differ="flip", states=3, days=10_000, stay=0.96).path
    lengths = [len(list(spell)) for _, spell in groupby(path)]
    assert (np.mean(lengths), np.std(lengths)) == pytest.approx((25, 12.5), rel=0.1)

    def spread(drift):
        returns = markets.drifting(rng(), differ="flip", states=1, days=5000, drift=drift).returns
        return np.std([np.corrcoef(year.T)[0, -1] for year in np.split(returns, 20)])

    assert spread(0.25) > 2 * spread(0.0)


def test_impossible_markets_are_refused():
    with pytest.raises(InputError, match="below 1"):
        markets.clustered(rng(), factor_memory=0.95)
    with pytest.raises(InputError, match="2 assets"):
        markets.clustered(rng(), dims=1)
