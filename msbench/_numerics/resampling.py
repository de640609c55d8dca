"""Intervals, paired tests and confidence sets over days, which depend on each other."""

from typing import NamedTuple

import numpy as np
import scipy

from msbench._arrays import Floats, Indices

_TINY = 1e-100


class Interval(NamedTuple):
    """An estimate, with the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


def percentile_ends(resampled: Floats) -> Floats:
    """Return the low and high ends of 95% intervals, from a row for each resample."""
    return np.quantile(resampled, [0.025, 0.975], axis=0)


def circular_blocks(
    days: int, rng: np.random.Generator, n_resamples: int = 2000
) -> tuple[int, Indices]:
    """Return the length of a block, and a row of blocks' first days for each resample.

    Blocks are about the square root of the length: long, because volatility is slow to fade.
    """
    length = round(np.sqrt(days))
    return length, rng.integers(days, size=(n_resamples, round(days / length)))


def block_bootstrap_means(
    series: Floats, rng: np.random.Generator, n_resamples: int = 2000
) -> Floats:
    """Return the column means of circular block resamples; all columns share their blocks."""
    length, firsts = circular_blocks(len(series), rng, n_resamples)
    means = _block_means(series, length)
    return sum(means[first] for first in firsts.T) / firsts.shape[1]


def _block_means(series: Floats, length: int) -> Floats:
    """Return the mean of the circular block that starts at each row."""
    wrapped = np.concatenate([np.zeros_like(series[:1]), series, series[: length - 1]])
    totals = wrapped.cumsum(axis=0)
    return (totals[length:] - totals[: len(series)]) / length


def block_count(days: Floats | int) -> Floats:
    """Return how many blocks a history holds. They are few and long, as volatility is slow to fade.

    >>> block_count(np.array([250, 4000])).round().tolist()
    [6.0, 16.0]
    """
    return np.cbrt(days)


def block_freedom(days: Floats) -> Floats:
    """Return the degrees of freedom of a variance from overlapping blocks."""
    return 1.5 * (block_count(days) - 1)


def block_residuals(series: Floats) -> Floats:
    """Return how far the block around each day moves a series' mean. NaN days are passed over.

    Their squares sum to the variance of the mean over all circular block resamples. They are linear
    in the series, so the residuals of a difference or an average of series are those of its parts.
    """
    known = np.isfinite(series)
    days = int(known.sum())
    residuals = np.full(len(series), np.nan)
    if days > 1:
        length = int(days / block_count(days))
        means = _block_means(series[known] - series[known].mean(), length)
        residuals[known] = np.roll(means, length // 2) * np.sqrt(length / (days - length) / days)
    return residuals


def resampled_errors(residuals: Floats, rng: np.random.Generator, n_resamples: int) -> Floats:
    """Return each column's error of the mean in circular block resamples, given its residuals."""
    days = len(residuals)
    blocks = round(float(block_count(days)))
    drawn = (residuals[rng.integers(days, size=n_resamples)] for _ in range(blocks))
    return sum(drawn, np.zeros((n_resamples, residuals.shape[1]))) * np.sqrt(days / max(blocks, 1))


def confidence_set_p(losses: Floats, errors: Floats, freedom: Floats) -> Floats:
    """Return the p-value at which each method leaves the model confidence set.

    This is the range statistic of Hansen, Lunde and Nason (2011). `losses` are the methods' means,
    and `errors` has a row of their errors for each resample. Each pair's standard error has only
    so many degrees of `freedom`, so each resample is divided by one that is as uncertain.
    """
    spread = np.array([np.sqrt(((errors - own[:, None]) ** 2).mean(axis=0)) for own in errors.T])
    t = (losses[:, None] - losses) / np.maximum(spread, _TINY)
    alone = 2 * scipy.special.stdtr(freedom, -abs(t))
    common = int(np.clip(np.median(freedom), 1, len(errors) - 1))
    size = np.where(t > 0, abs(scipy.special.stdtrit(common, alone.clip(_TINY) / 2)), 0)

    left, order = list(range(len(losses))), []
    while left:
        pairs = np.ix_(left, left)
        worst = np.lexsort([t[pairs].max(axis=1), size[pairs].max(axis=1)])[-1]
        order.append(left.pop(worst))
    # Going back from the best, each set's range is the last one's or one of the newcomer's pairs.
    p, ranges = np.ones(len(order)), np.zeros(len(errors))
    for step in reversed(range(len(order) - 1)):
        method, rest = order[step], order[step + 1 :]
        gaps = errors[:, rest] - errors[:, [method]]
        variances = np.roll(_block_means(gaps**2, common), -1, axis=0)  # of the next resamples
        ranges = np.maximum(ranges, (abs(gaps) / np.sqrt(variances.clip(_TINY**2))).max(axis=1))
        rival = rest[size[method, rest].argmax()]
        # Resamples are lopsided when one day makes the whole gap, and would call that day proof.
        p[step] = max(np.mean(ranges >= size[method, rival]), alone[method, rival])
    return np.maximum.accumulate(p)[np.argsort(order)]


def mean_difference(values: Floats, baseline: Floats, rng: np.random.Generator) -> Interval:
    """Return the mean of `values` less that of `baseline`, on the same days."""
    gaps = values - baseline
    return Interval(float(gaps.mean()), *percentile_ends(block_bootstrap_means(gaps, rng)).tolist())


def simultaneous_ends(resampled: Floats) -> Floats:
    """Return ends as `percentile_ends` does, widened until 95% of whole rows lie within them.

    Columns that move together widen them less than independent ones, and copies not at all.
    """
    ranks = (scipy.stats.rankdata(resampled, axis=0) - 0.5) / len(resampled)
    tail = np.quantile(np.minimum(ranks, 1 - ranks).min(axis=1), 0.05)
    return np.quantile(resampled, [min(tail, 0.025), max(1 - tail, 0.975)], axis=0)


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
    return float(2 * scipy.special.stdtr(size - 1, -abs(differences.sum()) / np.sqrt(variance)))
