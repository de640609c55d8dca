from collections import Counter
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy.cluster import hierarchy

from msbench._numerics.agreement import adjusted_rand
from msbench.data.markets import noh
from msbench.errors import InputError
from msbench.states import ASPC
from tests.states import naive_icc_aspc as naive
from tests.states.notes import note


def small_market(seed, signal, n_days=30):
    rng = np.random.default_rng(seed)
    means = signal * rng.normal(size=(3, 12))
    return means[rng.integers(3, size=n_days)] + rng.normal(size=(n_days, 12))


def replay(linkage):
    """Yield the two clusters of each merge, and all the clusters before it."""
    clusters = {day: [day] for day in range(len(linkage) + 1)}
    for node, (a, b, _, _) in enumerate(linkage, start=len(clusters)):
        yield clusters[a], clusters[b], list(clusters.values())
        clusters[node] = clusters.pop(a) + clusters.pop(b)


@pytest.mark.parametrize("signal", [0, 0.7, 3])
@pytest.mark.parametrize("seed", range(2))
def test_best_order_matches_naive_merging(seed, signal):
    returns = small_market(seed, signal)
    formed, gains = naive.merge_best_first(returns)
    model = ASPC().fit(returns)
    assert [sorted(a + b) for a, b, _ in replay(model.linkage_)] == formed
    np.testing.assert_allclose(model.gains_, gains, atol=1e-4)
    n_gaining = next(step for step, gain in enumerate(gains) if gain <= 0)
    assert model.n_states_ == len(returns) - n_gaining


@pytest.mark.parametrize("signal", [0, 0.7, 3])
def test_random_order_takes_best_partners_and_gains_while_it_can(signal):
    returns = small_market(0, signal, n_days=24)
    correlation = np.corrcoef(returns)
    model = ASPC(order="random", random_state=0).fit(returns)
    gaining = True
    for (a, b, clusters), gain in zip(replay(model.linkage_), model.gains_, strict=True):
        best = {
            days[0]: max(naive.gain(correlation, days, o) for o in clusters if o is not days)
            for days in clusters
        }
        assert gain == pytest.approx(naive.gain(correlation, a, b), abs=1e-4)
        assert gain == pytest.approx(min(best[a[0]], best[b[0]]), abs=1e-4)
        if gaining:
            gaining = max(best.values()) > 0
            assert (gain > 0) == gaining


def test_random_order_picks_days_evenly():
    rng = np.random.default_rng(0)
    returns = np.repeat(rng.normal(size=(10, 200)), 2, axis=0) + rng.normal(size=(20, 200)) / 3
    model = ASPC(order="random", random_state=rng)
    pairs = Counter(model.fit(returns).linkage_[0, 0] for _ in range(300))
    assert len(pairs) == 10
    assert max(pairs.values()) < 50


def test_ties_go_to_the_lowest_days():
    returns = np.tile([[1.0, -1, 0, 0, 2, -2], [0, 0, 1, -1, 0, 0], [2, 2, 0, 0, -2, -2]], (6, 1))
    returns[1::3] = [1, 1, -2, -2, 1, 1]
    model = ASPC().fit(returns)
    assert model.linkage_[:3, :2].tolist() == [[0, 3], [6, 18], [9, 19]]
    assert adjusted_rand(model.labels_, np.arange(18) % 3) == 1
    assert np.isfinite([*model.gains_, *model.strengths_]).all()


@pytest.mark.parametrize("order", ["best", "random"])
@pytest.mark.parametrize("n_states", [1, 2, 5])
def test_states_are_a_cut_of_the_dendrogram(order, n_states):
    returns = small_market(1, 1, n_days=60)
    model = ASPC(n_states, order, random_state=0).fit(returns)
    assert hierarchy.is_valid_linkage(model.linkage_)
    assert hierarchy.is_monotonic(model.linkage_)
    assert model.n_states_ == n_states
    cut = hierarchy.fcluster(model.linkage_, n_states, "maxclust")
    assert adjusted_rand(cut, model.labels_) == 1

    correlation = np.corrcoef(returns)
    states = [np.flatnonzero(model.labels_ == state).tolist() for state in range(n_states)]
    for days, strength in zip(states, model.strengths_, strict=True):
        n, c = len(days), correlation[np.ix_(days, days)].sum()
        assert strength == pytest.approx((c - n) / (n * n - c), abs=1e-5)
    total = sum(naive.likelihood(correlation, days) for days in states)
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-4)


def test_finds_the_number_of_clear_states():
    market = noh(np.random.default_rng(0), states=2, dims=500, ics=1.0, mixing="ansatz")
    model = ASPC().fit(market.returns)
    assert adjusted_rand(model.labels_, market.path) == 1
    assert model.notes_ == []


def test_says_when_the_days_are_only_noise():
    returns = np.random.default_rng(0).standard_t(5, size=(400, 50))
    assert note(ASPC(2).fit(returns), "weak-evidence").severity == "warning"


def test_a_day_on_which_all_assets_move_alike_correlates_with_nothing():
    returns = small_market(0, 3)
    returns[4] = 0.1
    model = ASPC().fit(returns)
    assert np.count_nonzero(model.labels_ == model.labels_[4]) == 1
    assert model.strengths_[model.labels_[4]] == 0


def test_too_few_assets_are_named():
    returns = small_market(0, 1)
    with pytest.raises(InputError, match="at least 2 distinct assets"):
        ASPC().fit(returns[:, :1])
    assert note(ASPC(2).fit(returns[:, :2]), "few-assets").severity == "warning"


def test_refuses_a_matrix_that_cannot_fit_in_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    returns = np.random.default_rng(0).normal(size=(50_000, 5))
    with pytest.raises(InputError, match=r"50,000 days need 10\.0 GB, but 0\.1 GB is free"):
        ASPC().fit(returns)
