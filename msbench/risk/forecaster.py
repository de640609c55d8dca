"""What every covariance forecaster shares: checked rows in, forecasts and a saved state out."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from msbench._arrays import Floats, Integers
from msbench._numerics.screen import Names, refuse_prices, require_numbers
from msbench._numerics.shapes import read_arrays, require
from msbench._parameters import check_parameters, checked
from msbench._text import count, some
from msbench.errors import InputError

_BLOCK = 2**17  # numbers in a block of forecasts, which then stays in the processor's cache
_LARGEST = 1e50  # A return's fourth power must not overflow.


def as_returns(X: Any) -> Floats:
    """Return a table of rows by assets as an array, in which NaN is a gap."""
    names = Names()
    if isinstance(X, pd.DataFrame):
        names = Names(X.index, X.columns)
        if (values := X.to_numpy()).dtype.kind != "f":
            require_numbers(X)
            values = X.apply(pd.to_numeric).to_numpy(dtype=np.float64, na_value=np.nan)
    elif (values := np.asarray(X)).ndim == 2 and values.dtype.kind not in "fiu":
        return as_returns(pd.DataFrame(values))
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(
            f"returns must be a table of rows by assets, got shape {values.shape}. "
            "One row has the shape (1, assets), and one asset (rows, 1)."
        )
    values = np.require(values, np.float64, ["C", "W"])
    if (wild := np.abs(values) > _LARGEST).any():
        row, column = np.argwhere(wild)[0]
        raise InputError(
            f"the return of {names.column(column)} on {names.row(row)} is "
            f"{values[row, column]}. Put it right, or mark it as a gap with NaN."
        )
    return values


class Forecaster(BaseEstimator):
    """The base of the models that forecast the covariance of returns, whose mean is taken as zero.

    In every method, `X` is an array or a DataFrame of shape (rows, assets). It holds simple
    returns, oldest first, and NaN is a gap. However the rows are split between `fit` and
    `partial_fit`, the numbers are the same. The rows' dates, which only `MarketRisk` uses, are a
    DataFrame's index, or the argument `dates`.

    Attributes
    ----------
    n_rows_ : int
        How many rows have been seen.
    feature_names_in_ : ndarray of shape (assets,)
        The columns' names, if the first rows came as a DataFrame. Later DataFrames are matched to
        them by name.
    """

    name: ClassVar[str]
    saveable: ClassVar[bool] = True
    bridges_gaps: ClassVar[bool] = False  # whether it knows that a return may cover a gap

    _state: Any  # a NamedTuple of arrays or of further ones, which kernels change in place

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # skfolio accepts only subclasses of its BaseCovariance. It is slow to import, so register
        # with it only if the user has imported it.
        if moments := sys.modules.get("skfolio.moments"):
            moments.BaseCovariance.register(Forecaster)
        return super().__new__(cls)

    def fit(self, X: Any, y: None = None, dates: Any = None) -> Self:
        """Start afresh, and learn from the returns `X`, of shape (rows, assets).

        `dates` are the rows' dates, if `X` is not a DataFrame that has them as its index.
        """
        check_parameters(self)
        returns = as_returns(X)
        if not len(returns):
            raise InputError("there are no rows of returns to learn from.")
        refuse_prices(returns, returns.min(axis=0) > 0)
        _require_oldest_first(X)
        days, names = _days(X, dates), X.columns if isinstance(X, pd.DataFrame) else None
        self._reset(self._start(returns.shape[1]), returns.shape[1], names)
        self._learn(returns, days)
        return self

    def partial_fit(self, X: Any, y: None = None, dates: Any = None) -> Self:
        """Learn from the next rows. `X` is a table of one or many, with `dates` as in `fit`."""
        if not hasattr(self, "n_rows_"):
            return self.fit(X, dates=dates)
        self._learn(self._following(X), _days(X, dates))
        return self

    @property
    def covariance_(self) -> Floats:
        """The forecast for the next row, of shape (assets, assets)."""
        return self._forecast(1)

    @property
    def location_(self) -> Floats:
        """The mean of the next row, which is zero for each asset."""
        self._require_fitted()
        return np.zeros(self.n_features_in_)

    def forecast(self, horizon: Annotated[int, Field(ge=1, le=10**9)] = 1) -> Floats:
        """Return the (assets, assets) covariance of the sum of the next `horizon` rows."""
        return self._forecast(checked(Forecaster.forecast, "horizon", horizon))

    def score(self, X_test: Any, y: None = None) -> float:
        """Return the mean Gaussian log likelihood of the rows of `X_test`, under `covariance_`.

        As in skfolio, it learns nothing from them, and each row counts on the assets that it has.
        """
        distances, log_determinants = self._misfits(X_test)
        return float(np.nanmean(distances + log_determinants) / -2)

    def mahalanobis(self, X: Any) -> Floats | float:
        """Return the squared Mahalanobis distance of each row of `X`, or of a single row."""
        if np.ndim(X) == 1:
            return float(self._misfits(X.to_frame().T if isinstance(X, pd.Series) else [X])[0, 0])
        return self._misfits(X)[0]

    def forecasts(self, X: Any, horizons: Sequence[int] = (1,)) -> Iterator[Floats]:
        """Learn from further rows, yielding the forecasts made just before each of them.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, assets)
            The returns that follow those seen so far.
        horizons : sequence of int
            The numbers of rows that the forecasts cover.

        Yields
        ------
        ndarray of shape (some rows, horizons, assets, assets)
            The covariances for the next block of rows.
        """
        returns, days, steps = self._next(X, horizons)
        shape = (len(steps), self.n_features_in_, self.n_features_in_)
        size = max(_BLOCK // max(int(np.prod(shape)), 1), 1)
        for first in range(0, len(returns), size):
            rows = returns[first : first + size]
            block = np.empty((len(rows), *shape))
            self._advance(rows, days[first : first + size], steps, block)
            self.n_rows_ += len(rows)
            yield block

    def portfolio_variances(self, X: Any, weights: Any, horizons: Sequence[int] = (1,)) -> Floats:
        """Learn from further rows, and return a portfolio's forecast variance before each.

        Parameters
        ----------
        X : array or DataFrame of shape (rows, assets)
            The returns that follow those seen so far.
        weights : array, Series or DataFrame of shape (assets,) or (rows, assets)
            The portfolio, fixed or row by row. A Series or DataFrame is matched to the assets by
            name.
        horizons : sequence of int
            The numbers of rows that the forecasts cover.

        Returns
        -------
        ndarray of shape (rows, horizons)
            The variance of the portfolio's summed return over each horizon.
        """
        self._require_fitted()
        if isinstance(weights, pd.Series | pd.DataFrame):
            table = weights.to_frame().T if isinstance(weights, pd.Series) else weights
            weights = self._in_order(table)
        held = np.atleast_2d(np.asarray(weights, dtype=np.float64))
        shape = (len(X), self.n_features_in_)
        if held.shape not in (shape, (1, shape[1])) or not np.isfinite(held).all():
            raise InputError(f"weights must be finite, one for each of {count(shape[1], 'asset')}.")
        held = np.broadcast_to(held, shape)
        variances = np.empty((len(X), len(horizons)))
        for rows, variances_of in self.variances(X, horizons):
            variances[rows] = variances_of(held[rows, None])[..., 0]
        return variances

    def variances(
        self, X: Any, horizons: Sequence[int]
    ) -> Iterator[tuple[slice, Callable[[Floats], Floats]]]:
        """Learn from the further rows `X`, yielding each block of them with a function.

        The function takes weights of shape (rows, portfolios, assets), and returns their variances
        over the `horizons`, as forecast before each row, in the shape (rows, horizons, portfolios).
        """
        first = 0
        for block in self.forecasts(X, horizons):
            yield slice(first, first := first + len(block)), partial(_variances, block)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the running state, for `restore`. It holds averages, not past returns."""
        self._require_fitted()
        if not self.saveable:
            raise InputError(
                f"{self.name} cannot be saved: it refits on past returns, which a saved model "
                "does not hold. Run it on the whole history, or choose another method."
            )
        names = getattr(self, "feature_names_in_", None)
        header = {
            "method": self.name,
            "parameters": self.get_params(),
            "n_rows": self.n_rows_,
            "n_assets": self.n_features_in_,
            "assets": None if names is None else names.tolist(),
        }
        arrays = {name: array.copy() for name, array in flatten(self._state)}
        return {"forecaster": np.array(json.dumps(header, default=lambda x: x.tolist())), **arrays}

    def _load(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self:
        check_parameters(self)
        n_assets, names = header["n_assets"], header["assets"]
        # Checked first, so that a damaged header cannot make the state huge.
        fits = any(n_assets in np.shape(arrays[name]) for name in arrays)
        require(fits, "n_assets", "does not fit the arrays")
        require(names is None or len(names) == n_assets, "assets", "does not name each asset")
        self._reset(self._restore(n_assets, arrays), n_assets, names)
        self.n_rows_ = int(header["n_rows"])
        return self

    def _restore(self, n_assets: int, arrays: Mapping[str, Any]) -> Any:
        return self._filled(self._start(n_assets), arrays)

    @staticmethod
    def _filled(state: Any, arrays: Mapping[str, Any]) -> Any:
        parts = dict(flatten(state))
        shapes = {name: (float, " ".join(map(str, part.shape))) for name, part in parts.items()}
        for name, array in read_arrays(arrays, shapes, {}).items():
            parts[name][...] = array
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _reset(self, state: Any, n_assets: int, names: Any) -> None:
        self._state, self.n_features_in_, self.n_rows_ = state, n_assets, 0
        if names is not None:
            self.feature_names_in_ = np.array([str(name) for name in names], dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_rows_"):
            raise NotFittedError(f"{type(self).__name__} has seen no returns; call fit first.")

    def _next(self, X: Any, horizons: Sequence[int]) -> tuple[Floats, Floats, Integers]:
        self._require_fitted()
        steps = np.array([checked(Forecaster.forecast, "horizon", h) for h in horizons], np.int64)
        return self._following(X), _days(X, None), steps

    def _following(self, X: Any) -> Floats:
        _require_oldest_first(X)
        returns = as_returns(self._in_order(X))
        if returns.shape[1] != self.n_features_in_:
            raise InputError(
                f"the model was fitted on {count(self.n_features_in_, 'asset')}, but these rows "
                f"have {returns.shape[1]}. Give every asset a column, with NaN for a gap."
            )
        return returns

    def _in_order(self, X: Any) -> Any:
        if not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            return X
        given, known = list(map(str, X.columns.tolist())), self.feature_names_in_.tolist()
        if given == known:
            return X
        if missing := sorted(set(known) - set(given)):
            raise InputError(f"no column for {some(missing)}. Give NaN for a gap.")
        if new := sorted(set(given) - set(known)):
            raise InputError(f"the model was not fitted on {some(new)}; fit it afresh.")
        if not len(set(known)) == len(known) == len(given):
            raise InputError("two columns have the same name, so they cannot be put in order.")
        return X.set_axis(given, axis=1)[known]

    def _misfits(self, X: Any) -> Floats:
        """Return the rows' squared distances, and the logs of det(2 pi S) over their assets."""
        covariance, returns = self.covariance_, self._following(X)
        known = ~np.isnan(returns) & (covariance.diagonal() > 0)
        found = np.full((2, len(returns)), np.nan)
        for assets in np.unique(known[known.any(axis=1)], axis=0):
            rows, part = (known == assets).all(axis=1), covariance[np.ix_(assets, assets)]
            values = returns[np.ix_(rows, assets)]
            found[0, rows] = np.vecdot(values, np.linalg.solve(part, values.T).T)
            found[1, rows] = np.linalg.slogdet(2 * np.pi * part)[1]
        return found

    def _forecast(self, horizon: int) -> Floats:
        self._require_fitted()
        n_assets = self.n_features_in_
        out = np.empty((1, 1, n_assets, n_assets))
        self._advance(np.empty((0, n_assets)), np.empty(0), np.array([horizon], np.int64), out)
        return out[0, 0]

    def _learn(self, returns: Floats, days: Floats) -> None:
        self._advance(returns, days, np.empty(0, np.int64), np.empty((len(returns), 0, 0, 0)))
        self.n_rows_ += len(returns)

    def _start(self, n_assets: int) -> Any:
        """Return the state before any row."""
        raise NotImplementedError

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        """Learn each row in turn, and write the forecasts made before row t into `out[t]`.

        `days` has the rows' dates, counted from 1970, or NaN. `out` may have one more row than
        `returns`, for the forecasts made after the last.
        """
        raise NotImplementedError


def _variances(block: Floats, weights: Floats) -> Floats:
    return np.vecdot(weights[:, None] @ block, weights[:, None])


def _days(X: Any, dates: Any) -> Floats:
    """Return the days from 1970 to each row's local date, or NaN."""
    if dates is None:
        if not isinstance(dates := getattr(X, "index", None), pd.DatetimeIndex):
            return np.full(len(X), np.nan)
    elif len(dates) != len(X):
        raise InputError(f"there are {count(len(dates), 'date')} for {count(len(X), 'row')}.")
    dates = dates if isinstance(dates, pd.DatetimeIndex) else pd.DatetimeIndex(dates)
    local = (dates.tz_localize(None) if dates.tz else dates).to_numpy("datetime64[D]")
    return (local - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def _require_oldest_first(X: Any) -> None:
    dated = isinstance(X, pd.DataFrame) and isinstance(X.index, pd.DatetimeIndex | pd.PeriodIndex)
    if dated and len(X) > 1 and X.index[0] > X.index[-1] and X.index.is_monotonic_decreasing:
        raise InputError("the rows run from newest to oldest; put them in order with sort_index().")


def flatten(state: Any, prefix: str = "") -> Iterator[tuple[str, Floats]]:
    for name, part in state._asdict().items():
        if isinstance(part, tuple):
            yield from flatten(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part
