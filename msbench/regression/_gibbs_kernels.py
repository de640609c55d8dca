"""One Gibbs update of one regression's coefficients. Loops only; they trust `sampler.py`.

The rows enter only through `products`, the cross products of (covariates, 1, targets) in one state.
With the intercept integrated out, the log likelihood of a change `x` in the coefficients is
`x @ slope - x @ curvature @ x / 2`, and every step that moves them keeps `slope` current. A step
along a direction needs its *pull*, `curvature @ direction`. Reading `products` is what takes time
in a large regression, so one reading gives the pulls of several steps.
"""

import math

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._numerics.cholesky import dot
from msbench.regression._factor_kernels import Parafac
from msbench.regression._random_kernels import draw_normal
from msbench.regression._vector_kernels import SPARE_ROWS, add, add_rows, multiply_factors
from msbench.regression.prior import Prior

Rng = np.random.Generator

# The slice sampler's window for the log of a scale. It is wide because the data may say nothing of
# the scale, and it shrinks quickly where they pin it down.
_WINDOW = 20.0


@kernel
def _add_pulls(
    pulls: Floats,
    places: Integers,
    directions: Floats,
    products: Floats,
    rows: Integers,
    variance: float,
) -> None:
    """Add the pulls of `directions` over `rows` to `pulls[places]`, and overwrite the directions.

    The last of `rows` is the constant's, whose weight is set here to integrate the intercept out.
    """
    last, precision = rows.size - 1, 1 / variance
    ones = rows[last]
    for k in range(places.size):
        total = 0.0
        for a in range(last):
            directions[k, a] *= precision
            total += directions[k, a] * products[ones, rows[a]]
        directions[k, last] = -total / (products[ones, ones] + variance)
    add_rows(pulls, places, directions, products, rows, pulls.shape[1])


@kernel
def _draw_slice(
    rng: Rng,
    curvature: Floats,
    slope: Floats,
    others: Floats,
    deviations: Floats,
    margin: float,
    variances: tuple[float, float],
    system: Floats,
    step: Floats,
) -> None:
    """Set `step` to a change in one slice's deviations from its margin, and then in the margin.

    `variances` are the prior's, of the margin and of a deviation. That prior is diagonal, so the
    system stays well conditioned however small the deviations become.
    """
    size, (margin_variance, spread) = len(curvature), variances
    system[size, size], step[size] = 1 / margin_variance, -margin / margin_variance
    for a in range(size):
        weight = others[a]
        for b in range(a + 1):
            system[a, b] = weight * curvature[a, b] * others[b]
        system[a, a] += 1 / spread
        system[size, a] = weight * dot(curvature[a], others, size)
        system[size, size] += system[size, a]
        step[a] = weight * slope[a] - deviations[a] / spread
        step[size] += weight * slope[a]
    draw_normal(rng, system, step)


@kernel
def _draw_margins(
    rng: Rng, pulls: Floats, slope: Floats, others: Floats, parafac: Parafac, d: int, m: int
) -> None:
    """Draw all margins of component d's mode m at once, and shift each slice with its margin.

    Drawing one slice at a time mixes slowly when the slices' covariates are collinear, as lags are.
    """
    start, stop = parafac.offsets[m], parafac.offsets[m + 1]
    factor, scale = parafac.factors[d, m], parafac.scales[d]
    margins, local = parafac.margins[d, start:stop], parafac.local[d, start:stop]
    slices = parafac.cells[m].reshape(stop - start, -1)
    n_slices, size = slices.shape
    system, step = np.empty((n_slices, n_slices)), np.empty(n_slices)
    for j in range(n_slices):
        for i in range(j + 1):
            total = 0.0
            for a in range(size):
                cell = np.uint64(slices[i, a])
                total += pulls[j, cell] * others[cell]
            system[j, i] = total
        system[j, j] += 1 / (scale * local[j])
        step[j] = -margins[j] / (scale * local[j])
        for a in range(size):
            step[j] += others[slices[j, a]] * slope[slices[j, a]]
    draw_normal(rng, system, step)
    for j in range(n_slices):
        margins[j] += step[j]
        add(slope, -step[j], pulls[j])
        for a in range(size):
            factor[slices[j, a]] += step[j]


@kernel
def _stretch(
    rng: Rng,
    slope: Floats,
    part: Floats,
    pull: Floats,
    power: float,
    shape: float,
    pressure: float,
    rest: float,
    coupling: float,
) -> float:
    """Draw a multiplier u for a variance, while `part` of the coefficients grows by u^power.

    A variance and its hundreds of entries pin each other down, so they mix only if moved together.
    The prior density of log u is u^shape exp(-pressure u) (u + rest)^coupling.
    """
    gain, loss = dot(part, slope, part.size), dot(part, pull, part.size) / 2
    # In a state of few rows, rounding can make the curvature negative, which would reward growth.
    if loss < 0:
        gain = loss = 0.0
    level = coupling * math.log(1 + rest) - pressure - rng.standard_exponential()
    low = -_WINDOW * rng.random()
    high = low + _WINDOW
    while True:
        log_u = low + (high - low) * rng.random()
        u, change = math.exp(log_u), math.expm1(power * log_u)
        height = shape * log_u - pressure * u + coupling * math.log(u + rest)
        if not height + change * (gain - change * loss) < level:  # so NaN ends the loop
            add(slope, -change, pull)
            return u
        low, high = (log_u, high) if log_u < 0 else (low, log_u)


@kernel
def draw_scales(
    rng: Rng, prior: Prior, products: Floats, target: int, variance: float, parafac: Parafac
) -> Floats:
    """Move each component's scale together with its entries, and return the slope."""
    factors, margins, scales = parafac.factors, parafac.margins, parafac.scales
    rank, order, n_cells = factors.shape
    parts, directions = np.empty((rank, n_cells)), np.empty((rank, n_cells + 1))
    pulls, slope = np.zeros((rank + SPARE_ROWS, n_cells)), np.empty(n_cells)
    for d in range(rank):
        multiply_factors(parts[d], factors[d], order)
        multiply_factors(directions[d], factors[d], order)
    _add_pulls(pulls, np.arange(rank), directions, products, np.arange(n_cells + 1), variance)
    centre = products[n_cells, target] / (products[n_cells, n_cells] + variance)
    for cell in range(n_cells):
        slope[cell] = (products[target, cell] - centre * products[n_cells, cell]) / variance
    for d in range(rank):
        add(slope, -1.0, pulls[d])
    shape, coupling = prior.concentration / rank, prior.scale_shape - prior.concentration
    for d in range(rank):
        rest, pressure = 0.0, prior.scale_rate * scales[d]
        for other in range(rank):
            rest += scales[other] / scales[d] if other != d else 0.0
        u = _stretch(rng, slope, parts[d], pulls[d], order / 2, shape, pressure, rest, coupling)
        scales[d] *= u
        add(margins[d], math.sqrt(u) - 1, margins[d])
        for m in range(order):
            add(factors[d, m], math.sqrt(u) - 1, factors[d, m])
    return slope


@kernel
def draw_mode(
    rng: Rng,
    prior: Prior,
    products: Floats,
    variance: float,
    slope: Floats,
    parafac: Parafac,
    m: int,
    chosen: Integers,
) -> None:
    """Draw mode m of the `chosen` components by slices, then their margins and its softness."""
    factors, margins, local, scales, softness, cells, offsets = parafac
    rank, _, n_cells = factors.shape
    start, n_slices = offsets[m], offsets[m + 1] - offsets[m]
    size = n_cells // n_slices
    slices = cells[m].reshape(n_slices, size)
    others, part = np.empty((rank, n_cells)), np.empty(n_cells)
    for d in range(rank):
        multiply_factors(others[d], factors[d], m)
    # The slope, the pull of the `part` that softness governs, and that of each chosen margin.
    pulls = np.zeros((2 + chosen.size * n_slices + SPARE_ROWS, n_cells))
    add(pulls[0], 1.0, slope)
    places, rows = np.arange(2 + chosen.size), np.arange(n_cells - size, n_cells + 1)
    directions, curvature = np.empty((places.size, size + 1)), np.empty((size, size))
    system, step = np.empty((size + 1, size + 1)), np.empty(size + 1)
    own_slope, deviations = np.empty(size), np.empty(size)
    shrink, precision = 1 / (products[n_cells, n_cells] + variance), 1 / variance

    for j in range(n_slices):
        at = start + j
        for a in range(size):
            row = np.uint64(slices[j, a])
            rows[a], own_slope[a], directions[0, a] = row, pulls[0, row], 0.0
            centre = products[n_cells, row] * shrink
            for b in range(a + 1):
                column = np.uint64(slices[j, b])
                entry = (products[row, column] - centre * products[n_cells, column]) * precision
                curvature[a, b] = curvature[b, a] = entry
        for c in range(chosen.size):
            d, weights = chosen[c], directions[2 + c]
            margin = margins[d, at]
            places[2 + c] = 2 + c * n_slices + j
            for a in range(size):
                weights[a] = others[d, rows[a]]
                deviations[a] = factors[d, m, rows[a]] - margin
            variances = scales[d] * local[d, at], scales[d] * softness[m]
            _draw_slice(
                rng, curvature, own_slope, weights, deviations, margin, variances, system, step
            )
            margins[d, at] += step[size]
            for a in range(size):
                factors[d, m, rows[a]] += step[a] + step[size]
                change = weights[a] * (step[a] + step[size])
                directions[0, a] -= change
                for b in range(size if c + 1 < chosen.size else 0):
                    own_slope[b] -= change * curvature[a, b]
        for a in range(size):
            total = 0.0
            for d in range(rank):
                total += others[d, rows[a]] * (factors[d, m, rows[a]] - margins[d, at])
            directions[1, a] = part[rows[a]] = total
        _add_pulls(pulls, places, directions, products, rows, variance)

    for cell in range(n_cells):
        slope[cell] = pulls[0, cell]
    for c in range(chosen.size):
        d = chosen[c]
        _draw_margins(rng, pulls[2 + c * n_slices :], slope, others[d], parafac, d, m)
    pressure = prior.softness_rate * softness[m]
    u = _stretch(rng, slope, part, pulls[1], 0.5, prior.softness_shape, pressure, 0.0, 0.0)
    softness[m] *= u
    growth = math.sqrt(u) - 1
    for d in range(rank):
        for j in range(n_slices):
            for a in range(size):
                cell = slices[j, a]
                factors[d, m, cell] += growth * (factors[d, m, cell] - margins[d, start + j])


@kernel
def multiply_out(factors: Floats, coef: Floats) -> None:
    """Set `coef` to the sum of the components."""
    rank, order, n_cells = factors.shape
    part = np.empty(n_cells)
    multiply_factors(coef, factors[0], order)
    for d in range(1, rank):
        multiply_factors(part, factors[d], order)
        add(coef, 1.0, part)


@kernel
def error_sums(
    products: Floats, target: int, variance: float, slope: Floats, coef: Floats
) -> tuple[float, float, float]:
    """Return the count, sum and sum of squares of a state's errors, before the intercept."""
    n_cells, sums = coef.size, products[coef.size]
    n_rows, fitted_sum = sums[n_cells], dot(coef, sums, n_cells)
    error_sum = sums[target] - fitted_sum
    # The slope holds the errors' products with the covariates, so `products` is not read again.
    squares = products[target, target] - dot(coef, products[target], n_cells)
    squares -= variance * dot(coef, slope, n_cells)
    squares -= fitted_sum * error_sum / (n_rows + variance)
    return n_rows, error_sum, squares
