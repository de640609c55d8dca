"""States that differ in which assets move together: each has factors of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats
from msbench._numerics.linalg import leading_axes, orthonormaliser
from msbench.states.market_hmm._chain import Distances, Fit, climb
from msbench.states.market_hmm._emission import Emission
from msbench.states.market_hmm._factors import spike_evidence, spike_strengths, squared_norms
from msbench.states.market_hmm._panel import Panel
from msbench.states.market_hmm._scales import Scales, scales_if_clear
from msbench.states.market_hmm._starts import clusters, smooth, splits

_BLOCK = 4  # days pooled when looking for starts
_STATE_COST = 8.0  # nats
_HEAT = 2  # iterations that each start gets


class _State(NamedTuple):
    """A state's axes, the days' scores on them, and the variances that new days would have."""

    axes: Floats
    scores: Floats
    variances: Floats


class _Parameters(NamedTuple):
    states: list[_State]
    scales: Scales
    optimism: float  # of the left-out likelihood, over the marginal one


class Correlation:
    """Each state is a few factors plus noise, beside the first `n_shared` factors of all days."""

    name = "correlation"

    def __init__(
        self, panel: Panel, max_iter: int, rng: np.random.Generator, n_shared: int
    ) -> None:
        self.panel, self.max_iter, self.rng, self.n_shared = panel, max_iter, rng, n_shared
        factors = panel.factors
        self.basis, self.scores = factors.axes[:, n_shared:], panel.scores[:, n_shared:]
        shared = panel.scores[:, :n_shared] ** 2 / factors.variances[:n_shared]
        self.days, self.market = panel.days, None
        if n_shared:
            self.days = panel.days - panel.scores[:, :n_shared] @ factors.axes[:, :n_shared].T
            self.market = shared[:, :1]
        self.norms = squared_norms(self.days)
        # The squared length of each day without the market, other shared factors whitened.
        self.rest = self.norms + shared[:, 1:].sum(axis=1)
        self.dims = self.days.shape[1] - (n_shared > 0)
        room = min((self.days.shape[1] - n_shared) // 2, self.basis.shape[1])
        self.n_axes = min(max(factors.rank - n_shared + 2, 6), 20, room)
        self.shapes = self._slow_shapes()
        self.one = climb(self._step, panel.start(np.ones((len(self.days), 1))), max_iter)

    def fit(self, n_states: int, fewer: Fit | None) -> Fit:
        starts = map(self.panel.start, self._guesses(n_states, fewer))
        fits = [self._climb(start, min(_HEAT, self.max_iter)) for start in starts]
        return self._climb(max(fits, key=lambda fit: fit.log_likelihood), self.max_iter)

    def merit(self, fit: Fit) -> float:
        """Return a lower bound on the log Bayes factor, with the factors integrated out."""
        gain = fit.bound - self.one.log_likelihood
        optimism = fit.parameters.optimism - self.one.parameters.optimism
        return gain - optimism - _STATE_COST * (fit.n_states - 1)

    def foresight(self, fit: Fit) -> float:
        return fit.foresight - _STATE_COST * (fit.n_states - 1)

    def benefit_of_doubt(self, fit: Fit) -> float:
        """The bound is loosest for faint factors, where foresight still tells."""
        return 5.0 * (fit.n_states - 1) + 3 * max(fit.foresight, 0)

    def _climb(self, fit: Fit, max_iter: int) -> Fit:
        return climb(self._step, fit, max_iter, left_out=True)

    def _slow_shapes(self) -> Floats:
        """Return coordinates along which the shape of the covariance changes slowly."""
        variances = self.panel.factors.variances[self.n_shared :]
        n_days, n_assets = self.days.shape
        # Strong factors are capped, or chance in them would drown the others.
        cap = 1.5 * (1 + np.sqrt(n_assets / n_days)) ** 2
        directions = self.scores * np.sqrt(cap / np.maximum(variances, cap))
        directions /= np.sqrt(squared_norms(directions) + 1e-300)[:, None]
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
        if fewer is not None and self.merit(fewer) > 0:
            yield from splits(self.shapes[:, :n_states], fewer.probabilities, self.rng)

    def _step(self, fit: Fit) -> Distances:
        weights = fit.weights / (fit.totals + 1)
        if fit.parameters is None:
            noise = np.ones(fit.n_states)
            states = self._turn([self._first_state(column) for column in weights.T], weights, noise)
        else:
            states, noise = fit.parameters.states, fit.parameters.scales.rest
        states = self._turn(states, weights, noise)

        # Assets per day, in each state: it sets how far chance spreads the eigenvalues.
        squares = np.einsum("tk,tk->k", fit.probabilities, fit.probabilities)
        ratios = self.dims * (squares + 1) / (fit.sizes + 1) ** 2
        rest, optimism = np.empty_like(weights), 0.0
        for k, (state, ratio) in enumerate(zip(states, ratios, strict=True)):
            strengths = spike_strengths(state.variances / noise[k], ratio)
            variances = strengths * (1 + strengths) / (strengths + ratio)
            # Each day pulled the axes towards itself; this is its score had it been left out.
            pull = np.outer(weights[:, k] * self.norms / noise[k], 1 / (strengths + ratio))
            left_out = state.scores * np.maximum(1 - pull, 0)
            explained = left_out**2 @ (1 - 1 / variances)
            rest[:, k] = self.rest - explained
            size = fit.sizes[k] + 1
            gain = weights[:, k] @ explained / noise[k] - np.log(variances).sum()
            evidence = spike_evidence(state.variances / noise[k], self.dims / size)
            optimism += size / 2 * (gain - evidence)
            states[k] = state._replace(variances=variances)

        scales = scales_if_clear(self.market, rest, self.dims, fit)
        squared = rest / scales.rest
        if self.market is not None:
            squared += self.market / scales.market
        parameters = _Parameters(states, scales, optimism)
        return Distances(squared, self._log_dets(parameters), self.days.shape[1], parameters)

    def _log_dets(self, parameters: _Parameters) -> Floats:
        states, scales, _ = parameters
        factors = np.array([np.log(state.variances).sum() for state in states])
        return factors + scales.log_dets(self.days.shape[1])

    def _first_state(self, weights: Floats) -> _State:
        variances, turn = np.linalg.eigh(self.scores.T * weights @ self.scores)
        turn = turn[:, -self.n_axes :]
        return _State(self.basis @ turn, self.scores @ turn, variances[-self.n_axes :])

    def _turn(self, states: list[_State], weights: Floats, noise: Floats) -> list[_State]:
        """Turn each state's axes by one power iteration; the variances are those of its days."""
        weighted = np.hstack([state.scores * weights[:, [k]] for k, state in enumerate(states)])
        images = np.hsplit((weighted.T @ self.days).T, len(states))
        # Taking away part of the noise speeds up the iteration.
        images = [
            image - 0.5 * s * state.axes
            for image, s, state in zip(images, noise, states, strict=True)
        ]
        bases = [image @ orthonormaliser(image) for image in images]
        scores = np.hsplit(self.days @ np.hstack(bases), len(states))
        turned = []
        for basis, score, column in zip(bases, scores, weights.T, strict=True):
            variances, turn = np.linalg.eigh(score.T * column @ score)
            turned.append(_State(basis @ turn, score @ turn, variances))
        return turned

    def emission(self, fit: Fit) -> Emission:
        states, scales, _ = fit.parameters
        factors, n_assets = self.panel.factors, self.days.shape[1]
        shared_axes = factors.axes[:, : self.n_shared]
        axes = np.array([np.hstack([shared_axes, state.axes]).T for state in states])
        shared = np.tile(factors.variances[: self.n_shared], (fit.n_states, 1))
        shared[:, :1] *= (scales.market / scales.rest)[:, None]
        variances = np.hstack([shared, [state.variances for state in states]])
        return self.panel.emission(
            fit,
            means=np.zeros((fit.n_states, n_assets)),
            diagonal=1 / scales.rest[:, None],
            axes=axes,
            gains=(1 / variances - 1) / scales.rest[:, None],
            log_dets=self._log_dets(fit.parameters),
            dims=n_assets,
        )
