"""A cube on disk: plain Zarr, format 3, consolidated. docs/cube.md describes the format."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from msbench._arrays import Indices
from msbench.cube.attributes import Attributes
from msbench.cube.layout import Layout
from msbench.cube.status import Status
from msbench.errors import InputError

LABELS = "labels/labels"
LOOKUPS = {"reason": "messages", "processor": "models"}
_RUNS_PER_CHUNK = 32_768
_PATHS_PER_CHUNK = 128
_STEPS_PER_CHUNK = 2048


@contextmanager
def _no_format_warnings() -> Iterator[None]:
    """Zarr warns that consolidation is not in its specification, and of users' stray files."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|Object at .* is not recognized")
        yield


def _chunks(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Fill a chunk from the last axis back, so that consecutive runs share one."""
    lengths = []
    for length in reversed(shape):
        lengths.append(max(1, min(length, size)))
        size //= length
    return tuple(reversed(lengths))


class Store:
    """Reads metadata from each array, since the consolidated copy may be a step behind."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        self._root = zarr.open_group(path, mode="r+" if writable else "r", use_consolidated=False)
        self._arrays: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            self._arrays[name] = self._root[name]
        return self._arrays[name]

    @property
    def attributes(self) -> Attributes:
        return Attributes.read(self._root.attrs)

    def layout(self) -> Layout:
        identity = self.attributes.identity
        names = ["status", *LOOKUPS, "seconds", *identity.metrics]
        status = self["status"] if all(name in self._root for name in names) else None
        if (
            status is None
            or not identity.algorithms
            or status.metadata.dimension_names[:: status.ndim - 1 or 1] != ("seed", "algorithm")
            or not np.array_equal(self["seed"][:], np.arange(status.shape[0]))
        ):
            raise InputError(f"{self.path} is only a part of an msbench cube.")
        return Layout(
            seeds=status.shape[0],
            axes={name: self[name][:].tolist() for name in status.metadata.dimension_names[1:]},
            identity=identity,
            metrics={name: dict(self[name].attrs) for name in ("seconds", *identity.metrics)},
            has_labels="labels" in self._root,
        )

    def consolidate(self) -> None:
        with _no_format_warnings():
            zarr.consolidate_metadata(self.path)

    def describe(self, attributes: Attributes) -> None:
        """Update root attributes, through a handle that keeps the consolidated metadata."""
        self.consolidate()
        with _no_format_warnings():
            zarr.open_group(self.path, mode="r+").attrs.update(attributes.as_stored())

    def scatter(self, name: str, index: tuple[Indices, ...], values: Any) -> None:
        """Write one value, or one label path, per run; each chunk is rewritten once."""
        array = self[name]
        chunks = np.array(array.chunks[: len(index)])
        points = np.column_stack(index)
        corners = points // chunks * chunks
        keys = np.ravel_multi_index(tuple(corners.T), array.shape[: len(index)])
        for key in np.unique(keys):
            members = np.flatnonzero(keys == key)
            corner = corners[members[0]]
            region = tuple(map(slice, corner.tolist(), (corner + chunks).tolist()))
            block = array[region]
            block[tuple((points[members] - corner).T)] = values[members]
            array[region] = block


def create_store(path: Path, layout: Layout, attributes: Attributes) -> Store:
    """Create a cube in which every run is pending. The caller consolidates it."""
    root = zarr.create_group(path, zarr_format=3, attributes=attributes.as_stored())
    extra = _write_coordinates(root, layout)
    flags = {
        "long_name": "What became of the run",
        "flag_values": [int(status) for status in Status],
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    }
    variables: dict[str, tuple[str, float, dict[str, Any]]] = {
        "status": ("int8", 0, flags),
        "reason": ("int16", 0, {"long_name": "Index into messages", "messages": [""]}),
        "processor": ("int16", 0, {"long_name": "Index into models", "models": [""]}),
        **{name: ("float64", np.nan, about) for name, about in layout.metrics.items()},
    }
    for name, (dtype, fill, about) in variables.items():
        root.create_array(
            name,
            shape=layout.shape,
            chunks=_chunks(layout.shape, _RUNS_PER_CHUNK),
            dtype=dtype,
            fill_value=fill,
            dimension_names=layout.dims,
            attributes=about | {"coordinates": extra},
        )
    if layout.has_labels:
        group = root.create_group("labels")
        _write_coordinates(group, layout)
        group.create_array(
            "labels",
            shape=(*layout.shape, 1),
            chunks=(*_chunks(layout.shape, _PATHS_PER_CHUNK), _STEPS_PER_CHUNK),
            dtype="int32",
            fill_value=-1,
            dimension_names=(*layout.dims, "step"),
            attributes={"long_name": "Label path, padded with -1", "coordinates": extra},
        )
    return Store(path, writable=True)


def _write_coordinates(group: zarr.Group, layout: Layout) -> str:
    """Write them all, and return the names of those that are not dimensions."""
    extra = layout.algorithm_coordinates()
    coordinates: dict[str, Any] = {"seed": np.arange(layout.seeds)} | layout.axes | extra
    for name, values in coordinates.items():
        text = isinstance(values[0], str)
        data = np.asarray(values, dtype=object if text else None)
        group.create_array(
            name,
            shape=data.shape,
            chunks=(min(len(data), 2**20),),
            dtype=str if text else data.dtype,
            dimension_names=["algorithm" if name in extra else name],
        )[:] = data
    return " ".join(extra)
