"""k-means, with an optional price on every switch between rows."""

from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.chains import viterbi


class Descent(NamedTuple):
    path: Integers
    objective: float  # half the sum of squared distances, plus the price of the switches
    n_iter: int
    converged: bool


def random_centres(pool: Floats, n_centres: int, rng: np.random.Generator) -> Floats:
    """Draw rows as k-means++ does."""
    return spread_centres(pool, int(rng.integers(len(pool))), rng.random(n_centres - 1))


@kernel(reorder=True)
def spread_centres(pool: Floats, first: int, uniforms: Floats) -> Floats:
    """Return row `first`, then a row for each uniform, drawn by squared distance from the rest."""
    n_rows, n_features = pool.shape
    centres = np.empty((len(uniforms) + 1, n_features))
    nearest, row = np.full(n_rows, np.inf), first
    for k in range(len(centres)):
        for i in range(n_features):
            centres[k, i] = pool[row, i]
        if k < len(uniforms):
            distances, total = half_distances(pool, centres[k : k + 1]), 0.0
            for t in range(n_rows):
                nearest[t] = min(nearest[t], distances[t, 0])
                total += nearest[t]
            row, passed = 0, nearest[0]
            while passed < uniforms[k] * total and row < n_rows - 1:
                row += 1
                passed += nearest[row]
    return centres


@kernel(inline=True)
def half_distances(features: Floats, centres: Floats) -> Floats:
    """Return half the squared distance from each day to each centre."""
    n_days, n_features = features.shape
    costs = np.empty((n_days, len(centres)))
    for t in range(n_days):
        for k in range(len(centres)):
            total = 0.0
            for i in range(n_features):
                total += (features[t, i] - centres[k, i]) ** 2
            costs[t, k] = total / 2
    return costs


@kernel
def recentre(features: Floats, path: Integers, centres: Floats) -> None:
    """Move each centre to the mean of its days; one that has no days stays."""
    counts = np.zeros(len(centres))
    sums = np.zeros(centres.shape)
    for t in range(len(path)):
        state = path[t]
        counts[state] += 1
        for i in range(features.shape[1]):
            sums[state, i] += features[t, i]
    for k in range(len(centres)):
        if counts[k]:
            for i in range(features.shape[1]):
                centres[k, i] = sums[k, i] / counts[k]


@kernel(reorder=True)
def descend(features: Floats, centres: Floats, penalty: float, max_iter: int) -> Descent:
    """Alternate paths and `centres`, in place, until the path stays the same."""
    path, objective = viterbi(half_distances(features, centres), penalty)
    for iteration in range(1, max_iter + 1):
        recentre(features, path, centres)
        previous = path
        path, objective = viterbi(half_distances(features, centres), penalty)
        moved = 0
        for t in range(len(path)):
            moved += path[t] != previous[t]
        if not moved:
            return Descent(path, objective, iteration, True)
    return Descent(path, objective, max_iter, False)
