import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from msbench.errors import InputError
from msbench.report.page import Page
from msbench.workflows._output import Output
from tests.browser import check_page
from tests.workflows.prices import market, prices_of, save

TABLE = pd.DataFrame({"value": [1]})
PAGE = {"report.html": Page("Title").write}


def write(folder, may_write, *names):
    Output("discover", folder, may_write, []).write(dict.fromkeys(names, TABLE) | PAGE)
    return sorted(path.name for path in folder.glob("*.csv"))


def test_a_second_run_replaces_the_first_and_nothing_else(tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    write(tmp_path, ["other.csv"], "other.csv")
    both = ["always.csv", "optional.csv"]
    assert write(tmp_path, both, *both) == ["always.csv", "mine.csv", "optional.csv"]
    assert write(tmp_path, both, "always.csv") == ["always.csv", "mine.csv"]

    (tmp_path / "optional.csv").write_text("mine")
    with pytest.raises(InputError, match="which msbench did not write"):
        write(tmp_path, both, "always.csv")
    assert (tmp_path / "optional.csv").read_text() == "mine"


def test_one_command_does_not_replace_the_results_of_another(tmp_path):
    write(tmp_path, ["summary.csv"], "summary.csv")
    with pytest.raises(InputError, match="holds the results of `msbench discover`"):
        Output("backtest", tmp_path, ["summary.csv"], [])

    for name in ("summary.csv", "report.html"):
        (tmp_path / name).unlink()
    Output("backtest", tmp_path, ["daily.csv"], []).write({"daily.csv": TABLE})
    assert (tmp_path / "daily.csv").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["discover"], "assets.csv"),
        (["backtest"], "daily.csv"),
        (["graph"], "report.html"),
        (["regress", "--target", "A0"], "forecasts.csv"),
        (["similar", "--target", "A0"], "predictions.csv"),
    ],
)
def test_no_command_overwrites_a_file_of_the_users(cli, tmp_path, command, name):
    (tmp_path / name).write_text("mine")
    result = cli(*command, save(prices_of(market()[0]), tmp_path / "p.csv"), "--out", tmp_path)
    assert result.code == 2
    assert f"{name}, which msbench did not write" in result.err
    assert (tmp_path / name).read_text() == "mine"


def write_run(folder, run, inputs=(), **others):
    tables = dict.fromkeys(["a.csv", f"{run}.csv"], pd.DataFrame({"run": [run]}))
    files = tables | others | {"report.html": Page(run).write}
    Output("discover", folder, files, inputs).write(files)


def runs_in(folder):
    shown = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return {path.name: "later" if "later" in path.read_text() else "earlier" for path in shown}


def test_a_failure_while_writing_leaves_the_earlier_run_whole(tmp_path):
    def full_disk(path):
        raise OSError("no space left")

    write_run(tmp_path, "earlier")
    with pytest.raises(OSError, match="no space"):
        write_run(tmp_path, "later", model=full_disk)
    assert runs_in(tmp_path) == dict.fromkeys(["a.csv", "earlier.csv", "report.html"], "earlier")


def test_at_no_moment_does_a_folder_mix_two_runs(tmp_path, monkeypatch):
    write_run(tmp_path, "earlier")
    moments = []
    for step in (Path.replace, Path.unlink, Path.write_text):

        def watched(*arguments, step=step, **keywords):
            step(*arguments, **keywords)
            moments.append(runs_in(tmp_path))

        monkeypatch.setattr(Path, step.__name__, watched)
    write_run(tmp_path, "later")
    assert {len(files) for files in moments} == {0, 1, 2, 3}
    assert all(len(set(files.values())) <= 1 for files in moments)
    assert all(len(files) == 3 for files in moments if "report.html" in files)


def test_what_a_killed_run_left_is_cleared_and_an_input_is_kept(tmp_path):
    write_run(tmp_path, "earlier")
    (tmp_path / ".msbench-partial").mkdir()
    (tmp_path / ".msbench-partial/a.csv").write_text("half")
    write_run(tmp_path, "later", inputs=[tmp_path / "earlier.csv"])
    assert sorted(runs_in(tmp_path)) == ["a.csv", "earlier.csv", "later.csv", "report.html"]
    assert not (tmp_path / ".msbench-partial").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_under_a_limit_on_addresses_pages_are_written_and_figures_refused(tmp_path):
    def limited(*arguments):
        shell = ["sh", "-c", 'ulimit -v 8000000 && exec "$@"', "sh"]
        command = [*shell, sys.executable, "-m", "msbench", *map(os.fspath, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    prices = save(prices_of(market()[0]), tmp_path / "p.csv")
    done = limited("graph", prices, "--method", "mst", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    check_page(tmp_path / "out/report.html")
    cube = Path(__file__).parents[1] / "engine/format-1.zarr"
    refused = limited("report", cube, "--out", tmp_path / "cube.html", "--figures", tmp_path)
    assert (refused.returncode, "under `ulimit -v`" in refused.stderr) == (2, True), refused.stderr
    assert not (tmp_path / "cube.html").exists()
