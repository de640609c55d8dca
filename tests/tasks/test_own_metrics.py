"""Users' metrics, and methods that return more than labels."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.mixture import GaussianMixture

import msbench
from msbench.cube.opening import stored_paths
from msbench.tasks.states.scores import daily_brier, switch_f1

SMALL = {"generator": "factor", "params": {"dims": 4, "days": 200}}


def by_size(returns, n_states, rng):
    size = np.abs(returns.mean(axis=1))
    high = size / size.max()
    return {"labels": size > np.median(size), "proba": high, "largest": size.max(), "note": "x"}


def halves(returns, n_states, rng):
    return [len(returns) // 2, len(returns)]


def hungry(returns, n_states, rng):
    return np.ones(5_000_000)[: len(returns)]


def agreement(truth, result):
    return np.mean(truth == result)


def spread(truth, result, returns, scale=1):
    return scale * returns[result == 1].std()


def sharpness(proba):
    return proba.max(axis=1).mean()


def moody(truth, result, extras):
    return extras["largest"]


def study(**changes):
    tables = {"seeds": 1, "datasets": {"made": SMALL}, "algorithms": {"a": {"method": by_size}}}
    return tables | changes


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    days = pd.bdate_range("2004-06-01", "2006-06-01", name="date")
    moves = np.random.default_rng(0).normal(0, 0.01, (len(days), 3))
    pd.DataFrame(100 * np.exp(moves.cumsum(0)), days, list("abc")).to_csv(folder / "prices.csv")
    book = {"path": folder / "prices.csv", "start": 2005, "end": 2005}
    methods = {"by-size": by_size, "halves": halves, "hungry": hungry, "gmm": GaussianMixture()}
    metrics = {
        "nmi": {
            "method": "sklearn.metrics:normalized_mutual_info_score",
            "better": "higher",
            "bounds": [0, 1],
        },
        "agreement": {"method": agreement},
        "spread": {"method": spread, "params": {"scale": 100}},
        "sharpness": {"method": sharpness},
        "moody": {"method": moody},
        "f1_wide": {"method": "switch_f1", "params": {"tolerance": 200}},
        "peak_memory": {},
    }
    tables = study(
        datasets={"made": SMALL, "book": {"generator": "file", "params": book}},
        algorithms={label: {"method": method} for label, method in methods.items()},
        metrics=metrics,
        store_labels=True,
    )
    return msbench.run(tables, folder / "study.zarr", workers=1).isel(seed=0)


def test_stored_paths_give_the_metrics_again(cube):
    run = cube.sel(dataset="made", algorithm="by-size")
    paths = stored_paths(run).isel(step=slice(200)).load()
    assert run["ari"] == pytest.approx(adjusted_rand_score(paths["truth"], paths["labels"]))
    assert run["nmi"] == pytest.approx(
        normalized_mutual_info_score(paths["truth"], paths["labels"])
    )
    assert cube["nmi"].attrs == {
        "long_name": "nmi",
        "better": "higher",
        "lower_bound": 0,
        "upper_bound": 1,
    }
    real = stored_paths(cube.sel(dataset="book")).load()
    assert (real["date"].dt.year == 2005).all()
    assert (real["truth"] == -1).all()
    assert paths["date"].isnull().all()


def test_a_metric_has_a_value_only_where_it_has_its_inputs(cube):
    real = cube.sel(dataset="book", algorithm="by-size")
    assert cube["seeds_vary"].values.tolist() == ["data", "nothing"]
    assert [name for name in ("nmi", "agreement", "brier") if real[name].notnull()] == []
    assert 0.1 < real["spread"] < 3
    for name in ("sharpness", "brier"):
        assert cube[name].sel(dataset="made").notnull().values.tolist() == [1, 0, 0, 1]


def test_a_failing_metric_loses_nothing_else(cube):
    assert (cube["status"] == 1).all()
    assert cube["n_switches"].notnull().all()
    np.testing.assert_array_equal(cube["moody"], cube["largest"])
    failures = cube.msbench.failures()
    assert set(failures["algorithm"]) == {"halves", "hungry", "gmm"}
    assert set(failures["message"]) == {"metric moody: KeyError: 'largest'"}


def test_breakpoints_become_segments(cube):
    run = cube.sel(dataset="made", algorithm="halves")
    assert stored_paths(run)["labels"].values[[0, 99, 100, 199]].tolist() == [0, 0, 1, 1]
    assert run["f1_wide"] == pytest.approx(2 / (1 + float(run["n_true_switches"])))


def test_peak_memory_is_each_runs_own(cube):
    peaks = cube["peak_memory"]
    assert (abs(peaks.sel(algorithm="hungry") - 40) < 4).all()
    assert (peaks.drop_sel(algorithm="hungry") < 10).all()


def test_replay_returns_the_fitted_estimator():
    algorithms = {"gmm": {"method": "sklearn.mixture:GaussianMixture"}, "jump": {}}
    assert msbench.replay(study(algorithms=algorithms), "gmm")["estimator"].means_.shape == (2, 4)
    assert len(msbench.replay(study(algorithms=algorithms), "jump")["estimator"].labels_) == 200


@pytest.mark.parametrize("value", [None, "0.5", [1, 2]])
def test_a_metric_must_return_a_number(value):
    with pytest.raises(TypeError, match="not a number"):
        msbench.replay(study(metrics={"m": {"method": lambda truth, result: value}}), "a")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"ari": 1.0}, "computes 'ari' itself"),
        ({"seconds": 0.0}, "number 'seconds'"),
        ({"a/b": 0.0}, "number 'a/b'"),
        ({"proba": np.ones((200, 2))}, "sum to 1"),
        ({"proba": np.ones((2, 200))}, "200 days by states"),
    ],
)
def test_a_bad_dict_is_named(more, message):
    algorithms = {"a": {"method": lambda x, n, rng: {"labels": np.zeros(len(x)), **more}}}
    with pytest.raises(msbench.InputError, match=message):
        msbench.replay(study(algorithms=algorithms), "a")


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"ari": {"method": agreement}}, "already has a metric 'ari'"),
        ({"status": {"method": agreement}}, "already uses the name 'status'"),
        ({"a b": {"method": agreement}}, "letters, digits"),
        ({"nmi": {}}, "unknown metric 'nmi'"),
        ({"m": {"method": lambda labels, returns: 0}}, "missing a required argument: 'labels'"),
        ({"m": {"method": lambda truth, result, prices: 0}}, "argument: 'prices'"),
        ({"m": {"method": agreement, "better": "up"}}, "metrics.m.better"),
        ({"switch_f1": {"params": {"tolerance": -1}}}, "tolerance"),
    ],
)
def test_a_bad_metric_is_refused_before_any_work(metrics, message):
    with pytest.raises(msbench.InputError, match=message):
        msbench.plan(study(metrics=metrics))


@pytest.mark.parametrize("seed", range(10))
def test_scores_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, found = (np.cumsum(rng.random(30) < 0.15) % 3 for _ in range(2))
    true_days, found_days = (np.flatnonzero(np.diff(path)) for path in (truth, found))
    few, many = sorted([true_days, found_days], key=len)
    most = max(np.sum(abs(few - pick) <= 2) for pick in itertools.permutations(many, len(few)))
    assert switch_f1(truth, found, tolerance=2) == pytest.approx(2 * most / (len(few) + len(many)))

    proba = rng.dirichlet(np.ones(2 + seed % 3), 30)
    padded = np.pad(proba, [(0, 0), (0, 4 - proba.shape[1])])
    corners = (np.eye(4)[list(order)][truth] for order in itertools.permutations(range(4)))
    assert daily_brier(truth, proba).mean() == pytest.approx(
        min(((padded - c) ** 2).sum(1).mean() for c in corners)
    )


def test_a_metric_never_gets_the_truth_for_the_result():
    with pytest.raises(msbench.InputError, match="missing a required argument: 'labels'"):
        msbench.plan(study(metrics={"swapped": {"method": lambda labels, truth: 0}}))
    named = study(metrics={"true_switches": {"method": lambda result, truth: np.diff(truth).any()}})
    assert msbench.replay(named, "a")["true_switches"] == 1


def test_a_metric_is_held_to_its_bounds():
    percent = {"method": lambda truth, result: 85, "bounds": [0, 1]}
    with pytest.raises(ValueError, match=r"85, outside its bounds \[0, 1\]"):
        msbench.replay(study(metrics={"percent": percent}), "a")


def test_a_method_cannot_choose_its_scored_days():
    choosy = {"method": lambda *given: by_size(*given) | {"first_scored": 190}}
    with pytest.raises(msbench.InputError, match="rename `first_scored`"):
        msbench.replay(study(algorithms={"a": choosy}), "a")
