"""The Student-t Laplacian of given degrees and given components.

It minimises f(L) - logdet(L + J), where J projects on the components' indicators and f is the
mean of (p + nu) log(1 + x'Lx / nu). This is the ADMM of Cardoso, Ying and Palomar (2021) in its
Douglas-Rachford form, with two changes that save most of its iterations: the step in the weights
is solved exactly, degrees included, and the iterates are extrapolated (Anderson acceleration).
"""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import eigh
from scipy.linalg import blas, lapack

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.student_t import day_weights, misfit
from msbench.graphs.estimator import Report, laplacian, pair_variances

_RELAXATION = 1.5
_MEMORY = 6
# The days' weights move slowly, so early on it is enough to renew them every fifth iteration.
_LAZY_ITERATIONS = 80
# The Student-t loss is concave, so the iteration can diverge under a smaller ADMM penalty.
_LEAST_PENALTY = 4.0


class Loss:
    """The data term f. `series` has one row per asset; an infinite index is the Gaussian case."""

    def __init__(self, series: Floats, tail_index: float) -> None:
        self.series, self.tail_index = series, tail_index
        self._scratch = np.empty(series.shape)
        self._gaussian = None
        if np.isinf(tail_index):
            self._gaussian = pair_variances(series @ series.T / series.shape[1])

    def value(self, precision: Floats) -> float:
        squares = self._squared_distances(precision)
        if self._gaussian is None:
            squares = misfit(squares, len(precision), self.tail_index)
        return float(squares.mean())

    def gradient(self, precision: Floats) -> Floats:
        """Return the slope of f in each edge's weight."""
        if self._gaussian is not None:
            return self._gaussian
        n_assets, n_days = self.series.shape
        squares = self._squared_distances(precision)
        shares = day_weights(squares, n_assets, self.tail_index) / n_days
        weighted = np.multiply(self.series, np.sqrt(shares), out=self._scratch)
        return pair_variances(weighted @ weighted.T)

    def _squared_distances(self, precision: Floats) -> Floats:
        # A symmetric form needs one triangle only, which halves the product.
        triangle = 2 * precision
        np.fill_diagonal(triangle, precision.diagonal())
        np.copyto(self._scratch, self.series)
        product = blas.dtrmm(1.0, triangle.T, self._scratch.T, side=1, overwrite_b=True)
        return np.einsum("it,it->t", product.T, self.series).clip(0)


@dataclass(frozen=True)
class Solution:
    """`residual` is the largest violation of the degrees and of the KKT conditions."""

    weights: Floats
    objective: float
    residual: float
    n_iter: int


def solve(
    loss: Loss, degrees: Floats, labels: Integers, tol: float, max_iter: int, report: Report
) -> Solution:
    """Fit the graph whose components are `labels`. The degrees should average 1."""
    n_assets = len(degrees)
    together = labels[:, None] == labels
    null = together / together.sum(axis=1)
    allowed = together & ~np.eye(n_assets, dtype=bool)
    barrier = np.where(allowed, 0, np.inf)
    weights = allowed / allowed.sum(axis=1)
    shifts = np.zeros(n_assets)
    penalty, gap, check_below = 10.0, 1.0, tol / 2
    point = laplacian(weights)
    anderson = _Anderson(point.size)

    for n_iter in range(1, max_iter + 1):
        # The null space is lifted to where the proximal step maps it to exactly 1.
        values, root = eigh(point + (1 - 1 / penalty) * null)
        spectrum = (values + np.sqrt(values**2 + 4 / penalty)) / 2
        root *= np.sqrt(spectrum)
        precision = root @ root.T - null
        if n_iter % 8 == 0:
            # The best penalty is about the geometric mean of logdet's extreme curvatures.
            better = max(_LEAST_PENALTY, 0.8 / (spectrum[0] * spectrum[-1]))
            if not 0.5 < better / penalty < 2:
                point = precision + (point - precision) * penalty / better
                shifts *= penalty / better
                penalty, anderson = better, _Anderson(point.size)

        if n_iter % 5 == 1 or n_iter > _LAZY_ITERATIONS:
            # The gradient is taken at `precision`, as the weights' graph may still be disconnected.
            half_slope = loss.gradient(precision) / 2 + barrier
        reflected = 2 * precision - point
        wanted = half_slope / -penalty - reflected
        balance(wanted, degrees, 0.0, shifts, max(0.1 * gap / penalty, 1e-14), weights)
        step = laplacian(weights) - precision
        gap = penalty * np.sqrt(np.vecdot(step, step).max())
        report(gap)
        if gap <= check_below or n_iter == max_iter:
            multipliers = penalty * (2 * shifts + reflected.diagonal() - degrees)
            off_degree = float(np.abs(weights.sum(axis=1) - degrees).max())
            residual = max(_stationarity(loss, weights, multipliers, null), off_degree)
            if residual <= tol:
                break
            check_below = gap * max(tol / residual, 0.1)
        point = anderson.next(point, step)

    fitted = laplacian(weights)
    objective = loss.value(fitted) - np.linalg.slogdet(fitted + null)[1]
    return Solution(weights, objective, residual, n_iter)


def _stationarity(loss: Loss, weights: Floats, multipliers: Floats, null: Floats) -> float:
    """Return the largest violation of the KKT conditions, over the pairs within a component."""
    fitted = laplacian(weights)
    try:
        resistances = pair_variances(np.linalg.inv(fitted + null))
    except np.linalg.LinAlgError:
        return np.inf
    gradient = loss.gradient(fitted) - resistances + multipliers[:, None] + multipliers
    return float(np.abs(np.minimum(weights, gradient)[np.triu(null > 0, 1)]).max())


class _Anderson:
    """Anderson acceleration over the last few iterates, which restarts when the step grows."""

    def __init__(self, size: int) -> None:
        self._steps = np.empty((_MEMORY, size))
        self._ends = np.empty((_MEMORY, size))
        self._products = np.empty((_MEMORY, _MEMORY))
        self._count = 0

    def next(self, point: Floats, step: Floats) -> Floats:
        flat = step.ravel()
        last = (self._count - 1) % _MEMORY
        if self._count > 1 and flat @ flat > 2 * self._products[last, last]:
            self._count = 0
            return self._ends[last].reshape(point.shape).copy()
        slot = self._count % _MEMORY
        self._count += 1
        used = min(self._count, _MEMORY)
        self._steps[slot] = flat
        self._ends[slot] = point.ravel() + _RELAXATION * flat
        self._products[slot, :used] = self._products[:used, slot] = self._steps[:used] @ flat
        self._products[slot, slot] += 1e-9 * self._products[slot, slot] + 1e-100
        mix = lapack.dposv(self._products[:used, :used], np.ones(used))[1]
        return (mix / mix.sum() @ self._ends[:used]).reshape(point.shape)


@kernel(reorder=True)
def balance(
    wanted: Floats, degrees: Floats, slack: float, shifts: Floats, tol: float, weights: Floats
) -> None:
    """Set weights[i, j] = max(0, wanted[i, j] - shifts[i] - shifts[j]), updating `shifts`.

    Row i ends up summing to degrees[i] + slack * shifts[i]. With no slack, that is the nearest
    graph of those degrees. Forbidden pairs, the diagonal among them, are -inf in `wanted`.
    """
    n_assets = degrees.size
    for _ in range(200):
        worst = 0.0
        for i in range(n_assets):
            # A row's sum is convex and piecewise linear in its shift, so Newton's method is exact.
            for _ in range(n_assets):
                shift, total, count = shifts[i], 0.0, 0.0
                for j in range(n_assets):
                    weight = wanted[i, j] - shifts[j] - shift
                    total += weight if weight > 0 else 0.0
                    count += 1.0 if weight > 0 else 0.0
                excess = total - degrees[i] - slack * shift
                worst = max(worst, abs(excess))
                if count + slack > 0:
                    shifts[i] += excess / (count + slack)
                else:
                    top = -np.inf
                    for j in range(n_assets):
                        top = max(top, wanted[i, j] - shifts[j])
                    shifts[i] = top - degrees[i]
                if abs(excess) <= tol:
                    break
        if worst <= tol:
            break
    for i in range(n_assets):
        for j in range(n_assets):
            weight = wanted[i, j] - (shifts[i] + shifts[j])
            weights[i, j] = weight if weight > 0 else 0.0
