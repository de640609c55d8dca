import errno
import os
import shutil
import signal
import subprocess
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import msbench
from msbench.cube.status import Status
from msbench.cube.store import Store
from tests.engine.support import all_ended, n_ok, start, values, wait_until, write_scenario

SLOW = {"mean": {"params": {"pause": 0.02}}, "oracle": {}}


def finish_and_compare(out="study.zarr"):
    resumed = msbench.run("study.toml", out, workers=2)
    whole = msbench.run("study.toml", "whole.zarr", workers=2)
    assert (whole["status"] == Status.OK).all()
    xr.testing.assert_identical(values(resumed), values(whole))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_keep_every_finished_run(number, tmp_path):
    Path("mine.py").write_text(
        "import time\n"
        "def tenth_hangs(x, rng, log):\n"
        "    with open(log, 'a') as file: file.write('.')\n"
        "    if len(open(log).read()) == 10: time.sleep(600)\n"
        "    return x\n"
    )
    log = tmp_path / "log"
    algorithm = {"method": "mine.py:tenth_hangs", "params": {"log": str(log)}}
    write_scenario(seeds=100, algorithms={"a": algorithm})
    process = start("run", "study.toml", "--workers", 1, start_new_session=True)
    wait_until(lambda: log.exists() and len(log.read_text()) == 10)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 128 + number
    assert "same command continues" in errors
    assert "Traceback" not in errors
    assert n_ok("study.zarr") == 9
    wait_until(lambda: all_ended(children))


def test_a_study_under_nohup_outlives_a_hang_up():
    write_scenario(seeds=25, algorithms=SLOW)
    ignore = partial(signal.signal, signal.SIGHUP, signal.SIG_IGN)
    process = start("run", "study.toml", "--workers", 1, preexec_fn=ignore)
    wait_until(lambda: psutil.Process(process.pid).children())
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=120)
    assert (process.returncode, n_ok("study.zarr")) == (0, 200)


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.long)])
def test_kill_9_at_random_moments(kills):
    rng = np.random.default_rng(0)
    kept = 0
    for kill in range(kills):
        # Each round asks for more, so that kills also land in growth.
        grid = {"size": [4, 8], "spread": [1 / (n + 1) for n in range(1 + kill // 5)]}
        write_scenario(seeds=20 + kill, grid=grid, algorithms=SLOW, store_labels=True)
        process = start("run", "study.toml", "--workers", 2)
        if kill % 2:
            wait_until(lambda p=process: Path(".study.zarr.new").exists() or p.poll() is not None)
            time.sleep(rng.uniform(0, 0.5))
        else:
            assert "to do" in process.stderr.readline()
            time.sleep(rng.uniform(0, 5))
        children = psutil.Process(process.pid).children(True) if process.poll() is None else []
        process.kill()
        process.communicate()
        wait_until(lambda children=children: all_ended(children), 30)
        if Path(".study.zarr.old").exists():
            msbench.open("study.zarr")
        with warnings.catch_warnings(action="error"):
            before, kept = kept, n_ok("study.zarr")
        assert kept >= before
    finish_and_compare()


def test_status_is_never_ahead_when_a_write_fails(cli, monkeypatch):
    scatter = Store.scatter

    def fills_up(store, columns, index):
        for name, column in columns.items():
            if name == "first" and n_ok("study.zarr"):
                raise OSError(errno.ENOSPC, "No space left on device")
            scatter(store, {name: column}, index)

    write_scenario(seeds=10, algorithms=SLOW)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "scatter", fills_up)
        outcome = cli("run", "study.toml", "--workers", 1)
    assert (outcome.code, "the disk is full" in outcome.err) == (2, True)
    cube = xr.open_zarr("study.zarr")
    assert 0 < int(cube["first"].count()) == n_ok("study.zarr") < 80
    finish_and_compare()


@pytest.mark.long
@pytest.mark.parametrize("room", ["8k", "200k"])
def test_a_really_full_disk(room):
    Path("disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={room}", "tmpfs", "disk"]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        write_scenario(seeds=3000)
        process = start("run", "study.toml", "--out", "disk/study.zarr", "--workers", 1)
        _, errors = process.communicate(timeout=300)
        assert (process.returncode, "the disk is full" in errors) == (2, True)
        assert "Traceback" not in errors
        subprocess.run(["mount", "-o", "remount,size=50m", "disk"], check=True)
        finish_and_compare("disk/study.zarr")
    finally:
        subprocess.run(["umount", "disk"], check=True)
