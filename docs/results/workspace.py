"""The folder that the results are computed in, and the text of a table."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import msbench
from msbench._tables import columns_of, marked_up
from msbench.errors import InputError
from msbench.workflows.listing import shipped

SEED = 1000  # No method was developed on the seeds from here on.


class NoRealData(Exception):
    """A table needs the real data, and there is none."""


@dataclass(frozen=True)
class Workspace:
    """Cubes go in the working folder. `seeds` replaces each scenario's count, for a trial."""

    data: Path | None = None
    seeds: int | None = None
    workers: int | None = None

    def file(self, name: str) -> Path:
        if self.data is None:
            raise NoRealData
        return self.data / name

    def run(self, name: str, **tables: Any) -> xr.Dataset:
        """Run or resume a shipped scenario, with `tables` in place of its own."""
        scenario = scenario_tables(name) | tables
        # The replicas have nothing to tune, so the cube of `msbench run published` serves as it is.
        if isinstance(scenario["seeds"], int) and name != "published":
            scenario["seeds"] = {"start": SEED, "count": scenario["seeds"]}
        out = f"{'-'.join([name, *tables])}.zarr"
        cube = msbench.run(scenario, out=out, seeds=self.seeds, workers=self.workers)
        if not cube.msbench.failures().empty:
            raise InputError(f"some runs failed; `msbench status {out}` says why.")
        return cube


def scenario_tables(name: str) -> dict[str, Any]:
    return tomllib.loads(shipped()[name].read_text(encoding="utf-8"))


def markdown(table: pd.DataFrame, formats: str | dict[str, str] = "") -> str:
    """Return a table with its index. `formats` are those of all its columns, or of some by name."""
    formats = dict.fromkeys(table, formats) if isinstance(formats, str) else formats
    columns = columns_of(table, formats, floats=str, index=True, missing="", all_numeric=True)
    return marked_up(columns, "markdown")


def with_interval(mean: pd.Series, low: pd.Series, high: pd.Series, form: str) -> pd.Series:
    """Write intervals as `msbench table` does."""
    ends = pd.concat([mean, low, high], axis=1).map(lambda number: format(number, form))
    return ends.apply(lambda row: "{} [{}, {}]".format(*row), axis=1)
