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
# With the user's weights, this takes the place of `equal_weight` as a baseline.
BOOK = "book"


class StatePortfolios:
    """A portfolio for each strategy and state, from past simple returns and their labels.

    `market` holds the weights of the `book`, or else equal ones. `market_variances` holds its mean
    square in each state, and `market_variance` that over all days. `n_seen` counts the states that
    have days.
    """

    def __init__(
        self,
        returns: Floats,
        labels: Integers,
        n_states: int,
        target: float | None,
        book: Floats | None = None,
    ) -> None:
        self._returns, self._labels, self._target = returns, labels, target
        self._pooled = shrunk_moments(returns)
        equal = np.full(returns.shape[1], 1 / returns.shape[1])
        self.market = equal if book is None else book
        optimal = self._optimise(self._pooled)
        self._without_states = optimal | {"market_or_cash": self.market}
        self._baselines = {BASELINES[name]: weights for name, weights in optimal.items()}
        self._baselines |= {"equal_weight": equal} | ({} if book is None else {BOOK: book})

        squares, known = np.square(returns @ self.market), labels >= 0
        self.market_variance = max(float(squares.mean()), 1e-16)
        days = np.bincount(labels[known], minlength=n_states)
        self.n_seen = np.count_nonzero(days)
        # A prior of one day at the overall variance keeps a rare state's variance away from zero.
        totals = np.bincount(labels[known], squares[known], n_states) + self.market_variance
        self.market_variances = totals / (days + 1)

    def with_states(self, states: Indices) -> dict[str, Floats]:
        """Return each strategy's weights, days by assets, for days in these states."""
        seen, position = np.unique(states, return_inverse=True)
        portfolios = [self._in_state(state) for state in seen]
        return {name: np.array([each[name] for each in portfolios])[position] for name in BASELINES}

    def without_states(self, days: int) -> dict[str, Floats]:
        """Return the weights of the baselines, which use one portfolio for all days."""
        return {name: np.tile(weights, (days, 1)) for name, weights in self._baselines.items()}

    def volatility_target(self, variances: Floats) -> Floats:
        """Hold as much of the market as gives its past volatility, without borrowing."""
        exposure = np.sqrt(self.market_variance / np.maximum(variances, self.market_variance))
        return np.outer(exposure, self.market)

    def _in_state(self, state: int) -> dict[str, Floats]:
        days = self._labels == state
        if days.all() or not days.any():
            return self._without_states
        turbulent = self.market_variances[state] > self.market_variance
        market = np.zeros_like(self.market) if turbulent else self.market
        moments = state_moments(self._returns[days], self._pooled)
        return self._optimise(moments) | {"market_or_cash": market}

    def _optimise(self, moments: MeanAndCovariance) -> dict[str, Floats]:
        target = moments.mean.mean() if self._target is None else self._target
        return {
            "mean_variance": mean_variance(*moments, target),
            "minimum_variance": minimum_variance(moments.covariance),
            "long_only": long_only(*moments, target),
        }
