"""One Markov chain of the Gibbs sampler, and the naming of states across its draws."""

from copy import deepcopy
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Integers
from msbench.errors import InputError
from msbench.regression._sweep_kernels import Draws, Regressions, run_sweeps
from msbench.regression.prior import Prior

_FULL_SWEEPS = 10
_SWEEPS_BETWEEN_RECOUNTS = 200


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
        self.design, self.path = np.ascontiguousarray(design), path.copy()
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
        # The path and the noise variances are strongly dependent, so they mix slowly. Both are
        # cheap beside a large regression, so a sweep redraws them several times.
        self._path_draws = int(np.clip(n_cells * each[0] // 60, 2, 8)) if n_states > 1 else 1
        self.n_sweeps = 0
        self.products = np.empty((n_states, len(design), design.shape[2], design.shape[2]))
        self.recount()

    def recount(self) -> None:
        """Compute each state's cross products afresh, to clear the rounding errors of updates."""
        for state, products in enumerate(self.products):
            chosen = self.design.compress(self.path == state, axis=1)
            np.matmul(chosen.mT, chosen, out=products)

    def restart_from(self, other: "Chain") -> None:
        """Take another chain's place, but keep this one's own random numbers."""
        self.regressions, self.path = deepcopy(other.regressions), other.path.copy()
        self.noise_scales = other.noise_scales.copy()
        self.recount()

    def sweep(self, times: int = 1) -> None:
        """Draw the regressions, the transition matrix and the path, each given the rest."""
        self.record(np.full(times, -1), self.blank_draws(0))

    def record(self, slots: Integers, draws: Draws) -> None:
        """Sweep once for each of `slots`, and write into that slot of `draws` unless it is -1."""
        run_sweeps(
            self.rng,
            self.prior,
            self.design,
            self.cells,
            self.offsets,
            self.regressions,
            self.noise_scales,
            self.transition,
            self.path,
            self.products,
            self._path_draws,
            _FULL_SWEEPS - self.n_sweeps if self.partial_scan else len(slots),
            slots,
            draws,
        )
        if not np.isfinite(self.regressions.coef).all():
            raise InputError(
                "the sampler ran out of precision, as it can when one value dwarfs the others or "
                "a state is fitted exactly. Check the targets for outliers, or use fewer states."
            )
        self.n_sweeps += len(slots)
        if self.n_sweeps % _SWEEPS_BETWEEN_RECOUNTS < len(slots):
            self.recount()

    def blank_draws(self, count: int) -> Draws:
        now, n_rows = self.regressions, len(self.path)
        return Draws(
            coef=np.zeros((count, *now.coef.shape)),
            intercept=np.zeros((count, *now.intercept.shape)),
            variance=np.zeros((count, *now.variance.shape)),
            transition=np.zeros((count, *self.transition.shape)),
            last_filtered=np.zeros((count, len(self.transition))),
            log_likelihood=np.zeros(count),
            path=np.zeros((count, n_rows), dtype=np.int8),
            row_moments=np.zeros((2, n_rows)),
        )


_MAX_ROUNDS = 20


def identify_states(
    paths: NDArray[np.int8], variances: Floats, pivot: int
) -> tuple[Integers, Floats]:
    """Undo label switching: return each draw's permutation, and each row's state probabilities.

    `paths` is (draw, row) and `variances` is (draw, state). States are matched by the rows they
    hold, starting from draw `pivot`, which works even where variances overlap. The states are then
    ordered by median variance, with states that hold no rows last.
    """
    n_states = variances.shape[1]
    members = [(paths == state).astype(np.float32) for state in range(n_states)]
    shares = np.column_stack([member[pivot] for member in members])
    permutations = np.zeros(variances.shape, dtype=np.int64)
    for _ in range(_MAX_ROUNDS):
        overlaps = np.stack([member @ shares for member in members], axis=2)
        matched = np.array([linear_sum_assignment(each, maximize=True)[1] for each in overlaps])
        if (matched == permutations).all():
            break
        permutations = matched
        counts = sum(member.T @ (permutations == state) for state, member in enumerate(members))
        shares = np.asarray(counts) / len(paths)
    typical = np.median(np.take_along_axis(variances, permutations, axis=1), axis=0)
    order = np.lexsort((typical, shares.sum(axis=0) < 1))
    proba = shares[:, order].astype(np.float64)
    return permutations[:, order], proba / proba.sum(axis=1, keepdims=True)
