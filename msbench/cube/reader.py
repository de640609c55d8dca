"""Finds and checks a stored cube with Zarr alone, which starts much sooner than xarray."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import zarr
from zarr.storage import LocalStore, WrapperStore, ZipStore

from msbench.cube.attributes import FORMAT
from msbench.cube.damage import Damage, Damaged, Folder, find_damage
from msbench.cube.growth import restore
from msbench.cube.layout import PATHS
from msbench.errors import InputError, local_path

_Read = TypeVar("_Read")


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
        self.path, self.inside = path, ""
        self._folder: Folder = path
        self._store: Any = LocalStore(path.absolute(), read_only=True)
        if path.is_file() and zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            roots = [name for name in archive.namelist() if Path(name).name == "zarr.json"]
            self.inside = min(roots, key=len, default="").removesuffix("zarr.json")
            self._folder = zipfile.Path(archive, self.inside)
            self._store = ZipStore(path.absolute(), mode="r")
        self.format, self.consolidated = self._read_header()
        try:
            self.root = zarr.open_group(self._store, path=self.inside, mode="r")
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{path} is a damaged cube: {error}") from error

    def _read_header(self) -> tuple[int, bool]:
        try:
            metadata = json.loads((self._folder / "zarr.json").read_bytes())
            found = metadata["attributes"]["msbench_format"]
            newer = found > FORMAT
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            has_runs = (self._folder / "status" / "zarr.json").exists()
            or_else = ", or its zarr.json is damaged" if has_runs else ""
            raise InputError(f"{self.path} is not an msbench cube{or_else}.") from None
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

    def store(self, without: Collection[str] = ()) -> Any:
        """Return the Zarr store, in which the chunks in `without` read as empty."""
        if not without:
            return self._store
        store = _Without(self._store)
        store.hidden = without
        return store


def read_whole(path: str | Path, read: Callable[[Reader], _Read]) -> _Read:
    """Return what `read` makes of a cube, or refuse a damaged one."""
    restore(path := local_path(path))
    folder = path.stat() if path.exists() else None
    try:
        reader = Reader(path)
        if damage := reader.damage():
            raise Damaged.of(path, damage)
        return read(reader)
    except (InputError, OSError):
        if folder is None or (path.exists() and os.path.samestat(folder, path.stat())):
            raise
    # A running study has just swapped in a larger cube.
    return read_whole(path, read)
