"""Studies through batch queues: a stand-in with a wait, and a real Slurm."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest

from msbench.engine import jobs
from msbench.engine.cluster import connect
from tests.engine import support
from tests.engine.support import (
    ENVIRONMENT,
    ROOT,
    all_ended,
    n_ok,
    start,
    wait_until,
    write_scenario,
)

ON_LOOPBACK = '"--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"'
QUEUES = [
    *("slurm", "htcondor"),
    *(pytest.param(name, marks=pytest.mark.long) for name in ("pbs", "sge", "lsf")),
]
QUICKLY = 'interval = "20ms"'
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
    commands = "sbatch scancel squeue qsub qdel bsub bkill condor_submit condor_rm"
    for command in commands.split():
        (home / command).symlink_to(Path(__file__).with_name("stand_in_queue.sh"))
    monkeypatch.setenv("PATH", str(home), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("QUEUE_WAIT", "0")
    monkeypatch.setattr(support, "ENVIRONMENT", os.environ)
    monkeypatch.setattr(jobs, "_FIRST_PAUSE", 0.01)
    return home


def events(queue):
    return (queue / "events").read_text().split() if (queue / "events").exists() else []


def example(name="slurm", options="", adapt="", **changes):
    """Write the docs' example for a queue, on loopback, with some of its lines changed."""
    text = (ROOT / "docs" / "clusters" / f"{name if name == 'pbs' else 'slurm'}.toml").read_text()
    text = text.replace("SLURM", "HTCondor" if name == "htcondor" else name.upper())
    if name == "htcondor":
        text = re.sub("walltime = .*", 'disk = "1GB"', text)
    for key, value in changes.items():
        text, found = re.subn(rf"(?m)^{key} = .*", f"{key} = {value}" if value else "", text)
        assert found
    text = text.replace("worker_extra_args = [", f"worker_extra_args = [{ON_LOOPBACK}, ")
    options += '\nscheduler_options = { host = "127.0.0.1" }'
    Path("cluster.toml").write_text(text.replace("[options]", f"[options]\n{options}") + adapt)
    return "cluster.toml"


def script_of(cluster):
    with connect(cluster=cluster) as client:
        return client.cluster.job_script()


@pytest.mark.parametrize(("name", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS")])
def test_a_queued_job_keeps_its_place_and_is_cancelled_at_the_end(
    queue, monkeypatch, name, directive
):
    monkeypatch.setenv("QUEUE_WAIT", "60")
    before = {socket.laddr for socket in psutil.Process().net_connections()}
    with connect(cluster=example(name, adapt=QUICKLY)) as client:
        waiting = client.submit(abs, -1)
        wait_until((queue / "1.pid").exists)
        time.sleep(1)
        assert (events(queue), waiting.status) == (["submitted"], "pending")
        job = psutil.Process(int((queue / "1.pid").read_text()))
        sockets = [s for s in psutil.Process().net_connections() if s.laddr not in before]
        listening = [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN]
        assert [f"tls://{ip}:{port}" for ip, port in listening] == [client.scheduler.address]
    for part in (directive, "tls://127.0.0.1", "--nthreads 4", "--lifetime", "--tls-key"):
        assert part in (queue / "1.sh").read_text()
    wait_until(lambda: all_ended([job]), 10)
    assert sorted(os.listdir()) == ["cluster.toml", "logs"]


def test_jobs_follow_the_work_left_within_the_bounds(queue, monkeypatch):
    monkeypatch.setenv("QUEUE_WAIT", "60")
    with connect(cluster=example(adapt=QUICKLY, maximum_jobs=3)) as client:
        keeper = client.cluster.job_keeper
        wait_until(lambda: client.cluster.workers, 20)
        keeper.runs_left, keeper.seconds_per_run = 1000, 1.0
        wait_until(lambda: len(client.cluster.workers) == 3, 20)
        keeper.runs_left = 1
        wait_until(lambda: len(client.cluster.workers) == 1, 20)
        (kept,) = client.cluster.workers.values()
        assert (kept.job_id, events(queue)) == ("1", ["submitted"] * 3)


@pytest.mark.parametrize(
    ("processes", "size", "bounds"),
    [
        (4, "[adapt]\nminimum_cores = 5\nmaximum_cores = 40", (2, 10)),
        (4, '[adapt]\nmaximum_memory = "24GB"', (0, 3)),
        (4, "[adapt]\nminimum_jobs = 1\nmaximum_jobs = 7", (1, 7)),
        (4, "[adapt]\nminimum = 5\nmaximum = 14", (2, 3)),
        (4, "[adapt]\nmaximum = 2", (0, 1)),
        (4, "workers = 38", (10, 10)),
        (2, "workers = 6", (3, 3)),
    ],
)
def test_files_with_several_processes_to_a_job_get_the_cores_they_ask_for(
    queue, processes, size, bounds
):
    Path("cluster.toml").write_text(
        'class = "dask_jobqueue:SLURMCluster"\n'
        f'options = {{ cores = 4, processes = {processes}, memory = "8GB", '
        f'scheduler_options = {{ host = "127.0.0.1" }} }}\n{size}'
    )
    with connect(cluster="cluster.toml") as client:
        keeper, script = client.cluster.job_keeper, client.cluster.job_script()
    assert (keeper.minimum, keeper.maximum) == bounds
    assert "--nthreads 4 --memory-limit 7.45GiB --nanny" in script


def test_a_maximum_below_one_job_is_refused(queue, cli):
    cluster = example(maximum_jobs=None, adapt="maximum_cores = 3")
    outcome = cli("run", write_scenario(), "--cluster", cluster)
    assert (outcome.code, "less than one job" in outcome.err) == (2, True)


@pytest.mark.filterwarnings("ignore:.*has been renamed")
def test_the_older_names_of_options_still_reach_the_script(queue):
    options = 'env_extra = ["module load python"]\nextra = ["--lifetime", "9m"]'
    script = script_of(example(options=options, worker_extra_args=None))
    assert ("module load python" in script, "--lifetime 9m" in script) == (True, True)


@pytest.mark.parametrize(
    ("options", "shell", "reports"),
    [
        ("", "/bin/bash", True),
        ('shebang = "#!/opt/zsh -l"', "/opt/zsh", True),
        ('job_extra_directives = ["-S /bin/sh"]', "/bin/sh", True),
        ('job_extra_directives = ["-S /bin/tcsh"]', "/bin/tcsh", False),
    ],
)
def test_sge_is_told_the_scripts_shell(queue, options, shell, reports):
    script = script_of(example("sge", options))
    assert (re.findall(r"#\$ -S (.*)", script), "trap" in script) == ([shell], reports)


@pytest.mark.parametrize("name", QUEUES)
def test_a_study_finishes_on_each_queue(queue, cli, name):
    cluster = example(name, cores=2, maximum_jobs=1)
    assert cli("run", write_scenario(), "--cluster", cluster).code == 0
    assert (n_ok("study.zarr"), events(queue)) == (24, ["submitted", "started"])


@pytest.mark.long
def test_ten_encrypted_studies_in_a_row_finish(queue):
    cluster = example(cores=1, maximum_jobs=1)
    for study in range(10):
        process = start("run", write_scenario(), "--cluster", cluster, "--out", f"{study}.zarr")
        errors = process.communicate(timeout=600)[1]
        assert (process.returncode, n_ok(f"{study}.zarr")) == (0, 24), errors
    assert events(queue) == ["submitted", "started"] * 10


@pytest.mark.parametrize("name", QUEUES)
def test_jobs_that_die_at_start_show_why(queue, cli, name):
    lines = ["#HOLD"] * (name != "htcondor") + ["no-such-module load python || exit"]
    cluster = example(name, f"job_script_prologue = {lines}", QUICKLY)
    outcome = cli("run", write_scenario(), "--cluster", cluster)
    assert (outcome.code, events(queue).count("started")) == (2, 3)
    assert "exit status 127" in outcome.err
    assert re.search("no-such-module: .*not found", outcome.err)
    script = (queue / "1.sh").read_text()
    assert script.find("#HOLD") < script.index("exec")


def test_a_dropped_session_cancels_the_jobs_and_deletes_the_key(queue, monkeypatch):
    monkeypatch.setenv("QUEUE_WAIT", "600")
    ours, theirs = os.openpty()
    process = start("run", write_scenario(), "--cluster", example(), stdout=theirs, stderr=theirs)
    os.close(theirs)
    wait_until(lambda: (queue / "1.pid").exists() and (queue / "1.pid").read_text())
    job = psutil.Process(int((queue / "1.pid").read_text()))
    assert list(Path().glob("*/key.pem"))
    os.close(ours)
    for _ in ("from the terminal", "from the shell"):
        process.send_signal(signal.SIGHUP)
        time.sleep(0.05)
    process.wait(120)
    wait_until(lambda: all_ended([job]), 10)
    assert not list(Path().glob(".msbench-jobs-*"))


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
    outcome = cli("run", write_scenario(), "--cluster", example(adapt=QUICKLY))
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
        wait_until(lambda: client.cluster.workers)
    assert " tls://localhost:1 " in (queue / "1.sh").read_text()


def outlive_two_generations(launcher, name, cores, runs):
    """Run at most two jobs at a time, whose workers retire long before the study ends."""
    Path("mine.py").write_text(NAPS)
    log = Path("naps").absolute()
    algorithms = {"nap": {"method": "mine.py:nap", "params": {"log": str(log)}}}
    study = write_scenario(seeds=runs, grid={}, algorithms=algorithms)
    cluster = example(
        name,
        options='job_script_prologue = ["export JOB=$(date +%s.%N)"]',
        cores=cores,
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
@pytest.mark.parametrize(("name", "cores"), [("slurm", 1), ("slurm", 2), ("pbs", 2)])
def test_a_study_outlives_its_workers_on_a_busy_queue(queue, monkeypatch, name, cores):
    monkeypatch.setenv("QUEUE_WAIT", "20")
    outlive_two_generations([], name, cores, 300 * cores)
    assert events(queue).count("submitted") - events(queue).count("started") <= 2


@pytest.mark.long
@pytest.mark.parametrize("cores", [1, 2])
def test_a_study_outlives_its_workers_on_real_slurm(cores, tmp_path):
    tools = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "ip")
    if os.geteuid() != 0 or not all(map(shutil.which, tools)):
        pytest.skip(f"needs root and {', '.join(tools)}")
    # Slurm gets a network and a process table of its own, which vanish with the script.
    private = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    slurm = [*private, "bash", Path(__file__).with_name("with_slurm.sh"), tmp_path / "slurm"]
    outlive_two_generations(slurm, "slurm", cores, 300 * cores)
    assert list(Path("my logs").glob("*.err"))
