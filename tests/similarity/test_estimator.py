import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from msbench._numerics.splits import validation_folds
from msbench.data.bonds import simulate_bonds
from msbench.data.tables import read_table
from msbench.errors import InputError
from msbench.similarity import Euclidean, ForestSimilarity, Gower, Xing, evaluate, tune
from msbench.similarity.baselines import learn_metric
from msbench.similarity.encoding import Target, TargetEncoder
from msbench.similarity.screening import explained_alone
from tests.similarity import naive

BONDS = simulate_bonds(np.random.default_rng(1000), 300, irrelevant=2)
X, NEW, Y = BONDS.table[:260], BONDS.table[260:], BONDS.yields[:260]
GRADES = np.array(["tight", "fair", "wide"])[pd.qcut(Y, 3, labels=False)]
DAYS = np.arange(260) // 4


def small(**settings):
    return ForestSimilarity(**{"n_estimators": 25, "random_state": 0} | settings)


@pytest.mark.parametrize("method", ["forest", "extra-trees", "boosting"])
@pytest.mark.parametrize("dates", [None, DAYS], ids=["undated", "dated"])
def test_explanations_add_up_to_the_prediction(method, dates):
    model = small(method=method).fit(X, Y, dates)
    assessed = model.assess(NEW)
    assert_allclose(assessed["prediction"], model.predict(NEW), rtol=0, atol=1e-12)
    assert (assessed["confidence_score"] > 0).all()
    for explanation, predicted in zip(model.explain(NEW), model.predict(NEW), strict=True):
        assert explanation.neighbours["contribution"].sum() == pytest.approx(predicted, abs=1e-12)
        weights, n = explanation.neighbours["weight"].abs(), explanation.n_neighbours
        assert weights.iloc[: n - 1].sum() < 0.95 * weights.sum() <= weights.iloc[:n].sum() + 1e-9


def test_confidence_and_interval_by_hand():
    model = small(refit=False).fit(X, Y)
    weights, assessed = model.proximity(NEW).toarray(), model.assess(NEW)
    assert_allclose(assessed["confidence_score"], weights @ np.abs(Y - model.proximity() @ Y))
    for end, share in (("low", 0.05), ("high", 0.95)):
        limits = assessed[end].to_numpy()[:, None]
        assert ((weights * (limits > Y)).sum(axis=1) < share + 1e-9).all()
        assert ((weights * (limits >= Y)).sum(axis=1) > share - 1e-9).all()
    assert_array_equal(model.proximity(rows=[7, 2]).toarray(), model.proximity().toarray()[[7, 2]])


def test_classes():
    model = small().fit(X, GRADES)
    probabilities = model.predict_proba(NEW)
    assert_allclose(
        model.proximity(NEW) @ (GRADES[:, None] == model.classes_), probabilities, atol=1e-12
    )
    assert_array_equal(model.assess(NEW)["prediction"], model.predict(NEW))
    shares = model.explain(NEW, rows=[0])[0].distribution().reindex(model.classes_, fill_value=0)
    assert_allclose(shares, probabilities[0])


def test_a_mislabelled_row_is_an_outlier():
    points = np.random.default_rng(0).normal(size=(120, 3)) + 4 * (np.arange(120) % 2)[:, None]
    labels = np.arange(120) % 2
    labels[5] = 0
    assert small().fit(points, labels).outlier_scores().argmax() == 5


@pytest.mark.parametrize("model", [small(), small(method="boosting"), Euclidean(), Gower(), Xing()])
def test_unseen_categories_and_blank_rows(model):
    odd = NEW[:2].assign(issuer="never seen", sector=["new", None])
    odd.iloc[1] = np.nan
    assert (model.fit(X, Y).neighbours(odd[odd.columns[::-1]], 3).rows >= 0).all()


def test_types_order_spelling_and_scale_change_nothing():
    other = X.assign(
        sector=X["sector"].str.upper().astype("category"),
        issuer=X["issuer"].astype(object),
        size=X["size"].astype("Int64") * 2**30,
        coupon=X["coupon"] / 2**40,
        maturity=X["maturity"].dt.date,
        constant=1.0,
    ).iloc[:, ::-1]
    assert_allclose(small().fit(other, Y).predict(other), small().fit(X, Y).predict(X))


def test_no_row_is_encoded_from_its_own_target_or_the_future():
    def encoded(y, days=None):
        return TargetEncoder(X, Target(y, len(y)), np.random.default_rng(0), days, gap=3).training

    changed = Y.copy()
    changed[200] += 50
    assert_allclose(encoded(changed)[200], encoded(Y)[200])
    assert_allclose(encoded(changed, DAYS)[:216], encoded(Y, DAYS)[:216])
    assert not np.allclose(encoded(changed), encoded(Y), equal_nan=True)


def test_many_categories_of_noise_predict_nothing():
    # One draw's correlation has a standard deviation of 0.05, so several are averaged.
    correlations = []
    for rng in map(np.random.default_rng, range(8)):
        noise = pd.DataFrame({"c": rng.integers(300, size=1000).astype(str)})
        y = rng.normal(size=1000)
        correlations.append(np.corrcoef(small().fit(noise, y).proximity() @ y, y)[0, 1])
    assert abs(np.mean(correlations)) < 0.07


def test_walk_forward_folds_keep_their_gap():
    days = np.random.default_rng(0).integers(100, size=500).astype(float)
    splits = validation_folds(500, 5, None, days, gap=7)
    assert len(splits) == 5
    assert all(days[known].max() + 7 < days[rest].min() for known, rest in splits)


@pytest.mark.parametrize("dates", [None, DAYS], ids=["undated", "dated"])
def test_changing_test_labels_changes_nothing_fitted(dates, monkeypatch):
    monkeypatch.setattr("msbench.similarity.evaluation._SEARCH", {"min_samples_leaf": [1, 20]})
    fits = []
    for cls in (ForestSimilarity, Euclidean, Gower, Xing):

        def spy(self, *arguments, fit=cls.fit):
            fit(self, *arguments)
            fits.append(self.neighbours(NEW, 5))
            return self

        monkeypatch.setattr(cls, "fit", spy)
    first = evaluate(small(n_estimators=5), X, Y, dates=dates, n_trials=2)
    before, fits[:] = pickle.dumps(fits), []
    changed = Y.copy()
    changed[first.held_out.index] *= -3
    second = evaluate(small(n_estimators=5), X, changed, dates=dates, n_trials=2)
    assert len(fits) == 14
    assert pickle.dumps(fits) == before
    assert second.held_out["confidence_score"].equals(first.held_out["confidence_score"])
    assert second.held_out["error"].mean() > 10


def test_tuning_drops_a_bad_setting(monkeypatch):
    monkeypatch.setattr("msbench.similarity.evaluation._SEARCH", {"max_depth": [12]})
    best, trials = tune(small(max_depth=1, n_estimators=5), X, Y, n_trials=2)
    assert (best.max_depth, len(trials)) == (12, 2)


def test_baselines_match_their_definitions():
    expected = [[naive.gower(X, a, b) for _, b in X[:30].iterrows()] for _, a in NEW[:4].iterrows()]
    assert_allclose(Gower().fit(X).distances(NEW[:4])[:, :30], expected)

    table = BONDS.table[["coupon", "size", "issuer"]].dropna()
    table.iloc[-1, 2] = "unseen"
    numbers, old = table[["coupon", "size"]], slice(0, -3)
    scaled = (numbers - numbers[old].mean()) / numbers[old].std(ddof=0)
    points = np.hstack([scaled, pd.get_dummies(table["issuer"])[table["issuer"][old].unique()]])
    expected = np.linalg.norm(points[-3:, None] - points[old], axis=2)
    model = Euclidean().fit(table[old])
    assert_allclose(model.distances(table[-3:]), expected)
    assert_array_equal(model.neighbours(table[-3:], 4).rows, expected.argsort(kind="stable")[:, :4])


def test_xing_reaches_the_optimum_of_a_generic_solver():
    rng = np.random.default_rng(0)
    similar = rng.normal(size=(200, 3)) * [0.5, 0.55, 2]
    dissimilar = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3))

    def cost(flat):
        factor = flat.reshape(3, 3)
        spread = np.linalg.norm(dissimilar @ factor, axis=1).mean()
        return ((similar @ factor) ** 2).sum(axis=1).mean() / spread**2

    factor, converged = learn_metric(similar, dissimilar, 500)
    assert converged
    assert cost(factor) == pytest.approx(minimize(cost, np.eye(3).ravel()).fun, rel=1e-3)
    assert not learn_metric(similar, dissimilar, 1)[1]
    assert Xing(random_state=0).fit(X, Y).converged_


def test_leaks_are_told_from_good_features():
    target = Target(Y, len(Y))
    leaks = [Y * 100, np.exp(-Y), pd.qcut(Y, 12).astype(str), np.where(DAYS < 20, Y, np.nan)]
    assert min(explained_alone(pd.Series(leak), target) for leak in leaks) > 0.95
    assert max(explained_alone(column, target) for _, column in X.items()) < 0.9


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (X, np.ones(260), "constant"),
        (X[:5], Y[:5], "too few"),
        (X, Y[:9], "one value for each"),
        (X, np.where(DAYS == 3, np.nan, Y), "missing in row 12"),
        (X, Y.astype(str), "too many for classes"),
        (X[[]].assign(a=1), Y, "every feature is constant"),
    ],
)
def test_bad_input(rows, y, message):
    with pytest.raises(InputError, match=message):
        small().fit(rows, y)


@pytest.mark.long
def test_forest_neighbours_win_on_real_bonds(shared):
    bonds = read_table(shared / "data/bonds/lqd_early_2026.csv")
    features = bonds[["Coupon (%)", "Maturity", "Duration", "Sector", "Name", "Par Value"]]
    evaluation = evaluate(
        ForestSimilarity(n_estimators=50, random_state=0), features, bonds["YTM (%)"]
    )
    assert (evaluation.summary().loc[["Euclidean", "Gower"], "excess_low"] > 0).all()
    assert evaluation.confidence_correlation()[1] > 0.2


@pytest.mark.parametrize("method", ["forest", "boosting"])
@pytest.mark.parametrize("new", [None, NEW], ids=["training", "new"])
def test_threads_blocks_and_picking_rows_change_nothing(method, new, monkeypatch):
    whole, rows = small(method=method, n_estimators=10).fit(X, Y), [7, 2, 30, 7]
    assessed, nearest = whole.assess(new), whole.neighbours(new, 5)
    monkeypatch.setattr("msbench.similarity._blocks.BLOCK_ENTRIES", 300)
    monkeypatch.setattr("msbench.similarity.boosting.BLOCK_ENTRIES", 300)
    model = small(method=method, n_estimators=10, n_jobs=3).fit(X, Y)
    pd.testing.assert_frame_equal(model.assess(new), assessed)
    pd.testing.assert_frame_equal(model.assess(new, rows=rows), assessed.iloc[rows])
    assert_array_equal(model.neighbours(new, 5, rows=rows).rows, nearest.rows[rows])
    with pytest.raises(InputError, match="positions from 0"):
        model.assess(new, rows=[260])


def test_progress_is_shown_only_when_asked(monkeypatch, capfd):
    monkeypatch.setattr("msbench._progress._SECONDS_BETWEEN_LINES", -1)
    small(method="boosting").fit(X, Y).assess()
    assert not capfd.readouterr().err
    small(method="boosting", verbose=True).fit(X, Y).assess()
    assert "Held-out errors: 5 of 5" in capfd.readouterr().err


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[us][pyarrow]", object])
def test_dates_count_alike_however_they_are_held(dtype):
    dates = pd.Series(pd.date_range("2020-01-01", periods=12)).mask(lambda s: s.index == 3)
    plain, held = dates.to_frame(), dates.astype(dtype).to_frame()
    assert_array_equal(Gower().fit(held).distances(held), Gower().fit(plain).distances(plain))
