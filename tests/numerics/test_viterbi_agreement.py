from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from msbench._numerics.agreement import adjusted_rand
from msbench._numerics.chains import viterbi
from msbench.errors import InputError


@pytest.mark.parametrize("penalty", [0, 0.3, 2, 100])
@pytest.mark.parametrize(("n_days", "n_states"), [(1, 3), (5, 1), (9, 2), (6, 3), (5, 4)])
def test_viterbi_beats_every_other_path(n_days, n_states, penalty):
    costs = np.random.default_rng(n_days).normal(size=(n_days, n_states))

    def total(path):
        return costs[range(n_days), path].sum() + penalty * sum(a != b for a, b in pairwise(path))

    best = min(product(range(n_states), repeat=n_days), key=total)
    path, found = viterbi(costs, float(penalty))
    assert tuple(path) == best
    assert found == pytest.approx(total(best))


def test_viterbi_matches_the_published_case(shared):
    table = np.loadtxt(shared / "reference" / "viterbi.csv", delimiter=",", skiprows=1)
    path, total = viterbi(table[:, :4].copy(), 0.0)
    assert total == 200
    np.testing.assert_array_equal(path, table[:, 4])


def test_infinity_forbids_a_state_or_a_switch():
    assert viterbi(np.array([[0, 1], [np.inf, 1], [0, 1]]), 0.1)[0].tolist() == [0, 1, 0]
    assert viterbi(np.array([[0, 1], [5.0, 1], [0, 1]]), np.inf)[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("n_days", [1, 2, 7, 500, 200_000])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 3), (-1, 2), (0, 10**9)])
def test_adjusted_rand_matches_scikit_learn(n_days, low, high):
    rng = np.random.default_rng(n_days)
    first, noise = rng.integers(low, high, size=(2, n_days))
    second = np.where(rng.random(n_days) < 0.7, first, noise) % 1000
    first %= 50_000
    assert adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_adjusted_rand_takes_any_names_but_not_missing_ones():
    assert adjusted_rand([-1, -1, 7, 7], [2.5, 2.5, 0.5, 0.5]) == 1
    with pytest.raises(InputError, match="day 1 is missing"):
        adjusted_rand([0, 1], [0, np.nan])
    with pytest.raises(InputError, match="one length"):
        adjusted_rand([0, 1], [0, 1, 1])
