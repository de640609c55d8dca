"""Public data sets on their way from the client to the workers, which need no network.

The client fetches and parses one, and saves a snapshot that travels with the study like any file.
Its bytes are the same on every machine, so cubes from different machines agree on its hash.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from msbench._options import ReadOptions
from msbench._parameters import declared
from msbench.data import public
from msbench.engine.task import Generator, Sample
from msbench.tasks._generators import trial, with_parameters

_SUFFIX = ".public"
_folder = cache(TemporaryDirectory)  # Python removes it on exit.


@cache
def snapshot(name: str) -> Path:
    """Fetch a data set, and return the path of its snapshot."""
    table, path = public.load(name), Path(_folder().name, f"{name}{_SUFFIX}")
    with path.open("wb") as file:
        np.save(file, table.where(table.notna()).to_records())  # One bit pattern for NaN.
    return path


def snapshot_if_public(name: str) -> Path | None:
    """For a parameter that may also name a user's file."""
    return snapshot(name) if name in public.DATA_SETS else None


def is_snapshot(path: Path) -> bool:
    return path.suffix == _SUFFIX


def read_snapshot(path: Path) -> pd.DataFrame:
    """Return what `public.load` gave the client."""
    return pd.DataFrame.from_records(np.load(path), index="date")


# For `Generator.locate`.
LOCATE: dict[str, Callable[[str], Path | None]] = {
    "name": snapshot,
    "covariates": snapshot_if_public,
}


def public_twin(file: Generator) -> Generator:
    """Return the generator that does with a public data set what `file` does with a file."""

    def make(
        rng: np.random.Generator, *, name: Path, assets: list[str] | None = None, **params: Any
    ) -> Sample:
        """A public data set, or some of its `assets`. Each seed samples `dims` of them."""
        return file.make(rng, path=name, assets=assets, **params)

    for_files = {"path", "calendar", "repair", *declared(ReadOptions)} - {"start", "end"}
    shared = {key: each for key, each in declared(file.make).items() if key not in for_files}
    make = with_parameters(make, shared)
    return Generator(make, 1, partial(trial, make), file.seeds_vary, locate=LOCATE)
