"""One Gibbs update of every regression, given the path. Loops only; they trust `sampler.py`.

The rows enter through their cross products alone. For one equation in one state, the log
likelihood of a change `x` in the coefficients is `x @ slope - x @ curvature @ x / 2`, and every
step that moves the coefficients keeps `slope` current: back-fitting, without touching a row.

Arrays are named as in `sampler.Regressions`. `cells[m]` lists the flat cells slice by slice along
mode `m`, and `offsets[m]` is where that mode's slices start in `margins` and `local`.
"""

import math

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.regression._factor_kernels import refactor
from msbench.regression._path_kernels import draw_noise
from msbench.regression._random_kernels import draw_gig, draw_normal
from msbench.regression.prior import Prior

Rng = np.random.Generator

# Metropolis steps in the log of a scale. Data may pin it to a percent, or leave it to the prior.
_STEP_SIZES = (1.5, 0.4, 0.1, 0.02)


@kernel(reorder=True)
def _add(target: Floats, weight: float, source: Floats) -> None:
    for i in range(target.size):
        target[i] += weight * source[i]


@kernel(reorder=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def _product(component: Floats, skipped_mode: int) -> Floats:
    """Multiply a component's factors, cell by cell, leaving one out."""
    product = np.ones(component.shape[1])
    for m in range(component.shape[0]):
        if m != skipped_mode:
            for cell in range(product.size):
                product[cell] *= component[m, cell]
    return product


@kernel
def _draw_slices(
    rng: Rng,
    curvature: Floats,
    slope: Floats,
    factor: Floats,
    others: Floats,
    margins: Floats,
    margin_variances: Floats,
    spread: float,
    slices: Integers,
) -> None:
    """Draw each slice of one factor together with its margin.

    The unknowns are the slice's deviations from its margin, then the margin. Their prior is
    diagonal, so the system stays well conditioned however small `spread` becomes.
    """
    size = slices.shape[1]
    precision = np.empty((size + 1, size + 1))
    step = np.empty(size + 1)
    for j in range(slices.shape[0]):
        precision[size, size] = 1 / margin_variances[j]
        step[size] = -margins[j] / margin_variances[j]
        for a in range(size):
            cell = slices[j, a]
            total = 0.0
            for b in range(size):
                precision[a, b] = (
                    others[cell] * curvature[cell, slices[j, b]] * others[slices[j, b]]
                )
                total += precision[a, b]
            precision[a, a] += 1 / spread
            precision[size, a] = total
            precision[size, size] += total
            step[a] = others[cell] * slope[cell] - (factor[cell] - margins[j]) / spread
            step[size] += others[cell] * slope[cell]
        draw_normal(rng, precision, step, size + 1)
        margins[j] += step[size]
        for a in range(size):
            cell = slices[j, a]
            factor[cell] += step[a] + step[size]
            _add(slope, -others[cell] * (step[a] + step[size]), curvature[cell])


@kernel
def _draw_margins(
    rng: Rng,
    curvature: Floats,
    slope: Floats,
    factor: Floats,
    others: Floats,
    margins: Floats,
    margin_variances: Floats,
    slices: Integers,
) -> None:
    """Draw all of a factor's margins at once, carrying the slices along.

    One slice at a time crawls when the slices' covariates are collinear, as lags are.
    """
    n_slices, size = slices.shape
    pulls = np.zeros((n_slices, slope.size))
    precision = np.zeros((n_slices, n_slices))
    step = np.empty(n_slices)
    for j in range(n_slices):
        step[j] = -margins[j] / margin_variances[j]
        precision[j, j] = 1 / margin_variances[j]
        for a in range(size):
            _add(pulls[j], others[slices[j, a]], curvature[slices[j, a]])
            step[j] += others[slices[j, a]] * slope[slices[j, a]]
        for i in range(j + 1):
            for a in range(size):
                precision[j, i] += pulls[j, slices[i, a]] * others[slices[i, a]]
    draw_normal(rng, precision, step, n_slices)
    for j in range(n_slices):
        margins[j] += step[j]
        _add(slope, -step[j], pulls[j])
        for a in range(size):
            factor[slices[j, a]] += step[j]


@kernel
def _stretch(
    rng: Rng,
    curvature: Floats,
    slope: Floats,
    part: Floats,
    power: float,
    shape: float,
    pressure: float,
    rest: float,
    coupling: float,
) -> float:
    """Draw a multiplier u for a variance, while `part` of the coefficients grows by u^power.

    The prior density of log u is u^shape exp(-pressure u) (u + rest)^coupling.
    """
    pull = np.empty(slope.size)
    for cell in range(slope.size):
        pull[cell] = _dot(curvature[cell], part)
    gain, loss = _dot(part, slope), _dot(part, pull) / 2
    log_u, height = 0.0, coupling * math.log(1 + rest) - pressure
    for step_size in _STEP_SIZES:
        proposal = log_u + step_size * rng.standard_normal()
        u, change = math.exp(proposal), math.expm1(power * proposal)
        proposed = shape * proposal - pressure * u + coupling * math.log(u + rest)
        proposed += change * (gain - change * loss)
        if math.log(rng.random()) < proposed - height:
            log_u, height = proposal, proposed
    _add(slope, -math.expm1(power * log_u), pull)
    return math.exp(log_u)


@kernel
def _stretch_scales(
    rng: Rng,
    prior: Prior,
    curvature: Floats,
    slope: Floats,
    factors: Floats,
    margins: Floats,
    scales: Floats,
    softness: Floats,
    cells: Integers,
    offsets: Integers,
) -> None:
    """Move each softness and component scale together with the entries that it governs.

    Given hundreds of entries a variance can barely move, nor they given it. Jointly they can.
    """
    rank, order, n_cells = factors.shape
    deviations = np.empty((rank, n_cells))
    for m in range(order):
        size = n_cells // (offsets[m + 1] - offsets[m])
        part = np.zeros(n_cells)
        for d in range(rank):
            others = _product(factors[d], m)
            for j in range(offsets[m + 1] - offsets[m]):
                for a in range(j * size, (j + 1) * size):
                    cell = cells[m, a]
                    deviations[d, cell] = factors[d, m, cell] - margins[d, offsets[m] + j]
                    part[cell] += others[cell] * deviations[d, cell]
        pressure = prior.softness_rate * softness[m]
        u = _stretch(rng, curvature, slope, part, 0.5, prior.softness_shape, pressure, 0.0, 0.0)
        softness[m] *= u
        for d in range(rank):
            _add(factors[d, m], math.sqrt(u) - 1, deviations[d])
    shape, coupling = prior.concentration / rank, prior.scale_shape - prior.concentration
    for d in range(rank):
        rest = 0.0
        for other in range(rank):
            rest += scales[other] / scales[d] if other != d else 0.0
        part, pressure = _product(factors[d], order), prior.scale_rate * scales[d]
        u = _stretch(rng, curvature, slope, part, order / 2, shape, pressure, rest, coupling)
        scales[d] *= u
        _add(margins[d], math.sqrt(u) - 1, margins[d])
        for m in range(order):
            _add(factors[d, m], math.sqrt(u) - 1, factors[d, m])


@kernel
def _draw_shrinkage(
    rng: Rng,
    prior: Prior,
    factors: Floats,
    margins: Floats,
    local: Floats,
    scales: Floats,
    softness: Floats,
    cells: Integers,
    offsets: Integers,
) -> None:
    """Draw the softness, the component scales and the local variances, in that order."""
    rank, order, n_cells = factors.shape
    squares = np.zeros(rank)
    misfit = np.empty(rank)
    for m in range(order):
        size = n_cells // (offsets[m + 1] - offsets[m])
        total = 0.0
        for d in range(rank):
            misfit[d] = 0.0
            for j in range(offsets[m + 1] - offsets[m]):
                margin = margins[d, offsets[m] + j]
                squares[d] += margin * margin / local[d, offsets[m] + j]
                for a in range(j * size, (j + 1) * size):
                    deviation = factors[d, m, cells[m, a]] - margin
                    misfit[d] += deviation * deviation
            total += misfit[d] / scales[d]
        softness[m] = draw_gig(
            rng, prior.softness_shape - rank * n_cells / 2, 2 * prior.softness_rate, total
        )
        _add(squares, 1 / softness[m], misfit)

    half_count = (order * n_cells + offsets[order]) / 2
    proposal = np.empty(rank)
    overall = proposed = 0.0
    for d in range(rank):
        proposal[d] = draw_gig(
            rng, prior.concentration / rank - half_count, 2 * prior.scale_rate, squares[d]
        )
        overall += scales[d]
        proposed += proposal[d]
    accepted = rng.random() < (proposed / overall) ** (prior.scale_shape - prior.concentration)
    total = 0.0
    for d in range(rank):
        scales[d] = proposal[d] / proposed if accepted else scales[d] / overall
        total += squares[d] / scales[d]
    overall = draw_gig(rng, prior.scale_shape - rank * half_count, 2 * prior.scale_rate, total)

    for d in range(rank):
        scales[d] *= overall
        for m in range(order):
            rate = prior.local_rate
            for j in range(offsets[m], offsets[m + 1]):
                rate += abs(margins[d, j]) / math.sqrt(scales[d])
            lasso = rng.standard_gamma(prior.local_shape + offsets[m + 1] - offsets[m]) / rate
            for j in range(offsets[m], offsets[m + 1]):
                square = margins[d, j] * margins[d, j] / scales[d]
                local[d, j] = draw_gig(rng, 0.5, lasso * lasso, square)


@kernel
def _compose(factors: Floats, coef: Floats) -> None:
    for cell in range(coef.size):
        coef[cell] = 0.0
    for d in range(factors.shape[0]):
        _add(coef, 1.0, _product(factors[d], factors.shape[1]))


@kernel
def update_regression(
    rng: Rng,
    prior: Prior,
    products: Floats,
    target: int,
    noise_scale: float,
    variance: float,
    coef: Floats,
    factors: Floats,
    margins: Floats,
    local: Floats,
    scales: Floats,
    softness: Floats,
    cells: Integers,
    offsets: Integers,
    partial: bool,
    curvature: Floats,
) -> tuple[float, float]:
    """Update one equation in one state, in place, and return its new intercept and variance.

    `products` holds the cross products of (covariates, 1, targets) over the state's rows, and
    `target` is this equation's column. The intercept is integrated out until it is drawn.
    `curvature` is scratch space.
    """
    rank, order, n_cells = factors.shape
    sums = products[n_cells]
    n_rows = products[n_cells, n_cells]
    _compose(factors, coef)
    slope, precision = np.empty(n_cells), 1 / variance
    for cell in range(n_cells):
        centre = sums[cell] / (n_rows + variance)
        for other in range(n_cells):
            curvature[cell, other] = (products[cell, other] - centre * sums[other]) * precision
        slope[cell] = (products[target, cell] - centre * sums[target]) / variance
        slope[cell] -= _dot(curvature[cell], coef)

    # Selection sampling: every subset of the wanted size is equally likely.
    components_wanted = max(2, rank // 2) if partial else rank
    for d in range(rank):
        if rng.random() * (rank - d) >= components_wanted:
            continue
        components_wanted -= 1
        modes_wanted = 2 if partial else order
        for m in range(order):
            if rng.random() * (order - m) >= modes_wanted:
                continue
            modes_wanted -= 1
            start, stop = offsets[m], offsets[m + 1]
            slices = cells[m].reshape(stop - start, n_cells // (stop - start))
            factor, others, own = factors[d, m], _product(factors[d], m), margins[d, start:stop]
            variances, spread = np.zeros(stop - start), scales[d] * softness[m]
            _add(variances, scales[d], local[d, start:stop])
            _draw_slices(rng, curvature, slope, factor, others, own, variances, spread, slices)
            _draw_margins(rng, curvature, slope, factor, others, own, variances, slices)
    _stretch_scales(
        rng, prior, curvature, slope, factors, margins, scales, softness, cells, offsets
    )
    refactor(rng, prior, factors, margins, local, scales, softness, cells, offsets)
    _draw_shrinkage(rng, prior, factors, margins, local, scales, softness, cells, offsets)

    _compose(factors, coef)
    error_sum = sums[target] - _dot(coef, sums)
    squares = products[target, target] - 2 * _dot(coef, products[target])
    for cell in range(n_cells):
        squares += coef[cell] * _dot(coef, products[cell])
    return draw_noise(rng, prior, noise_scale, variance, n_rows, error_sum, squares)
