from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from msbench.errors import InputError
from msbench.graphs.logo_precision import logo
from msbench.graphs.tmfg import summary, tmfg_edges
from tests.graphs import naive_tmfg as naive


def sample_covariance(n_assets, n_days=200, seed=0):
    rng = np.random.default_rng(seed)
    market = rng.normal(size=(n_days, 1)) * rng.normal(1, 0.5, n_assets)
    returns = (market + rng.normal(size=(n_days, n_assets))) * rng.lognormal(-4, 1, n_assets)
    return np.atleast_2d(np.cov(returns.T))


@pytest.mark.parametrize("n_vertices", [4, 5, 8, 33, 64, 65, 150])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (-5, 1e-12), (1e3, 1e9)])
def test_edges_match_the_naive_graph(n_vertices, shift, scale):
    weights = np.random.default_rng(n_vertices).normal(shift, size=(n_vertices, n_vertices))
    weights = (weights + weights.T) * scale
    cliques, _ = naive.tmfg(weights)
    expected = {pair for clique in cliques for pair in combinations(sorted(clique), 2)}
    assert list(map(tuple, tmfg_edges(weights))) == sorted(expected)


@pytest.mark.parametrize("shift", [-10, 0, 10])
@pytest.mark.parametrize("n_vertices", [1, 3, 37])
def test_summary_matches_numpy(n_vertices, shift):
    weights = np.random.default_rng(0).normal(shift, size=(n_vertices, n_vertices))
    assert summary(weights) == (weights.min(), pytest.approx(weights.mean()), weights.max())


@pytest.mark.parametrize("levels", [1, 2, 1000])
def test_graph_is_maximal_planar_and_chordal_even_with_ties(levels):
    weights = np.random.default_rng(0).integers(levels, size=(70, 70))
    graph = nx.Graph(tmfg_edges(weights + weights.T).tolist())
    assert (graph.number_of_nodes(), graph.number_of_edges()) == (70, 3 * 70 - 6)
    assert nx.is_planar(graph)
    assert nx.is_chordal(graph)


@pytest.mark.parametrize(("n_assets", "n_days"), [(5, 200), (40, 200), (90, 12)])
def test_logo_is_cliques_minus_separators(n_assets, n_days):
    covariance = sample_covariance(n_assets, n_days)
    scale = np.sqrt(np.outer(*2 * [covariance.diagonal()]))
    weights = (covariance / scale) ** 2
    np.fill_diagonal(weights, 1)
    expected = naive.logo(covariance, weights)
    precision = logo(covariance)
    np.testing.assert_allclose(precision.toarray() * scale, expected * scale, atol=1e-9)
    assert precision.nnz == n_assets + 2 * (3 * n_assets - 6)
    assert precision.has_canonical_format
    assert (precision != precision.T).nnz == 0
    rows, columns = precision.nonzero()
    implied = np.linalg.inv(precision.toarray())
    np.testing.assert_allclose(implied[rows, columns], covariance[rows, columns], rtol=1e-7)


@pytest.mark.parametrize("n_assets", [1, 2, 3, 4])
def test_few_assets_give_the_full_inverse(n_assets):
    covariance = sample_covariance(n_assets)
    np.testing.assert_allclose(logo(covariance).toarray(), np.linalg.inv(covariance))
    assert len(tmfg_edges(covariance)) == n_assets * (n_assets - 1) // 2


@pytest.mark.parametrize("n_assets", [25, 50, 75, 100])
def test_logo_matches_astes_matlab_code(shared, n_assets):
    covariance, expected = (
        np.loadtxt(shared / "reference" / "logo" / f"{name}-{n_assets}.csv", delimiter=",")
        for name in ("covariance", "precision")
    )
    error = np.abs(logo(covariance, weights=covariance).toarray() - expected).max()
    assert error < 1e-13 * np.abs(expected).max()


def test_inputs_are_left_as_they_were():
    covariance = sample_covariance(80)
    before = covariance.copy()
    logo(covariance, weights=covariance)
    tmfg_edges(covariance)
    np.testing.assert_array_equal(covariance, before)


@pytest.mark.parametrize(
    ("covariance", "weights", "message"),
    [
        (np.ones((5, 3)), None, r"square matrix, got shape \(5, 3\)"),
        ([[1, np.nan], [np.nan, 1]], None, r"covariance\[0, 1\] is nan"),
        ([[1, 0], [0, np.inf]], None, r"covariance\[1, 1\] is inf"),
        ([[1, 0.5], [0, 1]], None, "must be symmetric"),
        (np.diag([1, 0, 1]), None, "column 1 has variance 0"),
        (np.eye(3), np.eye(4), r"weights has shape \(4, 4\)"),
        (np.ones((2, 2)), None, r"columns \[0, 1\] is not positive definite"),
    ],
)
def test_bad_matrices_are_named(covariance, weights, message):
    with pytest.raises(InputError, match=message):
        logo(covariance, weights)
