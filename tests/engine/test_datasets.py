"""Several data sets, seeds that start anywhere, and live runs with daily arrays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import msbench
from tests.engine.support import run_here, scenario, with_datasets, write_scenario


def market(tables, **cell):
    return msbench.replay(tables, "mean", **cell)["sample"].observed.tolist()


def test_data_sets_are_a_dimension_and_grow():
    first = run_here(with_datasets(), "study.zarr")
    assert first["error"].dims == ("seed", "dataset", "size", "algorithm")
    assert first["dataset"].values.tolist() == ["numbers[spread=0.5]", "numbers[spread=2]", "flat"]
    np.testing.assert_array_equal(first["spread"], [0.5, 2, np.nan])
    assert first["dataset_entry"].values.tolist() == ["numbers", "numbers", "flat"]
    one = msbench.replay(scenario(), "mean", 2, size=8, spread=2)
    run = first.sel(seed=2, dataset="numbers[spread=2]", size=8, algorithm="mean")
    assert run["first"] == one["first"]

    changed = with_datasets(datasets={"flat": {"generator": "numbers", "params": {"spread": 3}}})
    with pytest.raises(msbench.InputError, match=r"(?s)datasets.flat: shape was .*'datasets.flat'"):
        msbench.plan(changed, "study.zarr")
    second = run_here(changed, "study.zarr", rerun="datasets.flat")
    xr.testing.assert_equal(second["seconds"][:, :2], first["seconds"][:, :2])
    assert (second["first"][:, 2, :, 0] != first["first"][:, 2, :, 0]).all()


def test_seeds_start_anywhere(cli):
    run_here(scenario(seeds={"start": 1000, "count": 2}), "study.zarr")
    late = scenario(seeds={"start": 7, "count": 1}, algorithms={"mean": {"seeds": 2}, "oracle": {}})
    cube = run_here(late, "study.zarr", seeds=3)
    assert cube["seed"].values.tolist() == [7, 8, 9, 1000, 1001]
    assert cube["status"].isel(size=0, spread=0, algorithm=0).values.tolist() == [1, 1, 5, 1, 1]
    run = {"seed": 1001, "size": 4, "spread": 2, "algorithm": "mean"}
    assert cube["first"].sel(run) == msbench.replay(scenario(), **run)["first"]
    printed = cli("run", write_scenario(seeds={"start": 1000, "count": 2}))
    assert printed.code == 0
    assert printed.out.split()[-1] == "8"


def test_a_new_parameter_leaves_the_markets_at_its_default():
    Path("old.py").write_text("def f(rng, size=3):\n    return rng.normal(size=size)\n")
    Path("new").mkdir()
    Path("new/old.py").write_text("def f(rng, size=3, tail=5):\n    return rng.normal(size=size)\n")

    def drawn(generator, **params):
        table = {"generator": generator, "params": params}
        return market(with_datasets(datasets={"a": table}, grid={}))

    assert drawn("old.py:f") == drawn("new/old.py:f") == drawn("new/old.py:f", tail=5)
    assert drawn("old.py:f") != drawn("new/old.py:f", tail=4)


def test_a_plug_in_whose_seeds_give_the_same_data_is_found_out():
    Path("centre.txt").write_text("1")
    Path("mine.py").write_text(
        "from pathlib import Path\n"
        "def fresh(rng): return rng.normal(size=3)\n"
        "def fixed(rng): return [1.0, 2.0, 4.0]\n"
        "def drawn(rng, path: Path = 'centre.txt'): return rng.permutation(3) + 1.0\n"
    )
    datasets = {name: {"generator": f"mine.py:{name}"} for name in ("fresh", "fixed", "drawn")}
    datasets["told"] = {"generator": "mine.py:drawn", "seeds_vary": "data"}
    varied, tied = ["sample", "data"], ["nothing"] * 2  # Seeds 0 and 1 draw the same order.
    for seeds, drawn in [(1, varied), (1, varied), (2, tied), (4, varied)]:
        cube = run_here(with_datasets(datasets=datasets, grid={}, seeds=seeds), "a.zarr")
        assert cube["seeds_vary"].values.tolist() == ["data", "nothing", *drawn]


def test_a_generator_that_seeds_itself_is_found_out():
    def stubborn(rng):
        np.random.seed(0)  # noqa: NPY002
        return np.random.randn(3)  # noqa: NPY002

    def wasteful(rng):
        return np.array([1.0, 2.0, 4.0]) + 0 * rng.random()

    for make in (stubborn, wasteful):
        cube = run_here(scenario(data={"generator": make}, grid={}), f"{make.__name__}.zarr")
        assert cube["seeds_vary"] == "nothing"


def test_daily_arrays_share_one_calendar(client):
    def live(**first_days):
        datasets = {
            label: {"generator": "numbers", "params": {"first_day": day} if day else {}}
            for label, day in first_days.items()
        }
        evaluation = {"mode": "live", "warm_up": 2}
        return with_datasets(datasets=datasets, grid={"size": [4]}, evaluation=evaluation)

    first = msbench.run(live(late="2020-01-03"), "study.zarr", client)
    cube = msbench.run(live(early="2020-01-01", undated=None), "study.zarr", client)
    days = pd.bdate_range("2000-01-03", periods=4).union(pd.date_range("2020-01-01", "2020-01-06"))
    assert xr.open_zarr("study.zarr").indexes["date"].equals(days)
    daily = cube["daily_error"]
    xr.testing.assert_equal(daily.sel(dataset=["late"], date=first["date"]), first["daily_error"])
    np.testing.assert_allclose(daily.mean("date"), cube["error"], rtol=1e-6)
    assert daily.sel(dataset="early").dropna("date")["date"].dt.day.values.tolist() == [3, 4]
    with pytest.raises(msbench.InputError, match="evaluation: warm_up was 2 and is now 500"):
        msbench.plan(live(late="2020-01-03") | {"evaluation": {"mode": "live"}}, "study.zarr")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"generator": "numbers"}}, "but not both"),
        ({"datasets": {"numbrs": {}}}, "datasets.numbrs.generator: unknown generator"),
        ({"datasets": {"numbers": {"spread": 1}}}, r"params = \{ spread = \.\.\. \}"),
        ({"datasets": {"numbers": {"params": {"size": 3}}}}, r"also set in \[datasets.numbers\]"),
        ({"grid": {"size": [1, 2]}}, "datasets.flat, grid at size = 1: one uniform"),
        ({"algorithms": {"mean": {"params": {"jitter": "{sprea}"}}}}, "of the data set numbers"),
        ({"metrics": {"spread": {"method": "math:dist"}}}, "sweep.spread: 'spread' is already"),
        ({"seeds": {"start": -1, "count": 2}}, "seeds.start = -1"),
        ({"seeds": {"start": 5, "stop": 9}}, "seeds: unknown key 'stop'"),
        ({"evaluation": {"refit": 5}}, 'refit applies only with mode = "live"'),
        ({"evaluation": {"mode": "online"}}, "evaluation.mode = 'online'"),
        ({"evaluation": {"horizons": [5, 5]}}, "horizons: 5 is repeated"),
        ({"evaluation": {"horizons": []}}, "horizons is empty"),
        ({"evaluation": {"horizons": [0]}}, "evaluation.horizons.0 = 0"),
        ({"evaluation": {"mode": "live", "modes": ["live"]}}, "mode or modes, but not both"),
        ({"task": "graphs", "evaluation": {"horizons": [1]}}, "graphs task has no horizons"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(msbench.InputError, match=message):
        msbench.plan(with_datasets(**changes))


def test_a_large_grid_is_checked_where_limits_bite():
    grid = {
        "size": list(range(1, 1001)),
        "spread": list(range(1, 501)),
        "shape": ["normal", "uniform"],
    }
    with pytest.raises(msbench.InputError, match="one uniform number"):
        msbench.plan(scenario(seeds=1, grid=grid))


def test_a_grid_may_use_the_names_that_only_other_studies_need():
    Path("mine.py").write_text("def f(rng, dataset, date):\n    return rng.normal(size=3)\n")
    study = scenario(data={"generator": "mine.py:f"}, grid={"dataset": ["a", "b"], "date": [1, 2]})
    run_here(study, "study.zarr", seeds=1)
    assert run_here(study, "study.zarr", seeds=2)["error"].count() == 16


def test_settings_of_the_evaluation_are_axes_over_the_same_markets():
    def study(**evaluation):
        return with_datasets(grid={"size": [6, 8]}, evaluation={"warm_up": 2} | evaluation)

    first = run_here(study(modes=["live"], horizons=[3]), "study.zarr")
    both = study(modes=["live", "hindsight"], horizons=[3, 1])
    cube = run_here(both, "study.zarr")
    assert cube["error"].dims == ("seed", "dataset", "size", "mode", "horizon", "algorithm")
    np.testing.assert_array_equal(cube["seconds"].sel(mode=["live"], horizon=[3]), first["seconds"])
    live = run_here(study(mode="live"), "live.zarr")
    np.testing.assert_array_equal(cube["error"].sel(mode="live", horizon=1), live["error"])
    plain = run_here(with_datasets(grid={"size": [6, 8]}), "plain.zarr")
    np.testing.assert_array_equal(cube["error"].sel(mode="hindsight", horizon=1), plain["error"])
    run = {"seed": 1, "dataset": "flat", "size": 8, "mode": "live", "horizon": 3}
    again = msbench.replay(both, "oracle", **run)
    expected = abs(again["sample"].observed[4:] - again["sample"].truth).mean()
    assert cube["error"].sel(run).sel(algorithm="oracle") == pytest.approx(expected)
