"""States planted in real returns, markets fitted to them that have none, and `states-v1`."""

import json
import pickle
import tomllib
from datetime import date
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t

import msbench
from msbench.data import markets
from msbench.engine.runner import Runner
from msbench.engine.study import digest
from msbench.errors import InputError
from msbench.risk import MarketRisk
from msbench.tasks._files import DataFile, clean_returns
from msbench.tasks.states import TASK
from msbench.tasks.states.planted import Change
from msbench.tasks.states.stateless import Model
from msbench.workflows.listing import shipped
from msbench.workflows.run import load_study

DAYS, ASSETS = 1000, 6


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Prices with one day more than a market takes, and volatility that clusters."""
    rng = np.random.default_rng(0)
    returns = markets.clustered(rng, differ="none", dims=ASSETS, days=DAYS + 2).returns
    dates = pd.bdate_range("2010-01-04", periods=DAYS + 2, name="date")
    file = tmp_path_factory.mktemp("host") / "prices.csv"
    pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, list("ABCDEF")).to_csv(file)
    return file


@pytest.fixture(scope="module")
def real(path):
    return clean_returns(DataFile.of(path, {})).to_numpy()


def made(generator, path, seed=0, **params):
    make = TASK.generators[generator].make
    return make(np.random.default_rng(seed), path=path, **{"dims": ASSETS, "days": DAYS} | params)


def planted(path, real, **params):
    """Return the second state's days as they were, and as they are."""
    sample = made("planted", path, **params)
    returns, altered = sample.observed.returns, sample.truth.path == 1
    day = np.argmin(altered)
    rows, columns = np.array([np.argwhere(real == value)[0] for value in returns[day]]).T
    host = real[rows[0] - day :][:DAYS, columns]
    np.testing.assert_array_equal(returns[~altered], host[~altered])
    assert 0.2 < altered.mean() < 0.8
    return host[altered], returns[altered], host.std(axis=0)


def test_a_flip_changes_that_many_signs(path, real):
    before, after, _ = planted(path, real, change="flip", size=2)
    np.testing.assert_array_equal(after, before * [-1, -1, 1, 1, 1, 1])


def test_a_permutation_moves_that_many_assets(path, real):
    before, after, _ = planted(path, real, change="permute", size=3)
    np.testing.assert_array_equal(np.sort(after), np.sort(before))
    assert (after != before).all(axis=0).sum() == (after == before).all(axis=0).sum() == 3


def test_a_rotation_turns_standardised_pairs_by_the_angle(path, real):
    before, after, scale = planted(path, real, change="rotate", size=20)
    old, new = (np.ascontiguousarray(days / scale).view(complex) for days in (before, after))
    np.testing.assert_allclose(new, old * np.exp(1j * np.radians(20)))


def test_means_and_volatility_move_by_their_size(path, real):
    before, after, scale = planted(path, real, change="means", size=0.4)
    np.testing.assert_allclose(abs(after - before) / scale, 0.4)
    before, after, _ = planted(path, real, change="volatility", size=3)
    np.testing.assert_allclose(after, 3 * before)


@pytest.mark.parametrize(("size", "gap"), [(1, 600), (0.5, 300)])
def test_eras_interleave_early_and_late_days_in_their_order(path, real, size, gap):
    sample = made("planted", path, change="eras", size=size, days=400)
    row_of = {tuple(sorted(day)): row for row, day in enumerate(real)}
    rows = np.array([row_of[tuple(sorted(day))] for day in sample.observed.returns])
    early, late = rows[sample.truth.path == 0], rows[sample.truth.path == 1]
    assert early.tolist() == list(range(len(early)))
    assert (np.diff(late) == 1).all()
    assert late[0] - len(early) == pytest.approx(gap, abs=1)


@pytest.mark.parametrize("change", ["rotate", "means", "volatility"])
def test_the_ceilings_densities_are_those_of_the_altered_forecast(path, change):
    sample = made("planted", path, change=change)
    model, returns, day = sample.truth.model, sample.observed.returns, 600
    host = model.hosts[0].returns
    shape = MarketRisk().fit(host[250::-1]).partial_fit(host[:day]).covariance_ * 4 / 6
    plain = multivariate_t(shape=shape, df=6).logpdf(returns[day])
    altered = multivariate_t(model.shift, model.mixing.T @ shape @ model.mixing, 6)
    found = model.log_density(returns[: day + 1])[day]
    assert found[1] - found[0] == pytest.approx(altered.logpdf(returns[day]) - plain)


@pytest.mark.parametrize("model", get_args(Model))
def test_a_stateless_market_is_like_its_host_but_shares_no_day(path, real, model):
    sample = made("stateless", path, model=model)
    returns = sample.observed.returns
    assert (sample.observed.n_states, sample.truth.stateless) == (2, True)
    assert not np.isin(returns[returns != 0], real).any()
    np.testing.assert_allclose(np.sort(returns.std(axis=0)), np.sort(real.std(axis=0)), rtol=0.35)
    assert np.corrcoef(returns.T).mean() == pytest.approx(np.corrcoef(real.T).mean(), abs=0.1)
    size = pd.Series(np.abs(returns).mean(axis=1))
    clustering = np.mean([size.autocorr(lag) for lag in range(1, 21)])
    assert clustering > 2 / np.sqrt(20 * DAYS)  # two standard errors of independent days
    assert (returns == 0).mean() == pytest.approx(0.02 * (model == "stale"), abs=0.005)
    assert np.isfinite(made("stateless", path, model=model, dims=1).observed.returns).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"path": None}, "either `name`"),
        ({"days": 5000}, "needs 5,001 days, but prices has 1,001"),
        ({"dims": 7}, "has 6 usable assets"),
        ({"dims": [7, 9]}, "has 6 usable assets"),
        ({"size": 6}, "takes 1 to 5 of these assets, not 6"),
        ({"change": "permute", "size": 2.5}, "takes 2 to 6"),
        ({"change": "rotate", "dims": 1}, "at least 2 assets"),
        ({"change": "eras", "size": 2}, "up to 1"),
        ({"change": "flop"}, "did you mean 'flip'"),
        ({"name": []}, "name"),
        ({"generator": "stateless", "model": "dc"}, "did you mean 'dcc'"),
    ],
)
def test_an_impossible_market_is_refused_before_any_work(path, data, message):
    data = {"generator": "planted", "path": path, "dims": ASSETS, "days": DAYS} | data
    given = {key: value for key, value in data.items() if value is not None}
    with pytest.raises(InputError, match=message):
        msbench.plan({"seeds": 1, "data": given, "algorithms": {"icc": {}}})


SPELL = [date(2010, 1, 1), date(2011, 1, 1)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"generator": "planted", "name": "us74", "calendar": "XNYS"}, "not to public data"),
        ({"generator": "planted", "name": ["us74", "factors5"]}, "has 5 usable assets"),
        ({"generator": "public", "name": ["us74"]}, "name"),
        (
            {"generator": "dated", "name": "currencies", "assets": ["CHF"]}
            | {"period": SPELL, "spell": SPELL},
            "but not all",
        ),
    ],
)
def test_a_wrong_use_of_public_data_is_refused(shared, data, message):
    with pytest.raises(InputError, match=message):
        msbench.plan({"seeds": 1, "data": data, "algorithms": {"icc": {}}})


# A change to any of these results needs a new version of the generator or of the ceiling.
PLANTED = {
    "flip": [6, 435, 81.765152, 0.861],
    "permute": [6, 435, 81.765152, 0.883],
    "rotate": [6, 435, 80.858515, 0.746],
    "means": [6, 435, 82.573348, 0.471],
    "volatility": [6, 435, 117.63632, 0.968],
    "eras": [6, 435, 81.711585, 0.630],
}
STATELESS = {
    "shuffled": 81.584167,
    "stale": 81.283609,
    "dcc": 79.054532,
    "drift": 83.449808,
    "factor-garch": 80.776991,
    "factor-sv": 84.459842,
}


def summary(sample):
    returns = sample.observed.returns
    return [returns.shape[1], int(sample.truth.path.sum()), float(np.abs(returns).sum())]


def ceiling(sample):
    return TASK.score(TASK.algorithms["ceiling"].fit(sample, None), sample, 0.0)["ari"]


@pytest.mark.parametrize("change", get_args(Change))
def test_planted_markets_match_their_version(path, change):
    sample = made("planted", path, change=change)
    assert TASK.generators["planted"].version == 1
    assert summary(sample) == pytest.approx(PLANTED[change][:3], rel=1e-6)
    assert ceiling(sample) == pytest.approx(PLANTED[change][3], abs=0.01)


@pytest.mark.parametrize("model", get_args(Model))
def test_stateless_markets_match_their_version(path, model):
    assert TASK.generators["stateless"].version == 1
    total = summary(made("stateless", path, model=model))[2]
    assert total == pytest.approx(STATELESS[model], rel=1e-6)


# The suite never changes. If one of these fails, undo the change, or make it in a `states-v2`.
SUITE = {
    "flip-1": [9, 919, 167.44541],
    "flip-4": [10, 839, 200.08695],
    "permute": [13, 914, 188.30492],
    "rotate-15": [17, 990, 311.17737],
    "rotate-30": [20, 937, 276.80108],
    "means-faint": [17, 1125, 246.64268],
    "means": [19, 1062, 462.60846],
    "volatility-2": [10, 1279, 304.14886],
    "volatility-3": [18, 1065, 631.51554],
    "eras": [18, 833, 600.07406],
    "stateless[model=shuffled]": [18, 0, 386.66847],
    "stateless[model=stale]": [15, 0, 181.36744],
    "stateless[model=dcc]": [10, 0, 140.11874],
    "stateless[model=drift]": [9, 0, 139.09599],
    "stateless[model=factor-garch]": [4, 0, 91.826176],
    "stateless[model=factor-sv]": [5, 0, 92.026012],
    "franc-1": [1, 857, 7.6083189],
    "franc-4": [4, 857, 48.034235],
    "franc-12": [12, 857, 153.92375],
    "koruna": [4, 872, 34.064066],
    "yuan": [4, 493, 41.190606],
    "litas": [4, 1003, 29.494924],
    "lats": [4, 1023, 29.908315],
}


def test_the_suites_protocol_is_pinned():
    tables = tomllib.loads(shipped()["states-v1"].read_text("utf-8"))
    assert tables.pop("seeds") == {"start": 5000, "count": 12}
    evaluation = {"modes": ["hindsight", "live"], "warm_up": 750, "refit": 250}
    assert tables.pop("evaluation") == evaluation
    assert digest(json.dumps(tables.pop("datasets"), default=str).encode()) == "adad01346e55aa4b"
    assert tables.pop("metrics") == {"judged_claim": {}}
    assert list(tables) == ["algorithms"]


def test_the_suites_markets_are_pinned_and_the_same_in_both_modes(shared):
    study = load_study("states-v1")
    runner = Runner(study, None)
    assert len(pickle.dumps(study)) < 20e6  # Each panel is sent once, however many use it.
    assert [data.label for data in study.datasets] == list(SUITE)
    for cell in range(study.n_cells):
        label = study.data_of(cell).label
        assert summary(runner.generate(5000, cell)) == pytest.approx(SUITE[label], rel=1e-6), label
