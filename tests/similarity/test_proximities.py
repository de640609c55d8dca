import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from msbench.errors import InputError
from msbench.similarity import BoostingWeights, Proximities
from tests.similarity import naive

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(80, 4)), rng.normal(size=(15, 4))
VALUES = np.exp(X[:, 0] / 2) + rng.random(80)
CLASSES = np.array(["low", "mid", "high"])[np.digitize(VALUES, [1.2, 2.2])]
WEIGHTS = rng.integers(0, 4, 80) / 2
EXACT = {"rtol": 0, "atol": 1e-12}


def fitted(model, X=X, weights=None, **settings):
    y = CLASSES if is_classifier(model) else VALUES
    model = clone(model).set_params(**{"random_state": 0, "n_estimators": 25} | settings)
    return model.fit(X, y, sample_weight=weights), X, y


SUPPORTED = [
    RandomForestRegressor(),
    RandomForestRegressor(min_samples_leaf=5, max_features=2),
    RandomForestRegressor(max_samples=0.4),
    RandomForestRegressor(criterion="poisson", max_depth=3),
    RandomForestRegressor(ccp_alpha=0.01),
    RandomForestRegressor(bootstrap=False, max_features=1, max_leaf_nodes=9),
    ExtraTreesRegressor(min_samples_leaf=3),
    ExtraTreesRegressor(bootstrap=True, min_samples_leaf=3),
    RandomForestClassifier(min_samples_leaf=4),
    RandomForestClassifier(min_samples_leaf=4, class_weight="balanced"),
    RandomForestClassifier(max_depth=2, class_weight={"low": 3, "mid": 1, "high": 0.5}),
    ExtraTreesClassifier(min_samples_leaf=4, class_weight="balanced"),
]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("twist", ["plain", "weights", "missing"])
@pytest.mark.parametrize("model", SUPPORTED, ids=repr)
def test_gap_reproduces_the_forest(model, twist):
    holes = twist == "missing"
    training, new = (np.where(holes & (np.sin(9 * a) > 0.8), np.nan, a) for a in (X, NEW))
    weights = WEIGHTS if twist == "weights" else None
    forest, _, y = fitted(model, training, weights, oob_score=model.bootstrap)
    found = Proximities(forest, training, y, weights)
    predict = getattr(forest, "predict_proba", forest.predict)
    assert_allclose((found.matrix(new) @ found.targets_).squeeze(), predict(new), **EXACT)
    if forest.bootstrap:
        own, defined = found.matrix(), ~found.undefined_
        expected = getattr(forest, "oob_prediction_", None)
        expected = forest.oob_decision_function_ if expected is None else expected
        assert_allclose((own @ found.targets_).squeeze()[defined], expected[defined], **EXACT)
        assert_allclose(own.sum(axis=1), defined, **EXACT)
        assert not own.diagonal().any()


@pytest.mark.parametrize("new", [None, NEW[:5]], ids=["training", "new"])
@pytest.mark.parametrize("kind", ["gap", "breiman", "oob"])
@pytest.mark.parametrize(("trees", "rows"), [(4, 30), (70, 12)])
def test_proximities_match_a_naive_loop(trees, rows, kind, new, monkeypatch):
    monkeypatch.setattr("msbench.similarity._blocks.BLOCK_ENTRIES", 50)
    forest = RandomForestRegressor(trees, min_samples_leaf=2, random_state=0)
    found = Proximities(forest.fit(X[:rows], VALUES[:rows]), X[:rows], VALUES[:rows])
    expected = naive.proximities(forest, X[:rows], new, kind)
    assert_allclose(found.matrix(new, kind).toarray(), expected, **EXACT)

    dense = found.matrix(new, kind).toarray()
    if new is None:
        np.fill_diagonal(dense, 0)
    order = np.argsort(-dense, axis=1, kind="stable")[:, :8]
    values = np.take_along_axis(dense, order, axis=1)
    nearest = found.neighbours(new, 8, kind)
    assert_array_equal(nearest.rows, np.where(values > 0, order, -1))
    assert_array_equal(nearest.values, np.where(values > 0, values, np.nan))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (RandomForestRegressor(criterion="absolute_error"), "absolute_error"),
        (RandomForestRegressor(monotonic_cst=[1, 0, 0, 0]), "monotonic_cst"),
        (RandomForestClassifier(class_weight="balanced_subsample"), "balanced_subsample"),
        (ExtraTreesRegressor(), "bootstrap=False"),
        (GradientBoostingRegressor(), "GradientBoostingRegressor"),
    ],
)
def test_unsupported_forests_are_refused_by_name(model, name):
    with pytest.raises(InputError, match=name):
        Proximities(*fitted(model)).matrix()


def test_other_data_than_the_forests_is_refused():
    forest, _, y = fitted(RandomForestRegressor())
    for rows, targets in ((X[::-1], y[::-1]), (X, y + 1), (X[:50], y[:50])):
        with pytest.raises(InputError, match="fitted on"):
            Proximities(forest, rows, targets).matrix()
    with pytest.raises(InputError, match="multi-output"):
        Proximities(forest.fit(X, X), X, X)


def test_outlier_scores_follow_breimans_formula():
    forest, _, y = fitted(RandomForestClassifier(min_samples_leaf=4))
    found = Proximities(forest, X, y)
    close = found.matrix(kind="breiman").toarray() - np.eye(80)
    raw = 80 / (close**2 * (y[:, None] == y)).sum(axis=1)
    new_labels = forest.predict(NEW)
    new_raw = 80 / (found.matrix(NEW, "breiman").toarray() ** 2 * (new_labels[:, None] == y)).sum(1)
    for label in set(y):
        centre = np.median(raw[y == label])
        spread = np.median(np.abs(raw[y == label] - centre))
        assert_allclose(
            found.outlier_scores()[y == label], (raw[y == label] - centre) / spread, atol=1e-9
        )
        chosen = new_labels == label
        assert_allclose(found.outlier_scores(NEW)[chosen], (new_raw[chosen] - centre) / spread)


@pytest.mark.parametrize(
    "settings", [{}, {"learning_rate": 0.9, "max_features": 2, "max_depth": 5}]
)
def test_boosting_weights(settings):
    model, _, y = fitted(GradientBoostingRegressor(**settings))
    found = BoostingWeights(model, X, y)
    assert_allclose(found.matrix(NEW).toarray(), naive.boosting_weights(model, X, NEW), **EXACT)
    assert_allclose(found.matrix(NEW) @ y, model.predict(NEW), **EXACT)
    assert_allclose(found.matrix() @ y, model.predict(X), **EXACT)


@pytest.mark.parametrize(
    ("model", "weights", "name"),
    [
        (GradientBoostingRegressor(loss="huber"), None, "huber"),
        (GradientBoostingRegressor(subsample=0.5), None, "subsample"),
        (GradientBoostingRegressor(init="zero"), None, "init"),
        (GradientBoostingRegressor(n_iter_no_change=3), None, "n_iter_no_change"),
        (GradientBoostingRegressor(), WEIGHTS, "sample_weight"),
        (GradientBoostingClassifier(), None, "GradientBoostingClassifier"),
    ],
)
def test_unsupported_boosting_is_refused_by_name(model, weights, name):
    with pytest.raises(InputError, match=name):
        BoostingWeights(*fitted(model, weights=weights))


def test_histogram_boosting_is_refused_by_name():
    with pytest.raises(InputError, match="HistGradientBoostingRegressor"):
        BoostingWeights(HistGradientBoostingRegressor(), X, VALUES)
