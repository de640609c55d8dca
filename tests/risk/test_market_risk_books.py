"""MarketRisk is right for hedges, for prices that are late or wrong, and for large books."""

import io

import numpy as np
import pandas as pd
import pytest

from docs.results.tuning import SUITE, days_of
from msbench.data import public
from msbench.risk import EWMA, MarketRisk, restore, walk
from tests.risk.markets import market, with_gaps

WARM_UP = 1000


@pytest.fixture(scope="module")
def stocks(shared):
    return public.load("us74").iloc[-3000:, :30]


@pytest.fixture(scope="module")
def funds(shared):
    return public.load("funds18")[["VTI", "XLI"]].dropna()


def overstatement(given, weights, horizon=1, truth=None):
    """Return the forecast over the realised volatility of a book's summed returns."""
    model = MarketRisk().fit(given[:WARM_UP])
    variances = model.portfolio_variances(given[WARM_UP:], np.array(weights), [horizon])[:, 0]
    earned = (given if truth is None else truth)[WARM_UP:] @ np.array(weights)
    return np.mean(earned.rolling(horizon).sum().shift(1 - horizon) ** 2 / variances) ** -0.5


@pytest.mark.parametrize("horizon", [1, 21])
def test_stocks_hedged_with_a_fund_that_holds_them(stocks, horizon):
    fund = stocks.mean(axis=1) + np.random.default_rng(0).normal(0, 2e-4, len(stocks))
    book = stocks.assign(fund=fund)
    assert overstatement(book, [*np.full(30, 1 / 30), -1], horizon) == pytest.approx(1, abs=0.25)
    unhedged = overstatement(stocks, np.full(30, 1 / 30), horizon)
    assert overstatement(book, np.eye(31)[-1], horizon) == pytest.approx(unhedged, rel=0.05)


def test_a_tilt_against_its_own_index(stocks):
    tilt = [*np.resize([0.8, 1.2], 30) / 30, -1]
    assert overstatement(stocks.assign(index=stocks.mean(axis=1)), tilt) == pytest.approx(
        1, abs=0.25
    )


@pytest.mark.parametrize("days", [30, 100])
def test_a_hedge_that_breaks_gains_risk_and_its_legs_do_not(days):
    rng = np.random.default_rng(1)
    leg = rng.normal(0, 0.01, (1400, 1))
    pair = leg + np.where(np.arange(1400) < 1030, 5e-4, 5e-3)[:, None] * rng.normal(size=(1400, 2))
    covariance = MarketRisk().fit(pair[: 1030 + days]).covariance_
    assert np.sqrt(covariance.diagonal()) == pytest.approx([0.0112, 0.0112], rel=0.3)
    assert np.sqrt([1, -1] @ covariance @ [1, -1]) == pytest.approx(0.0071, rel=0.3)


@pytest.mark.parametrize("horizon", [10, 21, 63])
def test_markets_that_close_at_different_times(shared, horizon):
    prices = (1 + public.load("world14")).cumprod()
    for names, weights in [(["^GSPC", "^GDAXI"], [1, -1]), (prices.columns, np.full(14, 1 / 14))]:
        returns = prices[names].dropna().pct_change().dropna()
        assert overstatement(returns, weights, horizon) == pytest.approx(1, abs=0.15)


def test_markets_that_close_together_get_no_lag():
    model = MarketRisk().fit(market(3000, 10))
    assert not model._state.structure.lag.any()


def priced_on(returns, days, filling):
    prices = (1 + returns).cumprod().where(days)
    if filling == "pct_change":  # The return after a gap is lost too.
        return prices.pct_change(fill_method=None)
    moves = prices.ffill().pct_change(fill_method=None)
    return moves if filling == "zeros" else moves.where(days)


@pytest.mark.parametrize(
    ("pricing", "filling"),
    [
        *[(pricing, filling) for pricing in (5, 21, 0.5, 0.04) for filling in ("gaps", "zeros")],
        (0.04, "pct_change"),
    ],
)
def test_a_leg_that_is_not_priced_every_day(funds, pricing, filling):
    """`pricing` is the rows from one price to the next, or the share that are missing at random."""
    rng, rows = np.random.default_rng(0), np.arange(len(funds))
    days = rows % pricing == 0 if pricing > 1 else rng.random(len(rows)) > pricing
    given = funds.assign(XLI=priced_on(funds["XLI"], days, filling))
    for weights in ([1, -1], [0, 1]):
        assert overstatement(given, weights, truth=funds) == pytest.approx(1, abs=0.3)


def test_funds_that_are_priced_together_keep_their_correlations():
    truth = 1e-4 * np.array([[1, 0.7, 0.7], [0.7, 1, 0.9], [0.7, 0.9, 1]])
    returns = pd.DataFrame(np.random.default_rng(0).multivariate_normal([0] * 3, truth, 3000))
    for fund in (1, 2):
        returns[fund] = priced_on(returns[fund], np.arange(3000) % 21 == 0, "gaps")
    forecast = MarketRisk().fit(returns).forecast(21) / 21
    deviations = np.sqrt(forecast.diagonal())
    assert deviations == pytest.approx([0.01] * 3, rel=0.2)
    # The market alone would give the two funds a correlation of 0.49.
    np.testing.assert_allclose(forecast / np.outer(deviations, deviations), 1e4 * truth, rtol=0.15)


@pytest.mark.parametrize("wrong_by", [0.01, 1.2, 10])
@pytest.mark.parametrize("assets", [1, 2, 30])
def test_a_wrong_price_that_is_undone_is_forgotten(stocks, assets, wrong_by):
    clean = stocks.iloc[:2400, :assets]
    prices = (1 + clean).cumprod()
    prices.iloc[2000, 0] *= wrong_by
    spoilt = prices.pct_change().fillna(clean)
    before, after = (
        MarketRisk().fit(each[:2021]).portfolio_variances(each[2021:], np.eye(assets)[0], [1, 21])
        for each in (clean, spoilt)
    )
    np.testing.assert_allclose(np.sqrt(after), np.sqrt(before), rtol=0.1)


@pytest.mark.parametrize("assets", [1, 2])
def test_a_real_crash_raises_risk_at_once_and_for_weeks(funds, assets):
    calm = funds.iloc[:2020, :assets]
    crashed = calm.copy()
    crashed.iloc[2000, 0] = -0.2
    for days, least in [(1, 3), (2, 3), (15, 1.4)]:
        before, after = (MarketRisk().fit(x[: 2000 + days]).covariance_ for x in (calm, crashed))
        assert after[0, 0] > least**2 * before[0, 0]


def test_jumps_on_a_schedule_are_foreseen_and_others_are_not():
    dates, rng = pd.bdate_range("2015-01-01", periods=1500), np.random.default_rng(0)
    due = np.arange(1500)[:, None] % 65 == 3 * np.arange(20)
    gains = {}
    for name, days in {"scheduled": due, "random": rng.permuted(due, axis=0)}.items():
        returns = market(1500, 20) + 0.08 * days * rng.normal(size=due.shape)
        dated, plain = (
            walk(MarketRisk(), x, 1000) for x in (pd.DataFrame(returns, dates), returns)
        )
        gains[name] = np.mean(dated.log_likelihood - plain.log_likelihood)
    assert gains["scheduled"] > 0.05
    assert gains["random"] > -0.002


def test_earnings_days_of_real_stocks(stocks):
    dated, plain = (walk(MarketRisk(), each, WARM_UP) for each in (stocks, stocks.to_numpy()))
    assert np.mean(dated.log_likelihood - plain.log_likelihood) > 0.035


def test_holidays_that_are_rows_of_zeros_teach_no_season(stocks):
    trading = stocks.any(axis=1)[WARM_UP:].to_numpy()
    assert 0.02 < 1 - trading.mean() < 0.05
    dated, plain = (
        MarketRisk().fit(each[:WARM_UP]).portfolio_variances(each[WARM_UP:], np.full(30, 1 / 30))
        for each in (stocks, stocks.to_numpy())
    )
    assert (dated / plain)[trading].min() > 0.4


def test_dates_may_come_as_an_argument_or_in_a_time_zone():
    frame = pd.DataFrame(market(700), pd.bdate_range("2020-01-01", periods=700))
    frame[frame.index.day_of_week == 3] *= 2
    expected = MarketRisk().fit(frame).covariance_
    assert not np.allclose(MarketRisk().fit(frame.to_numpy()).covariance_, expected, atol=0)
    by_argument = MarketRisk().fit(frame.to_numpy(), dates=frame.index.strftime("%F"))
    np.testing.assert_array_equal(by_argument.covariance_, expected)
    in_tokyo = MarketRisk().fit(frame.tz_localize("Asia/Tokyo"))
    np.testing.assert_array_equal(in_tokyo.covariance_, expected)


def test_rows_with_dates_and_wrong_prices_may_be_split_anywhere():
    frame = pd.DataFrame(with_gaps(market(420, 6)), pd.bdate_range("2020-01-01", periods=420))
    frame.iloc[127:129, 0] = frame.iloc[300:302, 3] = frame.iloc[301:303, 4] = 9, -0.9
    whole = np.concatenate(list(MarketRisk().fit(frame[:1]).forecasts(frame[1:], [5])))
    model = MarketRisk()
    for row in range(len(frame) - 1):
        model = restore(model.partial_fit(frame[row : row + 1]).to_arrays())
        np.testing.assert_array_equal(model.forecast(5), whole[row, 0])


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    sectors = rng.normal(0, 0.01, (330, 10))[:, np.arange(610) % 10]
    returns = with_gaps(market(330, 610) + sectors)
    returns[:, 3], returns[200:202, 4] = 0, (9, -0.9)
    return pd.DataFrame(returns, pd.bdate_range("2020-01-01", periods=330))


def test_a_large_book_keeps_the_contract(large):
    whole, model = MarketRisk().fit(large), MarketRisk()
    for first, stop in [(0, 1), (1, 3), (3, 6), (6, 201), (201, 330)]:
        np.linalg.cholesky(model.partial_fit(large[first:stop]).forecast(5))
        np.savez(file := io.BytesIO(), **model.to_arrays())
        model = restore(np.load(io.BytesIO(file.getvalue())))
    forecast = whole.forecast(21)
    np.testing.assert_array_equal(model.forecast(21), forecast)
    np.testing.assert_array_equal(forecast, forecast.T)
    assert forecast[3, 3] < 1e-6 * forecast[0, 0]
    weights = np.random.default_rng(0).normal(size=610)
    variances = whole.portfolio_variances(np.zeros((1, 610)), weights, [21])
    assert variances.item() == pytest.approx(weights @ forecast @ weights)


def test_a_large_book_finds_its_sectors(large):
    deviations = np.sqrt((forecast := MarketRisk().fit(large).covariance_).diagonal())
    correlations = (forecast / np.outer(deviations, deviations))[10:, 10:]
    apart = np.subtract.outer(np.arange(600), np.arange(600))
    together = correlations[(apart % 10 == 0) & (apart != 0)].mean()
    assert together - correlations[apart % 10 != 0].mean() == pytest.approx(0.22, abs=0.07)


@pytest.mark.long
def test_1200_stocks(shared):
    """Treated as a small book's assets are, these score 3.905, and 1.17% for minimum variance."""
    returns = pd.read_csv(shared / "data/panels/us1200_basis_points.csv.gz", index_col=0) / 1e4
    returns = returns.set_axis(pd.to_datetime(returns.index))[-1750:]
    model, days = MarketRisk().fit(returns[:WARM_UP]), []
    for row in range(WARM_UP, 1745, 5):
        covariance, week = model.covariance_, returns[row : row + 5]
        weights = np.linalg.solve(covariance, np.ones(1200))
        likelihood = model.score(week[:1]) / 1200 + np.log(2 * np.pi) / 2
        days.append(
            [likelihood, np.mean((week @ weights) ** 2) / weights.sum() ** 2, weights.sum()]
        )
        model.partial_fit(week)
    likelihoods, squares, precisions = np.transpose(days)
    assert likelihoods.mean() > 3.905 + 0.015
    assert np.sqrt(252 * squares.mean()) < 1.05 * 0.0117
    assert np.sqrt(np.mean(squares * precisions)) == pytest.approx(1, abs=0.25)


@pytest.mark.long
def test_far_horizons_beat_the_best_exponential_average(shared):
    """Each forecast is scored on the mean square of the next rows, from every tenth day."""
    gains, horizons = [], [63, 126, 252]
    for name, dataset in SUITE["datasets"].items():
        returns = days_of(name)[dataset["params"].get("start") :]
        ours, *plain = (
            far_losses(model, returns, horizons)
            for model in (MarketRisk(), *map(EWMA, (21, 63, 125, 250, 500, 1000)))
        )
        best = np.take_along_axis(np.array(plain), np.argmin(plain, 0)[None, :, :1], 0)[0]
        gains.append(best - ours)
    _, equal, least = np.mean(gains, axis=0).T
    assert equal[0] > 0.035
    assert least[0] > 0.08
    assert equal.min() > 0


def far_losses(model, returns, horizons):
    """Return by horizon the mean QLIKE of all assets, of equal weights and of minimum variance."""
    values, losses = returns.to_numpy(), {horizon: [] for horizon in horizons}
    model.fit(returns[:WARM_UP])
    for row in range(WARM_UP, len(values), 10):
        for horizon in (each for each in horizons if row + each <= len(values)):
            forecast, ahead = model.forecast(horizon), values[row : row + horizon]
            ones, squares = np.ones(len(forecast)), ahead.T @ ahead
            whole = np.linalg.slogdet(forecast)[1] + np.linalg.solve(forecast, squares).trace()
            books = (book / book.sum() for book in (ones, np.linalg.solve(forecast, ones)))
            pairs = ((book @ forecast @ book, book @ squares @ book) for book in books)
            losses[horizon].append([whole, *(np.log(v) + realised / v for v, realised in pairs)])
        model.partial_fit(returns[row : row + 10])
    return np.array([np.mean(each, axis=0) for each in losses.values()])
