"""Made-up cubes with known effects, for the benchmarks and tests of the analysis."""

import numpy as np
import pandas as pd
import xarray as xr

from msbench.cube.status import Status

PUBLISHED_GRID = {
    "states": [2, 3, 4, 5],
    "dims": [100, 250, 500, 750],
    "ics": [0.25, 0.5, 0.75, 1.0],
}


SCORE = {"lower_bound": -1.0, "upper_bound": 1.0}


def cube_of(
    values,
    labels,
    grid=None,
    *,
    metric="ari",
    better="higher",
    bounds=None,
    seconds=1.0,
    data=None,
    seeds_vary="data",
):
    """Return a finished cube. `values` has the shape (seeds, *grid, labels).

    A label such as `icc[penalty=10]` is part of a sweep. `seeds_vary` may be a list, along the
    axis `dataset`.
    """
    grid = grid or {}
    dims = ("seed", *grid, "algorithm")
    values = np.array(values, dtype=float)
    entries = [label.split("[")[0] for label in labels]
    coords = {"seed": np.arange(len(values)), **grid, "algorithm": np.array(labels, dtype=object)}
    coords |= {name: ("algorithm", np.array(entries, dtype=object)) for name in ("method", "entry")}
    coords["seeds_vary"] = ("dataset",) * np.ndim(seeds_vary), np.array(seeds_vary, dtype=object)
    if bounds is None:
        bounds = SCORE if (metric, better) == ("ari", "higher") else {}
    for position, label in enumerate(labels):
        for setting in label[:-1].partition("[")[2].split(",") if label.endswith("]") else []:
            name, value = setting.split("=")
            coords.setdefault(name, ("algorithm", np.full(len(labels), np.nan)))[1][position] = (
                value
            )

    def full(value, dtype, **attrs):
        return dims, np.broadcast_to(value, values.shape).astype(dtype), attrs

    variables = {
        "status": full(Status.OK, "int8"),
        "reason": full(0, "int16", messages=[""]),
        "processor": full(1, "int16", models=["", "Chip A"]),
        "seconds": full(seconds, float, long_name="Seconds", better="lower"),
        metric: full(values, float, long_name=f"Made-up {metric}", better=better, **bounds),
    }
    algorithms = {
        label: {"method": entry, "version": 1, "params": {}, "entry": entry, "seeds": len(values)}
        | {"sees_truth": entry == "ceiling"}
        for label, entry in zip(labels, entries, strict=True)
    }
    data = data or {"generator": "made-up"}
    scenario = {
        "timeout": 60,
        "data": data,
        "grid": {axis: np.asarray(at).tolist() for axis, at in grid.items()},
        "algorithms": algorithms,
    }
    attrs = {"msbench_format": 1, "task": "states", "headline": metric, "name": "made-up"}
    attrs |= {"scenario": scenario, "versions": {}, "identity": {"algorithms": algorithms}}
    return xr.Dataset(variables, coords, attrs)


def dated_cube(daily, labels, grid=None, *, seeds_vary="nothing"):
    """Return a cube of log-likelihoods. `daily` has the shape (seeds, *grid, labels, days)."""
    means = np.nanmean(daily, axis=-1)
    cube = cube_of(means, labels, grid, metric="log_likelihood", seeds_vary=seeds_vary)
    cube = cube.assign_coords(date=pd.bdate_range("2005-01-03", periods=np.shape(daily)[-1]))
    return cube.assign(daily_log_likelihood=((*cube["status"].dims, "date"), daily))


def spoil(cube, where, status=Status.FAILED, message=""):
    """Return a cube in which the runs that `where` marks have another status and no results."""
    cube = cube.copy(deep=True)
    marked = where.broadcast_like(cube["status"]).transpose(*cube["status"].dims).values
    cube["status"].values[marked] = status
    for name in set(cube.data_vars) - {"status", "reason", "processor"}:
        cube[name].values[marked] = np.nan
    if message:
        cube["reason"].attrs["messages"].append(message)
        cube["reason"].values[marked] = len(cube["reason"].attrs["messages"]) - 1
    return cube


def study(seeds, labels, grid=PUBLISHED_GRID, seed=0):
    """Return a cube in which later algorithms are slower and better, and the last axis is ease."""
    rng = np.random.default_rng(seed)
    shape = (seeds, *map(len, grid.values()), len(labels))
    ease = np.linspace(-2, 2, shape[-2])[:, None] if grid else 0
    skill = np.linspace(-2, 3, len(labels)) + rng.normal(0, 0.7, shape[1:])
    values = 1 / (1 + np.exp(-(ease + skill + rng.normal(0, 0.8, shape))))
    seconds = np.geomspace(0.002, 1, len(labels)) * rng.lognormal(0, 0.2, shape)
    data = {"generator": "noh", "days": 600, "mixing": "linear", "noise": 0.01}
    cube = cube_of(values, labels, grid, seconds=seconds, data=data)
    if "dims" in grid:
        cube["seconds"].values *= (cube["dims"] / 100).broadcast_like(cube["seconds"]).values
    return cube
