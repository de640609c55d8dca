from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from msbench.risk.breaches import christoffersen_p, kupiec_p


@pytest.mark.parametrize("promised", [0.01, 0.05])
@pytest.mark.parametrize("rows", [100, 200, 250, 1000])
def test_correct_records_are_called_wrong_no_more_often_than_stated(rows, promised):
    counts = np.arange(rows + 1)
    is_wrong = [kupiec_p(np.arange(rows) < count, promised) < 0.05 for count in counts]
    by_rate = stats.binom.pmf(counts, rows, promised) @ is_wrong
    records = np.random.default_rng(2000).random((2000, rows)) < promised
    by_clusters = np.mean([christoffersen_p(record) < 0.05 for record in records])
    print(f"{rows} rows at {promised}: {by_rate:.1%} and {by_clusters:.1%}")
    assert 0.005 < by_rate <= 0.05
    assert by_clusters <= 0.06


def test_a_year_without_a_breach_is_in_line_and_one_with_seven_is_not():
    none, seven = (kupiec_p(np.arange(250) < count, 0.01) for count in (0, 7))
    assert seven == pytest.approx(stats.binom.sf(6, 250, 0.01))
    assert none == pytest.approx(0.99**250 + seven)


@pytest.mark.parametrize("days", [(3,), (0, 1, 2), (0, 1, 8), (2, 4, 6), (0, 1, 2, 3, 5, 6, 7)])
def test_the_test_of_clusters_matches_a_count_of_all_orders(days):
    def adjacent(days):
        return (np.diff(days) == 1).sum()

    orders = combinations(range(9), len(days))
    expected = np.mean([adjacent(order) >= adjacent(days) for order in orders])
    assert christoffersen_p(np.isin(np.arange(9), days)) == pytest.approx(expected)
