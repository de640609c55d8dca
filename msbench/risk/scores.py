"""Score each forecast of covariance on the returns that came next."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from msbench._arrays import Floats, Mask
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, whiten
from msbench._numerics.screen import STALE_RUN, Names, rows_still
from msbench._text import count
from msbench.errors import InputError, argument
from msbench.risk.forecaster import as_returns

# An asset is scored only after this many moves. Earlier forecasts are guesses, and their large
# errors would dominate the mean.
_SEASONING = 21
DOF = 6  # of the Student-t score


class DailyScores(NamedTuple):
    """The scores of covariance forecasts, with one value for each scored row.

    Beyond a horizon of one, a row stands for the sum of the returns from that row on. A row that
    has no asset to score has NaN, as have the last rows, whose sums are unfinished.

    Attributes
    ----------
    log_likelihood : ndarray of shape (rows,)
        The Gaussian log likelihood of the row, in nats per asset.
    minimum_variance_return, minimum_variance_forecast : ndarray of shape (rows,)
        The return of the forecast's minimum-variance portfolio, and its forecast variance.
    equal_weight_return, equal_weight_forecast : ndarray of shape (rows,)
        The same for equal weights.
    student_log_likelihood : ndarray of shape (rows,)
        The log likelihood per asset under a Student-t with six degrees of freedom and the same
        covariance, which one wild row cannot dominate.
    """

    log_likelihood: Floats
    minimum_variance_return: Floats
    minimum_variance_forecast: Floats
    equal_weight_return: Floats
    equal_weight_forecast: Floats
    student_log_likelihood: Floats


def require_rows(n_rows: int, warm_up: int, horizon: int) -> None:
    if n_rows < warm_up + horizon:
        ahead = f" at a horizon of {horizon}" * (horizon > 1)
        raise InputError(
            f"{argument('warm_up', warm_up)} leaves none of {count(n_rows, 'row')} to score{ahead}."
        )


def summed(returns: Floats, horizon: int) -> Floats:
    """Return each asset's sum over `horizon` rows from each row on, or NaN if the last has a gap.

    An earlier gap adds nothing, as the return after it covers it.

    >>> summed(np.array([[1.0], [np.nan], [2.0], [4.0]]), 2).ravel().tolist()
    [nan, 2.0, 6.0, nan]
    """
    padded = np.pad(returns, ((0, horizon - 1), (0, 0)), constant_values=np.nan)
    windows = sliding_window_view(np.nan_to_num(padded), horizon, axis=0)
    return np.where(np.isnan(padded[horizon - 1 :]), np.nan, windows.sum(axis=-1))


def scored_assets(returns: Floats, warm_up: int) -> Mask:
    """Mark, for each row after the warm-up, the assets that have traded before it and still do.

    An asset must have moved on 21 earlier rows (half the warm-up, if that is fewer), and on one of
    the last five that it has. A stale price would reward ever smaller variances without limit.
    """
    moved, known = np.abs(returns) > 0, ~np.isnan(returns)
    moves = np.cumsum(moved, axis=0, dtype=np.int32)
    still = rows_still(moved, known & ~moved)
    trading = (moves >= np.clip(warm_up // 2, 1, _SEASONING)) & (still < STALE_RUN)
    return trading[warm_up - 1 : -1]


def score_forecasts(forecasts: Any, X: Any, warm_up: int, horizon: int = 1) -> DailyScores:
    """Score covariance forecasts on the rows that they were made for.

    A row is scored on its known returns of assets that have moved on 21 earlier rows (half the
    warm-up, if that is fewer), and on one of their last five. Over those, the forecast must be
    symmetric and positive definite.

    Parameters
    ----------
    forecasts : iterable of arrays of shape (assets, assets), or of stacks of them
        A forecast for each row after the warm-up, in order.
    X : array or DataFrame of shape (rows, assets)
        Simple returns, oldest first, with NaN for a gap.
    warm_up : int
        The rows before the first scored one.
    horizon : int
        Each forecast is of the sum of this many rows, from its own on.

    Returns
    -------
    DailyScores
        The scores of the rows after the warm-up.
    """
    returns = as_returns(X)
    names = Names(X.index if isinstance(X, pd.DataFrame) else None)
    require_rows(len(returns), warm_up, horizon)
    scored, returns = scored_assets(returns, warm_up), summed(returns[warm_up:], horizon)
    scored &= ~np.isnan(returns)
    shape = (returns.shape[1],) * 2
    scores, first = np.empty((len(returns), len(DailyScores._fields))), 0
    for forecast in forecasts:
        block = np.require(forecast, np.float64, ["C", "W"])
        if block.shape[-2:] != shape:
            raise InputError(f"a forecast has the shape {block.shape}, not {shape}.")
        block = block.reshape(-1, *shape)
        rows = slice(first, first := first + len(block))
        if first > len(returns):
            break
        if (failed := _score(block, returns[rows], scored[rows], scores[rows])) >= 0:
            raise InputError(
                f"the forecast for {names.row(warm_up + rows.start + failed)} is not symmetric and "
                "positive definite. A sample covariance is singular when an asset repeats others, "
                "or when there are more assets than rows, and NaN when the returns have gaps."
            )
    if first != len(returns):
        raise InputError(f"there must be one forecast for each of {count(len(returns), 'row')}.")
    return DailyScores(*scores.T.copy())


@kernel
def _score(forecasts: Floats, returns: Floats, scored: Mask, scores: Floats) -> int:
    """Fill in `scores`, and return the first row whose forecast is unusable, or -1."""
    for t in range(len(returns)):
        assets = np.flatnonzero(scored[t])
        n = len(assets)
        scores[t] = np.nan
        if n == 0:
            continue
        covariance = forecasts[t]
        if n < len(covariance):
            covariance = covariance[assets][:, assets].copy()
        root, row, ones = factorise(covariance), returns[t][assets], np.ones(n)
        if not len(root):
            return t
        total = lower = size = log_determinant = 0.0
        for i in range(n):
            total += dot(covariance[i], ones, n)
            lower += 2 * dot(covariance[i], ones, i) + covariance[i, i]
            size += n * covariance[i, i]
            log_determinant += 2 * np.log(root[i, i])
        if not abs(total - lower) <= 1e-6 * size:
            return t
        scores[t, 3], scores[t, 4] = dot(row, ones, n) / n, lower / n**2
        whiten(root, row)
        whiten(root, ones)
        distance = dot(row, row, n)
        scores[t, 0] = -(np.log(2 * np.pi) + (log_determinant + distance) / n) / 2
        misfit = log_determinant + (DOF + n) * np.log1p(distance / (DOF - 2))
        gammas = math.lgamma((DOF + n) / 2) - math.lgamma(DOF / 2)
        scores[t, 5] = (gammas - misfit / 2) / n - np.log((DOF - 2) * np.pi) / 2
        scores[t, 2] = 1 / dot(ones, ones, n)
        scores[t, 1] = dot(ones, row, n) * scores[t, 2]
    return -1


def qlike(variance: Floats, returns: Floats) -> Floats:
    """Return each day's QLIKE loss, whose expectation is least for the true variance."""
    return np.log(variance) + np.square(returns) / variance
