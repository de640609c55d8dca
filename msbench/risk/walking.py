"""Walk a forecaster through history, showing it each row only after it has forecast that row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from msbench._arrays import Floats, Mask
from msbench._clock import charged
from msbench._numerics.asking import Asking, dates_alone
from msbench._parameters import Count, check_arguments
from msbench.errors import InputError
from msbench.risk.forecaster import Forecaster, as_returns
from msbench.risk.scores import DailyScores, require_rows, score_forecasts

_HALF_LIFE = 63  # rows


def walk(
    model: Any, X: Any, warm_up: Count = 500, refit: Count = 1, horizon: Count = 1
) -> DailyScores:
    """Fit a model on the first rows, then forecast, score and learn each later one.

    The model sees no row before forecasting it.

    Parameters
    ----------
    model : estimator
        Anything with `fit`, and `forecast(horizon)` or `covariance_`. It is left fitted.
    X : array or DataFrame of shape (rows, assets)
        Simple returns, oldest first, with NaN for a gap.
    warm_up : int
        The rows before the first scored one.
    refit : int
        A model without `partial_fit` is fitted afresh on all earlier rows, every so many rows.
    horizon : int
        The rows that each forecast covers.

    Returns
    -------
    DailyScores
        The scores of the rows after the warm-up.
    """
    check_arguments(walk, {"warm_up": warm_up, "refit": refit, "horizon": horizon})
    returns = as_returns(X)
    require_rows(len(returns), warm_up, horizon)
    table = X if isinstance(X, pd.DataFrame) else returns
    if isinstance(model, Forecaster):  # the same forecasts, a block at a time
        model.fit(table[:warm_up])
        blocks = (block[:, 0] for block in model.forecasts(table[warm_up:], [horizon]))
        return score_forecasts(blocks, X, warm_up, horizon)
    known = dates_alone(getattr(table, "index", None))
    forecasts = row_by_row(model, returns, known, warm_up, refit, horizon)
    return score_forecasts(forecasts, X, warm_up, horizon)


def row_by_row(
    model: Any, returns: Floats, known: pd.DataFrame | None, warm_up: int, refit: int, horizon: int
) -> Iterator[Floats]:
    """Yield a forecast of every asset for each row after the warm-up.

    `model` is an estimator, or a function wrapped in `Asking`, which describes `known`.
    """
    moves = np.cumsum(np.abs(returns) > 0, axis=0)
    alone = pd.DataFrame(returns**2).ewm(halflife=_HALF_LIFE, ignore_na=True).mean().to_numpy()
    estimates = _estimates(model, returns, known, warm_up, refit, horizon)
    for eve, (given, found) in enumerate(estimates, warm_up - 1):
        if found.shape != (given.sum(),) * 2 or (given.all() and not np.isnan(found.trace())):
            yield found  # The scoring refuses a wrong shape.
            continue
        # skfolio's estimators give NaN for an asset that has only just listed.
        ready = ~np.isnan(found.diagonal()) | (2 * moves[eve, given] >= warm_up)
        forecast, used = np.diag(horizon * alone[eve]), np.flatnonzero(given)[ready]
        forecast[np.ix_(used, used)] = found[np.ix_(ready, ready)]
        yield forecast


def _estimates(
    model: Any, returns: Floats, known: pd.DataFrame | None, warm_up: int, refit: int, horizon: int
) -> Iterator[tuple[Mask, Floats]]:
    """Yield for each row the assets that the model was given, and its covariance of them."""
    given: Any = np.ones(returns.shape[1], bool)
    if filled := hasattr(model, "__sklearn_tags__") and not get_tags(model).input_tags.allow_nan:
        returns = np.nan_to_num(returns)
    fit = model if isinstance(model, Asking) else Asking(model.fit)
    # The model gets copies, since through a view it could edit the table or read later rows.
    if hasattr(model, "partial_fit"):
        update = Asking(model.partial_fit)
        fit(returns[:warm_up].copy(), known, slice(warm_up))
        for row in range(warm_up, len(returns)):
            yield given, _covariance(model, horizon)
            update(returns[row : row + 1].copy(), known, slice(row, row + 1))
        return
    has_moved = np.logical_or.accumulate(returns != 0)
    for row in range(warm_up, len(returns), refit):
        if filled:
            # The zeros of an asset that is yet to list would bias the others' shrinkage.
            given = has_moved[row - 1]
        past = returns[:row].copy() if given.all() else returns[:row].compress(given, axis=1)
        answer = fit(past, known, slice(row))
        if fit is not model or hasattr(answer, "covariance_") or hasattr(answer, "forecast"):
            found = _covariance(answer if fit is model else model, horizon)
        else:
            found = horizon * np.asarray(answer, dtype=np.float64)
        yield from [(given, found)] * min(refit, len(returns) - row)


def _covariance(model: Any, horizon: int) -> Floats:
    with charged():
        own = hasattr(model, "forecast")
        found = model.forecast(horizon) if own else getattr(model, "covariance_", None)
    if found is None:
        raise InputError(
            f"{type(model).__name__} has no covariance_ once fitted. A method of states enters as "
            "the parameter `of` of the algorithm `states`."
        )
    return np.asarray(found, dtype=np.float64) * (1 if own else horizon)
