"""Commands import only what they use, since imports are most of a short command's time."""

import subprocess
import sys
from pathlib import Path

from tests.workflows.prices import market, prices_of, save

CUBE = Path(__file__).parent / "engine/format-1-states.zip"


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "msbench", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}, done.stdout


def test_status_needs_only_zarr():
    modules, text = imported_by("status", CUBE)
    assert "runs done (100%)" in text
    assert modules & {"zarr", "xarray", "dask", "numba", "scipy"} == {"zarr"}


def test_a_report_needs_no_cluster_and_no_scipy_stats(tmp_path):
    modules, _ = imported_by("report", CUBE, "--out", tmp_path / "report.html")
    assert modules & {"altair", "distributed", "numba", "scipy.stats"} == {"altair"}


def test_discover_without_a_page_needs_no_charts_and_no_cubes(tmp_path):
    path = save(prices_of(market()[0]), tmp_path / "p.csv")
    modules, _ = imported_by(
        "discover", path, "--no-checks", "--no-report", "--out", tmp_path / "o"
    )
    assert modules & {"numba", "altair", "xarray", "zarr", "dask"} == {"numba"}
