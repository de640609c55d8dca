"""The multivariate Student-t: its density, and its degrees of freedom by maximum likelihood.

Distances are squared Mahalanobis distances under the scatter matrix. The log density is
`log_constant - (misfit + log det(scatter) + dims log(pi)) / 2`.
"""

from math import exp, lgamma, log

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize_scalar

from msbench._arrays import Floats
from msbench._jit import kernel

HEAVIEST, LIGHTEST = 2.5, 100.0
_DAYS_PER_ASSET = 8
_MAX_STEPS = 50


@kernel
def log_constant(dof: float, dims: int) -> float:
    return lgamma((dof + dims) / 2) - lgamma(dof / 2) - dims / 2 * log(dof)


def misfit(distances: Floats, dims: int, dof: float | Floats) -> Floats:
    """Return the term of -2 log density that depends on the day; for the normal, the distance."""
    return (dof + dims) * np.log1p(distances / dof)


def day_weights(distances: Floats, dims: int, dof: float) -> Floats:
    """Return the slope of `misfit`: how much each day counts in the likeliest mean and scatter."""
    return (dof + dims) / (dof + distances)


def squared_distances(
    days: Floats, means: Floats, diagonal: Floats, axes: Floats, gains: Floats
) -> Floats:
    """Return distances under precisions diag(diagonal[k]) + axes[k].T diag(gains[k]) axes[k].

    They are days by states. Each day is treated by itself, so no other can change it by a bit.
    """
    distances = np.empty((len(days), len(means)))
    for k, mean in enumerate(means):
        deviations = days - mean
        along_axes = np.vecdot(np.matvec(axes[k], deviations) ** 2, gains[k])
        distances[:, k] = np.vecdot(deviations**2, diagonal[k]) + along_axes
    return distances


def fit_tail_index(series: Floats) -> float:
    """Return the degrees of freedom, from 2.5 to 100, of centred series with one row per asset.

    A scatter matrix fitted to too few days hides their tails. Any subset of a Student-t has the
    same index, so many assets are split into blocks, and the blocks' median is taken.
    """
    n_assets, n_days = series.shape
    n_blocks = -(-n_assets // max(n_days // _DAYS_PER_ASSET, 1))
    if n_blocks == 1:
        return _fit_block(series)
    squares = series**2
    by_kurtosis = np.argsort(np.mean(squares**2, axis=1) / np.mean(squares, axis=1) ** 2)
    blocks = (series[by_kurtosis[first::n_blocks]] for first in range(n_blocks))
    return float(np.median([_fit_block(block) for block in blocks]))


def _fit_block(series: Floats) -> float:
    """Alternate between the scatter matrix and the index (ECME)."""
    index = np.inf
    weighted = series
    for _ in range(_MAX_STEPS):
        distances, rank = _mahalanobis(series, weighted @ weighted.T / series.shape[1])
        previous, (index, distances) = index, _best_index(distances, rank)
        if abs(1 / index - 1 / previous) < 3e-3:
            break
        weighted = series * np.sqrt(day_weights(distances, rank, index))
    return index


def _mahalanobis(series: Floats, scatter: Floats) -> tuple[Floats, int]:
    """Return squared distances and their dimension; a sum of other assets adds to neither."""
    scale = np.sqrt(scatter.diagonal())
    factor, pivots, rank, _ = lapack.dpstrf(scatter / np.outer(scale, scale), tol=1e-9, lower=True)
    basis = pivots[:rank] - 1
    whitening = np.zeros((rank, len(scale)))
    whitening[:, basis] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0]) / scale[basis]
    white = whitening @ series
    return np.einsum("it,it->t", white, white), rank


def _best_index(distances: Floats, rank: int) -> tuple[float, Floats]:
    """Return the likeliest index, and the distances at the scale that goes with it."""
    ratio = distances / np.median(distances)

    def rescaled(index: float) -> Floats:
        # The best scale makes the days' weights average 1; Newton's method finds its logarithm.
        scaled = ratio * rank
        for _ in range(2):
            share = scaled / (index + scaled)
            excess = share.sum() - share.size * rank / (index + rank)
            scaled = scaled * exp(-min(max(excess / (share.sum() - share @ share), -1), 1))
        return scaled

    def deviance(log_index: float) -> float:
        index = exp(log_index)
        scaled = rescaled(index)
        mean_misfit = misfit(scaled, rank, index).sum() / scaled.size
        return mean_misfit - rank * log(scaled.sum()) - 2 * log_constant(index, rank)

    bounds = log(HEAVIEST), log(LIGHTEST)
    index = exp(minimize_scalar(deviance, bounds=bounds, options={"xatol": 0.02}).x)
    return index, rescaled(index)
