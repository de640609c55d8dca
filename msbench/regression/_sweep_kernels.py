"""Whole sweeps of the Gibbs sampler, so that threads run chains side by side. Loops only."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.regression._factor_kernels import Parafac, draw_shrinkage, refactor
from msbench.regression._gibbs_kernels import draw_mode, draw_scales, error_sums, multiply_out
from msbench.regression._path_kernels import (
    draw_noises,
    draw_transition,
    filter_states,
    move_rows,
    sample_backwards,
    state_errors,
)
from msbench.regression._random_kernels import draw_noise
from msbench.regression.prior import Prior

Rng = np.random.Generator


class Regressions(NamedTuple):
    """The parameters of every regression. Each array starts with (equation, state).

    The first five continue as in `Parafac`.
    """

    factors: Floats
    margins: Floats
    local: Floats
    scales: Floats
    softness: Floats
    coef: Floats  # cell
    intercept: Floats
    variance: Floats


class Draws(NamedTuple):
    """A chain's recorded draws. The factors are left out, since they are not identified."""

    coef: Floats
    intercept: Floats
    variance: Floats
    transition: Floats
    last_filtered: Floats
    log_likelihood: Floats
    path: NDArray[np.int8]
    row_moments: Floats  # not by draw: the sums of each row's log density and of its square


@kernel
def _choose(rng: Rng, wanted: int, count: int) -> Integers:
    """Selection sampling: every subset of the wanted size is equally likely."""
    chosen, found = np.empty(count, dtype=np.int64), 0
    for i in range(count):
        if rng.random() * (count - i) < wanted - found:
            chosen[found] = i
            found += 1
    return chosen[:found]


@kernel
def _copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Do `target[:] = source`, which would take Numba a second longer to compile."""
    for i in range(source.size):
        target[i] = source[i]


@kernel
def run_sweeps(
    rng: Rng,
    prior: Prior,
    design: Floats,
    cells: Integers,
    offsets: Integers,
    now: Regressions,
    noise_scales: Floats,
    transition: Floats,
    path: Integers,
    products: Floats,
    path_draws: int,
    n_full: int,
    slots: Integers,
    draws: Draws,
) -> None:
    """Sweep in place once for each of `slots`, writing into that slot of `draws` unless it is -1.

    The first `n_full` sweeps update every factor, and the others a random part of them.
    """
    n_equations, n_states, rank, order, n_cells = now.factors.shape
    for sweep in range(slots.size):
        for e in range(n_equations):
            rate, target = prior.noise_scale_rate, n_cells + 1 + e
            for k in range(n_states):
                parafac = Parafac(
                    now.factors[e, k],
                    now.margins[e, k],
                    now.local[e, k],
                    now.scales[e, k],
                    now.softness[e, k],
                    cells,
                    offsets,
                )
                own, variance = products[k, e % len(design)], now.variance[e, k]
                slope = draw_scales(rng, prior, own, target, variance, parafac)
                chosen = _choose(rng, rank if sweep < n_full else max(3, rank // 2), rank)
                for m in _choose(rng, order if sweep < n_full else 2, order):
                    draw_mode(rng, prior, own, variance, slope, parafac, m, chosen)
                coef = now.coef[e, k]
                multiply_out(parafac.factors, coef)
                sums = error_sums(own, target, variance, slope, coef)
                now.intercept[e, k], now.variance[e, k] = draw_noise(
                    rng, prior, noise_scales[e], variance, sums
                )
                refactor(rng, prior, parafac)
                draw_shrinkage(rng, prior, parafac)
                rate += 1 / now.variance[e, k]
            shape = prior.noise_scale_shape + n_states * prior.noise_shape
            noise_scales[e] = rng.standard_gamma(shape) / rate

        slot = slots[sweep]
        if n_states == 1 and slot < 0:
            continue
        errors, before, scores = state_errors(design, now.coef), path.copy(), np.empty(path.size)
        for repeat in range(path_draws):
            if repeat:
                draw_noises(rng, prior, errors, path, noise_scales, now.intercept, now.variance)
            if n_states > 1:
                draw_transition(rng, path, transition)
            wanted = scores[: path.size if slot >= 0 and repeat == path_draws - 1 else 0]
            filtered = filter_states(errors, now.intercept, now.variance, transition, wanted)
            if n_states > 1:
                sample_backwards(rng, filtered, transition, path)
        move_rows(design, before, path, products)

        if slot >= 0:
            _copy(draws.coef[slot].ravel(), now.coef.ravel())
            _copy(draws.intercept[slot].ravel(), now.intercept.ravel())
            _copy(draws.variance[slot].ravel(), now.variance.ravel())
            _copy(draws.transition[slot].ravel(), transition.ravel())
            _copy(draws.last_filtered[slot], filtered[-1])
            for t in range(path.size):
                draws.path[slot, t] = path[t]
                draws.log_likelihood[slot] += scores[t]
                draws.row_moments[0, t] += scores[t]
                draws.row_moments[1, t] += scores[t] * scores[t]
