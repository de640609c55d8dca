"""What the benchmarks share: one thread, side-by-side timing, and real data."""

import os
import subprocess
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits


def one_thread():
    """Pin BLAS and OpenMP. Call it in `setup`, after the imports that load them."""
    threadpool_limits(1)


def best_seconds(*works, repeat=5):
    """Return each function's fastest time, taking turns so that load hits all alike."""
    best = [float("inf")] * len(works)
    with threadpool_limits(1):
        for _ in range(repeat):
            for index, work in enumerate(works):
                started = time.perf_counter()
                work()
                best[index] = min(best[index], time.perf_counter() - started)
    return best


def ratio(ours, theirs, repeat=5):
    """Return our time over theirs. Warm both up first."""
    our_seconds, their_seconds = best_seconds(ours, theirs, repeat=repeat)
    return our_seconds / their_seconds


def real_data(name):
    """Return a file under $MSBENCH_SHARED/data; asv skips the benchmark where that is unset."""
    if "MSBENCH_SHARED" not in os.environ:
        raise NotImplementedError("MSBENCH_SHARED is unset")
    return Path(os.environ["MSBENCH_SHARED"]) / "data" / name


def measured_in(name):
    """Give a `track_` benchmark its unit."""

    def label(benchmark):
        benchmark.unit = name
        return benchmark

    return label


# A process inherits its parent's peak memory, so a small one starts the command.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(arguments):
    """Run `msbench` as a process, and return its peak resident memory."""
    command = [sys.executable, "-c", _PEAK, sys.executable, "-m", "msbench", *arguments]
    return int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024)
