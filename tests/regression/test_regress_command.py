import json

import numpy as np
import pandas as pd
import pytest

from msbench.workflows.regress import TABLES, regress
from tests.browser import PHONE, check_page, open_page

QUICK = ("--param", "n_sweeps=200", "--param", "n_chains=2", "--refits", 2)
HOSTILE = "=1+1 <img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """A stock follows yesterday's oil return in calm times, and opposes it in wild ones."""
    rng = np.random.default_rng(0)
    wild, oil = np.arange(500) // 50 % 2 == 0, rng.normal(size=500)
    stock = np.where(wild, -1, 1) * np.roll(oil, 1) + rng.normal(0, np.where(wild, 0.8, 0.2))
    returns = pd.DataFrame({"stock": stock, HOSTILE: oil}, pd.bdate_range("2020", periods=500))
    path = tmp_path_factory.mktemp("series") / "prices.csv"
    (100 * np.exp(returns.cumsum() / 100)).to_csv(path, index_label="date")
    return path


@pytest.fixture(scope="module")
def out(prices):
    params = {"n_sweeps": 400, "n_chains": 2}
    regress(prices, targets=["stock"], out=prices.parent / "out", lags=2, refits=2, params=params)
    return prices.parent / "out"


def test_the_files_hold_the_planted_structure(out, prices):
    tables = {name: pd.read_csv(out / f"{name}.csv") for name in TABLES}
    on_oil = tables["coefficients"].set_index("variable").loc[f"'{HOSTILE} return"]
    assert on_oil["mean"].tolist() == pytest.approx([1, 0, -1, 0], abs=0.15)
    series = pd.read_csv(prices, index_col="date")
    wild = pd.Series(np.arange(500) // 50 % 2 == 0, series.index)
    states = tables["states"].set_index("date")["state"]
    assert (states == wild[states.index]).mean() > 0.97
    ratios = tables["scores"].set_index("method")["mse_ratio"]
    assert ratios["switching-tensor"] < 0.6
    assert ratios.drop("switching-tensor").min() > 0.9
    forecast = tables["forecasts"].iloc[0]
    assert forecast["origin"] == series.index[-1]
    assert forecast["last_value"] == pytest.approx(series["stock"].iloc[-1])
    last_oil = 100 * np.log(series[HOSTILE]).diff().iloc[-1]
    assert forecast["forecast"] == pytest.approx(last_oil, abs=0.2)


def test_the_report_draws_on_a_phone(out):
    text = check_page(out / "report.html", width=PHONE)
    assert "What predicts stock" in text
    assert "beats a no-change forecast" in text
    assert "=1+1 <img" in text


def test_dates_in_the_report_do_not_shift_with_the_time_zone(out, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    origins = pd.read_csv(out / "rolling.csv", parse_dates=["origin"])["origin"]
    with open_page(out / "report.html") as page:
        tip = page.evaluate(
            "document.querySelector('.chart').drawn.view.scenegraph().root.items[0].items"
            ".find(mark => mark.name === 'layer_0_pathgroup').items[0].items[0].items[0].tooltip"
        )
    assert pd.Timestamp(tip["date"]) == origins.min()


def test_chains_that_disagree_are_flagged_everywhere(cli, prices, tmp_path):
    short = ("--param", "n_sweeps=8", "--param", "max_sweeps=16", "--refits", 1, "--lags", 2)
    scheduled = "--out", tmp_path, "--json", "--strict"
    result = cli("regress", prices, "--target", "Stock", *scheduled, *short)
    answer = json.loads(result.out)
    assert (result.code, answer["converged"]) == (1, False)
    assert answer["headline"][0].startswith("The chains disagree")
    assert {"not-converged", "refits-not-converged"} <= set(answer["codes"]["warnings"])
    assert answer["forecasts"][0]["forecast"] == pytest.approx(
        pd.read_csv(tmp_path / "forecasts.csv").at[0, "forecast"]
    )
    assert not pd.read_csv(tmp_path / "forecasts.csv")["converged"].any()
    assert "not reliable" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--start", "2021-06"], "too few rows: 86 are left"),
        (["--layout", "midas"], "too few rows"),
        (["--driver", "stok"], "did you mean 'stock'"),
        (["--states", 0], "--states 0"),
        (["--horizon", -1], "--horizon -1"),
        (["--horizon", 0, "--driver", "stock"], "but there are none"),
        (["--lags", 5000], "limit of 4,096"),
        (["--weeks", 2], "--layout midas"),
        (["--param", "rnk=2"], "did you mean 'rank'"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cli, prices, tmp_path, options, message):
    result = cli("regress", prices, "--target", "stock", "--out", tmp_path / "out", *options)
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (tmp_path / "out").exists()


def test_industry_returns_on_oil_volatility(cli, shared, tmp_path):
    files = [shared / "data/macro/wti_daily.csv", shared / "data/industries/daily_percent.csv.gz"]
    result = cli(
        "regress",
        *files,
        *("--target", "Enrgy", "--driver", "Enrgy", "--good-bad", "wti_daily"),
        *("--layout", "midas", "--states", 1, "--horizon", 2, "--start", 2015),
        *("--out", tmp_path, "--json", *QUICK),
    )
    assert result.code == 0
    answer = json.loads(result.out)
    assert "wti_daily 2020-04-20" in answer["warnings"][0]
    assert any("returns in percent" in note and "Enrgy" in note for note in answer["notes"])
    assert answer["last_dates"]["Enrgy"] == answer["date"] == "2025-04-30"
    assert len(pd.read_csv(tmp_path / "coefficients.csv")) == 3 * 4 * 4
    assert np.isfinite(pd.read_csv(tmp_path / "scores.csv")["mse"]).all()


def test_a_horizon_of_zero_finds_the_same_days_driver_and_never_the_target_itself(cli, tmp_path):
    index, noise = np.random.default_rng(0).normal(size=(2, 400))
    returns = {"index": index, "fear": -4 * index + 0.5 * np.roll(index, 1) + noise}
    prices = 50 * np.exp(pd.DataFrame(returns, pd.bdate_range("2020", periods=400)).cumsum() / 100)
    prices.to_csv(tmp_path / "p.csv", index_label="date")
    options = ("--target", "fear", "--lags", 1, "--states", 1, "--out", tmp_path / "out", *QUICK)
    for horizon, slope, title in ((1, 0.5, "What predicts fear"), (0, -4, "in the same day")):
        assert cli("regress", tmp_path / "p.csv", "--horizon", horizon, *options).code == 0
        found = pd.read_csv(tmp_path / "out/coefficients.csv").set_index("variable")
        on_index = found.loc["index return"]
        assert on_index["lower"] - 0.1 < slope < on_index["upper"] + 0.1
        assert abs(found.at["fear return", "mean"]) < 0.2
        assert title in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    latest = pd.read_csv(tmp_path / "out/forecasts.csv").iloc[0]
    assert latest["forecast"] == pytest.approx(-4 * index[-1], abs=0.5)
    assert latest["last_value"] == pytest.approx(prices["fear"].iloc[-2])


@pytest.mark.long
def test_vix_and_ovx_converge_in_the_fit_and_every_refit(cli, shared, tmp_path):
    names = ["vix_daily.csv", "OVXCLS.csv", "wti_daily.csv", "spx_stooq.csv.gz", "DTWEXBGS.csv"]
    options = ("--target", "vix_daily", "--target", "ovxcls", "--states", 3, "--param", "rank=2")
    files = [shared / "data/macro" / name for name in names]
    assert cli("regress", *files, *options, "--out", tmp_path).code == 0
    assert pd.read_csv(tmp_path / "rolling.csv")["converged"].all()
