"""Every method of states meets the same rules, whether it is built in or a plug-in."""

from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.cluster import KMeans

from msbench._clock import meter
from msbench.data import markets
from msbench.engine.task import EvaluationScheme, Sample
from msbench.states import ICC, icc
from msbench.states.label_filter import LabelFilter
from msbench.tasks.states import TASK, TrueStates

LIVE = EvaluationScheme("live", warm_up=300, refit=100)
METHODS = [name for name, each in TASK.algorithms.items() if not each.sees_truth]
SEED = 7


@pytest.fixture(scope="module")
def sample():
    market = markets.factor(np.random.default_rng(1), dims=8, days=500, separation=2.0)
    return TASK.as_sample(market, {})


def result_of(fit, sample, live):
    return TASK.evaluate(fit, sample, LIVE, False) if live else fit(sample.observed)


def scores_of(fit, sample, live):
    return TASK.score(result_of(fit, sample, live), sample, 0.0)


def plugged(plugin, **params):
    return lambda market: TASK.call_plugin(plugin, market, np.random.default_rng(SEED), params)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_a_built_in_scores_the_same_as_a_plug_in(sample, name, live):
    algorithm = TASK.algorithms[name]
    for module in algorithm.requires:
        pytest.importorskip(module)
    published = name == "icc-published"
    estimator, fixed = (
        (ICC, icc.PUBLISHED) if published else (algorithm.parameters, algorithm.fixed)
    )

    def built_in(market):
        return algorithm.fit(market, np.random.default_rng(SEED), **algorithm.fixed)

    def function(returns, n_states, rng):
        return estimator(n_states=n_states, random_state=rng, **fixed).fit(returns)

    expected = scores_of(built_in, sample, live)
    assert np.isfinite(expected["ari"])
    for plug_in in plugged(function), plugged(estimator, random_state=SEED, **fixed):
        np.testing.assert_equal(scores_of(plug_in, sample, live), expected)


class Size:
    """Names each day by its own size, which needs no other day."""

    def __init__(self, names=(0, 1)):
        self.names = names

    def fit(self, returns):
        self.level = np.abs(returns).mean()

    def predict(self, returns):
        return np.take(self.names, np.abs(returns).mean(axis=1) > self.level)


@pytest.mark.parametrize("names", [(0, 1), ("calm", "wild"), (-1, 1)])
def test_a_causal_predict_is_used_live(sample, names):
    result = result_of(plugged(Size, names=names), sample, live=True)
    size = np.abs(sample.observed.returns).mean(axis=1)
    wild = np.concatenate([size[t : t + 100] > size[:t].mean() for t in (300, 400)])
    assert result["labels"][300:].tolist() == wild.tolist()
    assert result["own_filter"] == 1


def test_the_predict_of_scikit_learn_is_used_live(sample):
    assert scores_of(plugged(KMeans), sample, live=True)["own_filter"] == 1


class Tomorrow(Size):
    def predict(self, returns):
        return np.roll(super().predict(returns), -1)


class FittedRowsOnly(Size):
    def fit(self, returns):
        super().fit(returns)
        self.found = super().predict(returns)

    def predict(self, returns):
        return self.found


class TwoPeeks(Size):
    """Looks ahead on one row of each stretch, as a smoother may."""

    def predict(self, returns):
        labels = super().predict(returns)
        labels[[row for row in (337, 437) if row + 1 < len(labels)]] ^= 1
        return labels


@pytest.mark.parametrize("method", [Tomorrow, FittedRowsOnly, TwoPeeks])
def test_a_predict_that_fails_the_check_gives_way_to_the_filter_of_labels(sample, method):
    fit = plugged(method)
    scores = scores_of(fit, sample, live=True)
    assert scores["own_filter"] == 0
    np.testing.assert_equal(scores, scores_of(lambda past: fit(past).labels_, sample, live=True))


def test_live_rows_with_no_switch_give_no_accuracy(sample):
    settled = Sample(sample.observed, TrueStates(np.repeat([0, 1], [200, 300])))
    scores = scores_of(plugged(Size), settled, live=True)
    assert not {"ari", "balanced_accuracy", "switch_f1"} & set(scores)
    assert scores["false_alarms"] > 0
    assert "ari" in scores_of(plugged(Size), settled, live=False)


def test_a_result_cannot_choose_its_scored_days(sample):
    labels = np.where(np.arange(500) < 400, 0, sample.truth.path)
    sly = SimpleNamespace(labels_=labels, first_scored=400)
    assert TASK.score(sly, sample, 0.0)["ari"] == TASK.score(labels, sample, 0.0)["ari"] < 0.5


class Doubter(Size):
    def fit(self, returns):
        super().fit(returns)
        self.discrete_ = len(returns) == 400


def halves(returns, n_states, rng, **more):
    return {"labels": np.arange(len(returns)) > 150, **more}


@pytest.mark.parametrize(
    ("fit", "in_hindsight", "live"),
    [
        (plugged(halves), 1, 1),
        (plugged(halves, discrete=False), 0, 0),
        (plugged(Doubter), 0, 0.5),
        (lambda market: np.zeros(len(market.returns), int), 0, 0),
        (lambda market: np.where(np.arange(len(market.returns)) < 9, -1, 0), 0, 0),
    ],
)
def test_a_market_without_states_scores_the_claim_and_no_accuracy(sample, fit, in_hindsight, live):
    stateless = Sample(sample.observed, TrueStates(np.zeros(500, int), stateless=True))
    for mode, claim in (False, in_hindsight), (True, live):
        scores = scores_of(fit, stateless, mode)
        assert scores["false_claim"] == scores["claims_states"] == claim
        assert "ari" not in scores
    assert "false_claim" not in scores_of(fit, sample, live=False)


def test_a_live_run_is_charged_for_its_fits_and_one_pass_of_its_own_filter(sample, monkeypatch):
    depth, calls = [], Counter()

    @contextmanager
    def charge():
        depth.append(None)
        yield
        depth.pop()

    class Watched(Size):
        def fit(self, returns):
            calls["fit", bool(depth)] += 1
            super().fit(returns)
            self.labels_ = super().predict(returns)

        def predict(self, returns):
            calls["predict", bool(depth)] += 1
            return super().predict(returns)

    def watched_filter(self, *_, fit=LabelFilter.fit):
        calls["our filter", bool(depth)] += 1
        return fit(self, *_)

    monkeypatch.setattr(LabelFilter, "fit", watched_filter)
    token = meter.set(charge)
    result_of(plugged(Watched), sample, live=True)
    result_of(plugged(halves), sample, live=True)
    meter.reset(token)
    assert calls.pop(("predict", False)) >= 2 * 99  # the check for look-ahead
    assert calls == {("fit", True): 2, ("predict", True): 2, ("our filter", False): 2}
