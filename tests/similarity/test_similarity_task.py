import numpy as np
import pandas as pd
import pytest

import msbench
from msbench.data.bonds import simulate_bonds
from msbench.errors import InputError
from msbench.tasks.similarity import TASK


def scores(name, sample, **params):
    algorithm = TASK.algorithms[name]
    answer = algorithm.fit(sample.observed, np.random.default_rng(0), **algorithm.fixed, **params)
    return TASK.score(answer, sample, 1.0)


def generated(name, **params):
    return TASK.generators[name].make(np.random.default_rng(0), **params)


# When a result changes, raise that version in the task, so that old cubes are not mixed with new.
GENERATORS = {"bonds": (1, 5.550588), "bundled": (1, 152.477273)}
ALGORITHMS = {
    "gap": (3, 0.406),
    "breiman": (3, 0.405),
    "oob": (3, 0.477),
    "boosting": (3, 0.377),
    "euclidean": (1, 0.661),
    "gower": (1, 0.554),
    "xing": (1, 0.411),
}
METRICS = {
    "relative_rmse": (1, 0.453),
    "rmse": (1, 0.482),
    "mae": (1, 0.3552),
    "k_used": (1, 20.0),
    "neighbour_gap": (1, 0.2963),
    "confidence_correlation": (1, 0.254),
    "accuracy": (1, 0.9444),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_are_pinned(name):
    found = TASK.generators[name].version, generated(name).truth.targets.mean()
    assert found == pytest.approx(GENERATORS[name])


@pytest.mark.parametrize("name", TASK.algorithms)
def test_algorithms_are_pinned(name):
    result = scores(name, generated("bonds", rows=300), **({} if name == "boosting" else {"k": 7}))
    found = TASK.algorithms[name].version, result["relative_rmse"]
    assert found == pytest.approx(ALGORITHMS[name], abs=0.005)


def test_metrics_are_pinned():
    result = scores("gap", generated("bonds", rows=300), n_estimators=20)
    result["accuracy"] = scores("gower", generated("bundled", table="wine"))["accuracy"]
    for name, metric in TASK.metrics.items():
        assert (metric.version, result[name]) == pytest.approx(METRICS[name], rel=0.02)


def test_a_dated_file_holds_out_its_latest_dates(tmp_path):
    bonds = simulate_bonds(np.random.default_rng(0), 100)
    dates = pd.Timestamp("2020") + pd.to_timedelta(np.arange(100)[::-1] // 7, unit="D")
    bonds.table.assign(y=bonds.yields, twin=bonds.yields, Date=dates).to_csv(tmp_path / "t.csv")
    split = generated("file", path=tmp_path / "t.csv", target="y").observed
    assert dates[split.X.index].max() < dates[split.new.index].min()
    assert not {"y", "twin", "Date"} & set(split.X)


def test_plug_ins_through_the_engine(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def by_coupon(X, y, new, rng):\n"
        "    return abs(new[['coupon']].to_numpy() - X['coupon'].to_numpy())\n"
        "def misshapen(X, y, new, rng):\n"
        "    return y\n"
    )
    (tmp_path / "study.toml").write_text(
        'task = "similarity"\nseeds = 1\n[data]\ngenerator = "bonds"\nrows = 200\nmissing = 0\n'
        '[algorithms.gower]\n[algorithms.mine]\nmethod = "mine.py:by_coupon"\n'
        '[algorithms.ridge]\nmethod = "sklearn.linear_model:Ridge"\n'
        '[algorithms.bad]\nmethod = "mine.py:misshapen"\n'
    )
    cube = msbench.run(tmp_path / "study.toml", out=tmp_path / "cube.zarr", workers=1)
    errors = cube["relative_rmse"].squeeze().to_series()
    assert errors["ridge"] < errors["gower"] < 1
    assert errors["mine"] < 1.1
    assert np.isnan(errors["bad"])
    assert any("shaped" in message for message in cube["reason"].attrs["messages"])


def test_a_wrong_target_stops_the_study_before_it_starts(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,4\n")
    (tmp_path / "study.toml").write_text(
        'task = "similarity"\nseeds = 1\n[data]\ngenerator = "file"\npath = "t.csv"\n'
        'target = "c"\n[algorithms.gower]\n'
    )
    with pytest.raises(InputError, match="unknown target column 'c'"):
        msbench.plan(tmp_path / "study.toml")
