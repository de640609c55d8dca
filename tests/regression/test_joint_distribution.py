"""Geweke's test: sweeps on data drawn from the model must leave the prior as it was."""

from math import prod

import numpy as np
import pytest

from msbench.regression._random_kernels import draw_gig
from msbench.regression._sweep_kernels import Regressions
from msbench.regression.prior import Prior, calibrated_prior
from msbench.regression.sampler import Chain, stack_design

PRIOR = Prior(2.0, 5.0, 5.0, 3.0, 6.0, 6.0, 3.0, 5.0, 8.0, 2.0)
EQUATIONS, STATES, ROWS = 2, 2, 6


def spread_margins(margins, shape):
    """Return, for each mode and cell, the margin of the slice that holds the cell."""
    starts = np.cumsum([0, *shape[:-1]])[:, None]
    return margins[..., starts + np.indices(shape).reshape(len(shape), -1)]


def draw_from_prior(rng, prior, noise_scales, shape, rank, n_states):
    order, each = len(shape), (len(noise_scales), n_states)
    overall = rng.gamma(prior.scale_shape, 1 / prior.scale_rate, (*each, 1))
    scales = overall * rng.dirichlet(np.full(rank, prior.concentration / rank), each)
    softness = rng.gamma(prior.softness_shape, 1 / prior.softness_rate, (*each, order))
    lasso = rng.gamma(prior.local_shape, 1 / prior.local_rate, (*each, rank, order))
    local = rng.exponential(2 / np.repeat(lasso, shape, axis=-1) ** 2)
    margins = rng.normal(0, np.sqrt(scales[..., None] * local))
    spread = np.sqrt(scales[..., None, None] * softness[..., None, :, None])
    factors = np.ascontiguousarray(rng.normal(spread_margins(margins, shape), spread))
    return Regressions(
        factors=factors,
        margins=margins,
        local=local,
        scales=scales,
        softness=softness,
        coef=factors.prod(axis=-2).sum(axis=-2),
        intercept=rng.normal(size=each),
        variance=noise_scales[:, None] / rng.gamma(prior.noise_shape, size=each),
    )


def errors(chain):
    now, n_cells = chain.regressions, chain.regressions.coef.shape[2]
    fitted = (chain.design[:, :, :n_cells] * now.coef[:, chain.path]).sum(axis=2)
    return chain.design[0, :, n_cells + 1 :].T - fitted - now.intercept[:, chain.path]


def simulate_targets(chain, rng):
    noise = rng.normal(0, np.sqrt(chain.regressions.variance[:, chain.path]))
    chain.design[:, :, -EQUATIONS:] += (noise - errors(chain)).T
    chain.recount()


def statistics(chain, shape):
    now, path = chain.regressions, chain.path
    deviations = now.factors - spread_margins(now.margins, shape)
    spread = now.scales[..., None, None] * now.softness[..., None, :, None]
    values = {
        "coef": np.tanh(now.coef),
        "coef size": np.log(now.coef**2),
        "neighbours": np.tanh(now.coef[..., 0] * now.coef[..., 1]),
        "deviation size": np.log(deviations**2),
        "deviation over its spread": deviations**2 / spread,
        "margin size": np.log(now.margins**2),
        "margin over its spread": now.margins**2 / (now.local * now.scales[..., None]),
        "local": np.log(now.local),
        "overall scale": np.log(now.scales.sum(axis=-1)),
        "share": np.log(now.scales / now.scales.sum(axis=-1, keepdims=True)),
        "softness": np.log(now.softness),
        "intercept": np.tanh(now.intercept),
        "intercept size": np.tanh(now.intercept**2),
        "variance": np.log(now.variance),
        "noise scale": np.log(chain.noise_scales),
        "misfit": np.tanh(errors(chain) ** 2 / now.variance[:, path]),
        "stay": chain.transition.diagonal(),
        "first state": path[0],
        "switches": path[1:] != path[:-1],
        "path under its matrix": chain.transition[path[:-1], path[1:]],
    }
    return np.array([np.mean(value) for value in values.values()])


def largest_z(chain_type, shape, rank, repeats, sweeps):
    rng = np.random.default_rng(0)
    changes = []
    for _ in range(repeats):
        transition = rng.dirichlet(np.ones(STATES), STATES)
        path = [rng.integers(STATES)]
        for _ in range(ROWS - 1):
            path.append(rng.choice(STATES, p=transition[path[-1]]))
        covariates = rng.normal(0.5, 1, (EQUATIONS, ROWS, prod(shape)))
        design = stack_design(covariates, np.zeros((ROWS, EQUATIONS)))
        chain = chain_type(design, shape, np.array(path), STATES, rank, PRIOR, True, rng)
        chain.noise_scales = rng.gamma(PRIOR.noise_scale_shape, 1 / PRIOR.noise_scale_rate, 2)
        chain.regressions = draw_from_prior(rng, PRIOR, chain.noise_scales, shape, rank, STATES)
        chain.transition, chain.n_sweeps = transition, 10  # past the opening full scans
        simulate_targets(chain, rng)
        start = statistics(chain, shape)
        for _ in range(sweeps):
            simulate_targets(chain, rng)
            chain.sweep()
        changes.append(statistics(chain, shape) - start)
    return np.abs(np.mean(changes, axis=0) / np.std(changes, axis=0)).max() * np.sqrt(repeats)


class ScalesAlwaysAccepted(Chain):
    """Takes the proposal for the component scales as if it were their conditional."""

    def sweep(self):
        super().sweep()
        now, shape = self.regressions, tuple(np.diff(self.offsets))
        deviations = now.factors - spread_margins(now.margins, shape)
        squares = ((deviations**2).sum(axis=-1) / now.softness[..., None, :]).sum(axis=-1)
        squares += (now.margins**2 / now.local).sum(axis=-1)
        count = len(shape) * prod(shape) + sum(shape)
        order = PRIOR.concentration / now.scales.shape[-1] - count / 2
        for at in np.ndindex(squares.shape):
            now.scales[at] = draw_gig(self.rng, order, 2 * PRIOR.scale_rate, squares[at])


class VarianceCountsRowsTwice(Chain):
    def sweep(self):
        super().sweep()
        members = np.eye(STATES)[self.path]
        scale = self.noise_scales[:, None] + errors(self) ** 2 @ members / 2
        shape = PRIOR.noise_shape + members.sum(axis=0)
        self.regressions.variance[:] = scale / self.rng.gamma(shape, size=scale.shape)


SIZES = [(250, 8), pytest.param(1500, 15, marks=pytest.mark.long)]


@pytest.mark.parametrize(("repeats", "sweeps"), SIZES)
@pytest.mark.parametrize(("shape", "rank"), [((3, 2), 2), ((2, 2, 2), 2), ((2, 3, 2), 4)])
def test_sweeps_keep_the_joint_distribution(shape, rank, repeats, sweeps):
    assert largest_z(Chain, shape, rank, repeats, sweeps) < 4


@pytest.mark.parametrize("shape", [(3, 2), (2, 2, 2)])
@pytest.mark.parametrize("wrong", [ScalesAlwaysAccepted, VarianceCountsRowsTwice])
def test_a_wrong_conditional_is_caught(wrong, shape):
    assert largest_z(wrong, shape, 2, 160, 6) > 6


@pytest.mark.parametrize(("order", "rank", "variance"), [(2, 3, 1.0), (3, 2, 0.2)])
def test_the_calibrated_prior_has_the_variance_asked_for(order, rank, variance):
    prior = calibrated_prior(order, rank, variance, softness=0.1)
    drawn = draw_from_prior(
        np.random.default_rng(0), prior, np.ones(1), (1,) * order, rank, 200_000
    )
    # The local variances are too heavy-tailed to average, so their exact mean stands in.
    local = 2 * prior.local_rate**2 / ((prior.local_shape - 1) * (prior.local_shape - 2))
    weight = (drawn.scales**order).sum(axis=-1)
    total = np.mean(weight * (drawn.softness + local).prod(axis=-1))
    assert total == pytest.approx(variance, rel=0.03)
    assert 1 - np.mean(weight * local**order) / total == pytest.approx(0.1, abs=0.005)
