"""The `risk` task holds every forecaster to the same rules, at every horizon."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t
from sklearn.covariance import LedoitWolf

import msbench
from msbench.errors import InputError
from msbench.report.conclusion import conclusion
from msbench.report.view import CubeView
from msbench.risk import EWMA, FORECASTERS, walk
from msbench.risk.breaches import kupiec_p
from msbench.tasks.risk.state_forecasts import _Weights
from tests.workflows.prices import faulty_prices, market, prices_of, save

CLUSTERED = {"generator": "clustered", "days": 330, "dims": 4}


def study(algorithms, data=CLUSTERED, task="risk", **evaluation):
    evaluation = {"mode": "live", "warm_up": 270} | evaluation
    tables = {"task": task, "seeds": 1, "data": data, "evaluation": evaluation}
    return tables | {"algorithms": algorithms}


def replay(method, data=CLUSTERED, params=None, **evaluation):
    algorithms = {"it": {"method": method, "params": params or {}}}
    return msbench.replay(study(algorithms, data, **evaluation), "it")


def ewma(returns, rng):
    weights = 0.5 ** (np.arange(len(returns))[::-1] / 125)
    return returns.T * weights @ returns / weights.sum()


def stranger(kind):
    """Return a class that gives the forecasts of a built-in, and that msbench cannot recognise."""

    class Stranger:
        def fit(self, returns, dates=None):
            self.inner = kind().fit(returns, dates=dates)

        def partial_fit(self, returns, dates=None):
            self.inner.partial_fit(returns, dates=dates)

        def forecast(self, horizon):
            return self.inner.forecast(horizon)

    return Stranger


@pytest.fixture(scope="module")
def with_faults(tmp_path_factory):
    path = save(faulty_prices(), tmp_path_factory.mktemp("risk") / "prices.csv")
    return {"generator": "file", "path": path}


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("name", FORECASTERS)
def test_a_built_in_scores_the_same_as_a_plug_in(with_faults, name, horizon):
    ours, theirs = (
        replay(method, with_faults, horizons=[horizon])
        for method in (name, stranger(FORECASTERS[name]))
    )
    np.testing.assert_array_equal(ours["result"], theirs["result"])
    returns = pd.DataFrame(ours["sample"].observed, ours["sample"].dates)
    in_blocks = walk(FORECASTERS[name](), returns, 270, horizon=horizon)
    np.testing.assert_allclose(ours["result"], in_blocks, rtol=1e-7)


def test_a_function_ties_with_the_built_in_that_it_computes():
    for horizon in (1, 21):
        ours, theirs = (replay(method, horizons=[horizon]) for method in ("ewma", ewma))
        np.testing.assert_allclose(ours["result"], theirs["result"], rtol=1e-9)
        assert theirs["forecast_age"] == 0


def test_older_forecasts_are_recorded_and_said(tmp_path):
    algorithms = {"ewma": {}, "mine": {"method": ewma}}
    cube = msbench.run(study(algorithms, refit=20), out=tmp_path / "study.zarr", workers=1)
    assert cube["forecast_age"].values.ravel().tolist() == [0, 19]
    assert cube.msbench.leaderboard()["forecast_age"].to_dict() == {"ewma": 0, "mine": 19}
    assert "mine were up to 19 rows old" in " ".join(conclusion(CubeView(cube)))
    assert "forecast_age" not in cube.sel(algorithm=["ewma"]).msbench.leaderboard()


def test_a_horizon_is_scored_on_summed_returns():
    run = replay(ewma, horizons=[5])
    returns, days = run["sample"].observed, []
    for row in range(270, 326):
        covariance, move = 5 * ewma(returns[:row], None), returns[row : row + 5].sum(axis=0)
        safest = np.linalg.solve(covariance, np.ones(4))
        student = multivariate_t(shape=covariance * 4 / 6, df=6).logpdf(move) / 4
        breach = move.mean() < -2.326348 * covariance.mean() ** 0.5
        days.append([student, (safest @ move / safest.sum()) ** 2, breach])
    student, squares, breaches = np.transpose(days)
    expected = np.concatenate([np.full(270, np.nan), student, np.full(4, np.nan)])
    np.testing.assert_allclose(run["daily_student_log_likelihood"], expected, rtol=1e-6)
    assert run["min_variance_volatility"] == pytest.approx((252 / 5 * squares.mean()) ** 0.5)
    daily = run["daily_min_variance_volatility"]
    assert np.nanmean(daily**2) ** 0.5 == pytest.approx(run["min_variance_volatility"], 1e-6)
    assert run["kupiec_p"] == kupiec_p(breaches[::5] > 0, 0.01)
    with pytest.raises(InputError, match="at a horizon of 61"):
        replay(ewma, horizons=[61])


def test_a_forecasters_own_horizon_is_used():
    class Squared(EWMA):
        def forecast(self, horizon=1):
            return horizon**2 * self.covariance_

    own, plain = (replay(each, horizons=[3])["portfolio_deviation"] for each in (Squared, EWMA))
    np.testing.assert_allclose(own, 3**0.5 * plain, rtol=1e-6)


def test_only_the_methods_own_calls_are_timed(monkeypatch):
    """The clock advances only when the method is called, or when its forecast is scored."""
    now = [0.0]

    def method(returns, rng):
        now[0] += 1
        return np.eye(4)

    def slow_score(*arguments):
        now[0] += 1000
        return score(*arguments)

    score = msbench.risk.scores._score
    monkeypatch.setattr(msbench.risk.scores, "_score", slow_score)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    assert replay(method)["seconds"] == 60


def test_forecasts_from_states_are_charged_for_the_mixture(monkeypatch):
    now, learn = [0.0], _Weights.learn

    def slow_learn(*arguments):
        now[0] += 1
        learn(*arguments)

    monkeypatch.setattr(_Weights, "learn", slow_learn)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    assert replay("one-state")["seconds"] == 60


def test_states_add_to_the_control_only_where_there_are_some():
    def gains(data):
        data = data | {"days": 900, "dims": 8}
        stateless, control, states = (
            replay(name, data, refit=315)["log_likelihood"]
            for name in ("market-risk", "one-state", "states")
        )
        return control - stateless, states - control

    control, states = gains({"generator": "rotation", "separation": 0.7, "groups": 2})
    assert control > -0.003
    assert states > 0.01
    assert np.abs(gains({"generator": "drifting"})).max() < 0.005


def test_one_state_of_any_method_is_the_control():
    mine = replay("states", params={"of": f"{__name__}:no_states"}, horizons=[5])
    np.testing.assert_allclose(replay("one-state", horizons=[5])["result"], mine["result"])


def no_states(returns, n_states, rng):
    return np.zeros(len(returns))


def test_the_weights_find_the_mixture_that_drew_the_rows():
    rng = np.random.default_rng(0)
    experts = np.array([np.cov(rng.normal(size=(10, 12))) for _ in range(3)])
    weights = _Weights()
    for row in rng.multivariate_normal(np.zeros(10), 0.3 * experts[0] + 0.7 * experts[2], 1500):
        weights.learn(experts, row)
    np.testing.assert_allclose(weights.now, [0.3, 0, 0.7], atol=0.05)


def by_function(returns, covariates, rng, dates):
    assert len(dates) == len(returns)
    assert covariates.index.equals(dates)
    return np.eye(returns.shape[1]) * np.nansum(covariates.to_numpy()[-30:]) / 1e6


class ByUpdates:
    def fit(self, returns, covariates):
        self.partial_fit(returns, covariates)

    def partial_fit(self, returns, covariates):
        assert len(covariates) == len(returns)
        self.covariance_ = np.eye(returns.shape[1]) * covariates["fear"].iloc[-1] / 1e5


class ByRefits(LedoitWolf):
    def fit(self, returns, y=None, covariates=None):
        self.covariance_ = super().fit(returns).covariance_ * np.nanmax(covariates)


class HighOrLow:
    def fit(self, returns, covariates):
        self.middle = covariates["fear"].median()

    def filter_proba(self, returns, covariates):
        return np.eye(2)[(covariates["fear"] > self.middle).to_numpy().astype(int)]


def with_covariate(folder, levels, prices=None):
    folder.mkdir()
    prices = prices_of(market(days=320, assets=3)[0]) if prices is None else prices
    paths = save(prices, folder / "prices.csv"), save(levels, folder / "levels.csv")
    return {"generator": "file", "path": paths[0], "covariates": paths[1]}


@pytest.mark.parametrize("seed", range(4))
def test_a_covariates_future_changes_no_earlier_forecast(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2020", "2021-06", freq=["B", "D", "W-WED", "MS"][seed], name="date")
    levels = pd.Series(rng.uniform(10, 30, len(dates)), dates, name="fear")
    cut = pd.bdate_range("2020-01-02", periods=320)[last := rng.integers(275, 290)]
    changed = levels.mask(dates > cut, 45 - levels).mask((dates > cut) & (rng.random() < 0.5), 50)
    one, other = with_covariate(tmp_path / "a", levels), with_covariate(tmp_path / "b", changed)
    states = {"of": f"{__name__}:HighOrLow"}
    for method, params in [(by_function, {}), (ByUpdates, {}), (ByRefits, {}), ("states", states)]:
        was, now = (replay(method, data, params)["portfolio_deviation"] for data in (one, other))
        # The forecast of the row after the cut is the last one made before the change.
        np.testing.assert_array_equal(was[: last + 2], now[: last + 2])
        assert seed == 3 or not np.array_equal(was[last + 2 :], now[last + 2 :])
    was, now = (replay(HighOrLow, data, task="states")["result"]["labels"] for data in (one, other))
    np.testing.assert_array_equal(was[: last + 1], now[: last + 1])


def test_covariates_hold_what_was_known_by_each_date(tmp_path):
    def known(name, levels, prices=None):
        data = with_covariate(tmp_path / name, levels.rename_axis("date").rename("fear"), prices)
        return replay("ewma", data)["sample"].known["fear"]

    weekly = pd.Series(np.arange(80) + 0.5, pd.date_range("2020-01-08", periods=80, freq="7D"))
    found = known("weekly", weekly)
    np.testing.assert_equal(found["2020-01-07":"2020-01-15"].tolist(), [np.nan, *[0.5] * 5, 1.5])
    # January's average is dated on its first day, and known on its last.
    monthly = pd.Series(np.arange(20) + 0.5, pd.date_range("2019-12", periods=20, freq="MS"))
    assert known("monthly", monthly)["2020-01-30":"2020-02-03"].tolist() == [0.5, 1.5, 1.5]


def test_a_method_cannot_reach_later_rows_through_what_it_is_given(tmp_path):
    def size(array):
        return array.size if array.base is None else size(array.base)

    def nosy(returns, rng, dates, covariates):
        given = [dates.asi8, covariates.index.asi8, covariates.to_numpy(), returns[:, 0]]
        assert [size(each) for each in given] == [len(returns)] * 3 + [returns.size]
        covariates.iloc[:] = 0
        return np.eye(3)

    levels = pd.Series(20.5, pd.bdate_range("2020", "2022", name="date"), name="fear")
    run = replay(nosy, with_covariate(tmp_path / "a", levels))
    assert (run["sample"].known["fear"] == 20.5).all()


def test_asking_for_what_the_data_lacks_fails_unless_there_is_a_default():
    with pytest.raises(InputError, match="asks for dates"):
        replay(by_function)
    assert replay(lambda returns, rng, dates=None: ewma(returns, rng))["log_likelihood"] > 0


def test_an_own_metric_by_day_gets_an_interval_and_tuned_settings_apply(tmp_path, with_faults):
    tuned = {"faults": {"5": {"half_life": 10}}}
    algorithms = {"ewma": {"tuned": tuned}, "slow": {"method": "ewma"}}
    scenario = study(algorithms, horizons=[1, 5]) | {
        "data": None,
        "datasets": {"faults": {"generator": "file", "params": {"path": with_faults["path"]}}},
        "metrics": {
            "error": {"method": lambda truth, result: abs(result[3]), "daily": True},
            "short": {"method": lambda truth, result: truth[1:, 0], "daily": True},
        },
    }
    scenario["metrics"]["error"]["better"] = "lower"
    cube = msbench.run(scenario, out=tmp_path / "study.zarr", workers=1)
    np.testing.assert_allclose(cube["daily_error"], abs(cube["portfolio_return"]), rtol=1e-6)
    np.testing.assert_allclose(cube["daily_error"].mean("date"), cube["error"], rtol=1e-6)
    board = cube.sel(horizon=5).msbench.leaderboard("error")
    assert (board["low"] < board["mean"]).all()
    assert cube["short"].isnull().all()

    scores = cube["log_likelihood"].squeeze().to_pandas()
    fast = replay("ewma", with_faults, {"half_life": 10}, horizons=[5])["log_likelihood"]
    assert scores["ewma"].tolist() == pytest.approx([scores.loc[1, "slow"], fast])
    tuned["faults"]["5"]["half_life"] = 11
    with pytest.raises(InputError, match="rerun"):
        msbench.plan(scenario, out=tmp_path / "study.zarr")


def test_an_own_metric_of_states_by_day_covers_the_scored_days():
    metrics = {"right": {"method": lambda truth, result: truth == result, "daily": True}}
    run = msbench.replay(study({"kmeans": {}}, task="states") | {"metrics": metrics}, "kmeans")
    right = run["sample"].truth.path == run["result"]["labels"]
    np.testing.assert_array_equal(run["daily_right"], np.append([np.nan] * 270, right[270:]))
