"""`discover --model` and `risk --model` judge new rows by one rule."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.workflows.discover import discover
from msbench.workflows.risk import risk
from tests.workflows.prices import market, prices_of

STORED = Path(__file__).parent / "stored_models"
PRICES = prices_of(market(days=200, assets=4)[0])
BEFORE_EASTER = pd.Timestamp("2024-03-28")
FITS = {discover: {"method": "jump", "checks": False}, risk: {"method": "ewma"}}


def fitted(command, folder, freq="B"):
    """Return a function that applies a model, whose fit ends on the Thursday before Easter."""
    dates = pd.date_range(end=BEFORE_EASTER, periods=len(PRICES), freq=freq)
    command(PRICES.set_axis(dates), out=folder, report=False, **FITS[command])
    return partial(command, model=folder, out=folder / "later", report=False)


@pytest.fixture(scope="module", params=[discover, risk])
def carry_on(request, tmp_path_factory):
    return fitted(request.param, tmp_path_factory.mktemp("fit"))


def rows_on(*dates):
    """Return prices that differ a little from the fit's last."""
    moves = np.random.default_rng(0).normal(1, 0.01, (len(dates), PRICES.shape[1]))
    return pd.DataFrame(PRICES.iloc[-1].to_numpy() * moves, pd.to_datetime(dates), PRICES.columns)


def gaps(found):
    return [note.severity for note in found.notes if note.code == "gap-after-model"]


@pytest.mark.parametrize(
    ("date", "severities"),
    [("2024-03-29", []), ("2024-04-02", ["info"]), ("2024-04-03", ["warning"])],
)
def test_a_lone_row_may_follow_a_holiday(carry_on, date, severities):
    found = carry_on(rows_on(date))
    assert gaps(found) == severities
    assert found.to_dict()["date"] == date
    assert len(found.warnings) == severities.count("warning")


def test_no_return_is_measured_across_a_hole(carry_on):
    with pytest.raises(InputError, match=r"2024-03-28.*2024-04-12"):
        carry_on(rows_on("2024-04-12"))


def test_a_file_that_spans_the_models_end_shows_its_own_holidays(carry_on):
    rows = rows_on("2024-03-26", "2024-03-27", "2024-03-28", "2024-04-08", "2024-04-09")
    assert gaps(carry_on(rows)) == []
    assert gaps(carry_on(rows[2:])) == ["warning"]


@pytest.mark.parametrize("command", FITS)
def test_a_missing_week_is_a_warning(command, tmp_path):
    weekly = fitted(command, tmp_path, "W-THU")
    assert gaps(weekly(rows_on("2024-04-05"))) == []
    assert gaps(weekly(rows_on("2024-04-11"))) == ["warning"]


def test_other_assets_and_other_frequencies_are_refused(carry_on):
    with pytest.raises(InputError, match="A0, A1, A2 and A3"):
        carry_on(rows_on("2024-03-28", "2024-03-29").add_prefix("other "))
    with pytest.raises(InputError, match=r"a day.*a week"):
        carry_on(rows_on(*pd.date_range(BEFORE_EASTER, periods=9, freq="7D")))


@pytest.mark.parametrize(
    "change", [{"version": "2"}, {"fitted_to": None}, {"closes": {"A0": np.inf}}, {"format": []}]
)
def test_a_damaged_header_is_refused(carry_on, change, tmp_path):
    arrays = dict(np.load(carry_on.keywords["model"] / "model.npz"))
    header = json.dumps(json.loads(str(arrays["header"])) | change)
    np.savez(tmp_path / "model.npz", **arrays | {"header": header})
    with pytest.raises(InputError, match="damaged"):
        carry_on(rows_on("2024-03-29"), model=tmp_path)


def test_a_new_model_has_the_header_of_format_3(carry_on):
    stored = STORED / ("risk-v3.npz" if carry_on.func is risk else "jump-v3.npz")
    paths = (carry_on.keywords["model"] / "model.npz", stored)
    new, old = (json.loads(str(np.load(path)["header"])) for path in paths)
    assert (new["format"], new["version"], set(new)) == (old["format"], 3, set(old))
