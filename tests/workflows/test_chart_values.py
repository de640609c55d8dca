"""Every dated value that a page draws, and what its tooltip calls it, against the files beside it.

The histories are long enough for every line to be thinned.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.made_up import dated_cube
from msbench.workflows.report import report
from tests.workflows.prices import load, market, prices_of, save

RETURNS = market(days=2000, assets=3)[0]


def dated_layers(page):
    """Return the mark, the title of the value in the tooltip, and the rows of each dated layer."""

    def walk(part, data):
        data = part.get("data", data)
        for child in [*part.get("layer", []), *part.get("vconcat", []), part.get("spec")]:
            yield from walk(child, data) if child else ()
        encoding = part.get("encoding", {})
        if encoding.get("x", {}).get("type") == "temporal":
            rows = pd.DataFrame(spec["datasets"][data["name"]])
            rows.index = pd.to_datetime(rows[encoding["x"]["field"]])
            titles = {each["field"]: each.get("title") for each in encoding["tooltip"]}
            yield part["mark"]["type"], titles.get("value"), rows

    layers = []
    for text in re.findall(r'application/json">(.*?)</script>', page.read_text("utf-8")):
        spec = json.loads(text)
        layers += walk(spec, None)
    return layers


def check(rows, expected, tolerance=1e-9):
    assert rows["value"].to_numpy() == pytest.approx(expected[rows.index], abs=tolerance)


@pytest.fixture
def run(cli, tmp_path):
    def run(command, *options, prices=None):
        path = save(prices_of(RETURNS) if prices is None else prices, tmp_path / "prices.csv")
        cli(command, path, "--out", tmp_path / "out", *options)
        return tmp_path / "out", dated_layers(tmp_path / "out/report.html")

    return run


def check_risk(out, layers):
    history = load(out / "history.csv")
    columns = {
        "Yearly volatility": history["volatility"],
        "Value at risk": history["var_99"],
        "Loss": -history["return"],
        "Value at risk, breached by an unknown loss": history["var_99"][history["return"].isna()],
    }
    for mark, title, rows in layers:
        check(rows, columns[title])
        assert (mark == "line") == (title in ("Yearly volatility", "Value at risk"))
    marked = [rows for mark, _, rows in layers if mark in ("circle", "point")]
    assert set(pd.concat(marked).index) == set(history.index[history["breach_99"] == 1])
    return history


def test_risk(run):
    out, layers = run("risk", "--method", "ewma")
    history = check_risk(out, layers)
    year, whole = (rows for _, title, rows in layers if title == "Yearly volatility")
    assert year.index.tolist() == history.index[-261:].tolist()
    assert len(whole) < len(history)
    assert whole["value"].max() == pytest.approx(history["volatility"].max())


def test_risk_shows_no_loss_that_a_stored_model_did_not_keep(run, tmp_path):
    dates = pd.to_datetime(["2020-07-29", "2020-07-30"]).rename("date")
    prices = pd.DataFrame([[100.0, 50.0, 20.0], [97.0, 49.5, 20.1]], dates, ["A0", "A1", "A2"])
    with np.load(Path(__file__).parent / "stored_models/risk-v2.npz") as stored:
        breached = stored["record.model_breach"].copy()
        breached[[20, 70]] = 1
        np.savez(tmp_path / "old.npz", **{**stored, "record.model_breach": breached})
    out, layers = run("risk", "--model", tmp_path / "old.npz", prices=prices)
    check_risk(out, layers)
    assert [len(rows) for mark, _, rows in layers if mark == "point"] == [2]


def test_discover(run):
    volume = np.random.default_rng(1000).integers(1000, 9000, (len(RETURNS) + 1, 3))
    prices = prices_of(RETURNS)
    wide = {"close": prices, "volume": pd.DataFrame(volume, prices.index, prices.columns)}
    long = pd.concat(wide, axis=1).stack().rename_axis(["date", "ticker"])
    out, layers = run("discover", "--no-checks", prices=long)
    states, mean = load(out / "states.csv"), RETURNS.mean(axis=1)
    traded = wide["volume"][1:].sum(axis=1)
    columns = {"Return": mean, "Volume": traded / traded.median()}
    columns["Probability"] = load(out / "probabilities.csv").iloc[:, -1]
    assert {title for _, title, _ in layers} == {None, "Growth of 1", *columns}
    for mark, title, rows in layers:
        if mark == "rect":
            for spell in rows.itertuples():
                column = "stress" if spell.state.startswith("Stress") else "state"
                days = states.loc[spell.start : spell.end, column].tolist()
                assert days == [int(re.search(r"\d+", spell.state)[0])] * spell.length
        else:
            grown = (1 + mean[rows.index[0] :]).cumprod()
            check(rows, grown if title == "Growth of 1" else columns[title], 1e-6)


def test_backtest(run):
    out, layers = run("backtest", "--method", "jump", "--refit-months", 36)
    wealth = (1 + load(out / "daily.csv")).cumprod()
    tables = {"Growth of 1": wealth, "Below the peak": wealth / wealth.cummax().clip(1) - 1}
    assert [title for _, title, _ in layers] == list(tables)
    for _, title, rows in layers:
        for (strategy, line), points in rows.groupby(["panel", "line"]):
            blind = "equal_weight" if strategy == "market_or_cash" else f"{strategy}_no_states"
            names = {"jump": strategy, "Without states": blind}
            expected = tables[title][(names | {"Volatility target": "volatility_target"})[line]]
            check(points, expected)
            assert points["value"].min() == pytest.approx(expected.min())
            assert points.index[-1] == expected.index[-1]


def test_regress(run):
    quick = ["--lags", 1, "--refits", 1, "--param", "n_sweeps=100", "--param", "n_chains=2"]
    out, (errors, states) = run("regress", "--target", "A0", "--states", 2, *quick)
    rolling = pd.read_csv(out / "rolling.csv", parse_dates=["origin"])
    rolling = rolling.set_index(["origin", "method"])
    totals = ((rolling["actual"] - rolling["forecast"]) ** 2).unstack().cumsum()
    for method, points in errors[2].groupby("line"):
        check(points, (totals[method] - totals["no-change"]) / totals["no-change"].iloc[-1])
    for state, points in states[2].groupby("line"):
        check(points, load(out / "states.csv")[f"probability_{state[-1]}"])


def test_the_report_of_a_cube(tmp_path):
    daily = np.random.default_rng(1000).normal([[[0.1], [0.0]]], 1, (1, 2, 2000))
    cube = dated_cube(daily, ["ours", "ewma"])
    report(cube, tmp_path / "report.html")
    ((_, _, rows),) = dated_layers(tmp_path / "report.html")
    points = rows[rows["algorithm"] == "ours"].dropna()
    gain = pd.Series((daily[0, 0] - daily[0, 1]).cumsum(), cube["date"].values)
    assert 100 < len(points) < 200
    assert points["gain"].to_numpy() == pytest.approx(gain[points.index], rel=1e-4)
