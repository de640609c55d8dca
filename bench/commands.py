"""Whole commands, from launch to exit. Each works in the empty folder that asv gives it."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from msbench.data.bonds import simulate_bonds
from msbench.data.markets import factor

from .common import measured_in, peak_bytes
from .harness import Benchmark, run_command

STUDY = """
seeds = 5
data = { generator = "factor", days = 600 }
grid = { states = [2, 3], dims = [20, 50] }
algorithms = { market-hmm = {}, icc = {}, ceiling = {} }
"""
COMMANDS = {
    "list": "list",
    "run": "run study.toml --workers 1 --out out",
    "status": "status study.zarr",
    "report": "report study.zarr --out report.html",
    "discover": "discover prices.csv --out out",
    "discover --model": "discover prices.csv --model fit --json --no-report --out out",
    "risk": "risk prices.csv --out out",
    "backtest": "backtest prices.csv --refit-months 12 --out out",
    "graph": "graph prices.csv --out out",
    "regress": "regress prices.csv --target S0 --driver S1 --lags 5 --end 2020 --refits 1 "
    "--out out",
    "similar": "similar bonds.csv --target ytm --out out",
}
MADE_BY = {
    "study.zarr": "run study.toml --workers 1",
    "fit": "discover prices.csv --no-checks --no-report --out fit",
}


@cache
def with_inputs(command):
    """Write the files that a command reads, and return its arguments."""
    steps = factor(np.random.default_rng(0), days=1500, dims=30).returns
    dates = pd.bdate_range("2019", periods=len(steps), name="date")
    pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates).add_prefix("S").to_csv("prices.csv")
    bonds = simulate_bonds(np.random.default_rng(0), rows=200)
    bonds.table.assign(ytm=bonds.yields).to_csv("bonds.csv", index=False)
    Path("study.toml").write_text(STUDY)
    arguments = COMMANDS[command].split()
    for name in MADE_BY.keys() & arguments:
        run_command(MADE_BY[name].split())
    return arguments


class Compiled(Benchmark):
    params = list(COMMANDS)
    param_names = ["command"]
    repeat = 1

    def setup(self, command):
        self.arguments = with_inputs(command)
        shutil.rmtree("out", ignore_errors=True)

    def time_command(self, command):
        run_command(self.arguments)


class Discover(Benchmark):
    warmup_time = 0
    repeat = min_run_count = 1

    def setup(self):
        self.arguments = with_inputs("discover")
        shutil.rmtree("kernels", ignore_errors=True)

    def time_first_run(self):
        run_command(self.arguments, MSBENCH_CACHE=str(Path.cwd()))

    @measured_in("bytes")
    def track_memory(self):
        run_command(self.arguments)  # may compile
        return peak_bytes(self.arguments)
