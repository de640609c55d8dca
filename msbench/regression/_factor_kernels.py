"""Moves of one regression's factors that leave its coefficients as they are. Loops only.

The data pin the coefficients, so a factor drawn given the other factors can barely move, and weight
would take thousands of sweeps to pass from one component to another. These moves pass it directly,
and need only the prior.
"""

import math
from typing import NamedTuple

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.regression._random_kernels import draw_gig, draw_gig_half
from msbench.regression._vector_kernels import add, multiply_factors
from msbench.regression.prior import Prior

Rng = np.random.Generator

# Metropolis steps in the log of a component's scale: large for one that has shrunk to almost
# nothing, and small for one that the data pin down.
_STEP_SIZES = (2.0, 0.5, 0.15)
# One logarithm serves this many ratios of variances. Each is within e^40 of 1, so none overflows.
_FACTORS_IN_A_LOG = 16


class Parafac(NamedTuple):
    """One regression's coefficient tensor, as a soft PARAFAC decomposition with its variances."""

    factors: Floats  # component, mode, cell; coefficients are the sum of products over modes
    margins: Floats  # component, slice: the mean of that slice, the modes side by side
    local: Floats  # component, slice: the variance of that margin, over the component's scale
    scales: Floats  # component
    softness: Floats  # mode: the variance of entries about their margin, over the scale
    cells: Integers  # mode, position: the flat cells, slice by slice along that mode
    offsets: Integers  # where each mode's slices start in `margins` and `local`, then their end


@kernel
def _rescale_entries(
    rng: Rng, factors: Floats, centres: Floats, scales: Floats, softness: Floats, m: int
) -> None:
    """Multiply each entry of mode m by a number, and divide the next mode's by it."""
    rank, order, n_cells = factors.shape
    n = (m + 1) % order
    uniforms, allowances = np.empty(n_cells), np.empty(n_cells)
    for d in range(rank):
        weight_m, weight_n = 0.5 / (scales[d] * softness[m]), 0.5 / (scales[d] * softness[n])
        for cell in range(n_cells):
            uniforms[cell], allowances[cell] = rng.random(), rng.standard_exponential()
        for cell in range(n_cells):
            one, other = factors[d, m, cell], factors[d, n, cell]
            ratio = (1 + uniforms[cell]) / (2 - uniforms[cell])  # as likely as its reciprocal
            new_one, new_other = one * ratio, other / ratio
            cost = weight_m * (new_one - one) * (new_one + one - 2 * centres[d, m, cell])
            cost += weight_n * (new_other - other) * (new_other + other - 2 * centres[d, n, cell])
            factors[d, m, cell] = new_one if cost < allowances[cell] else one
            factors[d, n, cell] = new_other if cost < allowances[cell] else other


@kernel
def _deviance(
    gaps: Floats, means: Floats, variances: Floats, others: Floats, growth: float
) -> float:
    """Return -2 log density of the gaps when one component grows, up to a constant."""
    total = 0.0
    for first in range(0, gaps.size, _FACTORS_IN_A_LOG):
        product = 1.0
        for cell in range(np.uint64(first), np.uint64(min(first + _FACTORS_IN_A_LOG, gaps.size))):
            gap = gaps[cell] - (growth - 1) * means[cell]
            precision = 1 / (others[cell] + growth * growth * variances[cell])
            total += gap * gap * precision
            product *= (others[cell] + variances[cell]) * precision
        total -= math.log(product)
    return total


@kernel
def _draw_multiplier(
    rng: Rng,
    prior: Prior,
    scales: Floats,
    d: int,
    order: int,
    gaps: Floats,
    means: Floats,
    variances: Floats,
) -> float:
    """Draw a multiplier u for component d's scale, given that `gaps` are normal about zero.

    The component's `means` grow by u^(order/2), out of the gaps, and its `variances` by u^order.
    """
    rest, others = 0.0, np.zeros(gaps.size)
    for other in range(scales.size):
        if other != d:
            rest += scales[other] / scales[d]
            add(others, 1.0, variances[other])
    log_u, height = 0.0, -np.inf
    for step_size in (0.0, *_STEP_SIZES):
        proposal = log_u + step_size * rng.standard_normal()
        u, growth = math.exp(proposal), math.exp(order * proposal / 2)
        proposed = prior.concentration / scales.size * proposal - prior.scale_rate * scales[d] * u
        proposed += (prior.scale_shape - prior.concentration) * math.log(u + rest)
        proposed -= _deviance(gaps, means[d], variances[d], others, growth) / 2
        if height - proposed < rng.standard_exponential():
            log_u, height = proposal, proposed
    return math.exp(log_u)


@kernel
def _redraw_deviations(rng: Rng, prior: Prior, parafac: Parafac, centres: Floats, m: int) -> None:
    """Redraw mode m's deviations from its margins, by a collapsed Gibbs step.

    The scales, margins and softness are drawn first, with the deviations integrated out. Each
    coefficient is then normal, and departs from the sum of `means` by its entry of `gaps`.
    """
    factors, margins, local, scales, softness, cells, offsets = parafac
    rank, order, n_cells = factors.shape
    size = n_cells // (offsets[m + 1] - offsets[m])
    others = np.empty((rank, n_cells))
    means, variances = np.empty((rank, n_cells)), np.empty((rank, n_cells))
    gaps, totals = np.zeros(n_cells), np.zeros(n_cells)
    for d in range(rank):
        multiply_factors(others[d], factors[d], m)
        spread = scales[d] * softness[m]
        for cell in range(n_cells):
            means[d, cell] = others[d, cell] * centres[d, m, cell]
            variances[d, cell] = others[d, cell] * others[d, cell] * spread
            gaps[cell] += others[d, cell] * (factors[d, m, cell] - centres[d, m, cell])

    for d in range(rank):
        u = _draw_multiplier(rng, prior, scales, d, order, gaps, means, variances)
        root, growth = math.sqrt(u), u ** (order / 2)
        scales[d] *= u
        add(margins[d], root - 1, margins[d])
        for cell in range(n_cells):
            gaps[cell] -= (growth - 1) * means[d, cell]
            variances[d, cell] *= growth * growth
            others[d, cell] *= growth / root
            totals[cell] += variances[d, cell]
        for n in range(order):
            for cell in range(n_cells):
                factors[d, n, cell] *= root
                centres[d, n, cell] *= root

    for d in range(rank):
        for j in range(offsets[m], offsets[m + 1]):
            first = (j - offsets[m]) * size
            precision = 1 / (scales[d] * local[d, j])
            pull = -margins[d, j] * precision
            for a in range(first, first + size):
                weight = others[d, cells[m, a]] / totals[cells[m, a]]
                precision += weight * others[d, cells[m, a]]
                pull += weight * gaps[cells[m, a]]
            step = pull / precision + rng.standard_normal() / math.sqrt(precision)
            margins[d, j] += step
            for a in range(first, first + size):
                centres[d, m, cells[m, a]] = margins[d, j]
                gaps[cells[m, a]] -= step * others[d, cells[m, a]]

    squares, before = 0.0, softness[m]
    for cell in range(n_cells):
        squares += before * gaps[cell] ** 2 / totals[cell]
    softness[m] = draw_gig(
        rng, prior.softness_shape - n_cells / 2, 2 * prior.softness_rate, squares
    )

    # Draw the deviations from their prior, then condition on the coefficients: what is left of each
    # gap is shared among the components in proportion to their variances.
    for d in range(rank):
        spread = math.sqrt(scales[d] * softness[m])
        for cell in range(n_cells):
            deviation = spread * rng.standard_normal()
            factors[d, m, cell] = centres[d, m, cell] + deviation
            gaps[cell] -= others[d, cell] * deviation
    for d in range(rank):
        for cell in range(n_cells):
            factors[d, m, cell] += gaps[cell] * others[d, cell] * scales[d] * before / totals[cell]


@kernel
def refactor(rng: Rng, prior: Prior, parafac: Parafac) -> None:
    """Draw other factors, margins and scales that make the same coefficients."""
    factors, margins, _, scales, softness, cells, offsets = parafac
    rank, order, n_cells = factors.shape
    centres = np.empty(factors.shape)  # the margin of the slice that holds each entry
    for m in range(order):
        size = n_cells // (offsets[m + 1] - offsets[m])
        for d in range(rank):
            for j in range(offsets[m + 1] - offsets[m]):
                for a in range(j * size, (j + 1) * size):
                    centres[d, m, cells[m, a]] = margins[d, offsets[m] + j]
    for m in range(order):
        _rescale_entries(rng, factors, centres, scales, softness, m)
        _redraw_deviations(rng, prior, parafac, centres, m)


@kernel
def draw_shrinkage(rng: Rng, prior: Prior, parafac: Parafac) -> None:
    """Draw the softness, the component scales and the local variances, in that order."""
    factors, margins, local, scales, softness, cells, offsets = parafac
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
        add(squares, 1 / softness[m], misfit)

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
                local[d, j] = draw_gig_half(rng, lasso * lasso, square)
