from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import msbench
from msbench.data import markets
from msbench.data.labels import reference_states
from msbench.errors import InputError
from msbench.tasks import _files
from msbench.tasks.states import TASK

DATES = pd.bdate_range("2015-01-01", periods=1500)


def make(generator, seed=0, **params):
    return TASK.generators[generator].make(np.random.default_rng(seed), **params)


def write_prices(path, returns):
    levels = 100 * np.exp(np.vstack([np.zeros(returns.shape[1]), returns]).cumsum(axis=0))
    dates = DATES.insert(0, pd.Timestamp("2014-12-31"))
    pd.DataFrame(levels, dates.rename("date")).add_prefix("S").to_csv(path)
    return path


@pytest.fixture(scope="module")
def market():
    return markets.factor(np.random.default_rng(0), dims=12, days=len(DATES), dof=1000)


@pytest.fixture(scope="module")
def price_file(market, tmp_path_factory):
    return write_prices(tmp_path_factory.mktemp("prices") / "prices.csv", market.returns)


def test_each_seed_samples_its_own_assets(market, price_file):
    assert TASK.generators["file"].version == 3
    sample = make("file", path=price_file, dims=4, states=3)
    assert sample.observed.returns == pytest.approx(market.returns[:, [2, 4, 7, 9]])
    assert (sample.observed.n_states, sample.truth) == (3, None)
    assert (
        make("file", 1, path=price_file, dims=4).observed.returns != sample.observed.returns
    ).any()
    assert make("file", path=price_file).observed.returns == pytest.approx(market.returns)
    with pytest.raises(InputError, match=r"dims = 13, but prices\.csv has 12"):
        make("file", path=price_file, dims=13)


def test_the_readers_options_apply(price_file):
    sample = make("file", path=price_file, start=2016, end="2016-06")
    assert len(sample.observed.returns) == len(pd.bdate_range("2016-01-01", "2016-06-30"))


def test_scenarios_take_a_calendar_and_repairs(market, tmp_path):
    returns = market.returns[:, :6].copy()
    returns[700, 0] -= np.log(2)
    prices = pd.read_csv(write_prices(tmp_path / "p.csv", returns), index_col=0)
    prices.assign(WEEKLY=prices["S1"][::5]).to_csv(path := tmp_path / "p.csv")
    bounded, repaired = (make("file", path=path, repair=r).observed.returns for r in (None, True))
    assert -0.2 < bounded[700, 0] < repaired[700, 0] - 0.01
    weekly = make("file", path=path, calendar="WEEKLY").observed.returns
    assert weekly[:, 2] == pytest.approx(returns[:, 2].reshape(-1, 5).sum(axis=1))
    scenario = {"generator": "file", "path": str(path), "calendar": "MONTHLY"}
    with pytest.raises(InputError, match="unknown asset for the calendar"):
        msbench.run({"seeds": 1, "data": scenario, "algorithms": {"jump": {}}}, out=tmp_path / "c")


def test_a_file_is_read_once_until_it_changes(market, tmp_path, monkeypatch):
    reads, read = [], _files.read_history
    monkeypatch.setattr(_files, "read_history", lambda path: reads.append(path) or read(path))
    path = write_prices(tmp_path / "prices.csv", market.returns[:, :3])
    make("file", path=path), make("file", 1, path=path, dims=2)
    assert len(reads) == 1
    write_prices(path, market.returns[:, :4])
    assert make("file", path=path).observed.returns.shape[1] == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("peak,trough\n2001-03,2001-11\n2020-02,2020-04\n", [0, 0, 1, 1, 0, 0]),
        ("trough,peak\n2001-11,2001-03\n2020-04,2020-02\n", [0, 0, 1, 1, 0, 0]),
        ("date,state\n2020-01-15,calm\n2020-03-01,wild\n2020-05-01,Calm.\n", [0, 0, 1, 1, 0, 0]),
        ("Peak,Trough\n2001-03,2001-11\n2020-02,\n", [0, 0, 1, 1, 1, 1]),
        ("start,end\n2020-02-28,2020-03-02\n", [0, 1, 1, 0, 0, 0]),
        ("from,to,regime\n2020-02,2020-03,crash\n2020-04,2020-05,rally\n", [-1, 0, 0, 1, 1, -1]),
        ("date,phase\n2020-04-30,b\n2020-02-01,a\n", [-1, 0, 0, 1, 1, 1]),
        ("DATE,USREC\n2020-02-01,0\n2020-03-01,1\n2020-04-01,1\n", [-1, 0, 1, 1, -1, -1]),
        ("DATE,USREC\n2020-02-29,0\n2020-03-31,1\n2020-04-30,1\n", [-1, 0, 1, 1, -1, -1]),
        (
            "date,state,p\n2020-02-27,0,.5\n2020-02-28,0,.5\n2020-03-02,1,.5\n",
            [-1, 0, 1, -1, -1, -1],
        ),
        ("date,state\n2020-01-01,0\n2020-03-01,\n2020-05-01,1\n", [0, 0, -1, -1, 1, 1]),
    ],
)
def test_reference_labels_in_their_usual_forms(tmp_path, text, expected):
    dates = ["2020-01-31", "2020-02-28", "2020-03-02", "2020-04-30", "2020-05-01", "2021-01-04"]
    (tmp_path / "labels.csv").write_text(text)
    states = reference_states(tmp_path / "labels.csv", pd.to_datetime(dates))
    assert states.codes.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("peak,trough\n2001-03,2001-11\n", "fewer than two states between 2015-01-01"),
        ("start,end\n2015-03-05,2015-04-05\n2017-03-05,2016-03-05\n", "from 2017-03-05 back"),
        ("day,state\n42373,0\n42739,1\n", "no column of dates"),
        ("date,a,b\n2016-01-04,0,1\n2017-01-04,1,0\n", "Name the column of labels"),
        ("date,vix\n2016-01-04,20.7\n2017-01-04,11.9\n", "holds fractions"),
        ("date,state\n2016-01-04,0\n2016-01-04,1\n", "2016-01-04 more than one label"),
    ],
)
def test_unusable_reference_labels_are_explained(tmp_path, price_file, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        make("file", path=price_file, labels=tmp_path / "labels.csv")


def test_resampled_days_are_real_days_of_their_pool(market, price_file, tmp_path):
    gauge = pd.Series(np.random.default_rng(1).uniform(10, 40, len(DATES)), DATES, name="VIX")
    gauge.iloc[:900].rename_axis("date").to_csv(tmp_path / "vix.csv")
    sample = make("resampled", path=price_file, pool_by=tmp_path / "vix.csv", days=400, stay=0.9)
    gaps = np.abs(sample.observed.returns[:, None] - market.returns).max(axis=2)
    days = gaps.argmin(axis=1)
    assert gaps.min(axis=1).max() < 1e-9
    assert days.max() < 905  # the gauge ends before the prices do
    levels = gauge.iloc[:900].to_numpy()[np.minimum(days, 899)]
    assert levels[sample.truth.path == 0].max() < 21
    assert levels[sample.truth.path == 1].min() > 29
    assert np.count_nonzero(np.diff(sample.truth.path)) == pytest.approx(40, abs=12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,VIX\n2016-01-04,20.7\n", "2 pools need 60 days"),
        ("date,VIX,OVX\n2016-01-04,20.7,50.1\n2016-01-05,19.3,51.2\n", "one of VIX, OVX"),
        ("date,VIX\n2016-01-04,20\n2017-01-04,20\n2018-01-04,20\n", "too few values"),
    ],
)
def test_an_unusable_series_to_pool_by_is_explained(price_file, tmp_path, text, message):
    (tmp_path / "gauge.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        make("resampled", path=price_file, pool_by=tmp_path / "gauge.csv")


@pytest.mark.parametrize("own_file", [False, True])
def test_pools_by_past_volatility_differ_in_volatility(price_file, own_file):
    sample = make("resampled", path=price_file if own_file else None, dims=10)
    average, path = sample.observed.returns.mean(axis=1), sample.truth.path
    assert average[path == 1].std() > 1.4 * average[path == 0].std()
    assert not make("resampled", states=1).truth.path.any()


def test_noh_takes_its_chain_from_prices(market, price_file):
    pytest.importorskip("hmmlearn")
    model = make("noh", path=price_file, dims=3000, days=1, ics=1.0, mixing="linear").truth.model
    true_sd = [market.returns[market.path == k].mean(axis=1).std() for k in (0, 1)]
    assert model.chain.transition.diagonal() == pytest.approx(0.97, abs=0.02)
    assert model.means.std(axis=1) == pytest.approx(true_sd, rel=0.08)
    with pytest.raises(InputError, match="not both"):
        make("noh", path=price_file, sd=[1.0, 2.0])


def test_a_study_of_prices_is_scored_against_reference_labels(market, price_file, tmp_path):
    pd.Series(market.path, DATES.rename("date"), name="state").to_csv(tmp_path / "states.csv")
    (tmp_path / "study.toml").write_text(
        f"seeds = 2\n[data]\ngenerator = 'file'\npath = '{price_file}'\nlabels = 'states.csv'\n"
        "start = 2016-01-01\n[grid]\ndims = [6, 12]\n[algorithms.jump]\n[algorithms.ceiling]\n"
    )
    cube = msbench.run(tmp_path / "study.toml", out=tmp_path / "study.zarr", workers=1)
    assert cube.ari.sel(algorithm="jump").min() > 0.5
    assert (cube.status.sel(algorithm="ceiling") == 5).all()


def test_real_files(shared):
    data = shared / "data"
    stocks = make("file", path=data / "sp500/close.csv.gz", dims=470).observed.returns
    assert stocks.shape == (1258, 470)
    assert np.isfinite(stocks).all()
    sample = make(
        "resampled", path=data / "sp500/close.csv.gz", pool_by=data / "macro/vix_daily.csv"
    )
    average, path = sample.observed.returns.mean(axis=1), sample.truth.path
    assert average[path == 1].std() > 2 * average[path == 0].std()
    months = pd.date_range("2007-01", "2021-01", freq="MS")
    recessions = reference_states(data / "industries/nber_recessions.csv", months)
    assert recessions.codes.sum() == 18 + 2


@pytest.mark.parametrize("mode", ["hindsight", "live"])
def test_a_study_gives_each_note_about_its_files_once(market, mode, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_prices(Path("prices.csv"), market.returns)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines, lines[-1][:10] + lines[-2][10:]]))
    labels = pd.DataFrame({"date": DATES, "state": market.path}).to_csv(index=False)
    Path("labels.csv").write_text(labels + "Source: made up\n")
    study = {
        "seeds": 2,
        "data": {"generator": "file", "path": "prices.csv", "labels": "labels.csv"},
        "grid": {"dims": [3, 4, 5]},
        "evaluation": {"mode": mode},
        "algorithms": {"icc": {}},
    }
    with caplog.at_level("INFO", "msbench.notes"):
        msbench.plan(study)
    told = Counter((each.levelname, each.code) for each in caplog.records)
    assert told["WARNING", "conflicting-values"] == told["INFO", "skipped-rows"] == 1
    assert set(told.values()) == {1}
