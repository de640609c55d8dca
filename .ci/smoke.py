"""Run every command once on small inputs, and save a figure, with the installed msbench."""

import contextlib
import io
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import msbench
from msbench.cli import main
from msbench.data.bonds import simulate_bonds
from msbench.report.figures import figures, save

STUDY = """
seeds = 2
data = { generator = "factor", days = 200 }
grid = { dims = [5, 10] }
algorithms = { jump = {}, kmeans = {} }
"""
COMMANDS = """
--help
list
run quickstart --dry-run
run study.toml --workers 1
run study.toml --workers 1 --seeds 3
status study.zarr
table study.zarr
report study.zarr --out study.html
compare study.zarr study.zarr
replay study.toml dims=5 --algorithm jump
merge study.zarr study.zarr --out merged.zarr
discover prices.csv --out states --no-checks
discover prices.parquet --model states --out later --json --no-report
risk prices.xlsx --out risk
backtest prices.csv --refit-months 12 --out backtest
graph prices.csv --out graph
graph prices.csv --method tmfg --states states/states.csv --out graphs
regress prices.csv --target SIM0001 --driver SIM0002 --lags 5 --refits 1 --out drivers
similar bonds.csv --target ytm --out comparables
"""


def run(command, expected=0):
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            main(command.split())
    except SystemExit as stop:
        if stop.code != expected:
            print(f"msbench {command} exited {stop.code}:\n{printed.getvalue()}", file=sys.stderr)
            return False
    return True


def smoke():
    for name in ["py.typed", "__init__.pyi"]:
        assert (files("msbench") / name).is_file(), f"{name} is not shipped"
    assert run("simulate --days 700 --assets 6 --out prices.csv")
    prices = pd.read_csv("prices.csv", index_col=0, parse_dates=True)
    prices.to_parquet("prices.parquet")
    prices.to_excel("prices.xlsx")
    bonds = simulate_bonds(np.random.default_rng(0), rows=100)
    bonds.table.assign(ytm=bonds.yields).to_csv("bonds.csv", index=False)
    Path("study.toml").write_text(STUDY)

    passed = [run(command) for command in COMMANDS.strip().splitlines()]
    passed.append(run("discover prices.csv --out bad --structure wrong", expected=2))
    for suffix in ["png", "svg", "pdf"]:
        save(figures(msbench.open("study.zarr"))["accuracy"], f"accuracy.{suffix}")
    return all(passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(not smoke())
