"""MarketHMM as its users meet it."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from msbench._numerics.agreement import adjusted_rand
from msbench.data import markets
from msbench.errors import InputError
from msbench.states import MarketHMM
from msbench.tasks.states import TASK
from tests.states.notes import note


def simulate(generator, seed=1000, **parameters):
    return getattr(markets, generator)(np.random.default_rng(seed), **parameters)


def fit(returns, n_states="auto", **parameters):
    return MarketHMM(n_states, **{"random_state": 0} | parameters).fit(returns)


def disguised(returns):
    """Add a market factor, and give each asset a volatility of its own."""
    rng = np.random.default_rng(1)
    n_days, n_assets = returns.shape
    market = np.outer(rng.standard_t(6, n_days), rng.normal(1, 0.3, n_assets))
    return (returns + returns.std() * market) * rng.lognormal(0, 0.7, n_assets)


@pytest.fixture(scope="module")
def market():
    return simulate("factor", dims=20, sectors=2, days=600, separation=2.0)


@pytest.fixture(scope="module")
def model(market):
    return fit(market.returns)


@pytest.fixture(scope="module", params=["factor", "rotation", "noh"])
def each_kind(request):
    parameters = {"separation": 0.3} if request.param == "rotation" else {}
    returns = simulate(request.param, dims=37, days=500, **parameters).returns
    return returns, fit(returns[:400], 2)


# Finding the states


@pytest.mark.parametrize(
    ("generator", "parameters", "disguise", "structure"),
    [
        ("noh", {"states": 3, "mixing": "linear"}, False, "means"),
        ("noh", {"mixing": "linear"}, True, "means"),
        ("noh", {"transition": [[0.5, 0.5], [0.5, 0.5]]}, False, "means"),
        ("noh", {"states": 3, "days": 250, "dims": 750}, False, "means"),
        ("nystrup", {"dims": 300}, False, "means"),
        ("factor", {"states": 3, "separation": 2.0, "volatility_spread": 0.7}, False, "volatility"),
        ("factor", {"days": 250, "dims": 750, "dof": 50.0}, False, "volatility"),
        ("factor", {"market_volatility": 0.0, "dof": 20.0}, False, "volatility"),
        ("rotation", {"states": 3, "separation": 0.2}, False, "correlation"),
        ("rotation", {}, True, "correlation"),
        (
            "rotation",
            {"states": 4, "separation": 0.3, "groups": 3, "dof": 30.0},
            True,
            "correlation",
        ),
        ("rotation", {"days": 250, "dims": 750}, False, "correlation"),
    ],
)
def test_finds_the_structure_the_count_and_the_path(generator, parameters, disguise, structure):
    market = simulate(generator, **parameters)
    model = fit(disguised(market.returns) if disguise else market.returns)
    assert (model.structure_, model.n_states_) == (structure, len(market.model.means))
    assert max(model.evidence_, key=model.evidence_.get) == model.n_states_
    ceiling = adjusted_rand(market.path, market.ceiling())
    assert adjusted_rand(market.path, model.labels_) > 0.9 * ceiling


def test_correlation_states_under_sectors_that_never_change():
    market = simulate("rotation")
    sectors = np.random.default_rng(2).normal(0, 0.006, (1000, 10))[:, np.arange(100) % 10]
    assert adjusted_rand(market.path, fit(disguised(market.returns + sectors)).labels_) > 0.75


def test_learns_that_a_state_lasts_a_single_day():
    chain = {"transition": [[0.9, 0.1], [1.0, 0.0]], "mean": [0.0, 0.0], "sd": [0.01, 0.01]}
    market = simulate("noh", **chain)
    model = fit(market.returns)
    assert adjusted_rand(market.path, model.labels_) == 1
    assert np.sort(model.expected_durations_) == pytest.approx([1, 10], rel=0.25)


@pytest.mark.parametrize("n_assets", [1, 2, 3, 5])
def test_few_assets(n_assets):
    market = simulate("factor", dims=n_assets, sectors=1, separation=4.0)
    model = fit(market.returns)
    assert model.n_states_ == 2
    assert np.mean(model.labels_ == market.path) > 0.88


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_t(3, (800, 1)),
        lambda rng: rng.standard_t(3, (800, 40)),
        lambda rng: rng.lognormal(size=(800, 3)) - 2,
        lambda rng: markets.factor(rng, states=1, dof=3.0).returns,
        lambda rng: markets.rotation(rng, states=1, separation=0.3).returns,
        lambda rng: markets.noh(rng, states=1, dims=500).returns,
    ],
)
def test_noise_has_one_state_and_says_so(draw):
    returns = draw(np.random.default_rng(1000))
    model = fit(returns)
    assert (model.n_states_, model.structure_) == (1, "none")
    assert note(model, "one-state").severity == "info"
    assert max(model.evidence_.values()) == 0
    assert (model.filter_proba(returns) == 1).all()


def test_a_spare_state_has_no_days_until_stress_comes():
    returns = np.random.default_rng(1001).standard_t(8, (700, 10))
    returns[600:] *= 3
    model = fit(returns[:600], 2)
    assert (model.n_states_, model.labels_.max()) == (2, 0)
    assert "1 of the 2" in note(model, "fewer-states")
    assert model.filter_proba(returns)[620:, 1].mean() > 0.9
    assert np.diag(model.forecast_covariance(returns)).min() > 2 * returns[:600].var()


def test_results_are_pinned_to_the_algorithms_version():
    fits = [fit(simulate(name, days=500).returns, 2) for name in ("factor", "rotation", "noh")]
    sizes = [int(model.labels_.sum()) for model in fits]
    assert TASK.algorithms["market-hmm"].version == 4
    assert sizes == pytest.approx([278, 296, 152], abs=2)


# Probabilities and forecasts


def test_filtering_is_causal_bit_for_bit(each_kind):
    returns, model = each_kind
    returns = returns.copy()
    returns[430:440], returns[460] = 0, -0.6
    whole = model.filter_proba(returns)
    np.testing.assert_allclose(whole.sum(axis=1), 1)
    for end in (1, 2, 7, 255, 431, 460, 461):
        assert np.array_equal(model.filter_proba(returns[:end]), whole[:end])
    assert np.array_equal(model.filter_proba(np.asfortranarray(returns)), whole)


def test_smoothing_gives_the_labels_and_ends_where_filtering_does(each_kind):
    returns, model = each_kind
    assert np.mean(model.predict(returns[:400]) == model.labels_) > 0.995
    np.testing.assert_allclose(model.predict_proba(returns)[-1], model.filter_proba(returns)[-1])


def test_stale_days_say_nothing_to_the_filter(market, model):
    filtered = model.filter_proba(np.vstack([market.returns, np.zeros((3, 20))]))
    np.testing.assert_allclose(filtered[-3:], filtered[-4:-1] @ model.transition_)


@pytest.mark.parametrize("generator", ["factor", "rotation", "noh"])
@pytest.mark.parametrize("dims", [10, pytest.param(40, marks=pytest.mark.long)])
def test_forecasts_match_the_true_model(generator, dims):
    extra = {"factor": {"dof": 30.0}, "rotation": {"dof": 30.0, "separation": 0.5}, "noh": {}}
    market = simulate(generator, dims=dims, days=5000, **extra[generator])
    model, truth = fit(market.returns, 2), market.model
    for state in (0, 1):
        end = np.convolve(market.path == state, np.ones(30), "valid").argmax() + 30
        chances = truth.chain.posterior(truth.log_density(market.returns[:end]))[-1]
        chances = chances @ truth.chain.transition
        shifts = truth.means - chances @ truth.means
        expected = sum(
            chances[k] * (truth.covariance(k) + np.outer(shifts[k], shifts[k])) for k in (0, 1)
        )
        error = model.forecast_covariance(market.returns[:end]) - expected
        assert np.linalg.norm(error) < 0.15 * np.linalg.norm(expected)
    errors = []
    for end in range(100, 1000, 20):
        chances = truth.chain.posterior(truth.log_density(market.returns[:end]))[-1]
        forecast = model.forecast_proba(market.returns[:end])
        errors.append(forecast.max() - np.max(chances @ truth.chain.transition))
    assert np.abs(errors).mean() < 0.03


# Saving


def test_a_saved_model_gives_the_same_answers(each_kind):
    returns, model = each_kind
    np.savez(file := io.BytesIO(), **model.to_arrays())
    file.seek(0)
    loaded = MarketHMM.from_arrays(np.load(file, allow_pickle=False))
    assert np.array_equal(loaded.filter_proba(returns), model.filter_proba(returns))
    assert np.array_equal(loaded.forecast_covariance(returns), model.forecast_covariance(returns))
    assert (loaded.evidence_, loaded.structure_) == (model.evidence_, model.structure_)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("format", lambda array: array + 1, "format 4"),
        ("axes", lambda array: array[..., 1:], "'axes' has shape"),
        ("gains", lambda array: array * np.nan, "'gains' is not finite"),
        ("transition", lambda array: array * 2, "does not sum to 1"),
        ("assets", lambda array: array + 1, "points past"),
        ("dof", lambda array: np.array("five"), "'dof' holds"),
    ],
)
def test_a_damaged_model_is_refused(model, name, damage, message):
    arrays = model.to_arrays()
    with pytest.raises(InputError, match=message):
        MarketHMM.from_arrays(arrays | {name: damage(arrays[name])})


# Hard inputs


def test_units_and_precision_change_nothing(each_kind):
    returns, model = each_kind
    for units in (100, 1e-6, np.geomspace(1, 1.5, 37)):
        assert adjusted_rand(fit(returns[:400] * units, 2).labels_, model.labels_) == 1
    far = (returns[:400] + 100).astype(np.float32)
    assert np.array_equal(fit(far, 2).labels_, fit(far.astype(np.float64), 2).labels_)


def test_another_seed_gives_the_same_answer(each_kind):
    returns, model = each_kind
    assert np.mean(fit(returns[:400], 2, random_state=1).labels_ == model.labels_) > 0.98


def test_state_zero_stays_the_calmest_over_refits(market):
    for end in range(300, 601, 60):
        assert np.mean(fit(market.returns[:end], 2).labels_ == market.path[:end]) > 0.85


@pytest.mark.parametrize("columns", [slice(None), 3])
def test_a_wild_day_or_tick_takes_no_state(market, model, columns):
    returns = market.returns.copy()
    returns[200, columns] = -0.6
    shocked = fit(returns)
    assert shocked.n_states_ == 2
    assert np.mean(shocked.labels_ == model.labels_) > 0.98
    assert "row 200" in note(shocked, "wild-returns" if columns == 3 else "wild-days")


def test_stale_days_are_left_out(market, model):
    stale = fit(np.insert(market.returns, [300] * 100, 0, axis=0))
    assert (stale.labels_[300:400] == -1).all()
    assert np.array_equal(np.delete(stale.labels_, slice(300, 400)), model.labels_)


def test_constant_and_duplicated_columns(market, model):
    frame = pd.DataFrame(market.returns).add_prefix("stock ").assign(cash=0.0)
    frame["copy"] = frame["stock 0"]
    padded = fit(frame)
    assert np.array_equal(padded.labels_, model.labels_)
    assert "cash" in note(padded, "constant-columns")
    variances = np.diag(MarketHMM.from_arrays(padded.to_arrays()).forecast_covariance(frame))
    assert variances[20:] == pytest.approx([0, variances[0]])


@pytest.mark.parametrize("n_states", ["auto", 1, 2])
def test_degenerate_but_valid_returns(n_states):
    rng = np.random.default_rng(0)
    pair = rng.normal(size=(200, 2))
    for returns in (
        np.column_stack([pair, pair.sum(axis=1)]),
        pair @ rng.normal(size=(2, 60)),
        rng.choice([-1.0, 1.0], (200, 1)),
        rng.normal(size=(200, 12)) * (rng.random((200, 12)) < 0.1),
        rng.normal(size=(20, 300)),
        np.tile(rng.normal(size=(2, 9)), (50, 1)),
    ):
        model = fit(returns, n_states)
        np.testing.assert_allclose(model.filter_proba(returns).sum(axis=1), 1)
        assert np.linalg.eigvalsh(model.forecast_covariance(returns)).min() > -1e-9


def test_bad_input_is_named(market, model):
    with pytest.raises(InputError, match="at least 20 days"):
        fit(market.returns[:15], 2)
    with pytest.raises(InputError, match="at least 150 days"):
        fit(market.returns[:40], 15)
    with pytest.raises(InputError, match="look like prices"):
        fit(100 * np.exp(market.returns.cumsum(axis=0)))
    with pytest.raises(InputError, match="n_states"):
        fit(market.returns, 0)
    with pytest.raises(NotFittedError):
        MarketHMM().filter_proba(market.returns)
    returns = market.returns.copy()
    returns[5, 7] = np.nan
    for use in (fit, model.filter_proba):
        with pytest.raises(InputError, match="row 5, column 7"):
            use(returns)


def test_the_iteration_limit_is_reported(market, model):
    stopped = fit(market.returns, 2, max_iter=1)
    assert (model.converged_, stopped.converged_) == (True, False)
    for each in (stopped, MarketHMM.from_arrays(stopped.to_arrays())):
        assert note(each, "not-converged").severity == "warning"


@parametrize_with_checks([MarketHMM(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


# Real stocks


@pytest.fixture(scope="module")
def stocks(shared):
    prices = pd.read_csv(shared / "data/sp500/close.csv.gz", index_col=0, parse_dates=True)
    return np.log(prices.dropna(axis=1)).diff().iloc[1:]


def test_sp500_states_are_the_markets_on_every_seed(stocks):
    models = [fit(stocks, 2, random_state=seed) for seed in range(3)]
    assert min(adjusted_rand(a.labels_, b.labels_) for a, b in combinations(models, 2)) >= 0.95
    calm, stressed = stocks.mean(axis=1).groupby(models[0].labels_).std()
    assert stressed >= 2 * calm


def test_sp500_states_survive_another_sample_of_stocks(stocks):
    models = [fit(stocks.sample(100, axis=1, random_state=seed), 2) for seed in range(10)]
    assert {model.structure_ for model in models} == {"market volatility"}
    assert np.mean([adjusted_rand(a.labels_, b.labels_) for a, b in combinations(models, 2)]) >= 0.7


@pytest.mark.long
def test_sp500_days_in_random_order_have_one_state(stocks):
    assert fit(stocks.sample(1000, replace=True, random_state=0).to_numpy()).n_states_ == 1
