"""Intervals and paired tests over days, which depend on each other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from msbench._arrays import Floats


class Interval(NamedTuple):
    """An estimate, with the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


def percentile_ends(resampled: Floats) -> Floats:
    """Return the low and high ends of 95% intervals, from a row for each resample."""
    return np.quantile(resampled, [0.025, 0.975], axis=0)


def block_bootstrap_means(
    series: Floats, rng: np.random.Generator, n_resamples: int = 2000
) -> Floats:
    """Return the column means of circular block resamples; all columns share their blocks.

    Blocks are about the square root of the length: long, because volatility is slow to fade.
    """
    days = len(series)
    length = round(np.sqrt(days))
    wrapped = np.vstack([np.zeros_like(series[:1]), series, series[: length - 1]]).cumsum(axis=0)
    block_means = (wrapped[length:] - wrapped[:days]) / length
    return block_means[rng.integers(days, size=(n_resamples, round(days / length)))].mean(axis=1)


def block_interval(
    series: Floats, statistic: Callable[[Floats], Floats], rng: np.random.Generator
) -> Interval:
    """Estimate a function of the columns' means. `statistic` maps each row of means to a number."""
    values = statistic(np.vstack([series.mean(axis=0), block_bootstrap_means(series, rng)]))
    return Interval(float(values[0]), *percentile_ends(values[1:]).tolist())


def mean_difference(values: Floats, baseline: Floats, rng: np.random.Generator) -> Interval:
    """Return the mean of `values` less that of `baseline`, on the same days."""
    return block_interval((values - baseline)[:, None], np.ravel, rng)


def diebold_mariano_p(differences: Floats, horizon: int = 1) -> float:
    """Return the p-value that two forecasts' losses have the same mean.

    The variance is Newey and West's, over enough lags to span overlapping horizons.
    """
    size = len(differences)
    centred = differences - differences.mean()
    lags = min(max(2 * (horizon - 1), int(size ** (1 / 3))), size - 1)
    variance = centred @ centred + 2 * sum(
        (1 - lag / (lags + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, lags + 1)
    )
    if not variance > 0:
        return np.nan
    return float(2 * stats.t.sf(abs(differences.sum()) / np.sqrt(variance), size - 1))
