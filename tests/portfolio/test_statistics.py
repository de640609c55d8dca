import numpy as np
import pandas as pd
import pytest

from msbench.portfolio.statistics import (
    ewma_variance,
    performance,
    qlike,
    sharpe_difference,
)


def test_performance_by_hand():
    net = pd.DataFrame({"risky": [-0.1, 0.3], "idle": [0.02, 0.02]})
    table = performance(net, net * 0 + 0.5, pd.Series([0.02, 0.02]), periods_per_year=4)
    assert table.loc["risky"].tolist() == pytest.approx([1.17**2 - 1, 0.4, 0.8, -0.1, 2])
    assert table.loc["idle", "sharpe"] == 0


def test_pairing_shows_a_small_steady_edge_and_none_between_copies():
    rng = np.random.default_rng(1001)
    market = rng.normal(0, 0.01, 1000)
    estimate, low, high = sharpe_difference(market + 1e-4, market, 252, rng)
    assert estimate == pytest.approx(1e-4 / market.std() * np.sqrt(252))
    assert 0 < low < estimate < high
    assert sharpe_difference(market, market, 252, rng) == (0, 0, 0)


def test_the_weighted_average_follows_its_recursion():
    returns = np.random.default_rng(1002).normal(size=30)
    variance, expected = 2.0, []
    for value in returns:
        variance = 0.94 * variance + 0.06 * value**2
        expected.append(variance)
    assert ewma_variance(returns, start=2.0) == pytest.approx(expected)


def test_the_true_variance_has_the_least_loss():
    returns = np.random.default_rng(1003).normal(0, 2, 5000)
    assert min((3.0, 4.0, 5.0), key=lambda variance: qlike(variance, returns).mean()) == 4
