"""Whole studies on two local workers, each measured in a fresh client process."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
import xarray as xr

from ..common import best_seconds, measured_in
from ..trivial import trivial_study

WORKERS = 2
CLIENT = f"""
import json, sys
from pathlib import Path
from msbench.engine.cluster import connect
from msbench.engine.execute import execute
from msbench.workflows.run import load_study
study = load_study(*json.loads(sys.argv[1]))
print(execute(study, Path("cube.zarr"), connect(workers={WORKERS})))
"""


def resident(process):
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def measure(scenario, seeds=None, until_first_result=False):
    """Return wall seconds from launch to exit, workers' busy seconds, and peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        cube = Path(folder) / "cube.zarr"
        command = [sys.executable, "-c", CLIENT, json.dumps([scenario, seeds])]
        started = time.perf_counter()
        client = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE)
        peaks = {"client": 0, "worker": 0}
        while client.poll() is None:
            peaks["client"] = max(peaks["client"], resident(client))
            peaks["worker"] = max([peaks["worker"], *map(resident, client.children())])
            if until_first_result and cube.exists() and xr.open_zarr(cube)["status"][0].any():
                seconds = time.perf_counter() - started
                client.terminate()
                client.wait()
                return {"wall": seconds}
            time.sleep(0.25)
        return peaks | {"wall": time.perf_counter() - started, "busy": float(client.stdout.read())}


class TrivialRuns:
    timeout = 1800

    def setup_cache(self):
        measure(trivial_study(100))  # compiles the metrics
        return {
            "small": measure(trivial_study(100_000)),
            "large": measure(trivial_study(1_000_000)),
            "timed": measure(trivial_study(1_000_000, timeout=60)),
        }

    @measured_in("ms")
    def track_wall_time_per_run(self, measured):
        return measured["large"]["wall"] / 1000

    @measured_in("ms")
    def track_wall_time_per_run_with_timeout(self, measured):
        return measured["timed"]["wall"] / 1000

    @measured_in("ratio")
    def track_cost_of_ten_times_the_runs(self, measured):
        return measured["large"]["wall"] / measured["small"]["wall"]

    @measured_in("bytes")
    def track_client_memory(self, measured):
        return measured["large"]["client"]


class Published:
    timeout = 3600

    def setup_cache(self):
        measure("published", seeds=1)  # compiles
        return measure("published")

    @measured_in("seconds")
    def track_wall_time(self, measured):
        return measured["wall"]

    @measured_in("ratio")
    def track_wall_time_over_work_per_worker(self, measured):
        return measured["wall"] / (measured["busy"] / WORKERS)

    @measured_in("bytes")
    def track_worker_memory(self, measured):
        return measured["worker"]


@measured_in("seconds")
def track_first_result_of_ten_million():
    return measure(trivial_study(10_000_000), until_first_result=True)["wall"]


@measured_in("seconds")
def track_help():
    command = [sys.executable, "-m", "msbench", "--help"]
    return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True))[0]


@measured_in("seconds")
def track_dry_run_of_a_million_cells():
    """The target is five seconds, from launch to exit."""
    axes = {"dims": range(10, 110), "days": range(500, 600), "separation": range(1, 101)}
    grid = "\n".join(f"{axis} = {list(values)}" for axis, values in axes.items())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "huge.toml").write_text(
            f'seeds = 5\n[data]\ngenerator = "factor"\n[grid]\n{grid}\n[algorithms.jump]\n'
        )
        command = [sys.executable, "-m", "msbench", "run", "huge.toml", "--dry-run"]
        run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        return best_seconds(run)[0]
