"""One Markov chain of the Gibbs sampler, and the naming of states across its draws."""

from dataclasses import dataclass
from math import log, pi, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.chains import count_moves, forward_logs, sample_backwards
from msbench.regression._gibbs_kernels import update_regression
from msbench.regression.prior import Prior

_FULL_SWEEPS = 10
_SWEEPS_BETWEEN_RECOUNTS = 200


@dataclass
class Regressions:
    """The parameters of every regression. Each array starts with (equation, state)."""

    factors: Floats  # component, mode, cell; coefficients are the sum of products over modes
    margins: Floats  # component, slice: the mean of that slice, the modes side by side
    local: Floats  # component, slice: the variance of that margin, over the component's scale
    scales: Floats  # component
    softness: Floats  # mode: the variance of entries about their margin, over the scale
    coef: Floats  # cell
    intercept: Floats
    variance: Floats


def stack_design(covariates: Floats, targets: Floats) -> Floats:
    """Return rows of (covariates, 1, targets) from (source, row, cell) and (row, equation).

    There is one source for all equations, or one for each.
    """
    tail = np.column_stack([np.ones(len(targets)), targets])
    return np.concatenate([covariates, np.broadcast_to(tail, (len(covariates), *tail.shape))], 2)


@kernel(reorder=True)
def log_densities(design: Floats, coef: Floats, intercept: Floats, variance: Floats) -> Floats:
    """Return each row's log density in each state. A design row is (covariates, 1, targets)."""
    n_equations, n_states, n_cells = coef.shape
    densities = np.zeros((design.shape[1], n_states))
    for equation in range(n_equations):
        rows = design[equation % design.shape[0]]
        constants = np.empty(n_states)
        for k in range(n_states):
            constants[k] = log(2 * pi * variance[equation, k])
        for t in range(rows.shape[0]):
            for k in range(n_states):
                fitted = 0.0
                for cell in range(n_cells):
                    fitted += rows[t, cell] * coef[equation, k, cell]
                error = rows[t, n_cells + 1 + equation] - intercept[equation, k] - fitted
                densities[t, k] -= (constants[k] + error * error / variance[equation, k]) / 2
    return densities


class Chain:
    """The current draw of every unknown, and the sweep that replaces it."""

    def __init__(
        self,
        design: Floats,
        shape: tuple[int, ...],
        path: Integers,
        n_states: int,
        rank: int,
        prior: Prior,
        partial_scan: bool,
        rng: np.random.Generator,
    ) -> None:
        self.design, self.path, self.n_states = design, path, n_states
        self.prior, self.partial_scan, self.rng = prior, partial_scan, rng
        n_cells, order = prod(shape), len(shape)
        grid = np.arange(n_cells).reshape(shape)
        self.cells = np.array([np.moveaxis(grid, mode, 0).ravel() for mode in range(order)])
        self.offsets = np.cumsum([0, *shape])
        each = (design.shape[2] - n_cells - 1, n_states)
        self.regressions = Regressions(
            factors=rng.normal(0, 0.1, (*each, rank, order, n_cells)),
            margins=np.zeros((*each, rank, sum(shape))),
            local=np.ones((*each, rank, sum(shape))),
            scales=np.full((*each, rank), 0.3),
            softness=np.full((*each, order), 0.1),
            coef=np.zeros((*each, n_cells)),
            intercept=np.zeros(each),
            variance=np.ones(each),
        )
        self.noise_scales = np.ones(each[0])
        self.transition = np.full((n_states, n_states), 1 / n_states)
        self.last_filtered = np.full(n_states, 1 / n_states)
        self.log_likelihood = -np.inf
        self.n_sweeps = 0
        self.recount()

    def recount(self) -> None:
        """Compute each state's cross products afresh, which sheds the rounding of updates."""
        self.products = np.array([self._cross(self.path == k) for k in range(self.n_states)])

    def guide(self, progress: float) -> None:
        """Steer the first quarter of a run, which is discarded, away from a common trap.

        One soft component can absorb a whole pattern while the others shrink to nothing, and the
        chain then seldom finds the low-rank fit. So all components are kept alive, and once the
        states have formed they are briefly made to fit without softness.
        """
        if progress < 1 / 4:
            np.maximum(self.regressions.scales, 0.1, out=self.regressions.scales)
        if 1 / 8 <= progress < 1 / 5:
            self.regressions.softness[:] = 1e-4

    def sweep(self) -> None:
        """Draw the regressions, the transition matrix and the path, each given the rest."""
        self.draw_regressions()
        self.draw_transition()
        self.draw_path()
        self.n_sweeps += 1
        if self.n_sweeps % _SWEEPS_BETWEEN_RECOUNTS == 0:
            self.recount()

    def draw_regressions(self) -> None:
        now = self.regressions
        for at in np.ndindex(now.variance.shape):
            equation, state = at
            now.intercept[at], now.variance[at] = update_regression(
                self.rng,
                self.prior,
                self.products[state, equation % len(self.design)],
                now.coef.shape[2] + 1 + equation,
                self.noise_scales[equation],
                now.variance[at],
                now.coef[at],
                now.factors[at],
                now.margins[at],
                now.local[at],
                now.scales[at],
                now.softness[at],
                self.cells,
                self.offsets,
                self.partial_scan and self.n_sweeps >= _FULL_SWEEPS,
            )
        shape = self.prior.noise_scale_shape + self.n_states * self.prior.noise_shape
        rates = self.prior.noise_scale_rate + (1 / now.variance).sum(axis=1)
        self.noise_scales = self.rng.standard_gamma(shape, len(rates)) / rates

    def draw_transition(self) -> None:
        weights = self.rng.standard_gamma(1.0 + count_moves(self.path, self.n_states))
        self.transition = weights / weights.sum(axis=1, keepdims=True)

    def draw_path(self) -> None:
        now = self.regressions
        densities = log_densities(self.design, now.coef, now.intercept, now.variance)
        uniform = np.full(self.n_states, 1 / self.n_states)
        filtered, self.log_likelihood = forward_logs(densities, self.transition, uniform)
        self.last_filtered = filtered[-1]
        path = sample_backwards(filtered, self.transition, self.rng.random(len(filtered)))
        # Most rows keep their state, so only those that moved are multiplied out again.
        moved = np.flatnonzero(path != self.path)
        moves = self.path[moved] * self.n_states + path[moved]
        for move in set(moves.tolist()):
            products = self._cross(moved[moves == move])
            self.products[move // self.n_states] -= products
            self.products[move % self.n_states] += products
        self.path = path

    def snapshot(self) -> dict[str, Any]:
        """Return a copy of what is worth keeping; the factors themselves are not identified."""
        return {
            "coef": self.regressions.coef.copy(),
            "intercept": self.regressions.intercept.copy(),
            "variance": self.regressions.variance.copy(),
            "transition": self.transition,
            "path": self.path.astype(np.int8),
            "last_filtered": self.last_filtered.copy(),
            "log_likelihood": self.log_likelihood,
        }

    def _cross(self, rows: NDArray[np.int64 | np.bool_]) -> Floats:
        chosen = self.design[:, rows]
        return chosen.transpose(0, 2, 1) @ chosen


_MAX_ROUNDS = 20


def identify_states(
    paths: NDArray[np.int8], variances: Floats, pivot: int
) -> tuple[Integers, Floats]:
    """Return which of each draw's states plays each role, and each row's state probabilities.

    `paths` is (draw, row) and `variances` is (draw, state). States are matched by the rows they
    hold, starting from draw `pivot`, which works even where variances overlap. The roles are then
    ordered by median variance, with states that hold no rows last.
    """
    n_states = variances.shape[1]
    members = [(paths == state).astype(np.float32) for state in range(n_states)]
    shares = np.column_stack([member[pivot] for member in members])
    players = np.zeros(variances.shape, dtype=np.int64)
    for _ in range(_MAX_ROUNDS):
        overlaps = np.stack([member @ shares for member in members], axis=2)
        matched = np.array([linear_sum_assignment(each, maximize=True)[1] for each in overlaps])
        if (matched == players).all():
            break
        players = matched
        counts = sum(member.T @ (players == state) for state, member in enumerate(members))
        shares = np.asarray(counts) / len(paths)
    typical = np.median(np.take_along_axis(variances, players, axis=1), axis=0)
    order = np.lexsort((typical, shares.sum(axis=0) < 1))
    proba = shares[:, order].astype(np.float64)
    return players[:, order], proba / proba.sum(axis=1, keepdims=True)
