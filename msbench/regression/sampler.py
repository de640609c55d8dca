"""One Markov chain of the Gibbs sampler, and the naming of states across its draws."""

from copy import deepcopy
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Integers
from msbench.regression._gibbs_kernels import update_regression
from msbench.regression._path_kernels import state_errors, update_path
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
        self.row_scores = np.full(len(path), -np.inf)
        # The path and the noise hold each other back, and redrawing both is cheap beside a large
        # regression.
        self._path_draws = int(np.clip(n_cells * each[0] // 60, 2, 8)) if n_states > 1 else 1
        self._scratch = np.empty((n_cells, n_cells))
        self.n_sweeps = 0
        self.recount()

    def recount(self) -> None:
        """Compute each state's cross products afresh, which sheds the rounding of updates."""
        self.products = np.array([self._cross(self.path == k) for k in range(self.n_states)])

    def restart_from(self, other: "Chain") -> None:
        """Take another chain's place, but keep this one's own random numbers."""
        self.regressions, self.path = deepcopy(other.regressions), other.path.copy()
        self.noise_scales = other.noise_scales.copy()
        self.recount()

    def sweep(self) -> None:
        """Draw the regressions, the transition matrix and the path, each given the rest."""
        self.draw_regressions()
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
                self._scratch,
            )
        shape = self.prior.noise_scale_shape + self.n_states * self.prior.noise_shape
        rates = self.prior.noise_scale_rate + (1 / now.variance).sum(axis=1)
        self.noise_scales = self.rng.standard_gamma(shape, len(rates)) / rates

    def draw_path(self) -> None:
        now = self.regressions
        path, self.transition, filtered, self.row_scores = update_path(
            self.rng,
            self.prior,
            state_errors(self.design, now.coef),
            self.path,
            self.noise_scales,
            now.intercept,
            now.variance,
            self._path_draws,
        )
        self.last_filtered = filtered[-1]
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
            "log_likelihood": self.row_scores.sum(),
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
