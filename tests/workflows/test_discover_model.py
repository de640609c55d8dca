import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError, TooFewPrices
from msbench.states.figures import spells
from msbench.workflows.discover import discover
from msbench.workflows.discover.saved_model import StatesModel
from msbench.workflows.risk import risk
from tests.workflows.prices import load, market, noted, prices_of, save

STORED = Path(__file__).parent / "stored_models"
RETURNS, TRUTH = market(days=440, assets=4)
PRICES = prices_of(RETURNS)


@pytest.fixture(scope="module", params=["market-hmm", "jump"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    discover(save(PRICES[:301], folder / "p.csv"), out=folder, method=request.param, checks=False)
    return folder / "model.npz"


@pytest.fixture
def apply(tmp_path):
    def apply(prices, model=STORED / "market-hmm-v1.npz"):
        return discover(prices, model=model, out=tmp_path / "out")

    return apply


def test_later_days_get_causal_states_with_or_without_their_history(apply, model):
    whole = apply(PRICES, model)
    assert "hindsight" not in str(whole)
    assert whole.to_dict()["fitted_to"] == "2021-02-24"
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
    assert "model-format-1" in noted(found)
    assert found.discrete is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [("market-hmm", [0.3406, 0.3286, 0.088, 0.2456]), ("jump", [0.3302, 0.2857, 0.095, 0.2865])],
)
def test_models_saved_in_version_two_keep_opening(name, expected, tmp_path):
    """The stored files must never be regenerated. The second was fitted with weights."""
    found = discover(PRICES[300:], model=STORED / f"{name}-v2.npz", out=tmp_path, report=False)
    means = [found.probabilities[1].mean(), found.table["stress"].mean()]
    assert [*means, *found.profile["volatility"]] == pytest.approx(expected, abs=1e-3)
    lone = discover(PRICES[301:302], model=STORED / f"{name}-v2.npz", out=tmp_path, report=False)
    assert np.allclose(lone.table, found.table[:1], atol=1e-6)


def test_a_model_saved_in_version_three_keeps_its_numbering(apply):
    """The stored file must never be regenerated. Its calm state has the number 1."""
    found = apply(PRICES[300:], STORED / "jump-v3.npz")
    figures = [found.probabilities[1].mean(), *found.profile["volatility"]]
    assert figures == pytest.approx([0.6698, 0.2456, 0.0880], abs=1e-3)


def test_steps_of_volatility_saved_in_version_three_keep_opening(apply):
    """The stored file must never be regenerated. Each of its two states has a drift within it."""
    found = apply(PRICES[300:], STORED / "market-hmm-v3.npz")
    means = [found.probabilities[1].mean(), found.table["stress"].mean()]
    expected = [0.6445, 0.65, 0.0337, 0.0972]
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
    assert result.has_own_figures
    spell = spells(pd.concat([fitted, result.table["state"]])).iloc[-1]
    assert spell["length"] > 2
    assert result.to_dict()["since"] == f"{spell['start']:%F}"
    assert f"{spell['length']} days" in result.headline()[1]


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
    options = ("discover", path, "--model", fit, "--out", tmp_path / "out", "--json")
    assert "model.npz: no such file" in cli(*options).err
    (fit / "model.npz").write_bytes((STORED / "jump-v1.npz").read_bytes())
    assert json.loads(cli(*options).out)["fitted_to"] == "2021-02-24"


def test_a_hole_between_the_fit_and_the_new_rows_is_named(apply):
    assert not apply(PRICES[300:]).warnings
    [hole] = apply(PRICES[350:]).warnings
    assert (hole.code, "2021-02-24" in hole) == ("hole-after-model", True)


def test_one_small_return_in_percent_is_not_taken_for_a_decimal(tmp_path):
    given = 100 * PRICES.pct_change()[1:]
    discover(given[:300], out=tmp_path, checks=False, report=False)
    for value, cause in ((-0.0512, "read as percent"), (-0.05, "if they are in percent")):
        with pytest.raises(InputError, match=cause):
            discover(given[300:301] * 0 + value, out=tmp_path / "later", model=tmp_path)


@pytest.mark.parametrize("command", [discover, risk])
def test_after_decimals_only_a_row_that_could_be_in_percent_gets_a_question(command, tmp_path):
    given = PRICES.pct_change()[1:] / 4
    command(given[:300], out=tmp_path, report=False)
    later = {"model": tmp_path, "report": False}
    row = given[300:301] * 0 - 0.0512
    with pytest.raises(InputError, match="times the usual size"):
        command(row, out=tmp_path / "a", **later)
    for rows, units, said in ((row, "percent", "percent"), (given[300:301], None, "decimals")):
        found = command(rows, out=tmp_path / said, units=units, **later)
        assert f"returns in {said}" in "".join(found.notes)


def test_too_few_of_the_models_assets_are_refused(apply):
    with pytest.raises(InputError, match="4 assets: A0"):
        apply(PRICES.drop(columns="A0"))


def test_a_lone_row_of_prices_is_measured_from_the_saved_ones(apply, model):
    lone, pair = (apply(PRICES[first:302], model) for first in (301, 300))
    assert lone.table.equals(pair.table)
    assert str(lone) == str(pair)
    with pytest.raises(TooFewPrices):  # Format 1 saved no prices.
        apply(PRICES[301:302])


def test_a_blank_in_the_only_new_row_is_named_with_its_last_date(apply):
    prices = PRICES[300:302].copy()
    prices.iloc[1, :2] = np.nan, prices.iloc[0, 1]
    answer = apply(prices).to_dict()
    assert (answer["lacking"], answer["last_dates"]["A0"]) == (["A0"], "2021-02-24")
    assert "A0 (2021-02-24)" in " ".join(answer["headline"])


def test_a_few_missing_assets_are_filled_and_named_and_new_ones_left_out(tmp_path):
    prices, truth = prices_of(market(assets=11)[0]), market()[1]
    discover(prices.iloc[:301, :10], out=tmp_path / "fit", checks=False, report=False)
    found = discover(prices.iloc[300:, 1:], model=tmp_path / "fit", out=tmp_path, report=False)
    assert (found.states == truth[300:]).mean() > 0.9
    assert found.to_dict()["lacking"] == ["A0"]
    assert [note.code for note in found.warnings] == ["not-in-file"]
    assert "A0" in noted(found)["not-in-file"]
    assert "A10" in noted(found)["not-in-model"]
    assert found.to_dict()["last_dates"]["A0"] is None


def test_newer_damaged_and_pickled_files_are_refused(tmp_path):
    arrays = dict(np.load(STORED / "jump-v1.npz"))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 4})
    path = tmp_path / "model.npz"
    for change, cause in [
        ({"header": np.array(newer)}, "Upgrade msbench"),
        ({"filter.scales": np.array([{}], dtype=object)}, "not a model"),
        ({"filter.transition": np.eye(5)}, "'transition' has shape"),
        ({"filter.cross_means": np.zeros((2, 9))}, "damaged"),
        ({"filter.cross_directions": np.zeros((2, 1, 900))}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=cause):
            StatesModel.load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        StatesModel.load(path)


@pytest.mark.parametrize("seed", [2000, 2001])
def test_refits_on_nearby_mornings_keep_their_states_numbers(tmp_path, seed):
    """Correlation flips every 100 days, and the state that is wilder by a hair changes daily."""
    rng = np.random.default_rng(seed)
    truth = np.arange(608) // 100 % 2
    moves = rng.normal(size=(608, 1)) * np.where(truth[:, None], [1, 1, -1, -1], 1)
    moves += 0.5 * rng.normal(size=(608, 4))
    for state in (0, 1):
        moves[truth == state] /= moves[:600][truth[:600] == state].std()
    moves[600:604] *= 0.1
    moves[604:] *= 1.5 / np.abs(moves[604:]).mean()
    prices = prices_of(pd.DataFrame(moves / 100, pd.bdate_range("2020", periods=608)))
    for end in (601, 605, 609):
        found = discover(
            prices[:end], out=tmp_path / str(end), states=2, checks=False, report=False
        )
        assert (found.states[:600] == truth[:600]).mean() > 0.9


def test_a_saved_model_quotes_the_spells_of_its_own_live_states(apply, model):
    live = spells(apply(PRICES[:301], model).states).groupby("state")["length"].mean()
    later = apply(PRICES, model)
    assert later.profile["live_spell"].tolist() == pytest.approx(live.tolist())
    assert f"usually lasts {round(live[later.states.iloc[-1]])} days" in later.headline()[1]


def test_applying_one_model_leaves_the_model_in_the_output_folder(apply, model, tmp_path):
    discover(PRICES, out=tmp_path / "out", method="jump", checks=False, report=False)
    own = (tmp_path / "out/model.npz").read_bytes()
    apply(PRICES, model)
    assert (tmp_path / "out/model.npz").read_bytes() == own


@pytest.mark.parametrize("method", ["market-hmm", "aspc"])
def test_a_refit_keeps_the_numbers_of_the_folders_last_run(tmp_path, apply, method):
    structure = "correlation" if method == "market-hmm" else None
    options = {"method": method, "states": 2, "structure": structure, "checks": False}
    first = discover(PRICES, out=tmp_path, report=False, **options)
    live = apply(PRICES, tmp_path).states
    save(first.table.assign(state=1 - first.states), tmp_path / "states.csv")
    second = discover(PRICES, out=tmp_path, report=False, **options)
    assert "kept-numbers" in noted(second)
    assert second.states.equals(1 - first.states)
    assert second.table["probability"].equals(first.table["probability"])
    assert np.array_equal(second.transition, first.transition[::-1, ::-1])
    figures = [found.profile.select_dtypes("number").to_numpy() for found in (first, second)]
    assert figures[1] == pytest.approx(figures[0][::-1], nan_ok=True)
    assert apply(PRICES, tmp_path).states.equals(1 - live)
