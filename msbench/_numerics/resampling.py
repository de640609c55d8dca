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


def widened(resampled: Floats, days: int) -> Floats:
    """Spread block resamples as much as a 95% t interval would, since their blocks are few."""
    blocks = max(round(np.sqrt(days)), 2)
    t = scipy.special.stdtrit(blocks - 1, 0.975) * np.sqrt(blocks / (blocks - 1))
    centre = resampled.mean(axis=0)
    return centre + (resampled - centre) * t / scipy.special.ndtri(0.975)


def _block_means(series: Floats, length: int) -> Floats:
    """Return the mean of the circular block that starts at each row."""
    wrapped = np.concatenate([np.zeros_like(series[:1]), series, series[: length - 1]])
    totals = wrapped.cumsum(axis=0)
    return (totals[length:] - totals[: len(series)]) / length


def block_freedom(days: Floats | int, horizon: Floats | int = 1) -> Floats:
    """Return the degrees of freedom of a variance from blocks, which is about how many there are.

    Blocks are few and long, as volatility is slow to fade. Each also spans two `horizon`s, since
    values that sum so many days overlap.

    >>> block_freedom(np.array([225, 3600, 3600]), np.array([1, 1, 180])).tolist()
    [5.0, 20.0, 10.0]
    """
    return np.minimum(np.sqrt(days) / 3, days / (2 * horizon))


def block_residuals(series: Floats, horizon: int = 1) -> Floats:
    """Return how far the block around each day moves a series' mean. NaN days are passed over.

    Their squares sum to the variance of the mean. They are all NaN if the series is too short for
    one degree of freedom. A block is a bell-shaped window, mirrored at the ends of the series: it
    misses far less of a lasting dependence than one with sharp edges.
    """
    known = np.isfinite(series)
    days = int(known.sum())
    residuals = np.full(len(series), np.nan)
    if (freedom := block_freedom(days, horizon)) >= 1:
        # The window's cosine transform, less the mean. The 0.6 makes its squares have `freedom`.
        weights = np.exp(-np.pi / 4 * (np.arange(days) / (freedom + 0.6)) ** 2)
        weights[0] = 0
        smooth = scipy.fft.idct(scipy.fft.dct(series[known] - series[known][0]) * weights)
        residuals[known] = smooth / np.sqrt(days * (weights**2).sum())
    return residuals


def mean_difference(values: Floats, baseline: Floats) -> Interval:
    """Return the mean of `values` less that of `baseline`, on the same days."""
    gaps = values - baseline
    mean, error = float(gaps.mean()), np.linalg.norm(block_residuals(gaps))
    reach = float(scipy.special.stdtrit(block_freedom(len(gaps)), 0.975) * error)
    return Interval(mean, mean - reach, mean + reach)


def diebold_mariano_p(differences: Floats, horizon: int = 1) -> float:
    """Return the p-value that two forecasts' losses have the same mean, from blocks of origins."""
    error = np.linalg.norm(block_residuals(differences, horizon))
    if not error > 0:
        return np.nan
    freedom = block_freedom(len(differences), horizon)
    return float(2 * scipy.special.stdtr(freedom, -abs(differences.mean()) / error))


def confidence_set_p(t: Floats, errors: Floats, freedom: Floats) -> Floats:
    """Return the p-value at which each method leaves the model confidence set.

    This is the range statistic of Hansen, Lunde and Nason (2011). `t[i, j]` is by how many standard
    errors method i is worse than j, and `errors` has a row of the errors of their means for each
    resample. Each pair's standard error has only so many degrees of `freedom`, so each resample is
    divided by one that is as uncertain.
    """
    alone = 2 * scipy.special.stdtr(freedom, -abs(t))
    common = int(np.clip(np.median(freedom).round(), 1, len(errors) - 1))
    size = np.where(t > 0, abs(scipy.special.stdtrit(common, alone.clip(_TINY) / 2)), 0)

    left, order = list(range(len(t))), []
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
        p[step] = np.mean(ranges >= size[method, rest].max())
    return np.maximum.accumulate(p)[np.argsort(order)]


def simultaneous_ends(resampled: Floats) -> Floats:
    """Return ends as `percentile_ends` does, widened until 95% of whole rows lie within them.

    Columns that move together widen them less than independent ones, and copies not at all.
    """
    ranks = (scipy.stats.rankdata(resampled, axis=0) - 0.5) / len(resampled)
    tail = np.quantile(np.minimum(ranks, 1 - ranks).min(axis=1), 0.05)
    return np.quantile(resampled, [min(tail, 0.025), max(1 - tail, 0.975)], axis=0)
