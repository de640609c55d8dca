"""Cubes written by a release keep opening, and growing. Never rewrite the stored one."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import msbench
from msbench.cube.attributes import Attributes, Identity
from msbench.cube.migration import with_equivalent_versions
from msbench.tasks.states import TASK as STATES
from tests.engine.support import run_here, scenario, with_datasets

STORED = Path(__file__).with_name("format-1.zarr")
ALGORITHMS = {"mean": {"sweep": {"jitter": [0, 1]}, "seeds": 1}, "only-large": {}}
FORMAT_2 = Path(__file__).with_name("format-2.zip")
FORMAT_2_STUDY = with_datasets(
    seeds={"start": 5, "count": 1},
    datasets={"numbers": {"params": {"first_day": "2020-01-01"}, "sweep": {"spread": [0.5, 2]}}},
    grid={"size": [6]},
    algorithms={"mean": {}, "only-large": {}},
    evaluation={"mode": "live", "warm_up": 4},
)
FORMAT_3_STUDY = FORMAT_2_STUDY | {
    "evaluation": {"modes": ["hindsight", "live"], "horizons": [1, 2], "warm_up": 4}
}


def test_format_1_opens_whole():
    with warnings.catch_warnings(action="error"):
        cube = msbench.open(STORED).load()
        labels = xr.open_zarr(STORED, group="labels")["labels"].load()
    assert dict(cube.sizes) == {"seed": 2, "size": 2, "spread": 2, "algorithm": 3}
    assert cube["status"].sel(size=4, spread=2).values.tolist() == [[1, 1, 5], [5, 5, 5]]
    assert cube["reason"].attrs["messages"] == ["", "too few numbers"]
    np.testing.assert_array_equal(cube["jitter"], [0, 1, np.nan])
    run = {"seed": 1, "size": 8, "spread": 2, "algorithm": "only-large"}
    # Replaying it also shows that random streams are still keyed as they were.
    again = msbench.replay(scenario(algorithms=ALGORITHMS), **run)
    assert cube["first"].sel(run) == again["first"]
    assert labels.sel(run).values.tolist() == np.argsort(again["result"]).tolist()


def test_format_1_grows():
    shutil.copytree(STORED, "study.zarr")
    grown = msbench.run(scenario(seeds=3, algorithms=ALGORITHMS, store_labels=True), workers=1)
    stored = xr.open_zarr(STORED)
    kept = grown.isel(seed=slice(2)).drop_vars(
        ["checksum", "data_digest", "seeds_vary", "sees_truth"]
    )
    xr.testing.assert_equal(kept, stored)
    assert xr.open_zarr("study.zarr").attrs["msbench_format"] == 3
    paths = [
        xr.open_zarr(cube, group="labels")["labels"][:2].values for cube in (STORED, "study.zarr")
    ]
    np.testing.assert_array_equal(*paths)
    assert (grown["status"].sel(seed=2, size=8, algorithm="only-large") == 1).all()


def test_format_1_keeps_the_runs_of_built_ins_whose_results_stand():
    shutil.unpack_archive(Path(__file__).with_name("format-1-states.zip"), "study.zarr")
    stored = msbench.open("study.zarr").load()
    names = ["icc", "aspc", "jump"]
    study = {"seeds": 2, "data": {"generator": "factor", "days": 200, "dims": 10}}
    study["algorithms"] = {name: {} for name in [*names, "market-hmm"]}
    with pytest.raises(msbench.InputError, match="market-hmm"):
        msbench.plan(study, out="study.zarr")
    grown = msbench.run(study, out="study.zarr", rerun="market-hmm", workers=1)
    for name in names:
        run = {"seed": 0, "algorithm": name}
        assert grown["seconds"].sel(run) == stored["seconds"].sel(run)
        assert msbench.replay(study, **run)["ari"] == pytest.approx(stored["ari"].sel(run).item())


@pytest.mark.parametrize(
    ("data", "method", "versions"),
    [
        ({"generator": "noh"}, "icc", (2, 2)),
        ({"generator": "noh", "params": {"path": "file 0a1b"}}, "icc", (1, 2)),
        ({"generator": "file", "seeds_vary": "nothing"}, "icc", (1, 1)),
        ({"generator": "mine.py:market"}, "icc", (1, 1)),
        ({"generator": "factor"}, "market-hmm", (1, 1)),
        ({"generator": "factor"}, "ceiling", (1, 1)),
    ],
)
def test_version_1_counts_as_2_only_where_their_results_agree(data, method, versions):
    algorithm = {"method": method, "version": 1, "params": {}, "entry": "a"}
    stored = Identity(task="states", data=data | {"version": 1}, algorithms={"a": algorithm})
    renewed = with_equivalent_versions(stored)
    assert (renewed.data.version, renewed.algorithms["a"].version) == versions


def test_a_cube_refuses_an_algorithm_that_has_since_changed(monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1-states.zip"), "study.zarr")
    study = {"seeds": 1, "data": {"generator": "factor", "days": 200, "dims": 10}}
    monkeypatch.setitem(STATES.algorithms, "icc", replace(STATES.algorithms["icc"], version=3))
    with pytest.raises(msbench.InputError, match=r"icc changed \(2 to 3\)"):
        msbench.plan(study | {"algorithms": {"icc": {}}}, out="study.zarr")


def test_format_2_risk_forecasts_are_kept_apart_from_todays_rule_for_states():
    shutil.unpack_archive(Path(__file__).with_name("format-2-risk.zip"), "study.zarr")
    stored = msbench.open("study.zarr").load()
    study = {"task": "risk", "seeds": 1, "data": {"generator": "factor", "days": 120, "dims": 4}}
    study["evaluation"] = {"warm_up": 100, "refit": 63}
    algorithms = {"kmeans": {"method": "states", "params": {"of": "kmeans"}}}
    with pytest.raises(msbench.InputError, match="kmeans: the code of states changed"):
        msbench.plan(study | {"algorithms": algorithms}, out="study.zarr")
    assert stored["kupiec_p"].notnull().any()
    with pytest.raises(msbench.InputError, match="version of the metric kupiec_p"):
        msbench.plan(study | {"algorithms": {"ewma": {}}}, out="study.zarr")


def test_attributes_are_written_back_as_they_were_read():
    stored = xr.open_zarr(STORED).attrs | {"note": "the user's own"}
    assert json.dumps(Attributes.read(stored).as_stored()) == json.dumps(stored)


def test_a_damaged_attribute_is_named():
    cube = msbench.open(STORED).assign_attrs(identity={"metrics": []})
    with pytest.raises(msbench.InputError, match=r"identity\.metrics is damaged"):
        cube.msbench.leaderboard()


def test_format_1_learns_that_a_files_seeds_are_the_same_days():
    cube = msbench.open(STORED.with_name("format-1-file.zip"))
    assert cube["seeds_vary"] == "nothing"
    assert cube["sees_truth"].values.tolist() == [False, True]
    assert (cube["ari"].attrs["lower_bound"], cube["ari"].attrs["upper_bound"]) == (-1, 1)
    assert cube.msbench.leaderboard("seconds")["mean"].notna().any()
    assert msbench.open(STORED)["seeds_vary"] == "data"


@pytest.mark.parametrize("name", ["ari", "method"])
def test_format_1_misses_a_whole_folder_of_chunks(name):
    shutil.unpack_archive(STORED.with_name("format-1-states.zip"), "old")
    cube = next(Path("old").rglob("status")).parent
    shutil.rmtree(cube / name / "c")
    with pytest.raises(msbench.InputError, match=f"damaged: a part of `{name}`"):
        msbench.open(cube)


def test_format_1_joined_by_xarray_alone_is_refused():
    cube = xr.open_zarr(STORED).load()
    other = cube.isel(algorithm=[2]).assign_coords(algorithm=["other"])
    other["status"][:] = 2
    with pytest.raises(msbench.InputError, match=r"msbench\.merge"):
        xr.concat(
            [cube, other], "algorithm", coords="different", compat="equals"
        ).msbench.failures()


def test_format_2_opens_whole_and_grows(client):
    shutil.unpack_archive(FORMAT_2, "study.zarr")
    with warnings.catch_warnings(action="error"):
        stored, plain = msbench.open(FORMAT_2, paths=True).load(), xr.open_zarr("study.zarr").load()
    assert dict(plain.sizes) == {"seed": 1, "dataset": 2, "size": 1, "algorithm": 2, "date": 6}
    xr.testing.assert_equal(stored[list(plain)], plain)
    assert stored["status"].values.ravel().tolist() == [1, 5, 1, 5]
    assert stored["step_date"].values.ravel()[5] == np.datetime64("2020-01-06")
    run = {"seed": 5, "dataset": "numbers[spread=2]", "size": 6, "algorithm": "mean"}
    again = msbench.replay(FORMAT_2_STUDY, **run)
    np.testing.assert_array_equal(stored["daily_error"].sel(run), again["daily_error"])
    msbench.run(FORMAT_2_STUDY | {"seeds": 1, "store_labels": True}, "study.zarr", client)
    grown = msbench.open("study.zarr", paths=True)
    xr.testing.assert_equal(grown.sel(seed=[5]).drop_vars("data_digest"), stored)
    xr.testing.assert_equal(msbench.merge([FORMAT_2, "study.zarr"]), grown)


def test_format_3_opens_whole_and_its_digests_match_todays_data():
    shutil.unpack_archive(FORMAT_2.with_name("format-3.zip"), "study.zarr")
    with warnings.catch_warnings(action="error"):
        stored = xr.open_zarr("study.zarr").load()
    assert stored["error"].dims == ("seed", "dataset", "size", "mode", "horizon", "algorithm")
    grown = run_here(FORMAT_3_STUDY | {"algorithms": {"oracle": {}}}, "study.zarr")
    np.testing.assert_array_equal(grown["error"][..., :2], stored["error"])
    np.testing.assert_allclose(grown["data_digest"][..., 2], stored["data_digest"][..., 0], 1e-12)
    assert grown["data_digest"][..., 2].notnull().all()


@pytest.mark.parametrize("old", [STORED, STORED.with_name("format-1-states.zip")])
def test_format_1_merges_with_its_grown_copy(old):
    if old.is_dir():
        shutil.copytree(old, "study.zarr")
        study = scenario(algorithms=ALGORITHMS)
    else:
        shutil.unpack_archive(old, "study.zarr")
        data = {"generator": "factor", "days": 200, "dims": 10}
        study = {"seeds": 2, "data": data, "algorithms": {"jump": {}}}
    grown = run_here(study, "study.zarr")
    xr.testing.assert_equal(msbench.merge([old, "study.zarr"])[list(grown)], grown)
