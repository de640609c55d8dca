import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.book.faults import _usual_size
from msbench.data.cleaning import (
    bound_causally,
    clean,
    clean_causally,
    corrected,
    stale_days,
    usable_assets,
)
from msbench.data.returns import read_history
from tests.data.noted import by_code


def market(assets=40, days=400, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 0.008, (days, 1)) + 0.007 * rng.standard_t(5, (days, assets))
    dates = pd.bdate_range("2020-01-01", periods=days)
    return pd.DataFrame(values, dates, [f"S{i}" for i in range(assets)])


@pytest.mark.parametrize("assets", [1, 2, 40])
def test_sound_returns_are_untouched(assets):
    returns = market(assets)
    cleaned = clean(returns)
    assert cleaned.returns.equals(returns)
    assert cleaned.notes == []


@pytest.mark.parametrize("assets", [1, 2, 40])
@pytest.mark.parametrize("ratio", [1 / 2, 1 / 3, 1 / 7, 0.41, 2, 10])
def test_splits_are_named_and_bounded_and_repaired_only_on_request(ratio, assets):
    returns = market(assets)
    returns.iloc[200, 0] += np.log(ratio)
    cleaned = clean(returns)
    assert cleaned.returns.equals(returns)
    assert clean_causally(returns).equals(returns)
    assert f"S0 {returns.index[200]:%F}" in by_code(cleaned.notes)["suspected-splits"]
    assert (cleaned.bounded != returns).sum().sum() == 1
    assert abs(cleaned.bounded.iloc[200, 0]) < 0.08
    assert abs(bound_causally(returns).iloc[200, 0]) < 0.16
    assert abs(clean(returns, repair=True).returns.iloc[200, 0]) < 0.03


@pytest.mark.parametrize(("assets", "wrong"), [(1, 1), (40, 1), (40, 40)])
@pytest.mark.parametrize("size", [-0.7, 0.3, 4.6])
def test_bad_ticks_are_smoothed_and_keep_the_total(size, assets, wrong):
    sound = market(assets)
    returns = sound.copy()
    returns.iloc[200, :wrong] += size
    returns.iloc[201, :wrong] -= size
    fixed = corrected(returns)
    assert (fixed - sound).abs().max().max() < 0.05
    assert_allclose(fixed.sum(), sound.sum(), atol=1e-12)


def test_a_day_wrong_for_a_dozen_assets():
    sound = market(100)
    returns = sound.copy()
    errors = np.resize([0.08, -0.09, 0.1], 12)
    returns.iloc[200, :12] += errors
    returns.iloc[201, :12] -= errors
    cleaned = clean(returns)
    assert (cleaned.bounded != returns).iloc[200:202, :12].all(axis=None)
    assert f"{returns.index[200]:%F} (12 assets)" in by_code(cleaned.notes)["bad-tick-days"]


def test_real_crashes_survive():
    returns = market()
    returns.iloc[100] -= 0.9  # the whole market
    returns.iloc[150, 1] = np.log(0.65)  # a profit warning
    returns.iloc[200:204, 2] = [-0.9, -0.2, 0.25, -0.15]  # a collapse
    returns.iloc[300:303] += np.outer([-0.1, 0.09, -0.12], np.linspace(0.3, 1.7, 40))  # a panic
    assert clean(returns).bounded.equals(returns)
    assert_allclose(bound_causally(returns).iloc[100], returns.iloc[100])


@pytest.mark.parametrize("assets", [1, 40])
def test_stale_days_are_left_out(assets):
    returns = market(assets)
    returns.iloc[100:200] = 0
    cleaned = clean(returns)
    assert cleaned.returns.index.equals(returns.index.delete(slice(100, 200)))
    assert " 100 " in by_code(cleaned.notes)["stale-days"]


def test_one_unchanged_price_is_not_a_stale_day():
    returns = market(1)
    returns.iloc[[50, 51, 90]] = 0
    assert not stale_days(returns).any()


def test_unusable_assets_are_left_out_and_gaps_filled():
    returns = market(10).assign(flat=0.0, twin=lambda frame: frame["S9"])
    returns.iloc[:200, 0] = returns.iloc[300:, 1] = returns.iloc[50, 2] = np.nan
    cleaned = clean(returns)
    assert list(cleaned.returns) == list(usable_assets(returns)) == [*returns.columns[2:10], "twin"]
    assert cleaned.returns.notna().all(axis=None)
    notes = by_code(cleaned.notes)
    assert "flat" in notes["left-out-constant"]
    assert "S0" in notes["left-out-late"]
    assert "S1" in notes["left-out-early"]
    assert "S2 (1)" in notes["gaps"]
    assert "twin" in notes["copied-assets"]


def test_one_long_history_does_not_crowd_out_the_rest():
    returns = market(4)
    returns.iloc[:300, 1:] = np.nan
    assert clean(returns).returns.equals(returns[300:])


@pytest.mark.parametrize("causal", [bound_causally, clean_causally, stale_days])
@pytest.mark.parametrize("assets", [2, 20])
def test_causal_pieces_ignore_the_future(causal, assets):
    returns = market(assets, days=160)
    returns.iloc[:30, 0] = returns.iloc[60:70, 1] = np.nan
    returns.iloc[80:90] = 0
    returns.iloc[100, 0] -= 0.7
    returns.iloc[120:122, 1] += [0.3, -0.3]
    whole = causal(returns)
    for rows in (1, 31, 65, 71, 82, 86, 101, 121, 122):
        assert causal(returns[:rows]).equals(whole[:rows])


def test_usual_sizes_match_a_rolling_geometric_mean():
    returns = market(3)
    returns.iloc[100:170, 0], returns.iloc[::3, 1] = np.nan, 0
    expected = np.full(returns.shape, 0.02)
    for row, asset in np.ndindex(expected.shape):
        past = returns.to_numpy()[max(row - 60, 0) : row, asset]
        if len(sizes := np.abs(past[np.abs(past) > 0])) >= 10:
            expected[row:, asset] = 1.887 * np.exp(np.log(sizes).mean())
    assert_allclose(_usual_size(returns.to_numpy()), expected)


def test_the_known_faults_of_real_stock_prices(shared):
    book = read_history(shared / "data/sp500/close.csv.gz")
    suspects = pd.DataFrame(book.faults.suspects, book.returns.index, book.returns.columns)
    faults = {
        "DISCA": "2014-08-07",
        "DISCK": "2014-08-07",
        "NI": "2015-07-02",
        "EBAY": "2015-07-20",
        "BAX": "2015-07-01",
        "LNT": "2016-05-19",
        "COL": "2017-08-01",
        "NWL": "2017-09-14",
    }
    assert all(suspects.loc[day, name] for name, day in faults.items())
    for real in ("2015-08-24", "2016-02-08", "2016-06-24", "2016-11-09", "2018-02-05"):
        assert not suspects.loc[real].any()
    industries = read_history(shared / "data/industries/daily_percent.csv.gz").returns
    assert clean(industries).bounded.equals(industries)
