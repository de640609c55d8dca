"""Helpers for studies of the toy task."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import xarray as xr

import msbench
from msbench.engine.isolation.child import _failure
from msbench.engine.runner import Runner
from msbench.engine.writer import Writer

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def scenario(**changes):
    return {
        "task": "toy",
        "seeds": 3,
        "data": {"generator": "numbers"},
        "grid": {"size": [4, 8], "spread": [0.5, 2]},
        "algorithms": {"mean": {}, "oracle": {}},
    } | changes


def with_datasets(**changes):
    datasets = {
        "numbers": {"sweep": {"spread": [0.5, 2]}},
        "flat": {"generator": "numbers", "params": {"shape": "uniform"}},
    }
    tables = scenario(datasets=datasets, grid={"size": [4, 8]})
    del tables["data"]
    return tables | changes


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


def write_scenario(path="study.toml", **changes):
    lines = [f"{key} = {_toml(value)}\n" for key, value in scenario(**changes).items()]
    Path(path).write_text("".join(lines))
    return path


def start(*arguments, **options):
    """Start msbench, with the toy task, as a process of its own."""
    command = [sys.executable, "-m", "tests.engine.toy", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # If the tests run under nohup, the child would inherit an ignored SIGHUP.
    listen = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    options.setdefault("preexec_fn", listen)
    return subprocess.Popen(command, env=ENVIRONMENT, **pipes | options)


def run_here(tables, out, **options):
    """Like `msbench.run`, but in this process: tests of the store need not wait for workers."""
    plan = msbench.plan(tables, out, **options)
    study, runner, writer = plan.study, Runner(plan.study, None), Writer(plan)

    def outcome(run):
        seed, cell, position = study.locate(run)
        try:
            sample = runner.generate(seed, cell)
            result = runner.prepare(sample, seed, cell, position)()
            return runner.outcome(result, sample, cell, position, {"seconds": time.monotonic()})
        except Exception as error:
            return _failure(error)

    for _, take in plan.rounds():
        while len(runs := take(1)):
            writer.add(runs, list(map(outcome, runs.tolist())), "This chip")
    writer.flush()
    writer.finish()
    return msbench.open(out).load()


def values(cube):
    """Everything but timings, in an order that does not depend on the scenario's."""
    cube = cube if isinstance(cube, xr.Dataset) else xr.open_zarr(cube)
    numbers = (
        cube.drop_vars(
            ["seconds", "reason", "processor", "checksum", "data_digest"], errors="ignore"
        )
        .drop_attrs()
        .load()
    )
    return numbers.sortby(list(cube.sizes)).transpose(*sorted(cube.sizes))


def n_ok(path):
    return int((xr.open_zarr(path, chunks=None)["status"] == 1).sum()) if Path(path).exists() else 0


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


def all_ended(processes):
    def running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(running, processes))
