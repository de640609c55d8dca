"""Where seeds share their data, only blocks of days give an interval or a test."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import msbench
from bench.made_up import cube_of, dated_cube, spoil
from msbench import analysis
from msbench._numerics.resampling import block_freedom, block_residuals
from msbench.analysis import compare
from msbench.errors import InputError
from msbench.report.conclusion import cautions, conclusion
from msbench.report.view import CubeView

pytestmark = pytest.mark.filterwarnings("error")
WINDOWS = ["w[days=20]", "w[days=21]"]


def on_one_file(seeds_vary, means=(0.61, 0.6)):
    noise = np.random.default_rng(1000).normal(0, 0.001 * (seeds_vary == "sample"), (12, 2, 2))
    return cube_of(noise + means, WINDOWS, {"states": [2, 3]}, seeds_vary=seeds_vary)


@pytest.mark.parametrize("seeds_vary", ["nothing", "sample"])
def test_seeds_of_one_file_give_no_interval_and_no_test(seeds_vary):
    statistics = on_one_file(seeds_vary).msbench
    board = statistics.leaderboard()
    assert board["mean"].tolist() == pytest.approx([0.61, 0.6], abs=0.001)
    assert board[["low", "high", "gap_low", "gap_high", "p_adjusted"]].isna().all(axis=None)
    assert statistics.summary()["low"].isnull().all()
    assert statistics.differences(by=None)["p"].isnull().all()
    assert statistics.share_of_ceiling(ceiling=WINDOWS[0])["low"].isnull().all()
    assert statistics.ranks()["critical_difference"].isnull()
    assert statistics.winners()["p_adjusted"].isnull().all()
    assert statistics.tuning().empty
    assert "[0." not in statistics.table(bold="best")
    with pytest.raises(InputError, match="every seed has the same data"):
        statistics.tuned()
    assert statistics.summary("seconds")["low"].notnull().all()


@pytest.mark.parametrize("seeds", [2, 12])
def test_a_change_on_one_file_is_shown_but_not_tested(seeds):
    before, after = (on_one_file("sample", m).head(seed=seeds) for m in [(0.6, 0.6), (0.5, 0.6)])
    result = compare(before, after)
    changes = result.changes[result.changes["measure"] == "ari"]
    assert changes["verdict"].tolist() == ["not tested", "identical"]
    assert changes["change"].iloc[0] == pytest.approx(-0.1)
    assert changes["low"].isna().all()
    assert result.notes == [
        "Where seeds share their data, ari is not tested: more seeds are no more evidence."
    ]


def test_the_report_claims_nothing_from_one_file():
    view = CubeView(on_one_file("nothing"))
    said = " ".join([*conclusion(view), *cautions(view)])
    assert "Every seed has the same data" in said
    for claim in ("clearly", "clear winner", "% interval", "other half", "run more"):
        assert claim not in said


def test_a_simulated_data_set_keeps_its_tests_beside_a_real_one():
    values = np.random.default_rng(1001).normal([0.7, 0.5], 0.01, (10, 2, 2))
    grid = {"dataset": ["made", "real"]}
    cube = cube_of(values, ["a", "b"], grid, seeds_vary=["data", "nothing"])
    p = cube.msbench.leaderboard(by="dataset")["p_adjusted"]
    assert p["made", "b"] < 1e-4
    assert np.isnan(p["real", "b"])
    assert cube.msbench.leaderboard()["p_adjusted"].isna().all()
    critical = cube.msbench.ranks(by="dataset")["critical_difference"]
    assert critical.isnull().values.tolist() == [False, True]
    changes = compare(cube, cube.assign(ari=cube["ari"] - 0.1)).changes
    assert changes[["cell", "verdict"]][:2].values.tolist() == [
        ["", "worse"],
        ["dataset=real", "not tested"],
    ]


def history(rng, *shape):
    """Return heavy-tailed daily scores that depend on the days before."""
    return lfilter([1], [1, -0.6], rng.standard_t(5, shape))


def test_a_test_over_days_is_the_same_however_often_it_is_repeated():
    daily = history(np.random.default_rng(1002), 1, 2, 600)
    gaps = daily[0, 1] - daily[0, 0]
    t = abs(gaps.mean()) / np.linalg.norm(block_residuals(gaps))
    for seeds in (1, 2, 12):
        board = dated_cube(daily.repeat(seeds, axis=0), ["a", "b"]).msbench.leaderboard()
        assert board["p_adjusted"].iloc[1] == pytest.approx(2 * stats.t.sf(t, block_freedom(600)))


@pytest.mark.parametrize("seeds", [1, 2, 12, 40])
@pytest.mark.parametrize("seeds_vary", ["nothing", "sample", "data"])
def test_equal_methods_raise_false_alarms_at_the_stated_level(seeds_vary, seeds):
    rng, studies, days = np.random.default_rng(1003), 600 if seeds < 40 else 200, 400
    daily = history(rng, seeds if seeds_vary == "data" else 1, studies, 2, days)
    daily = np.broadcast_to(daily, (seeds, studies, 2, days))
    if seeds_vary == "sample" and seeds > 1:  # each sample of assets suits one method a little more
        daily = daily + rng.normal(0, 0.1, (seeds, studies, 2, 1))
    cube = dated_cube(daily, ["a", "b"], {"study": range(studies)}, seeds_vary=seeds_vary)
    alarms = int((cube.msbench.differences("a", by="study")["p"] < 0.05).sum())
    print(f"{seeds_vary}, {seeds} seeds: {alarms / studies:.1%}")
    assert alarms <= stats.binom.ppf(0.995, studies, 0.05)
    if seeds_vary == "nothing":
        assert alarms >= stats.binom.ppf(0.005, studies, 0.05)


def test_data_sets_on_the_same_days_are_not_more_evidence():
    daily = history(np.random.default_rng(1004), 1, 1, 2, 500)
    one, three = (
        dated_cube(daily.repeat(n, axis=1), ["a", "b"], {"dataset": list("xyz")[:n]})
        for n in (1, 3)
    )
    columns = ["gap_low", "p_adjusted", "p_set"]
    np.testing.assert_allclose(*(c.msbench.leaderboard()[columns] for c in (one, three)))


def three_forecasters(seeds=1):
    rng = np.random.default_rng(1005)
    daily = history(rng, 900) + rng.normal([[0], [0], [-0.2]], 0.3, (3, 900))
    return dated_cube(np.tile(daily, (seeds, 1, 1)), ["a", "b", "poor"])


def test_the_confidence_set_drops_only_the_poor_forecaster():
    cube = three_forecasters(seeds=2)
    cube["daily_log_likelihood"][..., :50] = np.nan
    expected = {"a": True, "b": True, "poor": False}
    assert cube.msbench.confidence_set()["in_set"].to_dict() == expected
    assert cube.chunk(date=200).msbench.leaderboard()["in_set"].to_dict() == expected
    broken = spoil(cube, cube["algorithm"] == "a")
    assert broken.msbench.confidence_set()["in_set"].to_dict() == expected | {"a": False}
    with pytest.raises(InputError, match="These have: log_likelihood"):
        cube.msbench.confidence_set("seconds")


def test_statistics_follow_a_selection_of_dates():
    year = three_forecasters().sel(date="2006")
    means = year.msbench.summary()["mean"]
    np.testing.assert_allclose(means, year["daily_log_likelihood"].mean(["seed", "date"]))


def test_compare_tests_the_days_that_both_cubes_scored():
    before = three_forecasters()
    after = before.isel(date=slice(100, None)).copy(deep=True)
    after["daily_log_likelihood"][:, 0] -= np.random.default_rng(1006).normal(0.2, 0.3, 800)
    result = compare(before, after)
    verdicts = result.changes.query("measure == 'log_likelihood'")["verdict"]
    assert verdicts.tolist() == ["worse", "identical", "identical"]
    assert result.notes == [
        "Left out, as only one cube scored them: 100 days.",
        "The 90% model confidence set held a, b, and now holds b.",
    ]


ALARMS = {
    "leader": (0.05, lambda cube: (cube.msbench.leaderboard()["p_adjusted"] < 0.05).any()),
    "set": (0.1, lambda cube: not cube.msbench.confidence_set()["in_set"].all()),
}


@pytest.mark.long
@pytest.mark.parametrize("alarm", ALARMS)
@pytest.mark.parametrize(("seeds_vary", "seeds"), [("nothing", 12), ("data", 2), ("data", 6)])
def test_five_equal_forecasters_are_rarely_told_apart(alarm, seeds_vary, seeds):
    rng, (rate, is_raised) = np.random.default_rng(1007), ALARMS[alarm]
    alarms = 0
    for _ in range(200):
        daily = history(rng, seeds if seeds_vary == "data" else 1, 5, 1000)
        daily = np.broadcast_to(daily, (seeds, 5, 1000))
        alarms += is_raised(dated_cube(daily, list("abcde"), seeds_vary=seeds_vary))
    print(f"{alarm}, {seeds_vary}, {seeds} seeds: {alarms} of 200")
    assert alarms <= stats.binom.ppf(0.99, 200, rate)


@pytest.mark.parametrize(
    ("task", "generator"),
    [("states", "file"), ("graphs", "file"), ("similarity", "file"), ("similarity", "bundled")],
)
def test_cubes_of_format_1_get_the_same_care(task, generator):
    cube = on_one_file("sample").drop_vars("seeds_vary").assign_attrs(task=task)
    assert cube.msbench.differences(WINDOWS[0])["significant"].all()
    cube = cube.copy(deep=True)
    cube.attrs["identity"]["data"] = {"generator": generator}
    assert cube.msbench.differences(WINDOWS[0])["p"].isnull().all()


WINDOW = """
import pandas as pd

def window(returns, n_states, rng, days):
    volatility = pd.Series(returns.mean(axis=1)).rolling(days, min_periods=1).std().fillna(0)
    return (volatility > 0.008).to_numpy(int)
"""
STUDY = """
seeds = 12
data = { generator = "file", path = "prices.csv", labels = "states.csv" }
algorithms.w = { method = "mine.py:window", sweep = { days = [20, 21] } }
"""


@pytest.mark.filterwarnings("default")
def test_twelve_seeds_of_a_file_do_not_make_20_days_beat_21(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    states = pd.Series(np.arange(600) // 75 % 2, pd.bdate_range("2020-01-01", periods=600))
    returns = np.random.default_rng(1008).normal(0, 0.01 + 0.01 * states, (3, 600)).T
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), states.index, list("ABC"))
    prices.to_csv("prices.csv", index_label="date")
    states.rename("state").to_csv("states.csv", index_label="date")
    (tmp_path / "mine.py").write_text(WINDOW)
    (tmp_path / "study.toml").write_text(STUDY)
    printed = cli("run", "study.toml", "--workers", "1")
    assert (printed.code, "(0.000)" in printed.out) == (0, False)
    statistics = analysis.open("study.zarr").msbench
    board = statistics.leaderboard()
    assert board["gap"].iloc[1] < 0
    assert board[["low", "gap_low", "p_adjusted"]].isna().all(axis=None)
    assert statistics.tuning().empty


@pytest.mark.long
@pytest.mark.filterwarnings("default")
def test_a_risk_study_of_a_file_has_one_p_value_whatever_its_seeds(tmp_path):
    returns = np.random.default_rng(1009).normal(0, 0.01, (900, 3))
    dates = pd.bdate_range("2020-01-01", periods=900, name="date")
    pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, list("ABC")).to_csv(
        tmp_path / "p.csv"
    )
    study = {"task": "risk", "seeds": 12, "data": {"generator": "file", "path": tmp_path / "p.csv"}}
    study["algorithms"] = {"ewma": {"sweep": {"half_life": [20, 21]}}}
    cube = msbench.run(study, out=False, workers=1)
    one, twelve = (cube.head(seed=n).msbench.leaderboard().iloc[1] for n in (1, 12))
    assert twelve["p_adjusted"] == pytest.approx(one["p_adjusted"])
    assert twelve["gap_low"] == pytest.approx(one["gap_low"])
    assert twelve["gap_low"] < twelve["gap"] < twelve["gap_high"]
