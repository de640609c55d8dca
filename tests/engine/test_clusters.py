import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import dask
import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster, Security
from distributed.comm import inproc

import msbench
from msbench.engine.cluster import connect
from msbench.engine.dispatch import Dispatcher
from tests.doc_pages import read_page
from tests.engine.support import (
    ENVIRONMENT,
    ROOT,
    all_ended,
    n_ok,
    start,
    values,
    wait_until,
    write_scenario,
)

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture
def dask_command(tmp_path):
    """Start `dask scheduler` or `dask worker`, each in a folder of its own."""
    with ExitStack() as stack:

        def launch(role, name, *options, environment=None):
            (tmp_path / name).mkdir()
            command = [sys.executable, "-m", "dask", role, *LOOPBACK, *options]
            command += ["--scheduler-file", str(tmp_path / "scheduler.json")]
            worker = ["--nthreads", "1", "--no-nanny", "--name", name]
            process = subprocess.Popen(
                command + (worker if role == "worker" else ["--port", "0"]),
                cwd=tmp_path / name,
                env=ENVIRONMENT | (environment or {}),
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            wait_until((tmp_path / "scheduler.json").exists)
            return process

        yield launch


@pytest.fixture
def study():
    """A study whose plug-in and large data file exist only on the client."""
    Path("centre.txt").write_text("7" + " " * 300_000)
    Path("mine.py").write_text("import time\ndef slow(x, rng): time.sleep(0.05); return x + 1")
    return write_scenario(
        seeds=25,
        data={"generator": "numbers", "path": "centre.txt"},
        algorithms={"mean": {}, "slow": {"method": "mine.py:slow"}},
    )


def assert_same_as_local(study, out="study.zarr"):
    assert n_ok(out) == 200
    xr.testing.assert_identical(values(out), values(msbench.run(study, "local.zarr", workers=2)))


def tls_settings(folder):
    security = Security.temporary()
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    files = {"cert": str(folder / "cert.pem"), "key": str(folder / "key.pem")}
    tls = {"ca-file": files["cert"]} | dict.fromkeys(("client", "scheduler", "worker"), files)
    comm = {"tls": tls, "require-encryption": True, "default-scheme": "tls"}
    (folder / "dask.yaml").write_text(json.dumps({"distributed": {"comm": comm}}))
    return {"distributed.comm": dask.config.merge(dask.config.get("distributed.comm"), comm)}


@pytest.mark.parametrize("tls", [pytest.param(False, marks=pytest.mark.long), True])
def test_workers_join_late_and_die_midway(dask_command, study, tmp_path, monkeypatch, tls):
    settings = tls_settings(tmp_path) if tls else {}
    if tls:
        monkeypatch.setitem(ENVIRONMENT, "DASK_CONFIG", str(tmp_path / "dask.yaml"))
    dask_command("scheduler", "scheduler")
    process = start("run", study, "--scheduler", "scheduler.json")
    waiting = next(line for line in process.stderr if "Waiting for workers" in line)
    assert ("tls://" in waiting) == tls
    Path("mine.py").rename("hidden.py")
    doomed = dask_command("worker", "first")
    wait_until(lambda: n_ok("study.zarr"))
    assert "runs done" in start("status", "study.zarr").communicate()[0]
    dask_command("worker", "second")
    children = psutil.Process(doomed.pid).children(recursive=True)
    doomed.kill()
    process.communicate(timeout=300)
    assert process.returncode == 0
    wait_until(lambda: all_ended(children))
    with dask.config.set(settings), Client(scheduler_file="scheduler.json") as client:
        assert client.submit(abs, -1).result() == 1
    Path("hidden.py").rename("mine.py")
    assert_same_as_local(study)


def test_the_notebook_page_on_workers_that_cannot_see_the_project(dask_command, monkeypatch):
    Path("project/tools").mkdir(parents=True)
    Path("project/tools/__init__.py").touch()
    Path("project/tools/filters.py").write_text(
        "import numpy as np\n"
        "def smoothed(values, window):\n"
        "    return np.convolve(values, np.ones(window) / window, mode='same')"
    )
    dask_command("scheduler", "scheduler")
    dask_command("worker", "worker")
    monkeypatch.syspath_prepend(Path("project").absolute())

    def run_there(study, out):
        # The files vanish once the study is planned, so nothing can read them from the shared disk.
        with monkeypatch.context() as patch:
            patch.setattr(Dispatcher, "_share_study", lambda _: Path("project").rename("hidden"))
            return run(study, out, scheduler="scheduler.json")

    run, notebook = msbench.run, {"__name__": "__main__"}
    monkeypatch.setattr(msbench, "run", run_there)
    page = read_page("notebook.md", (ROOT / "docs/guides/notebook.md").read_text())
    first, *others = [block.code for block in page.blocks]
    try:
        for cell in (first, "from tools.filters import smoothed", *others):
            exec(cell, notebook)
    finally:
        del sys.modules["tools"], sys.modules["tools.filters"]
    assert (notebook["cube"]["status"] == 1).all()
    assert notebook["cube"]["switches"].notnull().all()
    assert Path("hidden").exists()
    assert all(word in Path("table.tex").read_text() for word in ("turbulence", "many", "\\textbf"))


@pytest.mark.long
def test_a_worker_killed_in_mid_batch_changes_nothing(dask_command, study, tmp_path):
    Path("mine.py").write_text(
        "import os, pathlib, time\n"
        "def slow(x, rng):\n"
        f"    log = pathlib.Path({str(tmp_path / 'log')!r})\n"
        "    with log.open('a') as file: file.write(f'{os.getppid()}\\n')\n"
        "    if len(log.read_text().split()) == 40: time.sleep(600)\n"
        "    return x\n"
    )
    dask_command("scheduler", "scheduler")
    first = dask_command("worker", "first")
    process = start("run", study, "--scheduler", "scheduler.json")
    wait_until(lambda: Path("log").exists() and len(Path("log").read_text().split()) == 40)
    dask_command("worker", "second")
    first.kill()
    process.communicate(timeout=300)
    assert len(set(Path("log").read_text().split())) == 2
    assert_same_as_local(study)


def test_workers_with_other_code_are_refused(dask_command, study, tmp_path):
    edited = shutil.copytree(ROOT / "msbench", tmp_path / "edited" / "msbench")
    (edited / "extra.py").write_text("# one more line")
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "msbench.py").write_text("raise ModuleNotFoundError('not installed')")
    dask_command("scheduler", "scheduler")
    unfit = [
        dask_command("worker", f"{name}-worker", environment={"PYTHONPATH": str(tmp_path / name)})
        for name in ("edited", "bare")
    ]
    with Client(scheduler_file="scheduler.json", set_as_default=False) as client:
        client.wait_for_workers(2)
        process = start("run", study, "--scheduler", client.scheduler.address)
        _, errors = process.communicate(timeout=300)
        assert process.returncode == 2
        for message in ("msbench source is", "cannot import msbench", "every worker was refused"):
            assert message in errors
        assert n_ok("study.zarr") == 0
        dask_command("worker", "fit")
        client.wait_for_workers(3)
        process = start("run", study, "--scheduler", client.scheduler.address)
        process.communicate(timeout=300)
    assert (process.returncode, n_ok("study.zarr")) == (0, 200)
    assert [worker.poll() for worker in unfit] == [None, None]


@pytest.mark.long
def test_a_lost_scheduler_leaves_a_cube_that_resumes(dask_command, study):
    scheduler = dask_command("scheduler", "scheduler")
    dask_command("worker", "worker")
    process = start("run", study, "--scheduler", "scheduler.json")
    wait_until(lambda: n_ok("study.zarr"))
    scheduler.kill()
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 2, errors
    assert "same command continues" in errors
    msbench.run(study, workers=2)
    assert_same_as_local(study)


def test_an_adaptive_cluster_from_a_file(study, cli):
    Path("cluster.toml").write_text(
        'class = "distributed:LocalCluster"\n'
        "[options]\nn_workers = 0\nthreads_per_worker = 1\n"
        "[adapt]\nminimum = 0\nmaximum = 2\n"
    )
    assert cli("run", study, "--cluster", "cluster.toml").code == 0
    assert n_ok("study.zarr") == 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('clas = "x"', "did you mean 'class'"),
        ("workers = 2", "needs a line such as class"),
        ('class = "x"\nworkers = -1', "workers = -1: it should be greater than or equal to 0"),
        ('class = "x"\noptions = 3', "options = 3: it should be a table"),
        ('class = "x"\nworkers = 0\n[adapt]', "not both"),
        ('class = "nowhere:Cluster"', "cannot load nowhere:Cluster"),
        ('class = "dask_jobqueue:SLURMCluster"', "cores"),
    ],
)
def test_bad_cluster_files(study, cli, text, message):
    Path("cluster.toml").write_text(text)
    outcome = cli("run", study, "--cluster", "cluster.toml")
    assert (outcome.code, message in outcome.err) == (2, True)
    assert not Path("study.zarr").exists()


def listening():
    sockets = psutil.Process().net_connections()
    return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}


def test_the_local_cluster_listens_on_no_port_and_has_one_thread_each():
    before = listening()
    with connect(workers=2) as client:
        assert list(client.nthreads().values()) == [1, 1]
        assert listening() <= before


def test_the_local_cluster_looks_up_no_route(monkeypatch):
    """Fails if Dask moves the one private attribute that msbench sets."""
    monkeypatch.setattr(inproc.global_manager, "_ip", None)
    monkeypatch.setattr(inproc, "get_ip", lambda: "looked-up")
    with connect(workers=1) as client:
        assert client.scheduler.address.startswith("inproc://127.0.0.1/")


def test_windows_is_pointed_to_wsl(cli, monkeypatch):
    monkeypatch.setattr("msbench.errors.sys", SimpleNamespace(platform="win32"))
    outcome = cli("list")
    assert (outcome.code, "WSL" in outcome.err) == (2, True)
    with pytest.raises(msbench.InputError, match="WSL"):
        msbench.run(write_scenario())


def test_a_local_cluster_from_a_file_is_encrypted():
    text = 'class = "distributed:LocalCluster"\nworkers = 0\n[options]\nn_workers = 0'
    Path("cluster.toml").write_text(text)
    with connect(cluster="cluster.toml") as client:
        assert client.scheduler.address.startswith("tls://127.0.0.1")


def test_the_dashboard_is_on_loopback_and_its_link_is_printed(said):
    before = listening()
    with connect(workers=1, dashboard=True):
        (address,) = listening() - before
        link = f"http://127.0.0.1:{address.port}/status"
        assert (address.ip, f"Dashboard: {link}" in said()) == ("127.0.0.1", True)
        with build_opener(ProxyHandler({})).open(link) as page:
            assert b"bokeh" in page.read()


def test_the_dashboard_names_its_extra(study, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "bokeh", None)
    outcome = cli("run", study, "--dashboard")
    assert (outcome.code, "`dashboard` extra" in outcome.err) == (2, True)
    assert not Path("study.zarr").exists()


class Kubernetes:
    """Has the `adapt` of dask-kubernetes 2026.3, in front of a local cluster."""

    def __init__(self):
        self._inner = LocalCluster(0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        self.scheduler_address, self.status = self._inner.scheduler_address, self._inner.status
        self.close = self._inner.close

    def adapt(self, minimum=None, maximum=None):
        self.bounds = minimum, maximum


class Gateway(Kubernetes):
    """dask-gateway 2026.3 hands further keywords to a method that takes none."""

    def adapt(self, minimum=None, maximum=None, active=True, **kwargs):
        super().adapt(minimum, maximum, **kwargs)


@pytest.mark.parametrize("kind", [Kubernetes, Gateway])
def test_clusters_that_scale_on_their_own_side_get_only_the_bounds(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "cloud", SimpleNamespace(Cluster=kind))
    Path("cluster.toml").write_text('class = "cloud:Cluster"\n[adapt]\nminimum = 1\nmaximum = 9')
    with connect(cluster="cluster.toml") as client:
        assert client.cluster.bounds == (1, 9)
