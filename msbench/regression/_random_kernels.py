"""Random draws that NumPy lacks. Loops only; they trust their callers."""

import math

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._numerics.cholesky import back_substitute, factorise_in_place, whiten
from msbench.regression.prior import Prior

Rng = np.random.Generator

# Cross products of standardised data cannot tell a smaller mean squared error from zero.
_RESOLUTION = 1e-10


@kernel
def _drop(step: float, rising: float, falling: float) -> float:
    """Return how far the log density of a log-GIG variable falls, `step` from its mode."""
    growth = math.exp(step)
    return rising * (growth - 1 - step) + falling * (1 / growth - 1 + step)


@kernel
def draw_gig(rng: Rng, order: float, a: float, b: float) -> float:
    """Draw from the density proportional to x^(order-1) exp(-(ax + b/x)/2).

    log x has a concave log density at any order, so rejection sampling works under an envelope
    with a flat top and tails along the tangents.
    """
    b = max(b, 1e-200)
    root = math.sqrt(order * order + a * b)
    mode = (order + root) / a if order >= 0 else b / (root - order)
    if not root < 1e12:  # Rounding would swamp so narrow a density, and every draw be rejected.
        return mode
    rising, falling = a * mode / 2, b / (2 * mode)
    left = right = min(1.3 / math.sqrt(rising + falling), 1.0)
    while _drop(right, rising, falling) < 0.5:
        right *= 2
    while _drop(-left, rising, falling) < 0.5:
        left *= 2
    right_slope = rising * math.expm1(right) - falling * math.expm1(-right)
    left_slope = falling * math.expm1(left) - rising * math.expm1(-left)
    # The top ends where the tangents reach it.
    right -= _drop(right, rising, falling) / right_slope
    left -= _drop(-left, rising, falling) / left_slope
    top = left + right
    while True:
        place = rng.random() * (top + 1 / right_slope + 1 / left_slope)
        step, depth = place - left, 0.0
        if place >= top:
            depth = -math.log(1 - rng.random())
            on_right = place < top + 1 / right_slope
            step = right + depth / right_slope if on_right else -left - depth / left_slope
        # Phrased so that NaN ends the loop.
        if not _drop(step, rising, falling) - depth > -math.log(1 - rng.random()):
            return mode * math.exp(step)


@kernel
def draw_gig_half(rng: Rng, a: float, b: float) -> float:
    """Do `draw_gig` at order 1/2, ten times faster: the reciprocal is inverse Gaussian."""
    centre, noise = math.sqrt(max(b, 1e-200) / a), rng.standard_normal() ** 2 / (2 * a)
    root = centre + noise + math.sqrt(noise * (noise + 2 * centre))
    return root if rng.random() * (root + centre) <= root else centre * centre / root


@kernel
def draw_noise(
    rng: Rng, prior: Prior, noise_scale: float, variance: float, sums: tuple[float, float, float]
) -> tuple[float, float]:
    """Return a new intercept and variance, from the count, sum and sum of squares of the errors."""
    n_rows, error_sum, squares = sums
    weight = 1 / (n_rows + variance)
    intercept = weight * error_sum + math.sqrt(weight * variance) * rng.standard_normal()
    squares += intercept * (n_rows * intercept - 2 * error_sum)
    scale = noise_scale + max(squares, _RESOLUTION * n_rows) / 2
    return intercept, float(scale / rng.standard_gamma(prior.noise_shape + n_rows / 2))


@kernel
def draw_normal(rng: Rng, precision: Floats, vector: Floats) -> None:
    """Replace `vector` by a draw from N(Q^-1 vector, Q^-1).

    Q is the lower triangle of `precision`, which is overwritten by its Cholesky factor.
    """
    factorise_in_place(precision)
    whiten(precision, vector)
    for j in range(vector.size):
        vector[j] += rng.standard_normal()
    back_substitute(precision, vector)
