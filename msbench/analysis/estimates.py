"""Means, intervals and tests. Everything here is lazy when its input is.

The grid is fixed, not sampled, so a mean over cells weighs them equally. `Evidence` says where its
uncertainty comes from.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
import xarray as xr

from msbench._arrays import Floats
from msbench._numerics.resampling import block_freedom, block_residuals
from msbench.errors import InputError

FEW_SEEDS = 5
FEW_DAYS = 5
# The axes along which one market is scored again.
_RESCORED = frozenset({"horizon", "mode"})


class Bounds(NamedTuple):
    """The least and the most that a metric can be.

    A value within `tie_share` of the width from an end counts as at that end.
    """

    low: float = -np.inf
    high: float = np.inf
    tie_share: float = 0.0

    @property
    def floor(self) -> float:
        """The score of a useless method: 0 for an index from -1 to 1, or else the lower bound."""
        return 0.0 if -np.inf < self.low < 0 < self.high < np.inf else self.low

    @property
    def width(self) -> float:
        """The distance from the floor to the top, or NaN if there is no end to it."""
        return self.high - self.floor if np.isfinite(self.high - self.low) else np.nan


@dataclass(frozen=True)
class Evidence:
    """A value for each run, and the one rule for the units of evidence about their mean.

    A seed is a unit in the cells that `independent` marks, where it is a new market. Blocks of days
    are the units elsewhere, and beside fewer than `FEW_SEEDS` markets. With neither, there is no
    interval and no test. Horizons and modes add no units, as they share their market, and cells add
    none unless there is only one seed.

    `daily` has `date` in place of `seed`: each cell's daily values, which sum `horizon` days.
    """

    values: xr.DataArray
    independent: xr.DataArray | bool = True
    daily: xr.DataArray | None = None
    horizon: xr.DataArray | int = 1

    def by_market(self, pooled: Sequence[str]) -> xr.DataArray:
        """Average over the pooled horizons and modes, so that each market counts once."""
        return mean_over(self.values, [axis for axis in pooled if axis in _RESCORED])

    def residuals(self) -> xr.DataArray:
        """Return the `block_residuals` of the cells in which days are evidence."""
        n = self.values.count("seed")
        # The spread of many markets already includes the variance between days.
        by_days = (n > 0) & ~(self.independent & (n >= FEW_SEEDS))
        daily = xr.where(by_days, self.daily, np.nan)
        return along(["date"], block_residuals, daily, self.horizon, vectorize=True)

    def units(self, pooled: list[str]) -> tuple["Evidence", list[str]]:
        """Return the evidence for a test, and the axes left to pool.

        A lone seed shows no spread, so there each of its independent markets stands for a seed.
        """
        if self.values.sizes["seed"] > 1 or self.daily is not None:
            return self, pooled
        cells = [axis for axis in pooled if axis not in _RESCORED]
        markets = self.by_market(pooled).stack(market=["seed", *cells], create_index=False)
        independent = (self.independent | self.values.isnull()).all(["seed", *pooled])
        return Evidence(markets.reset_coords(drop=True).rename(market="seed"), independent), []

    def capped(self, *, both: bool = True) -> Self:
        """Cut the `FEW_DAYS` largest daily values to the size of the next.

        Unless `both`, negative values stay as they are.
        """
        # One day enters as many values as each of them covers days.
        daily = along(["date"], _capped, self.daily, FEW_DAYS * self.horizon, both, vectorize=True)
        change = mean_over(daily - self.daily, ["date"])
        return replace(self, values=self.values + change, daily=daily)

    def linear(self, function: Callable[..., xr.DataArray], *others: "Evidence") -> Self:
        """Apply a selection, or a linear function of these values and those of others."""
        parts: list[Evidence] = [self, *others]
        daily = None if self.daily is None else function(*(part.daily for part in parts))
        return replace(self, values=function(*(part.values for part in parts)), daily=daily)

    def where(self, mask: xr.DataArray) -> Self:
        return replace(self, values=self.values.where(mask))

    def of(self, labels: str | list[str]) -> Self:
        return self.linear(lambda values: values.sel(algorithm=labels, drop=True))

    def __sub__(self, other: "Evidence") -> Self:
        return self.linear(lambda ours, theirs: ours - theirs, other)


def elementwise(function: Callable[..., Any], *arguments: Any) -> xr.DataArray:
    return xr.apply_ufunc(function, *arguments, dask="parallelized", output_dtypes=[float])


def along(dims: Sequence[Any], function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Apply a function that needs all of some dimensions of its first array, and keeps them."""
    return xr.apply_ufunc(
        function,
        *arrays,
        input_core_dims=[dims, *[()] * (len(arrays) - 1)],
        output_core_dims=[dims],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"allow_rechunk": True},
        **options,
    )


def grid_mean(values: xr.DataArray, pooled: Sequence[str]) -> xr.DataArray:
    """Return the mean over the pooled axes of each cell's mean over seeds."""
    return mean_over(mean_over(values, ["seed"]), pooled)


def mean_over(values: xr.DataArray, dims: Sequence[str]) -> xr.DataArray:
    return values.sum(list(dims)) / _positive(values.count(list(dims)))


def spread(evidence: Evidence, pooled: Sequence[str]) -> xr.Dataset:
    """Return the grid `mean`, and how far each seed and each block of days moves it.

    The squares of `by_seed` and of `by_day` sum to its variance, if it is `measurable`. With no run
    missing, the seeds' part is the usual one for the per-seed averages over the grid.
    """
    values, pooled = evidence.values, list(pooled)
    n = values.count("seed")
    cell_means = mean_over(values, ["seed"])
    cells = (n > 0).astype(int).sum(pooled)
    repeats = n.where(n > 1)
    influence = ((values - cell_means) / (repeats * (repeats - 1)) ** 0.5).sum(pooled)
    # A lone new market shows no variance between seeds, so it is assumed to have the others'.
    lone = (evidence.independent & (n == 1)).astype(int).sum(pooled)
    stretch = 1 + lone / _positive((1 / repeats).sum(pooled))
    weight = (values.notnull() / repeats**2).sum(pooled)
    parts = {
        "mean": mean_over(cell_means, pooled),
        "by_seed": influence * (stretch**0.5 / _positive(cells)),
        "seed_freedom": weight.sum("seed") ** 2 / _positive((weight**2).sum("seed")) - 1,
        "n": n.sum(pooled),
        "cells": cells,
    }
    measured = evidence.independent & (n > 0) & stretch.notnull()
    if evidence.daily is not None:
        residuals = evidence.residuals()
        days = residuals.count("date")
        measured = measured | (days > 0)
        parts["by_day"] = residuals.fillna(0).sum(pooled) / _positive(cells)
        freedom = elementwise(block_freedom, days, evidence.horizon)
        parts["day_freedom"] = freedom.where(days > 0, np.inf).min(pooled)
    return xr.Dataset(parts | {"measurable": (measured | (n == 0)).all(pooled) & (cells > 0)})


def estimate(evidence: Evidence, pooled: Sequence[str]) -> xr.Dataset:
    """Return the grid mean with its standard `error`, degrees of `freedom` and count `n`.

    `draws` is how many markets the error rests on; it is infinite with daily values.
    """
    parts = spread(evidence, pooled)
    variance, freedom = (parts["by_seed"] ** 2).sum("seed"), parts["seed_freedom"]
    draws = evidence.by_market(pooled).count(["seed", *set(pooled) - _RESCORED])
    if "by_day" in parts:
        of_days, day_freedom = (parts["by_day"] ** 2).sum("date"), parts["day_freedom"]
        freedom = elementwise(joint_freedom, variance, freedom, of_days, day_freedom)
        variance, draws = variance + of_days, draws.where(day_freedom == np.inf, np.inf)
    error = (variance**0.5).where(parts["measurable"])
    fit = parts[["mean", "n", "cells"]].assign(error=error, freedom=freedom, draws=draws)
    return fit.transpose(*fit["mean"].dims)


def joint_freedom(of_seeds: Any, seed_freedom: Any, of_days: Any, day_freedom: Any) -> Any:
    """Return the degrees of freedom of a sum of two variances: their weighted harmonic mean.

    That is fewer than Satterthwaite's, which are too many when two seeds agree by chance.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        mixed = (of_seeds + of_days) / (of_seeds / seed_freedom + of_days / day_freedom)
    return np.where(day_freedom == np.inf, seed_freedom, np.where(of_seeds > 0, mixed, day_freedom))


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level}.")


def _quantile(fit: xr.Dataset, level: float) -> xr.DataArray:
    """Return how many standard errors a t interval reaches to each side."""
    check_level(level)
    return elementwise(scipy.special.stdtrit, fit["freedom"], (1 + level) / 2)


def mean_interval(
    evidence: Evidence, pooled: Sequence[str], level: float, bounds: Bounds
) -> xr.Dataset:
    """Return the grid mean with a t interval, stretched where a bound makes that too narrow."""
    fit = estimate(evidence, pooled)
    mean, error, t = fit["mean"], fit["error"], _quantile(fit, level)
    error = error.where((error > 0) | (fit["draws"] < np.inf))  # days that never vary tell nothing

    def skew_allowance(distance: xr.DataArray) -> xr.DataArray:
        # Johnson's (1978) correction, for a gamma law that starts at the bound. A sample's own
        # skewness is no use here: the samples that mislead are those that missed the tail.
        return ((2 * t**2 + 1) / 3 * error**2 / _positive(np.maximum(distance, error))).fillna(0)

    above, below = mean - bounds.floor, bounds.high - mean
    lean = skew_allowance(above) - skew_allowance(below)
    down: Any = t * error - lean.clip(max=0)
    up: Any = t * error + lean.clip(min=0)
    if bounds.width > 0:
        at_top, at_floor = (
            _piled(evidence, pooled, end, bounds.tie_share * bounds.width) * _unseen(fit, level)
            for end in (bounds.high, bounds.floor)
        )
        down, up = np.maximum(down, at_top * above), np.maximum(up, at_floor * below)
    # A failure that was given a value of its own may take a mean past a bound.
    low = np.maximum(mean - down, xr.where(mean < bounds.low, -np.inf, bounds.low))
    high = np.minimum(mean + up, xr.where(mean > bounds.high, np.inf, bounds.high))
    return xr.Dataset({"mean": mean, "low": low, "high": high} | dict(fit[["n", "cells"]]))


def paired_test(
    differences: Evidence, pooled: Sequence[str], level: float, bounds: Bounds | None = None
) -> xr.Dataset:
    """Return the mean of paired differences, its t interval, and the two-sided p-value.

    The interval is fit to show only once it is `corrected`.
    """
    fit = estimate(differences, pooled)
    mean, reach = fit["mean"], _quantile(fit, level) * fit["error"]
    p = elementwise(_p_value, mean, fit["error"], fit["freedom"], fit["draws"])
    if bounds and bounds.width > 0:
        # Two methods that tie, as on markets that both get right, may yet differ on rare ones.
        rare = _piled(differences, pooled, 0, 0) * _unseen(fit, level) * bounds.width
        reach = reach.where((p < 1 - level) | ~(rare > reach), rare)
    ends = {"low": mean - reach, "high": mean + reach}
    return xr.Dataset({"difference": mean, **ends, "p": p, "n": fit["n"]})


def corrected(test: Any, p_adjusted: Any, level: float) -> Any:
    """Add the verdict to a dataset or frame of tests, and make their intervals agree with it.

    Zero is judged by the corrected test and any other value by the plain one, so an interval is
    stretched to reach zero unless its difference is significant.
    """
    significant = p_adjusted < 1 - level
    low = test["low"].where(significant, test["low"].clip(None, 0))
    high = test["high"].where(significant, test["high"].clip(0, None))
    return test.assign(low=low, high=high, p_adjusted=p_adjusted, significant=significant)


def holm(p: Floats, tests: int = 0) -> Floats:
    """Return Holm's adjusted p-values. NaN is no test; `tests` counts a larger family.

    >>> holm(np.array([0.01, np.nan, 0.04, 0.03])).round(2).tolist()
    [0.03, nan, 0.06, 0.06]
    """
    flat = np.ravel(p)
    made = int(np.count_nonzero(~np.isnan(flat)))
    order = np.argsort(flat)[:made]
    adjusted = np.full(flat.shape, np.nan)
    adjusted[order] = np.maximum.accumulate(flat[order] * (max(tests, made) - np.arange(made)))
    return np.minimum(adjusted, 1).reshape(np.shape(p))


def adjusted(p: xr.DataArray) -> xr.DataArray:
    """Return Holm's adjustment over all of an array."""
    return along(p.dims, holm, p)


def _p_value(mean: Any, error: Any, freedom: Any, draws: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore", under="ignore"):
        t = np.where((mean == 0) & (error == 0), 0, np.abs(mean) / error)
        # Equal methods that each succeed half the time split n markets n to 0 this often. The t
        # test alone would call that certain, since such differences have no spread.
        return np.maximum(2 * scipy.special.stdtr(freedom, -t), 2 * 0.25**draws)


def _unseen(fit: xr.Dataset, level: float) -> xr.DataArray:
    """Return how common an outcome may be that no run had: the rule of three, at any level."""
    return 1 - (1 - level) ** (1 / _positive(fit["draws"]))


def _capped(series: Floats, days: int, both: bool) -> Floats:
    cap = np.sort(np.nan_to_num(abs(series)))[::-1][: days + 1][-1]
    return series.clip(-cap if both else None, cap)


def _piled(evidence: Evidence, pooled: Sequence[str], at: float, within: float) -> xr.DataArray:
    """Return the share of the runs that lie at a value."""
    values = evidence.values
    return grid_mean((abs(values - at) <= within).where(values.notnull()), pooled)


def _positive(values: Any) -> xr.DataArray:
    """Replace zero with NaN, so that a division by it gives NaN and no warning."""
    return values.where(values > 0)
