import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from msbench.similarity.trees import Boosting, Forest, Growth, Sorted


def table(seed, missing=0.0, n_rows=300):
    """Features with ties and gaps. A gap says something about the target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(1)
    gaps = rng.random(X.shape) < missing
    y = X[:, 0] * X[:, 1] + X[:, 2] + gaps[:, 0] - gaps[:, 2] + rng.normal(size=n_rows)
    return np.where(gaps, np.nan, X), y, rng


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(("fewest", "depth"), [(1, 4), (3, None), (20, None)])
def test_a_tree_of_values_is_scikit_learns(seed, missing, fewest, depth):
    X, y, rng = table(seed, missing)
    draws = rng.poisson(1, len(y))
    ours = Growth(1.0, fewest, depth).tree(Sorted(X), y[:, None], rng, draws)
    theirs = DecisionTreeRegressor(min_samples_leaf=fewest, max_depth=depth).fit(X, y, draws)
    # Two features may part the drawn rows alike, and the others not.
    drawn = X[draws > 0]
    assert_allclose(ours.values[ours.apply(drawn), 0], theirs.predict(drawn))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_tree_of_classes_is_scikit_learns_on_new_rows_with_new_gaps(seed, missing):
    X, y, rng = table(seed, missing)
    classes, weights = np.digitize(y, [-1, 0, 1]), rng.random(len(y))
    ours = Growth(1.0, 15, 3).tree(Sorted(X), np.eye(4)[classes], rng, weights)
    theirs = DecisionTreeClassifier(min_samples_leaf=15, max_depth=3).fit(X, classes, weights)
    new = table(99, 0.2)[0] + 0.013
    assert_allclose(ours.values[ours.apply(new)], theirs.predict_proba(new))


def test_boosting_is_scikit_learns():
    X, y, _ = table(0)
    ours = Boosting(Growth(1.0, 5, 3), 20, 0).fit(X, y[:, None], lambda _: None)
    theirs = GradientBoostingRegressor(n_estimators=20, min_samples_leaf=5).fit(X, y)
    assert_allclose(ours.outputs(X)[:, 0], theirs.predict(X))


@pytest.mark.parametrize("random_cuts", [False, True])
def test_each_leaf_holds_the_mean_of_enough_drawn_rows(random_cuts):
    X, y, _ = table(0, 0.3)
    forest = Forest(Growth(0.5, 4, None, random_cuts), 5, 0).fit(X, y[:, None], lambda _: None)
    assert max(len(tree.values) for tree in forest.trees_) > 20
    for tree, draws in zip(forest.trees_, forest.draws_.T, strict=True):
        leaves = tree.apply(X)
        assert len(set(leaves)) == (len(tree.values) + 1) // 2
        for leaf in set(leaves):
            inside = draws * (leaves == leaf)
            assert np.count_nonzero(inside) >= 4
            assert tree.values[leaf, 0] == pytest.approx(np.average(y, weights=inside))


def test_features_and_random_cuts_are_drawn_evenly_and_constants_are_passed_over():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(200), rng.random((200, 2)), np.full(200, np.nan)])
    data, y = Sorted(X), rng.normal(size=(200, 1))
    stumps = [Growth(0.25, 1, 1, True).tree(data, y, rng) for _ in range(600)]
    assert_array_equal([len(stump.values) for stump in stumps], 3)
    assert np.mean([stump.features[0] == 1 for stump in stumps]) == pytest.approx(0.5, abs=0.06)
    cuts = [stump.thresholds[0] for stump in stumps]
    assert_allclose(np.quantile(cuts, [0.2, 0.5, 0.8]), [0.2, 0.5, 0.8], atol=0.06)
