"""Hands a method the `dates` and `covariates` that it asks for by parameter name.

What is known of a market's rows is one table, indexed by their dates, with a column for each
covariate. Data without dates has None.
"""

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pandas as pd

from msbench._clock import charged
from msbench._parameters import parameters_of
from msbench.errors import InputError

_OFFERED = ("dates", "covariates")
_cached = lru_cache(maxsize=64)(parameters_of)


class Asking:
    """Calls `function(returns, *later, **params)` on the method's clock, with what it asks for."""

    def __init__(self, function: Callable[..., Any], /, *later: Any, **params: Any) -> None:
        self._function, self._later, self._params = function, later, params
        # A function serves many runs. A bound method is new each time, and holds its estimator.
        self._parameters = (_cached if inspect.isfunction(function) else parameters_of)(function)
        self._asked = [name for name in _OFFERED if name in self._parameters and name not in params]

    def __call__(self, returns: Any, known: pd.DataFrame | None, rows: Any = slice(None)) -> Any:
        call = self.prepared(returns, known, rows)
        with charged():
            return call()

    def prepared(self, returns: Any, known: pd.DataFrame | None, rows: Any) -> Callable[[], Any]:
        """`rows` says which of `known` the returns are: a slice of positions, or their dates."""
        leading, named = [returns, *self._later], dict(self._params)
        for name in self._asked:
            if known is not None and (name == "dates" or len(known.columns)):
                # A method gets copies, since a view's `base` would show it the future.
                dates = (known.index[rows] if isinstance(rows, slice) else rows).copy(deep=True)
                named[name] = dates if name == "dates" else _copy_of(known, dates)
            elif self._parameters[name].default is inspect.Parameter.empty:
                raise InputError(f"the method asks for {name}, and this data set has none.")
        if self._asked and set(self._asked).intersection(list(self._parameters)[: len(leading)]):
            # As in `f(returns, dates, rng)`, passing by position would be wrong.
            others = [name for name in self._parameters if name not in self._asked]
            leading, named = [], dict(zip(others, leading, strict=False)) | named
        return partial(self._function, *leading, **named)


def _copy_of(known: pd.DataFrame, dates: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(known.reindex(dates).to_numpy(copy=True), dates, known.columns)


def dates_alone(dates: Any) -> pd.DataFrame | None:
    """Return what is known of rows that have no covariates, and perhaps no dates."""
    return pd.DataFrame(index=dates) if isinstance(dates, pd.DatetimeIndex) else None
