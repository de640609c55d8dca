"""`msbench report` on a million runs: under a minute and 1 GB, in a file under 10 MB."""

import os
import sys
import time
import warnings
from pathlib import Path

from msbench.cube.status import Status

from ..made_up import spoil, study

LABELS = ["icc-published", "aspc-published", *"abcdefg", *(f"icc[penalty={p}]" for p in range(6))]
SHAPES = {
    "1,000 seeds": lambda: study(1000, [*LABELS, "ceiling"]),
    "12,500 cells": lambda: study(
        5,
        [*LABELS, "ceiling"],
        {
            "states": [2, 3, 4, 5, 6],
            "dims": range(10, 510, 10),
            "ics": [i / 50 for i in range(1, 51)],
        },
    ),
    "320 algorithms": lambda: study(50, [f"{e}[penalty={p}]" for e in "abcd" for p in range(80)]),
}


def measure(make):
    cube = make()
    cube = spoil(cube, (cube["seed"] % 7 == 1) & (cube["ics"] <= 0.25), Status.FAILED, "singular")
    cube = cube.assign({f"metric_{i}": cube["ari"] for i in range(9)})
    with warnings.catch_warnings(action="ignore"):
        cube.chunk(seed=max(1, cube.sizes["seed"] // 50)).to_zarr("million.zarr", mode="w")
    command = [sys.executable, "-m", "msbench", "report", "million.zarr", "--out", "million.html"]
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    assert status == 0
    return {
        "seconds": time.perf_counter() - started,
        "memory": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        "size": Path("million.html").stat().st_size,
    }


class MillionRuns:
    params = list(SHAPES)
    param_names = ["shape"]
    timeout = 900

    def setup_cache(self):
        return {shape: measure(make) for shape, make in SHAPES.items()}

    def track_seconds(self, measured, shape):
        return measured[shape]["seconds"]

    def track_peak_memory(self, measured, shape):
        return measured[shape]["memory"]

    def track_file_size(self, measured, shape):
        return measured[shape]["size"]

    track_seconds.unit = "seconds"
    track_peak_memory.unit = "bytes"
    track_file_size.unit = "bytes"
