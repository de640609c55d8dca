"""What a hash of the code cannot see is found out from results."""

import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import msbench
from msbench.cube.contents import differ
from msbench.engine.task import Sample
from msbench.engine.witness import data_digest
from msbench.notes import collecting
from msbench.tasks import TASKS
from tests.engine.support import run_here, scenario, with_datasets

CODE = """
import numpy as np
def level(name):
    with open(f"{FOLDER}/calls", "a") as calls: print(name, file=calls)
    return float(open(f"{FOLDER}/{name}").read())
def method(x, rng, shift=0): return x + shift + level("method")
def market(rng, size=4): return rng.normal(size=size) + level("market")
def metric(truth, result): return level("metric")
def restless(x, rng): return x + np.random.default_rng().random()
def wandering(rng): return rng.normal(size=3) + np.random.default_rng().random()
"""
STUDY = with_datasets(
    seeds=1,
    datasets={"own": {"generator": "mine.py:market"}},
    algorithms={"m": {"method": "mine.py:method", "sweep": {"shift": [0, 1]}}, "mean": {}},
    metrics={"gap": {"method": "mine.py:metric"}},
)


@pytest.fixture(autouse=True)
def _code(_toy_task_in_an_empty_folder):
    Path("mine.py").write_text(f"FOLDER = {str(Path.cwd())!r}{CODE}")
    for name in ("method", "market", "metric"):
        Path(name).write_text("1")


@pytest.mark.parametrize(
    ("changed", "rerun"), [("method", "m"), ("market", "datasets.own"), ("metric", "all")]
)
def test_a_cube_does_not_grow_over_a_change_that_the_code_does_not_show(client, changed, rerun):
    before = run_here(STUDY, "study.zarr")
    Path(changed).write_text("2")
    elsewhere = STUDY | {"seeds": {"start": 9, "count": 1}, "grid": {"size": [5]}}
    with pytest.raises(msbench.InputError, match=rf"(?s)would be mixed.*rerun = \['{rerun}'\]"):
        msbench.run(elsewhere, client=client)
    xr.testing.assert_identical(msbench.open("study.zarr").load(), before)


def test_the_check_costs_one_run_for_each_plug_in(client):
    run_here(STUDY, "study.zarr")
    Path("calls").unlink()
    assert (msbench.run(STUDY, client=client, seeds=2)["status"] == 1).all()
    calls = Path("calls").read_text().split()
    assert (calls.count("method"), calls.count("metric")) == (4 + 1, 6 + 1)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"algorithms": {"m": {"method": "mine.py:restless"}}}, "m"),
        ({"data": {"generator": "mine.py:wandering"}}, "mine.py:wandering"),
    ],
)
def test_what_is_not_repeatable_is_named_and_still_grows(client, changes, name):
    study = scenario(seeds=1, grid={}) | changes
    run_here(study, "study.zarr")
    with collecting() as notes:
        assert (msbench.run(study, client=client, seeds=2)["status"] == 1).all()
    assert [note.split()[0] for note in notes if note.code == "not-repeatable"] == [name]


def test_runs_on_one_market_never_see_different_data():
    study = STUDY | {"algorithms": {"mean": {}}}
    run_here(study, "study.zarr")
    Path("market").write_text("1.0001")
    run_here(study | {"algorithms": {"oracle": {}}}, "other.zarr")
    with pytest.raises(msbench.InputError, match="different data at seed=0, dataset=own"):
        msbench.merge(["study.zarr", "other.zarr"])
    cube = run_here(study | {"algorithms": {"oracle": {}}}, "study.zarr", seeds=2)
    assert cube["status"].sel(algorithm="oracle", size=4).values.ravel().tolist() == [2, 1]


def test_digests_show_that_seeds_do_not_vary_whatever_was_declared():
    data = {"generator": lambda rng: np.ones(3) + 0 * rng.random(), "seeds_vary": "data"}
    study = scenario(data=data, grid={})
    assert run_here(study, "study.zarr", seeds=1)["seeds_vary"] == "data"
    assert run_here(study, "study.zarr", seeds=2)["seeds_vary"] == "nothing"


def test_a_digest_sees_one_value_and_the_order_but_not_rounding():
    rng = np.random.default_rng(0)
    returns = 0.01 * rng.normal(size=(2000, 50))
    returns[5, 5] = np.nan
    names = pd.DataFrame({"name": list("aab")})

    def changed(values, table=names):
        digests = [data_digest(Sample(*each)) for each in [(returns, names), (values, table)]]
        return differ("data_digest", *digests)

    nudged = returns.copy()
    nudged[1000, 7] += 1e-6
    assert all(map(changed, [nudged, returns[::-1], 2 * returns, np.nan_to_num(returns)]))
    assert changed(returns, names[::-1])
    assert not changed(np.asfortranarray(returns * (1 + 1e-13 * rng.normal(size=returns.shape))))


class Unseeded:
    def fit(self, x):
        return x


@pytest.mark.parametrize("evaluation", [{}, {"mode": "live", "warm_up": 2}])
def test_on_fixed_data_only_methods_that_draw_run_for_each_seed(client, evaluation):
    methods = {
        "function": "mine.py:method",
        "class": Unseeded,
        "mean": "mean",
        "global": lambda x, rng: x + (len(x) in (2, 4) and np.random.rand()),  # noqa: NPY002
        "from a copy": lambda x, rng: x + pickle.loads(pickle.dumps(rng)).random(),
        "own generator": "mine.py:restless",
    }
    study = scenario(
        data={"generator": lambda rng: np.arange(4.0), "seeds_vary": "nothing"},
        grid={},
        algorithms={label: {"method": method} for label, method in methods.items()},
        evaluation=evaluation,
        store_labels=True,
    )
    with collecting() as notes:
        cube = msbench.run(study, False, client, seeds=4)
    assert [note.code for note in notes if note.startswith("own gen")] == ["not-repeatable"]
    assert sum(note.code == "not-repeatable" for note in notes) == 1
    assert (cube["status"] == 1).all()
    assert cube["seconds"].count("seed").values.tolist() == [2, 2, 4, 4, 4, 4]
    assert Path("calls").read_text().count("method") == (4 if evaluation else 2)
    once = cube.sel(algorithm=["function", "class"]).drop_vars("seconds")
    xr.testing.assert_equal(once.isel(seed=0, drop=True), once.isel(seed=3, drop=True))


@pytest.mark.parametrize(
    ("task", "generator"),
    [
        ("states", "hardy"),
        ("risk", "hardy"),
        *((name, None) for name in ("graphs", "regression", "similarity")),
    ],
)
def test_a_digest_reads_each_tasks_own_kind_of_data(task, generator):
    generators = pkgutil.resolve_name(TASKS[task]).generators
    make = generators[generator or next(iter(generators))].make
    first, again, other = (data_digest(make(np.random.default_rng(s)).observed) for s in (0, 0, 1))
    assert first == again
    assert differ("data_digest", first, other)
