"""States that differ in which assets move together: whole groups, or factors of their own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes, orthonormaliser
from msbench.risk.factor_garch import FactorGarch
from msbench.states.market_hmm._constants import MOST_FACTORS, PRIOR_DAYS, SLOW
from msbench.states.market_hmm._em import (
    Distances,
    Fit,
    best_of_starts,
    clusters,
    cut_at_quantiles,
    one_hot,
    run_em,
    smooth,
    split,
    splits,
)
from msbench.states.market_hmm._filter import Emission
from msbench.states.market_hmm._panel import Panel, spike_evidence, spike_strengths, squared_norms

_BLOCK = 4  # days pooled when looking for starts


class GroupCorrelation:
    """Each state has its own correlations between a few groups of assets (Pelletier 2006).

    Each group is divided by its own GJR deviation, and no state has a variance of its own.
    """

    name = "correlation"

    def __init__(self, panel: Panel, max_iter: int) -> None:
        self.max_iter = max_iter
        portfolios = panel.groups
        self.volatility = FactorGarch.of_portfolios(panel.standardised, portfolios)
        self.groups = self.volatility.steadied(panel.standardised)[0] @ portfolios.T
        self.pooled = self.groups.T @ self.groups / len(self.groups)
        self.pooled += 1e-6 * np.trace(self.pooled) * np.eye(len(self.pooled))
        by_group = self.groups.T.copy()
        self.products = (by_group[:, None] * by_group).reshape(self.pooled.size, -1)
        self.one = run_em(self._step, Fit.start(np.ones((1, len(self.groups)))), max_iter)

        signs = np.tanh(self.groups / np.sqrt(np.diag(self.pooled)))
        rows, columns = np.triu_indices(len(self.pooled), 1)
        products = smooth(signs[:, rows] * signs[:, columns], SLOW)
        products -= products.mean(axis=0)
        self.shapes = products @ np.linalg.eigh(products.T @ products)[1][:, ::-1]

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = (Fit.start(guess, self.one) for guess in self._guesses(n_states, fewer))
        return best_of_starts(self._step, starts, self.max_iter)

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        """Split the days by the correlations that vary most. They are few, so no draw is needed."""
        even = np.arange(1, n_states) / n_states
        for shape in self.shapes.T[:2]:
            yield cut_at_quantiles(shape, even)
        first = self.shapes[:, 0]
        yield one_hot(np.searchsorted(first.min() + even * np.ptp(first), first), n_states)
        if fewer is not None:
            for state in np.unique(fewer.labels):
                centred = self.shapes - self.shapes[fewer.labels == state].mean(axis=0)
                own = centred[fewer.labels == state]
                yield split(fewer, state, centred @ np.linalg.eigh(own.T @ own)[1][:, -1] > 0)

    def gain(self, fit: Fit) -> float:
        """Return the log Bayes factor, by Schwarz's approximation."""
        n_correlations = (fit.n_states - 1) * self.shapes.shape[1]
        cost = n_correlations / 2 * np.log(len(self.groups) / fit.n_states)
        return fit.log_likelihood - self.one.log_likelihood - cost

    def reverses(self, fit: Fit) -> bool:
        """Whether two groups clearly move together in one state, and apart in another."""
        deviations = np.sqrt(np.einsum("kii->ki", fit.parameters))
        correlations = fit.parameters / deviations[:, :, None] / deviations[:, None]
        scores = correlations * np.sqrt(fit.sizes)[:, None, None]
        return bool(np.any((scores.max(axis=0) > 3) & (scores.min(axis=0) < -3)))

    def _step(self, fit: Fit) -> Distances:
        size = len(self.pooled)
        scatters = (fit.weights @ self.products.T).reshape(-1, size, size)
        prior = size * PRIOR_DAYS
        scatters = (scatters + prior * self.pooled) / (fit.totals + prior)[:, None, None]
        variances = np.einsum("kii->ki", scatters)
        rescale = np.sqrt(fit.shares @ variances / variances)
        scatters = scatters * rescale[:, :, None] * rescale[:, None]
        squared = np.linalg.inv(scatters).reshape(fit.n_states, -1) @ self.products
        return Distances(squared, np.linalg.slogdet(scatters)[1], size, scatters)

    def emission(self, fit: Fit) -> Emission:
        axes = np.linalg.inv(np.linalg.cholesky(fit.parameters)) @ self.volatility.portfolios
        n_states, size, n_assets = axes.shape
        none, gains = np.zeros((n_states, n_assets)), np.ones((n_states, size))
        log_dets = np.linalg.slogdet(fit.parameters)[1]
        return Emission(none, none, axes, gains, log_dets, size, fit.dof, self.volatility)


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
    """Each state is a few factors plus noise, beside the first `n_shared` factors of all days.

    By default they share the market factor, if there is one.
    """

    name = "correlation"

    def __init__(
        self, panel: Panel, max_iter: int, rng: np.random.Generator, n_shared: int | None = None
    ) -> None:
        self.panel, self.max_iter, self.rng, factors = panel, max_iter, rng, panel.factors
        self.n_shared = n_shared = int(factors.has_market) if n_shared is None else n_shared
        self.basis, self.scores = factors.axes[:, n_shared:].T, panel.scores[:, n_shared:].T.copy()
        shared = panel.scores[:, :n_shared] ** 2 / factors.variances[:n_shared]
        self.days = panel.days
        if n_shared:
            self.days = panel.days - panel.scores[:, :n_shared] @ factors.axes[:, :n_shared].T
        self.norms, self.dims = squared_norms(self.days), self.days.shape[1]
        # The squared length of each day, with the shared factors whitened.
        self.lengths = self.norms + shared.sum(axis=1)
        room = min((self.days.shape[1] - n_shared) // 2, len(self.basis))
        self.n_axes = min(max(factors.rank - n_shared + 2, 6), MOST_FACTORS, room)
        self.shapes = self._slow_shapes()
        self.one = run_em(self._step, panel.start(np.ones((1, len(self.days)))), max_iter)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = map(self.panel.start, self._guesses(n_states, fewer))
        return best_of_starts(self._step, starts, self.max_iter, left_out=True)

    def gain(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the factors integrated out."""
        optimism = fit.parameters.optimism - self.one.parameters.optimism
        return fit.bound - self.one.log_likelihood - optimism

    def _slow_shapes(self) -> Floats:
        """Return coordinates along which the shape of the covariance changes slowly."""
        n_days = len(self.days)
        directions = self.scores / np.sqrt(squared_norms(self.scores.T) + 1e-300)
        blocks = np.pad(directions, ((0, 0), (0, -n_days % _BLOCK)))
        blocks = blocks.reshape(len(blocks), -1, _BLOCK).mT.copy()
        by_row = [np.einsum("jdb,db->jb", blocks[i:], row) for i, row in enumerate(blocks)]
        for row in by_row:
            row[0] /= np.sqrt(2)  # A square stands once in the matrix, and a product twice.
        products = np.vstack(by_row).T
        products = smooth(products - products.mean(axis=0), 4)
        guess = self.rng.standard_normal((products.shape[1], min(10, *products.shape)))
        axes, _ = leading_axes(products, guess, n_iter=4)
        return np.repeat(products @ axes, _BLOCK, axis=0)[:n_days]

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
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
