"""Chains, the Student-t, k-means and leading components against slow, obvious versions."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy import special, stats

from msbench._numerics.chains import calmest_first, count_moves, forward, path_cost, smooth
from msbench._numerics.kmeans import descend, random_centres, spread_centres
from msbench._numerics.linalg import leading_axes, principal_components
from msbench._numerics.student_t import day_weights, log_constant, misfit


def test_passes_match_a_sum_over_all_paths():
    rng = np.random.default_rng(0)
    logs, rows = rng.normal(size=(5, 3)), rng.dirichlet(np.ones(3), 4)
    start, transition = rows[0], rows[1:]
    paths = np.array(list(product(range(3), repeat=5)))
    joint = start[paths[:, 0]] * transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    joint *= np.exp(logs[range(5), paths].sum(axis=1))
    marginals = np.einsum("p,ptk->tk", joint, np.eye(3)[paths]) / joint.sum()

    np.testing.assert_allclose(smooth(special.softmax(logs, axis=1), transition, start), marginals)
    filtered, predictive = forward(np.exp(logs), transition, start)
    np.testing.assert_allclose(filtered[-1], marginals[-1])
    assert predictive.prod() == pytest.approx(joint.sum())


def test_moves_cost_and_order_of_a_path():
    path = np.random.default_rng(0).choice([0, 2, 3], 60)
    steps = list(pairwise(path))
    moves = np.array([[steps.count((a, b)) for b in range(4)] for a in range(4)])
    assert count_moves(path, 4).tolist() == moves.tolist()
    assert path_cost(path) == pytest.approx(
        -sum(np.log(moves[a, b] / moves[a].sum()) for a, b in steps)
    )
    assert calmest_first(path, np.array([2.0, 0, 3, 1])[path], 4).tolist() == [3, 0, 2, 1]


def test_student_t_matches_scipy():
    days = np.random.default_rng(0).normal(size=(9, 3))
    distances = np.square(days).sum(axis=1)
    density = log_constant(4.5, 3) - (misfit(distances, 3, 4.5) + 3 * np.log(np.pi)) / 2
    np.testing.assert_allclose(density, stats.multivariate_t(np.zeros(3), df=4.5).logpdf(days))
    slope = (misfit(distances + 1e-5, 3, 4.5) - misfit(distances - 1e-5, 3, 4.5)) / 2e-5
    np.testing.assert_allclose(day_weights(distances, 3, 4.5), slope)


def test_centres_are_drawn_by_squared_distance():
    rng = np.random.default_rng(0)
    pool, uniforms, rows = rng.normal(size=(50, 3)), rng.random(4), [7]
    for uniform in uniforms:
        nearest = np.square(pool[:, None] - pool[rows]).sum(axis=2).min(axis=1)
        rows.append(np.searchsorted(nearest.cumsum() / nearest.sum(), uniform))
    np.testing.assert_array_equal(spread_centres(pool, 7, uniforms), pool[rows])


def test_k_means_ends_with_each_point_at_its_nearest_centre():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 2)) + 4 * rng.integers(3, size=(60, 1))
    found = descend(points, random_centres(points, 3, rng), 0.0, 50)
    centres = np.array([points[found.path == k].mean(axis=0) for k in range(3)])
    squared = np.square(points[:, None] - centres).sum(axis=2)
    assert found.converged
    assert found.path.tolist() == squared.argmin(axis=1).tolist()
    assert found.objective == pytest.approx(squared.min(axis=1).sum() / 2)


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_leading_components_match_a_full_decomposition(shape):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) * 0.7 ** np.arange(shape[1])
    left, singular, right = np.linalg.svd(rows)
    scores = principal_components(rows, 3)
    np.testing.assert_allclose(np.abs(scores), np.abs(left[:, :3] * singular[:3]))
    axes, values = leading_axes(rows, rng.normal(size=(shape[1], 6)), 20)
    np.testing.assert_allclose(values[:3], singular[:3] ** 2)
    np.testing.assert_allclose(np.abs(axes[:, :3]), np.abs(right[:3].T), atol=1e-8)
