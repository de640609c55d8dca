"""The statistical jump model: k-means with a price on every switch."""

from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.optimize import brentq
from scipy.special import chdtri

from msbench._arrays import Floats, Labels
from msbench._numerics.chains import path_cost
from msbench._numerics.kmeans import descend, random_centres, recentre
from msbench._parallel import one_blas_thread
from msbench._parameters import Auto, Count, NonNegative, Seed
from msbench.errors import InputError
from msbench.notes import Note
from msbench.states._base import StateEstimator
from msbench.states.features import View, choose_features, moving_average

FeatureBound = Annotated[float, Field(ge=1, allow_inf_nan=False)]

_USUAL_SPELL = 20  # days
_MOST_ROUNDS = 30
_ROUNDS_WITH_RESTARTS = 3


@dataclass(frozen=True)
class _Segmentation:
    weights: Floats
    penalty: float
    path: Labels
    objective: float
    n_iter: int
    converged: bool


class JumpModel(StateEstimator):
    """The jump model (Bemporad et al. 2018), plain or sparse (Nystrup, Kolm and Lindström 2021).

    It minimises half the weighted squared distance of each day's standardised features from its
    state's centre, plus `switch_penalty` for every switch.

    Parameters
    ----------
    n_states : int
        The most states to use. A high penalty may leave some empty.
    switch_penalty : float or "auto"
        The price of a switch. "auto" is the fitted noise variance times the log odds against a
        switch, which makes the cheapest path the most probable one.
    features : {"auto", "columns", "volatility", "correlation"}
        "columns" takes the input as the features, while "volatility" and "correlation" derive them
        from returns. "auto" picks the view in which states persist.
    sparse : bool
        Whether to weight the features by how well they separate the states.
    max_features : float or "auto"
        With `sparse`, the square of the bound on the sum of the weights, which is about the number
        of features kept. "auto" keeps those that separate states better than chance.
    n_init : int
        The number of starts.
    max_iter : int
        The most iterations of one start.
    steady : bool
        Whether to take the clustering of volatility out first, to see states of means or
        correlation.
    random_state : int or Generator, optional
        Seeds the starting points.

    Attributes
    ----------
    labels_ : ndarray of shape (days,)
        Each day's state, from 0, the calmest. A stale day has -1.
    n_states_ : int
        The number of states found.
    features_ : str
        The view that was used.
    centres_ : ndarray of shape (states, features)
        Each state's mean of the standardised features.
    weights_ : ndarray of shape (features,)
        All ones, or with `sparse` a vector of unit length.
    switch_penalty_ : float
        The penalty that was used.
    objective_ : float
        The least objective found with it.
    n_iter_ : int
        The iterations of the best start.
    converged_ : bool
        False if the fit stopped at its iteration limit.
    assets_ : ndarray of shape (used assets,)
        The positions of the columns that were used.
    notes_ : list of Note
        What was left out or changed, and anything to doubt.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(size=(300, 5))
    >>> returns[100:200] *= 3
    >>> model = JumpModel(n_states=2, random_state=0).fit(returns)
    >>> model.features_, model.labels_[[50, 150, 250]].tolist()
    ('volatility', [0, 1, 0])
    """

    def __init__(
        self,
        n_states: Count = 2,
        *,
        switch_penalty: NonNegative | Auto = "auto",
        features: View | Auto = "auto",
        sparse: bool = False,
        max_features: FeatureBound | Auto = "auto",
        n_init: Count = 10,
        max_iter: Count = 100,
        steady: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.switch_penalty = switch_penalty
        self.features = features
        self.sparse = sparse
        self.max_features = max_features
        self.n_init = n_init
        self.max_iter = max_iter
        self.steady = steady
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the states of `X`, days by assets or features."""
        prepared = self._prepare(X, self.n_states, features=self.features == "columns")
        if self.max_features != "auto" and not self.sparse:
            raise InputError("max_features bounds the sparse form only; set sparse=True.")
        values = prepared.standardised()
        self.features_: View = "columns"
        if self.features != "columns":
            chosen = choose_features(values, self.n_states, self.features)
            self.features_, values = chosen.view, np.ascontiguousarray(chosen.values)
            self.notes_ += chosen.notes
        rng = np.random.default_rng(self.random_state)
        if self.switch_penalty != "auto":
            best = self._search(values, self.switch_penalty, rng)
        else:
            unit = values.shape[1] ** -0.5 if self.sparse else 1.0
            # States that last a day or two are lost if the search starts from a usual penalty.
            firsts = [unit * np.log(_USUAL_SPELL)] + [0.0] * (self.features_ == "columns")
            fits = [self._search(values, penalty, rng) for penalty in firsts]
            best = max(fits, key=lambda fit: _nats_saved(values, fit.path))

        order = self._set_labels(prepared, best.path, self.n_states)
        self.centres_ = _state_means(values, best.path, self.n_states)[order]
        self.weights_, self.switch_penalty_ = best.weights, float(best.penalty)
        self.objective_ = best.objective
        self._set_convergence(best.converged, best.n_iter)
        if self.n_states_ < self.n_states:
            text = f"Used {self.n_states_} of {self.n_states} states: switching costs too much."
            self.notes_.append(Note("fewer-states", "info", text))
        return self

    def _search(self, values: Floats, penalty: float, rng: np.random.Generator) -> _Segmentation:
        """Fit, then update the weights and penalty from the path, until a path repeats."""
        weights = np.full(values.shape[1], values.shape[1] ** -0.5 if self.sparse else 1.0)
        averages = moving_average(values, half_life=3)
        paths: list[Labels] = []
        for round_ in range(_MOST_ROUNDS):
            weighted = _weighted(values, weights)
            starts = [_state_means(weighted, path, self.n_states) for path in paths[-1:]]
            if round_ < _ROUNDS_WITH_RESTARTS:
                # Centres drawn from moving averages find faint lasting states, and those from
                # single days find brief ones.
                pools = islice(cycle([_weighted(averages, weights), weighted]), self.n_init)
                starts += [random_centres(pool, self.n_states, rng) for pool in pools]
            descents = [descend(weighted, start, float(penalty), self.max_iter) for start in starts]
            best = _Segmentation(
                weights, penalty, *min(descents, key=lambda descent: descent.objective)
            )
            nothing_to_update = not self.sparse and self.switch_penalty != "auto"
            repeated = any(np.array_equal(best.path, path) for path in paths)
            if nothing_to_update or repeated or not np.ptp(best.path):
                return best
            paths.append(best.path)
            if self.sparse:
                weights = _sparse_weights(values, best.path, self.max_features)
            if self.switch_penalty == "auto":
                penalty = _likeliest_penalty(_weighted(values, weights), best.path)
        return replace(best, converged=False)


def _weighted(values: Floats, weights: Floats) -> Floats:
    if (weights == 1).all():
        return values
    return values.compress(weights > 0, axis=1) * np.sqrt(weights[weights > 0])


def _state_means(values: Floats, path: Labels, n_states: int) -> Floats:
    means = np.zeros((n_states, values.shape[1]))
    recentre(values, path, means)
    return means


def _between_centres(values: Floats, path: Labels) -> tuple[Floats, Floats]:
    """Project the days, and their distances from their centres, on the span of the centres."""
    path = np.unique(path, return_inverse=True)[1]
    means = _state_means(values, path, path.max() + 1)
    axes = np.linalg.svd(means[1:] - means[0], full_matrices=False)[2]
    days = values @ axes.T
    return days, days - (means @ axes.T)[path]


def _nats_saved(values: Floats, path: Labels) -> float:
    """Return the log likelihood that the states add, less the path's description length."""
    if not np.ptp(path):
        return 0.0
    total, within = (
        np.linalg.slogdet(part.T @ part + 1e-6 * np.eye(part.shape[1]))[1]
        for part in _between_centres(values, path)
    )
    return float(len(path) * (total - within) / 2 - path_cost(path))


def _likeliest_penalty(values: Floats, path: Labels) -> float:
    """Return the noise variance between the centres times the log odds against a switch."""
    noise = _between_centres(values, path)[1]
    counted = int(np.count_nonzero(np.diff(path)))
    # The best path omits faint spells, so it undercounts switches, which would raise the penalty at
    # every round. A low count is therefore averaged with the usual one.
    n_switches = max(counted, (counted + len(path) / _USUAL_SPELL) / 2)
    odds = (np.unique(path).size - 1) * (len(path) - n_switches) / n_switches
    return float(np.mean(noise**2) * max(np.log(odds), 0))


def _sparse_weights(values: Floats, path: Labels, max_features: float | Auto) -> Floats:
    """Soft-threshold each feature's between-state sum of squares, and scale to unit length."""
    counts = np.bincount(path)
    between = counts @ _state_means(values, path, counts.size) ** 2

    def weights_above(threshold: float) -> Floats:
        excess = np.maximum(between - threshold, 0)
        return excess / np.linalg.norm(excess)

    highest = between.max() * (1 - 1e-9)
    if max_features == "auto":
        # What one feature among these would reach if none differed between states.
        by_chance = chdtri(np.count_nonzero(counts) - 1, 1 / between.size)
        return weights_above(min(by_chance, highest))
    bound = np.sqrt(max_features)
    if weights_above(0).sum() <= bound:
        return weights_above(0)
    if weights_above(highest).sum() >= bound:
        return weights_above(highest)
    return weights_above(brentq(lambda level: weights_above(level).sum() - bound, 0, highest))
