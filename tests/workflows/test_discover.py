import json
import re

import numpy as np
import pandas as pd
import pytest

from msbench.states.figures import spells
from msbench.tasks.states import TASK
from msbench.workflows.discover import discover
from tests.browser import LAPTOP, PHONE, check_page
from tests.workflows.prices import load, market, prices_of, save

RETURNS, TRUTH = market()
METHODS = [name for name, each in TASK.algorithms.items() if not each.sees_truth]
NAMES = ["=1+1", "<script>alert(1)</script>", "a.b[0]", "</script>", "NA", "007", "日本", 'x,"y"']


@pytest.fixture(scope="module")
def clean_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discover")
    prices = prices_of(RETURNS).set_axis(NAMES, axis="columns").stack().rename("close").to_frame()
    prices = prices.rename_axis(["date", "ticker"]).assign(volume=1000)
    return discover(save(prices, folder / "prices.csv"), out=folder / "out"), folder / "out"


@pytest.fixture
def run(cli, tmp_path):
    def run(frame, *options):
        path, out = save(frame, tmp_path / "prices.csv"), tmp_path / "out"
        result = cli("discover", path, "--out", out, "--no-checks", "--json", *options)
        if result.code == 0:
            result.states = load(out / "states.csv")["state"]
            result.answer = answer = json.loads(result.out)
            codes = answer["codes"]["warnings"] + answer["codes"]["notes"]
            result.noted = dict(zip(codes, answer["warnings"] + answer["notes"], strict=True))
        return result

    return run


def agreement(states, other):
    return (states == other.reindex(states.index)).mean()


def test_it_finds_the_states_and_says_where_we_are(clean_run):
    found, out = clean_run
    table = load(out / "states.csv")
    assert list(table) == ["state", "probability", "stress"]
    assert agreement(table["state"], TRUTH) > 0.97
    assert table["probability"].between(0.5, 1).all()
    history = spells(table["state"])
    lasted, usual = history["length"].iloc[-1], history[:-1].query("state == 0")["length"].mean()
    answer = found.to_dict()
    assert (answer["state"], answer["description"]) == (0, "State 0 (calmest)")
    assert answer["since"] == f"{history['start'].iloc[-1]:%F}"
    assert answer["description"] in answer["headline"][0]
    assert re.findall(r"(\d+) days", answer["headline"][1]) == [str(lasted), f"{usual:.0f}"]
    assert "hindsight" in str(found)


def test_a_first_spell_has_no_usual_length(tmp_path):
    path = save(prices_of(market(days=85)[0]), tmp_path / "prices.csv")
    found = discover(path, out=tmp_path, checks=False)
    assert re.findall(r"(\d+) days", found.headline()[1]) == [str(found.spell["length"])]
    assert found.profile["mean_spell"].isna().tolist() == [False, True]


def test_figures_by_state_match_a_direct_calculation(clean_run):
    found, out = clean_run
    stressed = RETURNS[found.states.to_numpy() == 1]
    average = stressed.mean(axis=1)
    row = pd.read_csv(out / "summary.csv").iloc[1]
    assert row["mean"] == pytest.approx(252 * average.mean(), abs=1e-6)
    assert row["sharpe"] == pytest.approx(252**0.5 * average.mean() / average.std(), abs=1e-6)
    pairs = stressed.corr().to_numpy()[np.triu_indices(8, 1)]
    assert row["correlation"] == pytest.approx(pairs.mean(), abs=1e-6)
    asset = found.by_asset.set_index(["asset", "state"]).loc[(NAMES[2], 1)]
    assert asset["volatility"] == pytest.approx(252**0.5 * stressed["A2"].std())
    assert asset["market_correlation"] == pytest.approx(stressed["A2"].corr(average))


def test_trust_covers_seeds_assets_and_methods(clean_run):
    trust = clean_run[0].trust
    assert trust.supported == 2
    assert trust.evidence[2] > 50
    scores = trust.agreement.groupby("changed")["agreement"].min()
    assert scores["seeds"] == 1
    assert scores["asset samples"] > 0.8
    assert scores["methods"] > 0.5


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_asset_names_stay_text(clean_run, width):
    out = clean_run[1]
    assert "\n'=1+1," in (out / "assets.csv").read_text()
    assert "&lt;script&gt;alert(1)" in (out / "report.html").read_text()
    text = check_page(out / "report.html", width=width)
    for phrase in ("hindsight labels", "Volume", "Transitions", "Evidence for them"):
        assert phrase in text


def test_percent_decimals_prices_and_another_seed_agree(run, clean_run):
    expected = clean_run[0].states.tolist()
    assert run(100 * RETURNS).states.tolist() == expected
    assert run(RETURNS, "--seed", 7).states.tolist() == expected


def test_a_folder_of_vendor_exports_gives_the_same_states(cli, tmp_path, clean_run):
    folder = tmp_path / "exports"
    folder.mkdir()
    for number, (name, close) in enumerate(prices_of(RETURNS).rename_axis("Date").items()):
        if number % 2:  # Yahoo, with a split in the unadjusted close
            raw = close * np.where(np.arange(len(close)) < 100, 2, 1)
            columns = {"Open": raw, "Close": raw, "Adj Close": close, "Volume": 1000}
            pd.DataFrame(columns).to_csv(folder / f"{name}.csv")
        else:  # Nasdaq
            columns = {"Close/Last": close.map("${:.6f}".format), "Volume": 1000}
            pd.DataFrame(columns)[::-1].to_csv(folder / f"{name}.csv", date_format="%m/%d/%Y")
    assert cli("discover", folder, "--out", tmp_path / "out", "--no-checks").code == 0
    assert load(tmp_path / "out/states.csv")["state"].tolist() == clean_run[0].states.tolist()


def test_state_zero_stays_the_calmest_with_three_more_months(run, clean_run):
    assert agreement(run(prices_of(RETURNS[:-63])).states, clean_run[0].states) > 0.98


def test_a_wild_day_and_a_bad_tick_are_named_and_take_no_state(run, clean_run):
    returns = RETURNS.copy()
    returns.iloc[120] = -0.6
    prices = prices_of(returns)
    prices.iloc[200, 3] *= 10
    result = run(prices)
    assert agreement(result.states, clean_run[0].states) > 0.98
    assert f"{returns.index[120].date()}" in result.noted["wild-days"]
    assert f"A3 {prices.index[200].date()}" in result.noted["bad-ticks"]


def test_stale_days_are_named_and_left_out(run):
    returns = RETURNS.copy()
    returns.iloc[100:200] = 0.0
    result = run(prices_of(returns))
    assert "100" in result.noted["stale-days"]
    assert result.states.index.equals(returns.index.delete(slice(100, 200)))
    assert agreement(result.states, TRUTH) > 0.96


def test_constant_and_duplicated_columns_and_a_missing_return(run, clean_run):
    returns = RETURNS.assign(FLAT=0.0, TWIN=RETURNS["A0"])
    returns.iloc[30, 2] = np.nan
    result = run(returns)
    assert agreement(result.states, clean_run[0].states) > 0.99
    for code, name in {"left-out-constant": "FLAT", "copied-assets": "TWIN"}.items():
        assert name in result.noted[code]
    assert "A2 (1)" in result.noted["filled-gaps"]


def test_heavy_tailed_noise_has_one_state_whatever_is_asked(run):
    rng = np.random.default_rng(1001)
    noise = 0.01 * rng.normal(size=RETURNS.shape) / np.sqrt(rng.chisquare(4, (400, 1)) / 4)
    prices = prices_of(RETURNS * 0 + noise)
    result = run(prices)
    assert (len(result.answer["states"]), result.answer["discrete"]) == (1, False)
    assert "no evidence" in result.answer["headline"][0]
    assert not result.states.any()
    for options in (["--states", 3], ["--method", "aspc"]):
        assert "no evidence" in run(prices, "--checks", *options).answer["headline"][0]


@pytest.mark.parametrize(("days", "assets"), [(250, 750), (400, 1), (400, 2)])
def test_more_assets_than_days_and_hardly_any(run, days, assets):
    returns, truth = market(days, assets)
    assert agreement(run(prices_of(returns)).states, truth) > 0.9


def test_single_precision_far_from_zero(cli, tmp_path, clean_run):
    (1 + RETURNS).astype("float32").to_parquet(tmp_path / "gross.parquet")
    cli("discover", tmp_path / "gross.parquet", "--out", tmp_path / "out", "--no-checks")
    assert load(tmp_path / "out/states.csv")["state"].tolist() == clean_run[0].states.tolist()


def test_an_unfinished_fit_is_said_to_be(run):
    result = run(prices_of(RETURNS), "--method", "icc", "--states", 4, "--param", "max_iter=1")
    assert "not-converged" in result.answer["codes"]["warnings"]


@pytest.mark.parametrize(
    ("days", "assets", "options", "cause"),
    [
        (15, 20, [], "at least 20 days"),
        (40, 20, ["--states", 15], "at least 150 days"),
        (400, 1, ["--method", "aspc"], "this market has one; choose another --method"),
        (60, 8, ["--method", "ceiling"], "unknown method 'ceiling'"),
        (60, 8, ["--method", "kmeans", "--states", "auto"], "give a number of states"),
        (60, 8, ["--states", "0"], "--states 0"),
        (60, 8, ["--param", "max_stats=3"], "did you mean 'max_states'"),
        (60, 8, ["--model", "model.npz", "--states", 2], "takes no --method"),
        (12, 3001, [], "past the limit"),
    ],
)
def test_what_cannot_be_done_is_named(run, tmp_path, days, assets, options, cause):
    result = run(prices_of(market(days, assets)[0]), *options)
    assert result.code == 2
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_aspc_says_beforehand_that_its_matrix_cannot_fit(run, monkeypatch):
    monkeypatch.setattr("msbench.states.aspc._free_memory", lambda: 10**7)
    result = run(market(4000, 3)[0], "--method", "aspc")
    assert result.code == 2
    assert "4,000 days need" in result.err


def test_no_input_is_overwritten(cli, tmp_path):
    path = save(prices_of(RETURNS), tmp_path / "assets.csv")
    before = path.read_bytes()
    assert "would overwrite the input" in cli("discover", path, "--out", tmp_path).err
    assert "read as input" in cli("discover", tmp_path, "--out", tmp_path).err
    assert "is a file" in cli("discover", path, "--out", path / "results").err
    assert path.read_bytes() == before


def test_a_plug_in_has_its_states_ordered_calmest_first(run, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "def split(returns, n_states, rng, period):\n"
        "    return ['wild' if t % period < 60 else 'tame' for t in range(len(returns))]\n"
    )
    result = run(prices_of(RETURNS), "--method", f"{plugin}:split", "--param", "period=90")
    assert result.states.tolist() == TRUTH.tolist()


@pytest.mark.long
@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_a_report_and_a_model(run, cli, tmp_path, method):
    result = run(prices_of(RETURNS), "--method", method, "--checks")
    assert result.code == 0, result.err
    assert ("Strength g" in check_page(tmp_path / "out/report.html")) == method.startswith("aspc")
    model, later = tmp_path / "out/model.npz", tmp_path / "later"
    assert cli("discover", tmp_path / "prices.csv", "--model", model, "--out", later).code == 0
    assert load(later / "states.csv").index.equals(RETURNS.index)


@pytest.mark.long
def test_the_sp500(shared, tmp_path):
    states = discover(shared / "data/sp500/long.csv.gz", out=tmp_path, checks=False).states
    for first, last in [
        ("2015-08-21", "2015-08-31"),
        ("2016-01-07", "2016-01-29"),
        ("2018-02-02", "2018-02-07"),
    ]:
        assert states[first:last].min() > 0
    assert not states[["2017-08-01", "2017-08-02", "2017-09-14", "2017-09-15"]].any()
    assert states.value_counts().min() > 50


@pytest.mark.long
def test_a_century_of_industries(shared, tmp_path):
    path = shared / "data/industries/daily_percent.csv.gz"
    states = discover(path, out=tmp_path, checks=False).states
    assert states["1929-10-21":"1932-12-31"].min() > 0
    for first, last in [
        ("1929-10-24", "1929-11-15"),
        ("1987-10-16", "1987-10-30"),
        ("2008-09-29", "2008-11-28"),
        ("2020-03-09", "2020-03-31"),
    ]:
        assert (states[first:last] == states.max()).all()
    assert not states["1964":"1964"].any()
