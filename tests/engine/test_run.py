import shutil
import subprocess
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import msbench
from msbench._clock import charged
from msbench.cube.growth import sole_writer
from msbench.cube.status import Status
from msbench.engine.isolation import stopwatch
from msbench.engine.task import Metric
from msbench.engine.writer import Writer
from msbench.notes import collecting
from msbench.tasks import TASKS
from tests.engine import toy
from tests.engine.support import ENVIRONMENT, n_ok, scenario, values, write_scenario
from tests.test_locks import refuse_flock


@pytest.fixture(scope="module")
def finished(tmp_path_factory, client):
    path = tmp_path_factory.mktemp("cubes") / "study.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(TASKS, "toy", toy.ADDRESS)
        msbench.run(scenario(store_labels=True), path, client)
    return path


@pytest.fixture
def cube(finished):
    """A finished cube of the default scenario, at study.zarr."""
    return xr.open_zarr(shutil.copytree(finished, "study.zarr")).load()


def test_plain_xarray_reads_the_cube_without_warnings(finished):
    with warnings.catch_warnings(action="error"):
        cube = xr.open_zarr(finished).load()
        labels = xr.open_zarr(finished, group="labels")["labels"].load()
    assert cube["error"].dims == ("seed", "size", "spread", "algorithm")
    assert cube["status"].dtype == np.int8
    assert (cube["status"] == Status.OK).all()
    assert (cube["error"].sel(algorithm="oracle") < 1e-12).all()
    assert (cube["error"].sel(algorithm="mean") > 0).all()
    assert cube["processor"].attrs["models"][int(cube["processor"].max())]
    path = labels.sel(seed=1, size=4, spread=2, algorithm="mean").values
    result = msbench.replay(scenario(), "mean", 1, size=4, spread=2)["result"]
    assert path.tolist() == [*np.argsort(result), -1, -1, -1, -1]


def test_everyday_xarray_works_on_an_opened_cube(finished):
    cube = msbench.open(finished)
    assert (cube["error"].load().idxmin("algorithm") == "oracle").all()
    assert cube.where(cube["entry"] == "mean", drop=True).sizes["algorithm"] == 1


def test_values_do_not_depend_on_workers_order_or_spelling(cube):
    grid = {"spread": [2.0, 0.5], "size": [8.0, 4]}
    other = scenario(grid=grid, algorithms={"oracle": {}, "mean": {}})
    xr.testing.assert_identical(values(msbench.run(other, "b.zarr", workers=2)), values(cube))
    assert len(np.unique(cube["first"].sel(algorithm="mean"))) == 12


def test_a_cell_is_the_same_whether_fixed_or_on_the_grid(cube):
    alone = scenario(data={"generator": "numbers", "size": 8, "spread": 2}, grid={})
    stored = cube["first"].sel(seed=2, size=8, spread=2, algorithm="mean")
    assert msbench.replay(alone, "mean", 2)["first"] == stored


def test_reordering_reruns_nothing_and_moves_nothing(cube):
    other = scenario(
        grid={"spread": [2, 0.5], "size": [8, 4]}, algorithms={"oracle": {}, "mean": {}}
    )
    assert msbench.plan(other).n_todo == 0
    xr.testing.assert_equal(msbench.run(other), cube)


def test_growth_computes_only_new_runs_and_sorts_axes(cube, client):
    algorithms = {"b": {"method": "mean", "sweep": {"jitter": [1]}}, "mean": {}, "oracle": {}}
    grid = {"spread": [2, 0.5], "size": [8, 6, 4]}
    larger = scenario(seeds=4, grid=grid, algorithms=algorithms, store_labels=True)
    assert msbench.plan(larger).n_todo == 4 * 6 * 3 - 24
    Path("study.zarr/notes.txt").write_text("mine")
    grown = msbench.run(larger, client=client)
    assert grown["size"].values.tolist() == [4, 6, 8]
    old = {name: cube[name].values for name in cube.sizes}
    np.testing.assert_array_equal(grown["seconds"].sel(old), cube["seconds"])
    np.testing.assert_array_equal(grown["jitter"], [np.nan, np.nan, 1])
    xr.testing.assert_identical(values(grown), values(msbench.run(larger, "b.zarr", client)))
    ours, fresh = (xr.open_zarr(p, group="labels")["labels"] for p in ("study.zarr", "b.zarr"))
    xr.testing.assert_equal(ours, fresh.sel(algorithm=ours["algorithm"]).transpose(*ours.dims))
    assert Path("study.zarr/notes.txt").read_text() == "mine"


def test_fewer_delete_nothing_and_gaps_are_skipped_until_asked(cube, client):
    smaller = scenario(seeds=1, grid={"size": [5], "spread": [2]}, algorithms={"mean": {}})
    both = msbench.run(smaller, client=client)
    assert int((both["status"] == Status.OK).sum()) == 25
    assert set(np.unique(both["status"])) == {Status.OK, Status.SKIPPED}
    assert both["error"].where(both["status"] != Status.OK).isnull().all()
    assert msbench.plan(scenario(grid={"size": [4, 5], "spread": [2]})).n_todo == 5


def test_not_applicable_is_no_failure_and_is_not_repeated(cli):
    write_scenario(algorithms={"only-large": {}})
    assert cli("run", "study.toml", "--workers", 1).code == 0
    assert (msbench.open("study.zarr")["status"].sel(size=4) == Status.SKIPPED).all()
    assert msbench.plan("study.toml", retry=True).n_todo == 0


def test_changed_parameters_are_refused_until_rerun(cube, cli):
    write_scenario(seeds=2, algorithms={"mean": {"params": {"jitter": 3}}, "oracle": {}})
    refused = cli("run", "study.toml")
    assert refused.code == 2
    assert "jitter was unset and is now 3.0" in refused.err
    assert "--rerun mean" in refused.err
    xr.testing.assert_identical(xr.open_zarr("study.zarr").load(), cube)
    assert cli("run", "study.toml", "--rerun", "mean", "--workers", 1).code == 0
    after = msbench.open("study.zarr").load()
    xr.testing.assert_equal(after.sel(algorithm="oracle"), cube.sel(algorithm="oracle"))
    assert (after["first"] != cube["first"]).sel(algorithm="mean").all()
    # The old setting's third seed must not linger beside the new results.
    assert after["first"].sel(algorithm="mean", seed=2).isnull().all()


def test_changed_versions_are_refused(cube, monkeypatch):
    monkeypatch.setitem(
        toy.TASK.algorithms, "mean", replace(toy.TASK.algorithms["mean"], version=2)
    )
    with pytest.raises(msbench.InputError, match=r"(?s)code of mean changed.*rerun = \['mean'\]"):
        msbench.plan(scenario())
    monkeypatch.setitem(toy.TASK.metrics, "error", Metric("Error", "lower", version=2))
    with pytest.raises(msbench.InputError, match=r"(?s)metric error.*rerun = \['all'\]"):
        msbench.plan(scenario())


def test_a_metric_added_later_is_nan_for_older_runs(cube, monkeypatch):
    monkeypatch.setitem(toy.TASK.metrics, "extra", Metric("Extra", "higher"))
    after = msbench.run(scenario())
    assert after["extra"].isnull().all()
    xr.testing.assert_equal(after["error"], cube["error"])


@pytest.mark.parametrize("on_grid", [False, True])
def test_data_files_are_known_by_content(client, on_grid):
    Path("centre.txt").write_text("7")
    data = {"generator": "numbers"} | ({} if on_grid else {"path": "centre.txt"})
    study = scenario(data=data, grid={"path": ["centre.txt"]} if on_grid else {})
    assert (msbench.run(study, client=client)["first"].sel(algorithm="oracle") == 7).all()
    Path("centre.txt").write_text("8")
    with pytest.raises(msbench.InputError, match=r"rerun = \['all'\]"):
        msbench.run(study, client=client)
    assert (
        msbench.run(study, client=client, rerun="all")["first"].sel(algorithm="oracle") == 8
    ).all()


def test_a_new_axis_needs_a_new_cube(cube):
    with pytest.raises(msbench.InputError, match="need a new cube"):
        msbench.run(scenario(grid={"size": [4]}), rerun="all")


@pytest.mark.parametrize("out", ["file.txt", "folder", "other.zarr"])
def test_what_is_not_a_cube_is_never_overwritten(cli, out):
    Path("file.txt").write_text("mine")
    Path("folder").mkdir()
    Path("folder/file.txt").write_text("mine")
    xr.Dataset({"x": ("t", [1.0])}).to_zarr("other.zarr", consolidated=False)
    write_scenario()
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    outcome = cli("run", "study.toml", "--out", out, "--rerun", "all")
    assert (outcome.code, "not an msbench cube" in outcome.err) == (2, True)
    assert {path: path.read_bytes() for path in before} == before


def test_a_second_writer_is_refused(cli):
    with sole_writer(Path("study.zarr")):
        outcome = cli("run", write_scenario())
    assert (outcome.code, "another msbench is writing" in outcome.err) == (2, True)


def test_a_cube_cut_in_mid_swap_is_restored(cube, cli):
    shutil.copytree("study.zarr", ".study.zarr.new")
    Path("study.zarr").rename(".study.zarr.old")
    assert "24 of 24 runs done" in cli("status", "study.zarr").out
    assert not list(Path().glob(".study.zarr.[no]*"))


def test_newer_format_is_refused(cube, cli):
    root = Path("study.zarr/zarr.json")
    root.write_text(root.read_text().replace('"msbench_format": 3', '"msbench_format": 99'))
    for arguments in (["status", "study.zarr"], ["run", write_scenario()]):
        assert "upgrade msbench" in cli(*arguments).err


def test_a_script_needs_no_main_guard_and_leaves_nothing_running():
    Path("script.py").write_text(
        "import msbench, msbench.tasks, psutil\n"
        f"msbench.tasks.TASKS['toy'] = {toy.ADDRESS!r}\n"
        f"cube = msbench.run({scenario()!r}, workers=1)\n"
        "print(int(cube['error'].count()), psutil.Process().children())\n"
    )
    done = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True)
    assert (done.stdout, done.stderr) == (b"24 []\n", b"")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_what_users_store_in_a_cube_survives_growth(cube):
    cube["error"].mean("seed").to_dataset().to_zarr("study.zarr/summary.zarr")
    (cube["error"] * 2).rename("double").to_dataset().to_zarr("extra.zarr")
    shutil.move("extra.zarr/double", "study.zarr")
    assert msbench.run(scenario(seeds=4), workers=1).sizes["seed"] == 4
    assert xr.open_zarr("study.zarr/summary.zarr")["error"].size == 8
    assert list(Path("study.zarr/before-growth").glob("*/double/zarr.json"))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("axis", ["seed", "size"])
def test_a_saved_selection_that_lacks_an_axis_is_not_resumed(cube, axis):
    cube.isel({axis: 1}).drop_encoding().to_zarr("part.zarr")
    with pytest.raises(msbench.InputError, match="only a part"):
        msbench.plan(scenario(), "part.zarr")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize(
    ("select", "said"),
    [
        (lambda cube: cube.transpose("algorithm", ...), "oracle: 12 failed"),
        (lambda cube: cube.sel(algorithm="oracle"), "oracle: 12 failed"),
        (lambda cube: cube.sel(seed=1), "--algorithm oracle --seed 1 size=4"),
        (lambda cube: cube.sel(seed=1, size=4, spread=2, algorithm="oracle"), "oracle: 1 failed"),
        (lambda cube: cube[["error"]], "has no `status`"),
        (lambda cube: cube.isel(algorithm=[]), "holds no runs"),
        (lambda cube: cube.isel(algorithm=[0, 0]), "twice"),
    ],
)
def test_status_of_a_saved_selection(cube, cli, select, said):
    cube["status"].loc[{"algorithm": "oracle"}] = Status.FAILED
    select(cube).drop_encoding().to_zarr("part.zarr")
    answer = cli("status", "part.zarr")
    assert said in answer.out + answer.err


def test_the_current_folder_is_no_place_for_a_cube():
    with pytest.raises(msbench.InputError, match="current folder"):
        msbench.plan(scenario(), ".")


def test_a_rerun_discards_nothing_until_it_has_a_result(cube):
    with sole_writer(Path("study.zarr")):
        Writer(msbench.plan(scenario(), rerun="all")).flush()
    xr.testing.assert_identical(xr.open_zarr("study.zarr").load(), cube)


def test_a_failed_metric_is_reported_and_retried(cli):
    ready = str(Path("ready").absolute())
    Path("mine.py").write_text(
        f"def size(truth, result):\n    return float(open({ready!r}).read())\n"
    )
    write_scenario(seeds=1, metrics={"own": {"method": "mine.py:size"}})
    first = cli("run", "study.toml", "--workers", 1)
    assert (first.code, "4 unscored: metric own: FileNotFoundError" in first.out) == (1, True)
    assert msbench.open("study.zarr")["error"].count() == 8
    Path("ready").write_text("7")
    assert cli("run", "study.toml", "--workers", 1, "--retry").code == 0
    assert (msbench.open("study.zarr")["own"] == 7).all()


def test_an_added_algorithm_computes_only_its_own_runs_and_stays(cube, cli):
    Path("studies").mkdir()
    study = write_scenario("studies/study.toml")
    Path("mine.py").write_text("def Mine(seen, rng):\n    return seen + seen[4]\n")
    assert msbench.plan(study, add="mine.py:Mine").n_todo == 12
    assert cli("run", study, "--add", "mine.py:Mine", "--workers", 1).code == 1
    added = msbench.open("study.zarr").load()
    np.testing.assert_array_equal(added["seconds"][..., :2], cube["seconds"])
    assert added["error"].sel(algorithm="Mine").count() == 6
    assert cli("run", study).code == 0
    xr.testing.assert_equal(msbench.open("study.zarr").load(), added)
    replay = cli("status", "study.zarr").out.splitlines()[-1].split()
    assert "IndexError" in cli(*replay[1:]).err
    assert cli("report", "study.zarr").code == 0
    assert "Mine" in Path("study.html").read_text()
    with pytest.raises(msbench.InputError, match="already has an algorithm labelled mean"):
        msbench.plan(study, add=[toy.mean])


def test_only_a_shipped_scenario_goes_without_a_rival_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(
        toy.TASK.algorithms, "mean", replace(toy.TASK.algorithms["mean"], requires=("absent",))
    )
    study = Path(write_scenario())
    monkeypatch.setattr("msbench.workflows.run.shipped", lambda: {"suite": study})
    with collecting() as notes:
        assert msbench.plan("suite").n_runs == 12
    assert [note.code for note in notes] == ["left-out"]
    with pytest.raises(msbench.InputError, match="mean needs absent"):
        msbench.plan(study)


def test_a_run_that_marks_the_methods_calls_is_charged_only_for_them(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)

    def work(mark):
        for _ in range(2):
            clock.now += 100
            with mark():
                clock.now += 1
                with mark():
                    clock.now += 2

    watch = stopwatch.Stopwatch(lambda _: None)
    with watch.installed():
        assert watch.time(lambda: work(charged), None)[1] == 6
        assert watch.time(lambda: work(nullcontext), None)[1] == 206


def test_a_study_runs_where_flock_is_refused(cli, monkeypatch):
    refuse_flock(monkeypatch)
    assert cli("run", write_scenario(), "--workers", 1).code == 0
    assert n_ok("study.zarr") == 24
