"""The covariance forecasts that are mixed, and the learning of their weights.

Each of the first five experts is a running correlation matrix with deviations of its own. Three
cover what the market factor leaves of each asset, with the factor as a last row; two cover whole
returns. The sixth is the factor with uncorrelated residuals, which shrinks the others. Only lower
triangles are kept, row after row.
"""

from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats, Indices
from msbench._jit import kernel
from msbench._numerics.cholesky import dot, factorise, invert_transposed, multiply, solve, whiten

FAST, MEDIUM, SLOW, SCALED, PLAIN, DIAGONAL = range(6)
DECAYS = 0.5 ** (1 / np.array([15, 90, 750, 90, 15]))
PRIOR_LOG_WEIGHTS = np.log([1, 2, 3, 2, 1, 1])
_PRIOR_PRECISION = 5.0
_FURTHEST = 8.0  # the furthest a log weight may stray from its prior, so that it can recover
_MEMORY = 500  # the half-life of the evidence on weights, in rows
_DEGREES_OF_FREEDOM = 20.0  # of the Student-t likelihood that the weights maximise
_JITTER = 1e-4  # Added to each variance in proportion, it keeps duplicate assets invertible.


class Parts(NamedTuple):
    """The deviations and factor loadings that turn the running correlations into covariances."""

    deviations: Floats  # experts by assets
    levels: Floats  # each asset's slow deviation
    direction: Floats  # each asset's loading on the factor, in units of `levels`
    market: Floats  # the portfolio that tracks the factor; new assets have no weight
    factor_variance: float


@kernel(inline=True)
def place(i: int, j: int) -> int:
    """Return where row i and column j <= i of a triangle are kept."""
    return i * (i + 1) // 2 + j


@kernel
def accumulate(triangle: Floats, decay: float, weight: float, row: Floats) -> None:
    """Decay a triangle's first len(row) rows, and add a weighted outer product."""
    for i in range(len(row)):
        products, value = triangle[place(i, 0) :], weight * row[i]
        for j in range(i + 1):
            products[j] = decay * products[j] + value * row[j]


@kernel
def mix(triangles: Floats, parts: Parts, weights: Floats, out: Floats) -> None:
    """Write the lower triangle of the experts' weighted sum."""
    deviations, levels, direction, _, factor_variance = parts
    n = len(levels)
    scales, loadings, crossed = np.empty((DIAGONAL, n)), np.empty(n), np.empty(n)
    with_factor = weights[FAST] + weights[MEDIUM] + weights[SLOW] + weights[DIAGONAL]
    for i in range(n):
        loadings[i] = levels[i] * direction[i]
        crossed[i] = with_factor * factor_variance * loadings[i] / 2
    for k in range(DIAGONAL):
        for i in range(n):
            scales[k, i] = deviations[k, i] / np.sqrt(triangles[k, place(i, i)])
        if k <= SLOW and triangles[k, place(n, n)] > 1e-100:
            factor = weights[k] * np.sqrt(factor_variance / triangles[k, place(n, n)])
            for i in range(n):
                crossed[i] += factor * scales[k, i] * triangles[k, place(n, i)]
    # One loop over all the experts takes half the time of one for each.
    s0, s1, s2, s3, s4 = scales[0], scales[1], scales[2], scales[3], scales[4]
    for i in range(n):
        row, cross, loading, first = out[i], crossed[i], loadings[i], place(i, 0)
        w0, w1, w2 = weights[0] * s0[i], weights[1] * s1[i], weights[2] * s2[i]
        w3, w4 = weights[3] * s3[i], weights[4] * s4[i]
        for j in range(np.uint64(i + 1)):
            at = np.uint64(first) + j
            row[j] = (
                cross * loadings[j]
                + loading * crossed[j]
                + w0 * s0[j] * triangles[0, at]
                + w1 * s1[j] * triangles[1, at]
                + w2 * s2[j] * triangles[2, at]
                + w3 * s3[j] * triangles[3, at]
                + w4 * s4[j] * triangles[4, at]
            )
        row[i] = (row[i] + weights[DIAGONAL] * deviations[DIAGONAL, i] ** 2) * (1 + _JITTER)


@kernel(inline=True)
def mix_some(
    triangles: Floats, parts: Parts, weights: Floats, assets: Indices, work: Floats
) -> Floats:
    """Return `mix` for the given assets, in ascending order. `work` is overwritten."""
    mix(triangles, parts, weights, work)
    if len(assets) == len(work):
        return work
    some = np.empty((len(assets), len(assets)))
    for i in range(len(assets)):
        for j in range(i + 1):
            some[i, j] = work[assets[i], assets[j]]
    return some


@kernel
def shares(log_weights: Floats) -> Floats:
    weights, total = np.empty(len(log_weights)), 0.0
    for k in range(len(weights)):
        weights[k] = np.exp(log_weights[k])
        total += weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    return weights


@kernel
def step_weights(
    log_weights: Floats,
    information: Floats,
    triangles: Floats,
    parts: Parts,
    assets: Indices,
    row: Floats,
    root: Floats,
    age: float,
    gap: int,
) -> None:
    """Take a Newton step on the likelihood of `row`, whose forecast has the factor `root`.

    The curvature is the average information (Gilmour, Thompson and Cullis 1995), which needs no
    product of matrices. `age` rows have been seen, and the last step was `gap` rows ago.
    """
    n, n_experts = len(row), len(log_weights)
    weights, white, solved = shares(log_weights), row.copy(), row.copy()
    whiten(root, white)
    solve(root, solved)
    trust = (n + _DEGREES_OF_FREEDOM) / (dot(white, white, n) + _DEGREES_OF_FREEDOM)
    precision, work = _precision(root), np.empty((len(parts.levels), len(parts.levels)))
    slope, moves, total = np.empty(n_experts), np.empty((n_experts, n)), 0.0
    for k in range(n_experts):
        alone = np.zeros(n_experts)
        alone[k] = weights[k]
        expert = mix_some(triangles, parts, alone, assets, work)
        move, trace = multiply(expert, solved), 0.0
        for i in range(n):
            trace += 2 * dot(precision[i], expert[i], i) + precision[i, i] * expert[i, i]
        slope[k] = (trust * dot(solved, move, n) - trace) / 2
        total += slope[k]
        whiten(root, move)
        for i in range(n):
            moves[k, i] = move[i] - weights[k] * white[i]
    # The best weights change fastest while the matrices are young, so memory grows with age.
    decay = 0.5 ** (gap / min(_MEMORY, age / 2))
    curvature = np.empty((n_experts, n_experts))
    for k in range(n_experts):
        for other in range(k + 1):
            gained = trust * dot(moves[k], moves[other], n) / 2
            curvature[k, other] = information[k, other] = decay * information[k, other] + gained
        curvature[k, k] += _PRIOR_PRECISION
        strayed = log_weights[k] - PRIOR_LOG_WEIGHTS[k]
        slope[k] -= weights[k] * total + (1 - decay) * _PRIOR_PRECISION * strayed
    factor = factorise(curvature)
    if not len(factor):
        return
    solve(factor, slope)
    shortening = 1.0
    for k in range(n_experts):
        shortening = max(shortening, 2 * abs(slope[k]))
    for k in range(n_experts):
        strayed = log_weights[k] + slope[k] / shortening - PRIOR_LOG_WEIGHTS[k]
        log_weights[k] = PRIOR_LOG_WEIGHTS[k] + min(max(strayed, -_FURTHEST), _FURTHEST)


@kernel
def _precision(root: Floats) -> Floats:
    """Return the lower triangle of the inverse of root @ root.T."""
    n = len(root)
    inverse, precision = np.empty((n, n)), np.empty((n, n))
    invert_transposed(root, inverse)
    for i in range(n):
        for j in range(i + 1):
            precision[i, j] = dot(inverse[i, i:], inverse[j, i:], n - i)
    return precision
