"""What a selection of a cube holds: its axes, algorithms and metrics, and what became of runs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msbench.analysis.estimates import mean_over
from msbench.cube import lookups
from msbench.cube.attributes import Attributes
from msbench.cube.layout import DESCRIPTIVE
from msbench.cube.migration import migrate
from msbench.cube.status import BOOKKEEPING, FAILURES, Status
from msbench.errors import InputError, unknown

Names = str | Sequence[str]
STATUS_NAMES = ["ok", "failed", "timeout", "crashed", "pending", "skipped"]
FAILURE_NAMES = [status.name.lower() for status in FAILURES]
_SINGLE_PRECISION = 1e-6  # as daily values are stored
_MOST_RUNS_IN_MEMORY = 4_000_000
_MOST_DAYS_IN_MEMORY = 20_000_000
# An axis with the name of a statistic could not sit beside it, so it gets a trailing underscore.
_STATISTICS = {
    *STATUS_NAMES,
    *("mean", "low", "high", "mean_ok", "sd", "n", "cells", "difference", "p", "p_adjusted"),
    *("significant", "share", "winner", "runner_up", "margin", "clear", "baseline"),
}


def as_cube(selection: xr.Dataset) -> xr.Dataset:
    """Return a selection that is `laid_out`, with its axes named as results name them."""
    cube = laid_out(selection)
    if "date" in cube.coords and not cube["date"].size:
        raise InputError("this selection holds no dates.")
    if "date" in cube.coords and not cube["date"].ndim:
        raise InputError("one date gives no statistics; select a slice of dates.")
    return cube.rename({d: axis_name(d) for d in cube.dims if d in _STATISTICS})


def laid_out(selection: xr.Dataset) -> xr.Dataset:
    """Return a selection with `seed` first and `algorithm` last, even if they were scalars."""
    if "status" not in selection:
        raise InputError(
            "this dataset has no `status`, so its failures cannot be counted. "
            "Open a cube with msbench.open, and keep `status` when you select variables."
        )
    # Plain xarray opens a cube of format 1 as it is.
    cube = selection if "seeds_vary" in selection.coords else migrate(selection)
    for dim, stand_in in (("seed", 0), ("algorithm", "algorithm")):
        if dim not in cube.dims:
            cube = cube.expand_dims(dim if dim in cube.coords else {dim: [stand_in]})
    if not cube["status"].size:
        raise InputError("this selection holds no runs.")
    for dim, index in cube.indexes.items():
        if dim in cube["status"].dims and index.has_duplicates:
            raise InputError(
                f"this dataset has {dim}={index[index.duplicated()][0]} twice, so its runs would "
                "count twice. Join cubes with msbench.merge, which keeps each run once."
            )
    return cube.transpose("seed", *axes(cube), ..., "algorithm")


def in_memory(cube: xr.Dataset, *metrics: str | None) -> xr.Dataset:
    """Load what a table of these metrics needs, unless the cube is so large that Dask pays off."""
    if cube["status"].size > _MOST_RUNS_IN_MEMORY:
        return cube
    needed = {"status", "processor", "seconds", *(metric_name(cube, name) for name in metrics)}
    days = [daily for name in needed if (daily := daily_name(cube, name))]
    needed |= {name for name in days if cube[name].size <= _MOST_DAYS_IN_MEMORY}
    loaded = cube[[name for name in cube.data_vars if name in needed]].compute()
    return cube.assign_coords(loaded.coords).assign(loaded.data_vars)


def axis_name(name: Any) -> str:
    """Return the name under which an axis appears in results."""
    return f"{name}_" if name in _STATISTICS else str(name)


def axes(cube: xr.Dataset) -> list[str]:
    """Return the grid's axes."""
    return [str(dim) for dim in cube["status"].dims if dim not in ("seed", "algorithm")]


def datasets(cube: xr.Dataset) -> list[str]:
    """Return the labels of a selection's data sets; a study of `[data]` has none."""
    return np.ravel(cube["dataset"]).tolist() if "dataset" in cube.coords else []


def axes_within_dataset(cube: xr.Dataset) -> list[str]:
    return [axis for axis in axes(cube) if axis != "dataset"]


def independent(cube: xr.Dataset, metric: str | None = None) -> xr.DataArray:
    """Mark the data sets whose seeds are independent draws. For a cost, all seeds are."""
    if metric and is_cost(cube, metric):
        return xr.DataArray(True)
    if "seeds_vary" in cube.coords:
        return variable(cube, "seeds_vary") == "data"
    # A selection that dropped the coordinate may be of any of the data sets.
    datasets = Attributes.read(cube.attrs).identity.all_data.values()
    return xr.DataArray(all(data.seeds_vary == "data" for data in datasets))


def horizon(cube: xr.Dataset) -> xr.DataArray | int:
    """Return how many days each daily value covers."""
    return variable(cube, "horizon") if "horizon" in cube.coords else 1


def forecast_ages(cube: xr.Dataset) -> pd.Series:
    """Return, for the algorithms that made any forecast early, the most rows that one missed."""
    ages = cube.get("forecast_age", xr.zeros_like(cube["status"])).fillna(0)
    most = ages.max(["seed", *axes(cube)]).to_series()
    return most[most > 0].astype(int)


def is_cost(cube: xr.Dataset, metric: str) -> bool:
    """Say if a metric is about the code and the machine, such as time, and not the market."""
    return metric == "seconds" or bool(cube[metric].attrs.get("timing"))


def daily_name(cube: xr.Dataset, metric: str) -> str | None:
    """Return the variable whose mean over dates is this metric, if there is one."""
    return name if (name := f"daily_{metric}") in cube and "date" in cube[name].dims else None


def daily(cube: xr.Dataset, metric: str) -> xr.DataArray | None:
    """Return the finished runs' daily values of a metric, if it has any. It is their mean."""
    if not (name := daily_name(cube, metric)):
        return None
    values = finished(cube, name)
    if cube[metric].attrs.get("root_mean_square"):
        # By the delta method, these have the root as their mean, and its variance.
        root = mean_over(values**2, ["date"]) ** 0.5
        return (values**2 / root.where(root > 0, 1) + root) / 2
    return values


def finished(cube: xr.Dataset, name: str) -> xr.DataArray:
    """Return a variable's values in the runs that ended well."""
    values = variable(cube, name).drop_attrs().astype(float)
    return values.where(variable(cube, "status") == Status.OK)


def skipping(cube: xr.Dataset, left_out: xr.DataArray) -> xr.Dataset:
    """Return the cube with some runs marked as skipped, and their results removed."""
    left_out = left_out.reset_coords(drop=True)
    blanks: dict[Any, Any] = {"status": np.int8(Status.SKIPPED)}
    blanks |= {name: np.nan for name in cube.data_vars if cube[name].dtype.kind == "f"}
    kept = {name: cube[name].where(~left_out, blanks[name]) for name in blanks if name in cube}
    return cube.assign(kept)


def of_all_days(cube: xr.Dataset) -> list[str]:
    """Return the metrics that still cover whole runs, if only some dates are selected."""
    undated = [name for name in metrics(cube) if not daily_name(cube, name)]
    dated = next((name for name in metrics(cube) if name not in undated), None)
    if dated is None or (values := daily(cube, dated)) is None:
        return []
    whole, selected = finished(cube, dated), mean_over(values, ["date"])
    is_cut = bool((abs(selected - whole) > _SINGLE_PRECISION * (1 + abs(whole))).any())
    return [name for name in undated if is_cut and not is_cost(cube, name)]


def cells(cube: xr.Dataset, by: Names) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield each combination of values of the axes in `by`, with its part of the cube."""
    pooled = pooled_axes(cube, by)
    kept = [axis for axis in axes(cube) if axis not in pooled]
    for at in np.ndindex(*(cube.sizes[axis] for axis in kept)):
        part = cube.isel(dict(zip(kept, at, strict=True)))
        yield {axis: part[axis].item() for axis in kept}, part


def pooled_axes(cube: xr.Dataset, by: Names | None) -> list[str]:
    """Return the axes to average over when those in `by` are kept. None keeps them all."""
    if by is None:
        return []
    kept = [axis_name(name) for name in ([by] if isinstance(by, str) else by)]
    for name in kept:
        if name not in (*axes(cube), "algorithm"):
            raise unknown("axis", name, axes(cube))
    return [axis for axis in axes(cube) if axis not in kept]


def variable(cube: xr.Dataset, name: str) -> xr.DataArray:
    """Return a variable without its other coordinates, which could clash in arithmetic."""
    return cube[name].reset_coords(drop=True)


def labels(cube: xr.Dataset) -> list[str]:
    return cube["algorithm"].values.tolist()


def along_algorithm(cube: xr.Dataset, name: str) -> pd.Series:
    """Return a coordinate such as `method` or `entry` by label; where absent, the label itself."""
    coordinate = cube[name if name in cube.coords else "algorithm"]
    index = pd.Index(labels(cube), name="algorithm")
    values = coordinate.values
    if coordinate.ndim > 1:  # Cubes joined along a new axis know only their own algorithms.
        known = coordinate.to_series().groupby("algorithm").first()
        values = known.reindex(index).to_numpy()
    return pd.Series(np.broadcast_to(values, len(index)), index=index, name=name)


def swept_parameters(cube: xr.Dataset) -> list[str]:
    along = [str(name) for name, values in cube.coords.items() if values.dims == ("algorithm",)]
    return [name for name in along if name not in ("algorithm", "chosen", *DESCRIPTIVE)]


def told_the_truth(cube: xr.Dataset) -> list[str]:
    """Return the labels whose method sees the truth, even if they have been renamed."""
    if "sees_truth" in cube.coords:
        told = along_algorithm(cube, "sees_truth")
        return told.index[told.eq(True)].tolist()
    known = Attributes.read(cube.attrs).identity.algorithms.values()
    methods = along_algorithm(cube, "method")
    return methods.index[methods.isin({a.method for a in known if a.sees_truth})].tolist()


def ceiling(cube: xr.Dataset) -> str | None:
    """Return the first label that is told the truth."""
    return next(iter(told_the_truth(cube)), None)


def contenders(cube: xr.Dataset) -> list[str]:
    """Return the labels that are ranked: those not told the truth, unless there are no others."""
    told = set(told_the_truth(cube))
    return [label for label in labels(cube) if label not in told] or labels(cube)


def check_labels(cube: xr.Dataset, wanted: Iterable[str]) -> None:
    for label in wanted:
        if label not in labels(cube):
            raise unknown("algorithm", label, labels(cube))


def metrics(cube: xr.Dataset) -> list[str]:
    """Return the metrics' names, the headline first and `seconds` last."""
    names = [str(name) for name in cube.data_vars if name not in BOOKKEEPING]
    names = [name for name in names if set(cube[name].dims) == set(cube["status"].dims)]
    headline = cube.attrs.get("headline")
    return sorted(names, key=lambda name: (name != headline, name == "seconds"))


def metric_name(cube: xr.Dataset, metric: str | None) -> str:
    """Return the metric asked for, by default the headline."""
    choices = metrics(cube)
    if metric is None and choices:
        return choices[0]
    if metric not in choices:
        raise unknown("metric", metric, choices)
    return str(metric)


def direction(cube: xr.Dataset, metric: str) -> int:
    """Return 1 where higher is better, -1 where lower is, and 0 where neither."""
    return {"higher": 1, "lower": -1}.get(cube[metric].attrs.get("better", ""), 0)


def long_name(cube: xr.Dataset, metric: str) -> str:
    return "seconds" if metric == "seconds" else cube[metric].attrs.get("long_name", metric)


def has_values(cube: xr.Dataset, metric: str) -> bool:
    return bool(cube[metric].notnull().any())


def has_failed(cube: xr.Dataset) -> xr.DataArray:
    return variable(cube, "status").isin([int(status) for status in FAILURES])


def counts(cube: xr.Dataset, pooled: Sequence[str]) -> xr.Dataset:
    """Count the runs of each status, over seeds and the pooled axes."""
    status = variable(cube, "status").drop_attrs()
    return xr.Dataset(
        {name: (status == Status[name.upper()]).sum(["seed", *pooled]) for name in STATUS_NAMES}
    )


def causes(cube: xr.Dataset) -> pd.DataFrame:
    """Group failures by algorithm, status and message, the commonest first.

    Errors that differ only in their numbers are one cause. `first` holds the seed and the cell of
    the first run that had it, and `message` is that run's.
    """
    status = cube["status"].values
    reasons = cube["reason"].fillna(0).values if "reason" in cube else np.zeros_like(status)
    # A run that is ok has a reason when a user's metric failed on it.
    found = np.nonzero(np.isin(status, FAILURES) | ((status == Status.OK) & (reasons > 0)))
    runs = pd.DataFrame({"label": found[-1], "code": status[found], "reason": reasons[found]})
    groups = runs.astype(int).reset_index().groupby(list(runs))["index"].agg(["size", "first"])
    messages = lookups.messages(cube) if len(runs) else []
    places = {dim: cube[dim].values.tolist() for dim in cube["status"].dims}
    rows: dict[tuple[int, int, str], list[Any]] = {}
    for (label, code, reason), size, first in groups.sort_values("first").itertuples():
        message = messages[reason]
        kind = re.sub(r"-?\d[\d.e+-]*", "0", message) if code <= Status.FAILED else message
        run = {dim: places[dim][found[i][first]] for i, dim in enumerate(places)}
        outcome = "unscored" if code == Status.OK else Status(code).name.lower()
        cause = [run.pop("algorithm"), outcome, 0, run, message]
        rows.setdefault((label, code, kind), cause)[2] += size
    table = pd.DataFrame(rows.values(), columns=["algorithm", "status", "runs", "first", "message"])
    return table.sort_values("runs", ascending=False, kind="stable", ignore_index=True)


def failures(cube: xr.Dataset) -> pd.DataFrame:
    """Return `causes`, with the first run of each in words."""
    table = causes(cube)
    return table.assign(first=table["first"].map(describe))


def describe(cell: dict[Any, Any]) -> str:
    """Return a cell of the grid in words.

    >>> describe({"dims": 100, "ics": 1.0, "mixing": "linear"})
    'dims=100, ics=1, mixing=linear'
    """
    return ", ".join(f"{axis}={value_text(value)}" for axis, value in cell.items())


def value_text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
