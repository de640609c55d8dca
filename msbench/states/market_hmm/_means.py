"""States that differ in their mean returns, of all assets or of a few."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes
from msbench.states.market_hmm._constants import (
    FAST,
    SLOW,
    SPARSE_SHARES,
    TRIAL_STEPS,
)
from msbench.states.market_hmm._em import (
    ENOUGH_STEPS,
    Distances,
    Fit,
    best_of_starts,
    clusters,
    run_em,
    smooth,
    split,
    splits,
)
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._panel import Panel, find_factors, spike_evidence, squared_norms

_BLOCK = 3  # days pooled when looking for drifts


class _MeanParameters(NamedTuple):
    space: "_Space"
    means: Floats
    response: Floats
    noise: float
    optimism: float  # the leave-one-out log likelihood less the marginal one


class _Space:
    """All assets, in coordinates where the noise within the states of `fit` is white."""

    def __init__(self, panel: Panel, fit: Fit) -> None:
        n_days, n_assets = panel.days.shape
        means = fit.weights @ panel.days / fit.totals[:, None]
        # Large arrays are reused, since allocating them is slow.
        residuals = fit.probabilities.T @ -means
        residuals += panel.days
        guess = panel.factors.axes[:, : panel.factors.rank + 2]
        factors = find_factors(residuals, fit.weights.sum(axis=0), guess, n_iter=1)
        self.scale = factors.scale
        self.axes, self.variances = (
            factors.axes[:, : factors.rank],
            factors.variances[: factors.rank],
        )
        self.days = np.divide(panel.days, factors.scale, out=residuals)
        common = self.days @ self.axes * (1 - self.variances**-0.5) @ self.axes.T
        self.days -= common
        self.squares = np.square(self.days, out=common)
        self.norms = squared_norms(self.days)
        # What the change of coordinates takes from the marginal likelihood.
        factor_cost = np.sum(self.variances - 1) - spike_evidence(self.variances, n_assets / n_days)
        self.cost = n_days * (np.log(self.scale).sum() + factor_cost / 2)

    def step(self, fit: Fit) -> Distances:
        """Shrink the means, and measure each day against means estimated without it."""
        totals = fit.totals
        sums, roots = fit.weights @ self.days, np.sqrt(totals)[:, None]
        grand = sums.sum(axis=0) / totals.sum()
        shrunk = shrink(
            (sums - totals[:, None] * grand) / roots, fit.parameters and fit.parameters.response
        )
        means = grand + shrunk.means / roots
        contrasts = np.eye(len(totals)) - roots * roots.T / totals.sum()
        own = (contrasts @ shrunk.gain @ contrasts / roots / roots.T).T @ fit.weights

        response = shrunk.response
        scores = np.vstack([means, means * response]) @ self.days.T
        plain, responsive = scores[: len(means)], scores[len(means) :]
        sizes = np.array([response, response**2]) @ self.squares.T
        shifts = squared_norms(means)[:, None] - 2 * plain
        shifts += own * (2 * (sizes[0] - responsive) + own * sizes[1])
        gain = -(np.vdot(fit.weights, shifts) + totals.sum() * grand @ grand) / 2

        squared, n_assets = self.norms + shifts, self.days.shape[1]
        noise = fit.pooled_variance(squared, n_assets)
        parameters = _MeanParameters(self, means, response, noise, gain - shrunk.log_evidence)
        log_dets = np.full(fit.n_states, n_assets * np.log(noise))
        return Distances(squared / noise, log_dets, n_assets, parameters)


class _Sketch:
    """Means along the leading principal axes and the assets' average, with one full covariance.

    It is quick enough for the many starts that states need if they are brief or rare.
    """

    def __init__(self, panel: Panel, rng: np.random.Generator) -> None:
        self.panel, self.rng = panel, rng
        factors, (n_days, n_assets) = panel.factors, panel.days.shape
        axes = factors.axes[:, : max(factors.rank + 1, 3)]
        if axes.shape[1] < n_assets:
            axes = np.linalg.qr(np.column_stack([axes, np.ones(n_assets)]))[0]
        scores = panel.days @ axes
        self.size = axes.shape[1]
        self.beyond = np.maximum(panel.norms - squared_norms(scores), 0)
        variances = panel.day_weights @ scores**2 / n_days
        points = scores / np.sqrt(np.maximum(variances, 1e-6))
        self.points = points.T.copy()

        self.average = panel.days.mean(axis=1) * np.sqrt(panel.day_weights)
        views = scores, smooth(points, FAST)
        self.views = [view * np.sqrt(np.minimum(panel.day_weights, 1))[:, None] for view in views]
        self.fits = {1: panel.one}

    def fit(self, n_states: int) -> Fit:
        if n_states not in self.fits:
            starts = map(self.panel.start, self._guesses(n_states))
            self.fits[n_states] = best_of_starts(self._step, starts, ENOUGH_STEPS)
        return self.fits[n_states]

    def _guesses(self, n_states: int) -> Iterator[Floats]:
        fewer = self.fit(n_states - 1)
        for view in self.views:
            yield clusters(view, n_states, self.rng)
            if n_states > 2:
                yield from splits(view, fewer, self.rng)
        # A rare state lies in the tail of another, where k-means does not look.
        for state in np.unique(fewer.labels):
            low, high = np.quantile(self.average[fewer.labels == state], [0.1, 0.9])
            yield split(fewer, state, self.average < low)
            yield split(fewer, state, self.average > high)

    def _step(self, fit: Fit) -> Distances:
        points, totals = self.points, fit.totals
        day_weights = fit.weights.sum(axis=0)
        means = fit.weights @ points.T / totals[:, None]
        within = (points * day_weights @ points.T - means.T * totals @ means) / totals.sum()
        variances, axes = np.linalg.eigh(within)
        variances = np.maximum(variances, 1e-6)
        axes /= np.sqrt(variances)
        points, means = axes.T @ points, means @ axes
        squared = -2 * means @ points + squared_norms(points.T) + squared_norms(means)[:, None]
        log_det, n_assets = np.log(variances).sum(), self.panel.days.shape[1]
        if n_beyond := n_assets - self.size:
            noise = day_weights @ self.beyond / totals.sum() / n_beyond + 1e-12
            squared += self.beyond / noise
            log_det += n_beyond * np.log(noise)
        return Distances(squared, np.full(len(means), log_det), n_assets, None)


class Means:
    """States are sketched on a few axes, or guessed from slow moves, then fitted on all assets."""

    name = "means"

    def __init__(self, panel: Panel, rng: np.random.Generator) -> None:
        self.panel, self.rng = panel, rng
        self.n_choices = panel.days.shape[1]
        self.sketch = _Sketch(panel, rng)
        self.one = self._refine(panel.one, ENOUGH_STEPS)

    def guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        yield self.sketch.fit(n_states).probabilities
        if not self.is_distinct(n_states):
            for view in self._views:
                yield clusters(view[:, : n_states - 1], n_states, self.rng)
        if fewer is not None:
            yield from splits(self._views[0][:, :1], fewer, self.rng)

    def fit(self, starts: Iterable[Fit], max_iter: int) -> Fit:
        fits = (self._refine(start, min(TRIAL_STEPS, max_iter)) for start in starts)
        return self._refine(max(fits, key=_marginal), max_iter)

    def gain(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the means integrated out."""
        return _marginal(fit) - (self.one.log_likelihood - self.one.parameters.space.cost)

    def is_distinct(self, most: int) -> bool:
        """Whether the sketch, which cannot overfit, has distinct clusters at any such count."""
        return any(self.sketch.fit(k).is_distinct for k in range(2, most + 1))

    def _refine(self, fit: Fit, max_iter: int) -> Fit:
        step = _Space(self.panel, fit).step
        return run_em(step, fit.restarted(), max_iter, left_out=True)

    @cached_property
    def _views(self) -> list[Floats]:
        """Return the slow movements of a few assets, and in steadied returns of portfolios too."""
        weights = np.minimum(self.panel.day_weights, 1)[:, None]
        days = self.panel.days * weights
        n_blocks, n_assets = len(days) // _BLOCK, days.shape[1]
        slow = smooth(days[: _BLOCK * n_blocks].reshape(n_blocks, _BLOCK, -1).sum(axis=1), 3)
        persistence = squared_norms(slow.T) / squared_norms(days.T)
        emphasis = np.maximum(persistence - 0.9 * np.median(persistence), 0)
        guess = self.rng.standard_normal((n_assets, min(n_assets, n_blocks, 8)))
        axes, _ = leading_axes(slow * emphasis, guess, n_iter=3)
        few = smooth(days @ (emphasis[:, None] * axes), FAST)
        if not self.panel.is_steadied:
            return [few]
        slow = smooth(self.one.parameters.space.days * weights, SLOW)
        return [few, slow @ leading_axes(slow[::FAST], guess, n_iter=3)[0]]

    def emission(self, fit: Fit) -> Emission:
        space, means, _, noise, _ = fit.parameters
        n_states, n_assets = means.shape
        means = means + means @ space.axes * (np.sqrt(space.variances) - 1) @ space.axes.T
        return self.panel.emission(
            fit,
            means=means * space.scale,
            diagonal=np.tile(1 / (noise * space.scale**2), (n_states, 1)),
            axes=np.tile(space.axes.T / space.scale, (n_states, 1, 1)),
            gains=np.tile((1 / space.variances - 1) / noise, (n_states, 1)),
            log_dets=np.zeros(n_states),
            dims=n_assets,
        )


def _marginal(fit: Fit) -> float:
    return fit.bound - fit.parameters.optimism - fit.parameters.space.cost


class Shrunk(NamedTuple):
    """Posterior means. A change in the estimates moves asset j's by `gain * response[j]`."""

    means: Floats
    gain: Floats
    response: Floats
    log_evidence: float


def shrink(estimates: Floats, response: Floats | None = None) -> Shrunk:
    """Denoise states-by-assets estimates that carry unit noise, from an earlier `response`.

    An asset either has no state means, or draws them from a normal law whose mean and covariance
    are learned: so a shift common to all assets, or states that lie on a line, cost little data.
    """
    n_assets = estimates.shape[1]
    best = _with_prior_from(estimates, np.ones(n_assets))
    if response is None:
        ranks = (-squared_norms(estimates.T)).argsort().argsort()
        guesses, n_iter = [1.0 * (ranks <= share * n_assets) for share in SPARSE_SHARES], 4
    else:
        guesses, n_iter = [response] if response.min() < 1 else [], 2
    for responding in guesses:
        for _ in range(n_iter):
            sparse = _with_prior_from(estimates, responding)
            responding = sparse.response
        if sparse.log_evidence > best.log_evidence:
            best = sparse
    return best


def _with_prior_from(estimates: Floats, responding: Floats) -> Shrunk:
    """Learn the prior from the assets believed to respond; `response` holds the new beliefs."""
    n_states, n_assets = estimates.shape
    count = responding.sum() + 1e-9
    common = (estimates @ responding / count)[:, None]
    deviations = estimates - common
    variances, axes = np.linalg.eigh(deviations * responding @ deviations.T / count)
    variances = np.maximum(variances, 1)
    gain = axes * (1 - 1 / variances) @ axes.T
    means = common + gain @ deviations
    surprise = np.einsum("kj,kj->j", deviations, estimates - means) + np.log(variances).sum()
    log_ratios = (squared_norms(estimates.T) - surprise) / 2
    gain += (np.eye(n_states) - gain) / max(count, 1)
    if responding.min() == 1:
        return Shrunk(means, gain, responding, log_ratios.sum())

    share = (count + 0.5) / (n_assets + 1)
    log_odds = log_ratios + np.log(share / (1 - share))
    beliefs = expit(log_odds)
    log_evidence = np.logaddexp(0, log_odds).sum() + n_assets * np.log1p(-share)
    # A day also changes the probability that an asset responds, most where that is near a half.
    doubt = beliefs * (1 - beliefs) @ squared_norms(means.T) / max(n_states - 1, 1)
    gain += doubt / (beliefs.sum() + 1e-9) * np.eye(n_states)
    return Shrunk(means * beliefs, gain, beliefs, log_evidence)
