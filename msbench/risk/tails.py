"""Value at risk and expected shortfall, from how a forecaster's past errors were spread."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from msbench._arrays import Floats

VAR_TAIL, ES_TAIL = 0.01, 0.025
# A short record says little of its tails, so it leans on those of a Student-t with five degrees of
# freedom and unit variance, which count as this many independent errors.
_PRIOR_ERRORS, _PRIOR_VAR, _PRIOR_ES = 100, 2.606464, 2.727802
# About this many windows overlap at a time. More would add almost no information.
_WINDOWS_OPEN = 4
_FAR = 1e100


@dataclass(frozen=True)
class Errors:
    """Returns summed over windows of `horizon` rows, each over the deviation forecast for it.

    `closed` is sorted, so it does not show when an error came. The windows that are still open
    have their sum so far and their forecast variance.
    """

    horizon: Annotated[int, Field(ge=1, le=2520)]
    n_rows: int = 0
    closed: Floats = field(default_factory=partial(np.empty, 0))
    open_sums: Floats = field(default_factory=partial(np.empty, 0))
    open_variances: Floats = field(default_factory=partial(np.empty, 0))

    @property
    def step(self) -> int:
        """The rows from one window's start to the next."""
        return max(self.horizon // _WINDOWS_OPEN, 1)

    def after(self, returns: Floats, variances: Floats) -> tuple["Errors", Floats, Floats]:
        """Add rows, each with the variance that was forecast for the window that it starts.

        Also returns the sum and the forecast variance of each window that closed, in order.

        >>> errors, sums, _ = Errors(2).after(np.array([1.0, 2.0, -5.0]), np.full(3, 4.0))
        >>> sums.tolist(), errors.closed.tolist(), errors.open_sums.tolist()
        ([3.0, -3.0], [-1.5, 1.5], [-5.0])
        """
        first = -self.n_rows % self.step
        starts = np.arange(first - self.step * len(self.open_sums), len(returns), self.step)
        totals, stops = np.append(0.0, returns.cumsum()), starts + self.horizon
        sums = totals[np.minimum(stops, len(returns))] - totals[np.maximum(starts, 0)]
        sums[: len(self.open_sums)] += self.open_sums
        variances = np.append(self.open_variances, variances[first :: self.step])
        done = stops <= len(returns)
        closed = np.sort(np.append(self.closed, sums[done] / np.sqrt(variances[done])))
        later = Errors(
            self.horizon, self.n_rows + len(returns), closed, sums[~done], variances[~done]
        )
        return later, sums[done], variances[done]

    def value_at_risk(self) -> float:
        """Return the loss, in forecast deviations, that one window in a hundred exceeds."""
        return float(self.running_value_at_risk(np.empty(0))[0])

    def running_value_at_risk(self, later: Floats) -> Floats:
        """Return the value at risk before each of the `later` errors, and after the last.

        The next error falls below the k-th worst of n with chance k / (n + 1), so k is 1% of n.
        """
        errors = np.append(self.closed, later)
        # pandas counts ranks from 0, so a sentinel below every error takes rank 0.
        ranked = pd.Series(np.append(-_FAR, errors)).expanding().quantile(VAR_TAIL).to_numpy()
        losses = -np.maximum(ranked, np.append(0.0, np.minimum.accumulate(errors)))
        return self._shrunk(losses, np.arange(len(losses)), _PRIOR_VAR)[len(self.closed) :]

    def expected_shortfall(self) -> float:
        """Return the mean loss in the worst 2.5% of windows, in forecast deviations."""
        worst = self.closed[: math.ceil(ES_TAIL * len(self.closed))]
        return float(self._shrunk(-worst.sum() / max(len(worst), 1), len(self.closed), _PRIOR_ES))

    def _shrunk(self, loss: Floats, n_errors: Any, prior: float) -> Floats:
        independent = n_errors * self.step / self.horizon
        return prior + (loss - prior) * independent / (independent + _PRIOR_ERRORS)
