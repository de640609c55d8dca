"""What `discover` answers: its words, the user's weights, and the object for scheduled runs."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.states import judge
from msbench.states.descriptions import describe
from msbench.workflows.discover import discover
from tests.workflows.prices import load, market, prices_of, save

RETURNS, TRUTH = market()
HALVES = pd.Series(np.arange(1200) // 100 % 2)


def described(returns):
    return describe(returns, HALVES).tolist()


def noise(names, seed=0):
    values = np.random.default_rng(seed).standard_t(6, (len(HALVES), len(names)))
    return pd.DataFrame(values, columns=list(names))


def test_a_change_of_sign_is_put_in_words():
    first, second = noise("ab", 1).to_numpy().T
    second = 0.9 * second + 0.45 * first * (2 * HALVES - 1)
    returns = 0.3 * noise(["SPY", "QQQ", "TLT", "IEF", "GLD"])
    returns.iloc[:, :2] += first[:, None]
    returns.iloc[:, 2:4] += second.to_numpy()[:, None]
    against, together = described(returns)
    assert re.fullmatch(r"\w+ and \w+ move against \w+ and \w+ \(correlation -0\.4\d\)", against)
    assert set(re.findall("[A-Z]{3}", together)) == {"SPY", "QQQ", "TLT", "IEF"}
    pair = returns[["SPY", "TLT"]].set_axis(["stocks", "bonds"], axis=1)
    correlation = pair[HALVES == 1].corr().iloc[0, 1]
    assert described(pair)[1] == f"stocks and bonds move together (correlation {correlation:+.2f})"


@pytest.mark.parametrize(
    ("n_better", "named"), [(6, r"(\w, ){4}\w and \w"), (13, r"13 assets led by \w, \w and \w")]
)
def test_a_description_names_every_asset_that_fits_a_sentence(n_better, named):
    returns = noise("ABCDEFGHIJKLMNOP")
    returns.iloc[:, :n_better] += np.outer(HALVES, np.linspace(0.9, 0.6, n_better))
    assert re.fullmatch(f"{named} do better", describe(returns / 100, HALVES)[1])


def test_a_shared_change_and_a_change_of_means_are_put_in_words():
    returns = noise("ABCDEF")
    crisis = returns.add(noise("m", 1)["m"] * HALVES, axis=0)
    assert described(crisis)[1] == "assets move more alike"
    returns["B"] += 0.6 * HALVES
    returns["E"] -= 0.6 * HALVES
    assert described(returns) == [f"{a} does better while {b} does worse" for a, b in ("EB", "BE")]


@pytest.mark.parametrize("assets", [1, 2, 200])
def test_chance_gets_no_words(assets):
    assert described(noise(range(assets))) == ["", ""]


@pytest.fixture(scope="module")
def mixed():
    """A wild coin beside bonds, each with stressed spells of its own."""
    bonds, stressed = market(days=600, assets=3, seed=1)
    coin = market(days=645, assets=1, seed=2)[0].to_numpy()[45:, 0]
    return (bonds / 3).assign(COIN=4 * coin), stressed


@pytest.mark.parametrize("method", ["market-hmm", "jump"])
def test_weights_make_the_stress_and_the_figures_the_portfolios(cli, mixed, tmp_path, method):
    returns, stressed = mixed
    weights = pd.Series({"A0": 0.7, "A1": 0.5, "A2": -0.2}, name="weight").rename_axis("asset")
    path, held = save(returns, tmp_path / "book.csv"), save(weights, tmp_path / "weights.csv")
    fit, later = tmp_path / "fit", tmp_path / "later"
    options = ("--weights", held, "--method", method, "--no-checks", "--no-report")
    assert "portfolio's volatility" in cli("discover", path, "--out", fit, *options).out
    table = load(fit / "states.csv")
    assert ((table["stress"] > 0) == stressed).mean() > 0.85
    earned = (returns[weights.index] @ weights).groupby(table["state"])
    summary = pd.read_csv(fit / "summary.csv")
    assert summary["volatility"].to_numpy() == pytest.approx(252**0.5 * earned.std(), abs=1e-6)

    cli("discover", path, "--model", fit, "--out", later, "--no-report")
    assert ((load(later / "states.csv")["stress"] > 0) == stressed).mean() > 0.85


def test_a_held_asset_that_lists_late_still_counts(tmp_path):
    prices = prices_of(RETURNS)
    prices.iloc[:350, 0] = np.nan
    weights = {"A0": 0.5, "A1": 0.5}
    found = discover(prices, out=tmp_path, weights=weights, checks=False, report=False)
    assert found.days["market"].iloc[-1] == pytest.approx(RETURNS.iloc[-1, :2].mean())
    assert "not-fitted" in found.to_dict()["codes"]["warnings"]


def test_json_is_one_documented_object_and_strict_exits_on_warnings(cli, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "def split(returns, n_states, rng):\n"
        "    print('noise')\n"
        "    return [int(t % 90 >= 60) for t in range(len(returns))]\n"
    )
    prices, out = prices_of(RETURNS), tmp_path / "out"
    options = ("--out", out, "--method", f"{plugin}:split", "--no-checks", "--no-report", "--json")
    result = cli("discover", save(prices, tmp_path / "p.csv"), *options, "--strict")
    answer, last = json.loads(result.out), load(out / "states.csv").iloc[-1]
    assert (result.code, answer["warnings"]) == (0, [])
    assert (answer["state"], answer["stress"]) == (last["state"], last["stress"])
    assert answer["probabilities"][answer["state"]] == pytest.approx(last["probability"], abs=1e-6)
    assert answer["last_dates"] == dict.fromkeys(prices, answer["date"])
    assert not (out / "report.html").exists()
    reference = Path(__file__).parents[2] / "docs/reference"
    pages = [(reference / name).read_text() for name in ("commands.md", "discover.md")]
    tables = "".join(page.split("## JSON keys")[1].split("\n## ")[0] for page in pages)
    rows = re.findall(r"^\| (`.*?) \|", tables, re.M)
    assert set(answer) == set(re.findall(r"\w+", " ".join(rows)))

    prices.iloc[200:, 0] /= 2
    path = save(prices, tmp_path / "p.csv")
    lenient, strict = (cli("discover", path, *options, *more) for more in ([], ["--strict"]))
    assert (lenient.code, strict.code) == (0, 3)
    assert json.loads(strict.out)["codes"]["warnings"] == ["suspected-splits"]


def test_the_headline_says_when_refits_disagree_about_today(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "def split(returns, n_states, rng, fickle):\n"
        "    labels = [int(t % 90 >= 60) for t in range(len(returns))]\n"
        "    return labels[:-1] + [int(fickle and returns.shape[1] < 8)]\n"
    )
    for fickle in (False, True):
        options = {"method": f"{plugin}:split", "params": {"fickle": fickle}, "report": False}
        found = discover(RETURNS, out=tmp_path / "out", **options)
        assert ("2 of 4" in str(found)) == fickle
        assert found.to_dict()["refits_agree"] == (not fickle)


def test_refits_that_share_only_the_latest_state_are_no_support(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "def coin(returns, n_states, rng):\n"
        "    return [*(rng.random(len(returns) - 1) < 0.2), False]\n"
    )
    found = discover(RETURNS, out=tmp_path / "out", method=f"{plugin}:coin")
    assert found.trust.refits.query("changed == 'seeds'")["agrees_on_latest"].sum() == 0
    assert (found.to_dict()["refits_agree"], found.to_dict()["evidence"]) == (False, "none")
    assert "no evidence" in found.headline()[0]


@pytest.mark.parametrize(("score", "word"), [(-1, "no evidence"), (2, "weak"), (9, "strong")])
def test_the_answer_is_worded_by_the_evidence(tmp_path, score, word):
    found = discover(RETURNS, out=tmp_path, method="jump", report=False)
    assert found.evidence == pytest.approx(judge(RETURNS, found.states), rel=0.1)
    said = replace(found, trust=replace(found.trust, evidence={1: 0.0, 2: score})).headline()
    [verdict] = (line for line in said if word in line)
    assert (said[0] == verdict) == ("probability" not in " ".join(said)) == (word != "strong")


def test_levels_of_volatility_are_called_that_in_every_output(cli, tmp_path):
    path, fit, later = tmp_path / "p.csv", tmp_path / "fit", tmp_path / "later"
    cli(
        "simulate",
        "--generator",
        "clustered",
        "--param",
        "differ=none",
        "--assets",
        8,
        "--out",
        path,
    )
    printed = cli("discover", path, "--out", fit, "--no-checks").out
    answer = json.loads(cli("discover", path, "--out", later, "--model", fit, "--json").out)
    assert (answer["structure"], answer["discrete"]) == ("levels of volatility", False)
    for text in (
        printed,
        json.dumps(answer),
        *(
            (folder / name).read_text()
            for folder in (fit, later)
            for name in ("summary.csv", "report.html")
        ),
    ):
        assert "Volatility level 0" in text
        assert "State 0" not in text
    table = load(fit / "states.csv")
    assert table["stress"].equals(table["state"])


def test_structure_pins_what_the_states_differ_in(cli, tmp_path):
    rng = np.random.default_rng(0)
    stocks, other = rng.normal(size=(2, 1500))
    together, stressed = np.arange(1500) // 250 % 2 == 1, np.arange(1500) % 140 >= 100
    bonds = 0.8 * other + 0.6 * stocks * np.where(together, 1, -1)
    returns = pd.DataFrame({"stocks": stocks / 100, "bonds": bonds / 300})
    returns = returns.mul(1 + 2 * stressed, axis=0).set_axis(pd.bdate_range("2010", periods=1500))
    path, out = save(returns.rename_axis("date"), tmp_path / "r.csv"), tmp_path / "out"

    def run(*options):
        result = cli(
            "discover", path, "--out", out, "--no-checks", "--no-report", "--json", *options
        )
        return result, load(out / "states.csv")

    result, table = run("--structure", "correlation")
    answer = json.loads(result.out)
    assert answer["structure"] == "correlation"
    assert "stocks and bonds move together" in answer["description"]
    assert ((table["state"] == table["state"].iloc[-1]) == together).mean() > 0.95
    assert ((table["stress"] == table["stress"].max()) == stressed).mean() > 0.95
    result, table = run("--structure", "volatility")
    assert "volatility" in json.loads(result.out)["structure"]
    assert stressed[table["state"] == table["state"].max()].mean() > 0.9
    assert "is for market-hmm" in run("--structure", "means", "--method", "icc")[0].err


@pytest.mark.long
def test_stocks_and_bonds_change_sign_while_stress_marks_the_crises(cli, shared, tmp_path):
    path = shared / "data/panels/stocks_bonds_returns.csv.gz"
    cli("discover", path, "--out", tmp_path, "--no-checks", "--no-report")
    table, words = (
        load(tmp_path / "states.csv"),
        pd.read_csv(tmp_path / "summary.csv")["description"],
    )
    together = table["state"].map(words).str.contains("stocks and bonds move together")
    assert together["1990":"1997"].mean() > 0.8
    assert together["2008":"2019"].mean() < 0.15
    highest = table["stress"] == table["stress"].max()
    assert highest["2008-09-15":"2008-11"].all()
    assert highest["2020-03"].all()
    assert highest.mean() < 0.15
