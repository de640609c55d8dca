"""The passes over a hidden Markov chain: forward, backward, Viterbi and sampling.

No transition probability may be zero.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.errors import InputError


@kernel
def forward(density: Floats, transition: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Return the filtered probabilities, and each day's density given the days before."""
    n_days, n_states = density.shape
    filtered, predictive = np.empty((n_days, n_states)), np.empty(n_days)
    for t in range(n_days):
        total = 0.0
        for k in range(n_states):
            prior = start[k]
            if t:
                prior = 0.0
                for j in range(n_states):
                    prior += filtered[t - 1, j] * transition[j, k]
            filtered[t, k] = prior * density[t, k]
            total += filtered[t, k]
        for k in range(n_states):
            filtered[t, k] /= total
        predictive[t] = total
    return filtered, predictive


@kernel
def backward(
    density: Floats, transition: Floats, filtered: Floats, predictive: Floats
) -> tuple[Floats, Floats]:
    """Return the smoothed probabilities, and the expected number of each transition."""
    n_days, n_states = density.shape
    smoothed, counts = filtered.copy(), np.zeros((n_states, n_states))
    future, message = np.ones(n_states), np.empty(n_states)
    for t in range(n_days - 2, -1, -1):
        for k in range(n_states):
            message[k] = future[k] * (density[t + 1, k] / predictive[t + 1])
        for j in range(n_states):
            total = 0.0
            for k in range(n_states):
                step = transition[j, k] * message[k]
                counts[j, k] += filtered[t, j] * step
                total += step
            future[j] = total
            smoothed[t, j] *= total
    return smoothed, counts


@kernel
def cheapest_path(costs: Floats, penalty: float) -> tuple[Integers, float]:
    """Return the path through (days, states) costs with the least total, and that total."""
    n_days, n_states = costs.shape
    path = np.empty(n_days, dtype=np.int64)
    switched = np.empty((n_days, n_states), dtype=np.bool_)
    # Kept relative to the leader's total, so that a long history loses no precision.
    behind = np.zeros(n_states)
    total = 0.0
    for t in range(n_days):
        leader, least = 0, np.inf
        for k in range(n_states):
            switched[t, k] = behind[k] > penalty
            behind[k] = costs[t, k] + min(behind[k], penalty)
            if behind[k] < least:
                leader, least = k, behind[k]
        for k in range(n_states):
            behind[k] -= least
        total += least
        path[t] = leader
    for t in range(n_days - 1, 0, -1):
        if not switched[t, path[t]]:
            path[t - 1] = path[t]
    return path, total


def viterbi(costs: ArrayLike, penalty: float = 0.0) -> tuple[Integers, float]:
    """Return the path that minimises cost plus `penalty` per switch, and that minimum.

    `costs` is days by states; +inf forbids a state on a day. Ties favour staying, then the
    lowest state. Time and memory are proportional to the size of `costs`.

    >>> path, total = viterbi([[0, 5], [2, 1], [0, 5]], penalty=1)
    >>> path.tolist(), total
    ([0, 0, 0], 2.0)
    """
    table = np.ascontiguousarray(costs, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] == 0:
        raise InputError(f"costs must be days by states, got shape {table.shape}.")
    if not penalty >= 0:
        raise InputError(f"penalty = {penalty!r}: it should be zero or more.")
    if not (table > -np.inf).all():
        day, state = np.argwhere(~(table > -np.inf))[0]
        raise InputError(f"the cost of state {state} on day {day} is {table[day, state]}.")
    path, total = cheapest_path(table, float(penalty))
    if not np.isfinite(total):
        raise InputError("every path has an infinite cost.")
    return path, total


@kernel(reorder=True)
def log_densities(design: Floats, coef: Floats, intercept: Floats, variance: Floats) -> Floats:
    """Return each row's log density in each state. A design row is (covariates, 1, targets)."""
    n_equations, n_states, n_cells = coef.shape
    densities = np.zeros((design.shape[1], n_states))
    for equation in range(n_equations):
        rows = design[equation % design.shape[0]]
        constants = np.empty(n_states)
        for k in range(n_states):
            constants[k] = math.log(2 * math.pi * variance[equation, k])
        for t in range(rows.shape[0]):
            for k in range(n_states):
                fitted = 0.0
                for cell in range(n_cells):
                    fitted += rows[t, cell] * coef[equation, k, cell]
                error = rows[t, n_cells + 1 + equation] - intercept[equation, k] - fitted
                densities[t, k] -= (constants[k] + error * error / variance[equation, k]) / 2
    return densities


@kernel
def filter_states(densities: Floats, transition: Floats) -> float:
    """Turn log densities into filtered probabilities, in place; return the log likelihood.

    The first state is uniform.
    """
    n_rows, n_states = densities.shape
    log_likelihood = 0.0
    for t in range(n_rows):
        peak = densities[t, 0]
        for k in range(1, n_states):
            peak = max(peak, densities[t, k])
        total = 0.0
        for k in range(n_states):
            ahead = 1 / n_states
            if t > 0:
                ahead = 0.0
                for i in range(n_states):
                    ahead += densities[t - 1, i] * transition[i, k]
            densities[t, k] = ahead * math.exp(densities[t, k] - peak)
            total += densities[t, k]
        for k in range(n_states):
            densities[t, k] /= total
        log_likelihood += peak + math.log(total)
    return log_likelihood


@kernel
def sample_backwards(filtered: Floats, transition: Floats, uniforms: Floats) -> Integers:
    """Draw a whole path from its joint posterior, with one uniform number per row."""
    n_rows, n_states = filtered.shape
    path = np.empty(n_rows, dtype=np.int64)
    cumulative = np.empty(n_states)
    for t in range(n_rows - 1, -1, -1):
        total = 0.0
        for k in range(n_states):
            total += filtered[t, k] * (transition[k, path[t + 1]] if t < n_rows - 1 else 1.0)
            cumulative[k] = total
        state = 0
        while state < n_states - 1 and cumulative[state] <= uniforms[t] * total:
            state += 1
        path[t] = state
    return path
