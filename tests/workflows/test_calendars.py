"""Calendars, padding, late feeds and crashes, through the commands. `books` holds made-up files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench._numerics.agreement import adjusted_rand
from msbench.data.cleaning import clean, clean_causally
from msbench.data.returns import read_history
from msbench.tasks.states import TASK
from msbench.workflows.discover import discover
from tests.data.calendars import random_book, walk
from tests.workflows.prices import load, market, prices_of, save

BOOKS = Path(__file__).parent / "books"
RETURNS, TRUTH = market()
ONE_STATE = ("--method", "kmeans", "--states", 1)


@pytest.fixture
def run(cli, tmp_path):
    def run(*arguments):
        out = tmp_path / "out"
        arguments = [
            save(each, tmp_path / f"{at}.csv") if isinstance(each, pd.DataFrame) else each
            for at, each in enumerate(arguments)
        ]
        result = cli("discover", *arguments, "--out", out, "--no-checks", "--no-report", "--json")
        if result.out:
            result.answer = json.loads(result.out)
            result.headline = " ".join(result.answer["headline"])
            result.states = load(out / "states.csv")["state"]
            result.assets = pd.read_csv(out / "assets.csv", index_col="asset")
        return result

    return run


@pytest.mark.parametrize("name", ["weekends_filled", "stocks_and_coin", "pence_most_assets"])
def test_yearly_figures_are_those_of_the_right_returns(run, name):
    right = np.expm1(pd.read_csv(BOOKS / f"{name}.expected.csv", index_col=0, parse_dates=True))
    result = run(BOOKS / f"{name}.csv", *ONE_STATE)
    assert result.states.index.equals(right.index)
    assert_allclose(result.assets["mean"], 252 * right.mean(), atol=1e-6)
    assert_allclose(result.assets["volatility"], 252**0.5 * right.std(), atol=1e-6)


@pytest.mark.parametrize("name", ["weekends_filled", "stocks_and_coin", "pence_most_assets"])
def test_a_graph_is_that_of_the_right_returns(cli, tmp_path, name):
    def edges(file, *options):
        out = tmp_path / file
        cli("graph", BOOKS / file, "--out", out, "--method", "mst", "--bootstrap", 0, *options)
        return pd.read_csv(out / "edges.csv")

    right = edges(f"{name}.expected.csv", "--kind", "log-returns")
    pd.testing.assert_frame_equal(edges(f"{name}.csv"), right, atol=1e-5)


@pytest.mark.parametrize("name", ["weekends_filled", "stocks_and_coin", "pence_most_assets"])
def test_a_scenario_gets_the_right_returns(name):
    sample = TASK.generators["file"].make(np.random.default_rng(0), path=BOOKS / f"{name}.csv")
    right = pd.read_csv(BOOKS / f"{name}.expected.csv", index_col=0)
    assert_allclose(sample.observed.returns, right, atol=1e-9)


@pytest.mark.parametrize(
    ("command", "options", "table"),
    [
        ("backtest", ("--method", "jump", "--warm-up-years", 1), "summary.csv"),
        ("risk", ("--method", "ewma"), "risk.csv"),
    ],
)
def test_weekends_and_pence_change_no_figure(cli, tmp_path, command, options, table):
    days = pd.date_range("2020-01-01", RETURNS.index[-1], name="date")
    right = prices_of(RETURNS).assign(COIN=(coin := walk(days, np.random.default_rng(0))))
    messy = right.reindex(days).ffill().assign(COIN=coin)
    messy.iloc[450:, 0] /= 100

    def figures(prices):
        out = tmp_path / "out"
        cli(command, save(prices, tmp_path / "p.csv"), "--out", out, "--no-report", *options)
        return pd.read_csv(out / table)

    pd.testing.assert_frame_equal(figures(messy), figures(right), atol=1e-6)


def test_assets_padded_after_their_end_are_named_and_take_no_state(run):
    result = run(BOOKS / "padded_delisted.csv")
    assert "lacks 3 assets" in result.headline
    assert result.answer["lacking"] == ["SA", "SB", "SC"]
    assert not {"SA", "SB", "SC"} & set(result.assets.index)
    assert adjusted_rand(result.states, load(BOOKS / "padded.truth.csv")["true_state"]) > 0.78


def test_a_graph_says_which_assets_it_lacks(cli, tmp_path):
    options = ("--out", tmp_path, "--method", "mst", "--bootstrap", 0)
    assert "explain: SA, SB and SC." in cli("graph", BOOKS / "padded_delisted.csv", *options).out


def test_padding_before_a_listing_and_over_weekends_takes_no_state(run):
    prices = prices_of(RETURNS)
    prices.iloc[:150, :3] = np.nan
    result = run(prices.asfreq("D").ffill().bfill())
    assert result.states.equals(run(prices).states)
    assert (result.states == TRUTH[result.states.index]).mean() > 0.95


@pytest.mark.parametrize("command", ["discover", "backtest"])
def test_coarse_prices_get_a_message(cli, tmp_path, command):
    result = cli(command, BOOKS / "penny_ticks.csv", "--out", tmp_path / "out")
    assert result.code == 2
    assert "too coarse" in result.err.splitlines()[-1]


def own_volatility(prices):
    years = (prices.index[-1] - prices.index[0]).days / 365.25
    return np.sqrt(np.square(prices.pct_change()).sum() / years)


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_calendars_keeps_totals_and_volatilities(seed, tmp_path):
    prices, own = random_book(seed, years=6, whole=True)
    calendar = [None, None, list(own)[-1]][seed % 3]
    options = {"method": "kmeans", "states": 1, "checks": False, "report": False}
    found = discover(prices, out=tmp_path, calendar=calendar, **options)
    reported = found.by_asset.set_index("asset")["volatility"]
    for name, series in own.items():
        series = series[: found.book.returns.index[-1]]
        assert reported[name] == pytest.approx(own_volatility(series), rel=0.06)
        if calendar is None:
            total = found.book.returns[name].sum()
            assert total == pytest.approx(np.log(series.iloc[-1] / series.iloc[0]))


@pytest.mark.parametrize("as_returns", [False, True])
def test_the_calendar_of_a_coin_gives_every_day_a_state_and_no_stock_a_return(run, as_returns):
    days = pd.date_range(RETURNS.index[0], RETURNS.index[-1], name="date")
    coin = pd.Series(np.random.default_rng(0).normal(0, 0.03, len(days)), days)
    returns = RETURNS.reindex(days).assign(COIN=coin)
    result = run(returns if as_returns else prices_of(returns), "--calendar", "COIN", *ONE_STATE)
    assert result.states.index.equals(days)
    # Business days are 261 a year.
    expected = [*(261**0.5 * RETURNS.std()), 365**0.5 * coin.std()]
    assert_allclose(result.assets["volatility"], expected, rtol=0.005)


def test_a_feed_that_is_blank_on_the_last_day_is_in_the_headline(run):
    prices = prices_of(RETURNS)
    prices.iloc[-1, 2] = np.nan
    result = run(prices, "--strict")
    today, yesterday = (f"{date:%F}" for date in prices.index[[-1, -2]])
    assert (
        f"lacks 1 asset with no price on that date, last seen: A2 ({yesterday})" in result.headline
    )
    assert (result.answer["date"], result.answer["last_dates"]["A2"]) == (today, yesterday)
    assert result.code == 3


def test_a_coin_that_stops_on_sunday_is_late_on_monday(run):
    prices = pd.read_csv(BOOKS / "stocks_and_coin.csv", index_col=0)[:"2024-03-25"]
    prices.iloc[-1, -1] = np.nan
    assert f"last seen: {prices.columns[-1]} (2024-03-24)" in run(prices, *ONE_STATE).headline


@pytest.mark.parametrize("days", [1, 10, 60])
def test_fresher_files_evict_no_other_asset(run, days):
    prices = prices_of(RETURNS)
    result = run(prices.iloc[:, :2], prices.iloc[:-days, 2:])
    assert result.assets.index.unique().tolist() == list(prices)
    assert result.states.index[-1] == prices.index[-days - 1]
    assert f"do not count yet, as the other assets have none: A0 ({prices.index[-1]:%F})" in (
        result.headline
    )


@pytest.mark.parametrize("days", [1, 10, 60])
def test_one_late_file_holds_back_no_other_asset(run, days):
    prices = prices_of(RETURNS)
    result = run(prices.iloc[:-days, :1], prices.iloc[:, 1:])
    assert result.states.index[-1] == prices.index[-1]
    assert f"last seen: A0 ({prices.index[-days - 1]:%F})" in result.headline


def test_a_halving_counts_unless_it_is_repaired(run):
    returns = RETURNS.copy()
    returns.iloc[200, 0] = -0.5
    given, repaired = run(returns, *ONE_STATE), run(returns, *ONE_STATE, "--repair")
    assert given.assets["volatility"]["A0"] == pytest.approx(252**0.5 * returns["A0"].std(), 1e-5)
    assert f"A0 {returns.index[200]:%F} (-50%). Kept as given; --repair" in given.err
    assert repaired.assets["volatility"]["A0"] == pytest.approx(
        252**0.5 * RETURNS["A0"].std(), rel=0.01
    )
    assert (run(returns).states == TRUTH).mean() > 0.97


@pytest.mark.parametrize(
    ("file", "period", "asset", "date", "move"),
    [
        ("panels/us315_percent.csv.gz", 2000, "AAPL", "2000-09-29", -0.52),
        ("panels/ftse64_prices.csv.gz", 2009, "NWG.L", "2009-01-19", -0.67),
        ("macro/ecb_eurofxref_hist.csv.gz", 2015, "CHF", "2015-01-15", -0.14),
    ],
)
def test_real_crashes_are_kept(shared, file, period, asset, date, move):
    book = read_history(shared / "data" / file, start=period, end=period)
    for returns in (book.returns, clean(book).returns, clean_causally(book.returns)):
        assert np.expm1(returns.loc[date, asset]) == pytest.approx(move, abs=0.01)


@pytest.mark.parametrize("coins", [1, 42])
def test_the_sp500_beside_coins(shared, run, coins):
    crypto = pd.read_csv(shared / "data/macro/crypto_2022.csv.gz", index_col=0).iloc[:, :coins]
    index = shared / "data/macro/spx_stooq.csv.gz"
    result = run(index, crypto, "--start", 2022, "--end", 2022, *ONE_STATE)
    assert result.assets["volatility"]["spx_stooq"] == pytest.approx(0.242, abs=0.001)
    assert len(result.states) == 251
