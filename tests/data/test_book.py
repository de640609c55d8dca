import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench._numerics.screen import stale_rows
from msbench.data.book import Book
from msbench.data.cleaning import clean
from msbench.data.frequency import is_holiday_gap
from msbench.data.returns import read_history
from msbench.errors import InputError
from tests.data.calendars import log_returns, random_book, walk
from tests.data.noted import by_code

DAYS = pd.date_range("2021-01-04", periods=200)
WEEKDAYS = DAYS[DAYS.day_of_week < 5]


def book_of(prices, **options):
    return Book.of(log_returns(prices), **options)


def stocks_and_coins(stocks, coins):
    rng = np.random.default_rng(0)
    prices = {f"S{k}": walk(WEEKDAYS, rng) for k in range(stocks)}
    return pd.DataFrame(prices | {f"C{k}": walk(DAYS, rng) for k in range(coins)})


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_calendars_keeps_each_total_return(seed, causal):
    prices, own = random_book(seed)
    book = book_of(prices, causal=causal)
    end = book.returns.index[-1]
    expected = [np.log(series[:end].iloc[-1] / series.iloc[0]) for series in own.values()]
    assert_allclose(book.returns.sum(), expected, atol=1e-12)
    assert (prices.index[-1] - end).days <= 4


@pytest.mark.parametrize("seed", range(25))
def test_cutting_a_causal_book_changes_no_earlier_row(seed):
    prices, own = random_book(seed, years=1)
    rng = np.random.default_rng(seed)
    prices.iloc[rng.integers(len(prices)) :, 0] /= 100
    calendar = next(iter(own)) if seed % 3 == 0 else None
    whole = book_of(prices, causal=True, calendar=calendar)
    for last in rng.choice(whole.returns.index[5:], 4):
        cut = book_of(prices[:last], causal=True, calendar=calendar)
        for part in ("returns", "spans", "resting", "pace"):
            assert getattr(cut, part).equals(getattr(whole, part)[:last]), part


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("stocks", "coins"), [(3, 1), (1, 1), (1, 30)])
def test_stocks_set_the_calendar_however_many_coins_there_are(stocks, coins, padded, causal):
    prices = stocks_and_coins(stocks, coins)
    book = book_of(prices.ffill() if padded else prices, causal=causal)
    assert book.returns.index.equals(WEEKDAYS[1:])
    assert_allclose(book.returns, log_returns(prices.loc[WEEKDAYS]))
    assert (book.periods_per_year, book.warnings) == (252, [])


@pytest.mark.parametrize(("stocks", "coins"), [(3, 1), (2, 6)])
def test_the_calendar_of_a_coin_invents_no_return_and_fits_see_no_weekend(stocks, coins):
    prices = stocks_and_coins(stocks, coins)
    book = book_of(prices.ffill(), calendar="c0")
    assert book.periods_per_year == 365
    assert book.lacking_on(pd.Timestamp("2021-03-07")).empty  # a Sunday
    assert_allclose(book.returns, log_returns(prices))
    cleaned = clean(book)
    assert cleaned.given.equals(book.returns)
    assert_allclose(cleaned.bounded, log_returns(prices.loc[WEEKDAYS]), atol=1e-12)


def test_an_unknown_calendar_is_refused():
    with pytest.raises(InputError, match="did you mean 'C0'"):
        book_of(stocks_and_coins(1, 1), calendar="C00")


def test_one_saturday_session_does_not_open_the_weekends():
    prices = stocks_and_coins(1, 1)
    prices.loc["2021-04-10", "S0"] = 1.01 * prices.loc["2021-04-09", "S0"]
    dates = book_of(prices).returns.index
    assert dates.difference(WEEKDAYS).strftime("%F").tolist() == ["2021-04-10"]


def test_padding_reads_as_blanks_do():
    blank = stocks_and_coins(4, 0)
    blank.iloc[:40, 0] = blank.iloc[100:, 1] = blank.iloc[60:80, 2] = np.nan
    padded = book_of(blank.ffill().bfill())
    assert padded.returns.equals(book_of(blank).returns)
    assert padded.lacking_on(blank.index[-1]).to_dict() == {"S1": blank.index[99]}
    assert "S1 (44), S0 (40) and S2 (20)" in by_code(padded.warnings)["padded-prices"]


@pytest.mark.parametrize("causal", [False, True])
def test_a_rate_of_zero_and_a_padded_week_of_holidays_are_no_warnings(causal):
    prices = stocks_and_coins(4, 0)
    prices.iloc[50:57] = np.nan
    returns = log_returns(prices.ffill()).assign(RF=0.0)
    returns.iloc[:30, -1] = 1e-5
    book = Book.of(returns, causal=causal)
    assert book.warnings == []
    assert book.returns.notna().all(axis=None)
    assert len(book.returns) == len(returns) - 7


def test_rows_that_continue_a_model_keep_an_unchanged_price_and_the_weekend():
    prices = stocks_and_coins(2, 3)["2021-01-08":"2021-01-11"]
    prices.iloc[-1, 0] = prices.iloc[0, 0]
    book = book_of(prices, causal=True, continued=True)
    assert_allclose(book.returns, log_returns(prices.iloc[[0, -1]]))
    assert book.warnings == []


@pytest.mark.parametrize("factor", [100, 1 / 100, 1 / 1000])
def test_a_change_of_unit_is_corrected_unasked(factor):
    prices = stocks_and_coins(2, 0)
    changed = prices.copy()
    changed.iloc[70:90] *= factor
    book = book_of(changed)
    assert_allclose(book.returns, log_returns(prices), atol=1e-12)
    assert book.warnings[0].code == "unit-change"


def test_the_last_day_of_a_collapse_is_no_change_of_unit():
    prices = stocks_and_coins(0, 3)
    prices.iloc[100:, 0] *= 0.4
    prices.iloc[101:, 0] /= 100
    assert_allclose(book_of(prices).returns, log_returns(prices))


@pytest.mark.parametrize("closed", [2, 9, 10])
def test_one_length_of_holiday_holds_for_holes_and_for_stale_days(closed):
    dates = pd.bdate_range("2024-01-01", periods=100)
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (100, 4)), dates)
    returns.iloc[50 : 50 + closed] = 0
    is_holiday = closed < 10
    assert is_holiday_gap(dates[49], dates[50 + closed], 252) == is_holiday
    assert (read_history(returns[returns.any(axis=1)]).warnings == []) == is_holiday
    assert (by_code(Book.of(returns).notes)["stale-days"].severity == "info") == is_holiday


@pytest.mark.parametrize(("still", "stale"), [(4, False), (5, True)])
def test_a_book_and_the_estimators_take_a_price_as_stale_from_the_same_day(still, stale):
    values = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    values[200 : 200 + still, 0] = 0
    last = 199 + still
    book = Book.of(pd.DataFrame(values, pd.bdate_range("2020", periods=300)), causal=True)
    assert np.isnan(book.returns.iat[last, 0]) == stale
    assert stale_rows(values[:, :1], hindsight=False)[last] == stale
