"""State probabilities that use only the past, for any fitted method."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from msbench._arrays import Floats, Integers
from msbench._numerics.chains import estimated_transition, forward, smooth
from msbench._numerics.screen import Names, require_finite
from msbench._numerics.shapes import read_arrays, require
from msbench._numerics.student_t import day_weights, misfit, squared_distances
from msbench.errors import InputError
from msbench.states._running import CHAIN, Position, read_position

_DEGREES_OF_FREEDOM = 5.0
_FACTORS = 5
# Each state's noise is shrunk towards the whole sample's, which has the weight of this many days.
_PRIOR_DAYS = 3
_CROSS_SECTION_WEIGHTS = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_FOLDS = 3
_DAYS_PER_BLOCK = 5

_SHAPES = CHAIN | {"scales": (float, "assets"), "cross_section_weight": (float, "")}
_PART_SHAPES = {
    "means": (float, "states columns"),
    "directions": (float, "states factors columns"),
    "variances": (float, "states factors"),
    "noise": (float, "states"),
}


class _FactorStudents(NamedTuple):
    """A Student-t for each state, whose scale matrix is a few factors plus spherical noise."""

    means: Floats  # states, columns
    directions: Floats  # states, factors, columns; orthonormal, or zero where unused
    variances: Floats  # states, factors; along each direction
    noise: Floats  # states; along every other direction

    @classmethod
    def estimate(cls, values: Floats, labels: Integers, n_states: int) -> Self:
        columns = values.shape[1]
        factors = min(_FACTORS, columns // 4)
        centre, spread = values.mean(axis=0), max(values.var(axis=0).mean(), 1e-12)
        fitted = cls(
            np.tile(centre, (n_states, 1)),
            np.zeros((n_states, factors, columns)),
            np.full((n_states, factors), spread),
            np.full(n_states, spread),
        )
        for state in np.unique(labels):
            own = values[labels == state] - centre
            days, shift = len(own), own.mean(axis=0)
            mean_noise = spread * columns / days
            shift *= 1 - mean_noise / max(shift @ shift, mean_noise)  # James-Stein
            fitted.means[state] += shift
            own -= shift
            # One Student-t reweighting, so that a few wild days do not set the scale.
            typical = max(np.median(np.square(own).mean(axis=1)), 1e-3 * spread)
            distances = np.square(own).sum(axis=1, keepdims=True) / typical
            own *= np.sqrt(day_weights(distances, columns, _DEGREES_OF_FREEDOM))

            used = min(factors, days // 10)
            along = np.zeros(used)
            if used:
                _, singular, fitted.directions[state, :used] = randomized_svd(
                    own, used, n_iter=2, random_state=0
                )
                along = singular**2
            rest = (np.square(own).sum() - along.sum()) / (columns - used)
            fitted.noise[state] = (rest + _PRIOR_DAYS * spread) / (days + _PRIOR_DAYS)
            fitted.variances[state] = fitted.noise[state]
            fitted.variances[state, :used] = np.maximum(along / days, fitted.noise[state])
        return fitted

    def log_density(self, values: Floats) -> Floats:
        """Return days by states, up to a constant."""
        columns = values.shape[1]
        noise = self.noise[:, None]
        diagonal, gains = np.repeat(1 / noise, columns, axis=1), 1 / self.variances - 1 / noise
        distances = squared_distances(values, self.means, diagonal, self.directions, gains)
        log_dets = columns * np.log(self.noise) + np.log(self.variances / noise).sum(axis=1)
        return -(log_dets + misfit(distances, columns, _DEGREES_OF_FREEDOM)) / 2


class LabelFilter(BaseEstimator):
    """A hidden Markov model whose parameters are read off another method's labels.

    Each day has two parts: the market's move, and the cross-section that is left. With hundreds
    of assets the second part is overconfident, so its weight is the one that best recovers the
    labels of held-out days.

    Attributes
    ----------
    n_states_ : int
        One more than the highest label.
    transition_ : ndarray of shape (states, states)
        The probability of going from the row's state to the column's in one day.
    cross_section_weight_ : float
        The weight of the cross-section's log density, from 0 to 1.

    Examples
    --------
    >>> labels = np.repeat([0, 1, 0, 1], 50)
    >>> returns = np.random.default_rng(0).normal(size=(200, 8)) * (1 + 3 * labels[:, None])
    >>> LabelFilter().fit(returns, labels).filter_proba(returns)[-1].round(1).tolist()
    [0.0, 1.0]
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn each state's density and the transitions from labelled days.

        Parameters
        ----------
        X : array or DataFrame of shape (days, assets)
            Complete returns, oldest first.
        y : array of shape (days,)
            Each day's state, from 0. A label of -1 leaves the day out.
        """
        returns, labels = _as_returns(X), np.asarray(y)
        if labels.shape != returns.shape[:1] or labels.dtype.kind not in "iu":
            raise InputError(f"the labels must be {len(returns)} integers, one for each day.")
        if (labels >= 0).sum() < 2:
            raise InputError("at least two days must have a label of 0 or more.")
        returns, labels = returns[labels >= 0], labels[labels >= 0].astype(np.int64)
        n_states = int(labels.max()) + 1

        deviations = returns.std(axis=0)
        # An infinite scale turns a constant column into zeros.
        self.scales_ = np.where(deviations > 0, deviations, np.inf)
        self.transition_, self.start_ = estimated_transition(labels, n_states)
        self._position = Position(self.start_)

        parts = self._split(returns)
        self.market_, self.cross_section_ = (
            _FactorStudents.estimate(part, labels, n_states) for part in parts
        )
        self.cross_section_weight_ = self._best_weight(parts, labels)
        return self

    @property
    def n_states_(self) -> int:
        return len(self.start_)

    def filter_proba(self, X: ArrayLike) -> Floats:
        """Return (days, states) probabilities, each from the rows of `X` up to it."""
        return forward(self._density(X), self.transition_, self._position.expected)[0]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return state probabilities of shape (days, states) in hindsight, given all of `X`."""
        return smooth(self._density(X), self.transition_, self._position.expected)

    def after(self, X: ArrayLike) -> Self:
        """Return a copy that has read `X`, and takes the rows given to it as the next ones."""
        later, filtered = copy(self), self.filter_proba(X)
        varying = self._varying(_as_returns(X))
        later._position = self._position.after(varying, filtered, self.transition_)
        return later

    def restarted(self) -> Self:
        """Return a copy that has read nothing."""
        fresh = copy(self)
        fresh._position = Position(self.start_)
        return fresh

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fitted filter as plain arrays, for `from_arrays`."""
        return {
            "scales": self.scales_,
            "start": self.start_,
            "transition": self.transition_,
            "cross_section_weight": np.array(self.cross_section_weight_),
            **{f"market_{name}": part for name, part in self.market_._asdict().items()},
            **{f"cross_{name}": part for name, part in self.cross_section_._asdict().items()},
            **{name: np.array(part) for name, part in self._position._asdict().items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Rebuild a fitted filter from the `arrays` that `to_arrays` returned."""
        # Format 1 has no position, and begins at `start`.
        saved = {"expected": arrays.get("start", ()), "still": 0, **arrays}
        sizes: dict[str, int] = {}
        model, own = cls(), read_arrays(saved, _SHAPES, sizes, may_be_infinite=["scales"])
        require((own["scales"] > 0).all(), "scales", "is not positive")
        model.start_, model.transition_ = own["start"], own["transition"]
        model.cross_section_weight_ = float(own["cross_section_weight"])
        model.market_, model.cross_section_ = (
            _FactorStudents(**read_arrays(saved, _PART_SHAPES, sizes | {"columns": n}, prefix))
            for prefix, n in (("market_", 1), ("cross_", sizes["assets"]))
        )
        model.scales_, model._position = own["scales"], read_position(own)
        return model

    def _density(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        returns = _as_returns(X)
        if returns.shape[1] != len(self.scales_):
            raise InputError(
                f"the filter was fitted on {len(self.scales_)} assets, not {returns.shape[1]}."
            )
        market, cross_section = self._split(returns)
        log_density = self.market_.log_density(market)
        log_density += self.cross_section_weight_ * self.cross_section_.log_density(cross_section)
        log_density[self._position.stale(self._varying(returns))] = 0.0  # no evidence
        return softmax(log_density, axis=1)

    def _varying(self, returns: Floats) -> Floats:
        return returns.compress(np.isfinite(self.scales_), axis=1)

    def _split(self, returns: Floats) -> tuple[Floats, Floats]:
        standard = returns / self.scales_
        market = standard.mean(axis=1, keepdims=True)
        return market, standard - market

    def _best_weight(self, parts: tuple[Floats, Floats], labels: Integers) -> float:
        days = np.arange(len(labels))
        if self.n_states_ == 1 or len(self.scales_) == 1 or len(days) < _FOLDS * _DAYS_PER_BLOCK:
            return 0.0
        folds = days // _DAYS_PER_BLOCK % _FOLDS
        market, cross_section = held_out = np.empty((2, len(days), self.n_states_))
        for fold in range(_FOLDS):
            test = folds == fold
            for log_density, part in zip(held_out, parts, strict=True):
                densities = _FactorStudents.estimate(part[~test], labels[~test], self.n_states_)
                log_density[test] = densities.log_density(part[test])

        def recovery(weight: float) -> float:
            density = softmax(market + weight * cross_section, axis=1)
            filtered = forward(density, self.transition_, self.start_)[0]
            return np.log(filtered[days, labels] + 1e-3).mean()

        return max(_CROSS_SECTION_WEIGHTS, key=recovery)


def _as_returns(X: ArrayLike) -> Floats:
    returns = np.asarray(X, dtype=np.float64)
    if returns.ndim not in (1, 2) or not returns.size:
        raise InputError(f"returns must be days by assets, not of shape {returns.shape}.")
    returns = np.ascontiguousarray(returns.reshape(len(returns), -1))
    require_finite(returns, Names())
    return returns


# Given complete log returns, returns a fitted estimator: anything with `labels_`.
FindStates = Callable[[pd.DataFrame], Any]


class StateFilter(Protocol):
    transition_: Floats

    def filter_proba(self, X: ArrayLike) -> Floats: ...
    def predict_proba(self, X: ArrayLike) -> Floats: ...
    def after(self, X: ArrayLike) -> Self: ...
    def restarted(self) -> Self: ...
    def to_arrays(self) -> dict[str, NDArray[Any]]: ...


def filter_of(estimator: Any, returns: pd.DataFrame, needs: str = "after") -> StateFilter:
    """Return the estimator if it has the method that the caller `needs`, or its labels' filter."""
    return estimator if hasattr(estimator, needs) else LabelFilter().fit(returns, estimator.labels_)
