"""One statement has one verdict, and horizons, repeats and wild days do not change it."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.signal import lfilter

from bench.made_up import cube_of, dated_cube, spoil
from msbench.analysis import compare
from msbench.analysis.confidence_sets import set_p
from msbench.analysis.estimates import Evidence
from msbench.cube.status import Status

pytestmark = pytest.mark.filterwarnings("error")
LABELS = list("abcde")


def made_up(kind, rng):
    """Return a study whose gaps lie on both sides of significance."""
    seeds = rng.integers(2, 12)
    values = rng.normal(rng.normal(0.6, 0.003, (3, 5)), 0.003, (seeds, 3, 5))
    if kind == "days":
        daily = rng.standard_t(3, (1, 3, 5, 300)) + rng.normal(0, 0.15, (5, 1))
        return dated_cube(daily, LABELS, {"dims": [1, 2, 3]})
    if kind == "piled":
        values = np.where(rng.random(values.shape) < np.linspace(0.3, 1, 5), 1, values)
    return cube_of(values, LABELS, {"dims": [1, 2, 3]})


@pytest.mark.parametrize("kind", ["normal", "piled", "days"])
def test_an_interval_excludes_zero_exactly_when_its_test_is_significant(kind):
    rng, verdicts = np.random.default_rng(2000), []
    for _ in range(4):
        cube, later = made_up(kind, rng), made_up(kind, rng)
        for tests in (cube.msbench.differences(), cube.msbench.differences("a", by=None)):
            excludes = (tests["low"] > 0) | (tests["high"] < 0)
            assert (excludes == tests["significant"]).all()
            assert (excludes == (tests["p_adjusted"] < 0.05)).all()
            verdicts += excludes.values.ravel().tolist()
        board = cube.msbench.leaderboard()
        assert (board["gap_high"] < 0).equals(board["p_adjusted"] < 0.05)
        if kind == "days":
            assert not board["in_set"][board["p_adjusted"] < 0.05].any()
        later["seconds"] *= rng.lognormal(np.linspace(0, 0.8, 5), 0.1, later["seconds"].shape)
        changes = compare(cube, later, tolerance=0.002).changes
        none = changes["measure"] == "seconds"
        excludes = (changes["low"] > none) | (changes["high"] < none)
        assert excludes.equals(changes["p_adjusted"] < 0.05)
        assert excludes.equals(changes["verdict"].isin(["better", "worse", "faster", "slower"]))
    assert 0.05 < np.mean(verdicts) < 0.95


@pytest.mark.parametrize("seeds", [5, 8, 30])
@pytest.mark.parametrize("score", [0.6, 0.98])
def test_paired_intervals_of_close_scores_are_about_a_paired_ts(score, seeds):
    values = np.random.default_rng(2001).normal([0, 0.002, 0.004], 0.002, (seeds, 300, 3)) + score
    cube = cube_of(values, list("abc"), {"study": range(300)})
    plain = 2 * stats.t.ppf(0.975, seeds - 1) * stats.sem(values[..., 1:] - values[..., :1])
    for study in range(10):
        tests = cube.isel(study=study).msbench.differences("a")
        ratios = (tests["high"] - tests["low"]).values / plain[study]
        assert ((ratios > 0.999) & (ratios < 1.3)).all()


def test_methods_that_always_tie_may_yet_differ():
    tests = cube_of(np.ones((10, 2)), ["a", "b"]).msbench.differences("a")
    assert tests["high"].item() == pytest.approx(0.26, abs=0.005)


@pytest.mark.parametrize("by", [["study", "horizon"], ["study"]])
def test_overlapping_horizons_raise_false_alarms_at_the_stated_level(by):
    studies, days, horizons = 1000, 500, [1, 21, 63]
    noise = np.random.default_rng(2002).standard_t(5, (1, studies, 2, 63 + days))
    daily = np.stack([lfilter(np.ones(h) / h, 1, noise)[..., 63:] for h in horizons], axis=2)
    cube = dated_cube(daily, ["a", "b"], {"study": range(studies), "horizon": horizons})
    alarms = (cube.msbench.differences("a", by=by)["p"] < 0.05).mean("study").values.ravel()
    print(by, alarms)
    assert ((alarms > 0.02) & (alarms <= 0.07)).all()


@pytest.mark.parametrize("grid", [{"horizon": [1, 5]}, {"mode": ["hindsight", "live"]}])
def test_a_market_that_is_scored_twice_counts_once(grid):
    cube = cube_of(np.tile([0.0, 0.6], (3, 2, 1)), ["a", "b"], grid)
    one, both = cube.isel(dict.fromkeys(grid, slice(1))).msbench, cube.msbench
    assert both.summary(by=())["high"][0] == one.summary(by=())["high"][0] > 0
    assert both.differences("a")["p"] == one.differences("a")["p"]
    assert both.ranks()["critical_difference"] == one.ranks()["critical_difference"]


def test_tuning_leaves_a_horizon_between_its_halves():
    daily = np.zeros((1, 2, 2, 100))
    daily[..., 0, :41], daily[..., 1, 41:50] = 1, 100
    cube = dated_cube(daily, ["m[k=1]", "m[k=2]"], {"horizon": [1, 10]})
    assert cube.msbench.tuned(by="horizon")["chosen"].values.ravel().tolist() == [
        "m[k=2]",
        "m[k=1]",
    ]


def real_beside_simulated(seeds):
    daily = np.random.default_rng(2003).normal([[0], [0.1]], 1, (seeds, 2, 2, 600))
    daily[:, 0] = daily[0, 0]
    daily[:, 0, :, :200] = daily[:, 1, :, 450:] = np.nan
    grid = {"dataset": ["real", "made"]}
    return dated_cube(daily, ["a", "b"], grid, seeds_vary=["nothing", "data"])


@pytest.mark.parametrize("seeds", [1, 3, 8])
def test_pooling_real_with_simulated_data_keeps_the_uncertainty_of_each(seeds):
    cube = real_beside_simulated(seeds)
    each = cube.msbench.summary()
    for name in ("real", "made"):
        alone = cube.sel(dataset=name).msbench.summary()
        np.testing.assert_allclose(each["low"].sel(dataset=name), alone["low"])
    pooled, reach = cube.msbench.summary(by=()), each["high"] - each["mean"]
    assert (pooled["high"] - pooled["mean"] > reach.max("dataset") / 3).all()
    assert (pooled["high"] - pooled["mean"] < reach.max("dataset")).all()


def test_a_file_run_once_is_the_same_evidence_as_one_run_for_each_seed():
    cube = real_beside_simulated(8)
    once = spoil(cube, (cube["dataset"] == "real") & (cube["seed"] > 0), Status.SKIPPED)
    columns = ["mean", "low", "gap_low", "p_adjusted", "p_set"]
    np.testing.assert_allclose(*(c.msbench.leaderboard()[columns] for c in (cube, once)))


def test_a_volatility_has_an_interval_that_covers_and_follows_the_dates():
    returns = np.random.default_rng(2004).standard_t(8, (1, 1000, 1, 1000)) * 0.75**0.5
    cube = dated_cube(abs(returns), ["a"], {"study": range(1000)})
    cube["log_likelihood"].attrs |= {"root_mean_square": 1, "lower_bound": 0, "better": "lower"}
    result = cube.msbench.summary()
    covered = float(((result["low"] < 1) & (result["high"] > 1)).mean())
    print(f"covered: {covered:.1%}")
    assert 0.93 < covered < 0.97
    early = cube.isel(date=slice(100)).msbench.summary()["mean"]
    np.testing.assert_allclose(early, np.sqrt((returns[0, ..., :100] ** 2).mean(axis=-1)))


def test_disastrous_days_do_not_keep_the_worst_in_the_confidence_set():
    rng = np.random.default_rng(2005)
    daily = rng.normal(-np.append(0, np.linspace(0.3, 0.6, 7))[:, None], 1, (8, 2000))
    daily[-1, [700, 1500]] -= [9000, 3000]
    members = dated_cube(daily[None], list("abcdefgh")).msbench.confidence_set()["in_set"]
    assert members.index[members].tolist() == ["a"]
    bootstrap = pytest.importorskip("arch.bootstrap")
    theirs = bootstrap.MCS(-daily.T, 0.1, reps=1000, seed=0)
    theirs.compute()
    assert 0 in theirs.included
    assert set(theirs.included) <= {0, 7}


def test_a_wild_day_alone_drops_nobody_and_copies_of_the_best_stay():
    daily = np.random.default_rng(2006).normal(size=(2, 2000))[[0, 0, 1, 0]]
    daily[2, 900] -= 2000
    daily[3] -= 0.01
    p = dated_cube(daily[None], list("abcd")).msbench.confidence_set()["p"]
    assert p[["a", "b", "d"]].tolist() == pytest.approx([1, 1, 0])
    assert p["c"] > 0.15


@pytest.mark.parametrize(
    ("methods", "studies"),
    [(5, 40), *(pytest.param(methods, 500, marks=pytest.mark.long) for methods in (2, 12))],
)
def test_the_confidence_set_holds_all_equals_at_its_level(methods, studies):
    rng, labels, least = np.random.default_rng(2007), list(map(str, range(methods))), []
    for _ in range(studies):
        days = lfilter([1], [1, -0.5], rng.standard_t(3, (methods, 1000)))
        daily = xr.DataArray(days, {"algorithm": labels}, ("algorithm", "date"))
        evidence = Evidence(daily.mean("date").expand_dims("seed"), False, daily)
        least.append(set_p(evidence, [], 1, labels[days.mean(axis=1).argmax()]).min())
    for rate in (0.05, 0.1):
        lost = np.sum(np.less(least, rate))
        print(f"{methods} methods at {rate}: {lost / studies:.1%}")
        assert lost <= stats.binom.ppf(0.99, studies, rate)


def test_a_failure_is_clearly_behind_at_every_horizon_however_noisy_the_market():
    rng = np.random.default_rng(2008)
    daily = rng.normal([[[0]], [[-9]]], 5, (2, 1, 500)) + rng.normal(0, 0.1, (1, 2, 3, 500))
    cube = dated_cube(daily, list("abc"), {"horizon": [1, 5]})
    cube = spoil(cube, cube["algorithm"] == "c")
    boards = cube.msbench.leaderboard(by="horizon").xs("c", level="algorithm")
    assert boards["in_set"].tolist() == [False, False]
    assert (boards["gap_high"] < 0).all()
    together = cube.msbench.summary()["mean"].sel(algorithm="c")
    np.testing.assert_allclose(together, boards["mean"])


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_of_an_algorithm_changes_no_ones_place_in_the_confidence_set(seed):
    daily = np.random.default_rng(seed).normal([[0.2], [0.0]], 1, (1, 2, 400))
    alone = dated_cube(daily, ["a", "b"]).msbench.confidence_set()["p"]
    copied = dated_cube(daily[:, [0, 1, 1, 1]], ["a", "b", "c", "d"]).msbench.confidence_set()["p"]
    assert copied[["b", "c", "d"]].tolist() == pytest.approx([alone["b"]] * 3, abs=0.015)
