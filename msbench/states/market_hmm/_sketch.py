"""State means on a few axes: a small model that finds starts for the large one."""

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from msbench._arrays import Floats
from msbench.states.market_hmm._constants import DISTINCT_DOUBT, DISTINCT_SHARE, FAST, STATE_COST
from msbench.states.market_hmm._em import (
    Distances,
    Fit,
    climb,
    clusters,
    race,
    smooth,
    split,
    splits,
)
from msbench.states.market_hmm._panel import Panel, squared_norms


class Sketch:
    """Means along the leading principal axes and the assets' average, with one full covariance.

    It is quick enough for many starts. The axes ignore the days' order and states, so its
    likelihoods mean what those of any small model do.
    """

    def __init__(self, panel: Panel, max_iter: int, rng: np.random.Generator) -> None:
        self.panel, self.max_iter, self.rng = panel, max_iter, rng
        factors, (n_days, n_assets) = panel.factors, panel.days.shape
        axes = factors.axes[:, : max(factors.rank + 1, 3)]
        if axes.shape[1] < n_assets:
            axes = np.linalg.qr(np.column_stack([axes, np.ones(n_assets)]))[0]
        scores = panel.days @ axes
        self.size = axes.shape[1]
        self.beyond = np.maximum(panel.norms - squared_norms(scores), 0)[:, None]
        variances = panel.day_weights @ scores**2 / n_days
        self.points = scores / np.sqrt(np.maximum(variances, 1e-6))

        self.average = panel.days.mean(axis=1) * np.sqrt(panel.day_weights)
        views = [scores, smooth(self.points, FAST)]
        if n_assets > 1:
            views.append(scores[:, 1:])
        if factors.rank > 2:
            views.append(self.points)
        self.views = [view * np.sqrt(np.minimum(panel.day_weights, 1))[:, None] for view in views]
        self.fits = {1: climb(self._step, panel.start(np.ones((n_days, 1))), max_iter)}
        self.distinct: dict[int, bool] = {}

    def fit(self, n_states: int) -> Fit:
        if n_states not in self.fits:
            starts = map(self.panel.start, self._guesses(n_states))
            self.fits[n_states] = race(self._step, starts, self.max_iter)
        return self.fits[n_states]

    def is_distinct(self, n_states: int) -> bool:
        """Whether the days fall into clusters so far apart that their order is not needed."""
        if n_states not in self.distinct:
            fit = self.fit(n_states)
            odds = fit.shares * fit.density
            doubt = entr(odds / odds.sum(axis=1, keepdims=True)).sum()
            most_doubt = len(odds) * entr(fit.shares).sum()
            gain = fit.shuffled - self.fits[1].shuffled - (self.size + STATE_COST) * (n_states - 1)
            is_broad = np.sort(fit.shares)[-2] > DISTINCT_SHARE
            self.distinct[n_states] = bool(
                is_broad and doubt < min(DISTINCT_DOUBT * most_doubt, gain)
            )
        return self.distinct[n_states]

    def _guesses(self, n_states: int) -> Iterator[Floats]:
        fewer = self.fit(n_states - 1).probabilities
        for view in self.views:
            yield clusters(view, n_states, self.rng)
            if n_states > 2:
                yield from splits(view, fewer, self.rng)
        # A rare state lies in the tail of another, where k-means does not look.
        labels = fewer.argmax(axis=1)
        for state in np.unique(labels):
            low, high = np.quantile(self.average[labels == state], [0.1, 0.9])
            yield split(fewer, state, self.average < low)
            yield split(fewer, state, self.average > high)

    def _step(self, fit: Fit) -> Distances:
        points, totals = self.points, fit.totals
        day_weights = np.einsum("tk->t", fit.weights)
        means = fit.weights.T @ points / totals[:, None]
        within = (points.T * day_weights @ points - means.T * totals @ means) / totals.sum()
        variances, axes = np.linalg.eigh(within)
        variances = np.maximum(variances, 1e-6)
        axes /= np.sqrt(variances)
        points, means = points @ axes, means @ axes
        squared = squared_norms(points)[:, None] - 2 * points @ means.T + squared_norms(means)
        log_det, n_assets = np.log(variances).sum(), self.panel.days.shape[1]
        if n_beyond := n_assets - self.size:
            noise = (day_weights @ self.beyond).item() / totals.sum() / n_beyond + 1e-12
            squared += self.beyond / noise
            log_det += n_beyond * np.log(noise)
        return Distances(squared, np.full(len(means), log_det), n_assets, None)
