import os
import shlex
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import msbench
from msbench.cube.status import Status
from msbench.engine.isolation.family import Family
from tests.engine.support import scenario, values, write_scenario

PLUGINS = """
import ctypes, multiprocessing, os, re, signal, sys, time
from pathlib import Path
import numpy as np

def fine(x, rng, shift=0): return x + shift
def raises(x, rng): raise ValueError(f"no luck with {x[0]:.3f}\\n\\x1b[2J")
def hangs(x, rng): re.match("(a+)+$", "a" * 99 + "b")  # compiled code that holds the GIL
def segfaults(x, rng): ctypes.string_at(0)
def exits(x, rng): sys.exit(3)
def quits(x, rng): os._exit(0)
def misshapen(x, rng): return x[:1]
def hoards(x, rng): return [np.ones(10**7) for _ in range(30)] and time.sleep(5)
def scribbles(x, rng): x[:] = 0; np.seterr(all='raise'); return x
def divides(x, rng): return x + 1 / (1 / np.zeros(1))
def uses_globals(x, rng): return x + np.random.normal()
def kills_its_worker(x, rng): os.kill(os.getppid(), signal.SIGKILL); time.sleep(60)

def dies_once(x, rng, marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return x

def needs(x, rng, marker): return x + float(Path(marker).read_text())

def compiles_slowly(x, rng):
    import numba, slow_import
    from numba.extending import overload
    def shift(): pass
    overload(shift)(lambda: time.sleep(1.5) or (lambda: 1.0))
    return x + numba.njit(lambda: shift())()

def parallel(x, rng):
    from joblib import Parallel, delayed
    return sum(Parallel(n_jobs=2)(delayed(fine)(x, None) for _ in range(2)))

def terminates(x, rng):
    for _ in range(20):
        helper = multiprocessing.Process(target=time.sleep, args=(60,))
        helper.start(); helper.terminate(); helper.join()
    return x

def pooled(x, rng):
    for _ in range(5):
        with multiprocessing.Pool(2) as pool: total = sum(pool.map(abs, x))
    return x * 0 + total

def forks(x, rng, ending):
    if not (pid := os.fork()):
        if ending == "exit": sys.exit(7)
        if ending == "raise": raise ValueError
        return x
    return x * 0 + os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

def hoards_in_helpers(x, rng):
    import subprocess
    hoard = [sys.executable, "-c", "import time; x = b'1' * 450_000_000; time.sleep(30)"]
    for helper in [subprocess.Popen(hoard, start_new_session=own) for own in (False, True)]:
        helper.wait()
    return x

def shares_with_forks(x, rng):
    shared = np.ones(30_000_000)
    with multiprocessing.Pool(4) as pool: pool.map(time.sleep, [1] * 4)
    return x

def flagged(rng, flag: bool, sd=1.0):
    if not flag: raise ValueError("off")
    return 2.0 + rng.integers(10**6) * np.array([-1, 0, 1])

def from_file(rng, path: Path = Path("r.txt"), weights=None):
    return np.full(3, float(path.read_text()))

class Estimator:
    def __init__(self, shift, random_state=None): self.total = shift + random_state % 7 / 10
    def fit(self, x): return x * 0 + self.total

def generate(rng, size: int, fault="none"):
    if fault == "raise": raise KeyError("no data")
    if fault == "segfault": ctypes.string_at(0)
    return rng.normal(size=size)
"""


@pytest.fixture(autouse=True)
def _plugins(_toy_task_in_an_empty_folder):
    Path("mine.py").write_text(PLUGINS)


def plugins(*names, **params):
    return {name: {"method": f"mine.py:{name}", "params": params} for name in names}


def reason(cube, **where):
    return cube["reason"].attrs["messages"][int(cube["reason"].sel(where).max())]


def test_each_kind_of_fault_gets_its_status_and_spares_the_rest(client):
    faults = {
        "raises": (Status.FAILED, "ValueError: no luck"),
        "hangs": (Status.TIMEOUT, "timeout of 1 s"),
        "segfaults": (Status.CRASHED, "signal 11"),
        "exits": (Status.CRASHED, "status 3"),
        "quits": (Status.CRASHED, "status 0"),
        "misshapen": (Status.FAILED, "wrong shape"),
    }
    small = {"seeds": 1, "grid": {}}
    algorithms = plugins(*faults, "scribbles", "divides") | {"mean": {}}
    cube = msbench.run(scenario(timeout=1, algorithms=algorithms, **small), client=client)
    for name, (status, message) in faults.items():
        assert cube["status"].sel(algorithm=name) == status, name
        assert message in reason(cube, algorithm=name)
        assert cube[["error", "seconds"]].sel(algorithm=name).to_dataarray().isnull().all()
    assert reason(cube, algorithm="raises").isprintable()
    assert (cube["status"].sel(algorithm=["scribbles", "divides", "mean"]) == Status.OK).all()
    assert cube["first"].sel(algorithm="mean") == msbench.replay(scenario(**small), "mean")["first"]


def test_a_run_that_exhausts_memory_is_pinned_down(client):
    study = scenario(seeds=1, grid={}, algorithms=plugins("hoards", "fine"))
    cube = msbench.run(study, client=client)
    assert cube["status"].values.ravel().tolist() == [Status.CRASHED, Status.OK]
    assert "out of memory" in reason(cube, algorithm="hoards")


@pytest.mark.long
def test_a_run_that_takes_its_worker_down_is_pinned_down(client):
    study = scenario(seeds=1, grid={}, algorithms=plugins("kills_its_worker", "fine"))
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    cube = msbench.run(study, client=client)
    assert cube["status"].values.ravel().tolist() == [Status.CRASHED, Status.OK]


def test_a_crash_that_does_not_repeat_is_blamed_on_nobody(client, tmp_path):
    algorithms = plugins("dies_once", marker=str(tmp_path / "died"))
    assert (msbench.run(scenario(algorithms=algorithms), client=client)["status"] == 1).all()
    assert Path("died").exists()


def test_compiling_and_importing_are_outside_the_timeout_and_the_timing(tmp_path, monkeypatch):
    Path("library").mkdir()
    Path("library/slow_import.py").write_text("import time; time.sleep(1.5)")
    monkeypatch.syspath_prepend(tmp_path / "library")
    study = scenario(seeds=1, grid={}, timeout=1, algorithms=plugins("compiles_slowly"))
    assert msbench.run(study, workers=1)["status"].item() == Status.OK


def test_plugins_get_cell_values_and_repeatable_randomness(client):
    algorithms = plugins("uses_globals") | plugins("Estimator", "fine", shift="{size}")
    cube = msbench.run(scenario(algorithms=algorithms), client=client)
    assert (np.floor(cube["first"].sel(algorithm="Estimator")) == cube["size"]).all()
    again = msbench.run(scenario(algorithms=dict(reversed(algorithms.items()))), "b.zarr", client)
    xr.testing.assert_identical(values(cube), values(again))


def test_plugin_generators(client):
    data = {"generator": "mine.py:generate", "size": 3.0}
    grid = {"fault": ["none", "raise", "segfault"]}
    cube = msbench.run(
        scenario(seeds=1, data=data, grid=grid, algorithms={"mean": {}}), None, client
    )
    assert cube["status"].values.ravel().tolist() == [Status.OK, Status.FAILED, Status.CRASHED]
    assert reason(cube, fault="raise") == "generator: KeyError: 'no data'"
    assert reason(cube, fault="segfault").startswith("generator: killed by signal 11")


def test_an_edited_plugin_is_not_mixed_in_and_opening_runs_none_of_it(client, cli):
    study = scenario(algorithms=plugins("fine"))
    msbench.run(study, client=client)
    Path("mine.py").write_text(PLUGINS + "\nPath('ran').touch()")
    loaded = set(sys.modules)
    assert cli("status", "study.zarr").code == 0
    assert not Path("ran").exists()
    assert not [name for name in set(sys.modules) - loaded if name == "mine"]
    with pytest.raises(
        msbench.InputError, match=r"(?s)code of mine.py:fine changed.*rerun = \['fine'\]"
    ):
        msbench.run(study, client=client)


def test_failures_are_grouped_replayed_and_retried(cli, tmp_path):
    write_scenario(algorithms=plugins("raises") | plugins("needs", marker=str(tmp_path / "n")))
    assert cli("run", "study.toml", "--workers", 1).code == 1
    lines = cli("status", "study.zarr").out.splitlines()
    assert sum(line.startswith("raises: 12 failed: ValueError") for line in lines) == 1
    replay = next(shlex.split(line)[1:] for line in lines if "--algorithm needs" in line)
    assert "in needs" in cli(*replay).err
    Path("n").write_text("0")
    assert "error: " in cli(*replay).out
    assert msbench.plan("study.toml").n_todo == 0
    cube = msbench.run("study.toml", workers=1, retry=True)
    assert (cube["status"].sel(algorithm="needs") == Status.OK).all()
    assert reason(cube, algorithm="needs") == ""


def test_a_plugin_may_use_helper_processes(client):
    cube = msbench.run(scenario(seeds=1, grid={}, algorithms=plugins("parallel")), client=client)
    assert cube["status"].item() == Status.OK


def test_multiprocessing_and_forks_behave_as_in_a_script(client):
    algorithms = plugins("terminates", "pooled")
    algorithms["forks"] = {"method": "mine.py:forks", "sweep": {"ending": ["exit", "raise", "no"]}}
    cube = msbench.run(scenario(seeds=2, grid={}, timeout=30, algorithms=algorithms), client=client)
    assert (cube["status"] == Status.OK).all()
    assert cube["first"].values[:, 2:].tolist() == [[7, 1, 0]] * 2


def test_helpers_count_against_the_memory_limit_and_shared_pages_count_once(client):
    algorithms = plugins("hoards_in_helpers", "shares_with_forks")
    cube = msbench.run(scenario(seeds=1, grid={}, algorithms=algorithms), client=client)
    assert cube["status"].values.ravel().tolist() == [Status.CRASHED, Status.OK]
    assert "out of memory" in reason(cube, algorithm="hoards_in_helpers")


def test_the_memory_limit_holds_where_details_are_denied_as_on_macos(monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", deny)
    family = Family(os.getpid())
    assert (family.uses_more_than(1e6), family.uses_more_than(1e12)) == (True, False)


def test_boolean_axes_and_axes_named_like_statistics_are_summarised(cli):
    grid = {"flag": [True, False], "sd": [0.5, 7]}
    write_scenario(data={"generator": "mine.py:flagged"}, grid=grid, algorithms=plugins("fine"))
    outcome = cli("run", "study.toml", "--workers", 1)
    assert (outcome.code, "6 failed" in outcome.out) == (1, True)
    assert outcome.out.count("2.00 (0.00)") == 3


def test_one_sweep_never_holds_two_versions_of_the_code(client):
    def sweep(*shifts):
        return scenario(algorithms={"a": {"method": "mine.py:fine", "sweep": {"shift": [*shifts]}}})

    msbench.run(sweep(*np.arange(2)), client=client)
    Path("mine.py").write_text(PLUGINS + "edited = True")
    with pytest.raises(msbench.InputError, match=r"rerun = \['a'\]"):
        msbench.plan(sweep(2))
    assert msbench.plan(sweep(2), rerun="a").n_discarded == 24
    cube = msbench.run(sweep(2), client=client, rerun="a")
    assert cube["error"].count(["seed", "size", "spread"]).values.tolist() == [0, 0, 12]
    assert cube["shift"].values.tolist() == [0, 1, 2]
    assert msbench.plan(sweep(0, 2)).n_todo == 12


@pytest.mark.parametrize("given", [{}, {"path": Path("r.txt")}])
def test_paths_and_arrays_from_python_count_by_content(client, given):
    def study(middle):
        weights = np.r_[np.zeros(1000), middle, np.zeros(1000)]
        return scenario(
            grid={}, data={"generator": "mine.py:from_file", "weights": weights} | given
        )

    Path("r.txt").write_text("1")
    assert (msbench.run(study(0), client=client)["status"] == Status.OK).all()
    with pytest.raises(msbench.InputError, match="weights was"):
        msbench.plan(study(1))
    Path("r.txt").write_text("2")
    with pytest.raises(msbench.InputError, match="path was"):
        msbench.plan(study(0))
