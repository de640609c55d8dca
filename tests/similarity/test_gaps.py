import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from msbench.similarity import ForestSimilarity

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(700, 4)), columns=list("abcd"))
Y = X.sum(axis=1).to_numpy()
X["quote"] = np.exp(Y + RNG.normal(0, 0.1, 700))
OLD, NEW = X[:400], X[400:]


def fitted(table=OLD, **settings):
    return ForestSimilarity(n_estimators=20, random_state=0, **settings).fit(table, Y[:400])


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_each_row_gets_the_answers_of_a_model_of_its_own_features(method):
    lacking = ["quote", None, "a", "quote", None, "quote"]
    new = NEW[:6].mask(np.equal.outer(lacking, list(X)))
    model = fitted(method=method)
    answers = model.predict(new.to_numpy()), model.assess(new), model.proximity(new).toarray()
    explained = model.explain(new, rows=[5, 2])
    for name in ("quote", "a", None):
        rows = [at for at, each in enumerate(lacking) if each == name]
        own, given = fitted(OLD.drop(columns=name or []), method=method), new.iloc[rows]
        assert_allclose(answers[0][rows], own.predict(given))
        pd.testing.assert_frame_equal(answers[1].iloc[rows], own.assess(given))
        assert_allclose(answers[2][rows], own.proximity(given).toarray())
    assert [each.prediction for each in explained] == pytest.approx(answers[0][[5, 2]])


def test_classes_keep_their_names():
    model = ForestSimilarity(n_estimators=20, random_state=0)
    model.fit(OLD, np.where(Y[:400] > 0, "up", "down"))
    new = NEW.assign(quote=NEW["quote"].where(NEW["a"] > 0))
    assert (model.predict(new) == np.where(Y[400:] > 0, "up", "down")).mean() > 0.85
    assert (model.assess(new)["prediction"] == model.predict(new)).all()


def test_scattered_gaps_cost_few_fits_and_get_honest_scores():
    new = NEW.mask(np.random.default_rng(1).random(NEW.shape) < 0.4)
    model = fitted()
    assert len(model.by_gaps(new)) == 7
    found, naive = model.assess(new), fitted(refit=False).assess(new)
    error, naive_error = ((each["prediction"] - Y[400:]).abs().mean() for each in (found, naive))
    assert error < naive_error
    assert found["confidence_score"].mean() == pytest.approx(error, rel=0.2)
    assert naive["confidence_score"].mean() < 0.5 * naive_error


def test_gaps_like_those_of_training_need_no_refit_unless_all_rows_have_them():
    patchy = X.assign(quote=X["quote"].where(Y < 0))
    model = fitted(patchy[:400])
    assert [own for _, own in model.by_gaps(patchy[400:])] == [model]
    assert abs((model.predict(NEW.assign(quote=np.nan)) - Y[400:]).mean()) < 0.2


def test_a_row_with_nothing_gets_about_the_mean_and_its_error():
    found = fitted().assess(NEW[:1] * np.nan).iloc[0]
    assert found["prediction"] == pytest.approx(Y.mean(), abs=0.3)
    assert found["confidence_score"] == pytest.approx(np.abs(Y).mean(), rel=0.2)
