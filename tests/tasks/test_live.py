"""Live evaluation of states, and the `risk` task: nothing sees the future."""

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import LedoitWolf

import msbench
from msbench.engine.task import EvaluationScheme, Sample
from msbench.errors import InputError
from msbench.risk import walk
from msbench.risk.breaches import christoffersen_p
from msbench.tasks import risk, states
from msbench.tasks.states import StatesInput, TrueStates
from tests.workflows.prices import faulty_prices, save

LIVE = {"mode": "live", "warm_up": 270, "refit": 70}
FACTOR = {"generator": "factor", "days": 420, "dims": 6, "separation": 3.0}
METHODS = [name for name, each in states.ALGORITHMS.items() if not each.sees_truth]


def replay(method, data=FACTOR, task="states", **params):
    algorithms = {"it": {"method": method, "params": params}}
    scenario = {"task": task, "seeds": 1, "data": data, "evaluation": LIVE}
    return msbench.replay(scenario | {"algorithms": algorithms}, "it")


@pytest.fixture(scope="module")
def futures(tmp_path_factory):
    """Two files that part after row 330: one is cut short there, and goes on otherwise."""
    folder, prices = tmp_path_factory.mktemp("live"), faulty_prices()
    other = prices[:365].drop(columns="A1")  # not listed by then
    other.iloc[331:] *= np.random.default_rng(0).lognormal(0, 0.1, (34, 9)).cumprod(axis=0)
    other.iloc[335:, 5] = np.nan
    paths = save(prices, folder / "one.csv"), save(other, folder / "other.csv")
    return [{"generator": "file", "path": path} for path in paths]


@pytest.mark.parametrize("method", METHODS)
def test_the_future_changes_no_earlier_label(futures, method):
    for module in states.ALGORITHMS[method].requires:
        pytest.importorskip(module)
    one, other = (replay(method, data)["result"] for data in futures)
    assert one["labels"][:330].tolist() == other["labels"][:330].tolist()
    assert (one["labels"][:270] == -1).all()
    width = other["proba"].shape[1]
    assert one["proba"][270:330, :width] == pytest.approx(other["proba"][270:330], abs=1e-8)
    assert one["own_filter"] == (method == "market-hmm")


@pytest.mark.parametrize(
    ("method", "params"),
    [(name, {}) for name in risk.ALGORITHMS] + [("states", {"of": "icc"})],
)
def test_the_future_changes_no_earlier_forecast(futures, method, params):
    for module in risk.ALGORITHMS[method].requires:
        pytest.importorskip(module)
    one, other = (replay(method, data, "risk", **params)["result"] for data in futures)
    assert np.array(one)[:, :60] == pytest.approx(np.array(other)[:, :60], rel=1e-8)
    assert one.equal_weight_forecast[60] == pytest.approx(other.equal_weight_forecast[60], 1e-8)
    assert one.log_likelihood[60] != other.log_likelihood[60]


def test_scikit_learn_runs_as_it_comes_on_a_book_with_gaps(futures):
    one, other = (replay(LedoitWolf, data, "risk") for data in futures)
    assert one["log_likelihood"] > -np.inf
    assert one["result"].log_likelihood[:60] == pytest.approx(other["result"].log_likelihood[:60])


@pytest.mark.parametrize("name", ["EWCovariance", "EmpiricalCovariance"])
def test_skfolio_runs_as_it_comes_on_a_late_listing(name):
    estimator = getattr(pytest.importorskip("skfolio.moments"), name)
    returns = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    returns[:210, 2] = np.nan
    found = walk(estimator(), returns, warm_up=200, refit=50).equal_weight_forecast
    assert found[31:40] == pytest.approx(1e-4 / 3, rel=0.35)  # its first scored rows


def test_a_forecast_that_is_nan_for_an_established_asset_is_refused():
    class Plain:
        def fit(self, returns):
            self.covariance_ = np.cov(returns.T)

    returns = np.random.default_rng(0).normal(0, 0.01, (120, 3))
    returns[50, 2] = np.nan
    with pytest.raises(InputError, match="NaN when the returns have gaps"):
        walk(Plain(), returns, warm_up=100)


def test_the_ceiling_filters():
    run = replay("ceiling")
    returns, model = run["sample"].observed.returns, run["sample"].truth.model
    for row in (270, 333):
        last = model.chain.posterior(model.log_density(returns[: row + 1]))[-1]
        assert run["result"]["proba"][row] == pytest.approx(last)
    assert np.nanmean(run["daily_brier"]) == pytest.approx(run["brier"], 1e-5)


class Threshold:
    """Numbers its states the other way round at every other refit."""

    def fit(self, returns):
        self.level, self.flip = np.abs(returns).mean(), len(returns) // 70 % 2
        return self

    def size(self, returns):
        return np.abs(returns).mean(axis=1)

    def filter_proba(self, returns):
        return np.eye(2)[(self.size(returns) > self.level) ^ self.flip]


class Tomorrow(Threshold):
    def size(self, returns):
        return np.roll(super().size(returns), -1)


class Smoother(Threshold):
    def size(self, returns):
        return pd.Series(super().size(returns)).rolling(21, 1, center=True).mean().to_numpy()


class WholeSample(Threshold):
    def filter_proba(self, returns):
        high = 1 / (1 + np.exp(1 - self.size(returns) / returns.std()))
        return np.column_stack([1 - high, high])


class CrashTomorrow(Threshold):
    """Honest, but for the eve of a wild day among the new rows."""

    def fit(self, returns):
        self.n_known = len(returns)
        return super().fit(returns)

    def size(self, returns):
        size = super().size(returns)
        wild = np.flatnonzero(size > 1.8 * self.level)
        size[wild[wild > self.n_known + 2] - 1] = np.inf
        return size


class NoBlips(Threshold):
    """Takes back an alarm that turns out to last one day."""

    def size(self, returns):
        size = super().size(returns) / 1.8
        return np.minimum(size, np.maximum(np.append(size[1:], np.inf), np.append(0, size[:-1])))


class Random(Threshold):
    def filter_proba(self, returns):
        return np.random.default_rng().dirichlet([1, 1], len(returns))


def test_an_own_filter_is_used_and_states_keep_their_numbers_across_refits():
    run = replay(Threshold)
    size = np.abs(run["sample"].observed.returns).mean(axis=1)
    high = np.concatenate([size[t : t + 70] > size[:t].mean() for t in (270, 340, 410)])
    assert run["result"]["labels"][270:].tolist() == (~high).astype(int).tolist()
    assert run["own_filter"] == 1


@pytest.mark.parametrize(
    ("method", "cause"),
    [(each, "look-ahead:") for each in (Tomorrow, Smoother, WholeSample, CrashTomorrow, NoBlips)]
    + [(Random, "Seed it")],
)
def test_a_method_that_peeks_fails_with_that_reason(method, cause):
    with pytest.raises(InputError, match=cause):
        replay(method)


def test_a_method_of_states_given_as_a_forecaster_is_told_how_to_enter():
    with pytest.raises(InputError, match="Threshold has no covariance_"):
        replay(Threshold, task="risk")


def test_a_method_is_given_a_copy_of_the_past_alone():
    seen = []

    def spy(market):
        seen.append(market.returns)
        return np.arange(len(market.returns)) // 10 % 2

    returns = np.random.default_rng(0).normal(size=(100, 3))
    states.TASK.evaluate(
        spy, Sample(StatesInput(returns, 2)), EvaluationScheme("live", 60, 25), False
    )
    assert [len(each) for each in seen] == [60, 85]
    assert not any(np.shares_memory(each, returns) for each in seen)


def test_delay_and_false_alarms_by_hand():
    truth = np.repeat([0, 0, 1, 0], 21)
    labels = truth.copy()
    labels[:21], labels[25:27], labels[42:45] = 1, 1, 0  # the warm-up, an alarm, a delay
    sample = Sample(StatesInput(np.ones((84, 1)), 2), TrueStates(truth))
    scores = states.TASK.score({"labels": labels, "first_scored": 21}, sample, 0.0)
    assert scores["detection_delay"] == 3 / 2
    assert scores["false_alarms"] == pytest.approx(252 / 62)


def test_risk_scores_by_hand():
    run = replay(lambda returns, rng: returns.T @ returns / len(returns), task="risk")
    returns, days = run["sample"].observed, []
    for row in range(270, 420):
        past = returns[: 270 + (row - 270) // 70 * 70]
        covariance, move = past.T @ past / len(past), returns[row]
        distance = move @ np.linalg.solve(covariance, move)
        safest = np.linalg.solve(covariance, np.ones(6))
        safest /= safest.sum()
        days.append(
            {
                "density": -(np.linalg.slogdet(2 * np.pi * covariance)[1] + distance) / 12,
                "safest": (safest @ move) ** 2,
                "surprise": (safest @ move) ** 2 / (safest @ covariance @ safest),
                "qlike": np.log(covariance.mean()) + move.mean() ** 2 / covariance.mean(),
                "breach": move.mean() < -2.326348 * covariance.mean() ** 0.5,
            }
        )
    mean = pd.DataFrame(days).mean()
    assert run["log_likelihood"] == pytest.approx(mean["density"])
    assert run["min_variance_volatility"] == pytest.approx((252 * mean["safest"]) ** 0.5)
    assert run["bias"] == pytest.approx(mean["surprise"] ** 0.5)
    assert (run["qlike"], run["var_breaches"]) == pytest.approx((mean["qlike"], mean["breach"]))


def test_breaches_in_a_run_are_told_from_scattered_ones():
    rows = np.arange(1000)
    assert christoffersen_p(rows // 10 == 50) < 1e-6
    assert christoffersen_p(rows % 100 == 50) > 0.5
    assert christoffersen_p(rows < 0) == 1


def test_a_study_ranks_a_plug_in_of_states_on_real_dates(tmp_path):
    save(faulty_prices(), tmp_path / "prices.csv")
    (tmp_path / "mine.py").write_text(
        "def halves(returns, n_states, rng, level=1.0):\n"
        "    size = abs(returns).mean(axis=1)\n"
        "    return size > level * size.mean()\n"
    )
    (tmp_path / "study.toml").write_text(
        'task = "risk"\nseeds = 1\n[data]\ngenerator = "file"\npath = "prices.csv"\n'
        "[evaluation]\nwarm_up = 270\n[algorithms.ewma]\n[algorithms.states]\n"
        'params = { of = "mine.py:halves", params = { level = 1.2 } }\n'
    )
    cube = msbench.run(tmp_path / "study.toml", out=tmp_path / "study.zarr")
    daily = cube["daily_log_likelihood"].dropna("date")
    assert daily["date"][0] == faulty_prices().index[271]
    assert daily.mean("date").values == pytest.approx(cube["log_likelihood"].values, 1e-5)
    (tmp_path / "mine.py").write_text("def halves(returns, n_states, rng, level): return 0")
    with pytest.raises(InputError, match="states"):
        msbench.run(tmp_path / "study.toml", out=tmp_path / "study.zarr")
