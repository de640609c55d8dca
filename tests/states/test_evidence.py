"""The judge of any labels, and its comparison of jumps with a drift."""

import numpy as np
import pandas as pd
import pytest

import msbench
from msbench.data import markets
from msbench.errors import InputError
from msbench.states import ICC, judge
from msbench.states._drift import GRID, Account, Chain, verdict
from msbench.states.evidence import STRONG


def clustered(differ, seed=0):
    return markets.clustered(np.random.default_rng(seed), differ=differ, days=1500)


@pytest.mark.parametrize("n_switches", [1, 6])
def test_a_ladder_has_the_mean_variance_and_memory_of_one_switch(n_switches):
    values, start, transition = Chain.urn(n_switches, 0.1, 0.3)
    np.testing.assert_allclose(transition.sum(axis=1), 1)
    np.testing.assert_allclose(start @ transition, start)
    assert [start @ values, start @ (values - 0.25) ** 2] == pytest.approx([0.25, 0.25 * 0.75])
    np.testing.assert_allclose(transition @ (values - 0.25), 0.6 * (values - 0.25), atol=1e-12)


@pytest.mark.parametrize("n_steps", [1, 4])
def test_the_likelihood_of_two_chains_is_that_of_their_product(n_steps):
    table = np.random.default_rng(0).random((900, len(GRID))) ** 4
    account = Account.at(np.array([-1.0, -1.0, 0.5, -2.0, 1.1, 0.4]))
    ladder, drift = Chain.urn(n_steps, account.up, account.down), account.drift
    values = np.add.outer(account.low + account.step * ladder.values, drift.values).ravel()
    belief, total = np.kron(ladder.start, drift.start), 0.0
    transition = np.kron(ladder.transition, drift.transition)
    for row in table:
        joint = belief * np.interp(values, GRID, row)
        belief, total = joint / joint.sum() @ transition, total + np.log(joint.sum())
    assert account.log_likelihood(table, n_steps) == pytest.approx(total)


def test_a_square_wave_leads_the_drift_and_a_sine_wave_does_not():
    wave = np.sin(np.arange(2000) * np.pi / 100)

    def lead(u):
        seen = u + np.random.default_rng(0).normal(0, 0.5, len(u))
        return verdict(np.exp(-2 * (seen[:, None] - GRID) ** 2), 0.0, 0.01, 0.01, 0.0).lead

    assert lead(1.0 * (wave > 0)) > 10
    assert lead(0.5 + 0.7 * wave) < 0


@pytest.mark.parametrize("differ", ["rotation", "means"])
def test_true_labels_pass_and_the_same_labels_on_other_days_do_not(differ):
    market = clustered(differ)
    assert judge(market.returns, market.path) > STRONG
    assert judge(market.returns, market.path[::-1]) < 0


def test_a_rivals_states_fail_where_volatility_only_clusters():
    for seed in range(5):
        returns = clustered("none", seed).returns
        assert judge(returns, ICC(2, random_state=0).fit(returns).labels_) < 0


def test_units_names_of_states_and_unlabelled_days_change_nothing():
    market = clustered("means")
    expected = judge(market.returns, market.path)
    assert judge(pd.DataFrame(100 * market.returns), 7 * market.path) == pytest.approx(expected)
    padded = np.vstack([np.ones((5, 60)), market.returns])
    assert judge(padded, np.append([-1] * 5, market.path)) == expected


def test_labels_that_cannot_be_judged():
    returns = clustered("none").returns
    assert judge(returns, np.zeros(1500, int)) == judge(returns, np.full(1500, -1)) == -np.inf
    for labels in (np.zeros(1499, int), np.zeros(1500)):
        with pytest.raises(InputError, match="one whole number for each of 1,500 days"):
            judge(returns, labels)
    with pytest.raises(InputError, match="at most 30 states"):
        judge(returns, np.arange(1500) // 10)


@pytest.mark.parametrize("asked", [False, True])
def test_a_study_judges_every_method_if_it_asks_for_that(tmp_path, asked):
    scenario = {
        "data": {"generator": "clustered", "differ": "means", "days": 1000},
        "algorithms": {"ceiling": {}, "kmeans": {}},
        "metrics": {"judged_claim": {}} if asked else {},
    }
    cube = msbench.run(scenario, out=tmp_path / "cube.zarr", seeds=1, workers=1)
    np.testing.assert_array_equal(cube["judged_claim"].squeeze(), [1, 0] if asked else np.nan)
