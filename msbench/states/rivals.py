"""k-means, Gaussian mixtures and Gaussian HMMs from other libraries, set up for returns.

The libraries are slow to import, so each is loaded by the first fit that needs it.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from msbench._arrays import Floats, Labels
from msbench._numerics.chains import count_moves
from msbench._numerics.linalg import principal_components
from msbench._parameters import Auto, Count, Seed
from msbench.errors import InputError
from msbench.states._base import StateEstimator
from msbench.states.features import Features, View, choose_features, moving_average, smoothed

_TRIAL_ITERATIONS = 8
_WINDOWS_OVERLAPPING = 8
_MOST_AXES = 64


class _Rival(StateEstimator):
    """Cleans the returns, chooses features, and orders the states that a library finds.

    Parameters
    ----------
    n_states : the number of states.
    features : "columns" looks for changes of mean, "volatility" and "correlation" for those;
        "auto" picks the view in which states persist, and `features_` says which.
    n_init : the number of starts.
    max_iter : the most iterations of one start.
    steady : take the clustering of volatility out first, to see states of means or correlation.
    """

    def __init__(
        self,
        n_states: Count = 2,
        *,
        features: View | Auto = "auto",
        n_init: Count = 10,
        max_iter: Count = 200,
        steady: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.features = features
        self.n_init = n_init
        self.max_iter = max_iter
        self.steady = steady
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets."""
        prepared = self._prepare(X, self.n_states)
        features = choose_features(prepared.standardised(), self.n_states, self.features)
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        with _quietly():
            path, n_iter, converged = self._find_path(features, seed)
        self.features_ = features.view
        self.notes_ += features.notes
        self._set_labels(prepared, path, self.n_states)
        self._set_convergence(converged, n_iter)
        return self

    def _find_path(self, features: Features, seed: int) -> tuple[Labels, int, bool]:
        """Return the path, the best start's iterations, and whether it converged."""
        raise NotImplementedError

    def _levels(self, features: Features) -> Floats:
        """Smooth features of volatility or correlation, of which a single day says little."""
        if features.view == "columns":
            return features.components[:, : max(self.n_states - 1, 1)]
        return smoothed(features.values)


class KMeansRival(_Rival):
    """scikit-learn's k-means."""

    def _find_path(self, features: Features, seed: int) -> tuple[Labels, int, bool]:
        from sklearn.cluster import KMeans

        model = KMeans(self.n_states, n_init=self.n_init, max_iter=self.max_iter, random_state=seed)
        path = model.fit_predict(self._levels(features))
        return path, model.n_iter_, model.n_iter_ < self.max_iter


class CorrelationKMeans(StateEstimator):
    """k-means on rolling correlation matrices (after Münnix et al. 2012).

    Windows overlap, and each day takes the state of the window that is centred nearest to it.

    Parameters
    ----------
    n_states : the number of states.
    window : the days of each correlation matrix.
    steady : take the clustering of volatility out first, where the paper scales by recent days.
    n_init, max_iter : the number of starts, and the most iterations of one.

    >>> returns = np.random.default_rng(0).normal(size=(600, 2))
    >>> returns[:, 1] += returns[:, 0] * np.repeat([1, -1, 1], 200)
    >>> labels = CorrelationKMeans(random_state=0).fit(returns).labels_
    >>> bool(labels[100] == labels[500] != labels[300])
    True
    """

    def __init__(
        self,
        n_states: Count = 2,
        *,
        window: Annotated[int, Field(ge=3)] = 42,
        steady: bool = True,
        n_init: Count = 10,
        max_iter: Count = 200,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.window = window
        self.steady = steady
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets."""
        from sklearn.cluster import KMeans

        prepared = self._prepare(X, self.n_states)
        n_days, n_assets = prepared.returns.shape
        if n_assets < 2:
            raise InputError("correlation matrices need at least 2 assets, but got n_features = 1.")
        window = min(self.window, n_days // 2)
        step = max(min(window // _WINDOWS_OVERLAPPING, n_days // (2 * self.n_states)), 1)
        matrices = rolling_correlations(prepared.standardised(), window, step)
        seed = int(np.random.default_rng(self.random_state).integers(2**31))
        model = KMeans(self.n_states, n_init=self.n_init, max_iter=self.max_iter, random_state=seed)
        with _quietly():
            states = model.fit_predict(matrices)
        nearest = np.rint((np.arange(n_days) - (window - 1) / 2) / step).astype(int)
        self._set_labels(prepared, states[nearest.clip(0, len(states) - 1)], self.n_states)
        self._set_convergence(model.n_iter_ < self.max_iter, model.n_iter_)
        return self


def rolling_correlations(standardised: Floats, window: int, step: int) -> Floats:
    """Return every `step`th window's correlations as a row that keeps Frobenius distances.

    Among many assets, each matrix is first projected on the leading axes of all days.
    """
    axes = np.eye(standardised.shape[1])
    if len(axes) > _MOST_AXES:
        axes = standardised.T @ principal_components(standardised, _MOST_AXES)
        axes /= np.linalg.norm(axes, axis=0)
    first, second = np.triu_indices(axes.shape[1])
    rows = []
    for start in range(0, len(standardised) - window + 1, step):
        days = standardised[start : start + window]
        days = days - days.mean(axis=0)
        scores = days / np.maximum(np.linalg.norm(days, axis=0), 1e-12) @ axes
        rows.append((scores.T @ scores)[first, second])
    return np.array(rows) * np.where(first == second, 1, np.sqrt(2))


class MixtureRival(_Rival):
    """scikit-learn's Gaussian mixture."""

    def _find_path(self, features: Features, seed: int) -> tuple[Labels, int, bool]:
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(
            self.n_states,
            covariance_type="tied",
            n_init=self.n_init,
            max_iter=self.max_iter,
            random_state=seed,
        )
        path = model.fit_predict(self._levels(features))
        return path, model.n_iter_, model.converged_


class HMMRival(_Rival):
    """hmmlearn's Gaussian HMM. A single series is modelled as it is, with a variance per state."""

    def _find_path(self, features: Features, seed: int) -> tuple[Labels, int, bool]:
        settings = self.n_states, self.n_init, self.max_iter, seed
        if features.components.shape[1] == 1:
            values = features.components
            model = fit_series_hmm(values, *settings)
        elif features.view == "columns":
            values = self._levels(features)
            model = _fit_hmm(values, [values, moving_average(values, 3)], "tied", *settings)
        else:
            # Without normal scores and smooth starts, one state would just take the heavy tail.
            values = ndtri((rankdata(features.values, axis=0) - 0.5) / len(features.values))
            model = _fit_hmm(values, [self._levels(features)], "tied", *settings)
        path = model.predict_proba(values).argmax(axis=1)
        return path, model.monitor_.iter, model.monitor_.iter < self.max_iter


def fit_series_hmm(
    series: Floats, n_states: int, n_init: int = 10, max_iter: int = 200, seed: int = 0
) -> Any:
    """Return hmmlearn's model, with a mean and a variance per state, of one standardised column."""
    guides = [moving_average(np.abs(series), half_life) for half_life in (10, 3)] + [series]
    return _fit_hmm(series, guides, "diag", n_states, n_init, max_iter, seed)


def _fit_hmm(
    values: Floats,
    guides: list[Floats],
    covariance_type: str,
    n_states: int,
    n_init: int,
    max_iter: int,
    seed: int,
) -> Any:
    """Start from k-means on each guide in turn, run each start briefly, and finish the best."""
    from sklearn.cluster import KMeans

    random_state = np.random.RandomState(seed)
    with _quietly():
        trials = []
        for guide in islice(cycle(guides), n_init):
            kmeans = KMeans(n_states, n_init=1, max_iter=10, random_state=random_state)
            model = _hmm_from_path(values, kmeans.fit_predict(guide), n_states, covariance_type)
            trials.append(model.fit(values))
        best = max(trials, key=lambda model: model.monitor_.history[-1])
        best.n_iter = best.monitor_.n_iter = max_iter
        return best.fit(values)


def _hmm_from_path(values: Floats, path: Labels, n_states: int, covariance_type: str) -> Any:
    try:
        from hmmlearn.hmm import GaussianHMM
    except ImportError:
        raise InputError("this needs hmmlearn; install it, or msbench's `rivals` extra.") from None

    # The faint priors keep a state that loses all its days from turning into NaN.
    model = GaussianHMM(
        n_states,
        covariance_type,
        startprob_prior=1.01,
        transmat_prior=1.01,
        means_weight=1e-3,
        n_iter=_TRIAL_ITERATIONS,
        init_params="",
    )
    member = np.eye(n_states)[path]
    sizes = member.sum(axis=0)[:, None]
    moves = count_moves(path, n_states) + 1
    model.startprob_ = np.full(n_states, 1 / n_states)
    model.transmat_ = moves / moves.sum(axis=1, keepdims=True)
    model.means_ = member.T @ values / np.maximum(sizes, 1)
    squares = (values - model.means_[path]) ** 2
    pooled = squares.mean(axis=0) + model.min_covar
    by_state = (member.T @ squares + pooled) / (sizes + 1)
    model.covars_ = np.diag(pooled) if covariance_type == "tied" else by_state
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the libraries' warnings about single starts; `converged_` reports on the best one."""
    logger = logging.getLogger("hmmlearn")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            yield
    finally:
        logger.setLevel(level)
