"""Gibbs updates of the path, given the coefficients. Loops only; they trust `sampler.py`.

`errors` is (row, equation, state): each target less its fitted value, before the intercept.
"""

import math

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.chains import forward, sample_backwards
from msbench.regression.prior import Prior

Rng = np.random.Generator

# Cross products of standardised data cannot tell a smaller mean squared error from zero.
_RESOLUTION = 1e-10


@kernel(reorder=True)
def state_errors(design: Floats, coef: Floats) -> Floats:
    """Return the errors of every state on every row. A design row is (covariates, 1, targets)."""
    n_equations, n_states, n_cells = coef.shape
    errors = np.empty((design.shape[1], n_equations, n_states))
    for t in range(design.shape[1]):
        for equation in range(n_equations):
            row = design[equation % design.shape[0], t]
            for k in range(n_states):
                fitted = 0.0
                for cell in range(n_cells):
                    fitted += row[cell] * coef[equation, k, cell]
                errors[t, equation, k] = row[n_cells + 1 + equation] - fitted
    return errors


@kernel
def filter_states(
    errors: Floats, intercept: Floats, variance: Floats, transition: Floats
) -> tuple[Floats, Floats]:
    """Return the filtered probabilities, and each row's log density given the rows before."""
    n_rows, n_equations, n_states = errors.shape
    constants, weights = np.zeros(n_states), np.empty((n_equations, n_states))
    for equation in range(n_equations):
        for k in range(n_states):
            constants[k] -= math.log(2 * math.pi * variance[equation, k]) / 2
            weights[equation, k] = 0.5 / variance[equation, k]
    density, scores = np.empty((n_rows, n_states)), np.full(n_rows, -np.inf)
    for t in range(n_rows):
        for k in range(n_states):
            total = constants[k]
            for equation in range(n_equations):
                error = errors[t, equation, k] - intercept[equation, k]
                total -= weights[equation, k] * error * error
            density[t, k] = total
            scores[t] = max(scores[t], total)
        for k in range(n_states):
            density[t, k] = math.exp(density[t, k] - scores[t])
    filtered, predictive = forward(density, transition, np.full(n_states, 1 / n_states))
    for t in range(n_rows):
        scores[t] += math.log(predictive[t])
    return filtered, scores


@kernel
def draw_noise(
    rng: Rng,
    prior: Prior,
    noise_scale: float,
    variance: float,
    n_rows: float,
    error_sum: float,
    squares: float,
) -> tuple[float, float]:
    """Return a new intercept and variance, from the sums of a state's errors and their squares."""
    weight = 1 / (n_rows + variance)
    intercept = weight * error_sum + math.sqrt(weight * variance) * rng.standard_normal()
    squares += intercept * (n_rows * intercept - 2 * error_sum)
    scale = noise_scale + max(squares, _RESOLUTION * n_rows) / 2
    return intercept, float(scale / rng.standard_gamma(prior.noise_shape + n_rows / 2))


@kernel
def _draw_transition(rng: Rng, path: Integers, n_states: int) -> Floats:
    transition = np.ones((n_states, n_states))
    for t in range(1, path.size):
        transition[path[t - 1], path[t]] += 1
    for j in range(n_states):
        total = 0.0
        for k in range(n_states):
            transition[j, k] = rng.standard_gamma(transition[j, k])
            total += transition[j, k]
        for k in range(n_states):
            transition[j, k] /= total
    return transition


@kernel
def _draw_noises(
    rng: Rng,
    prior: Prior,
    errors: Floats,
    path: Integers,
    noise_scales: Floats,
    intercept: Floats,
    variance: Floats,
) -> None:
    n_rows, n_equations, n_states = errors.shape
    for e in range(n_equations):
        counts, sums, squares = np.zeros(n_states), np.zeros(n_states), np.zeros(n_states)
        for t in range(n_rows):
            error = errors[t, e, path[t]]
            counts[path[t]] += 1
            sums[path[t]] += error
            squares[path[t]] += error * error
        for k in range(n_states):
            intercept[e, k], variance[e, k] = draw_noise(
                rng, prior, noise_scales[e], variance[e, k], counts[k], sums[k], squares[k]
            )


@kernel
def update_path(
    rng: Rng,
    prior: Prior,
    errors: Floats,
    path: Integers,
    noise_scales: Floats,
    intercept: Floats,
    variance: Floats,
    repeats: int,
) -> tuple[Integers, Floats, Floats, Floats]:
    """Draw the transition matrix and the path `repeats` times, and the noise in place in between.

    Return the path, the matrix, and what `filter_states` gives for them.
    """
    for repeat in range(repeats):
        if repeat:
            _draw_noises(rng, prior, errors, path, noise_scales, intercept, variance)
        transition = _draw_transition(rng, path, errors.shape[2])
        filtered, scores = filter_states(errors, intercept, variance, transition)
        uniforms = np.empty(path.size)
        for t in range(path.size):
            uniforms[t] = rng.random()
        path = sample_backwards(filtered, transition, uniforms)
    return path, transition, filtered, scores
