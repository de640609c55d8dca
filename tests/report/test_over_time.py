"""The report of cubes with several data sets, daily scores and paths of states."""

import re

import numpy as np
import pandas as pd
import pytest

from bench.made_up import cube_of, dated_cube, spoil
from msbench.analysis import days
from msbench.cube.status import Status
from msbench.report.conclusion import cautions, conclusion, of_added
from msbench.report.figures import figures
from msbench.report.style import specification
from msbench.report.view import CubeView
from msbench.workflows.report import report
from msbench.workflows.status import describe_scores
from tests.browser import LAPTOP, PHONE, check_page

pytestmark = pytest.mark.filterwarnings("error")
VOLATILITY = np.repeat([0.01, 0.04, 0.01], [1000, 400, 600])


def forecasts(datasets=("early", "<b>late</b>")):
    """`exact` knows each day's volatility, and `ewma` always forecasts the calm one."""
    shape = (1, len(datasets), 2, len(VOLATILITY))
    noise = np.random.default_rng(1000).normal(size=(1, len(datasets), 1, len(VOLATILITY)))
    returns = np.broadcast_to(noise * VOLATILITY, shape).copy()
    returns[:, -1, :, :300] = np.nan
    deviations = np.where(np.isnan(returns), np.nan, [VOLATILITY, np.full_like(VOLATILITY, 0.01)])
    daily = -np.log(deviations) - (returns / deviations) ** 2 / 2
    cube = dated_cube(daily, ["exact", "ewma"], {"dataset": list(datasets)})
    dims = cube["daily_log_likelihood"].dims
    return cube.assign({days.RETURN: (dims, returns), days.DEVIATION: (dims, deviations)})


def test_the_gain_adds_up_where_it_was_made():
    cube = forecasts()
    gain = days.cumulative_gain(cube, "log_likelihood", "ewma").sel(algorithm="exact")
    lead = cube["log_likelihood"][0, :, 0].values - cube["log_likelihood"][0, :, 1].values
    assert gain.isel(date=-1).values == pytest.approx(lead * [2000, 1700])
    assert gain.isel(date=999).values.tolist() == [0, 0]
    periods = CubeView(cube).periods.xs("exact", level="algorithm")["difference"]
    assert periods["Stressed"] == pytest.approx(7.5 - np.log(4), rel=0.15)
    assert periods["Calm"] < periods["Stressed"] / 10


def test_a_day_is_not_called_stressed_for_its_own_return():
    cube = forecasts(["only"])
    cube[days.RETURN][..., 700] = 0.5
    stressed = days.calm_and_stressed(cube, "log_likelihood")["Stressed"]["daily_log_likelihood"]
    assert stressed[0, 0, 0, 700:702].notnull().values.tolist() == [False, True]


def test_a_day_is_not_called_stressed_for_a_sum_that_has_not_ended():
    cube = forecasts(["only"]).assign_coords(horizon=10)
    cube[days.RETURN][..., 700] = 0.5
    stressed = days.calm_and_stressed(cube, "log_likelihood")["Stressed"]["daily_log_likelihood"]
    assert stressed[0, 0, 0, 709:711].notnull().values.tolist() == [False, True]


def test_calibration_shows_an_understated_risk():
    table = days.calibration(forecasts())
    ratio = table["realised"] / table["forecast"]
    assert ratio["exact"].tolist() == pytest.approx([1] * 5, abs=0.1)
    assert ratio["ewma"].max() > 2
    assert table["days"].sum() == 2 * 3700


def with_a_failure():
    cube = forecasts()
    return spoil(cube, (cube["dataset"] == "early") & (cube["algorithm"] == "ewma"))


def errors_of_many_scales():
    values = np.random.default_rng(1001).lognormal([0, 0.3, 1], 0.1, (6, 3, 2, 3))
    values *= np.array([1, 1e3, np.nan])[:, None, None]
    grid = {"dataset": ["a", "b", "no truth"], "dims": [5, 10]}
    return cube_of(values, ["x", "y[k=1]", "y[k=2]"], grid, metric="mse", better="lower")


def real_beside_simulated():
    varies = ("dataset", ["data", "sample", "nothing"])
    return errors_of_many_scales().assign_coords(seeds_vary=varies)


SHAPES = {
    "days": (forecasts, "Calm against stressed periods"),
    "scales": (errors_of_many_scales, "x leads, with a mean rank of 1.000"),
    "one file": (lambda: errors_of_many_scales().assign_coords(seeds_vary="sample"), "no test"),
    "real beside simulated": (real_beside_simulated, "Every seed has the same data in b,"),
    "one data set": (lambda: forecasts(["only"]), "exact leads, with a gain over ewma"),
    "one algorithm": (lambda: forecasts().sel(algorithm="exact"), "Calibration"),
    "a failure": (with_a_failure, "1 of 4 runs failed"),
}


@pytest.mark.parametrize(
    ("shape", "width"),
    [
        ("days", None),
        *(pytest.param(s, w, marks=pytest.mark.long) for s in SHAPES for w in (PHONE, LAPTOP)),
    ],
)
def test_the_report_adapts(tmp_path, shape, width):
    make, expected = SHAPES[shape]
    path = tmp_path / "report.html"
    report(make(), path, tables=tmp_path)
    text = check_page(path, width=width) if width else path.read_text().split("<footer>")[0]
    assert expected in text
    assert not any(fault in text for fault in (">nan", " nan", "<NA>", "&lt;NA"))
    assert len(pd.read_csv(tmp_path / "leaderboard.csv"))


def test_found_states_take_the_colours_of_the_true_ones():
    truth = np.repeat([0, 1, 0], [30, 20, 50])
    swapped = np.where(np.arange(100) < 10, -1, 1 - truth)  # with a warm-up
    split = np.where(np.arange(100) >= 90, 7, truth)
    cube = cube_of([[1.0, 0.8]], ["swapped", "split"]).assign(
        labels=(("seed", "algorithm", "step"), [[swapped, split]]),
        truth=(("seed", "step"), [truth]),
    )
    (rows,) = specification(figures(cube)["states"])["datasets"].values()
    spells = pd.DataFrame(rows).groupby("algorithm")[["state", "start"]].agg(list)
    assert spells.to_dict("index") == {
        "True states": {"state": ["0", "1", "0"], "start": [0, 30, 50]},
        "swapped": {"state": ["0", "1", "0"], "start": [10, 30, 50]},
        "split": {"state": ["0", "1", "0", "no true state"], "start": [0, 30, 50, 90]},
    }


def at_horizons():
    """`Mine` was added. It is best on `a` at one day, and on `b` it is best but for one day."""
    skill = np.tile([0.0, -1.0, -0.5], (2, 2, 1))
    skill[0, 0, 2] = skill[1, :, 2] = 0.6
    daily = np.random.default_rng(1002).normal(skill[..., None], 0.5, (1, 2, 2, 3, 1000))
    daily[0, 1, :, 2, 500] -= 800
    cube = dated_cube(daily, ["ours", "ewma", "Mine"], {"dataset": ["a", "b"], "horizon": [1, 21]})
    cube.attrs["identity"]["algorithms"]["Mine"]["added"] = "mine.py:Mine"
    return cube


def test_an_added_method_is_placed_by_horizon_and_data_set(tmp_path):
    cube = at_horizons()
    (standing,) = of_added(CubeView(cube))
    assert re.findall(r"no\. (\d) (?:of|at horizon|on) (\w+)", standing) == [
        *[("2", "3"), ("1", "1"), ("2", "21")],
        *[("1", "a"), ("2", "b")],
    ]
    cube.attrs |= {"versions": {"numpy": "2.1"}, "earlier_versions": [{"numpy": "1.26"}]}
    assert standing in report(cube, tmp_path / "report.html")
    assert ">numpy 1.26<" in (tmp_path / "report.html").read_text("utf-8")
    assert standing in describe_scores(cube.assign_attrs(headline="log_likelihood"))
    sets = cube.msbench.confidence_set(by=["dataset", "horizon"])["in_set"]
    assert sets["a"].index[sets["a"]].tolist() == [(1, "Mine"), (21, "ours")]
    rows = [line.split("|") for line in cube.msbench.table(bold="best").splitlines()[2:8]]
    marked = [(int(row[1]), row[2].strip()) for row in rows if "\N{SECTION SIGN}" in row[3]]
    assert marked == [(1, "Mine"), (21, "ours")]


def test_the_conclusion_counts_first_places_before_it_pools_horizons():
    first, day, month, pooled, *_ = conclusion(CubeView(at_horizons()))
    assert first.startswith("ours comes first in 3 of 4 contests")
    assert day.startswith("At horizon 1,")
    assert month.startswith("At horizon 21, ours comes first on 2 of 2 data sets")
    assert pooled.startswith("With everything pooled")


def test_first_places_that_are_shared_are_told_as_a_tie():
    first, day, *_ = conclusion(CubeView(at_horizons().sel(dataset="a")))
    assert first.startswith("Mine and ours each come first in 1 of 2 contests")
    assert day == "At horizon 1, Mine comes first."


@pytest.mark.parametrize(
    "unfinished",
    [
        lambda cube: cube["horizon"] == 1,
        lambda cube: cube["horizon"] == 21,
        lambda cube: (cube["dataset"] == "b") & (cube["algorithm"] != "Mine"),
    ],
)
def test_a_study_of_horizons_is_reported_while_it_runs(tmp_path, unfinished):
    cube = at_horizons()
    said = report(spoil(cube, unfinished(cube), Status.PENDING), tmp_path / "report.html")
    assert any("runs are still pending" in sentence for sentence in said)


def test_a_selection_is_named(tmp_path):
    report(at_horizons().sel(dataset="b", horizon=21), tmp_path / "report.html")
    assert "dataset=b, horizon=21" in (tmp_path / "report.html").read_text("utf-8")


def test_a_method_that_never_finished_is_outside_the_confidence_set():
    daily = np.random.default_rng(1006).normal(0, 1, (1, 2, 3, 300))
    daily -= daily.mean(axis=-1, keepdims=True) + np.array([[[0], [0.01], [0]], [[0.01], [0], [0]]])
    cube = dated_cube(daily, ["ours", "ewma", "dead"], {"dataset": ["a", "b"]})
    board = CubeView(spoil(cube, cube["algorithm"] == "dead")).board
    assert board["in_set"].to_dict() == {"ours": True, "ewma": True, "dead": False}


def test_a_method_far_behind_does_not_set_the_scale():
    skill = [[[0.02], [0.01], [0.0], [-0.01], [-2.0]]]
    daily = np.random.default_rng(1005).normal(skill, 0.02, (1, 5, 1000))
    charts = figures(dated_cube(daily, ["a", "b", "ewma", "c", "poor"]))
    board, lines = (
        pd.DataFrame(*specification(charts[name])["datasets"].values()).set_index("algorithm")
        for name in ("leaderboard", "gain")
    )
    assert board.at["poor", "mean"] == pytest.approx(-2, abs=0.01)
    assert -0.05 < board.at["poor", "at"] == board["start"].min()
    assert board["at"].drop("poor").equals(board["mean"].drop("poor"))
    assert lines["gain"].min() > -50
    assert lines["gain"].drop("poor").notna().all()


def test_the_report_says_when_a_few_days_decide():
    (caution,) = cautions(CubeView(at_horizons()))
    assert "Mine passes ours on b" in caution
    assert not cautions(CubeView(at_horizons().sel(dataset="a")))


def test_the_leaders_gain_and_the_baselines_gap_have_one_verdict():
    rng, verdicts = np.random.default_rng(1003), set()
    for lead in np.linspace(0.1, 0.4, 6):
        daily = rng.normal([[lead], [0], *[[-0.05]] * 6], 1, (8, 400))
        view = CubeView(dated_cube(daily[None], ["ours", "ewma", *"abcdef"]))
        verdicts.add(is_clear := view.board.at["ewma", "p_adjusted"] < 0.05)
        assert (view.gains.at[view.board.index[0], "low"] > 0) == is_clear
    assert verdicts == {True, False}


def test_figures_of_all_days_are_marked_beside_those_of_a_slice():
    cube = forecasts().assign(bias=lambda cube: cube["log_likelihood"])
    crisis = cube.sel(date=slice("2009", "2009"))
    assert (CubeView(cube).of_all_days, CubeView(crisis).of_all_days) == ([], ["bias"])
    assert any("bias" in caution for caution in cautions(CubeView(crisis)))
    header = crisis.msbench.table(metric=["log_likelihood", "bias"]).splitlines()[0]
    assert header.count("bias, all days") == header.count("all days") == 2


def test_a_share_of_the_ceiling_covers_the_data_of_the_mean_beside_it():
    values = np.random.default_rng(1004).normal([[0.8, 0.9], [0.1, 0.9]], 0.01, (6, 2, 2))
    cube = cube_of(values, ["a", "ceiling"], {"dataset": ["easy", "hard"]})
    assert CubeView(cube).shares["a"] == pytest.approx(0.5, abs=0.01)
    lacks = (cube["dataset"] == "hard") & (cube["algorithm"] == "ceiling")
    assert CubeView(spoil(cube, lacks, Status.SKIPPED)).shares is None


def test_a_quicker_choice_is_given_in_the_leaders_terms():
    daily = np.random.default_rng(0).normal([[[3.0], [2.0]]], 0.1, (1, 2, 300))
    for labels, terms in [(["ours", "ewma"], "a gain of 0 in"), (["ewma", "ours"], "1.999 in")]:
        cube = dated_cube(daily, labels)
        cube["seconds"][:] = [1.0, 0.1]
        assert f"{labels[1]}, which reaches {terms}" in conclusion(CubeView(cube))[-1]
