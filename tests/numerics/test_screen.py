"""The screen of returns against slow, obvious versions, and in each place that uses it."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from msbench._numerics.screen import ColumnStats, Names, rows_still, screen, stale_rows
from msbench.data.cleaning import clean
from msbench.graphs import MST
from msbench.states import JumpModel


def naive_stale(returns, hindsight):
    known = [row[~np.isnan(row)] for row in returns]
    stale = []
    for still, run in groupby(known, key=lambda row: np.sum(row == 0) >= 0.9 * len(row)):
        marks = [still and (day >= 4 or len(row) not in (1, 2)) for day, row in enumerate(run)]
        stale += [any(marks)] * len(marks) if hindsight else marks
    return stale


@pytest.mark.parametrize("hindsight", [False, True])
@pytest.mark.parametrize("n_assets", [1, 2, 3, 10, 25])
def test_stale_rows_match_naive(n_assets, hindsight):
    rng = np.random.default_rng(n_assets)
    returns = rng.choice([0, 0.01, -0.01, np.nan], (500, n_assets), p=[0.8, 0.05, 0.05, 0.1])
    stale = stale_rows(returns, hindsight=hindsight)
    assert 0 < stale.sum() < 500
    assert stale.tolist() == naive_stale(returns, hindsight)


def test_rows_still_match_naive():
    returns = np.random.default_rng(0).choice([0, 0.01, np.nan], (200, 3), p=[0.7, 0.15, 0.15])
    counts, expected = np.zeros(3), []
    for row in returns:
        expected.append(counts := np.where(row > 0, 0, counts + (row == 0)))
    assert np.array_equal(rows_still(returns > 0, returns == 0), expected)


@pytest.mark.parametrize("n_days", [10, 300])
def test_copies_match_the_matrix_of_correlations(n_days):
    rng = np.random.default_rng(n_days)
    returns = rng.normal(size=(n_days, 40))[:, rng.integers(40, size=200)]
    returns += rng.choice([0, 1e-7, 1e-3], 200) * rng.normal(size=returns.shape)
    returns = np.ascontiguousarray((returns + 5) * rng.choice([-100, -1, 0.01, 1], 200))
    expected = (np.abs(np.corrcoef(returns.T)) > 1 - 1e-10).argmax(axis=0)
    assert 40 < np.unique(expected).size < 200
    assert ColumnStats.of(returns).originals(returns).tolist() == expected.tolist()


def test_cleaning_states_and_graphs_agree():
    rng = np.random.default_rng(0)
    returns = pd.DataFrame(rng.normal(0, 0.01, (200, 20)), pd.bdate_range("2020", periods=200))
    returns.iloc[50:60, 1:] = 0
    returns[20] = -2 * returns[3]
    returns[21] = -returns[4] * rng.normal(1, 0.01, 200)
    cleaned, states, graph = clean(returns), JumpModel().fit(returns), MST().fit(returns)
    assert cleaned.returns.index.equals(returns.index[states.labels_ >= 0])
    assert np.flatnonzero(states.labels_ < 0).tolist() == list(range(50, 60))
    assert cleaned.notes[-1].code == "copied-assets"
    assert "20" in cleaned.notes[-1]
    assert states.assets_.tolist() == graph.graph_.assets.tolist() == [*range(20), 21]
    assert states.notes_[:2] == graph.notes_


def test_constant_columns_make_no_day_stale():
    returns = np.zeros((50, 40))
    returns[:, :3] = np.random.default_rng(0).normal(size=(50, 3))
    kept = screen(returns, Names())
    assert (kept.days.size, kept.assets.tolist()) == (50, [0, 1, 2])


def test_sparse_features_are_not_stale():
    assert screen(np.tile(np.eye(12), (3, 1)), Names(), features=True).days.size == 36


def test_one_wild_day_makes_no_copies():
    returns = np.random.default_rng(0).normal(0, 0.01, (200, 6))
    returns[100] = 1e6
    returns[:, 5] = -3 * returns[:, 1]
    assert screen(returns, Names()).assets.tolist() == [0, 1, 2, 3, 4]
