from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import stats

from msbench.regression._factor_kernels import Parafac, refactor
from msbench.regression._path_kernels import (
    filter_states,
    move_rows,
    sample_backwards,
    state_errors,
)
from msbench.regression._random_kernels import draw_gig, draw_gig_half, draw_normal
from msbench.regression._vector_kernels import SPARE_ROWS, add_rows
from msbench.regression.prior import calibrated_prior
from msbench.regression.sampler import Chain, identify_states, stack_design


@pytest.mark.parametrize(
    ("order", "a", "b"),
    [(0.5, 2, 1e-9), (0.5, 1, 3), (-5000, 10, 40), (0, 1e-3, 1e-3), (30, 2, 1), (-1.5, 1e-4, 2)],
)
def test_gig_draws_follow_their_density(order, a, b):
    rng = np.random.default_rng(0)
    samplers = [partial(draw_gig, rng, float(order))] + [partial(draw_gig_half, rng)] * (
        order == 0.5
    )
    grid = np.linspace(-40, 20, 400_001)
    height = order * grid - (a * np.exp(grid) + b * np.exp(-grid)) / 2
    mass = np.exp(height - height.max()).cumsum()
    for draw in samplers:
        logs = np.log([draw(float(a), float(b)) for _ in range(3000)])
        assert stats.kstest(np.interp(logs, grid, mass / mass[-1]), "uniform").pvalue > 0.001


def test_a_normal_draw_is_the_solution_plus_shaped_noise():
    root = np.random.default_rng(0).normal(size=(7, 9))
    precision, vector = root @ root.T, np.arange(7.0)
    noise = np.random.default_rng(1).standard_normal(7)
    expected = np.linalg.solve(precision, vector)
    expected += np.linalg.solve(np.linalg.cholesky(precision).T, noise)
    draw_normal(np.random.default_rng(1), np.tril(precision), vector)
    np.testing.assert_allclose(vector, expected)


@pytest.mark.parametrize("n_states", [2, 3])
def test_sampled_paths_match_enumeration(n_states):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2, 5, 4)), rng.normal(size=(5, 2))
    coef, intercept = rng.normal(0, 0.3, (2, n_states, 4)), rng.normal(0, 0.3, (2, n_states))
    variance = rng.uniform(1, 2, (2, n_states))
    transition = 0.4 * np.eye(n_states) + 0.6 * rng.dirichlet(np.full(n_states, 4), n_states)
    paths = np.array(list(product(range(n_states), repeat=5)))
    joint = transition[paths[:, :-1], paths[:, 1:]].prod(axis=1) / n_states
    for e in range(2):
        means = (X[e] * coef[e, paths]).sum(axis=2) + intercept[e, paths]
        joint *= stats.norm.pdf(y[:, e], means, np.sqrt(variance[e, paths])).prod(axis=1)

    errors = state_errors(stack_design(X, y), coef)
    scores, drawn = np.empty(5), np.empty((20_000, 5), dtype=np.int64)
    filtered = filter_states(errors, intercept, variance, transition, scores)
    assert scores.sum() == pytest.approx(np.log(joint.sum()), rel=1e-10)
    for path in drawn:
        sample_backwards(rng, filtered, transition, path)
    codes = np.ravel_multi_index(np.transpose(drawn), (n_states,) * 5)
    counts = np.bincount(codes, minlength=len(paths))
    assert stats.chisquare(counts, len(drawn) * joint / joint.sum()).pvalue > 0.001


@pytest.mark.parametrize(("n_sums", "n_rows", "width"), [(1, 1, 1), (4, 32, 16), (7, 70, 37)])
def test_added_rows_match_a_matrix_product(n_sums, n_rows, width):
    rng = np.random.default_rng(0)
    sums, matrix = rng.normal(size=(9 + SPARE_ROWS, 40)), rng.normal(size=(50, 38))
    places, rows = rng.permutation(9)[:n_sums], rng.integers(50, size=n_rows)
    weights, expected = rng.normal(size=(n_sums, n_rows)), sums.copy()
    expected[places, :width] += weights @ matrix[rows, :width]
    add_rows(sums, places, weights, matrix, rows, width)
    np.testing.assert_allclose(sums, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(3, 2), (10, 7)])
def test_updated_cross_products_match_fresh_ones(shape):
    rng = np.random.default_rng(0)
    design = stack_design(rng.normal(size=(2, 60, np.prod(shape))), rng.normal(size=(60, 2)))
    prior = calibrated_prior(2, 2, 1.0, 0.1)
    chain = Chain(design, shape, rng.integers(3, size=60), 3, 2, prior, True, rng)
    chain.sweep(30)
    expected = np.einsum("tk,sti,stj->ksij", np.eye(3)[chain.path], design, design)
    np.testing.assert_allclose(chain.products, expected, atol=1e-9)


def test_a_state_that_loses_its_rows_keeps_no_rounding_errors():
    rng = np.random.default_rng(0)
    design, products = rng.normal(size=(1, 50, 6)), np.zeros((2, 1, 6, 6))
    products[0] = design.mT @ design
    paths = [np.zeros(50, np.int64), *rng.integers(2, size=(5, 50)), np.ones(50, np.int64)]
    for before, after in pairwise(paths):
        move_rows(design, before, after, products)
    assert not products[0].any()
    np.testing.assert_allclose(products[1], design.mT @ design)


def test_states_are_matched_by_their_rows_when_variances_overlap():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], 30)
    names = np.array([rng.permutation(4) for _ in range(200)])
    noisy = np.where(rng.random((200, 90)) < 0.2, rng.integers(3, size=(200, 90)), truth)
    variances = np.empty((200, 4))
    np.put_along_axis(variances, names, rng.normal([5, 5.5, 6, 1], 1, (200, 4)), axis=1)
    paths = np.take_along_axis(names, noisy, axis=1).astype(np.int8)
    players, proba = identify_states(paths, variances, 0)
    assert (players == names).all()  # the empty state comes last, whatever its variance
    np.testing.assert_allclose(proba, np.eye(4)[noisy].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 2)])
def test_refactoring_moves_the_factors_and_keeps_the_coefficients(shape):
    rng = np.random.default_rng(0)
    design = stack_design(rng.normal(size=(1, 9, 12)), rng.normal(size=(9, 1)))
    prior = calibrated_prior(len(shape), 3, 1.0, 0.1)
    chain = Chain(design, shape, np.zeros(9, dtype=np.int64), 1, 3, prior, True, rng)
    names = ("factors", "margins", "local", "scales", "softness")
    factors, *rest = (getattr(chain.regressions, name)[0, 0] for name in names)
    before = factors.copy()
    for _ in range(20):
        refactor(rng, prior, Parafac(factors, *rest, chain.cells, chain.offsets))
    assert (factors != before).all()
    np.testing.assert_allclose(factors.prod(axis=1).sum(axis=0), before.prod(axis=1).sum(axis=0))
