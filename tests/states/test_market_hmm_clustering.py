"""MarketHMM where volatility clusters: the verdict, stress, forecasts and carrying on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from msbench._numerics.agreement import adjusted_rand
from msbench.data import markets
from msbench.data.markets import resampling
from msbench.errors import InputError
from msbench.risk import MarketRisk
from msbench.states import MarketHMM
from tests.states.notes import note


def simulate(generator="clustered", seed=0, **parameters):
    return getattr(markets, generator)(np.random.default_rng(seed), **parameters)


def fit(returns, n_states="auto", **parameters):
    return MarketHMM(n_states, **{"random_state": 0} | parameters).fit(returns)


@pytest.fixture(scope="module", params=["flip", "means", "none"])
def fitted(request):
    returns = simulate(differ=request.param, dims=8, days=1300, shift=0.5, correlation=0.6).returns
    model = fit(returns[:1200])
    assert model.discrete_ == (request.param != "none")
    returns[1230:1233] = 0
    return returns, model


@pytest.mark.parametrize(
    ("parameters", "structure"),
    [
        ({"differ": "flip"}, "correlation"),
        ({"differ": "flip", "dims": 2}, "correlation"),
        ({"differ": "rotation"}, "correlation"),
        ({"differ": "means"}, "means"),
    ],
)
def test_finds_states_beneath_clustering(parameters, structure):
    market = simulate(**parameters)
    model = fit(market.returns)
    assert (model.structure_, model.n_states_) == (structure, 2)
    assert model.discrete_
    assert not model.levels_
    assert max(model.evidence_, key=model.evidence_.get) == 2
    ceiling = adjusted_rand(market.path, market.ceiling())
    assert adjusted_rand(market.path, model.labels_) > 0.9 * ceiling


@pytest.mark.parametrize(
    "draw",
    [
        lambda: simulate(differ="none", days=1500).returns,
        lambda: simulate(differ="none", dims=10, days=1500, noise_reaction=0.0).returns,
        lambda: simulate(differ="none", dims=1).returns,
        lambda: simulate("drifting", differ="rotation", states=1).returns,
        lambda: resampling.stand_in_history(500, 30, 2, np.random.default_rng(0)),
    ],
    ids=["garch", "market only", "one series", "drifting groups", "stochastic volatility"],
)
def test_clustering_and_drift_give_levels_and_say_so(draw):
    returns = draw()
    model = fit(returns)
    assert (model.discrete_, model.levels_, model.structure_) == (False, True, "market volatility")
    assert max(model.evidence_.values()) == 0
    assert note(model, "volatility-levels").severity == "info"
    assert np.array_equal(model.filter_stress(returns), model.filter_proba(returns).argmax(axis=1))


def test_a_drifting_flip_is_seldom_taken_for_states():
    drifts = (simulate("drifting", seed, differ="flip", states=1) for seed in range(10))
    assert sum(fit(market.returns).discrete_ for market in drifts) <= 1


def test_true_states_of_volatility_are_discrete():
    model = fit(simulate("factor", separation=2.0).returns)
    assert (model.discrete_, model.levels_, model.structure_) == (True, False, "volatility")


@pytest.fixture(scope="module")
def stepped():
    """Volatility triples in every other spell of 125 days, on top of its clustering."""
    path = np.arange(1500) // 125 % 2
    return simulate(differ="none", dims=10, days=1500).returns * (1 + 2 * path[:, None]), path


def test_steps_in_volatility_on_top_of_clustering_are_two_states(stepped):
    returns, path = stepped
    model = fit(returns)
    assert (model.discrete_, model.structure_, model.n_states_) == (True, "volatility", 2)
    assert adjusted_rand(path, model.labels_) > 0.9
    assert model.expected_durations_ == pytest.approx([125, 125], rel=0.5)


def test_stress_shows_a_crisis_in_the_markets_factor_beside_steps_in_the_rest():
    path = np.arange(1500) // 125 % 2
    rng = np.random.default_rng(0)
    factor = simulate(differ="none", dims=10, days=1500).returns.mean(axis=1, keepdims=True)
    factor[800:840] *= 4
    noise = rng.normal(0, factor.std() / 4, (1500, 20)) * (1 + 2 * path[:, None])
    model = fit(returns := factor + noise)
    assert adjusted_rand(path, model.labels_) > 0.8
    assert path[800:840].max() == 0
    assert (model.filter_stress(returns)[805:840] == model.n_stress_levels_ - 1).mean() > 0.8


def test_steps_in_volatility_are_followed_causally_and_saved(stepped):
    returns, path = stepped
    model = fit(returns[:1000])
    whole = model.filter_proba(returns)
    assert np.mean(whole[1000:].argmax(axis=1) == path[1000:]) > 0.9
    assert np.array_equal(model.filter_proba(returns[:1111]), whole[:1111])
    saved = MarketHMM.from_arrays(model.after(returns[:1111]).to_arrays())
    assert np.array_equal(saved.filter_proba(returns[1111:]), whole[1111:])
    assert fit(returns, 3).filter_proba(returns).shape == (1500, 3)


def test_the_still_days_of_partial_holidays_do_not_break_a_spell():
    path = np.arange(1500) // 125 % 2
    returns = simulate(differ="none", dims=20, days=1500).returns * (1 + 2 * path[:, None])
    returns[17::40] *= 0.03
    model = fit(returns)
    assert np.count_nonzero(np.diff(model.labels_)) < 16
    assert adjusted_rand(path, model.labels_) > 0.9


def test_a_peg_that_begins_once_and_stays_is_a_state():
    returns, pegged = simulate(differ="none", dims=4, days=1500).returns, np.arange(1500) >= 800
    returns[pegged, 0] = 0.2 * np.random.default_rng(1).permutation(returns[pegged, 0])
    model = fit(returns)
    assert model.discrete_
    assert adjusted_rand(pegged.astype(int), model.labels_) > 0.9


def test_a_few_days_of_bad_prices_are_no_state():
    returns = simulate(differ="none", dims=100, days=1000).returns
    returns[[400, 401, 700, 701], :15] += np.array([[0.06], [-0.06], [0.06], [-0.06]])
    assert fit(returns).levels_


def test_structure_pins_the_choice():
    returns = simulate(differ="flip").returns
    assert fit(returns, structure="volatility").levels_
    assert fit(returns, structure="means").structure_ == "none"
    drifting = fit(
        simulate("drifting", 1, differ="flip", states=1).returns, structure="correlation"
    )
    assert (drifting.structure_, drifting.discrete_, drifting.levels_) == (
        "correlation",
        False,
        False,
    )
    with pytest.raises(InputError, match="at least 2 assets"):
        fit(returns[:, :1], structure="correlation")
    with pytest.raises(InputError, match="structure"):
        fit(returns, structure="skew")


def test_stress_follows_volatility_whatever_the_states_differ_in(fitted):
    returns, model = fitted
    shaken = returns.copy()
    shaken[1250:] *= 5
    assert model.filter_stress(shaken)[1260:].min() == model.n_stress_levels_ - 1 > 0
    assert (model.filter_stress(returns / 3)[50:] == 0).mean() > 0.95


def test_the_future_changes_nothing(fitted):
    returns, model = fitted
    probabilities, stress = model.filter_proba(returns), model.filter_stress(returns)
    for end in (1, 255, 1231, 1240):
        assert np.array_equal(model.filter_proba(returns[:end]), probabilities[:end])
        assert np.array_equal(model.filter_stress(returns[:end]), stress[:end])


def test_the_path_of_forecasts_is_each_days_forecast(fitted):
    returns, model = fitted
    path = list(model.covariance_path(returns[:1240], 1225))
    expected = [model.forecast_covariance(returns[:end]) for end in range(1225, 1240)]
    np.testing.assert_allclose(path, expected, rtol=1e-9)
    assert np.linalg.eigvalsh(path).min() > 0


def test_a_saved_model_carries_on_without_the_returns(fitted):
    returns, model = fitted
    arrays = model.after(returns[:1231]).to_arrays()
    later, new = MarketHMM.from_arrays(arrays), returns[1231:]
    assert np.array_equal(later.filter_proba(new), model.filter_proba(returns)[1231:])
    assert np.array_equal(later.filter_stress(new), model.filter_stress(returns)[1231:])
    assert (later.discrete_, later.levels_) == (model.discrete_, model.levels_)
    numbers = np.concatenate([array.ravel() for array in arrays.values() if array.dtype == float])
    assert not np.isin(returns[returns != 0], numbers).any()


def test_forecasts_carry_on_after_rows_and_from_a_saved_model_given_the_history(fitted):
    returns, model = fitted
    expected, later = model.forecast_covariance(returns), model.after(returns[:1231])
    np.testing.assert_allclose(later.forecast_covariance(returns[1231:]), expected)
    loaded = MarketHMM.from_arrays(later.to_arrays())
    np.testing.assert_allclose(loaded.restarted().forecast_covariance(returns), expected)


def test_stale_rows_leave_a_saved_forecast_as_it_was(fitted):
    returns, model = fitted
    before, after = (
        model.after(rows).to_arrays() for rows in (returns, np.vstack([returns, 0 * returns[:9]]))
    )
    for name in ("return_variances", "return_recent"):
        assert np.array_equal(before[name], after[name])


def test_a_model_saved_in_a_crisis_forecasts_it_from_one_new_row(fitted):
    returns, model = fitted
    crisis = 6 * returns[:41]
    saved = MarketHMM.from_arrays(model.after(np.vstack([returns, crisis[:-1]])).to_arrays())
    ratios = np.diag(saved.forecast_covariance(crisis[-1:])) / crisis.var(axis=0)
    assert 0.5 < np.median(ratios) < 2


def test_where_volatility_clusters_the_forecast_is_market_risks():
    returns = simulate(differ="none", dims=10).returns
    expected = MarketRisk().fit(returns).covariance_
    error = fit(returns[:1000]).forecast_covariance(returns) - expected
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("differ", ["none", None])
def test_the_forecast_follows_a_crisis_that_the_fit_never_saw(differ):
    market = simulate(differ=differ, dims=10) if differ else simulate("factor", dims=10, states=1)
    calm = market.returns[:1000]
    crisis = np.vstack([calm, 6 * calm[:20]])
    variances = np.diag(fit(calm).forecast_covariance(crisis))
    assert np.median(variances / crisis[1000:].var(axis=0)) > 0.2


@pytest.mark.parametrize(("name", "levels"), [("factor", 2), ("noh", 1)])
def test_format_1_gives_what_its_version_gave(name, levels):
    with np.load(Path(__file__).parent / f"stored/{name}-format-1.npz") as file:
        stored = dict(file)
    model, returns = MarketHMM.from_arrays(stored), stored["test_returns"]
    for each in (model, MarketHMM.from_arrays(model.to_arrays())):
        np.testing.assert_allclose(each.filter_proba(returns), stored["test_filtered"], atol=1e-12)
        np.testing.assert_allclose(each.forecast_covariance(returns), stored["test_covariance"])
        assert each.filter_stress(returns).max() + 1 == each.n_stress_levels_ == levels


def test_a_stored_model_of_format_2_forecasts_from_its_running_variances():
    with np.load(Path(__file__).parents[1] / "workflows/stored_models/market-hmm-v2.npz") as file:
        arrays = {k.removeprefix("filter."): file[k] for k in file if k.startswith("filter.")}
    arrays["return_odds"] = 50.0  # so that the states have no weight
    variances = arrays["return_variances"][:-1]
    row = pd.DataFrame(np.sqrt([variances]), columns=arrays["column_names"])
    [first] = MarketHMM.from_arrays(arrays).covariance_path(row)
    np.testing.assert_allclose(first.diagonal(), variances)
    assert np.linalg.eigvalsh(first).min() > 0


# Real markets


def read(shared, name):
    return pd.read_csv(shared / f"data/panels/{name}.csv.gz", index_col=0, parse_dates=True)


def test_stocks_and_bonds_change_sign_and_stress_marks_the_crises(shared):
    returns = read(shared, "stocks_bonds_returns")
    model = fit(returns)
    labels = pd.Series(model.labels_, returns.index)
    together = labels.map(returns.groupby(labels).apply(lambda days: days.corr().iat[0, 1])) > 0
    assert together["1990":"1997"].mean() > 0.8
    assert together["2008":"2019"].mean() < 0.15
    highest = pd.Series(model.filter_stress(returns) == model.n_stress_levels_ - 1, returns.index)
    assert min(highest["2008-10":"2008-12"].mean(), highest["2020-03":"2020-04"].mean()) > 0.9
    assert highest.mean() < 0.25


@pytest.mark.long
@pytest.mark.parametrize("columns", [slice(None), ["NoDur", "Durbl", "Telcm", "Utils", "Other"]])
def test_a_century_of_industries_has_levels(shared, columns):
    percent = pd.read_csv(shared / "data/industries/daily_percent.csv.gz", index_col=0)
    assert fit(np.log1p(percent.loc[:, columns] / 100)).levels_


@pytest.mark.long
def test_seeds_agree_on_books_of_funds_whose_states_last(shared):
    funds, agreed = np.log(read(shared, "etf19_prices").dropna()).diff().iloc[1:], 0
    for book in range(1000, 1010):
        rng = np.random.default_rng(book)
        returns = funds.sample(rng.integers(4, 9), axis=1, random_state=rng)
        models = [fit(returns, random_state=seed) for seed in range(5)]
        agreed += len({(each.structure_, each.n_states_, each.labels_[-1]) for each in models}) == 1
        assert len(returns) / (1 + np.count_nonzero(np.diff(models[0].labels_))) >= 21
    assert agreed >= 9


@pytest.mark.long
@pytest.mark.parametrize("day", ["2008-10-10", "2020-03-13"])
def test_the_forecast_sees_crises(shared, day):
    returns = read(shared, "us315_percent").sample(100, axis=1, random_state=0)[:day] / 100
    covariance = fit(returns[:-125]).forecast_covariance(returns)
    assert np.sqrt(252 * covariance.mean()) > 0.5
