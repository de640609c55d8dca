"""Gibbs updates of the path, given the coefficients. Loops only; they trust `sampler.py`.

`errors` is (equation, state, row): each target less its fitted value, before the intercept.
"""

import math

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.chains import forward
from msbench.regression._random_kernels import draw_noise
from msbench.regression._vector_kernels import SPARE_ROWS, add_rows
from msbench.regression.prior import Prior

Rng = np.random.Generator

_PANEL = 20  # rows of a cross product that are multiplied out at a time


@kernel
def state_errors(design: Floats, coef: Floats) -> Floats:
    """Return the errors of every state on every row."""
    n_equations, n_states, n_cells = coef.shape
    errors = np.empty((n_equations, n_states, design.shape[1]))
    for e in range(n_equations):
        for k in range(n_states):
            weights = np.zeros(design.shape[2])
            weights[n_cells + 1 + e] = 1.0
            for cell in range(n_cells):
                weights[cell] = -coef[e, k, cell]
            np.dot(design[e % len(design)], weights, errors[e, k])
    return errors


@kernel
def filter_states(
    errors: Floats, intercept: Floats, variance: Floats, transition: Floats, scores: Floats
) -> Floats:
    """Return the filtered probabilities, as (row, state).

    Unless it is empty, `scores` is set to each row's log density given the rows before.
    """
    n_equations, n_states, n_rows = errors.shape
    density, peaks = np.zeros((n_states, n_rows)), np.full(n_rows, -np.inf)
    for k in range(n_states):
        for e in range(n_equations):
            constant, weight = math.log(2 * math.pi * variance[e, k]) / 2, 0.5 / variance[e, k]
            centre = intercept[e, k]
            for t in range(n_rows):
                error = errors[e, k, t] - centre
                density[k, t] -= constant + weight * error * error
        for t in range(n_rows):
            peaks[t] = max(peaks[t], density[k, t])
    for k in range(n_states):
        for t in range(n_rows):
            # The floor keeps the filter clear of subnormal numbers, which are slow.
            density[k, t] = math.exp(max(density[k, t] - peaks[t], -200.0))
    filtered, predictive = forward(density.T, transition, np.full(n_states, 1 / n_states))
    for t in range(scores.size):
        scores[t] = peaks[t] + math.log(predictive[t])
    return filtered


@kernel
def sample_backwards(rng: Rng, filtered: Floats, transition: Floats, path: Integers) -> None:
    """Set `path` to a draw from its joint posterior."""
    n_rows, n_states = filtered.shape
    onward = np.ones(n_states)  # each state's probability of moving to the one drawn last
    for t in range(n_rows - 1, -1, -1):
        row, total = np.uint64(t), 0.0
        for k in range(n_states):
            total += filtered[row, k] * onward[k]
        state, left = 0, rng.random() * total - filtered[row, 0] * onward[0]
        while left >= 0 and state < n_states - 1:
            state += 1
            left -= filtered[row, state] * onward[state]
        path[row] = state
        for k in range(n_states):
            onward[k] = transition[k, state]


@kernel
def draw_transition(rng: Rng, path: Integers, transition: Floats) -> None:
    n_states = len(transition)
    counts = np.zeros(n_states * n_states, dtype=np.int64)
    for t in range(path.size - 1):
        counts[np.uint64(path[t] * n_states + path[t + 1])] += 1
    for j in range(n_states):
        total = 0.0
        for k in range(n_states):
            transition[j, k] = rng.standard_gamma(1.0 + counts[j * n_states + k])
            total += transition[j, k]
        for k in range(n_states):
            transition[j, k] /= total


@kernel
def draw_noises(
    rng: Rng,
    prior: Prior,
    errors: Floats,
    path: Integers,
    noise_scales: Floats,
    intercept: Floats,
    variance: Floats,
) -> None:
    n_equations, n_states, n_rows = errors.shape
    for e in range(n_equations):
        for k in range(n_states):
            count = total = squares = 0.0
            for t in range(n_rows):
                inside = 1.0 if path[t] == k else 0.0
                count += inside
                total += inside * errors[e, k, t]
                squares += inside * errors[e, k, t] * errors[e, k, t]
            intercept[e, k], variance[e, k] = draw_noise(
                rng, prior, noise_scales[e], variance[e, k], (count, total, squares)
            )


@kernel
def _transfer(source: Floats, rows: Integers, n_forth: int, giver: Floats, taker: Floats) -> None:
    """Move the cross products of the first `n_forth` rows to `taker`, and of the others back."""
    size, weights = len(giver), np.empty((_PANEL, rows.size))
    for top in range(0, size, _PANEL):
        height = min(_PANEL, size - top)
        for t in range(rows.size):
            row, sign = np.uint64(rows[t]), 1.0 if t < n_forth else -1.0
            for i in range(height):
                weights[i, t] = sign * source[row, np.uint64(top + i)]
        # Only the lower triangle is multiplied out, and the upper one takes its mirror image.
        panel = np.zeros((height + SPARE_ROWS, top + height))
        add_rows(panel, np.arange(height), weights, source, rows, top + height)
        for i in range(height):
            for j in range(top + height):
                giver[top + i, j] -= panel[i, j]
                taker[top + i, j] += panel[i, j]
        for j in range(top):
            for i in range(height):
                giver[j, np.uint64(top + i)] -= panel[i, j]
                taker[j, np.uint64(top + i)] += panel[i, j]


@kernel
def move_rows(design: Floats, before: Integers, after: Integers, products: Floats) -> None:
    """Bring each state's cross products up to date. Rows that keep their state cost nothing."""
    rows = np.empty(before.size + 1, dtype=np.int64)
    for k in range(len(products)):
        for j in range(k):
            n_moved = np.int64(0)  # A plain 0 would compile `_transfer` twice.
            for t in range(before.size):
                rows[n_moved] = t
                n_moved += (before[t] == j) & (after[t] == k)
            n_forth = n_moved
            for t in range(before.size):
                rows[n_moved] = t
                n_moved += (before[t] == k) & (after[t] == j)
            for s in range(len(design) if n_moved else 0):
                _transfer(design[s], rows[:n_moved], n_forth, products[j, s], products[k, s])
    # An emptied state would keep rounding errors, which a tiny variance magnifies into NaN.
    for k in range(len(products)):
        if not (after == k).any():
            products[k].fill(0.0)
