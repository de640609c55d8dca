"""States that differ in which assets move together: in a few portfolios, or in their factors."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes, orthonormaliser
from msbench.states.market_hmm._constants import MOST_AXES, MOST_FACTORS
from msbench.states.market_hmm._em import (
    ENOUGH_STEPS,
    Distances,
    Fit,
    best_of_starts,
    clusters,
    one_hot,
    run_em,
    smooth,
    splits,
)
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._panel import Panel, spike_evidence, spike_strengths, squared_norms

_RIDGE = 0.1  # days of the pooled covariance for each asset, so that no state is singular
_BLOCK = 4  # days pooled when looking for starts


class _Stretches(NamedTuple):
    """Each state's precision is roots[k].T @ roots[k] / noise. `cost` is that of learning them."""

    roots: Floats
    noise: float
    log_dets: Floats
    cost: float


class Covariance:
    """Each state stretches or squeezes a few portfolios, out of all that the leading axes span.

    The typical portfolio keeps its variance, so these are no states of overall volatility.
    """

    name = "correlation"

    def __init__(self, panel: Panel, rng: np.random.Generator) -> None:
        self.panel, self.rng, factors = panel, rng, panel.factors
        n_days, self.dims = panel.days.shape
        size = self.dims if self.dims <= min(MOST_AXES, n_days // 10) else factors.rank + 2
        scores, self.n_choices = panel.scores[:, :size], self.dims**2
        self.rest = np.maximum(panel.norms - squared_norms(scores), 0)
        weights = panel.day_weights / panel.day_weights.sum()
        variances, turn = np.linalg.eigh(scores.T * weights @ scores)
        self.whitening = (turn / np.sqrt(np.maximum(variances, 1e-6))).T
        self.points = self.whitening @ scores.T
        self.one = run_em(self._step, panel.start(np.ones((1, n_days))), ENOUGH_STEPS)
        # Real correlations drift over years. Less that drift, states of a few months stand out.
        products = _products(self.points)
        slow = smooth(products, 9)
        self.shapes = [_shapes(view, n_days, rng) for view in (slow - smooth(products, 63), slow)]

    def guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        passing, lasting = self.shapes
        if fewer is None:
            for shape in (*passing.T[:2], lasting[:, 0]):
                yield one_hot(1 * (shape > shape.mean()), 2)
        else:
            yield clusters(passing[:, : n_states - 1], n_states, self.rng)
            yield from splits(passing[:, :n_states], fewer, self.rng)

    def fit(self, starts: Iterable[Fit], max_iter: int) -> Fit:
        return best_of_starts(self._step, starts, max_iter)

    def gain(self, fit: Fit) -> float:
        """Return the log Bayes factor, by Laplace's approximation."""
        return fit.log_likelihood - self.one.log_likelihood - fit.parameters.cost

    def _step(self, fit: Fit) -> Distances:
        """Keep the variances that differ from the median by more than chance, and shrink them."""
        points, size, sizes = self.points, len(self.points), fit.sizes + 1
        scatters = points * fit.weights[:, None] @ points.T / fit.totals[:, None, None]
        scatters += np.multiply.outer(_RIDGE * size / sizes, np.eye(size))
        variances, axes = np.linalg.eigh(scatters)
        logs = np.log(variances)
        logs -= (logs[:, [size // 2]] + logs[:, [(size - 1) // 2]]) / 2
        # Sampling alone spreads the logs by twice the root of this (Marchenko and Pastur).
        chance = size * (1 / sizes - 1 / (fit.n_days + 2))[:, None]
        logs = np.sign(logs) * np.sqrt(np.maximum(logs**2 - 8 * chance, 0))
        cost = sizes @ (chance * ((logs != 0) + np.log1p(logs**2 / chance))).sum(axis=1) / 2
        roots = axes.mT * np.exp(-logs / 2)[:, :, None]
        scores = roots @ points
        squared = np.einsum("kit,kit->kt", scores, scores) + self.rest
        noise = fit.pooled_variance(squared, self.dims)
        log_dets = logs.sum(axis=1) + self.dims * np.log(noise)
        parameters = _Stretches(roots, noise, log_dets, cost)
        return Distances(squared / noise, log_dets, self.dims, parameters)

    def emission(self, fit: Fit) -> Emission:
        roots, noise, log_dets, _ = fit.parameters
        roots = roots @ self.whitening
        precisions, turn = np.linalg.eigh(roots.mT @ roots)
        return self.panel.emission(
            fit,
            means=np.zeros((fit.n_states, self.dims)),
            diagonal=np.full((fit.n_states, 1), 1 / noise),
            axes=turn.mT @ self.panel.factors.axes[:, : len(self.points)].T,
            gains=(precisions - 1) / noise,
            log_dets=log_dets,
            dims=self.dims,
        )


def _products(scores: Floats) -> Floats:
    """Return the products of the scores, centred, for each block of days. Days count equally."""
    size, n_days = scores.shape
    directions = scores / np.sqrt(squared_norms(scores.T) + 1e-300)
    blocks = np.pad(directions, ((0, 0), (0, -n_days % _BLOCK))).T.reshape(-1, _BLOCK, size)
    rows, columns = np.triu_indices(size)
    # A square stands once in the matrix, and a product twice.
    products = (blocks.mT @ blocks)[:, rows, columns] * np.where(rows == columns, 0.5**0.5, 1)
    return products - products.mean(axis=0)


def _shapes(products: Floats, n_days: int, rng: np.random.Generator) -> Floats:
    """Return each day's coordinates along which these smoothed products vary most."""
    guess = rng.standard_normal((products.shape[1], min(10, *products.shape)))
    axes, _ = leading_axes(products, guess, n_iter=4)
    return np.repeat(products @ axes, _BLOCK, axis=0)[:n_days]


class _StateFactors(NamedTuple):
    """Each state's axes as rows, the days' scores on them, and the variances along them."""

    axes: Floats
    scores: Floats
    variances: Floats


class _FactorParameters(NamedTuple):
    states: _StateFactors  # with the variances that new days would have
    noise: float
    optimism: float  # the leave-one-out log likelihood less the marginal one


class OwnFactors:
    """Each state is a few factors plus noise, beside any market factor, which they share.

    It needs fewer days than `Covariance` does if the assets are many.
    """

    name = "correlation"

    def __init__(self, panel: Panel, rng: np.random.Generator) -> None:
        self.panel, self.rng, factors = panel, rng, panel.factors
        self.n_shared = n_shared = int(factors.has_market)
        self.basis, self.scores = factors.axes[:, n_shared:].T, panel.scores[:, n_shared:].T.copy()
        shared = panel.scores[:, :n_shared] ** 2 / factors.variances[:n_shared]
        self.days = panel.days
        if n_shared:
            self.days = panel.days - panel.scores[:, :n_shared] @ factors.axes[:, :n_shared].T
        self.norms, self.dims = squared_norms(self.days), self.days.shape[1]
        self.n_choices = self.dims**2
        # The squared length of each day, with the shared factors whitened.
        self.lengths = self.norms + shared.sum(axis=1)
        room = min((self.days.shape[1] - n_shared) // 2, len(self.basis))
        self.n_axes = min(max(factors.rank - n_shared + 2, 6), MOST_FACTORS, room)
        self.shapes = _shapes(smooth(_products(self.scores), 4), len(self.days), rng)
        self.one = run_em(self._step, panel.start(np.ones((1, len(self.days)))), ENOUGH_STEPS)

    def fit(self, starts: Iterable[Fit], max_iter: int) -> Fit:
        return best_of_starts(self._step, starts, max_iter, left_out=True)

    def gain(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the factors integrated out."""
        optimism = fit.parameters.optimism - self.one.parameters.optimism
        return fit.bound - self.one.log_likelihood - optimism

    def guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        yield clusters(self.shapes[:, : n_states - 1], n_states, self.rng)
        yield clusters(self.shapes[:, : n_states + 1], n_states, self.rng)
        if fewer is not None and self.gain(fewer) > 0:
            yield from splits(self.shapes[:, :n_states], fewer, self.rng)

    def _step(self, fit: Fit) -> Distances:
        weights = (fit.weights / (fit.totals + 1)[:, None])[:, None]
        if fit.parameters is None:
            noise = 1.0
            first = _principal(self.basis, self.scores, weights, self.n_axes)
            states = self._turn(first, weights, noise)
        else:
            states, noise = fit.parameters.states, fit.parameters.noise
        states = self._turn(states, weights, noise)

        # Assets per day, in each state: it sets how far chance spreads the eigenvalues.
        sizes, eigenvalues = fit.sizes + 1, states.variances / noise
        ratios = (self.dims * (squared_norms(fit.probabilities) + 1) / sizes**2)[:, None]
        strengths = spike_strengths(eigenvalues, ratios)
        variances = strengths * (1 + strengths) / (strengths + ratios)
        # Each day pulls the axes towards itself, so approximate its leave-one-out score.
        left_out = weights * self.norms * (-1 / noise / (strengths + ratios))[:, :, None]
        left_out += 1
        left_out.clip(0.0, 1.0, out=left_out)
        left_out *= states.scores
        explained = ((1 - 1 / variances)[:, None] @ np.square(left_out, out=left_out))[:, 0]
        gains = np.vecdot(weights[:, 0], explained) / noise - np.log(variances).sum(axis=1)
        optimism = sizes @ (gains - spike_evidence(eigenvalues, self.dims / sizes[:, None])) / 2

        rest = self.lengths - explained
        noise = fit.pooled_variance(rest, self.dims)
        parameters = _FactorParameters(states._replace(variances=variances), noise, optimism)
        return Distances(rest / noise, self._log_dets(parameters), self.dims, parameters)

    def _log_dets(self, parameters: _FactorParameters) -> Floats:
        factors = np.log(parameters.states.variances).sum(axis=1)
        return factors + self.dims * np.log(parameters.noise)

    def _turn(self, states: _StateFactors, weights: Floats, noise: float) -> _StateFactors:
        """Update each state's axes by one power iteration; the variances are those of its days."""
        n_days, n_assets = self.days.shape
        images = (states.scores * weights).reshape(-1, n_days) @ self.days
        # Taking away part of the noise speeds up the iteration.
        images = images.reshape(states.axes.shape) - noise / 2 * states.axes
        bases = orthonormaliser(images.mT).mT @ images
        scores = (bases.reshape(-1, n_assets) @ self.days.T).reshape(states.scores.shape)
        return _principal(bases, scores, weights, self.n_axes)

    def emission(self, fit: Fit) -> Emission:
        states, noise, _ = fit.parameters
        factors, n_assets = self.panel.factors, self.days.shape[1]
        shared_axes = np.tile(factors.axes[:, : self.n_shared].T, (fit.n_states, 1, 1))
        shared = np.tile(factors.variances[: self.n_shared], (fit.n_states, 1))
        return self.panel.emission(
            fit,
            means=np.zeros((fit.n_states, n_assets)),
            diagonal=np.full((fit.n_states, 1), 1 / noise),
            axes=np.hstack([shared_axes, states.axes]),
            gains=(1 / np.hstack([shared, states.variances]) - 1) / noise,
            log_dets=self._log_dets(fit.parameters),
            dims=n_assets,
        )


def _principal(bases: Floats, scores: Floats, weights: Floats, count: int) -> _StateFactors:
    """Return each state's leading axes among the rows of `bases`, on which days have `scores`."""
    variances, turn = np.linalg.eigh(scores * weights @ scores.mT)
    turn = turn.mT[:, -count:].copy()
    return _StateFactors(turn @ bases, turn @ scores, variances[:, -count:])
