from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import msbench
from msbench.engine.task import NotApplicable, Sample
from msbench.errors import InputError
from msbench.states import JumpModel
from msbench.tasks.states import TASK, StatesInput, TrueStates
from msbench.tasks.states.scores import renumbered


def rng():
    return np.random.default_rng(0)


def scored(labels, truth=None, returns=None):
    days = len(labels if truth is None else truth)
    market = StatesInput(rng().normal(size=(days, 2)) if returns is None else returns, 2)
    return TASK.score(labels, Sample(market, truth and TrueStates(np.array(truth))), 0.0)


def test_scores_of_a_small_path():
    truth = [0, 0, 0, 1, 1, 1, 1, 0, 0, 2]
    labels = [5, 5, 5, 5, 5, 3, 3, 5, 5, 5]
    returns = np.array([1, -1, 1, -1, 1, 3, -3, -1, 1, -1.0])[:, None]
    assert scored(labels, truth, returns) == pytest.approx(
        {
            "ari": adjusted_rand_score(truth, labels),
            "balanced_accuracy": (1 + 0.5 + 0) / 3,
            "detection_delay": (2 + 0 + 1) / 3,
            "false_alarms": 0,
            "switch_f1": 2 * 2 / (3 + 2),
            "right_count": 0,
            "claims_states": 1,
            "n_states_found": 2,
            "n_switches": 2,
            "n_true_switches": 3,
            "volatility_ratio": np.sqrt(18 / (8 / 7)),
        }
    )


@pytest.mark.parametrize("seed", range(10))
def test_balanced_accuracy_is_the_best_of_all_matchings(seed):
    draw = np.random.default_rng(seed)
    truth, labels = draw.choice(3, 60, p=[0.6, 0.3, 0.1]), draw.integers(1 + seed % 4, size=60)
    best = max(
        np.mean([np.mean(labels[truth == state] == names[state]) for state in np.unique(truth)])
        for names in permutations(range(4), 3)
    )
    assert scored(labels, truth.tolist())["balanced_accuracy"] == pytest.approx(best)


@pytest.mark.parametrize("seed", range(10))
def test_delay_and_volatility_match_plain_loops(seed):
    draw = np.random.default_rng(seed)
    truth = np.repeat(draw.integers(3, size=40), draw.integers(1, 8, size=40))
    labels = np.where(draw.random(truth.size) < 0.6, truth, draw.integers(3, size=truth.size))
    returns = 1000 + draw.normal(size=(truth.size, 4))
    spells = np.split(labels == truth, np.flatnonzero(np.diff(truth)) + 1)[1:]
    deviations = [returns[labels == state].mean(axis=1).std(ddof=1) for state in range(3)]
    scores = scored((labels + 1) % 3, truth.tolist(), returns)
    delays = [[*spell, True].index(True) for spell in spells]
    assert scores["detection_delay"] == pytest.approx(np.mean(delays))
    assert scores["volatility_ratio"] == pytest.approx(max(deviations) / min(deviations))
    assert scores["ari"] == pytest.approx(adjusted_rand_score(truth, labels))


def test_days_with_no_state_earn_nothing_and_make_no_switch():
    scores = scored([0, 0, -1, 0, 1, -1, 1, 1], [0, 0, 0, 0, 1, 1, 1, 1])
    assert (scores["n_states_found"], scores["n_switches"]) == (2, 1)
    assert scores["balanced_accuracy"] == 0.75
    assert scored([-1] * 4, [0, 0, 1, 1])["n_states_found"] == 0


def test_days_with_no_reference_are_not_scored():
    scores = scored([1, 0, 0, 0, 1, 1], [-1, -1, 0, 0, 1, 1])
    assert (scores["ari"], scores["n_true_switches"], scores["n_switches"]) == (1, 1, 2)


def test_metrics_that_need_a_truth_or_a_switch_are_left_out():
    described = {"claims_states", "n_states_found", "n_switches", "volatility_ratio"}
    assert set(scored([0, 0, 1, 1])) == described
    assert np.isnan(scored([0] * 4, [0] * 4)["detection_delay"])


@pytest.mark.parametrize(
    "labels",
    [
        ["up", "up", "down", "down"],
        [True, True, False, False],
        [-1, -1, 1, 1],
        [2.0, 2.0, 10**12, 10**12],
        np.array([[0], [0], [1], [1]], dtype=np.uint8),
        np.array([0, 0, 1, 1], dtype=object),
    ],
)
def test_labels_may_be_written_in_many_ways(labels):
    scores = scored(labels, [0, 0, 1, 1])
    assert (scores["ari"], scores["n_states_found"]) == (1, 2)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "got NoneType"),
        ([0, 1, 1], "each of 4 days, but got 3"),
        (np.eye(4), r"shape \(4, 4\)"),
        (([0, 0, 1, 1], 0.5), "one label per day"),
        ([0, np.nan, 1, 1], "day 1 is missing"),
        (["a", "b", None, "a"], "day 2 is missing"),
        ([0.1, 0.2, 0.9, 0.8], "day 0 is 0.1"),
        ([0, 0, 1, np.inf], "day 3 is inf"),
        ([0, 0, 1, -2], "day 3 is -2"),
        ([1j] * 4, "whole numbers or names"),
    ],
)
def test_a_malformed_result_is_explained(result, message):
    with pytest.raises(InputError, match=message):
        scored(result, [0, 0, 1, 1])


def test_a_plugin_function_gets_the_count_and_its_parameters():
    def plugin(returns, n_states, rng, shift=0):
        return n_states, shift

    market = StatesInput(np.ones((5, 2)), 3)
    assert TASK.call_plugin(plugin, market, rng(), {"shift": 1}) == (3, 1)
    assert TASK.call_plugin(plugin, market, rng(), {"n_states": "auto"}) == ("auto", 0)


class OnlyPredicts:
    def fit(self, returns):
        self.model = KMeans(3, n_init=10, random_state=0).fit(returns)

    def predict(self, returns):
        return self.model.predict(returns)


@pytest.mark.parametrize(
    ("estimator", "params"),
    [(JumpModel, {}), (KMeans, {"n_clusters": 3, "n_init": 10}), (OnlyPredicts, {})],
)
def test_a_plugin_estimator_is_fitted_and_scored(estimator, params):
    sample = TASK.generators["nystrup"].make(rng(), mu=3.0, days=1500)
    scores = TASK.score(TASK.call_plugin(estimator, sample.observed, rng(), params), sample, 0.0)
    assert scores["ari"] == 1
    assert ("converged" in scores) == (estimator is JumpModel)


def test_a_plugin_generator_may_give_a_path_or_not():
    sample = TASK.as_sample((np.zeros(4), ["a", "a", "b", "c"]), {})
    assert (sample.observed.returns.shape, sample.observed.n_states) == ((4, 1), 3)
    assert TASK.as_sample(np.zeros((4, 2)), {"states": 2}).truth is None
    with pytest.raises(NotApplicable):
        TASK.algorithms["ceiling"].fit(sample, rng())
    with pytest.raises(InputError, match="needs a `states` parameter"):
        TASK.as_sample(np.zeros((4, 2)), {})
    with pytest.raises(InputError, match="2 days of returns, but a path of 4"):
        TASK.as_sample((np.zeros((2, 4)), [0, 0, 1, 1]), {})


def test_only_the_ceiling_sees_the_truth():
    assert [name for name, each in TASK.algorithms.items() if each.sees_truth] == ["ceiling"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('generator = "noh"\nstates = 6', "give transition, mean and sd"),
        ('generator = "noh"\ntransition = [[0.9, 0.2], [0.5, 0.5]]', "row of state 0"),
        ('generator = "noh"\nmixing = "liner"', "did you mean 'linear'"),
        ('generator = "noh"\nstart = 2015', "set `path` too"),
        ('generator = "factor"\ndof = 2', "greater than 2"),
        ('generator = "factor"\ndims = 1_000_000', "past the limit"),
        ('generator = "factor"\nstates = 1000', "past the limit"),
        ('generator = "rotation"\nseparation = 1', "less than 1"),
        ('generator = "hardy"\nstates = 4', "less than or equal to 3"),
        ('generator = "resampled"\npool_column = "VIX"', "needs `pool_by`"),
        ('generator = "file"', "needs `path`"),
    ],
)
def test_an_impossible_market_is_refused_before_any_work(tmp_path, data, message):
    scenario = tmp_path / "study.toml"
    scenario.write_text(f"seeds = 1\n[data]\n{data}\n[algorithms.kmeans]\n")
    with pytest.raises(InputError, match=message):
        msbench.plan(scenario)


def test_the_published_study_has_its_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert msbench.plan("published").n_todo == 70_400


# A change to any of these results needs a new version, or cubes would mix old and new runs.
GENERATORS = {
    "noh": (2, [0.01425312, 0.009282932, 422]),
    "factor": (1, [0.0009390425, 0.01571521, 426]),
    "rotation": (1, [-0.0002322261, 0.0100128, 430]),
    "nystrup": (1, [-0.104298, 1.016261, 405]),
    "hardy": (1, [0.01202401, 0.009835851, 395]),
    "clustered": (1, [-0.0003438922, 0.007571902, 1234]),
    "drifting": (1, [-0.02621493, 0.01835941, 1254]),
    "resampled": (2, [-0.01517955, 0.0178722, 460]),
}
ALGORITHMS = {
    "icc": (2, [0.513, 0.474, 0.944]),
    "aspc": (2, [0.139, 0.008, 0.0]),
    "icc-published": (2, [0.044, 0.002, 0.151]),
    "aspc-published": (2, [0.025, -0.003, -0.003]),
    "jump": (2, [0.806, 0.374, 0.944]),
    "sparse-jump": (2, [0.732, 0.374, 0.944]),
    "kmeans": (2, [0.206, 0.473, 0.931]),
    "correlation-kmeans": (1, [0.057, -0.051, -0.053]),
    "gmm": (2, [0.273, 0.624, 0.862]),
    "hmm": (2, [0.414, 0.723, 0.944]),
    "ceiling": (1, [0.975, 0.734, 0.972]),
}


def generated(name):
    sample = TASK.generators[name].make(rng())
    returns = sample.observed.returns
    return [float(returns[-1, -1]), float(returns.std()), int(sample.truth.path.sum())]


def fitted(name):
    algorithm, results = TASK.algorithms[name], []
    for generator, params in [
        ("noh", {"ics": 0.3, "mixing": "linear", "states": 3}),
        ("factor", {}),
        ("rotation", {"separation": 0.3}),
    ]:
        sample = TASK.generators[generator].make(rng(), dims=40, days=300, **params)
        seen = sample if algorithm.sees_truth else sample.observed
        results.append(TASK.score(algorithm.fit(seen, rng()), sample, 0.0)["ari"])
    return results


def test_every_built_in_is_pinned():
    elsewhere = {"file", "public", "planted", "stateless", "dated"}  # beside their own tests
    assert set(TASK.generators) == {*GENERATORS, *elsewhere}
    assert set(TASK.algorithms) == {*ALGORITHMS, "market-hmm"}  # pinned beside its own tests
    assert {name: m.version for name, m in TASK.metrics.items() if m.version > 1} == {"ari": 2}


@pytest.mark.parametrize("name", GENERATORS)
def test_generator_results_match_their_version(name):
    version, results = GENERATORS[name]
    assert (TASK.generators[name].version, generated(name)) == (
        version,
        pytest.approx(results, rel=1e-5),
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm_results_match_their_version(name):
    if name == "hmm" and not find_spec("hmmlearn"):
        pytest.skip("needs the rivals extra")
    version, results = ALGORITHMS[name]
    assert (TASK.algorithms[name].version, fitted(name)) == (
        version,
        pytest.approx(results, abs=0.005),
    )


def test_labels_are_renumbered_in_order_of_appearance():
    labels = np.random.default_rng(0).choice([-1, 0, 3, 7], 50)
    order = list(dict.fromkeys(labels))
    assert renumbered(labels).tolist() == [order.index(label) for label in labels]
