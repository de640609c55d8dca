"""What every state estimator shares: checked input, clean returns, and the order of states."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from msbench._arrays import Floats, Indices, Integers
from msbench._jit import kernel
from msbench._numerics.chains import calmest_first
from msbench._numerics.screen import (
    ColumnStats,
    Names,
    Screened,
    leave_out,
    require_finite,
    require_numbers,
    screen,
)
from msbench._parameters import check_parameters
from msbench._text import count, some
from msbench.errors import InputError
from msbench.notes import Note
from msbench.risk.factor_garch import steady

# A value or a day is wild when it is this many times the largest ordinary one.
_WILD = 3.0


@dataclass(frozen=True)
class Prepared:
    """Clean returns, and where they came from. `returns` may be the caller's array: never edit it.

    `days` and `assets` are the input's rows and columns that were kept. `mean` and `scale` are
    each kept asset's mean and standard deviation, `variance` each day's mean squared deviation.
    """

    returns: Floats
    days: Indices
    assets: Indices
    n_rows: int
    mean: Floats
    scale: Floats
    variance: Floats
    notes: list[Note]

    def standardised(self) -> Floats:
        """Return a copy in which every asset has mean 0 and standard deviation 1."""
        centred = self.returns - self.mean
        centred /= self.scale
        return centred

    def steadied(self) -> "Prepared":
        """Return the same days with the clustering of their volatility taken out."""
        returns = steady(self.returns - self.mean) + self.mean
        return replace(self, returns=returns, mean=returns.mean(axis=0), scale=returns.std(axis=0))

    def order(self, labels: NDArray[np.integer], n_states: int) -> Indices:
        """Return the states from the calmest to the most volatile; any without days come last."""
        return calmest_first(labels, self.variance, n_states)

    def on_all_rows(self, labels: NDArray[np.integer]) -> Integers:
        """Spread the kept days' labels over the input's rows. The other rows get -1."""
        spread = np.full(self.n_rows, -1, dtype=np.int64)
        spread[self.days] = labels
        return spread


class StateEstimator(ClusterMixin, BaseEstimator):
    """Base of the estimators that give each day a state.

    A subclass's `fit` calls `_prepare`, finds a path over the prepared days, hands it to
    `_set_labels`, and calls `_set_convergence`.

    Attributes
    ----------
    labels_ : each row's state, from 0, the calmest; -1 on stale days, which are left out.
    n_states_ : the number of states found.
    assets_ : the positions of the columns that were used.
    converged_ : False when the fit stopped at its iteration limit, which `notes_` then says too.
    notes_ : what was left out or changed, and anything to doubt. A fit does not log them, since
        studies and backtests make thousands of fits.
    """

    labels_: Integers
    n_states_: int
    assets_: Indices
    converged_: bool
    notes_: list[Note]
    steady: bool = False  # a parameter of the subclasses that do not model volatility clustering

    def _prepare(self, X: ArrayLike, n_states: int | str, *, features: bool = False) -> Prepared:
        """Check the parameters and clean `X`. With `features`, it may wander like prices."""
        check_parameters(self)
        returns, names = self._as_matrix(X, reset=True)
        fewest_states = 1 if isinstance(n_states, str) else int(n_states)
        prepared = prepare(returns, fewest_states, names, features=features)
        self.assets_ = prepared.assets
        self.notes_ = list(prepared.notes)
        return prepared.steadied() if self.steady else prepared

    def _new_returns(self, X: ArrayLike) -> Floats:
        """Check returns given after `fit`, and keep the columns it used. No value is changed."""
        returns, names = self._as_matrix(X, reset=False)
        require_finite(returns, names)
        return returns.take(self.assets_, axis=1)

    def _set_labels(self, prepared: Prepared, path: NDArray[np.integer], n_states: int) -> Indices:
        """Set `labels_` and `n_states_`; return the old number of each state that has days."""
        order = prepared.order(path, n_states)
        self.labels_ = prepared.on_all_rows(np.argsort(order)[path])
        self.n_states_ = int(self.labels_.max()) + 1
        return order[: self.n_states_]

    def _set_convergence(self, converged: bool, n_iter: int) -> None:
        self.converged_, self.n_iter_ = converged, n_iter
        if not converged:
            text = f"Not converged: the path was still changing after {count(n_iter, 'iteration')}."
            self.notes_.append(Note("not-converged", "warning", text))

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


def days_needed(n_states: int, n_assets: int) -> int:
    """Return the fewest days from which that many states are estimated.

    >>> days_needed(2, 20), days_needed(3, 1)
    (20, 15)
    """
    return max(n_states, 2) * min(max(n_assets + 2, 5), 10)


def prepare(returns: Floats, n_states: int, names: Names, *, features: bool = False) -> Prepared:
    """Refuse unusable input, drop stale days and redundant columns, and shrink outliers.

    With `features`, columns that wander like prices are accepted.
    """
    n_rows = len(returns)
    _require_days(n_rows, n_rows, returns.shape[1], n_states)
    kept = screen(returns, names, features=features)
    _require_enough(kept, n_rows, n_states)
    variance, suspect = _day_variances(kept.returns, kept.columns)
    if suspect:
        shrunk = _shrink_outliers(kept.returns, kept.days, kept.assets, names, kept.notes)
        kept = replace(kept, returns=shrunk, columns=ColumnStats.of(shrunk))
        kept = leave_out(kept, names, features=features)
        _require_enough(kept, n_rows, n_states)
        variance = _day_variances(kept.returns, kept.columns)[0]
    mean, scale = kept.columns.mean, kept.columns.scale
    return Prepared(kept.returns, kept.days, kept.assets, n_rows, mean, scale, variance, kept.notes)


def _require_enough(kept: Screened, n_rows: int, n_states: int) -> None:
    _require_days(kept.days.size, n_rows, max(kept.assets.size, 1), n_states)
    if not kept.assets.size:
        raise InputError("no column varies from day to day, so there are no states to find.")


def _require_days(n_days: int, n_rows: int, n_assets: int, n_states: int) -> None:
    needed = days_needed(n_states, n_assets)
    if n_days < needed:
        goal = f"{n_states} states" if n_states > 1 else "states"
        stale = f" once {count(n_rows - n_days, 'stale day')} are left out" * (n_rows > n_days)
        got = "1 sample" if n_days == 1 else n_days  # the words that scikit-learn's checks ask for
        advice = "Give a longer history" + (" or ask for fewer states" if n_states > 2 else "")
        raise InputError(
            f"finding {goal} in {count(n_assets, 'asset')} needs at least {needed} days, "
            f"but got {got}{stale}. {advice}; time runs down the rows."
        )


def _n_lone(n_days: int) -> int:
    """Return how many extreme days count as outliers: at least two, as a bad price spoils two."""
    return 1 if n_days < 40 else max(2, n_days // 100)


def _largest_ordinary(sizes: Floats) -> Floats:
    rank = len(sizes) - 1 - _n_lone(len(sizes))
    return np.partition(sizes, rank, axis=0)[rank]


def _day_variances(returns: Floats, columns: ColumnStats) -> tuple[Floats, bool]:
    """Return each day's variance, and whether there may be outliers.

    This cheap test spares most fits the medians of `_shrink_outliers`.
    """
    peak = np.maximum(columns.high - columns.mean, columns.mean - columns.low)
    (plain, sizes), near_peak = day_sums(
        returns, columns.mean, columns.scale**-2, (peak / _WILD) ** 2
    )
    wild_value = near_peak.min() <= _n_lone(len(returns))
    wild_day = sizes.max() > _WILD**2 * _largest_ordinary(sizes)
    return plain / returns.shape[1], bool(wild_value or wild_day)


def _shrink_outliers(
    returns: Floats, days: Indices, assets: Indices, names: Names, notes: list[Note]
) -> Floats:
    """Shrink wild values, then wild days, to the largest ordinary size."""
    centre = np.median(returns, axis=0)
    deviations = returns - centre
    ordinary = _largest_ordinary(np.abs(deviations))
    # A column that moves only a few times has no ordinary size to compare with.
    ordinary = np.where(ordinary > 0, ordinary, np.abs(deviations).max(axis=0))
    sizes = np.abs(deviations) / ordinary

    # A day on which most assets jump is a market event, so its limit rises with the median move.
    allowed = np.ones(len(returns))
    rows = np.flatnonzero(sizes.max(axis=1) > _WILD)
    allowed[rows] = np.maximum(1, np.median(sizes[rows], axis=1))
    rows, columns = np.nonzero(sizes > _WILD * allowed[:, None])
    excess = sizes[rows, columns] / allowed[rows]
    tamed = returns.copy()
    tamed[rows, columns] = centre[columns] + deviations[rows, columns] / excess
    sizes[rows, columns] = allowed[rows]

    day_sizes = np.linalg.norm(sizes, axis=1)
    day_excess = day_sizes / (_largest_ordinary(day_sizes) or np.inf)
    wild = np.flatnonzero(day_excess > _WILD)
    tamed[wild] = centre + (tamed[wild] - centre) / day_excess[wild, None]

    if wild.size:
        worst = some([names.row(days[t]) for t in wild[np.argsort(-day_excess[wild])]])
        text = f"Shrank {count(wild.size, 'wild day')} to an ordinary size: {worst}."
        notes.append(Note("wild-days", "info", text))
    ticks = [
        f"{names.column(assets[columns[tick]])} at {names.row(days[rows[tick]])}"
        for tick in np.argsort(-excess)
        if rows[tick] not in wild
    ]
    if ticks:
        text = f"Shrank {count(len(ticks), 'wild return')} to an ordinary size: {some(ticks)}."
        notes.append(Note("wild-returns", "info", text))
    return tamed


@kernel(reorder=True)
def day_sums(returns: Floats, mean: Floats, weight: Floats, level: Floats) -> tuple[Floats, Floats]:
    """Return each day's sum of squared deviations, plain and weighted, as two rows.

    Also count, for each asset, the days whose squared deviation reaches `level`.
    """
    n_days, n_assets = returns.shape
    sums = np.zeros((2, n_days))
    counts = np.zeros(n_assets)
    for t in range(n_days):
        plain = weighted = 0.0
        for i in range(n_assets):
            deviation = returns[t, i] - mean[i]
            square = deviation * deviation
            plain += square
            weighted += square * weight[i]
            counts[i] += 1.0 if square >= level[i] else 0.0
        sums[0, t] = plain
        sums[1, t] = weighted
    return sums, counts
