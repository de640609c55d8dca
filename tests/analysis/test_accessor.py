import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.stats import studentized_range

from bench.made_up import PUBLISHED_GRID, cube_of, spoil, study
from msbench.analysis.published import published_tables
from msbench.analysis.ranking import normal_range_quantile
from msbench.cube.status import Status
from msbench.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
GRID = {"dims": [100, 200, 400], "mixing": ["ansatz", "linear"]}
SWEPT = ["a", "b[penalty=0]", "b[penalty=10]", "ceiling"]


def noisy(means, seeds=10, spread=0.01):
    means = np.array(means, dtype=float)
    return means + np.random.default_rng(1000).normal(0, spread, (seeds, *means.shape))


def test_intervals_and_tests_match_scipy():
    values = noisy([[-5, -4.5], [3, 3.2]], spread=1)
    cube = cube_of(values, ["a", "b"], {"dims": [1, 2]}, bounds={})
    per_seed = values.mean(axis=1)
    ours = cube.msbench.summary(by=()).sel(algorithm="a")
    theirs = stats.ttest_1samp(per_seed[:, 0], 0).confidence_interval()
    assert [ours["low"], ours["high"]] == pytest.approx(theirs)
    ours = cube.msbench.differences("a").sel(algorithm="b")
    theirs = stats.ttest_rel(per_seed[:, 1], per_seed[:, 0])
    assert float(ours["p"]) == pytest.approx(theirs.pvalue)
    assert [ours["low"], ours["high"]] == pytest.approx(theirs.confidence_interval())


def test_each_pair_is_one_test():
    pairs = cube_of(noisy([0.5, 0.51, 0.53]), list("abc")).msbench.differences()
    assert float(pairs["p_adjusted"].min()) == pytest.approx(3 * float(pairs["p"].min()))
    gaps = pairs["difference"].transpose("algorithm", "baseline").values
    assert gaps[2, 0] == pytest.approx(0.03, abs=0.01)
    assert gaps == pytest.approx(-gaps.T)


def test_an_algorithm_with_fewer_seeds_is_paired_on_those_it_has():
    markets = np.linspace(0.2, 0.8, 20)[:, None]
    cube = cube_of(markets + np.array([0, 0.05]), ["a", "b"])
    cube = spoil(cube, (cube["algorithm"] == "b") & (cube["seed"] >= 6), Status.SKIPPED)
    gap = cube.msbench.differences("a").sel(algorithm="b")
    assert (gap["difference"], gap["n"], gap["significant"]) == (pytest.approx(0.05), 6, True)
    assert cube.msbench.ranks()["mean_rank"].values.tolist() == [2, 1]


@pytest.mark.parametrize("status", [Status.FAILED, Status.TIMEOUT, Status.CRASHED])
@pytest.mark.parametrize(
    ("means", "better"),
    [
        ([[0.99, 0.9], [0.1, 0.4]], "higher"),
        ([[0.1, 0.9], [9.0, 2.0]], "lower"),
        ([[-10, -20], [-90, -30]], "higher"),
    ],
)
def test_failing_on_the_hard_cell_does_not_win(means, better, status):
    bounds = None if np.min(means) > 0 else {}
    cube = cube_of(
        noisy(means), ["fragile", "steady"], {"hard": [0, 1]}, better=better, bounds=bounds
    )
    cube = spoil(cube, (cube["algorithm"] == "fragile") & (cube["hard"] == 1), status)
    board = cube.msbench.leaderboard()
    assert board.index.tolist() == ["steady", "fragile"]
    assert board.loc["fragile", ["ok", status.name.lower()]].tolist() == [10, 10]
    assert board.loc["fragile", "mean_ok"] == pytest.approx(means[0][0], abs=0.02)
    assert cube.msbench.winners()["winner"].values.tolist() == ["fragile", "steady"]
    assert cube.msbench.ranks()["mean_rank"].values.tolist() == [1.5, 1.5]


def test_failing_on_slow_cells_does_not_win_on_time():
    cube = cube_of(
        noisy([[0.5] * 2] * 2), ["fragile", "steady"], {"big": [0, 1]}, seconds=[[1, 2], [9, 5]]
    )
    cube = spoil(cube, (cube["algorithm"] == "fragile") & (cube["big"] == 1) & (cube["seed"] > 0))
    cube["seconds"][0, 1, 0] = 4
    assert cube.msbench.leaderboard("seconds").index[0] == "steady"


@pytest.mark.parametrize("status", [Status.PENDING, Status.SKIPPED])
def test_an_algorithm_without_the_hard_cells_is_not_ranked(status):
    cube = cube_of(noisy([[0.9, 0.8, 0.7], [0, 0.4, 0.3]]), list("abc"), {"hard": [0, 1]})
    cube = spoil(cube, (cube["algorithm"] == "a") & (cube["hard"] == 1), status)
    board = cube.msbench.leaderboard()
    assert board["place"].fillna(0).to_dict() == {"b": 1, "c": 2, "a": 0}
    assert board.loc["b", "mean"] == pytest.approx(0.6, abs=0.01)
    assert cube.msbench.winners(by=())["winner"] == "b"


def test_failures_can_be_dropped_or_given_a_value():
    cube = cube_of([[0.8], [0.8], [0.8], [0.8]], ["a"])
    summary = spoil(cube, cube["seed"] == 0).msbench.summary
    means = [summary(failed=failed)["mean"].item() for failed in ("worst", "drop", 0.4)]
    assert means == pytest.approx([0.6, 0.8, 0.7])


def test_an_infinite_error_counts_as_a_failure():
    values = noisy([1.0, 1.1])
    values[:5, 0] = np.inf
    assert cube_of(values, ["a", "b"], better="lower").msbench.leaderboard().index[0] == "b"


def test_failures_are_listed_with_their_first_run():
    cube = study(3, ["a", "b"], GRID)
    cube = spoil(cube, (cube["dims"] > 100) & (cube["algorithm"] == "b"), message="singular")
    assert cube.msbench.failures().values.tolist() == [
        ["b", "failed", 12, "seed=0, dims=200, mixing=ansatz", "singular"]
    ]


@pytest.mark.parametrize("k", [2, 3, 10, 500])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_the_range_of_normals_is_scipys(level, k):
    expected = studentized_range.ppf(level, k, np.inf)
    assert normal_range_quantile(level, k) == pytest.approx(expected, rel=1e-7)


def test_the_critical_difference_is_nemenyis():
    ranks = cube_of(noisy([0.1, 0.2, 0.3, 0.4], seeds=14), list("abcd")).msbench.ranks()
    assert ranks["mean_rank"].values.tolist() == [4, 3, 2, 1]
    assert float(ranks["critical_difference"]) == pytest.approx(1.25, abs=0.005)  # Demsar 2006


def test_a_tie_has_no_clear_winner():
    won = cube_of(np.tile([[1, 1], [0.9, 0.2]], (10, 1, 1)), ["a", "b"], {"dims": [1, 2]})
    won = won.msbench.winners()
    assert won["margin"].values == pytest.approx([0, 0.7])
    assert won["clear"].values.tolist() == [False, True]


def test_tuning_is_scored_on_seeds_that_did_not_choose():
    values = np.array([[0.6, 0.5]] * 3 + [[0.3, 0.7]] * 3)
    row = cube_of(values, SWEPT[1:3]).msbench.tuning().loc["b"]
    assert (row["chosen"], row["best_in_hindsight"]) == ("b[penalty=0]", "b[penalty=10]")
    assert (row["held_out"], row["hindsight"]) == pytest.approx((0.3, 0.7))


def test_scaling_finds_the_power_despite_timeouts():
    dims = np.array(GRID["dims"])[:, None, None]
    cube = cube_of(np.ones((4, 3, 2, 2)), ["a", "b"], GRID, seconds=(dims / 100.0) ** [1, 3])
    cube = spoil(cube, (cube["dims"] == 400) & (cube["algorithm"] == "b"), Status.TIMEOUT)
    table = cube.msbench.scaling().loc["dims"]
    assert table["exponent"].tolist() == pytest.approx([1, 3])
    assert table["timeout"].tolist() == [0, 8]
    assert cube.msbench.summary("seconds")["mean"].sel(dims=400, algorithm="b").max() == 60


def test_the_frontier_leaves_out_the_dominated_and_the_ceiling():
    cube = cube_of(noisy([0.5, 0.4, 0.9, 1.0]), [*"abc", "ceiling"], seconds=[1, 2, 3, 0.1])
    assert cube.msbench.frontier()["on_frontier"].to_dict() == {"a": True, "b": False, "c": True}


def test_an_algorithm_that_is_told_the_truth_is_not_ranked():
    cube = cube_of(noisy([0.9, 0.5]), ["oracle", "a"])
    cube.attrs["identity"]["algorithms"]["oracle"]["sees_truth"] = True
    assert cube.msbench.leaderboard()["place"].fillna(0).to_dict() == {"a": 1, "oracle": 0}


def test_processors_are_not_pooled_in_silence(caplog):
    cube = cube_of(np.ones((4, 1)), ["a"], seconds=[[1], [1], [3], [3]])
    cube["processor"].attrs["models"].append("Chip B")
    cube["processor"][2:] = 2
    assert cube.msbench.on_processor("Chip B").msbench.summary("seconds")["mean"] == 3
    cube.msbench.summary()
    assert not caplog.text
    assert cube.msbench.summary("seconds")["mean"] == 2
    assert "Chip A; Chip B" in caplog.text


def test_results_stay_lazy_and_equal_the_eager_ones():
    cube = study(6, SWEPT, GRID)
    cube = spoil(cube, (cube["seed"] == 1) & (cube["algorithm"] == "a"))

    def results(cube):
        stats = cube.msbench
        return [stats.summary(), stats.differences(), stats.share_of_ceiling(), stats.counts()]

    def refuse(*_, **__):
        raise AssertionError("computed")

    chunked = cube.chunk(seed=4, algorithm=3).assign_coords(cube.coords)
    with dask.config.set(scheduler=refuse):
        lazy = results(chunked)
    for ours, eager in zip(lazy, results(cube), strict=True):
        xr.testing.assert_allclose(ours.compute(), eager)


@pytest.mark.parametrize(
    "select",
    [
        lambda cube: cube.sel(dims=100, mixing="linear"),
        lambda cube: cube.sel(seed=0),
        lambda cube: cube.sel(algorithm="a"),
        lambda cube: cube.isel(algorithm=0, seed=0, dims=0, mixing=0, drop=True),
        lambda cube: cube.where(cube["entry"] == "b", drop=True),
        lambda cube: cube.where(cube["dims"] > 100).transpose(),
        lambda cube: cube[["ari", "status", "seconds"]].rename(dims="mean", mixing="low"),
    ],
)
def test_any_selection_works(select):
    part = select(study(4, SWEPT, GRID))
    stats = part.msbench
    assert stats.leaderboard()["mean"].mean() == pytest.approx(float(part["ari"].mean()))
    assert int(stats.summary()["ok"].sum()) == int(part["ari"].count())
    assert float(stats.winners()["mean"].max()) <= float(part["ari"].max())
    assert len(stats.frontier()) >= 1
    assert len(stats.scaling()) + len(stats.tuning()) <= 5
    assert stats.failures().empty
    assert stats.published().empty


def test_one_seed_gives_no_interval_and_no_test():
    board = study(1, SWEPT, GRID).msbench.leaderboard()
    assert board[["low", "high", "gap_low", "p_adjusted"]].isna().all(axis=None)


def test_a_metric_without_values_ranks_nobody():
    cube = cube_of(np.full((3, 2), np.nan), ["a", "b"])
    board = spoil(cube, cube["seed"] == 0).msbench.leaderboard()
    assert board[["place", "mean"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cube: cube.msbench.summary("arri"), "did you mean 'ari'"),
        (lambda cube: cube.msbench.summary(by="dim"), "did you mean 'dims'"),
        (lambda cube: cube.msbench.summary(level=95), "between 0 and 1"),
        (lambda cube: cube.msbench.summary(failed="zero"), "'worst', 'drop' or a number"),
        (lambda cube: cube.msbench.differences("c"), "unknown algorithm"),
        (lambda cube: cube.msbench.share_of_ceiling(), "no `ceiling`"),
        (lambda cube: cube[["ari"]].msbench.summary(), "no `status`"),
        (lambda cube: cube.sel(dims=slice(1, 2)).msbench.summary(), "no runs"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(study(2, ["a", "b"], GRID))


def replica(offset):
    table = published_tables().set_index(["table", *PUBLISHED_GRID])["published"].loc["icc"]
    cube = study(2, ["icc-published"])
    cube["ari"].values[:] = table.to_xarray().values[..., None] + offset
    return cube


def test_the_distance_from_the_published_table():
    cube = replica(-0.04)
    row = cube.msbench.published_distance().loc["icc-published"]
    assert (row["cells"], row["mean_absolute_difference"]) == (64, pytest.approx(0.04))
    cell = cube.sel(states=2, dims=100, ics=0.5).msbench.published()
    assert cell["published"].tolist() == [0.96]


@pytest.mark.parametrize(
    "change", [{"mixing": "ansatz"}, {"days": 1000}, {"sd": [1, 2]}, {"generator": "factor"}]
)
def test_other_markets_are_not_set_beside_the_published(change):
    cube = replica(0)
    cube.attrs["scenario"]["data"] |= change
    assert cube.msbench.published().empty


def test_the_shipped_tables_are_the_published_ones(shared):
    reference = pd.read_csv(shared / "reference" / "published-ari.csv")
    assert published_tables().values.tolist() == reference.values.tolist()


def test_the_ceiling_is_known_by_what_it_sees_even_when_relabelled():
    cube = cube_of(noisy([0.4, 0.8]), ["a", "oracle"])
    cube.attrs["identity"]["algorithms"]["oracle"]["sees_truth"] = True
    cube = cube.assign_coords(algorithm=["A", "B"])
    assert cube.msbench.share_of_ceiling()["share"].sel(algorithm="B") == 1
    assert cube.msbench.leaderboard()["place"].isna().to_dict() == {"A": False, "B": True}
