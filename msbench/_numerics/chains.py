"""Forward, backward and Viterbi passes over a hidden Markov chain, and statistics of paths.

Densities are days by states, and each day's may be scaled freely. No transition probability may be
zero. The ceiling has its own passes, so that it checks these independently.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from msbench._arrays import Floats, Indices, Integers
from msbench._jit import kernel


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


def forward_backward(
    density: Floats, transition: Floats, start: Floats
) -> tuple[Floats, Floats, float]:
    """Return the smoothed probabilities, each transition's expected number, and the log likelihood.

    Here densities and probabilities are states by days, so that NumPy's loops run along the days.
    """
    past, future = density.copy(), density.copy()
    log_likelihood = _both_ways(past, future, transition, start)
    return past, _join(past, future, transition), log_likelihood


@kernel
def _both_ways(past: Floats, future: Floats, transition: Floats, start: Floats) -> float:
    """Multiply each day's density by that of the days before it, and by that of those after it.

    Return the log likelihood. Each step depends on the one before, so the processor can overlap
    the two passes at no extra cost. They rescale only when near underflow or overflow.
    """
    n_states, n_days = past.shape
    log_scale = last = 0.0
    for k in range(n_states):
        past[k, 0] *= start[k]
    for step in range(1, n_days):
        # Unsigned indices spare Numba its check for negative ones.
        t, before = np.uint64(step), np.uint64(step - 1)
        u, after = np.uint64(n_days - 1 - step), np.uint64(n_days - step)
        so_far = to_come = 0.0
        for k in range(n_states):
            into, out_of = past[0, before] * transition[0, k], future[0, after] * transition[k, 0]
            for j in range(1, n_states):
                into += past[j, before] * transition[j, k]
                out_of += future[j, after] * transition[k, j]
            into, out_of = into * past[k, t], out_of * future[k, u]
            past[k, t], future[k, u] = into, out_of
            so_far += into
            to_come += out_of
        if not (1e-30 < so_far < 1e30 and 1e-30 < to_come < 1e30):
            log_scale += math.log(so_far)
            for k in range(n_states):
                past[k, t] /= so_far
                future[k, u] /= to_come
    for k in range(n_states):
        last += past[k, -1]
    for k in range(n_states):
        past[k, -1] /= last
    return log_scale + math.log(last)


@kernel(reorder=True)
def _join(past: Floats, future: Floats, transition: Floats) -> Floats:
    """Turn `past` into smoothed probabilities, and return each transition's expected number."""
    n_states, n_moves = len(past), past.shape[1] - 1
    ahead, totals = np.zeros((n_states, n_moves)), np.zeros(n_moves)
    for j in range(n_states):
        for k in range(n_states):
            chance = transition[j, k]
            for t in range(n_moves):
                ahead[j, t] += chance * future[k, t + 1]
        for t in range(n_moves):
            totals[t] += past[j, t] * ahead[j, t]
    counts = np.zeros((n_states, n_states))
    for j in range(n_states):
        for t in range(n_moves):
            past[j, t] /= totals[t]
        for k in range(n_states):
            total = 0.0
            for t in range(n_moves):
                total += past[j, t] * future[k, t + 1]
            counts[j, k] = transition[j, k] * total
        for t in range(n_moves):
            past[j, t] *= ahead[j, t]
    return counts


def smooth(density: Floats, transition: Floats, start: Floats) -> Floats:
    """Return each day's state probabilities given all the days."""
    smoothed = forward_backward(density.T / density.max(axis=1), transition, start)[0]
    return np.ascontiguousarray((smoothed / smoothed.sum(axis=0)).T)


@kernel
def viterbi(costs: Floats, penalty: float) -> tuple[Integers, float]:
    """Return the path that minimises cost plus `penalty` per switch, and that minimum.

    `costs` is days by states; +inf forbids a state on a day. Ties favour staying, then the
    lowest state.

    >>> path, total = viterbi(np.array([[0.0, 5], [2, 1], [0, 5]]), 1.0)
    >>> path.tolist(), total
    ([0, 0, 0], 2.0)
    """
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


def count_moves(path: NDArray[np.integer], n_states: int) -> Integers:
    """Return how often a path goes from each state (row) to each state (column)."""
    moves = path[:-1].astype(np.int64) * n_states + path[1:]
    return np.bincount(moves, minlength=n_states**2).reshape(n_states, n_states)


def estimated_transition(path: NDArray[np.integer], n_states: int) -> tuple[Floats, Floats]:
    """Return a path's transition matrix, with every move possible, and the states' shares."""
    days = np.bincount(path, minlength=n_states) + 1e-3
    shares = days / days.sum()
    counts = count_moves(path, n_states) + shares  # a prior worth one move from each state
    return counts / counts.sum(axis=1, keepdims=True), shares


def path_cost(path: Integers) -> float:
    """Return minus the log probability of a path, under the Markov chain that fits it best."""
    moves = count_moves(path, path.max() + 1)
    return -float(xlogy(moves, moves / np.maximum(moves.sum(axis=1, keepdims=True), 1)).sum())


def calmest_first(path: NDArray[np.integer], variance: Floats, n_states: int) -> Indices:
    """Return the states in order of their days' mean `variance`; any without days come last."""
    counts = np.bincount(path, minlength=n_states)
    totals = np.bincount(path, weights=variance, minlength=n_states)
    return np.argsort(np.where(counts > 0, totals / np.maximum(counts, 1), np.inf), kind="stable")
