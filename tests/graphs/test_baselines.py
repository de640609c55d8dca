import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import adjusted_rand_score

from msbench.graphs import CLR, GLE, NGL, SGL
from msbench.graphs._newton import curvature_times
from msbench.graphs.baselines import _onto_simplex
from msbench.tasks.graphs import laplacian, sectors
from tests.graphs import laplacian_naive as naive

X = naive.standardised(laplacian(np.random.default_rng(0), assets=12).observed.returns)
COSTS = naive.adjoint(X.T @ X / len(X))


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_gle_meets_the_kkt_conditions_and_matches_the_multiplicative_iteration(alpha):
    found = naive.weights_of(GLE(alpha, tol=1e-9).fit(X))
    assert np.abs(np.minimum(found, naive.gradient(found, X, np.inf) + 2 * alpha)).max() < 1e-8

    w = np.ones_like(found)
    for _ in range(3000):
        w *= np.sqrt(
            naive.adjoint(np.linalg.inv(naive.laplacian(w) + 1 / 12)) / (COSTS + 2 * alpha)
        )
    assert np.abs(found - w).max() < 1e-3


def test_gle_without_standardising_scales_with_the_unit():
    small, large = (naive.weights_of(GLE(standardise=False).fit(X * unit)) for unit in (0.01, 1))
    assert np.allclose(small * 1e-4, large, atol=1e-5)


def test_ngl_is_stationary_for_its_penalty_and_sparser_than_gle():
    w = naive.weights_of(NGL(0.25, gamma=1.5, tol=1e-9).fit(X))
    slope = naive.gradient(w, X, np.inf) + 2 * np.maximum(0, 0.25 - w / 1.5)
    assert np.abs(np.minimum(w, slope)).max() < 1e-8
    assert np.count_nonzero(w) < len(GLE().fit(X).graph_.pairs)


@pytest.mark.parametrize("beta", [30.0, 1e4])
def test_sgl_is_a_fixed_point_of_the_published_cycle(beta):
    w = naive.weights_of(SGL(beta=beta, tol=1e-5).fit(X))
    L = naive.laplacian(w)
    e, U = np.linalg.eigh(L)
    target = U[:, 1:] * (e[1:] + np.sqrt(e[1:] ** 2 + 4 / beta)) / 2 @ U[:, 1:].T
    stepped = np.maximum(0, w - (naive.adjoint(L - target) + COSTS / beta) / 24)
    assert beta * 24 * np.abs(stepped - w).max() < 1e-3


@pytest.mark.parametrize("estimator", [CLR(3), SGL(3, beta=300)], ids=["clr", "sgl"])
@pytest.mark.parametrize("seed", range(2))
def test_clear_groups_become_the_components(estimator, seed):
    sample = sectors(np.random.default_rng(seed), assets=21, days=1000, tail_index=30)
    assert (
        adjusted_rand_score(sample.truth.groups, estimator.fit_predict(sample.observed.returns))
        == 1
    )
    assert estimator.converged_


def test_clr_cuts_a_connected_neighbour_graph_and_keeps_unit_rows():
    model = CLR(3).fit(X)
    assert model.n_iter_ > 1
    assert model.labels_.max() == 2
    assert model.graph_.weights.sum() == pytest.approx(12 / 2)


def test_the_simplex_projection_matches_a_generic_solver():
    row = np.random.default_rng(0).normal(size=6)
    expected = minimize(
        lambda x: np.sum((x - row) ** 2),
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        tol=1e-14,
    ).x
    assert np.allclose(_onto_simplex(row[None])[0], expected, atol=1e-6)


def test_the_curvature_product_matches_the_whole_hessian():
    rng = np.random.default_rng(0)
    metric, (first, second) = np.cov(rng.normal(size=(7, 20))), np.triu_indices(7, 1)
    incidence = np.eye(7)[first] - np.eye(7)[second]
    change = rng.normal(size=21) * (rng.random(21) < 0.7)
    expected = (incidence @ metric @ incidence.T) ** 2 @ change
    assert np.allclose(curvature_times(metric, first, second, change), expected)


def test_sgl_in_components_is_stationary_for_its_objective():
    w = naive.weights_of(SGL(2, tol=1e-7).fit(X))
    within = w > 0
    slopes = COSTS - naive.adjoint(np.linalg.pinv(naive.laplacian(w), rcond=1e-9))
    assert np.abs(slopes[within]).max() < 1e-2


@pytest.mark.parametrize("estimator", [GLE(), NGL(), SGL(), SGL(2)], ids=repr)
def test_points_of_one_yield_curve_converge(estimator):
    """Their correlations pass 0.999."""
    moves = np.random.default_rng(0).normal(size=(300, 10)) * np.r_[1, [0.02] * 9]
    assert estimator.fit(moves.cumsum(axis=1)).converged_


def test_progress_is_shown_only_when_asked(monkeypatch, capfd):
    monkeypatch.setattr("msbench._progress._SECONDS_BETWEEN_LINES", -1)
    GLE().fit(X)
    assert not capfd.readouterr().err
    GLE().fit(X, verbose=True)
    assert "100 of 100" in capfd.readouterr().err
