"""How the quick benchmarks are measured: their clock, their sampling, and whole commands.

asv imports this once and forks a process for each benchmark, so what is done here on import is paid
once.
"""

import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numba
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that it is pinned below.

from .common import one_thread

one_thread()
numba.njit(lambda: 0)()  # Numba sets itself up on its first call.

_LINUX = sys.platform == "linux"
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_commands_queued = 0.0


def _queued(task="thread-self"):
    """Return the seconds that a thread has waited for a free core, which only Linux counts."""
    return int(Path(f"/proc/{task}/schedstat").read_bytes().split()[1]) / 1e9 if _LINUX else 0.0


def clock():
    """Return wall time less the waits for a core, so that sleep counts and other programs don't."""
    while True:
        queued, now = _queued(), time.perf_counter()
        if _queued() == queued:
            return now - queued - _commands_queued


def run_command(arguments, **environment):
    """Run `msbench` as a process, which must succeed."""
    global _commands_queued
    command = [sys.executable, "-m", "msbench", *arguments]
    environment = os.environ | _ONE_THREAD | environment
    with open("log", "w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    if _LINUX:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        _commands_queued += _queued(process.pid)
    if process.wait():
        raise RuntimeError(Path("log").read_text())


def allocated(work):
    """Return the most bytes that `work` holds at once, through Python, NumPy and Numba.

    asv's `peakmem_` would bury this under the 300 MB of imported libraries.
    """
    work()  # may compile
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Benchmark:
    """One untimed call, which may compile, then 3 to 15 timed ones, as a quarter second allows.

    asv calls `setup` before each of them, so cache what is slow to make.
    """

    timer = staticmethod(clock)
    rounds = 1
    warmup_time = 0.001
    repeat = (3, 15, 0.25)
    timeout = 600
