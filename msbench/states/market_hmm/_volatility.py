"""States that differ in volatility: the market factor's, with or without the other assets'."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from msbench._arrays import Floats
from msbench._numerics.chains import forward
from msbench.risk.factor_garch import fit_garch
from msbench.states.market_hmm._constants import FAST, MEAN_PRIOR_DAYS, SLOW
from msbench.states.market_hmm._em import (
    Distances,
    Fit,
    best_of_starts,
    cut_at_quantiles,
    one_student,
    run_em,
    smooth,
    split,
)
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._kernels import densities
from msbench.states.market_hmm._panel import Panel

_GRID = np.linspace(-2.5, 2.5, 11)  # deviations of a stochastic log variance
_NORMAL = np.exp(-(_GRID**2) / 2)


class _VolatilityParameters(NamedTuple):
    mean: Floats
    market: Floats
    rest: Floats


class Volatility:
    """States of the market's volatility. With `whole`, the rest of each day has its own, too."""

    def __init__(self, panel: Panel, max_iter: int, *, whole: bool) -> None:
        self.panel, self.max_iter, self.whole = panel, max_iter, whole
        self.name = "volatility" if whole else "market volatility"
        factors = panel.factors
        if whole:
            self.dims = panel.days.shape[1]
            self.portfolio = factors.axes[:, 0] / np.sqrt(factors.variances[0])
            self.others = slice(1, max(factors.rank, 1))
            explained = panel.scores[:, self.others] ** 2 @ (1 - 1 / factors.variances[self.others])
            self.rest = np.maximum(panel.norms - panel.scores[:, 0] ** 2 - explained, 0)
        else:
            self.dims = 1
            axes, values = panel.principal_axes
            self.portfolio = axes[:, 0] * factors.scale / np.sqrt(values[0])
        self.market = panel.days @ self.portfolio
        # Each day's mean square in the market's dimension, and in the rest's.
        self.squares, self.counts = self.market[:, None] ** 2, np.ones(1)
        if whole:
            self.squares = np.column_stack([self.squares, self.rest / (self.dims - 1)])
            self.counts = np.array([1.0, self.dims - 1])
        # Each day's rough log variance, whose quantiles give the starting paths.
        self.size = np.log(self.market**2 / np.mean(self.market**2) + 0.1)
        if whole:
            self.size += 2 * np.log(self.rest / self.rest.mean() + 0.01)
        self.one = run_em(self._step, Fit.start(np.ones((1, len(self.market)))), max_iter)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = (Fit.start(guess, self.one) for guess in self._guesses(n_states, fewer))
        return best_of_starts(self._step, starts, self.max_iter)

    def gain(self, fit: Fit) -> float:
        """Return the log-likelihood over that of one state, with the chain integrated out."""
        return fit.log_likelihood - self.one.log_likelihood

    @cached_property
    def garch_gain(self) -> float:
        """The same gain for a GJR model of the market, and another of the rest if that helps."""
        series = np.sqrt(self.squares)
        series[:, 0] = self.market
        variances = fit_garch(series).filter(series)[:-1] + 1e-100
        options = [variances]
        if self.whole:
            options.append(
                np.column_stack([variances[:, 0], np.full(len(series), variances[0, 1])])
            )
        return max(
            self.gain(one_student(self.squares / option @ self.counts, self.dims))
            - float(np.log(option).sum(axis=0) @ self.counts) / 2
            for option in options
        )

    def stochastic_gain(self, fit: Fit) -> float:
        """Return the gain of a log variance that diffuses along the line through these states.

        That is stochastic volatility, filtered on a grid. It reads the level of volatility off the
        whole cross-section, as the states do and a GJR model of the market cannot.
        """
        logs = np.log(np.column_stack(fit.parameters[1:]))[:, : len(self.counts)]
        centre = fit.shares @ logs
        spreads, axes = np.linalg.eigh((logs - centre).T * fit.shares @ (logs - centre))
        best = -np.inf
        for widening in (1.0, 1.25):
            grid = centre + np.outer(_GRID, widening * np.sqrt(abs(spreads[-1])) * axes[:, -1])
            squared = np.exp(-grid) * self.counts @ self.squares.T
            days = densities(squared, grid @ self.counts, self.dims, fit.dof)
            density = days.relative.T.copy()
            for transition in _diffusions():
                predictive = forward(density, transition, _NORMAL / _NORMAL.sum())[1]
                best = max(best, days.level + np.log(predictive).sum())
        return best - self.one.log_likelihood

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        fast, slow = smooth(self.size, FAST), smooth(self.size, SLOW)
        even = np.arange(1, n_states) / n_states
        yield cut_at_quantiles(fast, even)
        yield cut_at_quantiles(slow, even)
        if fewer is None:  # one state may be rare
            yield cut_at_quantiles(fast, 1 - (1 - even) ** 3)
            yield cut_at_quantiles(slow, even**3)
            return
        for state in np.unique(fewer.labels):
            yield split(fewer, state, fast > np.quantile(fast[fewer.labels == state], 0.7))

    def _step(self, fit: Fit) -> Distances:
        shrinkage = fit.sizes / (fit.sizes + MEAN_PRIOR_DAYS)
        mean = shrinkage * (fit.weights @ self.market) / fit.totals
        squared = np.square(self.market - mean[:, None])
        market = fit.variances(squared, 1)
        squared /= market[:, None]
        log_dets, rest = np.log(market), np.full_like(market, np.inf)
        if self.whole:
            rest = fit.variances(self.rest, self.dims - 1)
            squared += self.rest / rest[:, None]
            log_dets += (self.dims - 1) * np.log(rest)
        return Distances(squared, log_dets, self.dims, _VolatilityParameters(mean, market, rest))

    def emission(self, fit: Fit) -> Emission:
        mean, market, rest = fit.parameters
        factors = self.panel.factors
        axes, gains, log_dets = self.portfolio[None], 1 / market[:, None], np.log(market)
        if self.whole:
            axes = np.vstack([axes, factors.axes[:, self.others].T])
            cuts = np.r_[factors.variances[0], 1 - 1 / factors.variances[self.others]]
            gains = gains * (np.arange(len(axes)) == 0) - cuts / rest[:, None]
            log_dets += (self.dims - 1) * np.log(rest)
        means = np.outer(mean, self.portfolio / (self.portfolio @ self.portfolio))
        axes = np.broadcast_to(axes, (fit.n_states, *axes.shape))
        return self.panel.emission(
            fit,
            means=means,
            diagonal=1 / rest[:, None],
            axes=axes,
            gains=gains,
            log_dets=log_dets,
            dims=self.dims,
        )


@cache
def _diffusions() -> list[Floats]:
    """Return daily transitions on the grid for Ornstein-Uhlenbeck processes of four half-lives."""
    step, ratios = _GRID[1] - _GRID[0], np.sqrt(_NORMAL[1:] / _NORMAL[:-1])
    rates = (np.diag(ratios, 1) + np.diag(1 / ratios, -1)) / step**2
    rates -= np.diag(rates.sum(axis=1))
    return [np.maximum(expm(rates * np.log(2) / days), 1e-100) for days in (5, 15, 45, 135)]
