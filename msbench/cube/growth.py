"""Changes a cube's shape safely: build the new one beside it, then swap the two.

Axes stay sorted, so growth can move any cell. A kill leaves the old cube, the new one, or, between
the two renames, both under hidden names, which the next command puts right.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zarr
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from msbench._arrays import Mask
from msbench.cube.attributes import Attributes
from msbench.cube.layout import Layout, another_cube
from msbench.cube.store import LABELS, LOOKUPS, Store, create_store
from msbench.errors import InputError


def _beside(cube: Path, role: str) -> Path:
    cube = cube.resolve()
    return cube.with_name(f".{cube.name}.{role}")


@contextmanager
def sole_writer(cube: Path) -> Iterator[None]:
    """Hold the cube's lock, which the system frees when a process dies, and finish any swap."""
    lock = FileLock(_beside(cube, "lock"), timeout=1)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another msbench is writing to {cube}; wait for it, or {another_cube()}."
        ) from None
    try:
        _finish_swap(cube)
        yield
    finally:
        lock.release()


def restore(cube: Path) -> None:
    """Bring back a cube whose writer was killed in mid-swap."""
    if not cube.exists() and _beside(cube, "old").exists():
        with sole_writer(cube):
            pass


def _finish_swap(cube: Path) -> None:
    cube, old, new, trash = cube.resolve(), *(_beside(cube, r) for r in ("old", "new", "trash"))
    if old.exists():
        if new.exists():
            new.rename(cube)
        _keep_users_files(old, cube)
        old.rename(trash)
    for leftover in (new, trash):
        shutil.rmtree(leftover, ignore_errors=True)


def _keep_users_files(old: Path, cube: Path) -> None:
    if not (old / "zarr.json").exists():
        return
    layout = Store(old).layout()
    ours = {"zarr.json", "status", "labels", *LOOKUPS, *layout.dims, *layout.metrics}
    ours.update(layout.algorithm_coordinates())
    for entry in [entry for entry in old.iterdir() if entry.name not in ours]:
        # A variable that the user added has the old shape, and would stop the cube from opening.
        is_variable = (entry / "zarr.json").exists() and isinstance(
            zarr.open(entry, mode="r"), zarr.Array
        )
        target = cube / "before-growth" / uuid.uuid4().hex[:8] if is_variable else cube
        target.mkdir(parents=True, exist_ok=True)
        entry.rename(target / entry.name)


def rebuild(
    path: Path, layout: Layout, attributes: Attributes, status: NDArray[np.int8], kept: Mask | None
) -> None:
    """Replace the cube with one of this layout. Needs `sole_writer`.

    `kept` marks the runs, in the new layout, whose results are copied. With None the old cube, if
    there is one, is not read.
    """
    cube, new = path.resolve(), _beside(path, "new")
    try:
        target = create_store(new, layout, attributes)
        target["status"][:] = status
        if kept is not None:
            _copy_results(Store(cube), target, layout, kept)
        target.consolidate()
    except BaseException:
        shutil.rmtree(new, ignore_errors=True)
        raise
    if cube.exists():
        cube.rename(_beside(cube, "old"))
    new.rename(cube)
    _finish_swap(cube)


def _copy_results(source: Store, target: Store, layout: Layout, all_kept: Mask) -> None:
    stored = source.layout()
    for name, table in LOOKUPS.items():
        target[name].attrs[table] = source[name].attrs[table]
    names = [*LOOKUPS, *stored.metrics]
    if stored.has_labels:
        target[LABELS].resize((*layout.shape, source[LABELS].shape[-1]))
        names.append(LABELS)
    positions = layout.positions(stored)
    for name in names:
        old, new = source[name], target[name]
        for start in range(0, stored.seeds, new.chunks[0]):
            seeds = slice(start, min(start + new.chunks[0], stored.seeds))
            kept = all_kept[seeds]
            if kept.any():
                block = np.full((len(kept), *new.shape[1:]), new.fill_value, dtype=new.dtype)
                block[np.ix_(np.arange(len(kept)), *positions)] = old[seeds]
                block[~kept] = new.fill_value
                new[seeds] = block
