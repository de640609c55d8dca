import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

from msbench.data.tensors import simulate_regression
from msbench.errors import InputError
from msbench.regression import Lasso, LeastSquares, SwitchingTensorRegression
from msbench.regression._rounds import rounds
from msbench.regression.baselines import lasso_path
from msbench.regression.forecasts import mixture_quantile, state_weights
from msbench.regression.prior import calibrated_prior
from msbench.regression.sampler import Chain, stack_design


def quick(n_states=2, **params):
    defaults = {"rank": 2, "n_sweeps": 300, "n_chains": 2, "random_state": 0}
    return SwitchingTensorRegression(n_states, **defaults | params)


@pytest.fixture(scope="module")
def data():
    return simulate_regression(np.random.default_rng(0), rows=900, size=4, equations=2)


@pytest.fixture(scope="module")
def model(data):
    return quick(n_chains=4).fit(data.X[:400], data.y[:400])


def test_recovers_the_published_setting():
    data = simulate_regression(np.random.default_rng(0))
    model = quick(rank=3, n_sweeps=600, n_chains=1).fit(data.X, data.y[:, 0])
    # The simulator's last state has the least noise.
    assert np.mean((model.coef_ - data.coef[:, ::-1]) ** 2) < 0.004
    assert np.mean(model.labels_ == 1 - data.labels) > 0.98
    assert model.variance_[0] == pytest.approx([0.1, 2], rel=0.25)
    assert model.transition_.diagonal() == pytest.approx(0.95, abs=0.03)
    assert model.predict(data.X[:3]).shape == (3,)


def test_draws_do_not_depend_on_the_number_of_threads():
    data = simulate_regression(np.random.default_rng(0))
    fits = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            fits.append(
                quick(n_sweeps=40, max_sweeps=80, n_jobs=n_threads).fit(data.X, data.y).posterior_
            )
    xr.testing.assert_identical(*fits)


@pytest.mark.long
def test_no_chain_is_trapped_in_a_soft_fit_of_a_low_rank_pattern():
    data = simulate_regression(
        np.random.default_rng(1003), patterns="cross/diagonal", rows=799, test_rows=1
    )
    model = quick(rank=3, n_sweeps=1000, n_chains=5).fit(data.X, data.y)
    crosses = model.posterior_["coef"].sel(equation=0, state=1).mean("draw")
    # A trapped chain's error is about 0.0035.
    assert ((crosses - data.coef[0, 0]) ** 2).mean(("mode_0", "mode_1")).max() < 0.002


def test_recovers_three_way_coefficients_with_covariates_for_each_equation():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(5, 2, (2, 200, 4, 3, 2)), rng.normal(size=(2, 4, 3, 2))
    y = np.einsum("etabc,eabc->te", X, coef) + np.array([3, -7]) + rng.normal(0, 0.01, (200, 2))
    model = quick(1).fit(list(X[:, :150]), y[:150])
    np.testing.assert_allclose(model.coef_[:, 0], coef, atol=0.005)
    np.testing.assert_allclose(model.intercept_[:, 0], [3, -7], atol=0.05)
    np.testing.assert_allclose(model.variance_, 1e-4, rtol=0.4)
    np.testing.assert_allclose(model.predict(list(X[:, 150:])), y[150:], atol=0.05)


def test_chains_share_state_names(model):
    assert model.converged_
    variance = model.posterior_["variance"]
    assert (variance.sel(state=0) < variance.sel(state=1)).all()


def test_units_change_nothing(data):
    X, y = data.X[:200], data.y[:200]
    plain, scaled = (
        quick(n_sweeps=60, max_sweeps=60).fit(*pair) for pair in [(X, y), (X / 64, y * 1024)]
    )
    np.testing.assert_allclose(scaled.coef_, plain.coef_ * 64 * 1024)
    np.testing.assert_array_equal(scaled.labels_, plain.labels_)


def test_arviz_reads_labelled_draws(data, arviz):
    X = xr.DataArray(data.X[:200], dims=["date", "asset", "lag"], coords={"asset": list("abcd")})
    model = quick(n_sweeps=60, max_sweeps=60).fit(X, pd.DataFrame(data.y[:200], columns=["u", "v"]))
    row = arviz.summary(model.posterior_, round_to="none").loc["coef[v, 1, c, 3]"]
    ours = model.diagnostics_["coef"].sel(equation="v", state=1, asset="c", lag=3)
    assert [row["mean"], row["r_hat"], row["ess_bulk"]] == pytest.approx(
        [model.coef_[1, 1, 2, 3], *ours.to_numpy()]
    )
    with pytest.raises(InputError, match="the fit had"):
        model.forecast(X.isel(asset=[1, 0, 2, 3]))


@pytest.mark.parametrize("horizon", [1, 5])
def test_forecasts_cover_and_use_only_the_past(model, data, horizon):
    X, y = data.X[400:], data.y[400:]
    forecast = model.forecast(X, y, horizon=horizon)
    assert 0.86 < ((forecast["lower"] < y) & (forecast["upper"] > y)).mean() < 0.94
    calm = 30 + data.labels[430:].argmax()
    changed = y[: calm + 9].copy()
    changed[calm:] += 30
    moved = abs(model.forecast(X[: calm + 9], changed, horizon=horizon) - forecast)["mean"]
    assert moved[: calm + horizon].max() < 1e-12 < moved[calm + horizon].min()


def test_state_weights_match_a_plain_filter():
    rng = np.random.default_rng(0)
    start, transition = rng.dirichlet(np.ones(3), 1), rng.dirichlet(np.ones(3), (1, 3))
    densities = rng.normal(size=(6, 1, 3))
    for row, weights in enumerate(state_weights(start, transition, densities, 2)):
        expected = start[0]
        for seen in range(row + 1):
            expected = expected @ transition[0]
            if seen <= row - 2:
                expected = expected * np.exp(densities[seen, 0])
        np.testing.assert_allclose(weights[0], expected / expected.sum())


@pytest.mark.parametrize("probability", [0.005, 0.5, 0.95])
def test_mixture_quantiles_invert_the_distribution(probability):
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.ones(4), 50), rng.normal(0, 1e-3, (50, 4))
    spreads = np.array([1e-5, 1e-4, 1e-3, 1e-2])
    found = mixture_quantile(weights, means, spreads, probability)
    below = (weights * stats.norm.cdf(found[:, None], means, spreads)).sum(axis=1)
    np.testing.assert_allclose(below, probability, atol=1e-6)


def test_chains_that_disagree_are_reported(caplog):
    data = simulate_regression(np.random.default_rng(0), rows=300)
    model = quick(n_sweeps=20, max_sweeps=50, n_chains=4).fit(data.X, data.y)
    assert (model.converged_, model.n_sweeps_) == (False, 40)
    assert model.notes_[0].code == "not-converged"
    assert model.notes_[0] in caplog.text


def test_chains_run_on_until_they_agree(data):
    model = quick(n_sweeps=20, max_sweeps=5000).fit(data.X[:300], data.y[:300])
    assert model.converged_
    assert 20 < model.n_sweeps_ < 2000
    assert model.diagnostics_.sel(statistic="r_hat").max().to_dataarray().max() <= 1.05


def test_a_stuck_chain_restarts_from_the_best_and_then_goes_its_own_way():
    """Three regimes in two states: one chain starts with the wrong two regimes merged."""
    rng = np.random.default_rng(0)
    X, regime = rng.normal(size=(1, 300, 4)), np.repeat([0, 1, 2], [140, 140, 20])
    y = np.array([1.0, -1.0, 0.0])[regime] + 8 * (regime == 2) * X[0, :, 0]
    design = stack_design(X, (y + rng.normal(0, 0.01, 300))[:, None])
    prior = calibrated_prior(2, 2, 1.0, 0.1)
    chains = [
        Chain(design, (2, 2), (regime == alone).astype(np.int64), 2, 2, prior, True, own)
        for alone, own in zip((0, 2), rng.spawn(2), strict=True)
    ]
    first, second = rounds(chains, 100, 200, 50, n_jobs=1, show=False)
    before, after = (each.draws["log_likelihood"].reshape(2, -1) for each in (first, second))
    assert np.ptp(before.mean(axis=1)) > 50
    assert second.n_restarts == 1
    assert after.mean(axis=1) == pytest.approx(before.mean(axis=1).max(), abs=3)
    assert (after[0] != after[1]).all()


def test_constant_and_duplicate_covariates_and_an_exact_fit(data):
    X = data.X[:200].copy()
    X[:, 0, 1], X[:, 2, 2] = 0.1, X[:, 3, 3]
    model = quick(1).fit(X, 2 * X[:, 3, 3])
    assert model.coef_[0, 0, 0, 1] == 0
    assert model.notes_[-1].code == "constant-covariates"
    assert "1 covariate;" in model.notes_[-1]
    np.testing.assert_allclose(model.predict(X[:9]), 2 * X[:9, 3, 3], atol=1e-3)


def test_a_state_without_rows_is_named():
    data = simulate_regression(np.random.default_rng(0), patterns="block", rows=300, size=6)
    model = quick(n_sweeps=600).fit(data.X, data.y)
    assert (model.labels_ == 0).all()
    assert any(note.code == "rare-state" and "State 1" in note for note in model.notes_)


@pytest.mark.parametrize("noise", [0.3, 1e-3, 0])
def test_states_that_lose_all_their_rows_leave_the_fit_whole(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2, 3, 3))
    y = X[:, 0, 0, 0] + noise * rng.normal(size=200)
    model = SwitchingTensorRegression(3, n_sweeps=400, max_sweeps=400, random_state=0).fit(X, y)
    assert np.isfinite(model.coef_).all()
    fullest = model.state_proba_.sum(axis=0).argmax()
    assert model.coef_[0, fullest, 0, 0, 0] == pytest.approx(1, abs=0.1)


def test_a_chain_that_breaks_down_says_so():
    rng = np.random.default_rng(0)
    design = stack_design(rng.normal(size=(1, 40, 4)), rng.normal(size=(40, 1)))
    chain = Chain(
        design, (2, 2), np.arange(40) % 2, 2, 2, calibrated_prior(2, 2, 1, 0.1), True, rng
    )
    chain.regressions.factors[:] = np.nan
    with pytest.raises(InputError, match="precision"):
        chain.sweep()


def with_nan(values, *at):
    values = values.copy()
    values[at] = np.nan
    return values


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[:30], y[:30]), "30 rows are too few.*at least 36"),
        (lambda X, y: (with_nan(X, 7, 1, 2), y), r"X\[7, 1, 2\] is nan"),
        (lambda X, y: (X, with_nan(y, 9, 1)), r"y\[9, 1\] is nan"),
        (lambda X, y: (X[:, 0], y), "must be .rows, p1, p2."),
        (lambda X, y: (X, y[1:]), "X has 900 rows"),
        (lambda X, y: ([X, X, X], y), "3 equations, but y has 2"),
        (lambda X, y: (X, np.full(900, 0.1)), "never changes"),
        (lambda X, y: (np.zeros((9, 70, 70)), y[:9]), "limit is 4,096"),
    ],
)
def test_bad_input_is_named(data, spoil, message):
    with pytest.raises(InputError, match=message):
        quick().fit(*spoil(data.X, data.y))


def test_least_squares_matches_the_textbook():
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 2, (30, 2, 2)), rng.normal(size=30)
    rows = np.column_stack([X.reshape(30, 4), np.ones(30)])
    slopes, squares = np.linalg.lstsq(rows[:25], y[:25])[:2]
    covariance = squares / 20 * np.linalg.inv(rows[:25].T @ rows[:25])
    model, t = LeastSquares().fit(X[:25], y[:25]), stats.t.ppf(0.95, 20)
    upper = slopes + t * np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(model.coef_interval()[1].ravel(), upper[:4])
    spread = np.sqrt(squares / 20 + (rows[25:] @ covariance @ rows[25:].T).diagonal())
    lower = model.forecast(X[25:])["lower"][:, 0]
    np.testing.assert_allclose(lower, rows[25:] @ slopes - t * spread)


def test_lasso_finds_a_sparse_pattern_with_fewer_rows_than_cells():
    rng = np.random.default_rng(0)
    data = simulate_regression(rng, patterns="diagonal", rows=100, first_variance=0.1)
    assert np.mean((Lasso().fit(10 * data.X, data.y).coef_ * 10 - data.coef) ** 2) < 0.002


@pytest.mark.parametrize("rows", [23, 90])
def test_lasso_matches_coordinate_descent_on_nested_lags(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4, 8)).cumsum(axis=2)
    y = 3 + X[:, 0, 5] - X[:, 0, 4] + X[:, 2, 0] + rng.normal(0, 0.5, rows)
    flat = X.reshape(rows, -1) / X.std(axis=0).ravel()
    theirs = LassoCV(alphas=30, cv=5, tol=1e-10, max_iter=10**6).fit(flat, y)
    ours = Lasso().fit(X, y)
    np.testing.assert_allclose((ours.coef_ * X.std(axis=0)).ravel(), theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.forecast(X)["mean"][:, 0], theirs.predict(flat), atol=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 2, 316, 827, 1166, 1226])
def test_the_lasso_path_is_optimal_with_ties_and_redundant_covariates(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (rng.integers(4, 40), 20)).astype(float)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0, -X[:, 4], X[:, 5] + X[:, 6], (X[:, 7] + X[:, 8]) / 2
    y = X[:, 3] + X[:, 4] + rng.integers(-1, 2, len(X)) * (seed % 2)
    penalties = np.abs(y @ X).max() * np.geomspace(1, 1e-3, 30)
    path = lasso_path(X.T @ X, y @ X, penalties)
    slopes = (y - path @ X.T) @ X / penalties[:, None]
    assert np.abs(slopes).max() < 1 + 1e-5
    in_use = np.abs(path) > 1e-6
    np.testing.assert_allclose(slopes[in_use], np.sign(path[in_use]), atol=1e-5)
