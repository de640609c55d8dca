"""What every state estimator shares: checked input, clean returns, and the order of states."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from msbench._arrays import Floats, Indices, Integers
from msbench._numerics.checks import Names, require_finite, require_numbers
from msbench._parameters import check_parameters
from msbench.errors import InputError
from msbench.states._prepare import Prepared, prepare


class StateEstimator(ClusterMixin, BaseEstimator):
    """Base of the estimators that give each day a state.

    A subclass's `fit` calls `_prepare`, finds a path over the prepared days, hands it to
    `_set_labels`, and sets `converged_`.

    Attributes
    ----------
    labels_ : each row's state, from 0, the calmest; -1 on stale days, which are left out.
    n_states_ : the number of states found.
    assets_ : the positions of the columns that were used.
    converged_ : False when the fit stopped at its iteration limit.
    notes_ : sentences on what was left out or changed, and on anything to doubt.
    """

    labels_: Integers
    n_states_: int
    assets_: Indices
    converged_: bool
    notes_: list[str]

    def _prepare(self, X: ArrayLike, n_states: int | str, *, features: bool = False) -> Prepared:
        """Check the parameters and clean `X`. With `features`, it may wander like prices."""
        check_parameters(self)
        returns, names = self._as_matrix(X, reset=True)
        fewest_states = 1 if isinstance(n_states, str) else int(n_states)
        prepared = prepare(returns, fewest_states, names, features=features)
        self.assets_ = prepared.assets
        self.notes_ = list(prepared.notes)
        return prepared

    def _new_returns(self, X: ArrayLike) -> Floats:
        """Check returns given after `fit`, and keep the columns it used. No value is changed."""
        returns, names = self._as_matrix(X, reset=False)
        require_finite(returns, names)
        return returns.take(self.assets_, axis=1)

    def _set_labels(self, prepared: Prepared, path: NDArray[np.integer], n_states: int) -> Indices:
        """Set `labels_` and `n_states_`; return the old number of each state that has days."""
        order = prepared.order(path, n_states)
        self.labels_ = prepared.on_all_rows(np.argsort(order)[path].astype(np.int64))
        self.n_states_ = int(self.labels_.max()) + 1
        return order[: self.n_states_]

    def _as_matrix(self, X: Any, *, reset: bool) -> tuple[Floats, Names]:
        if isinstance(X, pd.Series):
            X = X.to_frame()
        names = Names()
        if isinstance(X, pd.DataFrame):
            names = Names(X.index, X.columns)
            require_numbers(X)
            _require_oldest_first(X)
        try:
            returns = validate_data(
                self, X, reset=reset, dtype=np.float64, order="C", ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        return returns, names


def _require_oldest_first(frame: pd.DataFrame) -> None:
    dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if dated and not frame.index.is_monotonic_increasing:
        raise InputError("the dates must run from oldest to newest; call sort_index() first.")
