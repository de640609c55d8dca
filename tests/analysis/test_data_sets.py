"""Pooling data sets, tuning that reaches the leaderboard, and the table of a paper."""

import io
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest

import msbench.analysis  # noqa: F401  It registers the accessor.
from bench.made_up import cube_of, dated_cube, spoil
from msbench.cube.status import Status
from msbench.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
SETS = {"dataset": ["small", "tiny", "huge"]}
SWEPT = ["rival", "mine[k=1]", "mine[k=2]"]


def noisy(means, seeds=10):
    return np.array(means) * np.random.default_rng(1000).normal(1, 0.01, (seeds, *np.shape(means)))


def errors():
    """`a` has the least error on two data sets of three, and the most on the one of large scale."""
    means = [[1, 2, 0.5], [0.01, 0.02, 0.005], [1100, 1000, 500]]
    options = {"metric": "mse", "better": "lower", "bounds": {"lower_bound": 0}}
    return cube_of(noisy(means), ["a", "b", "ceiling"], SETS, **options)


def test_errors_of_different_scale_are_pooled_by_rank_or_by_share():
    statistics = errors().msbench
    by_rank, by_share = statistics.leaderboard(), statistics.leaderboard(pool="share")
    assert by_rank.attrs["pool"] == "rank"
    assert by_rank["mean"].dropna().to_dict() == pytest.approx({"a": 4 / 3, "b": 5 / 3})
    shares = {"a": (0.5 + 0.5 + 5 / 11) / 3, "b": 1 / 3, "ceiling": 1}
    assert by_share["mean"].to_dict() == pytest.approx(shares, abs=0.005)
    assert statistics.share_of_ceiling()["share"].values == pytest.approx(by_share["mean"])
    assert statistics.leaderboard(pool="mean").index[0] == "b"
    assert statistics.winners(by=())["winner"] == "a"
    assert statistics.leaderboard(by="dataset").loc["huge"].index[0] == "b"
    assert statistics.ranks(by="dataset")["mean_rank"].values.tolist() == [[1, 2], [1, 2], [2, 1]]


def test_a_failure_costs_what_suits_its_own_data_set():
    cube = errors()
    cube = spoil(cube, (cube["dataset"] == "tiny") & (cube["algorithm"] == "a"))
    assert cube.msbench.summary()["mean"].sel(dataset="tiny", algorithm="a") < 0.04


def test_a_failure_where_there_is_no_truth_scores_nothing():
    cube = cube_of(noisy([[0.8, 0.7], [np.nan] * 2]), ["a", "b"], {"dataset": ["made", "real"]})
    cube = spoil(cube, (cube["dataset"] == "real") & (cube["algorithm"] == "a"))
    assert cube.msbench.leaderboard()["mean"].tolist() == pytest.approx([0.8, 0.7], abs=0.01)


def test_bounds_are_declared_and_not_read_off_the_selection():
    values = np.tile([[[1.0], [7.0]]], (10, 1, 1))
    free = cube_of(values, ["a"], {"dims": [1, 2]}, metric="ratio")
    assert free.sel(dims=1).msbench.summary()["low"] == 1
    assert cube_of(values[:, 0], ["a"]).msbench.summary()["low"] == pytest.approx(0.74, abs=0.005)
    percent = cube_of(100 * values[:, 0], ["a"], bounds={"lower_bound": 0, "upper_bound": 100})
    assert percent.msbench.summary()["low"] == pytest.approx(74, abs=0.5)


def tunable():
    means = [[0.6, 0.7, 0.3], [0.6, 0.4, 0.7], [0.6, 0.7, 0.5]]
    return cube_of(noisy(means), SWEPT, SETS)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_tuned_sweep_takes_its_place_beside_its_rivals(lazy):
    cube = tunable().chunk(seed=3) if lazy else tunable()
    tuned = cube.msbench.tuned(by="dataset")
    assert tuned["seed"].values.tolist() == [5, 6, 7, 8, 9]
    assert tuned["chosen"].sel(algorithm="mine").values.tolist() == [SWEPT[i] for i in (1, 2, 1)]
    picked = cube["ari"].sel(dataset="tiny", algorithm=SWEPT[2], seed=tuned["seed"])
    np.testing.assert_array_equal(tuned["ari"].sel(dataset="tiny", algorithm="mine"), picked)
    board = tuned.msbench.leaderboard()
    assert board["mean"].to_dict() == pytest.approx({"mine": 0.7, "rival": 0.6}, abs=0.01)
    assert cube.msbench.tuned()["chosen"].values.tolist() == SWEPT[:2]


def test_tuning_among_equals_gains_nothing():
    values = np.random.default_rng(1001).normal(0.5, 0.05, (6, 500, 10))
    cube = cube_of(values, [f"m[k={k}]" for k in range(10)], {"cell": range(500)})
    assert float(cube.msbench.tuned(by="cell")["ari"].mean()) == pytest.approx(0.5, abs=0.004)


def test_real_data_without_days_takes_the_choice_of_the_simulations():
    cube = tunable().assign_coords(seeds_vary=("dataset", ["data", "nothing", "data"]))
    chosen = cube.msbench.tuned(by="dataset")["chosen"].sel(algorithm="mine")
    assert set(chosen.values) == {SWEPT[1]}


def test_on_one_history_the_earlier_days_choose_and_the_later_ones_score():
    daily = np.repeat([[0.0, 0.0], [3, 1], [1, 2]], 50, axis=1)
    cube = dated_cube(np.tile(daily, (4, 1, 1)), SWEPT)
    cube["whole_period"] = cube["log_likelihood"]
    tuned = cube.msbench.tuned()
    assert tuned["log_likelihood"].sel(algorithm="mine").values.tolist() == [1] * 4
    assert tuned["whole_period"].isnull().all()
    assert tuned.msbench.leaderboard()["mean"].to_dict() == {"mine": 1, "rival": 0}
    row = cube.msbench.tuning().loc["mine"]
    assert row[["chosen", "held_out", "hindsight"]].tolist() == [SWEPT[1], 1, 2]


def cells(markdown):
    rows = [line.split("|")[1:-1] for line in markdown.splitlines() if line.startswith("|")]
    header, _, *body = ([cell.strip() for cell in row] for row in rows)
    return pd.DataFrame(body, columns=header).set_index(header[0])


def test_the_table_has_each_mean_with_its_interval_and_the_best_in_bold():
    cube = errors()
    text = cube.msbench.table(rows="algorithm", columns="dataset", bold="best", overall=True)
    table, summary = cells(text), cube.msbench.summary().sel(dataset="small", algorithm="b")
    assert table.columns.tolist() == [*SETS["dataset"], "Mean rank"]
    assert table.at["b", "small"] == "{mean:.3f} [{low:.3f}, {high:.3f}]".format(**summary)
    assert table.map(lambda cell: cell.startswith("**")).idxmax().tolist() == list("aaba")
    assert text.count("**") == 8
    turned = cells(cube.msbench.table(rows="dataset", columns="algorithm", bold="best"))
    assert turned.T.values.tolist() == table.iloc[:, :3].values.tolist()
    numbers = pd.read_csv(io.StringIO(cube.msbench.table("csv", columns="dataset")), index_col=0)
    assert numbers.at["b", "small high"] == pytest.approx(float(summary["high"]))


def test_the_table_gives_paired_gains_and_marks_failures():
    cube = tunable()
    cube = spoil(cube, (cube["seed"] == 0) & (cube["algorithm"] == SWEPT[2]))
    text = cube.msbench.table(baseline="rival")
    gain = cube.msbench.differences("rival", by="dataset").sel(dataset="tiny", algorithm=SWEPT[1])
    expected = "{difference:.3f} [{low:.3f}, {high:.3f}]".format(**gain)
    assert cells(text)["tiny"].tolist()[:2] == ["0.000", expected]
    assert text.count("\N{DAGGER}") == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "datset"}, "did you mean 'dataset'"),
        ({"rows": "dataset", "columns": "dataset"}, "named twice"),
        ({"bold": "worst"}, "'best' or None"),
        ({"form": "docx", "bold": "best"}, "unknown table format"),
        ({"columns": "metric", "overall": True}, "needs `dataset`"),
    ],
)
def test_a_table_that_cannot_be_made_says_why(options, message):
    with pytest.raises(InputError, match=message):
        errors().msbench.table(**options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_latex_compiles_whatever_the_names(tmp_path):
    names = ["[a] 50% #1 {$x^2$} ~", r"*\input{x}_&", 'é ß ą "q" `--<|>', "λ Ω ж 漢 🙂 \x07"]
    letters = "".join(map(chr, range(0xA0, 0x180)))
    values = np.random.default_rng(1002).normal(0, 0.1, (5, 5, 4))
    cube = cube_of(values, names, {"dataset": [*names, letters]}).drop_vars(["method", "entry"])
    cube = spoil(cube, (cube["seed"] == 0) & (cube["algorithm"] == names[0]))
    tables = [
        cube.msbench.table("latex", bold="best", overall=True),
        cube.isel(dataset=[0, 1]).msbench.table("latex", rows="algorithm", bold="best"),
        cube.msbench.table("latex"),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n\n".join([preamble, *tables, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")


def test_one_command_prints_the_tuned_table(cli, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        tunable().to_zarr(tmp_path / "study.zarr")
    result = cli("table", tmp_path / "study.zarr", "--tuned", "--format", "latex")
    expected = tunable().msbench.tuned(by="dataset").msbench.table("latex", bold="best")
    assert (result.code, result.out) == (0, expected)
    assert expected.count(r"\textbf") == 3


def test_a_small_bounded_error_keeps_a_narrow_interval():
    options = {"metric": "brier", "better": "lower", "bounds": {"lower_bound": 0, "upper_bound": 2}}
    board = cube_of(noisy([0.010, 0.012]), ["a", "b"], **options).msbench.leaderboard()
    assert 0.001 < board.at["b", "gap_low"] < board.at["b", "gap_high"] < 0.003


def test_tuning_keeps_a_rival_with_few_seeds():
    cube = tunable()
    cube = spoil(cube, (cube["algorithm"] == "rival") & (cube["seed"] > 2), Status.SKIPPED)
    tuned = cube.msbench.tuned(by="dataset")
    assert tuned["seed"].values.tolist() == [0, 1, 2, 3, 4]
    board = tuned.msbench.leaderboard()
    assert board["mean"].to_dict() == pytest.approx({"mine": 0.7, "rival": 0.6}, abs=0.01)


def test_a_table_of_one_selected_data_set():
    one, listed = (tunable().sel(dataset=label) for label in ("tiny", ["tiny"]))
    assert one.msbench.table(columns="dataset") == listed.msbench.table(columns="dataset")


def test_a_methods_number_called_chosen_makes_way():
    tuned = tunable().assign(chosen=lambda cube: cube["ari"]).msbench.tuned()
    np.testing.assert_array_equal(tuned["chosen_"], tuned["ari"])
