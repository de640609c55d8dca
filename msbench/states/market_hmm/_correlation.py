"""States that differ in which assets move together: whole groups, or factors of their own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes, orthonormaliser
from msbench.states.clustering import FactorGarch
from msbench.states.market_hmm._constants import MOST_FACTORS, PRIOR_DAYS, SLOW
from msbench.states.market_hmm._em import (
    Distances,
    Fit,
    bands,
    climb,
    clusters,
    race,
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
        self.one = climb(self._step, Fit.start(np.ones((len(self.groups), 1))), max_iter)

        signs = np.tanh(self.groups / np.sqrt(np.diag(self.pooled)))
        rows, columns = np.triu_indices(len(self.pooled), 1)
        products = smooth(signs[:, rows] * signs[:, columns], SLOW)
        products -= products.mean(axis=0)
        self.shapes = products @ np.linalg.eigh(products.T @ products)[1][:, ::-1]

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = (Fit.start(guess, self.one) for guess in self._guesses(n_states, fewer))
        return race(self._step, starts, self.max_iter)

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        """Cut along the correlations that vary most; they are few enough to need no luck."""
        even = np.arange(1, n_states) / n_states
        for shape in self.shapes.T[:2]:
            yield bands(shape, even)
        first = self.shapes[:, 0]
        yield np.eye(n_states)[np.searchsorted(first.min() + even * np.ptp(first), first)]
        if fewer is not None:
            labels = fewer.probabilities.argmax(axis=1)
            for state in np.unique(labels):
                centred = self.shapes - self.shapes[labels == state].mean(axis=0)
                own = centred[labels == state]
                yield split(
                    fewer.probabilities, state, centred @ np.linalg.eigh(own.T @ own)[1][:, -1] > 0
                )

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
        groups, size = self.groups, len(self.pooled)
        scatters = np.array([groups.T * weights @ groups for weights in fit.weights.T])
        prior = size * PRIOR_DAYS
        scatters = (scatters + prior * self.pooled) / (fit.totals + prior)[:, None, None]
        variances = np.einsum("kii->ki", scatters)
        rescale = np.sqrt(fit.shares @ variances / variances)
        scatters = scatters * rescale[:, :, None] * rescale[:, None]
        squared = np.column_stack([squared_norms(groups @ root.T) for root in _whiteners(scatters)])
        return Distances(squared, np.linalg.slogdet(scatters)[1], size, scatters)

    def emission(self, fit: Fit) -> Emission:
        axes = _whiteners(fit.parameters) @ self.volatility.portfolios
        n_states, size, n_assets = axes.shape
        none, gains = np.zeros((n_states, n_assets)), np.ones((n_states, size))
        log_dets = np.linalg.slogdet(fit.parameters)[1]
        return Emission(none, none, axes, gains, log_dets, size, fit.dof, self.volatility)


def _whiteners(scatters: Floats) -> Floats:
    return np.linalg.inv(np.linalg.cholesky(scatters))


class _State(NamedTuple):
    """A state's axes, the days' scores on them, and the variances that new days would have."""

    axes: Floats
    scores: Floats
    variances: Floats


class _Parameters(NamedTuple):
    states: list[_State]
    noise: float
    optimism: float  # of the left-out likelihood, over the marginal one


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
        self.basis, self.scores = factors.axes[:, n_shared:], panel.scores[:, n_shared:]
        shared = panel.scores[:, :n_shared] ** 2 / factors.variances[:n_shared]
        self.days = panel.days
        if n_shared:
            self.days = panel.days - panel.scores[:, :n_shared] @ factors.axes[:, :n_shared].T
        self.norms, self.dims = squared_norms(self.days), self.days.shape[1]
        # The squared length of each day, with the shared factors whitened.
        self.lengths = self.norms + shared.sum(axis=1)
        room = min((self.days.shape[1] - n_shared) // 2, self.basis.shape[1])
        self.n_axes = min(max(factors.rank - n_shared + 2, 6), MOST_FACTORS, room)
        self.shapes = self._slow_shapes()
        self.one = climb(self._step, panel.start(np.ones((len(self.days), 1))), max_iter)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = map(self.panel.start, self._guesses(n_states, fewer))
        return race(self._step, starts, self.max_iter, left_out=True)

    def gain(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the factors integrated out."""
        optimism = fit.parameters.optimism - self.one.parameters.optimism
        return fit.bound - self.one.log_likelihood - optimism

    def _slow_shapes(self) -> Floats:
        """Return coordinates along which the shape of the covariance changes slowly."""
        n_days = len(self.days)
        directions = self.scores / np.sqrt(squared_norms(self.scores) + 1e-300)[:, None]
        size = directions.shape[1]
        blocks = np.pad(directions, ((0, -n_days % _BLOCK), (0, 0))).reshape(-1, _BLOCK, size)
        rows, columns = np.triu_indices(size)
        products = (blocks.transpose(0, 2, 1) @ blocks)[:, rows, columns]
        products[:, rows == columns] /= np.sqrt(2)
        products = smooth(products - products.mean(axis=0), 4)
        guess = self.rng.standard_normal((len(rows), min(10, len(rows), len(products))))
        axes, _ = leading_axes(products, guess, n_iter=4)
        return np.repeat(products @ axes, _BLOCK, axis=0)[:n_days]

    def _guesses(self, n_states: int, fewer: Fit | None) -> Iterator[Floats]:
        yield clusters(self.shapes[:, : n_states - 1], n_states, self.rng)
        yield clusters(self.shapes[:, : n_states + 1], n_states, self.rng)
        if fewer is not None and self.gain(fewer) > 0:
            yield from splits(self.shapes[:, :n_states], fewer.probabilities, self.rng)

    def _step(self, fit: Fit) -> Distances:
        weights = fit.weights / (fit.totals + 1)
        if fit.parameters is None:
            noise = 1.0
            states = self._turn([self._first_state(column) for column in weights.T], weights, noise)
        else:
            states, noise = fit.parameters.states, fit.parameters.noise
        states = self._turn(states, weights, noise)

        # Assets per day, in each state: it sets how far chance spreads the eigenvalues.
        squares = np.einsum("tk,tk->k", fit.probabilities, fit.probabilities)
        ratios = self.dims * (squares + 1) / (fit.sizes + 1) ** 2
        rest, optimism = np.empty_like(weights), 0.0
        for k, (state, ratio) in enumerate(zip(states, ratios, strict=True)):
            strengths = spike_strengths(state.variances / noise, ratio)
            variances = strengths * (1 + strengths) / (strengths + ratio)
            # Each day pulled the axes towards itself; this is its score had it been left out.
            pull = np.outer(weights[:, k] * self.norms / noise, 1 / (strengths + ratio))
            left_out = state.scores * np.maximum(1 - pull, 0)
            explained = left_out**2 @ (1 - 1 / variances)
            rest[:, k] = self.lengths - explained
            size = fit.sizes[k] + 1
            gain = weights[:, k] @ explained / noise - np.log(variances).sum()
            evidence = spike_evidence(state.variances / noise, self.dims / size)
            optimism += size / 2 * (gain - evidence)
            states[k] = state._replace(variances=variances)

        noise = fit.pooled_variance(rest, self.dims)
        parameters = _Parameters(states, noise, optimism)
        return Distances(rest / noise, self._log_dets(parameters), self.dims, parameters)

    def _log_dets(self, parameters: _Parameters) -> Floats:
        factors = np.array([np.log(state.variances).sum() for state in parameters.states])
        return factors + self.dims * np.log(parameters.noise)

    def _first_state(self, weights: Floats) -> _State:
        variances, turn = np.linalg.eigh(self.scores.T * weights @ self.scores)
        turn = turn[:, -self.n_axes :]
        return _State(self.basis @ turn, self.scores @ turn, variances[-self.n_axes :])

    def _turn(self, states: list[_State], weights: Floats, noise: float) -> list[_State]:
        """Turn each state's axes by one power iteration; the variances are those of its days."""
        weighted = np.hstack([state.scores * weights[:, [k]] for k, state in enumerate(states)])
        images = np.hsplit((weighted.T @ self.days).T, len(states))
        # Taking away part of the noise speeds up the iteration.
        images = [
            image - noise / 2 * state.axes for image, state in zip(images, states, strict=True)
        ]
        bases = [image @ orthonormaliser(image) for image in images]
        scores = np.hsplit(self.days @ np.hstack(bases), len(states))
        turned = []
        for basis, score, column in zip(bases, scores, weights.T, strict=True):
            variances, turn = np.linalg.eigh(score.T * column @ score)
            turned.append(_State(basis @ turn, score @ turn, variances))
        return turned

    def emission(self, fit: Fit) -> Emission:
        states, noise, _ = fit.parameters
        factors, n_assets = self.panel.factors, self.days.shape[1]
        shared_axes = factors.axes[:, : self.n_shared]
        axes = np.array([np.hstack([shared_axes, state.axes]).T for state in states])
        shared = np.tile(factors.variances[: self.n_shared], (fit.n_states, 1))
        variances = np.hstack([shared, [state.variances for state in states]])
        return self.panel.emission(
            fit,
            means=np.zeros((fit.n_states, n_assets)),
            diagonal=np.full((fit.n_states, 1), 1 / noise),
            axes=axes,
            gains=(1 / variances - 1) / noise,
            log_dets=self._log_dets(fit.parameters),
            dims=n_assets,
        )
