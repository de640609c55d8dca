"""Value at risk and expected shortfall, from how a forecaster's past errors were spread."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import beta, stdtrit

from msbench._arrays import Floats

VAR_TAIL, ES_TAIL = 0.01, 0.025
# A short record says little of its tails, so it leans on those of a Student-t with unit variance
# and these degrees of freedom, which count as this many independent errors.
_PRIOR_DOF, _PRIOR_ERRORS = 5, 100
# Far fewer errors show their mean and spread. From this many, the Student-t may be at most this
# many times as wide as they are, so that a fund which gains steadily is not given a loss.
_SPREAD_KNOWN, _WIDEST_PRIOR = 10, 1.5
# About this many windows overlap at a time. More would add almost no information.
_WINDOWS_OPEN = 4
_RUIN = -0.9999  # A loss of all the capital has no logarithm.
_FAR = 1e100


@dataclass(frozen=True)
class Errors:
    """Returns summed over windows of `horizon` rows, each over the deviation forecast for it.

    Beyond one row the returns are logarithms, so that losses compound.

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

    def follow(self, earned: Floats, variances: Floats, tail: float) -> tuple["Errors", Floats]:
        """Add simple returns; also return the value at risk before each, in forecast deviations.

        Rows with no return, or no forecast variance, are skipped.
        """
        live = (variances > 0) & ~np.isnan(earned)
        steps = earned[live] if self.horizon == 1 else log_growth(earned[live])
        later, sums, closed = self.after(steps, variances[live])
        rows = self.n_rows + np.append(0, live.cumsum())
        n_closed = np.maximum((rows - self.horizon) // self.step + 1, 0)
        running = self.running_value_at_risk(sums / np.sqrt(closed), tail)
        return later, running[n_closed[:-1] - n_closed[0]]

    def value_at_risk(self, tail: float = VAR_TAIL) -> float:
        """Return the loss, in forecast deviations, that a share `tail` of windows exceeds."""
        return float(self.running_value_at_risk(np.empty(0), tail)[0])

    def running_value_at_risk(self, later: Floats, tail: float = VAR_TAIL) -> Floats:
        """Return the value at risk before each of the `later` errors, and after the last.

        The next error falls below the k-th worst of n with chance k / (n + 1), so k is `tail` * n.
        """
        errors = np.append(self.closed, later)
        # pandas counts ranks from 0, so a sentinel below every error takes rank 0.
        ranked = pd.Series(np.append(-_FAR, errors)).expanding().quantile(tail).to_numpy()
        losses = -np.maximum(ranked, np.append(0.0, np.minimum.accumulate(errors)))
        return self._shrunk(losses, errors, _student_tails(tail)[0])[len(self.closed) :]

    def expected_shortfall(self, tail: float = ES_TAIL) -> float:
        """Return the mean loss in the worst share `tail` of windows, in forecast deviations."""
        worst = self.closed[: math.ceil(round(tail * len(self.closed), 9))]
        loss = -worst.sum() / max(len(worst), 1)
        return float(self._shrunk(loss, self.closed, _student_tails(tail)[1])[-1])

    def _shrunk(self, loss: Floats, errors: Floats, assumed: float) -> Floats:
        """Average the losses with the Student-t's, before each of the errors and after the last."""
        seen = np.arange(len(errors) + 1)
        mean, square = (np.append(0, errors**n).cumsum() / np.maximum(seen, 1) for n in (1, 2))
        widest = _WIDEST_PRIOR * assumed * np.sqrt(np.maximum(square - mean**2, 0)) - mean
        independent = seen * self.step / self.horizon
        prior = np.where(independent < _SPREAD_KNOWN, assumed, np.minimum(assumed, widest))
        return prior + (loss - prior) * independent / (independent + _PRIOR_ERRORS)


def log_growth(earned: Any) -> Any:
    return np.log1p(np.maximum(earned, _RUIN))


def as_loss(size: Any, horizon: int, held: Floats) -> Any:
    """Turn a tail of `Errors`, times the forecast deviation, into a fraction of capital.

    In one row, a book with no shorts can lose only what it holds. Assets are the last axis.

    >>> [round(float(as_loss(1.76, horizon, np.array([0.5, 0.4]))), 2) for horizon in (1, 21)]
    [0.9, 0.83]
    """
    if horizon > 1:
        return -np.expm1(-size)
    return np.minimum(size, np.where((held >= 0).all(axis=-1), held.sum(axis=-1), np.inf))


def _student_tails(tail: float) -> tuple[float, float]:
    """Return the value at risk and the expected shortfall of the Student-t.

    >>> round(_student_tails(0.01)[0], 6), round(_student_tails(0.025)[1], 6)
    (2.606464, 2.727802)
    """
    dof, loss = _PRIOR_DOF, -stdtrit(_PRIOR_DOF, tail)
    density = (1 + loss**2 / dof) ** (-(dof + 1) / 2) / (math.sqrt(dof) * beta(0.5, dof / 2))
    scale = math.sqrt((dof - 2) / dof)
    return float(scale * loss), float(scale * density * (dof + loss**2) / (dof - 1) / tail)
