"""Combined multiple iterated EWMAs (Johansson, Ogut, Pelger, Schmelzer and Boyd 2023).

The paper mixes the lower Cholesky factors of the experts' inverse covariances. With the assets in
reverse order those are the transposed inverses of ordinary Cholesky factors, which cost less, so
the kernels work in that order.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, invert_transposed, solve
from msbench._parameters import Auto, Count, Positive
from msbench.risk.ewma import forecast_iterated, learn_iterated
from msbench.risk.forecaster import Forecaster

Pair = Annotated[Sequence[Positive], Field(min_length=2, max_length=2)]

_LADDER = list(pairwise([5, 10, 21, 63, 125, 250, 500, 1000]))
# Beyond each of these numbers of assets, the experts move one pair up the ladder.
_STEPS = np.array([15, 40])
_FASTEST_DIAGONAL = 1.05
# The search for weights restarts from equal ones this often, so `fit` can skip all earlier rows.
_RESTART = 64
_JITTER = 1e-8  # keeps an expert definite when it has fewer rows than assets


class _Combination(NamedTuple):
    counts: Floats  # The first three are the sums of each pair of half-lives.
    squares: Floats
    products: Floats
    factors: Floats  # the experts' upper factors of the inverse covariance
    diagonals: Floats  # of those factors on each recent row, with zeros at its gaps
    errors: Floats  # the products of the experts' whitened returns on each recent row
    weights: Floats


class CMIEWMA(Forecaster):
    """Several iterated EWMAs, mixed with the weights that did best on the latest rows.

    An asset counts from its first move.

    Parameters
    ----------
    half_lives : sequence of pairs of float, or "auto"
        Each expert's half-lives in rows, of volatility and of correlation, the fastest expert
        first. "auto" takes the paper's: 5/10 to 125/250 for up to 15 assets, a step slower for up
        to 40, and two steps slower beyond.
    window : int
        The rows on which the weights are chosen.
    """

    name = "cm-iewma"

    def __init__(
        self,
        half_lives: Annotated[Sequence[Pair], Field(min_length=1)] | Auto = "auto",
        window: Count = 10,
    ) -> None:
        self.half_lives = half_lives
        self.window = window

    @property
    def expert_weights_(self) -> Floats:
        """Each expert's weight in the forecast for the next row."""
        self._require_fitted()
        return self._state.weights.copy()

    def _pairs(self) -> Floats:
        return np.array(_LADDER if self.half_lives == "auto" else self.half_lives)

    def _start(self, n_assets: int) -> _Combination:
        n_pairs = len(self._pairs())
        n_experts = n_pairs - len(_STEPS) if self.half_lives == "auto" else n_pairs
        return _Combination(
            counts=np.zeros((n_pairs, n_assets)),
            squares=np.zeros((n_pairs, n_assets)),
            products=np.zeros((n_pairs, n_assets, n_assets)),
            factors=np.zeros((n_experts, n_assets, n_assets)),
            diagonals=np.zeros((n_experts, self.window * n_assets)),
            errors=np.zeros((self.window, n_experts, n_experts)),
            weights=np.full(n_experts, 1 / n_experts),
        )

    def _advance(self, returns: Floats, days: Floats, horizons: Integers, out: Floats) -> None:
        decays = 0.5 ** (1 / self._pairs())
        _advance(self._state, decays, self.n_rows_, returns, horizons, out)


@kernel
def _advance(
    state: _Combination,
    decays: Floats,
    n_seen: int,
    returns: Floats,
    horizons: Integers,
    out: Floats,
) -> None:
    counts, squares, products, factors, _, errors, _ = state
    n = returns.shape[1]
    covariance = np.empty((n, n))
    last_restart = (n_seen + len(returns) - 1) // _RESTART * _RESTART - n_seen
    first_needed = 0 if len(horizons) else last_restart - len(errors)
    for t in range(len(out)):
        for k in range(len(horizons)):
            _forecast(state, horizons[k], out[t, k])
        if t == len(returns):
            break
        row = returns[t, ::-1].copy()
        if t >= first_needed:
            _record(state, (n_seen + t) % len(errors), row)
        for k in range(len(decays)):
            learn_iterated(counts[k], squares[k], products[k], decays[k], row, True)
        if t < first_needed:
            continue
        n_moved = (squares[-1] > 0).sum()
        first = (n_moved > _STEPS).sum() if len(decays) > len(factors) else 0
        for k in range(len(factors)):
            pair = first + k
            forecast_iterated(counts[pair], squares[pair], products[pair], 1, covariance)
            for i in range(n):
                raised = covariance[i, i] * (_FASTEST_DIAGONAL if k == 0 else 1 + _JITTER)
                covariance[i, i] = raised if raised > 0 else 1.0
            root = factorise(covariance)
            if len(root):
                invert_transposed(root, factors[k])
        if (n_seen + t) % _RESTART == 0:
            state.weights[:] = 1 / len(factors)
        _choose_weights(state.diagonals, errors.sum(axis=0), state.weights)


@kernel
def _record(state: _Combination, slot: int, row: Floats) -> None:
    """Keep what the weights need of a row. A gap, or an asset yet to move, is left out."""
    factors, n = state.factors, len(row)
    white = np.zeros((len(factors), n))
    for k in range(len(factors)):
        for i in range(n - 1, -1, -1):
            known = not np.isnan(row[i]) and state.squares[0, i] > 0
            state.diagonals[k, slot * n + i] = factors[k, i, i] if known else 0.0
            if known:
                for j in range(i, n):
                    white[k, j] += factors[k, i, j] * row[i]
        for i in range(n):
            white[k, i] *= state.diagonals[k, slot * n + i] > 0
        for other in range(k + 1):
            state.errors[slot, k, other] = state.errors[slot, other, k] = dot(
                white[k], white[other], n
            )


@kernel
def _choose_weights(diagonals: Floats, errors: Floats, weights: Floats) -> None:
    """Maximise sum(log(weights @ diagonals)) - weights @ errors @ weights / 2 on the simplex.

    Damped Newton steps run over the weights that are not zero, from the `weights` given.
    """
    free = weights > 0
    for _ in range(200):
        mixed = weights @ diagonals
        inverse = (mixed > 0) / np.maximum(mixed, 1e-300)
        slope = diagonals @ inverse - errors @ weights
        curvature = (errors + (diagonals * inverse**2) @ diagonals.T) * np.outer(free, free)
        for k in range(len(weights)):
            curvature[k, k] = curvature[k, k] * (1 + 1e-10) if free[k] else 1.0
        root = factorise(curvature)
        if not len(root):
            return
        step, towards = slope * free, 1.0 * free
        solve(root, step)
        solve(root, towards)
        price = step.sum() / towards.sum()  # of the constraint that the weights sum to one
        step -= price * towards
        gain = step @ (slope - price)
        length = 1 / (1 + np.sqrt(gain)) if gain > 0.1 else 1.0
        room = np.where(step < 0, -weights / step, np.inf)  # the length at which each reaches zero
        weights[:] = np.maximum(weights + min(length, room.min()) * step, 0.0)
        if room.min() < length:
            weights[room.argmin()] = 0.0
        free = weights > 0
        if room.min() >= length and gain < 1e-9:
            slope[free] = -np.inf
            if slope.max() <= price + 1e-4:
                return
            free[slope.argmax()] = True


@kernel
def _forecast(state: _Combination, horizon: int, out: Floats) -> None:
    n = len(out)
    mixed, inverse = np.zeros((n, n)), np.empty((n, n))
    # Reversed again, the mixed factor is lower, and its transposed inverse is the forecast's root.
    for k in range(len(state.weights)):
        if state.weights[k] > 0:
            for i in range(n):
                for j in range(i + 1):
                    mixed[i, j] += state.weights[k] * state.factors[k, n - 1 - i, n - 1 - j]
    invert_transposed(mixed, inverse)
    for i in range(n):
        for j in range(i + 1):
            moved = state.squares[0, n - 1 - i] > 0 and state.squares[0, n - 1 - j] > 0
            product = dot(inverse[i, i:], inverse[j, i:], n - i) if moved else 0.0
            out[i, j] = out[j, i] = horizon * product
