"""Laplacians of free degrees, by Newton's method over weights that cannot be negative.

Each minimises the sum of the edges' costs times their weights, plus a function of the Laplacian's
spectrum. A step costs one factorisation. Its direction comes from conjugate gradients over an
active set: the pairs that have an edge, and those that most violate the KKT conditions. So it needs
no further cubic work.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from msbench._arrays import Floats, Indices
from msbench._jit import kernel
from msbench.graphs.estimator import Report, laplacian, pair_variances

_NEW_EDGES_PER_ASSET = 4
_MOST_CONJUGATE_STEPS = 200
_MOST_HALVINGS = 40


class Expansion(NamedTuple):
    """An objective near given weights. `slopes` has its derivative in each pair's weight.

    The curvature between two edges, with incidence vectors a and b, is taken to be the sum of
    (a'Mb)^2 over the matrices M in `metrics`.
    """

    value: float
    slopes: Floats
    metrics: list[Floats]


def likelihood(weights: Floats, costs: Floats) -> Expansion:
    """Expand tr(SL) - logdet(L + J), which is infinite once the graph has fallen apart."""
    lift = np.median(weights.sum(axis=1))
    factor, failed = lapack.dpotrf((laplacian(weights) + lift / len(weights)).T, overwrite_a=True)
    if failed or lift == 0:
        return Expansion(np.inf, costs, [])
    value = np.vdot(costs, weights) / 2 - 2 * np.log(factor.diagonal()).sum() + np.log(lift)
    triangle = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = np.ascontiguousarray(triangle + triangle.T)
    np.fill_diagonal(inverse, inverse.diagonal() / 2)
    return Expansion(value, costs - pair_variances(inverse), [inverse])


def minimise(
    expand: Callable[[Floats], Expansion],
    weights: Floats,
    costs: Floats,
    tol: float,
    max_iter: int,
    report: Report,
) -> tuple[Floats, int, bool]:
    """Descend until the KKT conditions hold; return the weights, the steps and whether they do.

    Each pair's weight and slope are measured against its own cost.
    """
    upper = np.triu_indices(len(weights), 1)
    units, here = costs[upper], expand(weights)
    for n_iter in range(max_iter):
        present, slopes = weights[upper], here.slopes[upper]
        violations = np.minimum(present * units, slopes / units)
        residual = np.abs(violations).max()
        report(residual)
        if residual <= tol:
            return weights, n_iter, True
        entering = np.flatnonzero((present == 0) & (slopes < 0))
        if len(entering) > (room := _NEW_EDGES_PER_ASSET * len(weights)):
            entering = entering[np.argpartition(violations[entering], room)[:room]]
        free = np.union1d(np.flatnonzero(present), entering)
        ends = upper[0][free], upper[1][free]
        start, slopes = present[free], slopes[free]
        move = _model_minimum(here.metrics, ends, start, slopes, min(0.1, residual**0.5)) - start
        # Close to the minimum, a step gains less than the objective's rounding error.
        ceiling = here.value + 1e-14 * len(weights) * (100 + start.max() * units.max())
        for _ in range(_MOST_HALVINGS):
            trial = np.zeros_like(weights)
            trial[ends] = trial[ends[::-1]] = start + move
            here = expand(trial)
            if here.value <= ceiling + 1e-4 * slopes @ move:
                break
            move /= 2
        else:
            return weights, n_iter, False
        weights = trial
    return weights, max_iter, False


def _model_minimum(
    metrics: list[Floats],
    ends: tuple[Indices, Indices],
    weights: Floats,
    slopes: Floats,
    tol: float,
) -> Floats:
    """Minimise the quadratic model by conjugate gradients, with each step cut off at zero."""

    def curved(change: Floats) -> Floats:
        return np.add.reduce([curvature_times(metric, *ends, change) for metric in metrics])

    i, j = ends
    diagonal = sum((metric[i, i] + metric[j, j] - 2 * metric[i, j]) ** 2 for metric in metrics)
    direction = previous = np.zeros_like(weights)
    size, goal = np.inf, 0.0
    for _ in range(_MOST_CONJUGATE_STEPS):
        descent = -slopes * ((weights > 0) | (slopes < 0)) / diagonal
        momentum = max(float((previous - descent) @ slopes) / size, 0)  # Polak and Ribiere's
        size = -float(descent @ slopes)
        if size <= (goal := goal or tol**2 * size):
            break
        direction, previous = descent + momentum * direction * (weights > 0), descent
        if direction @ slopes >= 0:
            direction = descent
        bend = curved(direction)
        length = -(direction @ slopes) / (direction @ bend)
        move, bend = length * direction, length * bend
        while (weights + move < 0).any():
            cut = np.maximum(move, -weights)
            cut_bend = bend + curved(cut - move)
            gains = cut @ (slopes + cut_bend / 2) < 0
            move, bend = (cut, cut_bend) if gains else (move / 2, bend / 2)
        weights, slopes = weights + move, slopes + bend
    return weights


@kernel(reorder=True)
def curvature_times(metric: Floats, first: Indices, second: Indices, change: Floats) -> Floats:
    """Return b'MLMb for each edge's incidence vector b, where L is the Laplacian of `change`."""
    n_assets = len(metric)
    pulled = np.zeros((n_assets, n_assets))
    for edge in range(len(change)):
        i, j, amount = first[edge], second[edge], change[edge]
        if amount != 0:
            for a in range(n_assets):
                pull = amount * (metric[i, a] - metric[j, a])
                pulled[i, a] += pull
                pulled[j, a] -= pull
    turned = pulled.T.copy()
    result = np.empty(len(change))
    for edge in range(len(change)):
        i, j, total = first[edge], second[edge], 0.0
        for a in range(n_assets):
            total += (metric[i, a] - metric[j, a]) * (turned[i, a] - turned[j, a])
        result[edge] = total
    return result
