"""Opens stored cubes in xarray. Nothing here runs, or even imports, code that a cube names."""

import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from msbench.cube.attributes import portable
from msbench.cube.damage import Damaged
from msbench.cube.layout import PATHS
from msbench.cube.migration import migrate, with_masked_labels
from msbench.cube.reader import Reader, read_whole

_LARGEST_LOADED_BYTES = 50_000_000


def dataset(
    reader: Reader, group: str = "", chunks: Any = None, without: Collection[str] = ()
) -> xr.Dataset:
    """Return a group unchecked, reading the chunks in `without` as empty."""
    try:
        opened = xr.open_zarr(
            reader.store(without),
            group=(reader.inside + group).strip("/") or None,
            chunks=chunks,
            consolidated=reader.consolidated and not reader.inside,
            zarr_format=3,
        )
        # Selecting by a lazy coordinate fails, and so does `idxmax` over NumPy's own strings.
        coordinates = opened.coords.to_dataset().load(scheduler="synchronous").variables
        texts = {k: v for k, v in coordinates.items() if v.dtype.kind == "T"}
        objects = {k: (v.dims, v.to_numpy().astype(object)) for k, v in texts.items()}
        opened = opened.assign_coords({**coordinates, **objects})
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{reader.path} is a damaged cube: {error}") from error
    opened = with_masked_labels(opened) if group else migrate(opened)
    opened.attrs = portable(opened.attrs)
    opened.encoding["source"] = str(reader.path.absolute())
    return opened


def open(path: str | Path, *, paths: bool = False) -> xr.Dataset:
    """Open a cube lazily, after checking it for damage.

    Parameters
    ----------
    path : str or Path
        The cube's folder, or a zip file of it.
    paths : bool
        Whether to add the stored label paths: `labels`, `truth` and `step_date`.

    Returns
    -------
    xarray.Dataset
        The cube, whose `msbench` accessor gives its statistics.
    """
    return read_whole(path, partial(_lazily, paths=paths))


def _lazily(reader: Reader, paths: bool) -> xr.Dataset:
    cube = dataset(reader, chunks={})
    if paths and reader.has_paths:
        stored = dataset(reader, PATHS, chunks={})
        # A cube with daily arrays has a dimension called `date`.
        stored = stored.rename({"date": "step_date"} if "date" in stored.data_vars else {})
        cube = cube.assign({name: values.variable for name, values in stored.data_vars.items()})
    return cube


def load_if_small(path: str | Path) -> xr.Dataset:
    """Read a small cube into memory, where Dask would only slow it; open a large one lazily."""
    return read_whole(path, _loaded_if_small)


def _loaded_if_small(reader: Reader) -> xr.Dataset:
    if sum(array.nbytes for _, array in reader.root.arrays()) >= _LARGEST_LOADED_BYTES:
        return dataset(reader, chunks={})
    cube = dataset(reader)
    cube["status"].load()  # First, as a running study writes it last.
    return cube.load()


def stored_paths(cube: xr.Dataset) -> xr.Dataset | None:
    """Return the `labels`, `truth` and `date` along `step` of any selection, if it has paths.

    Cubes written in format 1 have `labels` alone.
    """
    if "labels" in cube:
        held = cube[[name for name in ("labels", "truth", "step_date") if name in cube]]
        return held.rename({"step_date": "date"} if "step_date" in held else {})
    source = Path(cube.encoding.get("source", ""))
    is_store = source.name and (source.is_dir() or zipfile.is_zipfile(source))
    if not is_store or not (reader := Reader(source)).has_paths:
        return None
    paths = dataset(reader, PATHS, chunks={})
    positions = {}
    for dim in set(paths.indexes) & set(cube.coords):
        # By position, as `sel` would take a boolean axis's labels for a mask.
        found = paths.indexes[dim].get_indexer(cube[dim].to_numpy().ravel())
        if (found < 0).any():
            return None
        positions[dim] = found if cube[dim].ndim else found[0]
    return paths.isel(positions)
