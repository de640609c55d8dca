import numpy as np
import pytest
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.covariance import LedoitWolf

from msbench.errors import InputError
from msbench.risk import EWMA, score_forecasts, walk
from msbench.risk.scores import scored_assets
from tests.risk.markets import market, with_gaps


def slow_scores(covariance, row):
    equal = np.full(len(row), 1 / len(row))
    least = np.linalg.solve(covariance, equal)
    least /= least.sum()
    likelihood = multivariate_normal(cov=covariance).logpdf(row) / len(row)
    student = multivariate_t(shape=covariance * 4 / 6, df=6).logpdf(row) / len(row)
    portfolios = least @ row, least @ covariance @ least, row.mean(), covariance.mean()
    return likelihood, *portfolios, student


@pytest.mark.parametrize("assets", [4, 110])
def test_scores_match_their_definitions(assets):
    returns = with_gaps(market(400, assets))
    returns[:385, 3] = returns[390] = np.nan
    scores = np.array(walk(EWMA(), returns, warm_up=380))
    assert np.isnan(scores[:, 10]).all()
    for t in (380, 399):
        known = ~np.isnan(returns[t]) & (np.arange(assets) != 3)
        covariance = EWMA().fit(returns[:t]).covariance_[np.ix_(known, known)]
        np.testing.assert_allclose(scores[:, t - 380], slow_scores(covariance, returns[t, known]))


def test_new_and_stale_assets_are_not_scored():
    returns = market(100, 3)
    returns[:40, 0] = returns[60:80, 1] = 0
    returns[62, 1] = returns[70, 2] = np.nan
    left_out = [(np.flatnonzero(~column) + 50).tolist() for column in scored_assets(returns, 50).T]
    assert left_out == [[*range(50, 61)], [*range(66, 81)], []]


def test_plug_ins_are_updated_or_refitted():
    class Wrapped:
        def fit(self, X):
            self.inner = EWMA()
            self.partial_fit(X)

        def partial_fit(self, X):
            self.covariance_ = self.inner.partial_fit(X).covariance_
            X[:] = 0

    returns = market()
    np.testing.assert_array_equal(walk(Wrapped(), returns, 250), walk(EWMA(), returns, 250))
    scores = np.array(walk(LedoitWolf(), returns, 250, refit=20))
    stale = LedoitWolf().fit(returns[:270]).covariance_
    np.testing.assert_allclose(scores[:, 39], slow_scores(stale, returns[289]))


def test_unusable_forecasts_are_refused():
    returns = market(60, 2)
    for forecasts, message in [
        ([np.eye(2)] * 3 + [np.ones((2, 2))], "row 53 is not symmetric and positive"),
        ([[[1, 0.5], [0, 1]]], "row 50 is not symmetric"),
        ([np.full((2, 2), np.nan)], "row 50"),
        ([np.eye(3)], "shape"),
        ([np.eye(2)] * 9, "each of 10 rows"),
        ([np.eye(2)] * 11, "each of 10 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            score_forecasts(forecasts, returns, 50)
    with pytest.raises(InputError, match="none of 60 rows"):
        walk(EWMA(), returns)
