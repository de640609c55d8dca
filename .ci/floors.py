"""Install the wheel with mixes of oldest and newest dependencies, and run smoke.py in each.

Needs `uv`. Give the numbers of some mixes to run only those.
"""

import itertools
import math
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def mixes(floors):
    """Return the floors to pin in each mix: all, none, and enough to part every pair both ways.

    Each package is old in its own half of the mixes. No half holds another, so for any two
    packages some mix has the first at its floor and leaves the second free to be the newest.
    """
    size = next(n for n in itertools.count(2) if math.comb(n, n // 2) >= len(floors))
    halves = dict(zip(floors, itertools.combinations(range(size), size // 2), strict=False))
    return [floors, [], *([pin for pin in floors if mix in halves[pin]] for mix in range(size))]


def main(chosen):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = [each.replace(">=", "==", 1) for each in declared if ">=" in each.partition(";")[0]]
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        # The mixes share kernels, compiled without optimisation as their speed is not at issue.
        os.environ.update(MSBENCH_CACHE=folder, NUMBA_OPT="0")
        subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", folder, ROOT], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        for number, pins in enumerate(mixes(floors)):
            if chosen and str(number) not in chosen:
                continue
            print(f"Mix {number}:", *pins or ["all newest"], flush=True)
            steps = [
                ["uv", "venv", "--quiet", "--clear", "--python", sys.executable, "env"],
                ["uv", "pip", "install", "--quiet", "--python", "env", wheel, "openpyxl", *pins],
                [f"{folder}/env/bin/python", "-I", ROOT / ".ci/smoke.py"],
            ]
            if any(subprocess.run(step, cwd=folder).returncode for step in steps):
                failed.append(number)
    return f"These mixes failed: {failed}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
