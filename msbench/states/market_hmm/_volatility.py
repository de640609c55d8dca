"""States that differ in volatility: the market factor's, with or without the other assets'."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench.risk.factor_garch import fit_garch
from msbench.states.market_hmm._constants import FAST, MEAN_PRIOR_DAYS, SLOW
from msbench.states.market_hmm._em import (
    ENOUGH_STEPS,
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
from msbench.states.market_hmm._panel import Panel


class _VolatilityParameters(NamedTuple):
    mean: Floats
    market: Floats
    rest: Floats


class Volatility:
    """States of the market's volatility. With `whole`, the rest of each day has its own, too."""

    n_choices = 2  # the numbers that set the states' direction: here, the two variances

    def __init__(self, panel: Panel, *, whole: bool) -> None:
        self.panel, self.whole = panel, whole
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
        self.one = run_em(self._step, Fit.start(np.ones((1, len(self.market)))), ENOUGH_STEPS)

    def fit(self, starts: Iterable[Fit], max_iter: int) -> Fit:
        return best_of_starts(self._step, starts, max_iter)

    def gain(self, fit: Fit) -> float:
        """Return the log-likelihood over that of one state, with the chain integrated out."""
        return fit.log_likelihood - self.one.log_likelihood

    @cached_property
    def garch_gain(self) -> float:
        """The same gain for a GJR model of the market, and another of the rest."""
        series = np.sqrt(self.squares)
        series[:, 0] = self.market
        variances = fit_garch(series).filter(series)[:-1] + 1e-100
        fit = one_student(self.squares / variances @ self.counts, self.dims)
        return self.gain(fit) - float(np.log(variances).sum(axis=0) @ self.counts) / 2

    def along(self, fit: Fit, places: Floats) -> Fit:
        """Return states at these places on the line from the first of two, at 0, to the second."""
        mean, market, rest = fit.parameters
        weights = np.column_stack([1 - places, places])
        market = np.exp(weights @ np.log(market))
        rest = np.exp(weights @ np.log(rest)) if self.whole else np.full_like(market, np.inf)
        return replace(fit, parameters=_VolatilityParameters(weights @ mean, market, rest))

    def guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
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
        axes = np.broadcast_to(axes, (len(mean), *axes.shape))
        return self.panel.emission(
            fit,
            means=means,
            diagonal=1 / rest[:, None],
            axes=axes,
            gains=gains,
            log_dets=log_dets,
            dims=self.dims,
        )
