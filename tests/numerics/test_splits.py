import numpy as np
import pytest

from msbench._numerics.splits import validation_folds, walk_forward_folds


def naive_folds(times, starts, gap):
    starts = sorted(set(starts))
    folds = [
        (
            [row for row, time in enumerate(times) if time < start - gap],
            [row for row, time in enumerate(times) if start <= time < stop],
        )
        for start, stop in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    return [(train, test) for train, test in folds if test]


@pytest.mark.parametrize("gap", [0, 1, 6.5])
def test_walking_forward_matches_a_choice_row_by_row(gap):
    rng = np.random.default_rng(1000)
    for n_rows in range(1, 40):
        times, starts = np.sort(rng.integers(30, size=n_rows)), rng.integers(35, size=5)
        rows = list(range(n_rows))
        found = [
            (rows[train], rows[test]) for train, test in walk_forward_folds(times, starts, gap)
        ]
        assert found == naive_folds(times, starts, gap)


def test_a_warm_up_past_the_last_row_leaves_no_fold():
    assert walk_forward_folds(range(5), range(8, 5, 2)) == []


@pytest.mark.parametrize("gap", [0, 12])
def test_dated_rows_walk_forward_in_any_order(gap):
    days = np.random.default_rng(1001).integers(40, size=60).astype(float)
    expected = [fold for fold in naive_folds(days, sorted(days)[10::10], gap) if fold[0]]
    found = validation_folds(60, 5, None, days, gap)
    assert [(train.tolist(), test.tolist()) for train, test in found] == expected[::-1]


def test_shuffled_folds_test_each_row_once():
    folds = validation_folds(23, 5, np.random.default_rng(1002))
    assert sorted(row for _, test in folds for row in test) == list(range(23))
    assert all(sorted([*train, *test]) == list(range(23)) for train, test in folds)
