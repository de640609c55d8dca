"""Walk a forecaster through history, and score each forecast on the row that came next."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from msbench._arrays import Floats, Mask
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, whiten
from msbench._numerics.screen import STALE_RUN, Names, rows_still
from msbench._numerics.splits import walk_forward_folds
from msbench._parameters import Count, check_arguments
from msbench._text import count
from msbench.errors import InputError, argument
from msbench.risk.forecaster import Forecaster, as_returns

# An asset is scored only after this many moves. Earlier forecasts are guesses, and their large
# errors would dominate the mean.
_SEASONING = 21
_HALF_LIFE = 63  # rows


class DailyScores(NamedTuple):
    """The scores of covariance forecasts, with one value for each scored row.

    A row that has no asset to score has NaN.

    Attributes
    ----------
    log_likelihood : ndarray of shape (rows,)
        The Gaussian log likelihood of the row, in nats per asset.
    minimum_variance_return, minimum_variance_forecast : ndarray of shape (rows,)
        The return of the forecast's minimum-variance portfolio, and its forecast variance.
    equal_weight_return, equal_weight_forecast : ndarray of shape (rows,)
        The same for equal weights.
    """

    log_likelihood: Floats
    minimum_variance_return: Floats
    minimum_variance_forecast: Floats
    equal_weight_return: Floats
    equal_weight_forecast: Floats


def scored_assets(returns: Floats, warm_up: int) -> Mask:
    """Mark what counts after the warm-up: known returns of assets that have traded, and still do.

    An asset must have moved on 21 earlier rows (half the warm-up, if that is fewer), and on one of
    the last five that it has. A stale price would reward ever smaller variances without limit.
    """
    moved, known = np.abs(returns) > 0, ~np.isnan(returns)
    moves = np.cumsum(moved, axis=0, dtype=np.int32)
    still = rows_still(moved, known & ~moved)
    trading = (moves >= np.clip(warm_up // 2, 1, _SEASONING)) & (still < STALE_RUN)
    return trading[warm_up - 1 : -1] & known[warm_up:]


def walk(model: Any, X: Any, warm_up: Count = 500, refit: Count = 63) -> DailyScores:
    """Fit a model on the first rows, then forecast, score and learn each later one.

    The model sees no row before forecasting it.

    Parameters
    ----------
    model : estimator
        Anything with `fit` and `covariance_`. It is left fitted.
    X : array or DataFrame of shape (rows, assets)
        Simple returns, oldest first, with NaN for a gap.
    warm_up : int
        The rows before the first scored one.
    refit : int
        A model without `partial_fit` is fitted afresh on all earlier rows, every so many rows.

    Returns
    -------
    DailyScores
        The scores of the rows after the warm-up.
    """
    check_arguments(walk, {"warm_up": warm_up, "refit": refit})
    returns = as_returns(X)
    if len(returns) <= warm_up:
        raise InputError(
            f"{argument('warm_up', warm_up)} leaves none of {count(len(returns), 'row')} to score."
        )
    if isinstance(model, Forecaster):
        model.fit(X.iloc[:warm_up] if isinstance(X, pd.DataFrame) else returns[:warm_up])
        blocks = (block[:, 0] for block in model.forecasts(returns[warm_up:]))
        return score_forecasts(blocks, X, warm_up)
    return score_forecasts(_plug_in_forecasts(model, returns, warm_up, refit), X, warm_up)


def own_variances(returns: Floats) -> Floats:
    """Return each asset's variance after each row, to stand in where a method has no forecast."""
    return pd.DataFrame(returns**2).ewm(halflife=_HALF_LIFE, ignore_na=True).mean().to_numpy()


def _plug_in_forecasts(model: Any, returns: Floats, warm_up: int, refit: int) -> Iterator[Floats]:
    moves, alone = np.cumsum(np.abs(returns) > 0, axis=0), own_variances(returns)
    for eve, (given, found) in enumerate(_estimates(model, returns, warm_up, refit), warm_up - 1):
        if np.shape(found) != (given.sum(),) * 2:
            yield found  # for the scoring to refuse
            continue
        # skfolio's estimators give NaN for an asset that has only just listed.
        ready = ~np.isnan(np.diagonal(found)) | (2 * moves[eve, given] >= warm_up)
        if given.all() and ready.all():
            yield found
            continue
        forecast, used = np.diag(alone[eve]), np.flatnonzero(given)[ready]
        forecast[np.ix_(used, used)] = np.asarray(found)[np.ix_(ready, ready)]
        yield forecast


def _estimates(model: Any, returns: Floats, warm_up: int, refit: int) -> Iterator[tuple[Mask, Any]]:
    """Yield for each row the assets that the model was given, and its covariance of them."""
    given: Any = np.ones(returns.shape[1], bool)
    if filled := hasattr(model, "__sklearn_tags__") and not get_tags(model).input_tags.allow_nan:
        returns = np.nan_to_num(returns)
    # The model gets copies, since through a view it could edit the table or read later rows.
    if hasattr(model, "partial_fit"):
        model.fit(returns[:warm_up].copy())
        for t in range(warm_up, len(returns)):
            yield given, _covariance(model)
            model.partial_fit(returns[t : t + 1].copy())
        return
    rows = np.arange(len(returns))
    for train, test in walk_forward_folds(rows, rows[warm_up::refit]):
        if filled:
            # The zeros of an asset that is yet to list would bias the others' shrinkage.
            given = returns[train].any(axis=0)
        model.fit(returns[train].compress(given, axis=1))
        yield from [(given, _covariance(model))] * (test.stop - test.start)


def _covariance(model: Any) -> Any:
    if (found := getattr(model, "covariance_", None)) is None:
        raise InputError(
            f"{type(model).__name__} has no covariance_ once fitted. A method of states enters as "
            "the parameter `of` of the algorithm `states`."
        )
    return found


def score_forecasts(forecasts: Any, X: Any, warm_up: int) -> DailyScores:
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

    Returns
    -------
    DailyScores
        The scores of the rows after the warm-up.
    """
    returns = as_returns(X)
    names = Names(X.index if isinstance(X, pd.DataFrame) else None)
    scored, returns = scored_assets(returns, warm_up), returns[warm_up:]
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
        scores[t, 0] = -(np.log(2 * np.pi) + (log_determinant + dot(row, row, n)) / n) / 2
        scores[t, 2] = 1 / dot(ones, ones, n)
        scores[t, 1] = dot(ones, row, n) * scores[t, 2]
    return -1


def qlike(variance: Floats, returns: Floats) -> Floats:
    """Return each day's QLIKE loss, whose expectation is least for the true variance."""
    return np.log(variance) + np.square(returns) / variance
