"""The maps around MarketRisk's mixture match slow, obvious versions."""

import numpy as np
import pandas as pd
import pytest

from msbench.risk import MarketRisk
from msbench.risk.market_risk import _calendar, _gaps
from msbench.risk.market_risk._forecasts import Factored, of_series
from msbench.risk.market_risk._innovations import EVEN, LONG_RUN, LOSS, PLAIN, Outlook
from tests.risk.markets import market


@pytest.mark.parametrize("seed", range(5))
def test_expected_values_are_gaussian_conditional_means(seed):
    rng = np.random.default_rng(seed)
    axes, row, usable = rng.normal(size=(3, 7)), rng.normal(size=7), rng.random(7) < 0.6
    precision = np.eye(7) + axes.T * [0.5, 2, 1] @ axes
    terms = np.array([np.ones(7), [0.5, 2, 1, 0, 0, 0, 0], precision.diagonal()])
    covariance, expected = np.linalg.inv(precision), []
    filled = covariance[:, usable] @ np.linalg.solve(covariance[usable][:, usable], row[usable])
    for asset in range(7):
        others = np.arange(7) != asset
        solved = np.linalg.solve(covariance[np.ix_(others, others)], filled[others])
        expected.append(covariance[asset, others] @ solved)
    np.testing.assert_allclose(_gaps.expect(axes, terms, row, usable), expected, atol=1e-12)


def test_the_slow_moments_are_those_of_the_rows():
    returns = market(3, 4)
    moments = MarketRisk().fit(returns)._state.structure.moments
    sizes = pd.DataFrame(returns).abs().ewm(alpha=0.01, adjust=False).mean()
    squares = [1, *((returns / sizes) ** 2).mean(axis=1) / 1.9]
    pace = pd.Series(squares).ewm(alpha=0.2, adjust=False).mean().to_numpy()[1:]
    np.testing.assert_allclose(moments[PLAIN], returns.T @ returns)
    np.testing.assert_allclose(moments[EVEN], returns.T / pace @ returns)


def test_a_forecast_sums_a_moving_average_of_unstretched_innovations():
    rng, returns = np.random.default_rng(0), market(801, 4)
    returns[1:, 0] += returns[:-1, 1]
    returns[:, 3] = returns[:, 2] + rng.normal(0, 1e-3, 801)
    structure = MarketRisk().fit(returns)._state.structure
    lag = structure.lag[0].T @ structure.lag[1]
    losses = structure.tension[:, LOSS] / (1 + structure.tension[:, LOSS])
    back = np.eye(4) - structure.stretch[0].T * losses @ structure.stretch[1]
    assert lag[0, 1] > 0.5
    assert np.abs(np.linalg.eigvals(back)).min() < 0.1

    one_row, extra, drift = 1e-4 * (np.eye(4) + 1), 1e-4 * rng.random(4), rng.normal(0, 0.01, 4)
    outlook = Outlook(np.array([[1.2]]), extra[None, None], drift[None], losses[None])
    share = 9 / (9 + 70 / structure.trust[0])
    daily = (1 - share) * back @ (one_row + np.diag(extra)) @ back.T
    daily += share * structure.moments[LONG_RUN]
    total = 9 * (np.eye(4) + lag) @ daily @ (np.eye(4) + lag).T + daily + np.outer(drift, drift)
    found = of_series(structure, one_row[None], outlook, np.array([10]))
    np.testing.assert_allclose(found[0, 0], 1.2 * total)


def test_a_factored_covariance_in_each_of_its_forms():
    rng = np.random.default_rng(0)
    loadings, root, specific = rng.normal(size=(3, 9)), rng.normal(size=(3, 3)), rng.random(9)
    portfolios, common = np.linalg.pinv(loadings).T, root @ root.T
    left = np.eye(9) - loadings.T @ portfolios
    expected = loadings.T @ common @ loadings + left * specific @ left.T + 0.3
    factors = np.array([portfolios, loadings])
    found = Factored(factors, common[None, None], specific[None, None], np.array([[0.3]]))
    np.testing.assert_allclose(np.asarray(found)[0, 0], expected)
    books = rng.normal(size=(1, 2, 9))
    np.testing.assert_allclose(
        found.variances(books)[0, 0], np.diag(books[0] @ expected @ books[0].T)
    )
    least = np.linalg.solve(expected, np.ones(9))
    np.testing.assert_allclose(found.least_variance(), least / least.sum())


def test_each_date_of_the_year_has_one_slot():
    dates = pd.date_range("1926", "2099")
    slots = [_calendar._slots(day)[3] for day in (dates - pd.Timestamp(0)).days]
    assert pd.Series(slots).groupby([dates.month, dates.day]).nunique().eq(1).all()
    assert len(set(slots)) == 366


def test_a_jump_foretells_others_at_quarterly_lags_and_fades_by_the_year():
    calendar, raised = _calendar.start(1), {}
    calendar.jump_fit[-1] = 1
    for day in range(18_000, 18_730):
        foreseen = np.zeros(1)
        _calendar.foresee(calendar, 1, foreseen)
        multiple = _calendar.open_day(calendar, float(day)).multiples[0]
        assert foreseen[0] == pytest.approx(multiple - 1)
        if day == 18_000:
            calendar.jumps[day % 372], calendar.sizes[0] = 1, 1
        if multiple > 1:
            raised[day - 18_000] = multiple - 1
    lags = sorted(91 * quarter + shift for quarter in (1, 2, 3, 4) for shift in (-7, -1, 0, 1, 7))
    assert raised == dict.fromkeys(lags, 1) | {364 + lag: 0.5 for lag in lags[:-1]}
