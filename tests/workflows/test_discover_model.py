import json
from pathlib import Path

import numpy as np
import pytest

from msbench.errors import InputError
from msbench.states.label_filter import follow
from msbench.workflows.discover import discover
from msbench.workflows.discover.saved_model import SavedModel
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
def test_models_saved_in_version_one_keep_opening(name, expected):
    """The stored files must never be regenerated."""
    saved = SavedModel.load(STORED / f"{name}-v1.npz")
    stressed = follow(saved.state_filter, saved.lead_into(np.log1p(RETURNS[300:]), []))[1]
    assert (saved.method, str(saved.fitted_to.date())) == (name, "2021-02-24")
    assert stressed[-140:].mean() == pytest.approx(expected, abs=1e-3)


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


def test_other_assets_and_other_frequencies_are_refused(apply):
    assert "lack 1 of the model's 4 assets: A0" in apply(PRICES.drop(columns="A0")).err
    assert "a row a day, but these are a row a week" in apply(PRICES[::5]).err


def test_a_few_missing_assets_are_filled_and_new_ones_left_out():
    saved = SavedModel("any", None, market(20, 10)[0], 252, [])
    notes = []
    later = saved.lead_into(market(30, 11)[0].iloc[20:, 1:], notes)
    assert later.shape == (30, 10)
    assert ["A0" in notes[0], "A10" in notes[1]] == [True, True]


def test_newer_damaged_and_pickled_files_are_refused(tmp_path):
    arrays = dict(np.load(STORED / "jump-v1.npz"))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 2})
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
            SavedModel.load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        SavedModel.load(path)
