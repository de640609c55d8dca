import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn.metrics import adjusted_rand_score

from bench.plain_admm import plain_admm
from msbench._numerics.student_t import fit_tail_index
from msbench.data.labels import read_groups
from msbench.data.returns import read_returns
from msbench.errors import InputError
from msbench.graphs import StudentLaplacian, estimator
from msbench.graphs._admm import balance
from msbench.tasks.graphs import laplacian, sectors
from tests.graphs import laplacian_naive as naive


def market(seed=0, **params):
    return laplacian(np.random.default_rng(seed), **params).observed.returns


def test_the_laplacian_and_pair_variances_are_adjoint():
    rng = np.random.default_rng(0)
    w, M = rng.random(21), np.cov(rng.normal(size=(7, 20)))
    W = -naive.laplacian(w) * (1 - np.eye(7))
    assert np.allclose(estimator.laplacian(W), naive.laplacian(w))
    assert np.vdot(estimator.laplacian(W), M) == pytest.approx(
        np.vdot(W, estimator.pair_variances(M)) / 2
    )


@pytest.mark.parametrize("slack", [0.0, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_balance_matches_a_generic_solver(seed, slack):
    rng = np.random.default_rng(seed)
    wanted, degrees, D = rng.normal(size=15), rng.uniform(0.7, 1.3, 6), naive.incidence(6)
    penalty = 1 / slack if slack else 0
    expected = minimize(
        lambda w: np.sum((w - wanted) ** 2) + penalty * np.sum((D @ w - degrees) ** 2),
        np.full(15, 0.2),
        method="SLSQP",
        bounds=[(0, None)] * 15,
        constraints=[] if slack else [{"type": "eq", "fun": lambda w: D @ w - degrees}],
        tol=1e-14,
    ).x
    matrix, found = -naive.laplacian(wanted), np.empty((6, 6))
    np.fill_diagonal(matrix, -np.inf)
    balance(matrix, degrees, slack, np.zeros(6), 1e-12, found)
    assert np.allclose(found, -naive.laplacian(expected) * (1 - np.eye(6)), atol=1e-6)


@pytest.mark.parametrize("tail_index", [2.5, 4, "auto", "gaussian"])
@pytest.mark.parametrize("degree", [1.0, 0.2, 5, np.linspace(0.5, 2, 20)])
def test_the_connected_fit_meets_its_degrees_and_the_kkt_conditions(tail_index, degree):
    X = market(assets=20)
    model = StudentLaplacian(tail_index=tail_index, degree=degree, tol=1e-9).fit(X)
    w, X = naive.weights_of(model), naive.standardised(X)
    assert model.converged_
    assert np.abs(naive.incidence(20) @ w - degree).max() < 1e-8
    assert naive.kkt_residual(w, X, model.tail_index_) < 1e-7
    assert model.objective_ == pytest.approx(naive.objective(w, X, model.tail_index_))


@pytest.mark.parametrize("nu", [np.inf, 4.0])
def test_the_weights_match_slsqp(nu):
    X, D = naive.standardised(market(assets=10)), naive.incidence(10)
    expected = minimize(
        naive.objective,
        np.full(45, 1 / 9),
        args=(X, nu),
        jac=naive.gradient,
        method="SLSQP",
        bounds=[(0, None)] * 45,
        constraints=[{"type": "eq", "fun": lambda w: D @ w - 1, "jac": lambda w: D}],
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x
    found = naive.weights_of(StudentLaplacian(tail_index=nu).fit(X))
    assert np.abs(found - expected).max() < 1e-6


def test_it_finds_what_the_published_iteration_finds_in_under_half_the_steps():
    X = naive.standardised(market(assets=20))
    weights, n_iter, residual = plain_admm(X, 4.0, tol=1e-8)
    model = StudentLaplacian(tail_index=4, tol=residual).fit(X)
    assert np.abs(model.graph_.adjacency() - weights).max() < 1e-5
    assert model.n_iter_ < n_iter / 2


@pytest.mark.parametrize("seed", range(3))
def test_student_beats_gaussian_under_heavy_tails(seed):
    sample = laplacian(np.random.default_rng(seed), assets=20, tail_index=4)
    student, gaussian = (
        StudentLaplacian(tail_index=index, standardise=False).fit(sample.observed.returns).graph_
        for index in ("auto", "gaussian")
    )
    errors = [np.linalg.norm(g.adjacency() - sample.truth.weights) for g in (student, gaussian)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("seed", range(3))
def test_three_groups_of_seven_are_recovered_at_a_stationary_point(seed):
    sample = sectors(np.random.default_rng(seed), assets=21, days=1000)
    model = StudentLaplacian(3).fit(sample.observed.returns)
    w, X = naive.weights_of(model), naive.standardised(sample.observed.returns)
    within = np.equal.outer(model.labels_, model.labels_)[np.triu_indices(21, 1)]
    assert adjusted_rand_score(sample.truth.groups, model.labels_) == 1
    assert np.sum(np.linalg.eigvalsh(naive.laplacian(w)) < 1e-9) == 3
    assert np.abs(naive.incidence(21) @ w - 1).max() < 1e-7
    assert naive.kkt_residual(w, X, model.tail_index_, within) < 1e-5
    assert model.objective_ == pytest.approx(naive.objective(w, X, model.tail_index_, 3))


def test_unequal_groups_are_recovered():
    rng = np.random.default_rng(0)
    groups = np.repeat(range(4), [25, 8, 4, 3])
    X = (
        rng.normal(size=(800, 4))[:, groups]
        + rng.normal(size=(800, 40))
        + rng.normal(size=(800, 1))
    )
    assert StudentLaplacian(4).fit_predict(X).tolist() == groups.tolist()


@pytest.mark.parametrize(("assets", "k"), [(2, 1), (3, 1), (4, 2), (5, 2), (12, 5), (12, 6)])
def test_every_count_of_components_up_to_half_the_assets_is_met(assets, k):
    model = StudentLaplacian(k).fit(np.random.default_rng(0).normal(size=(100, assets)))
    assert model.converged_
    assert len(sizes := np.bincount(model.labels_)) == k
    assert sizes.min() >= 2


@pytest.mark.parametrize("days", [15, 300])
@pytest.mark.parametrize("within", [0.9, 0.99, 0.9999])
def test_a_connected_fit_of_nearly_separate_groups_converges(within, days):
    sample = sectors(np.random.default_rng(1), assets=20, days=days, within=within, tail_index=3)
    assert StudentLaplacian().fit(sample.observed.returns).converged_


def test_degrees_that_no_graph_has_are_refused():
    X = market(assets=4)
    with pytest.raises(InputError, match="largest exceeds the sum of the rest"):
        StudentLaplacian(degree=[1, 1, 1, 4]).fit(X)
    with pytest.raises(InputError, match="no 2 components that allow these degrees"):
        StudentLaplacian(2, degree=[1, 2, 3, 4]).fit(X)
    with pytest.raises(InputError, match="one for each of the 4 columns"):
        StudentLaplacian(degree=[1, 1]).fit(X)


@pytest.mark.parametrize(("assets", "days"), [(3, 4000), (30, 1000), (300, 400)])
def test_the_tail_index_is_recovered_however_wide_the_table(assets, days):
    def fitted(index):
        return fit_tail_index(
            naive.standardised(market(assets=assets, days=days, tail_index=index)).T
        )

    assert fitted(4) == pytest.approx(4, rel=0.15)
    assert fitted(1000) > 40


def test_the_tail_index_is_the_likeliest():
    X = naive.standardised(market(assets=2, tail_index=5))

    def deviance(theta):
        root = np.array([[theta[0], 0], [theta[1], theta[2]]])
        return -stats.multivariate_t(shape=root @ root.T, df=theta[3]).logpdf(X).sum()

    expected = minimize(deviance, [1, 0.5, 1, 4], bounds=[(0.1, 1.5)] * 3 + [(2, 50)]).x[3]
    assert fit_tail_index(X.T) == pytest.approx(expected, rel=0.02)


def test_an_index_of_the_other_assets_leaves_the_tail_index_alone():
    X = naive.standardised(market(assets=10))
    with_index = np.column_stack([X, X.mean(axis=1)])
    assert fit_tail_index(with_index.T) == pytest.approx(fit_tail_index(X.T), rel=1e-6)


def test_three_components_match_the_sectors_of_82_stocks(shared):
    returns = read_returns(shared / "data/sectors82/prices.csv.gz")
    groups = read_groups(shared / "data/sectors82/sectors.csv", returns.columns)
    labels = StudentLaplacian(3).fit_predict(returns)
    assert adjusted_rand_score(groups, labels) >= 0.7
    assert np.bincount(labels).min() >= 5
