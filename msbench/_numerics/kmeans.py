"""k-means, with an optional price on every switch between rows."""

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.chains import cheapest_path


@kernel(reorder=True)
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


@kernel
def descend(
    features: Floats, centres: Floats, penalty: float, max_iter: int
) -> tuple[Integers, float, int, bool]:
    """Alternate paths and `centres`, in place. Return path, objective, iterations, convergence."""
    path, objective = cheapest_path(half_distances(features, centres), penalty)
    for iteration in range(1, max_iter + 1):
        recentre(features, path, centres)
        previous = path
        path, objective = cheapest_path(half_distances(features, centres), penalty)
        moved = 0
        for t in range(len(path)):
            moved += path[t] != previous[t]
        if not moved:
            return path, objective, iteration, True
    return path, objective, max_iter, False
