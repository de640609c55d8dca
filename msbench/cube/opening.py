"""Opens stored cubes. Nothing here runs, or even imports, code that a cube names."""

import json
import os
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.storage import LocalStore, WrapperStore, ZipStore

from msbench.cube.attributes import FORMAT, portable
from msbench.cube.damage import Damage, Damaged, Folder, find_damage
from msbench.cube.growth import restore
from msbench.cube.layout import PATHS
from msbench.cube.migration import migrate
from msbench.errors import InputError, local_path


class _Without(WrapperStore[Any]):
    """Reads some chunks as empty."""

    hidden: Collection[str] = ()

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        return None if key in self.hidden else await super().get(key, *args, **kwargs)


class Reader:
    """A cube's folder, or a zip file of it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"there is no cube at {path}; `msbench run` makes one.")
        self.path, self._inside = path, ""
        self._folder: Folder = path
        self._store: Any = LocalStore(path.absolute(), read_only=True)
        if path.is_file() and zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            roots = [name for name in archive.namelist() if Path(name).name == "zarr.json"]
            self._inside = min(roots, key=len, default="").removesuffix("zarr.json")
            self._folder = zipfile.Path(archive, self._inside)
            self._store = ZipStore(path.absolute(), mode="r")
        self.format, self._consolidated = self._read_header()
        try:
            self.root = zarr.open_group(self._store, path=self._inside, mode="r")
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{path} is a damaged cube: {error}") from error

    def _read_header(self) -> tuple[int, bool]:
        try:
            metadata = json.loads((self._folder / "zarr.json").read_bytes())
            found = metadata["attributes"]["msbench_format"]
            newer = found > FORMAT
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            if (self._folder / "status" / "zarr.json").exists():
                raise InputError(
                    f"{self.path} is not an msbench cube, or its zarr.json is damaged."
                ) from None
            raise InputError(f"{self.path} is not an msbench cube.") from None
        if newer:
            raise InputError(
                f"{self.path} has cube format {found}, newer than this msbench reads ({FORMAT}); "
                "upgrade msbench."
            )
        return found, bool(metadata.get("consolidated_metadata"))

    @property
    def has_paths(self) -> bool:
        return PATHS in self.root

    @property
    def groups(self) -> list[str]:
        return ["", PATHS] if self.has_paths else [""]

    def damage(self) -> Damage:
        try:
            found = [find_damage(self.root, self._folder, group) for group in self.groups]
        except (zipfile.BadZipFile, zlib.error) as error:
            raise Damaged(f"{self.path} is damaged: {error}.") from None
        return {name: chunks for damage in found for name, chunks in damage.items()}

    def dataset(
        self, group: str = "", chunks: Any = None, without: Collection[str] = ()
    ) -> xr.Dataset:
        """Return a group unchecked, reading the chunks in `without` as empty."""
        store = self._store
        if without:
            store = _Without(store)
            store.hidden = without
        try:
            opened = xr.open_zarr(
                store,
                group=(self._inside + group).strip("/") or None,
                chunks=chunks,
                consolidated=self._consolidated and not self._inside,
                zarr_format=3,
            )
            # Selecting by a lazy coordinate fails, and so does `idxmax` over NumPy's own strings.
            coordinates = opened.coords.to_dataset().load(scheduler="synchronous").variables
            opened = opened.assign_coords(
                {
                    name: (values.dims, values.to_numpy().astype(object))
                    if values.dtype.kind == "T"
                    else values
                    for name, values in coordinates.items()
                }
            )
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{self.path} is a damaged cube: {error}") from error
        opened = opened if group else migrate(opened)
        opened.attrs = portable(opened.attrs)
        opened.encoding["source"] = str(self.path.absolute())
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
    restore(path := local_path(path))
    folder = path.stat() if path.exists() else None
    try:
        return _open_whole(path, paths)
    except (InputError, OSError):
        if folder is None or (path.exists() and os.path.samestat(folder, path.stat())):
            raise
    # A running study has just swapped in a larger cube.
    return open(path, paths=paths)


def _open_whole(path: Path, paths: bool) -> xr.Dataset:
    reader = Reader(path)
    if damage := reader.damage():
        raise Damaged.of(path, damage)
    cube = reader.dataset(chunks={})
    if paths and reader.has_paths:
        stored = reader.dataset(PATHS, chunks={})
        # A cube with daily arrays has a dimension called `date`.
        stored = stored.rename({"date": "step_date"} if "date" in stored.data_vars else {})
        cube = cube.assign({name: values.variable for name, values in stored.data_vars.items()})
    return cube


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
    paths = reader.dataset(PATHS, chunks={})
    positions = {}
    for dim in set(paths.indexes) & set(cube.coords):
        # By position, as `sel` would take a boolean axis's labels for a mask.
        found = paths.indexes[dim].get_indexer(cube[dim].to_numpy().ravel())
        if (found < 0).any():
            return None
        positions[dim] = found if cube[dim].ndim else found[0]
    return paths.isel(positions)
