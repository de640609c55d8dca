"""The loops of one ICC iteration. They work in float32, on returns that are standardised first."""

import numpy as np

from msbench._arrays import Floats, Integers, Singles
from msbench._jit import kernel


@kernel
def gather(
    by_day: Singles, days: Integers, weights: Floats, origin: Singles
) -> tuple[Singles, Floats]:
    """Return those days' deviations from `origin` times the root of their weight, and their sum."""
    rows = np.empty((days.size, origin.size), dtype=np.float32)
    total = np.zeros(origin.size)
    for position in range(days.size):
        source, target = by_day[days[position]], rows[position]
        weight = weights[days[position]]
        root = np.float32(np.sqrt(weight))
        for i in range(origin.size):
            deviation = source[i] - origin[i]
            target[i] = root * deviation
            total[i] += weight * deviation
    return rows, total


@kernel
def covariance_blocks(
    products: Singles, shift: Floats, units: Floats, variances: Floats, cliques: Integers
) -> Floats:
    """Return each clique's covariance: the scatter scaled by `units`, around `variances`."""
    n_cliques, size = cliques.shape
    blocks = np.empty((n_cliques, size, size))
    for clique in range(n_cliques):
        for row in range(size):
            i = max(cliques[clique, row], 0)
            blocks[clique, row, row] = variances[i]
            for column in range(row):
                j = max(cliques[clique, column], 0)
                scatter = products[max(i, j), min(i, j)] - shift[i] * shift[j]
                value = scatter * units[i] * units[j]
                blocks[clique, row, column] = blocks[clique, column, row] = value
    return blocks


@kernel(reorder=True)
def logo_distances(
    by_asset: Singles, mean: Floats, cliques: Integers, slopes: Floats, residuals: Floats
) -> Floats:
    """Return each day's squared Mahalanobis distance, as a sum of squared regression residuals."""
    n_days = by_asset.shape[1]
    distances = np.zeros(n_days)
    recent = np.zeros(n_days, dtype=np.float32)
    for row in range(len(cliques)):
        a, b, c, v = cliques[row, 0], cliques[row, 1], cliques[row, 2], cliques[row, 3]
        on_a, on_b, on_c = slopes[row, 0], slopes[row, 1], slopes[row, 2]
        intercept = np.float32(mean[v] - on_a * mean[a] - on_b * mean[b] - on_c * mean[c])
        slope_a, slope_b, slope_c = np.float32(on_a), np.float32(on_b), np.float32(on_c)
        precision = np.float32(1 / residuals[row])
        a, b, c = max(a, 0), max(b, 0), max(c, 0)
        for t in range(n_days):
            error = by_asset[v, t] - intercept - slope_a * by_asset[a, t]
            error -= slope_b * by_asset[b, t] + slope_c * by_asset[c, t]
            recent[t] += error * error * precision
        # Short float32 sums are fast; the long one is float64.
        if row % 32 == 31 or row == len(cliques) - 1:
            for t in range(n_days):
                distances[t] += recent[t]
                recent[t] = 0
    return distances


@kernel
def student_scales(distances: Floats, path: Integers, n_states: int, dofs: Floats) -> Floats:
    """Return the likeliest Student-t scale, states by `dofs`, of distances per asset.

    `dofs` are per asset too. The update (Kent, Tyler and Vardi 1994) settles in a few steps.
    """
    scales = np.ones((n_states, dofs.size))
    for _ in range(8):
        totals, masses = np.zeros(scales.shape), np.zeros(scales.shape)
        for t in range(path.size):
            k = path[t]
            for j in range(dofs.size):
                weight = 1 / (dofs[j] * scales[k, j] + distances[t])
                totals[k, j] += weight * distances[t]
                masses[k, j] += weight
        for k in range(n_states):
            for j in range(dofs.size):
                scales[k, j] = max(totals[k, j] / masses[k, j], 1e-12)
    return scales
