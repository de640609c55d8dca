"""Where a workflow writes its cube, and how it hands the cube back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import xarray as xr

from msbench import analysis
from msbench.cube.opening import load_if_small
from msbench.errors import InputError, local_path


@contextmanager
def destination(out: str | Path | Literal[False]) -> Iterator[Path]:
    """With False, the cube lasts only as long as the block."""
    if out is False:
        with TemporaryDirectory(prefix="msbench-") as folder:
            yield Path(folder) / "memory"
    else:
        path = local_path(out)
        if path.suffix in (".zip", ".nc") and not path.exists():
            raise InputError(
                f"a cube is written as a folder, so name it {path.with_suffix('.zarr')}. You can "
                "then zip it, or convert it with `to_netcdf`."
            )
        yield path


def returned(path: Path, *, in_memory: bool) -> xr.Dataset:
    """Return a small cube loaded, and a large one lazily. One in memory holds its paths too."""
    if not in_memory:
        return load_if_small(path)
    cube = analysis.open(path, paths=True)
    del cube.encoding["source"]
    return cube.load(scheduler="threads")
