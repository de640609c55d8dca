"""Studies through batch queues: a stand-in with a wait, and a real Slurm."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest

from msbench.engine import jobs
from msbench.engine.cluster import connect
from tests.engine.support import ENVIRONMENT, ROOT, n_ok, wait_until, write_scenario

ON_LOOPBACK = '"--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"'
NAPS = """
import os, time
def nap(x, rng, log):
    time.sleep(0.5)
    with open(log, "a") as file: file.write(f"{os.environ['JOB']} {time.time()}\\n")
    return x
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_awkward_characters(_toy_task_in_an_empty_folder, monkeypatch):
    Path("Ann's study (2)").mkdir()
    monkeypatch.chdir("Ann's study (2)")


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The folder of the stand-in's commands and records."""
    home = tmp_path / "queue"
    home.mkdir()
    for command in ("sbatch", "scancel", "squeue", "qsub", "qdel"):
        (home / command).symlink_to(Path(__file__).with_name("stand_in_queue.sh"))
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("QUEUE_WAIT", "0")
    return home


def events(queue):
    return (queue / "events").read_text().split()


def example(name="slurm", options="", adapt="", **changes):
    """Write the docs' example, on loopback, with some of its lines changed."""
    text = (ROOT / "docs" / "clusters" / f"{name}.toml").read_text()
    for key, value in changes.items():
        text, found = re.subn(rf"(?m)^{key} = .*", f"{key} = {value}", text)
        assert found
    text = text.replace("worker_extra_args = [", f"worker_extra_args = [{ON_LOOPBACK}, ")
    options += '\nscheduler_options = { host = "127.0.0.1" }'
    Path("cluster.toml").write_text(text.replace("[options]", f"[options]\n{options}") + adapt)
    return "cluster.toml"


@pytest.mark.parametrize(("name", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS")])
def test_a_queued_job_keeps_its_place_and_is_cancelled_at_the_end(
    queue, monkeypatch, name, directive
):
    monkeypatch.setenv("QUEUE_WAIT", "60")
    before = {socket.laddr for socket in psutil.Process().net_connections()}
    with connect(cluster=example(name, adapt='interval = "20ms"')) as client:
        waiting = client.submit(abs, -1)
        time.sleep(1.5)
        assert (events(queue), waiting.status) == (["submitted"], "pending")
        job = psutil.Process(int((queue / "1.pid").read_text()))
        sockets = [s for s in psutil.Process().net_connections() if s.laddr not in before]
        listening = [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]
        assert [f"tls://{ip}:{port}" for ip, port in listening] == [client.scheduler.address]
    for part in (directive, "tls://127.0.0.1", "--nthreads 1", "--lifetime", "--tls-key"):
        assert part in (queue / "1.sh").read_text()
    wait_until(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE, 10)
    assert sorted(os.listdir()) == ["cluster.toml", "logs"]


def test_jobs_follow_the_work_left_within_the_bounds(queue, monkeypatch):
    monkeypatch.setenv("QUEUE_WAIT", "60")
    with connect(cluster=example(adapt='interval = "20ms"', maximum_jobs=3)) as client:
        keeper = client.cluster.job_keeper
        keeper.runs_left, keeper.seconds_per_run = 1000, 1.0
        wait_until(lambda: len(keeper._jobs) == 3, 20)
        keeper.runs_left = 1
        wait_until(lambda: len(keeper._jobs) == 1, 20)
        assert (keeper._jobs[0].handle.job_id, len(events(queue))) == ("1", 3)


def test_a_study_runs_from_a_folder_with_spaces(queue, cli):
    cluster = example(cores=1, processes=1, maximum_jobs=1)
    assert cli("run", write_scenario(), "--cluster", cluster).code == 0
    assert n_ok("study.zarr") == 24


def test_jobs_that_die_at_start_show_why(queue, cli):
    prologue = 'job_script_prologue = ["#SBATCH --hold", "no-such-module load python || exit"]'
    outcome = cli("run", write_scenario(), "--cluster", example(options=prologue))
    assert (outcome.code, events(queue).count("started")) == (2, 3)
    assert "exit status 127" in outcome.err
    assert "no-such-module: command not found" in outcome.err
    script = (queue / "1.sh").read_text()
    assert script.index("#SBATCH --hold") < script.index("exec")


def test_a_job_that_slurm_fails_before_its_script_is_explained_and_replaced(
    queue, monkeypatch, said
):
    monkeypatch.setenv("QUEUE_WAIT", "60")
    monkeypatch.setattr(jobs, "_SECONDS_BETWEEN_INQUIRIES", 0)
    (queue / "answer").write_text("1 FAILED, JobLaunchFailure\n")
    Path("logs").mkdir()
    Path("logs/dask-worker-1.err").write_text("slurmstepd: error: execve(): Permission denied")
    Path("logs/dask-worker-11.err").write_text("another job")
    with connect(cluster=example(adapt='interval = "50ms"')):
        wait_until(lambda: len(events(queue)) == 2, 20)
    assert "FAILED, reason JobLaunchFailure" in said()
    assert "Permission denied" in said()


def test_a_job_that_the_queue_rejects_exits_2(queue, cli):
    (queue / "sbatch").unlink()
    (queue / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2\nexit 1\n")
    (queue / "sbatch").chmod(0o755)
    outcome = cli("run", write_scenario(), "--cluster", example())
    assert (outcome.code, "invalid partition" in outcome.err) == (2, True)


def test_the_users_scheduler_options_are_used(queue, monkeypatch):
    import dask_jobqueue  # noqa: F401  It adds its defaults to Dask's configuration.

    monkeypatch.setenv("QUEUE_WAIT", "60")
    own = {"host": "127.0.0.1", "contact_address": "tls://localhost:1", "allowed-failures": 7}
    with (
        dask.config.set({"jobqueue.slurm.scheduler-options": own}),
        connect(cluster=example()) as client,
    ):
        assert client.cluster.scheduler.allowed_failures == 7
    assert " tls://localhost:1 " in (queue / "1.sh").read_text()


def outlive_two_generations(launcher, name, processes, runs):
    """Run at most two jobs at a time, whose workers retire long before the study ends."""
    Path("mine.py").write_text(NAPS)
    log = Path("naps").absolute()
    algorithms = {"nap": {"method": "mine.py:nap", "params": {"log": str(log)}}}
    study = write_scenario(seeds=runs, grid={}, algorithms=algorithms)
    cluster = example(
        name,
        options='job_script_prologue = ["export JOB=$(date +%s.%N)"]',
        cores=processes,
        processes=processes,
        log_directory='"my logs"',
        worker_extra_args='["--lifetime", "35s", "--lifetime-stagger", "2s"]',
        maximum_jobs=2,
    )
    run = [sys.executable, "-m", "tests.engine.toy", "run", study, "--cluster", cluster]
    environment = ENVIRONMENT | os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([*launcher, *run], env=environment, check=True, timeout=1200)
    assert n_ok("study.zarr") == runs
    # From each job's start to its last run.
    spans = dict(map(float, line.split()) for line in log.read_text().splitlines()).items()
    at_once = max(sum(first <= start <= last for first, last in spans) for start, _ in spans)
    assert (at_once, len(spans) >= 5) == (2, True)


@pytest.mark.long
@pytest.mark.parametrize(("name", "processes"), [("slurm", 1), ("slurm", 2), ("pbs", 2)])
def test_a_study_outlives_its_workers_on_a_busy_queue(queue, monkeypatch, name, processes):
    monkeypatch.setenv("QUEUE_WAIT", "20")
    outlive_two_generations([], name, processes, 300 * processes)
    assert events(queue).count("submitted") - events(queue).count("started") <= 2


@pytest.mark.long
@pytest.mark.parametrize("processes", [1, 2])
def test_a_study_outlives_its_workers_on_real_slurm(processes, tmp_path):
    tools = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "ip")
    if os.geteuid() != 0 or not all(map(shutil.which, tools)):
        pytest.skip(f"needs root and {', '.join(tools)}")
    # Slurm gets a network and a process table of its own, which vanish with the script.
    private = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    slurm = [*private, "bash", Path(__file__).with_name("with_slurm.sh"), tmp_path / "slurm"]
    outlive_two_generations(slurm, "slurm", processes, 300 * processes)
    assert list(Path("my logs").glob("*.err"))
