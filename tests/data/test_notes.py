"""Every reader tells each note once, at its severity, and loses no column in silence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.data.cleaning import clean
from msbench.data.rates import read_cash
from msbench.data.returns import read_history, read_returns, read_series
from msbench.data.tables import read_table
from msbench.errors import InputError
from msbench.notes import collecting
from msbench.regression import Roles, har_design
from msbench.states.live import training_returns
from tests.data.noted import by_code, logged_warnings

DATES = pd.bdate_range("2020-01-01", periods=120, name="date")


def prices(*names):
    steps = np.random.default_rng(0).normal(0, 0.01, (len(DATES), len(names)))
    return pd.DataFrame(
        50 * np.exp(steps.cumsum(axis=0)) * 2.0 ** np.arange(len(names)), DATES, names
    )


@pytest.mark.parametrize("last", ["Total Return", "Daily Return", "Value", "LOW", "NAV"])
def test_a_fund_named_like_a_field_is_read_beside_others(last):
    given = prices("Absolute Return", "Real Return", last)
    assert_allclose(read_returns(given), np.log(given).diff()[1:], atol=1e-12)


@pytest.mark.parametrize(
    "names",
    [
        ("Open A", "Close A", "Open B", "Close B", "Total Return"),
        ("Close A", "Close B", "Close C", "Market Cap"),
        ("Total Return", "Price", "Growth"),
        ("HIGH", "LOW", "NAV"),
        ("Close", "Adj Close", "Bid"),
    ],
)
def test_each_column_of_numbers_is_read_or_named(names):
    given = prices(*names)
    book = read_history(given)
    assert book.returns.shape[1] < len(names)
    for name, own in np.log(given).diff()[1:].items():
        is_read = any(np.allclose(own, column) for _, column in book.returns.items())
        assert is_read or name in by_code(book.notes)["unread-columns"]


@pytest.mark.parametrize("asset", range(6))
def test_overlapping_files_that_disagree_warn_whichever_asset_it_is(asset):
    given = prices(*"ABCDEF")
    later = given[58:].copy()
    later.iloc[0, asset] *= 1.05
    warnings = read_history(given[:60], later).warnings
    assert [note.code for note in warnings] == ["conflicting-values"]
    assert warnings[0].startswith(given.columns[asset])


@pytest.mark.parametrize(
    "read",
    [read_returns, read_series, read_table, lambda path: read_cash(path, DATES)],
    ids=["returns", "series", "table", "cash"],
)
def test_python_callers_get_each_warning_once(read, tmp_path, caplog):
    column = (prices("Close") / 10).astype(object)
    column.iloc[50] = "oops"
    column.to_csv(tmp_path / "p.csv")
    with collecting() as notes:
        read(tmp_path / "p.csv")
    assert logged_warnings(caplog) == ["unreadable-cells"]
    assert len(set(notes)) == len(notes)


def test_series_with_conflicting_rows_warn(caplog):
    given = prices("A", "B")
    read_series(pd.concat([given, given[-1:] * 1.01]))
    assert logged_warnings(caplog) == ["conflicting-values"]


def test_results_keep_the_notes_that_were_told():
    given = prices(*"ABCD")
    given.iloc[:60, 0] = np.nan
    given.iloc[80:, 1] /= 2
    with collecting() as notes:
        book = read_history(given)
        cleaned = clean(book)
    assert notes == book.notes + cleaned.notes
    assert [note.code for note in notes] == ["read-returns", "suspected-splits", "left-out-late"]


def test_refits_and_refused_readings_tell_nothing():
    given = prices(*"ABCD")
    given.iloc[80:, 1] /= 2
    with collecting() as notes:
        training_returns(np.log(given).diff()[1:], 100)
        with pytest.raises(InputError):
            read_history(pd.concat([given, given[-1:] * 1.01]), start=2030)
    assert notes == []


def test_regress_masks_a_total_loss_as_the_other_commands_do():
    returns = prices("A", "B").pct_change()[1:]
    returns.iloc[70, 1] = -1
    design, book = har_design(returns, Roles(["B"]), lags=2), read_history(returns)
    assert by_code(design.notes)["total-losses"] == by_code(book.warnings)["total-losses"]
    assert_allclose(design.y["B"][:-1], 100 * book.returns["B"].dropna()[3:], atol=1e-9)
