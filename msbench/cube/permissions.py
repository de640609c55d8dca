"""A cube keeps its permissions as it is written, and a read-only one is left alone."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarr.storage import LocalStore


def is_read_only(cube: Path) -> bool:
    """Check the modes as well as access, since root has access to read-only files too."""
    parts = [cube, cube / "zarr.json", *cube.glob("*/zarr.json"), *cube.glob("*/c")]
    return not all(os.access(part, os.W_OK) and part.stat().st_mode & 0o222 for part in parts)


def _copy_permissions(model: os.stat_result, path: Path) -> None:
    found = path.stat()
    with suppress(PermissionError):  # Another user owns it, or we are not in the group.
        if found.st_gid != model.st_gid:
            os.chown(path, -1, model.st_gid)
    with suppress(PermissionError):
        if found.st_mode != model.st_mode:
            path.chmod(stat.S_IMODE(model.st_mode))


def make_folder_like(cube: Path, folder: Path) -> None:
    """Make a folder that is never more open than the cube, if there is one."""
    folder.mkdir(mode=0o700 if cube.exists() else 0o777, parents=True)
    if cube.exists():
        _copy_permissions(cube.stat(), folder)


class StoreLike(LocalStore):
    """Gives what it writes the permissions of the folder `cube`, and of the metadata there."""

    def __init__(self, root: Path, cube: Path | None = None, **options: Any) -> None:
        super().__init__(root, **options)
        metadata = (cube or root) / "zarr.json"
        self._models = (metadata.stat(), metadata.parent.stat()) if metadata.exists() else None

    def match(self, key: str) -> None:
        if self._models is not None:
            _copy_permissions(self._models[0], self.root / key)
            for parent in Path(key).parents[:-1]:
                _copy_permissions(self._models[1], self.root / parent)

    async def set(self, key: str, value: Any) -> None:
        await super().set(key, value)
        self.match(key)

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        await super().set_if_not_exists(key, value)
        self.match(key)
