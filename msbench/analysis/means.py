"""Means, paired differences and shares of the ceiling, as lazy xarray objects."""

import numpy as np
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.estimates import adjusted, corrected, grid_mean
from msbench.analysis.runs import Names
from msbench.analysis.scores import Failed, as_shares, ranking_scores, scores
from msbench.errors import InputError


def summary(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, failed: Failed
) -> xr.Dataset:
    scored = scores(cube, metric, failed)
    pooled = runs.pooled_axes(cube, by)
    result = scored.interval(scored.counted, pooled, level)
    result["mean_ok"] = grid_mean(scored.finished, pooled)
    return result.merge(runs.counts(cube, pooled)).assign_attrs(metric=scored.name, level=level)


def finished_mean(cube: xr.Dataset, metric: str, by: Names = ()) -> xr.DataArray:
    """Return each algorithm's mean over the grid, of its finished runs alone."""
    finished = scores(runs.in_memory(cube, metric), metric).finished
    return grid_mean(finished, runs.pooled_axes(cube, by)).compute()


def differences(
    cube: xr.Dataset,
    baseline: str | None,
    metric: str | None,
    by: Names | None,
    level: float,
    failed: Failed,
) -> xr.Dataset:
    if cube.sizes["algorithm"] < 2:
        raise InputError("a difference needs two algorithms, and this selection has one.")
    scored = scores(cube, metric, failed)
    pooled = runs.pooled_axes(cube, by)
    counts = runs.counts(cube, pooled)
    if baseline is None:
        gaps = scored.counted.linear(lambda each: each - each.rename(algorithm="baseline"))
        result = scored.test(gaps, pooled, level)
        # Each pair appears twice, and is one test.
        order = np.arange(cube.sizes["algorithm"])
        first = xr.DataArray(order[:, None] < order, dims=("algorithm", "baseline"))
        half = adjusted(result["p"].where(first))
        p = half.fillna(half.rename(algorithm="baseline", baseline="algorithm"))
    else:
        runs.check_labels(cube, [baseline])
        others = scored.counted.of([label for label in runs.labels(cube) if label != baseline])
        result = scored.test(others - scored.counted.of(baseline), pooled, level)
        p = adjusted(result["p"])
        counts = counts.drop_sel(algorithm=baseline)
    return corrected(result, p, level).merge(counts).assign_attrs(metric=scored.name, level=level)


def share_of_ceiling(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, ceiling: str | None
) -> xr.Dataset:
    pooled = runs.pooled_axes(cube, by)
    within = [axis for axis in pooled if axis != "dataset"]
    shares = as_shares(cube, ranking_scores(cube, metric), ceiling, within)
    result = shares.interval(shares.counted, pooled, level).rename(mean="share")
    result = result.transpose(..., "algorithm")
    return result.merge(runs.counts(cube, pooled)).assign_attrs(metric=shares.name, level=level)
