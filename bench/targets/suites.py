"""Target: each public suite takes under ten minutes and 2 GB on two cores, with its built-ins."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from ..common import measured_in

_SUITES = ["risk-v1", "states-v1"]


def _run(suite):
    """Return the seconds, and the most bytes that the client and its workers held together."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "msbench", "run", suite, "--workers", "2"]
        started, peak = time.perf_counter(), 0
        client = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while client.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [client, *client.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.5)
        if client.returncode:
            raise subprocess.CalledProcessError(client.returncode, command)
        return time.perf_counter() - started, peak


class Suites:
    params = _SUITES
    param_names = ["suite"]
    timeout = 1800

    def setup_cache(self):
        return {suite: _run(suite) for suite in _SUITES}

    @measured_in("seconds")
    def track_seconds(self, runs, suite):
        return runs[suite][0]

    @measured_in("bytes")
    def track_memory(self, runs, suite):
        return runs[suite][1]
