"""Run times: the processors used, how time grows along each axis, and the frontier."""

import numpy as np
import pandas as pd
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.estimates import Bounds, Evidence, elementwise, mean_interval
from msbench.analysis.scores import scores
from msbench.cube import lookups
from msbench.cube.status import Status
from msbench.errors import unknown
from msbench.notes import warn


def processors(cube: xr.Dataset) -> list[str]:
    """Return the processor models on which this selection's finished runs were timed."""
    if "processor" not in cube:
        return []
    timed = cube["processor"].where(cube["status"] == Status.OK, 0)
    models = lookups.models(cube)
    return [model for code, model in enumerate(models) if code and (timed == code).any()]


def announce_pooling(cube: xr.Dataset) -> None:
    """Warn if timings from several processors are about to be pooled."""
    if len(models := processors(cube)) > 1:
        pooled = f"These timings pool {len(models)} processors ({'; '.join(models)})"
        warn("processors-pooled", f"{pooled}; keep one with .msbench.on_processor(name).")


def on_processor(cube: xr.Dataset, model: str) -> xr.Dataset:
    models = lookups.models(cube)
    if model not in models[1:]:
        raise unknown("processor", model, models[1:])
    return runs.skipping(cube, ~cube["processor"].isin([0, models.index(model)]))


def size_axes(cube: xr.Dataset) -> list[str]:
    """Return the axes that a power law can be fitted to: several positive numbers."""
    numeric = [axis for axis in runs.axes(cube) if cube[axis].dtype.kind in "iuf"]
    return [axis for axis in numeric if cube.sizes[axis] > 1 and (cube[axis] > 0).all()]


def scaling(cube: xr.Dataset, level: float) -> pd.DataFrame:
    seconds = scores(cube, "seconds").finished
    log_seconds = elementwise(np.log, seconds.where(seconds > 0))
    counts = runs.counts(cube, runs.axes(cube)).compute()
    tables = []
    for axis in size_axes(cube):
        # One slope for each seed and each setting of the other axes.
        x = elementwise(np.log, cube[axis].reset_coords(drop=True)).where(log_seconds.notnull())
        points = x.count(axis)
        x = x - x.sum(axis) / points.where(points > 1)
        slopes = (x * log_seconds).sum(axis) / (x**2).sum(axis).where(points > 1)
        others = [other for other in runs.axes(cube) if other != axis]
        table = mean_interval(Evidence(slopes), others, level, Bounds()).rename(mean="exponent")
        tables.append(table.merge(counts).to_dataframe().reset_index().assign(axis=axis))
    columns = ["axis", "algorithm", "exponent", "low", "high", *runs.STATUS_NAMES]
    whole = pd.concat(tables) if tables else pd.DataFrame(columns=columns)
    return whole[columns].set_index(["axis", "algorithm"])


def frontier(board: pd.DataFrame) -> pd.DataFrame:
    """Return a leaderboard's ranked rows, fastest first, marking those none beats on both."""
    table = board[board["place"].notna() & board["seconds"].notna()]
    table = table.sort_values(["seconds", "place"])
    signed = board.attrs["sign"] * table["mean"]
    table = table[["mean", "low", "high", "seconds", *runs.STATUS_NAMES]]
    return table.assign(on_frontier=signed > signed.cummax().shift(fill_value=-np.inf))
