"""States that differ in their mean returns, of all assets or of a few."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes
from msbench.states.market_hmm._chain import Distances, Fit, climb
from msbench.states.market_hmm._emission import Emission
from msbench.states.market_hmm._factors import find_factors, spike_evidence, squared_norms
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._scales import Scales, scales_if_clear
from msbench.states.market_hmm._shrinkage import shrink
from msbench.states.market_hmm._sketch import Sketch
from msbench.states.market_hmm._starts import clusters, smooth, splits

_STATE_COST = 6.0  # nats
_HEAT = 4  # iterations that each start gets
_BLOCK = 3  # days pooled when looking for drifts


class _Parameters(NamedTuple):
    space: "_Space"
    means: Floats
    response: Floats
    scales: Scales
    optimism: float  # of the left-out likelihood, over the marginal one


class _Space:
    """All assets, in coordinates where the noise within the states of `fit` is white."""

    def __init__(self, panel: Panel, fit: Fit) -> None:
        n_days, n_assets = panel.days.shape
        means = fit.weights.T @ panel.days / fit.totals[:, None]
        residuals = panel.days - fit.probabilities @ means
        guess = panel.factors.axes[:, : panel.factors.rank + 2]
        factors = find_factors(residuals, np.einsum("tk->t", fit.weights), guess, n_iter=1)
        self.scale = factors.scale
        self.axes, self.variances = (
            factors.axes[:, : factors.rank],
            factors.variances[: factors.rank],
        )
        self.days = np.divide(panel.days, factors.scale, out=residuals)
        self.market = None
        if factors.rank:
            scores = self.days @ self.axes
            self.days -= scores * (1 - self.variances**-0.5) @ self.axes.T
            if factors.has_market:
                self.market = scores[:, :1] / np.sqrt(self.variances[0])
        self.squares = self.days**2
        self.norms = self.squares.sum(axis=1, keepdims=True)
        # What the change of coordinates takes from the marginal likelihood.
        factor_cost = np.sum(self.variances - 1) - spike_evidence(self.variances, n_assets / n_days)
        self.cost = n_days * (np.log(self.scale).sum() + factor_cost / 2)

    def step(self, fit: Fit) -> Distances:
        """Shrink the means, and measure each day against means that it had no part in."""
        totals = fit.totals
        sums, roots = fit.weights.T @ self.days, np.sqrt(totals)[:, None]
        grand = sums.sum(axis=0) / totals.sum()
        shrunk = shrink(
            (sums - totals[:, None] * grand) / roots, fit.parameters and fit.parameters.response
        )
        means = grand + shrunk.means / roots
        contrasts = np.eye(len(totals)) - roots * roots.T / totals.sum()
        own = fit.weights @ (contrasts @ shrunk.gain @ contrasts / roots / roots.T)

        response = shrunk.response
        plain, responsive = np.hsplit(self.days @ np.vstack([means, means * response]).T, 2)
        sizes = self.squares @ np.column_stack([response, response**2])
        shifts = squared_norms(means) - 2 * plain
        shifts += own * (2 * (sizes[:, :1] - responsive) + own * sizes[:, 1:])
        gain = -(np.vdot(fit.weights, shifts) + totals.sum() * grand @ grand) / 2

        squared, n_assets, market = self.norms + shifts, self.days.shape[1], None
        if self.market is not None:
            market = (self.market - means @ self.axes[:, 0]) ** 2
            squared -= market
        scales = scales_if_clear(market, squared, n_assets - (market is not None), fit)
        squared /= scales.rest
        if market is not None:
            squared += market / scales.market
        parameters = _Parameters(self, means, response, scales, gain - shrunk.log_evidence)
        return Distances(squared, scales.log_dets(n_assets), n_assets, parameters)


class Means:
    """States are sketched on a few axes, or guessed from slow drifts, then fitted on all assets."""

    name = "means"

    def __init__(self, panel: Panel, max_iter: int, rng: np.random.Generator) -> None:
        self.panel, self.max_iter, self.rng = panel, max_iter, rng
        self.sketch = Sketch(panel, max_iter, rng)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        fits = (self._refine(start, _HEAT) for start in self._starts(n_states, fewer))
        return self._refine(max(fits, key=_marginal), self.max_iter)

    def merit(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the means integrated out."""
        return _marginal(fit) - self._one_state - _STATE_COST * (fit.n_states - 1)

    def foresight(self, fit: Fit) -> float:
        if self.is_distinct(fit.n_states):
            return np.inf
        # Up days and down days can mimic volatility; only what they say of the mean counts.
        expected = (fit.probabilities @ fit.transition - fit.shares) @ fit.parameters.means
        return min(fit.foresight, np.sum(expected**2)) - _STATE_COST * (fit.n_states - 1)

    def benefit_of_doubt(self, fit: Fit) -> float:
        return 5.0 * (fit.n_states - 1) + max(fit.foresight, 0) / 2

    def is_distinct(self, most: int) -> bool:
        return any(map(self.sketch.is_distinct, range(2, most + 1)))

    @cached_property
    def _one_state(self) -> float:
        fit = self._refine(self.sketch.fit(1), self.max_iter)
        return fit.log_likelihood - fit.parameters.space.cost

    def _refine(self, fit: Fit, max_iter: int) -> Fit:
        step = _Space(self.panel, fit).step
        return climb(step, fit.restarted(), min(max_iter, self.max_iter), left_out=True)

    def _starts(self, n_states: int, fewer: Fit | None) -> Iterator[Fit]:
        yield self.sketch.fit(n_states)
        if self.sketch.is_distinct(n_states):
            return
        if not self.is_distinct(n_states):
            yield self.panel.start(clusters(self._drifts[:, : n_states - 1], n_states, self.rng))
        if fewer is not None:
            guesses = splits(self._drifts[:, :1], fewer.probabilities, self.rng)
            yield from map(self.panel.start, guesses)

    @cached_property
    def _drifts(self) -> Floats:
        """Return the slow movements of the assets, led by those that have more than chance."""
        days = self.panel.days * np.minimum(self.panel.day_weights, 1)[:, None]
        n_blocks, n_assets = len(days) // _BLOCK, days.shape[1]
        slow = smooth(days[: _BLOCK * n_blocks].reshape(n_blocks, _BLOCK, -1).sum(axis=1), 3)
        persistence = squared_norms(slow.T) / squared_norms(days.T)
        emphasis = np.maximum(persistence - 0.9 * np.median(persistence), 0)
        guess = self.rng.standard_normal((n_assets, min(n_assets, n_blocks, 8)))
        axes, _ = leading_axes(slow * emphasis, guess, n_iter=3)
        return smooth(days @ (emphasis[:, None] * axes), 7)

    def emission(self, fit: Fit) -> Emission:
        space, means, _, scales, _ = fit.parameters
        n_assets = means.shape[1]
        means = means + means @ space.axes * (np.sqrt(space.variances) - 1) @ space.axes.T
        variances = np.tile(space.variances, (fit.n_states, 1))
        variances[:, :1] *= (scales.market / scales.rest)[:, None]
        return self.panel.emission(
            fit,
            means=means * space.scale,
            diagonal=1 / np.outer(scales.rest, space.scale**2),
            axes=np.tile(space.axes.T / space.scale, (fit.n_states, 1, 1)),
            gains=(1 / variances - 1) / scales.rest[:, None],
            log_dets=scales.log_dets(n_assets),
            dims=n_assets,
        )


def _marginal(fit: Fit) -> float:
    return fit.bound - fit.parameters.optimism - fit.parameters.space.cost
