"""The law behind every simulated market: a Markov chain over factor models."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Integers
from msbench.errors import InputError

# Tables in papers are rounded, so their rows miss one by a little.
_ROUNDING = 0.005
_log_sum = np.logaddexp.reduce
_log = np.errstate(divide="ignore")(np.log)  # A probability may be zero.


@dataclass(frozen=True)
class MarkovChain:
    """A Markov chain over K states.

    Parameters
    ----------
    transition : ndarray of shape (K, K)
        `transition[i, j]` is the probability of state j after state i.
    start : ndarray of shape (K,)
        The probability of each state on the first day.
    """

    transition: Floats
    start: Floats

    @classmethod
    def from_state_zero(cls, transition: ArrayLike) -> "MarkovChain":
        matrix = _stochastic(transition)
        return cls(matrix, np.eye(len(matrix))[0])

    @classmethod
    def stationary(cls, transition: ArrayLike) -> "MarkovChain":
        """Return the chain with this `transition` that starts from its long-run distribution.

        Examples
        --------
        >>> MarkovChain.stationary([[0.9, 0.1], [0.3, 0.7]]).start.round(2).tolist()
        [0.75, 0.25]
        """
        matrix = _stochastic(transition)
        n_states = len(matrix)
        balance = np.vstack([matrix.T - np.eye(n_states), np.ones(n_states)])
        start = np.linalg.lstsq(balance, np.eye(n_states + 1)[-1])[0].clip(0)
        return cls(matrix, start / start.sum())

    @classmethod
    def sticky(cls, n_states: int, stay: float) -> "MarkovChain":
        """Return a chain of `n_states` that stays with probability `stay`, or moves uniformly."""
        matrix = np.full((n_states, n_states), (1 - stay) / max(n_states - 1, 1))
        np.fill_diagonal(matrix, stay if n_states > 1 else 1)
        return cls(matrix, np.full(n_states, 1 / n_states))

    @property
    def n_states(self) -> int:
        return len(self.start)

    def draw(self, days: int, rng: np.random.Generator) -> Integers:
        """Return a path of states."""
        cumulative = np.vstack([self.transition, self.start]).cumsum(axis=1)
        thresholds = (cumulative / cumulative[:, -1:]).tolist()
        state, path = self.n_states, []
        for uniform in rng.random(days).tolist():
            state = bisect_right(thresholds[state], uniform)
            path.append(state)
        return np.array(path, dtype=np.int64)

    def filtered(self, log_density: Floats) -> Floats:
        """Return each day's state probabilities given the log densities up to that day."""
        return _normalised(self._past(log_density))

    def posterior(self, log_density: Floats) -> Floats:
        """Return each day's state probabilities given all days' log densities (days by states)."""
        log_transition, future = _log(self.transition), np.zeros_like(log_density)
        for day in range(len(future) - 1, 0, -1):
            future[day - 1] = _log_sum(log_transition + log_density[day] + future[day], axis=1)
        return _normalised(self._past(log_density) + future)

    def _past(self, log_density: Floats) -> Floats:
        log_transition, past = _log(self.transition), log_density.copy()
        past[0] += _log(self.start)
        for day in range(1, len(past)):
            past[day] += _log_sum(past[day - 1] + log_transition.T, axis=1)
        return past


def autoregression(shocks: Floats, persistence: float) -> Floats:
    """Turn shocks, in place, into an AR(1) along the first axis that keeps their variance."""
    for day in range(1, len(shocks)):
        shocks[day] = persistence * shocks[day - 1] + np.sqrt(1 - persistence**2) * shocks[day]
    return shocks


def t_scales(dof: float, days: int, rng: np.random.Generator) -> Floats:
    """Return a column that makes normal days Student-t, with the covariance that they had."""
    return np.sqrt((dof - 2) / rng.chisquare(dof, (days, 1)))


def _normalised(logs: Floats) -> Floats:
    return np.exp(logs - _log_sum(logs, axis=1, keepdims=True))


def _stochastic(transition: ArrayLike) -> Floats:
    try:
        matrix = np.array(transition, dtype=np.float64)
    except ValueError:
        raise InputError("transition should be square, but its rows differ in length.") from None
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InputError(f"transition should be square, but its shape is {matrix.shape}.")
    for state, row in enumerate(matrix):
        if not (row.min() >= 0 and abs(row.sum() - 1) <= _ROUNDING):
            raise InputError(
                f"the transition row of state {state}, {row.tolist()}, should hold the "
                "probabilities of the next day's states: none negative, and adding up to 1."
            )
    return matrix / matrix.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class TrueModel(ABC):
    """The true law of a simulated market. `returns` start at the market's first day."""

    chain: MarkovChain

    @abstractmethod
    def log_density(self, returns: Floats) -> Floats:
        """Return days-by-states log densities, up to a constant that all states share."""

    def decode(self, returns: Floats) -> Integers:
        """Return each day's most probable state: no rule gets more days right on average."""
        return self.chain.posterior(self.log_density(returns)).argmax(axis=1)

    def filter_proba(self, returns: Floats) -> Floats:
        """Return days-by-states probabilities, each from that day and those before it."""
        return self.chain.filtered(self.log_density(returns))


@dataclass(frozen=True)
class MarketModel(TrueModel):
    """In state k a day is `means[k] + shock * (loadings[k] @ factors + noise[k] * z)`.

    `factors` and `z` are standard normals. `shock` is one number a day, which makes the day a
    Student-t with `dof` degrees of freedom and the same covariance; it is 1 when `dof` is None.

    Parameters
    ----------
    chain : MarkovChain
        The chain of states.
    means, noise : ndarray of shape (states, assets)
        Each asset's mean, and the deviation of its own noise.
    loadings : ndarray of shape (states, assets, factors), optional
        The assets' loadings on the factors.
    dof : float, optional
        The degrees of freedom, above 2. By default the days are normal.
    """

    means: Floats  # states by assets
    noise: Floats  # states by assets
    loadings: Floats | None = None  # states by assets by factors
    dof: float | None = None

    def simulate(self, days: int, rng: np.random.Generator) -> "Simulation":
        """Draw `days` rows with the NumPy generator `rng`, and return them as a `Simulation`."""
        path = self.chain.draw(days, rng)
        returns = rng.standard_normal((days, self.means.shape[1]))
        returns *= self.noise[path]
        if self.loadings is not None:
            factors = rng.standard_normal((days, self.loadings.shape[2]))
            for state, loadings in enumerate(self.loadings):
                returns[path == state] += factors[path == state] @ loadings.T
        if self.dof is not None:
            returns *= t_scales(self.dof, days, rng)
        returns += self.means[path]
        return Simulation(returns, path, self)

    def covariance(self, state: int) -> Floats:
        """Return the covariance of a day in this `state`, shaped (assets, assets)."""
        common = 0 if self.loadings is None else self.loadings[state] @ self.loadings[state].T
        return np.diag(self.noise[state] ** 2) + common

    def log_density(self, returns: Floats) -> Floats:
        columns = []
        for state, (mean, noise) in enumerate(zip(self.means, self.noise, strict=True)):
            scaled = (returns - mean) / noise
            distance = np.einsum("ti,ti->t", scaled, scaled)
            log_det = 2 * np.log(noise).sum()
            if self.loadings is not None:
                relative = self.loadings[state] / noise[:, None]
                axes, spread, _ = np.linalg.svd(relative, full_matrices=False)
                distance -= (scaled @ axes) ** 2 @ (spread**2 / (1 + spread**2))
                log_det += np.log1p(spread**2).sum()
            if self.dof is not None:
                distance = (self.dof + len(mean)) * np.log1p(distance / (self.dof - 2))
            columns.append(-(distance + log_det) / 2)
        return np.column_stack(columns)


@dataclass(frozen=True)
class Simulation:
    """A simulated market and its truth.

    Attributes
    ----------
    returns : ndarray of shape (days, assets)
        The returns.
    path : ndarray of shape (days,)
        Each day's true state.
    model : MarketModel or similar
        The model that drew them.
    """

    returns: Floats
    path: Integers
    model: TrueModel

    def ceiling(self) -> Integers:
        """Return each day's most probable state under the true parameters, shaped (days,)."""
        return self.model.decode(self.returns)
