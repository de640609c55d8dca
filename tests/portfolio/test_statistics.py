import numpy as np
import pandas as pd
import pytest

from msbench._numerics.resampling import circular_blocks, percentile_ends, simultaneous_ends
from msbench.portfolio.statistics import (
    drawdown,
    performance,
    resampled_performance,
    worst_drawdowns,
)
from msbench.risk.ewma import ewma_variance
from msbench.risk.scores import qlike


def test_performance_by_hand():
    net = pd.DataFrame({"risky": [-0.1, 0.3], "idle": [0.02, 0.02]})
    table = performance(net, net * 0 + 0.5, pd.Series([0.02, 0.02]), periods_per_year=4)
    assert table.loc["risky"].tolist() == pytest.approx([1.17**2 - 1, 0.4, 0.8, -0.1, 2])
    assert table.loc["idle", "sharpe"] == 0


def test_pairing_shows_a_small_steady_edge_and_none_between_copies():
    rng = np.random.default_rng(1001)
    market = rng.normal(0, 0.01, 1000)
    net = pd.DataFrame({"edge": market + 1e-4, "market": market, "copy": market})
    resampled = resampled_performance(net, pd.Series(0.0, net.index), 252, rng)
    low, high = percentile_ends(resampled["sharpe"]["edge"] - resampled["sharpe"]["market"])
    assert 0 < low < 1e-4 / market.std() * np.sqrt(252) < high
    assert resampled["volatility"]["edge"].mean() == pytest.approx(market.std() * 252**0.5, 0.01)
    assert all(each["copy"].equals(each["market"]) for each in resampled.values())


def test_drawdowns_from_blocks_match_those_of_the_paths_written_out():
    rng = np.random.default_rng(1004)
    returns = rng.normal(0, 0.05, (90, 3))
    returns[40, 2] = -1  # ruin
    length, firsts = circular_blocks(90, rng, n_resamples=25)
    rows = (firsts[:, :, None] + np.arange(length)).reshape(25, -1) % 90
    slow = [drawdown(pd.DataFrame(returns[each])).min() for each in rows]
    assert worst_drawdowns(returns, length, firsts) == pytest.approx(np.array(slow))


def test_simultaneous_intervals_hold_for_all_columns_and_copies_cost_nothing():
    draws = np.random.default_rng(1005).normal(size=(20_000, 12))
    low, high = simultaneous_ends(draws)
    assert ((low < draws) & (draws < high)).all(axis=1).mean() == pytest.approx(0.95, abs=0.005)
    assert (high - low).mean() / 2 == pytest.approx(2.86, abs=0.05)  # Sidak's bound for twelve
    copies = draws[:, [0, 0, 0]]
    assert simultaneous_ends(copies) == pytest.approx(percentile_ends(copies), abs=0.01)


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


def test_a_years_intervals_of_equal_sharpe_ratios_rarely_exclude_zero():
    rng = np.random.default_rng(2000)
    net = pd.DataFrame(0.01 * rng.standard_t(5, (250, 1200)))
    sharpe = resampled_performance(net, pd.Series(0.0, net.index), 252, rng)["sharpe"].to_numpy()
    low, high = percentile_ends(sharpe[:, ::2] - sharpe[:, 1::2])
    alarms = np.mean((low > 0) | (high < 0))
    print(f"{alarms:.1%}")
    assert 0.02 < alarms <= 0.07
