"""Daily, weekly and monthly assets in one book, through the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.data.returns import read_history, read_returns
from msbench.workflows.backtest import backtest
from msbench.workflows.discover import discover
from msbench.workflows.graph import graph
from msbench.workflows.risk import risk
from tests.data.calendars import walk
from tests.workflows.prices import load

BOOKS = Path(__file__).parent / "books"
FUND = load(BOOKS / "monthly_fund.csv")
DAYS = pd.bdate_range("2001-01-01", "2020-12-31", name="date")
STEPS = {"daily": "B", "weekly": "W-FRI", "monthly": "BME"}


def random_mix(seed):
    """Return prices, blank or carried between their dates, and each asset's own volatility."""
    rng = np.random.default_rng(seed)
    days = DAYS[: len(DAYS) - rng.integers(25)]
    own = {}
    for number, step in enumerate(rng.choice(list(STEPS), rng.integers(2, 7))):
        dates = days.intersection(pd.date_range(days[0], days[-1], freq=STEPS[step]))
        own[f"{step}{number}"] = walk(dates, rng, rng.uniform(0.05, 0.3))
    prices = pd.concat(own, axis=1, sort=True).rename_axis("date")
    right = pd.Series({name: volatility(np.log(each).diff()) for name, each in own.items()})
    return (prices.ffill() if seed % 2 else prices), right


def volatility(returns):
    years = (returns.index[-1] - returns.index[0]).days / 365.25
    return np.sqrt(np.square(returns).sum() / years)


def close_to(right, rel=0.15):
    """Twenty years of monthly returns give a volatility to within 4.6%, as a standard error."""
    return pytest.approx(right.to_dict(), rel=rel)


@pytest.mark.parametrize(
    ("weights", "low", "high"), [("w_idx.csv", 0.15, 0.175), ("w_fund.csv", 0.03, 0.042)]
)
def test_a_daily_index_beside_a_monthly_fund(cli, tmp_path, weights, low, high):
    """The index has a volatility of 16%, and the fund strays from it by 3.3%."""
    options = ("--weights", BOOKS / weights, "--out", tmp_path, "--no-report", "--strict")
    assert cli("risk", BOOKS / "monthly_fund.csv", *options).code == 0
    assert low < pd.read_csv(tmp_path / "risk.csv")["volatility"][0] < high


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(18))
def test_spans_give_each_asset_of_any_mix_its_own_volatility(seed, causal):
    prices, right = random_mix(seed)
    book = read_history(prices, causal=causal)
    years = book.spans.div(book.pace if causal else book.periods_per_year, axis=0)
    # Each return is annualised by its own span, so that a wrong span cannot hide in a total.
    assert np.sqrt((book.returns**2 / years).mean()).to_dict() == close_to(right)
    assert book.warnings == []


@pytest.mark.parametrize("seed", range(1, 5))
def test_the_commands_give_each_asset_of_any_mix_its_own_volatility(seed, tmp_path):
    prices, right = random_mix(seed)
    assert volatility(read_returns(prices)).to_dict() == close_to(right)
    options = {"report": False}
    states = discover(
        prices, out=tmp_path / "states", method="kmeans", states=1, checks=False, **options
    )
    fitted = states.by_asset.set_index("asset")["volatility"]
    assert fitted.to_dict() == close_to(right[fitted.index])
    assert 2 * len(fitted) >= len(right)
    found = risk(prices, out=tmp_path / "risk", method="ewma", params={"half_life": 500}, **options)
    assert found.contributions["volatility"].to_dict() == close_to(right, rel=0.2)


@pytest.mark.parametrize("carried", [False, True])
def test_a_backtest_and_a_graph_of_the_index_and_the_fund(tmp_path, carried):
    prices = FUND.ffill() if carried else FUND
    options = {"out": tmp_path, "report": False}
    for held, right, per_year in ({"IDX": 1}, 0.16, 261), ({"FUND": 1, "IDX": -1}, 0.033, 12):
        found = backtest(prices, method="kmeans", states=1, weights=held, **options)
        assert found.periods_per_year == pytest.approx(per_year, rel=0.04)
        market = found.result.forecasts["market"]
        assert market.std() * found.periods_per_year**0.5 == pytest.approx(right, rel=0.15)
    edges = graph(
        prices, method="mst", bootstrap=0, out=tmp_path / "graph", report=False
    ).fitted_edges
    assert edges["weight"].item() > 0.95


@pytest.mark.parametrize("seed", range(3, 6))
def test_cutting_a_mix_changes_no_earlier_row(seed, tmp_path):
    prices = random_mix(seed)[0][:"2006"]
    whole = risk(prices, out=tmp_path, method="ewma", horizon=4, report=False).history
    book = read_history(prices, causal=True)
    for last in whole.index[[0, len(whole) // 3, len(whole) // 2, -9]]:
        cut = risk(prices[:last], out=tmp_path, method="ewma", horizon=4, report=False).history
        assert cut.equals(whole[:last])
        assert read_history(prices[:last], causal=True).spans.equals(book.spans[:last])


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize("weights", ["w_idx.csv", "w_fund.csv"])
def test_a_model_keeps_its_frequency_every_morning(tmp_path, weights, carried):
    prices = FUND.ffill() if carried else FUND
    options = {"method": "ewma", "weights": BOOKS / weights, "report": False}
    risk(prices[:-28], out=tmp_path, **options)
    for stop in range(len(prices) - 24, len(prices) + 1, 4):
        later = risk(prices[stop - 4 : stop], out=tmp_path, model=tmp_path, report=False)
        assert later.warnings == []
    whole = risk(prices, out=tmp_path / "whole", **options)
    pd.testing.assert_frame_equal(later.figures, whole.figures, rtol=1e-9, atol=0)


def test_a_fund_that_is_late_keeps_the_book_monthly_and_is_a_warning(tmp_path):
    prices = FUND.assign(FUND=FUND["FUND"][:-60])
    found = risk(prices, out=tmp_path, weights=BOOKS / "w_fund.csv", method="ewma", report=False)
    assert found.figures["volatility"][1] == pytest.approx(0.033, rel=0.15)
    assert [note.code for note in found.warnings] == ["after-calendar"]
