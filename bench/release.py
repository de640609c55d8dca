"""Time whole commands of this checkout and of another commit, in turns, as users run them.

    python -m bench.release COMMIT [PATTERN]

Both use this environment's libraries and every core. The result is a Markdown table.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
_REPEATS = 5


class Case(NamedTuple):
    """A long command is timed once, after a `rehearsal` that compiles its kernels."""

    command: str
    rehearsal: str = ""
    needs: str = ""
    cold: bool = False


_DISCOVER = "discover prices.csv --out out"
_QUICKSTART = "run quickstart"
_REGRESS = "regress three.csv --target SIM0001 --lags 10 --out out"
_GRAPH = "graph {}.csv --method {} --out out"
_BOOST = "similar {}.csv --target ytm --method boosting --out out"
_FEATURES = "Coupon (%),Maturity,Duration,Sector,Name,Par Value"
CASES = {
    "`discover`": Case(_DISCOVER),
    "`discover`, compiling": Case(_DISCOVER, cold=True),
    "`discover --model --json --no-report`": Case(
        "discover prices.csv --model fit/model.npz --json --no-report --out out",
        needs="discover prices.csv --out fit",
    ),
    "`risk`": Case("risk prices.csv --out out"),
    "`risk`, compiling": Case("risk prices.csv --out out", cold=True),
    "`graph`": Case("graph prices.csv --out out"),
    "`backtest`": Case("backtest prices.csv --out out"),
    "`run quickstart`": Case("run quickstart --out out"),
    "`table`": Case("table quickstart.zarr", needs=_QUICKSTART),
    "`report`": Case("report quickstart.zarr --out report.html", needs=_QUICKSTART),
    "`status`": Case("status quickstart.zarr", needs=_QUICKSTART),
    "`list`": Case("list"),
    "`regress`, 3 series": Case(_REGRESS),
    "`similar`, LQD": Case(
        f"similar lqd.csv --target 'YTM (%)' --id CUSIP --features '{_FEATURES}' --out out",
        rehearsal="similar bonds.csv --target ytm --out out",
    ),
    "`discover`, 500 assets": Case("discover wide.csv --out out", _DISCOVER),
    "`backtest`, 500 assets": Case("backtest wide.csv --out out", "backtest prices.csv --out out"),
    "`regress`, 30 series": Case(_REGRESS.replace("three", "prices"), rehearsal=_REGRESS),
    "`graph --method gle`, 500 assets": Case(
        _GRAPH.format("wide", "gle"), _GRAPH.format("prices", "gle")
    ),
    "`graph --method sgl`, 500 assets": Case(
        _GRAPH.format("wide", "sgl"), _GRAPH.format("prices", "sgl")
    ),
    "`backtest`, 10,000 days": Case("backtest long.csv --out out", "backtest prices.csv --out out"),
    "`similar --method boosting`, 10,000 rows": Case(_BOOST.format("many"), _BOOST.format("bonds")),
    "`run published`": Case("run published --out out", "run published --seeds 1 --out out"),
}
_SIMULATED = {"prices": "", "three": "--assets 3", "wide": "--assets 500", "long": "--days 10000"}


class Side:
    """A source tree, with its own copy of the inputs and its own compiled kernels."""

    def __init__(self, source, folder):
        self.source, self.folder = source, folder

    def seconds(self, command, cold=False):
        for made in ("out", "cold"):
            shutil.rmtree(self.folder / made, ignore_errors=True)
        environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment["PYTHONPATH"] = str(self.source)
        environment["MSBENCH_CACHE"] = str(self.folder / ("cold" if cold else "cache"))
        words = [sys.executable, "-m", "msbench", *shlex.split(command)]
        started = time.perf_counter()
        done = subprocess.run(words, cwd=self.folder, env=environment, capture_output=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            print(f"{self.source}: {command} exited {done.returncode}", file=sys.stderr)
            # A fit that has not converged exits 1, but has done all its work.
            if not (self.folder / "out" / "report.html").exists():
                sys.exit(done.stderr.decode())
        return seconds


def write_inputs(ours):
    import numpy as np

    from msbench.data.bonds import simulate_bonds

    for name, options in _SIMULATED.items():
        ours.seconds(f"simulate --out {name}.csv {options}")
    for name, rows in {"bonds": 500, "many": 10_000}.items():
        bonds = simulate_bonds(np.random.default_rng(0), rows=rows)
        bonds.table.assign(ytm=bonds.yields).to_csv(ours.folder / f"{name}.csv", index=False)
    if shared := os.environ.get("MSBENCH_SHARED"):
        shutil.copy(Path(shared, "data/bonds/lqd_early_2026.csv"), ours.folder / "lqd.csv")


def measure(case, sides):
    for side in sides:
        for command in filter(None, (case.needs, case.rehearsal or case.command)):
            side.seconds(command)
    repeats = 1 if case.rehearsal else _REPEATS
    rounds = [[side.seconds(case.command, case.cold) for side in sides] for _ in range(repeats)]
    return [median(times) for times in zip(*rounds, strict=True)]


def main(commit, pattern=""):
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        theirs, ours = Side(work / "source", work / "theirs"), Side(ROOT, work / "ours")
        subprocess.run(["git", "archive", "-o", work / "source.tar", commit], cwd=ROOT, check=True)
        shutil.unpack_archive(work / "source.tar", theirs.source)
        ours.folder.mkdir()
        write_inputs(ours)
        shutil.copytree(ours.folder, theirs.folder)
        print(f"| Command | {commit} | This checkout | Ratio |\n|---|---:|---:|---:|")
        for name, case in CASES.items():
            if not re.search(pattern, name):
                continue
            if "lqd.csv" in case.command and not (ours.folder / "lqd.csv").exists():
                print(f"| {name} | needs MSBENCH_SHARED | | |")
                continue
            was, now = measure(case, (theirs, ours))
            print(f"| {name} | {was:.2f} s | {now:.2f} s | {was / now:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
