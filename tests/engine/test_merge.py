import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import msbench
from msbench.cube.opening import stored_paths
from msbench.tasks import TASKS
from tests.engine import toy
from tests.engine.support import run_here, scenario, values, with_datasets
from tests.engine.test_stored_cube import ALGORITHMS, STORED

METHODS = """
def moody(x, rng):
    if x[0] > 0:
        raise ValueError(f"too high at {x[0]:.2f}")
    return x

def broken(x, rng):
    raise KeyError("never works")
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The paths of a whole study, and of its halves by seeds, algorithms and data sets."""
    folder = tmp_path_factory.mktemp("parts")
    (folder / "mine.py").write_text(METHODS)
    moody, broken = ({n: {"method": f"{folder}/mine.py:{n}"}} for n in ("moody", "broken"))
    whole = with_datasets(seeds=2, store_labels=True, algorithms=moody | broken | {"oracle": {}})
    numbers, flat = ({label: table} for label, table in whole["datasets"].items())
    changes = {
        "whole": {},
        "seeds 1": {"seeds": 1},
        "seeds 2": {"seeds": {"start": 1, "count": 1}},
        "algorithms 1": {"algorithms": moody},
        "algorithms 2": {"algorithms": broken | {"oracle": {}}},
        "datasets 1": {"datasets": numbers},
        "datasets 2": {"datasets": flat},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TASKS, "toy", toy.ADDRESS)
        for name, change in changes.items():
            run_here(whole | change, folder / name)
    return {name: folder / name for name in changes}


def texts(cube, name="reason", table="messages"):
    return np.array(cube[name].attrs[table])[cube[name].values].tolist()


@pytest.mark.parametrize("split", ["seeds", "algorithms", "datasets"])
def test_two_halves_equal_the_whole(parts, cli, split):
    assert cli("merge", parts[f"{split} 1"], parts[f"{split} 2"], "--out", "all.zarr").code == 0
    merged, whole = (msbench.open(path, paths=True).load() for path in ("all.zarr", parts["whole"]))
    xr.testing.assert_equal(values(merged), values(whole))
    assert texts(merged) == texts(whole)
    assert len(whole["reason"].attrs["messages"]) > 3
    assert merged.msbench.failures().equals(whole.msbench.failures())
    for name in ("identity", "scenario"):
        assert merged.attrs[name] == whole.attrs[name]
    assert len(merged.attrs["merged_from"]) == 2


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_processors_are_recoded_and_versions_kept(parts):
    msbench.merge([parts["seeds 2"]], "there.zarr")
    there = zarr.open_group("there.zarr", use_consolidated=False)
    there["processor"].attrs["models"] = ["", "Another chip"]
    there.attrs["versions"] = {"numpy": "1.0"}
    zarr.consolidate_metadata("there.zarr")
    merged = msbench.merge([msbench.open(parts["seeds 1"]), "there.zarr"])
    chips = np.array(texts(merged, "processor", "models"))
    assert (chips[1] == "Another chip").all()
    assert "Another chip" not in chips[0]
    assert list(merged.attrs["earlier_versions"]) == [{"numpy": "1.0"}]
    assert merged.msbench.on_processor("Another chip")["error"].sel(seed=0).isnull().all()


@pytest.mark.parametrize(
    "join",
    [
        lambda cubes: xr.concat(cubes, "algorithm", coords="different", compat="equals"),
        lambda cubes: xr.merge(cubes, join="outer", compat="no_conflicts"),
    ],
)
def test_xarrays_own_joins_never_misreport_a_failure(parts, join):
    first, second = (msbench.open(parts[f"algorithms {half}"]).load() for half in (1, 2))
    with pytest.raises(msbench.InputError, match=r"msbench\.merge"):
        join([first, second]).msbench.failures()
    halves = [second.isel(algorithm=[at]) for at in range(2)]
    assert join(halves).msbench.failures().equals(second.msbench.failures())


def test_overlaps_must_agree(parts):
    whole = msbench.open(parts["whole"]).load()
    xr.testing.assert_equal(msbench.merge([parts["seeds 2"], whole])["error"], whole["error"])
    other = whole.assign(first=whole["first"].where(whole["seed"] == 0, 7.0))
    with pytest.raises(msbench.InputError, match=r"both have the run seed=1, .* and 7 in"):
        msbench.merge([whole, other], "all.zarr")
    assert not list(Path().iterdir())


def test_conflicts_are_named_and_nothing_is_written(parts, cli):
    changed = with_datasets(seeds=1, datasets={"flat": {"generator": "numbers"}})
    run_here(changed, "changed.zarr")
    for other, out, cause in [
        ("changed.zarr", "all.zarr", 'datasets.flat: shape was "uniform" and is now "normal"'),
        (STORED, "all.zarr", "its axes are (seed, dataset, size, algorithm)"),
        (parts["seeds 2"], "changed.zarr", "merging replaces nothing"),
    ]:
        refusal = cli("merge", parts["seeds 1"], other, "--out", out)
        assert (refusal.code, cause in refusal.err) == (2, True), refusal.err
    assert not Path("all.zarr").exists()
    assert msbench.plan(changed, "changed.zarr").n_todo == 0


@pytest.mark.long
def test_format_1_merges_with_format_2_and_the_result_grows(client):
    study = scenario(algorithms=ALGORITHMS, store_labels=True)
    later = msbench.run(study | {"seeds": {"start": 2, "count": 1}}, False, client)
    merged = msbench.merge([STORED, later], "all.zarr")
    assert msbench.plan(study, "all.zarr").n_todo == 0
    assert stored_paths(merged.sel(seed=2, size=8, spread=2))["labels"].min() == 0


def test_what_only_one_part_has_of_a_shared_run_is_kept():
    metrics = {"gap": {"method": lambda truth, result: 3.0}}
    run_here(scenario(), "plain.zarr")
    run_here(scenario(store_labels=True, metrics=metrics), "full.zarr")
    merged, full = msbench.merge(["plain.zarr", "full.zarr"]), msbench.open("full.zarr", paths=True)
    assert (merged["gap"] == 3).all()
    np.testing.assert_array_equal(merged["labels"], full["labels"])
    run_here(scenario(metrics={"gap": metrics["gap"] | {"bounds": [0, 9]}}), "bounded.zarr")
    with pytest.raises(msbench.InputError, match="`lower_bound` is unset there and 0"):
        msbench.merge(["full.zarr", "bounded.zarr"])


def test_masked_runs_and_netcdf_copies_merge(parts):
    whole = msbench.open(parts["whole"]).load()
    msbench.open(parts["seeds 2"]).to_netcdf("late.nc")
    with xr.open_dataset("late.nc") as late:
        merged = msbench.merge(iter([whole.where(whole["seed"] == 0), late]))
    np.testing.assert_array_equal(merged["error"], whole["error"])
    assert texts(merged) == texts(whole)


@pytest.mark.parametrize(
    ("out", "cause"),
    [("{}/inner", "lies inside"), ("all.zip", "name it all.zarr"), (None, "got NoneType")],
)
def test_a_bad_destination_is_refused(parts, out, cause):
    with pytest.raises(msbench.InputError, match=cause):
        msbench.merge([parts["whole"]], out and out.format(parts["whole"]))


def test_xarrays_joins_count_no_run_twice_and_need_no_checksum(parts):
    whole, early = (msbench.open(parts[name]).load() for name in ("whole", "seeds 1"))
    with pytest.raises(msbench.InputError, match="seed=0 twice"):
        xr.concat([early, whole], "seed").msbench.summary()
    for split, dim in [("seeds", "seed"), ("algorithms", "algorithm")]:
        halves = [msbench.open(parts[f"{split} {n}"])[["status", "reason"]] for n in (1, 2)]
        assert len(halves[1].msbench.failures())
        with pytest.raises(msbench.InputError, match=r"msbench\.merge"):
            xr.concat(halves, dim).msbench.failures()
    halves = [msbench.open(parts[f"algorithms {n}"]).load() for n in (1, 2)]
    stacked = xr.concat(halves, "machine", join="outer", coords="different", compat="equals")
    assert set(stacked.msbench.leaderboard().index) == set(whole["algorithm"].values)


def test_a_private_part_stays_private(parts):
    shutil.copytree(parts["seeds 1"], Path("private.zarr")).chmod(0o700)
    msbench.merge(["private.zarr", parts["seeds 2"]], "all.zarr")
    assert not Path("all.zarr").stat().st_mode & 0o077


def test_parts_must_agree_that_seeds_are_new_data():
    for varies in ("sample", "data"):
        data = {"generator": lambda rng: rng.normal(size=3), "seeds_vary": varies}
        run_here(scenario(data=data, grid={}, seeds=1), varies)
    with pytest.raises(msbench.InputError, match="differ on `seeds_vary`"):
        msbench.merge(["sample", "data"])


def test_parts_of_one_seed_each_show_together_that_seeds_do_not_vary():
    data = {"generator": lambda rng: np.ones(3) + 0 * rng.random()}
    for seed in (0, 1):
        part = run_here(scenario(data=data, grid={}, seeds={"start": seed, "count": 1}), f"{seed}")
        assert part["seeds_vary"] == "data"
    merged = msbench.merge(["0", "1"])
    assert merged["seeds_vary"] == "nothing"
    assert merged.msbench.leaderboard()["low"].isna().all()


def test_a_score_that_the_first_part_lacks_must_agree_between_the_others(parts):
    whole = msbench.open(parts["whole"]).load()
    scores = (np.nan * whole["first"], whole["first"], whole["first"] + 1)
    with pytest.raises(msbench.InputError, match="cube 2 and cube 3: both have the run"):
        msbench.merge([whole.assign(first=whole["first"].copy(data=each)) for each in scores])
