"""Commands on real files, as whole processes, once the kernels are compiled."""

import os
import subprocess
import sys
import tempfile
import time

from ..common import real_data


def _run(command, name):
    """Return the seconds and peak bytes of the faster of two runs; the first may compile."""
    runs = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as out:
            arguments = [sys.executable, "-m", "msbench", command, real_data(name), "--out", out]
            started = time.perf_counter()
            process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if code := os.waitstatus_to_exitcode(status):
                raise subprocess.CalledProcessError(code, arguments)
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            runs.append((time.perf_counter() - started, peak))
    return min(runs)


class Commands:
    timeout = 1200

    def setup(self):
        real_data("sp500")

    def track_discover_sp500(self):
        """Target: 30 s."""
        return _run("discover", "sp500/long.csv.gz")[0]

    def track_discover_sp500_memory(self):
        """Target: 2 GB."""
        return _run("discover", "sp500/long.csv.gz")[1]

    def track_discover_industries(self):
        """Target: 60 s."""
        return _run("discover", "industries/daily_percent.csv.gz")[0]

    def track_backtest_sp500(self):
        """Target: 120 s."""
        return _run("backtest", "sp500/long.csv.gz")[0]

    def track_risk_315_stocks(self):
        """Target: 60 s for 26 years."""
        return _run("risk", "panels/us315_percent.csv.gz")[0]

    def track_risk_315_stocks_memory(self):
        """Target: 1 GB."""
        return _run("risk", "panels/us315_percent.csv.gz")[1]

    track_risk_315_stocks.unit = "seconds"
    track_risk_315_stocks_memory.unit = "bytes"
    track_discover_sp500.unit = "seconds"
    track_discover_sp500_memory.unit = "bytes"
    track_discover_industries.unit = "seconds"
    track_backtest_sp500.unit = "seconds"
