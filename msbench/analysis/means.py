"""Means, paired differences and shares of the ceiling, as lazy xarray objects."""

import numpy as np
import xarray as xr

from msbench.analysis import runs
from msbench.analysis.estimates import adjusted, estimate, grid_mean, quantile
from msbench.analysis.runs import Names
from msbench.analysis.scores import Failed, ranking_scores, scores
from msbench.errors import InputError


def summary(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, failed: Failed
) -> xr.Dataset:
    scored = scores(cube, metric, failed)
    pooled = runs.pooled_axes(cube, by)
    result = scored.interval(scored.values, pooled, level)
    result["mean_ok"] = grid_mean(scored.finished, pooled)
    return result.merge(runs.counts(cube, pooled)).assign_attrs(metric=scored.name, level=level)


def finished_mean(cube: xr.Dataset, metric: str) -> xr.DataArray:
    """Return each algorithm's mean over the grid, of its finished runs alone."""
    return grid_mean(scores(runs.in_memory(cube, metric), metric).finished, runs.axes(cube))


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
        gaps = scored.values - scored.values.rename(algorithm="baseline")
        result = scored.test(gaps, pooled, level)
        # Each pair appears twice, and is one test.
        order = np.arange(cube.sizes["algorithm"])
        first = xr.DataArray(order[:, None] < order, dims=("algorithm", "baseline"))
        half = adjusted(result["p"].where(first))
        result["p_adjusted"] = half.fillna(half.rename(algorithm="baseline", baseline="algorithm"))
    else:
        runs.check_labels(cube, [baseline])
        reference = scored.values.sel(algorithm=baseline, drop=True)
        result = scored.test(scored.values.drop_sel(algorithm=baseline) - reference, pooled, level)
        result["p_adjusted"] = adjusted(result["p"])
        counts = counts.drop_sel(algorithm=baseline)
    result["significant"] = result["p_adjusted"] < 1 - level
    return result.merge(counts).assign_attrs(metric=scored.name, level=level)


def share_of_ceiling(
    cube: xr.Dataset, metric: str | None, by: Names | None, level: float, ceiling: str | None
) -> xr.Dataset:
    ceiling = ceiling or runs.ceiling(cube)
    if ceiling is None:
        raise InputError(
            "this selection has no `ceiling`, as no algorithm in it is told the truth; "
            "name one with ceiling=LABEL."
        )
    runs.check_labels(cube, [ceiling])
    scored = ranking_scores(cube, metric)
    pooled = runs.pooled_axes(cube, by)
    best = scored.finished.sel(algorithm=ceiling, drop=True)
    ours, best = scored.values.where(best.notnull()), best.where(scored.values.notnull())
    top, bottom = (ours, best) if scored.sign > 0 else (best, ours)
    whole = grid_mean(bottom, pooled)
    whole = whole.where(whole > 0)
    share = grid_mean(top, pooled) / whole
    fit = estimate((top - share * bottom) / whole, pooled)  # the delta method
    reach = quantile(fit, level) * fit["error"]
    result = xr.Dataset(
        {"share": share, "low": share - reach, "high": share + reach, "n": fit["n"]}
    ).transpose(..., "algorithm")
    return result.merge(runs.counts(cube, pooled)).assign_attrs(metric=scored.name, level=level)
