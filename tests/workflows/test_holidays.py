"""Holidays are no warning over a year's end, while a feed that has stopped is one."""

import numpy as np
import pandas as pd
import pytest

from msbench.data.cleaning import clean
from msbench.data.returns import read_history
from msbench.workflows.discover import discover
from msbench.workflows.risk import risk
from tests.data.calendars import walk

DAYS = pd.bdate_range("2022-06-01", "2024-01-31", name="date")
HOLIDAYS = {
    "us": ["12-25", "01-01", "01-15", "07-04"],
    "de": ["12-24", "12-25", "12-26", "12-31", "01-01", "05-01"],
    "jp": ["12-31", "01-01", "01-02", "01-03", "01-08", "05-03", "05-04", "05-05"],
    "cn": ["01-01", *(f"01-{day}" for day in range(21, 30))],
}
BOOKS = [["us", "us", "us"], ["us", "de"], ["us", "de", "de", "jp", "cn"], ["cn", "cn", "us"]]


def book_of(exchanges):
    rng = np.random.default_rng(0)
    prices = {
        f"{exchange}{number}": walk(DAYS[~DAYS.strftime("%m-%d").isin(HOLIDAYS[exchange])], rng)
        for number, exchange in enumerate(exchanges)
    }
    return pd.concat(prices, axis=1, sort=True)


def codes(*notes):
    return {note.code for note in notes if note.severity == "warning"}


@pytest.fixture
def run(tmp_path):
    def run(prices, **options):
        return codes(*risk(prices, out=tmp_path, report=False, **options).notes)

    return run


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize("exchanges", BOOKS[1:], ids="+".join)
def test_no_holiday_of_a_years_end_is_a_warning(run, tmp_path, exchanges, carried):
    prices = book_of(exchanges)
    closures = prices.reindex(DAYS).isna().any(axis=1)
    prices = prices.reindex(DAYS).ffill() if carried else prices
    run(prices[:"2023-12-21"], method="ewma")
    for date in prices["2023-12-22":].index.intersection(DAYS[closures]):
        assert run(prices[:date].tail(15), model=tmp_path) == set(), date
        book = read_history(prices[:date])
        assert codes(*book.notes, *clean(book).notes) == set(), date


@pytest.mark.parametrize("date", ["2023-12-26", "2024-01-03", "2024-01-29"])
def test_a_fresh_run_on_a_holiday_is_no_warning(run, date):
    assert run(book_of(BOOKS[2])[:date], method="ewma") == set()


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize(
    ("stopped", "expected"),
    [
        (["de1"], {"no-last-price", "held-unpriced"}),
        (["us0", "de1", "de2"], {"after-calendar"}),
        (["us0", "de1", "de2", "jp3", "cn4"], {"stale-days", "no-new-rows"}),
    ],
)
def test_a_feed_that_stops_is_a_warning(run, tmp_path, stopped, expected, carried):
    prices = book_of(BOOKS[2])[:"2023-11-30"]
    run(prices[:-9], method="ewma")
    prices.loc[prices.index[-9:], stopped] = np.nan
    prices = prices.ffill() if carried else prices
    assert run(prices, model=tmp_path) & expected
    if carried or len(stopped) < prices.shape[1]:
        assert run(prices, method="ewma") & expected


def test_a_lone_row_may_follow_a_holiday_like_last_years(run, tmp_path):
    prices = book_of(["cn", "cn"])
    run(prices[:"2024-01-19"], method="ewma")
    assert run(prices["2024-01-30":], model=tmp_path) == set()


def test_an_asset_that_never_missed_a_date_is_late_at_once(run):
    prices = book_of(BOOKS[0])
    prices.iloc[-1, 0] = np.nan
    assert run(prices, method="ewma") == {"no-last-price", "held-unpriced"}


@pytest.mark.parametrize(("command", "method"), [(risk, "ewma"), (discover, "jump")])
def test_a_model_given_no_new_rows_warns(tmp_path, command, method):
    prices, options = book_of(BOOKS[0]), {"report": False}
    command(prices, out=tmp_path, method=method, **options)
    again = command(prices, out=tmp_path / "again", model=tmp_path, **options)
    assert codes(*again.notes) == {"no-new-rows"}
