import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.states.figures import spells
from msbench.workflows.discover import discover
from msbench.workflows.discover.saved_model import StatesModel
from tests.workflows.prices import load, market, prices_of, save

STORED = Path(__file__).parent / "stored_models"
RETURNS, TRUTH = market(days=440, assets=4)
PRICES = prices_of(RETURNS)


@pytest.fixture(scope="module", params=["market-hmm", "jump"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    discover(save(PRICES[:301], folder / "p.csv"), out=folder, method=request.param, checks=False)
    return folder / "model.npz"


@pytest.fixture
def apply(cli, tmp_path):
    def apply(prices, model=STORED / "market-hmm-v1.npz"):
        path, out = save(prices, tmp_path / "later.csv"), tmp_path / "out"
        result = cli("discover", path, "--model", model, "--out", out)
        result.table = load(out / "states.csv") if result.code == 0 else None
        return result

    return apply


def test_later_days_get_causal_states_with_or_without_their_history(apply, model):
    whole = apply(PRICES, model)
    assert "uses returns up to that date only" in whole.out
    assert (whole.table["state"] == TRUTH)[300:].mean() > 0.9

    crashed = PRICES[300:].iloc[:, ::-1].copy()
    crashed.iloc[100:] *= 0.7
    only_later = apply(crashed, model).table
    assert np.allclose(only_later[:99], whole.table[300:399], atol=1e-4)
    assert only_later["state"].iloc[99] == 1


@pytest.mark.parametrize(("name", "expected"), [("market-hmm", 0.3406), ("jump", 0.3302)])
def test_models_saved_in_version_one_keep_opening(name, expected, tmp_path):
    """The stored files must never be regenerated."""
    found = discover(PRICES[300:], model=STORED / f"{name}-v1.npz", out=tmp_path, report=False)
    assert (found.saved.method, str(found.saved.fitted_to.date())) == (name, "2021-02-24")
    assert found.probabilities[1].mean() == pytest.approx(expected, abs=1e-3)
    assert found.profile[["mean", "sharpe"]].isna().all(axis=None)
    assert found.table["stress"].isna().all() == (name == "jump")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("market-hmm", [0.3406, 0.3286, 0.088, 0.2456]), ("jump", [0.3302, 0.2857, 0.095, 0.2865])],
)
def test_models_saved_in_version_two_keep_opening(name, expected, tmp_path):
    """The stored files must never be regenerated. The second was fitted with weights."""
    found = discover(PRICES[300:], model=STORED / f"{name}-v2.npz", out=tmp_path, report=False)
    means = [found.probabilities[1].mean(), found.table["stress"].mean()]
    assert [*means, *found.profile["volatility"]] == pytest.approx(expected, abs=1e-3)


def test_a_model_holds_no_returns(model):
    returns = np.concatenate([RETURNS[:300], np.log1p(RETURNS[:300])], axis=None)
    for name, array in np.load(model).items():
        if array.dtype.kind == "f":
            assert array.size < 100, name
            assert not np.isclose(array.reshape(-1, 1), returns, rtol=1e-7, atol=0).any(), name


def test_a_daily_run_shows_the_figures_of_the_fit(apply, model, tmp_path):
    fitted, result = load(model.with_name("states.csv"))["state"], apply(PRICES[300:303], model)
    for name in ("summary.csv", "assets.csv"):
        assert (tmp_path / "out" / name).read_text() == model.with_name(name).read_text()
    assert "The figures by state are its own" in result.out
    spell = spells(pd.concat([fitted, result.table["state"]])).iloc[-1]
    assert spell["length"] > 2
    assert f"lasted {spell['length']} days, since {spell['start']:%F}" in result.out


def test_new_rows_carry_on_as_one_pass_would(apply, model):
    saved = StatesModel.load(model)
    one_pass = saved.filters.states.restarted().filter_proba(np.log1p(RETURNS[:305]))[300:]
    table = apply(PRICES[300:306], model).table
    assert np.allclose(table["probability"], one_pass.max(axis=1), atol=2e-6)


def test_cutting_the_file_changes_no_earlier_state(model, tmp_path):
    prices = PRICES[290:].asfreq("D").ffill()
    prices.iloc[40:, 0] /= 2
    prices.iloc[60:75, 1] = prices.iloc[90:93, :3] = np.nan

    def table(rows):
        return discover(prices[:rows], model=model, out=tmp_path, report=False).table

    whole = table(None)
    for rows in (20, 41, 70, 92, 96):
        assert (cut := table(rows)).equals(whole[: cut.index[-1]])


def test_the_folder_of_a_fit_stands_for_its_model(cli, tmp_path):
    path, fit = save(PRICES, tmp_path / "prices.csv"), tmp_path / "fit"
    fit.mkdir()
    options = ("discover", path, "--model", fit, "--out", tmp_path / "out")
    assert "model.npz: no such file" in cli(*options).err
    (fit / "model.npz").write_bytes((STORED / "jump-v1.npz").read_bytes())
    assert "fitted up to 2021-02-24" in cli(*options).out


def test_a_hole_between_the_fit_and_the_new_rows_is_named(apply):
    assert "where the fit ended" not in apply(PRICES[300:]).err
    assert "No rows from 2021-02-24, where the fit ended" in apply(PRICES[350:]).err


def test_one_small_return_in_percent_is_not_taken_for_a_decimal(tmp_path):
    given = 100 * PRICES.pct_change()[1:]
    discover(given[:300], out=tmp_path, checks=False, report=False)
    with pytest.raises(InputError, match="read as percent"):
        discover(given[300:301] * 0 - 0.05, out=tmp_path / "later", model=tmp_path)


def test_other_assets_and_other_frequencies_are_refused(apply):
    assert "lack 1 of the model's 4 assets: A0" in apply(PRICES.drop(columns="A0")).err
    assert "a row a day, but these are a row a week" in apply(PRICES[::5]).err


def test_a_lone_row_of_prices_is_measured_from_the_saved_ones(apply, model):
    assert apply(PRICES[301:302], model).table.equals(apply(PRICES[300:302], model).table)
    assert "is not the row after the fit's end" in apply(PRICES[310:311], model).err
    assert "needs prices on two dates" in apply(PRICES[301:302]).err


def test_a_blank_in_the_only_new_row_is_named_with_its_last_date(apply):
    prices = PRICES[300:302].copy()
    prices.iloc[1, :2] = np.nan, prices.iloc[0, 1]
    assert (
        "lacks 1 asset with no price on that date, last seen: A0 (2021-02-24)." in apply(prices).out
    )


def test_a_few_missing_assets_are_filled_and_named_and_new_ones_left_out(tmp_path):
    prices, truth = prices_of(market(assets=11)[0]), market()[1]
    discover(prices.iloc[:301, :10], out=tmp_path / "fit", checks=False, report=False)
    found = discover(prices.iloc[300:, 1:], model=tmp_path / "fit", out=tmp_path, report=False)
    assert (found.states == truth[300:]).mean() > 0.9
    assert "lacks 1 asset with no price on that date, last seen: A0." in str(found)
    assert "Not in the model, so left out: A10." in found.notes
    assert found.to_dict()["last_dates"]["A0"] is None


def test_newer_damaged_and_pickled_files_are_refused(tmp_path):
    arrays = dict(np.load(STORED / "jump-v1.npz"))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 3})
    path = tmp_path / "model.npz"
    for change, cause in [
        ({"header": np.array(newer)}, "Upgrade msbench"),
        ({"filter.scales": np.array([{}], dtype=object)}, "not a model"),
        ({"filter.transition": np.eye(5)}, "number of states"),
        ({"filter.cross_means": np.zeros((2, 9))}, "damaged"),
        ({"filter.cross_directions": np.zeros((2, 1, 900))}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=cause):
            StatesModel.load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        StatesModel.load(path)
