"""States that differ in volatility: the market factor's, with or without the other assets'."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.chains import forward
from msbench._numerics.linalg import leading_axes
from msbench.states.market_hmm._chain import Distances, Fit, race
from msbench.states.market_hmm._chain_kernels import densities
from msbench.states.market_hmm._emission import Emission
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._scales import state_variances
from msbench.states.market_hmm._starts import bands, smooth, split

# Mean returns are tiny beside volatility: each state's is shrunk as if by this many days.
_MEAN_PRIOR_DAYS = 50.0
_STATE_COST = 4.0  # nats
# A long history of real volatility supports ever more states; beyond two, each must earn its keep.
_LEAST_DAILY_GAIN = 0.008  # nats


class _Parameters(NamedTuple):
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
            self.portfolio = _market_portfolio(panel)
        self.market = panel.days @ self.portfolio
        # Each day's rough log variance, from which the starts are cut.
        self.size = np.log(self.market**2 / np.mean(self.market**2) + 0.1)
        if whole:
            self.size += 2 * np.log(self.rest / self.rest.mean() + 0.01)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        guesses = self._guesses(n_states, fewer)
        if self.whole:
            starts = [self.panel.start(guess) for guess in guesses]
        else:
            starts = [Fit.start(guess, np.ones(len(guess)), 8.0) for guess in guesses]
        return race(self._step, starts, self.max_iter, heat=6)

    def foresight(self, fit: Fit) -> float:
        """This is the merit too: volatility that does not last is only a heavy tail."""
        cost = _STATE_COST * (fit.n_states - 1)
        if not self.whole:
            cost += _LEAST_DAILY_GAIN * len(self.market) * (fit.n_states - 2)
        return fit.foresight - cost

    merit = foresight

    def benefit_of_doubt(self, fit: Fit) -> float:
        """Waive the costs, so that a state is dropped only if it loses over two nats."""
        return fit.foresight + 2.0 * (fit.n_states - 1) - self.merit(fit)

    def memory(self, fit: Fit) -> float:
        """Return the z-score of the rest's autocorrelation within states; a true model has none."""
        logs = np.log(self.rest + 1e-3 * self.rest.mean())
        errors = logs - fit.probabilities @ (logs @ fit.probabilities / (fit.sizes + 1e-9))
        return errors[1:] @ errors[:-1] / (errors @ errors + 1e-12) * np.sqrt(len(errors))

    def market_forecast(self, fit: Fit) -> float:
        """Return how well the states, known up to each day, foretell the market's next return."""
        squared, log_dets, dims, _ = self._step(fit)
        density = densities(squared, log_dets, dims, fit.dof)[0]
        filtered = forward(density, fit.transition, fit.shares)[0]
        expected = np.vstack([fit.shares, filtered[:-1] @ fit.transition])
        market = self.panel.scores[:, :1] / np.sqrt(self.panel.factors.variances[0])
        means = fit.weights.T @ market / (fit.weights.sum(axis=0)[:, None] + _MEAN_PRIOR_DAYS)
        squared = (market - means.T) ** 2
        # Refit the market's density alone, so that both kinds of states are judged alike.
        scores = []
        for dof in (3.0, 5.0, 8.0, 15.0, 100.0):
            variances = np.ones(fit.n_states)
            for _ in range(8):
                weights = fit.probabilities / (dof + squared / variances) + 1e-12
                variances = (weights * squared).sum(axis=0) / weights.sum(axis=0) + 1e-12
            density, _, level = densities(squared / variances, np.log(variances), 1, dof)
            scores.append(level + np.log(np.einsum("tk,tk->t", expected, density)).sum())
        return max(scores)

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        fast, slow = smooth(self.size, 7), smooth(self.size, 31)
        even = np.arange(1, n_states) / n_states
        yield bands(fast, even)
        yield bands(slow, even)
        if fewer is None:
            yield bands(fast, 1 - (1 - even) ** 3)
            yield bands(slow, even**3)
            return
        labels = fewer.probabilities.argmax(axis=1)
        for state in np.unique(labels):
            yield split(fewer.probabilities, state, fast > np.quantile(fast[labels == state], 0.7))

    def _step(self, fit: Fit) -> Distances:
        shrinkage = fit.sizes / (fit.sizes + _MEAN_PRIOR_DAYS)
        mean = shrinkage * (self.market @ fit.weights) / fit.totals
        squared = np.square(self.market - mean[:, None]).T
        market = state_variances(squared, 1, fit)
        squared, log_dets, rest = squared / market, np.log(market), np.full_like(market, np.inf)
        if self.whole:
            rest = state_variances(self.rest[:, None], self.dims - 1, fit)
            squared += (self.rest / rest[:, None]).T
            log_dets += (self.dims - 1) * np.log(rest)
        parameters = _Parameters(mean, market, rest)
        return Distances(np.ascontiguousarray(squared), log_dets, self.dims, parameters)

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


def _market_portfolio(panel: Panel) -> Floats:
    """Return the first principal axis of the correlations, as weights on the panel's days.

    Unlike the first factor it does not lean to quiet assets, so samples of assets agree on it.
    """
    scale = panel.factors.scale
    rows = panel.days * scale
    guess = panel.factors.axes[:, :4] * scale[:, None]
    axes, values = leading_axes(rows, guess, n_iter=3)
    return axes[:, 0] * scale / np.sqrt(values[0] / len(rows))
