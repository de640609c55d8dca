"""Cubes written by a release keep opening, and growing. Never rewrite the stored one."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import msbench
from msbench.cube.attributes import Attributes
from tests.engine.support import scenario

STORED = Path(__file__).with_name("format-1.zarr")
ALGORITHMS = {"mean": {"sweep": {"jitter": [0, 1]}, "seeds": 1}, "only-large": {}}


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
    kept = grown.isel(seed=slice(2)).drop_vars(["checksum", "seeds_vary", "sees_truth"])
    xr.testing.assert_equal(kept, stored)
    assert xr.open_zarr("study.zarr").attrs["msbench_format"] == 2
    paths = [
        xr.open_zarr(cube, group="labels")["labels"][:2].values for cube in (STORED, "study.zarr")
    ]
    np.testing.assert_array_equal(*paths)
    assert (grown["status"].sel(seed=2, size=8, algorithm="only-large") == 1).all()


def test_attributes_are_written_back_as_they_were_read():
    stored = xr.open_zarr(STORED).attrs | {"note": "the user's own"}
    assert json.dumps(Attributes.read(stored).as_stored()) == json.dumps(stored)


def test_a_damaged_attribute_is_named():
    cube = msbench.open(STORED).assign_attrs(identity={"metrics": []})
    with pytest.raises(msbench.InputError, match=r"identity\.metrics is damaged"):
        cube.msbench.leaderboard()
