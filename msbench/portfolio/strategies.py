"""What each strategy wants to hold, given the past and the state that is expected."""

import numpy as np

from msbench._arrays import Floats, Indices, Integers
from msbench.portfolio.weights import (
    MeanAndCovariance,
    long_only,
    mean_variance,
    minimum_variance,
    shrunk_moments,
    state_moments,
)

# Each strategy that uses states, with its baseline, which differs only by ignoring them.
BASELINES = {
    "mean_variance": "mean_variance_no_states",
    "minimum_variance": "minimum_variance_no_states",
    "long_only": "long_only_no_states",
    "market_or_cash": "equal_weight",
}


class StatePortfolios:
    """A portfolio for each strategy and state, from past simple returns and their labels.

    The market is the equal-weight portfolio. `market_variances` holds its mean square in each
    state, and `market_variance` that over all days. `n_seen` counts the states that have days.
    """

    def __init__(
        self, returns: Floats, labels: Integers, n_states: int, target: float | None
    ) -> None:
        self._returns, self._labels = returns[labels >= 0], labels[labels >= 0]
        self._target = target
        self.n_seen = len(np.unique(self._labels))
        self._pooled = shrunk_moments(self._returns)
        self._equal = np.full(returns.shape[1], 1 / returns.shape[1])
        self._without_states = self._optimise(self._pooled) | {"market_or_cash": self._equal}

        squares = np.square(self._returns.mean(axis=1))
        self.market_variance = max(float(squares.mean()), 1e-16)
        # One imagined ordinary day keeps the variance of a rare state away from zero.
        totals = np.bincount(self._labels, squares, n_states) + self.market_variance
        self.market_variances = totals / (np.bincount(self._labels, minlength=n_states) + 1)

    def with_states(self, states: Indices) -> dict[str, Floats]:
        """Return each strategy's weights, days by assets, for days in these states."""
        seen, position = np.unique(states, return_inverse=True)
        portfolios = [self._in_state(state) for state in seen]
        return {name: np.array([each[name] for each in portfolios])[position] for name in BASELINES}

    def without_states(self, days: int) -> dict[str, Floats]:
        """Return the weights of the baselines, which use one portfolio for all days."""
        return {
            BASELINES[name]: np.tile(self._without_states[name], (days, 1)) for name in BASELINES
        }

    def volatility_target(self, variances: Floats) -> Floats:
        """Hold as much of the market as gives its past volatility, without borrowing."""
        exposure = np.sqrt(self.market_variance / np.maximum(variances, self.market_variance))
        return np.outer(exposure, self._equal)

    def _in_state(self, state: int) -> dict[str, Floats]:
        days = self._labels == state
        if days.all() or not days.any():
            return self._without_states
        turbulent = self.market_variances[state] > self.market_variance
        market = np.zeros_like(self._equal) if turbulent else self._equal
        moments = state_moments(self._returns[days], self._pooled)
        return self._optimise(moments) | {"market_or_cash": market}

    def _optimise(self, moments: MeanAndCovariance) -> dict[str, Floats]:
        target = moments.mean.mean() if self._target is None else self._target
        return {
            "mean_variance": mean_variance(*moments, target),
            "minimum_variance": minimum_variance(moments.covariance),
            "long_only": long_only(*moments, target),
        }
