"""Finds lost and broken chunks. Zarr itself would silently read a missing one as empty."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Zstd
from zarr.codecs import ZstdCodec

from msbench._arrays import Mask
from msbench.cube.status import Status
from msbench.errors import InputError

# Marks a cube whose empty chunks were written too. It is a file, since xarray would copy an
# attribute into stores that it writes without them.
ALL_CHUNKS_WRITTEN = "status/all-chunks-written"
_NEVER_EMPTY = ("seconds", "method", "entry")
# A run has both of these metrics or neither, so a chunk of one implies a chunk of the other.
_TWINS = {"ari": "balanced_accuracy", "balanced_accuracy": "ari"}

Folder = Path | zipfile.Path
Chunk = tuple[int, ...]
# The bad chunks of each array, by its path. There are none where only its metadata is bad.
Damage = dict[str, list[Chunk]]


class Damaged(InputError):
    @classmethod
    def of(cls, path: Path, damage: Damage) -> "Damaged":
        return cls(
            f"{path} is damaged: a part of {', '.join(f'`{name}`' for name in damage)} is missing "
            "or unreadable. `msbench run SCENARIO --retry` recomputes what was lost."
        )


def find_damage(root: zarr.Group, folder: Folder, group: str = "") -> Damage:
    """Check every chunk of the arrays in one group of the cube that lies in `folder`."""
    all_written = (folder / ALL_CHUNKS_WRITTEN).exists()
    status: Any = root.get("status")
    damage: Damage = {}
    arrays: Any = root[group] if group else root
    for name, array in arrays.arrays():
        name = f"{group}/{name}" if group else name
        dims = array.metadata.dimension_names or ()
        of_runs = len(dims) > 1 and name != "status"
        # Whoever wrote the store, these are never empty.
        needed = all_written or name in _NEVER_EMPTY or (dims == (name,) and array.size > 1)
        bad = []
        for chunk in np.ndindex(array.cdata_shape if array.ndim else ()):
            key = array.metadata.encode_chunk_key(chunk)
            if (file := folder / name / key).exists():
                bad += [] if _decodes(array, file.read_bytes()) else [chunk]
                continue
            # Zarr makes a chunk's folder only to write it, so an empty folder has lost its chunk.
            emptied = file.parent.exists() and not any(file.parent.iterdir())
            emptied |= name in _TWINS and (folder / _TWINS[name] / key).exists()
            if (needed or emptied) and (not of_runs or _any_ran(status, array, chunk, needed)):
                bad.append(chunk)
        if bad or not _is_json(folder / name / "zarr.json"):
            damage[name] = bad
    return damage


def _decodes(array: Any, content: bytes) -> bool:
    if array.shards or [type(codec) for codec in array.compressors] != [ZstdCodec]:
        return True  # Not written by msbench.
    try:
        size = len(Zstd().decode(content))
    except (RuntimeError, ValueError, MemoryError):
        return False
    return array.dtype.kind == "T" or size == np.prod(array.chunks) * array.dtype.itemsize


def _is_json(file: Folder) -> bool:
    try:
        json.loads(file.read_bytes())
    except (OSError, KeyError, ValueError):
        return False
    return True


def _any_ran(status: Any, array: Any, chunk: Chunk, needed: bool) -> bool:
    """Say if any run that a chunk covers was tried, in which case its absence is a loss."""
    dims = array.metadata.dimension_names
    if status is None or set(status.metadata.dimension_names[:-1]) - set(dims):
        return False
    try:
        codes = status[_runs_of(array, chunk, status.metadata.dimension_names)]
    except (RuntimeError, ValueError):  # `status` is damaged itself.
        return needed
    if array.basename == "seconds":
        return bool((codes == Status.OK).any())
    return bool(((codes != Status.PENDING) & (codes != Status.SKIPPED)).any())


def _runs_of(array: Any, chunk: Chunk, dims: tuple[str, ...]) -> tuple[slice, ...]:
    sides = zip(array.metadata.dimension_names, chunk, array.chunks, strict=True)
    region = {dim: slice(at * size, (at + 1) * size) for dim, at, size in sides}
    return tuple(region.get(dim, slice(None)) for dim in dims)


def lost_runs(root: zarr.Group, damage: Damage) -> Mask:
    """Return the runs that had a value in a bad chunk."""
    status: Any = root["status"]
    lost = np.zeros(status.shape, dtype=bool)
    for name, chunks in damage.items():
        array: Any = root[name]
        for chunk in chunks if array.ndim > 1 or name == "date" else ():
            lost[_runs_of(array, chunk, status.metadata.dimension_names)] = True
    return lost


def keys(root: zarr.Group, damage: Damage) -> Iterator[str]:
    for name, chunks in damage.items():
        array: Any = root[name]
        yield from (f"{array.path}/{array.metadata.encode_chunk_key(chunk)}" for chunk in chunks)
