from itertools import product

import numpy as np
import pytest

from msbench._numerics.agreement import adjusted_rand
from msbench.data import markets
from msbench.errors import InputError
from msbench.states import JumpModel
from tests.states.notes import note


def features(seed, **params):
    """Standardised features of a market in which all three states last a while."""
    rng = np.random.default_rng(seed)
    while np.bincount((market := markets.nystrup(rng, **params)).path, minlength=3).min() < 40:
        pass
    return (market.returns - market.returns.mean(axis=0)) / market.returns.std(axis=0), market.path


def objective(values, path, penalty):
    within = sum(
        ((values[path == k] - values[path == k].mean(axis=0)) ** 2).sum() for k in set(path)
    )
    return within / 2 + penalty * np.count_nonzero(np.diff(path))


@pytest.mark.parametrize("penalty", [0, 0.3, 1.5])
def test_finds_the_best_of_all_paths(penalty):
    values = np.random.default_rng(0).normal(size=(11, 2))
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    best = min(objective(values, np.array(path), penalty) for path in product((0, 1), repeat=11))
    model = JumpModel(switch_penalty=penalty, features="columns", n_init=100, random_state=0)
    assert objective(values, model.fit(values).labels_, penalty) == pytest.approx(best)
    assert model.objective_ == pytest.approx(best)


@pytest.mark.parametrize(("seed", "penalty"), [(0, 3), (1, 10), (2, 30)])
def test_matches_the_jumpmodels_package(seed, penalty):
    jump = pytest.importorskip("jumpmodels.jump")
    values, _ = features(seed, dims=20, mu=1.0, days=300)
    theirs = jump.JumpModel(3, jump_penalty=penalty, random_state=0).fit(values)
    ours = JumpModel(3, switch_penalty=penalty, features="columns", random_state=0).fit(values)
    assert adjusted_rand(ours.labels_, theirs.labels_) == 1
    assert ours.objective_ == pytest.approx(theirs.val_)
    assert ours.centres_[ours.labels_] == pytest.approx(theirs.centers_[theirs.labels_])


@pytest.mark.parametrize("max_features", [4, 12, 40])
def test_sparse_form_matches_the_jumpmodels_package(max_features):
    sparse = pytest.importorskip("jumpmodels.sparse_jump")
    values, _ = features(3, dims=40, mu=1.0, days=300)
    theirs = sparse.SparseJumpModel(3, max_features, jump_penalty=10, random_state=0).fit(values)
    ours = JumpModel(
        3,
        switch_penalty=10 / np.sqrt(40),  # the package divides by the root of the feature count
        features="columns",
        sparse=True,
        max_features=max_features,
        random_state=0,
    ).fit(values)
    assert adjusted_rand(ours.labels_, theirs.labels_) == 1
    assert ours.weights_ == pytest.approx(theirs.w, abs=1e-5)


def test_sparse_form_picks_out_the_informative_features():
    values, path = features(4, dims=300)
    model = JumpModel(3, sparse=True, random_state=0).fit(values)
    assert set(np.argsort(-model.weights_)[:15]) == set(range(15))
    assert np.count_nonzero(model.weights_) < 22
    assert np.linalg.norm(model.weights_) == pytest.approx(1)
    assert adjusted_rand(model.labels_, path) > 0.85


def test_the_chosen_penalty_follows_the_length_of_spells():
    def fitted(stay):
        chain = [[stay, 1 - stay], [1 - stay, stay]]
        market = markets.noh(np.random.default_rng(0), transition=chain, dims=20, ics=1)
        model = JumpModel(random_state=0).fit(market.returns)
        ceiling = adjusted_rand(market.ceiling(), market.path)
        assert adjusted_rand(model.labels_, market.path) > 0.9 * ceiling
        return model.switch_penalty_

    assert fitted(0.99) > 2 * fitted(0.5)


def test_a_prohibitive_penalty_leaves_one_state_and_says_so():
    model = JumpModel(3, switch_penalty=1e6, random_state=0).fit(features(0)[0])
    assert (model.n_states_, len(model.centres_)) == (1, 1)
    assert "1 of 3" in note(model, "fewer-states")


def test_own_features_may_wander_like_prices():
    levels = 100 + np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0)
    assert JumpModel(features="columns", random_state=0).fit(levels).n_states_ == 2


def test_a_feature_bound_needs_the_sparse_form():
    with pytest.raises(InputError, match="sparse"):
        JumpModel(max_features=5).fit(features(0)[0])
