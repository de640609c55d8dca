"""A cube on disk: consolidated Zarr 3, in the format of docs/reference/cube.md."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from msbench._arrays import Indices
from msbench.cube.attributes import Attributes
from msbench.cube.damage import ALL_CHUNKS_WRITTEN
from msbench.cube.layout import DATE_UNITS, PATHS, Layout, as_array
from msbench.cube.permissions import StoreLike, make_folder_like
from msbench.cube.status import LOOKUPS

# Empty chunks are written too, so that a missing chunk always means damage.
_KEEP_EMPTY: Any = {"write_empty_chunks": True}
_COMPRESSOR = ZstdCodec(checksum=True)
Row = tuple[Indices | slice, Any]  # where values go along the last axis, and the values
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
    """A cube open for writing. What is written gets the permissions of `like`, or its own."""

    def __init__(self, path: Path, like: Path | None = None) -> None:
        self._files = StoreLike(path, like)
        self._arrays: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            array = zarr.open_array(self._files, path=name, mode="r+", zarr_format=3)
            self._arrays[name] = array.with_config(_KEEP_EMPTY)
        return self._arrays[name]

    @classmethod
    def create(
        cls,
        path: Path,
        like: Path,
        layout: Layout,
        attributes: Attributes,
        tables: Mapping[str, list[str]],
    ) -> "Store":
        """Create a cube with no results. The caller writes `status`, and consolidates."""
        make_folder_like(like, path)
        store = cls(path, like)
        stored = _with_layout(attributes, layout).as_stored()
        root = zarr.create_group(store._files, zarr_format=3, attributes=stored)
        sizes, described = layout.sizes, layout.descriptions()
        axes = {k: ((k,), v) for k, v in {"seed": as_array(layout.seeds), **layout.axes}.items()}
        for group in [root, root.create_group(PATHS)] if layout.steps else [root]:
            for name, (dims, values) in (axes | described).items():
                _write_coordinate(group, name, dims, values)
        if layout.daily:
            _write_coordinate(root, "date", ("date",), layout.dates, DATE_UNITS)
        for name, (dims, dtype, fill, about) in layout.variables().items():
            shape = tuple(sizes[dim] for dim in dims)
            if dims == layout.dims:
                chunks = _chunks(shape, _RUNS_PER_CHUNK)
            else:
                chunks = (*_chunks(shape[:-1], _PATHS_PER_CHUNK), min(shape[-1], _STEPS_PER_CHUNK))
            named = [key for key, (along, _) in described.items() if set(along) <= set(dims)]
            table = {LOOKUPS[name]: tables[name]} if name in LOOKUPS else {}
            store._arrays[name] = root.create_array(
                name,
                shape=shape,
                chunks=chunks,
                dtype=dtype,
                fill_value=fill,
                dimension_names=dims,
                attributes={**about, **table, "coordinates": " ".join(named)},
                compressors=_COMPRESSOR,
                config=_KEEP_EMPTY,
            )
        (path / ALL_CHUNKS_WRITTEN).touch()
        store._files.match(ALL_CHUNKS_WRITTEN)
        return store

    def consolidate(self) -> None:
        with _no_format_warnings():
            zarr.consolidate_metadata(self._files)

    def describe(self, attributes: Attributes) -> None:
        """Update root attributes, through a handle that keeps the consolidated metadata."""
        self.consolidate()
        with _no_format_warnings():
            zarr.open_group(self._files, mode="r+").attrs.update(attributes.as_stored())

    def scatter(self, columns: Mapping[str, Any], index: tuple[Indices, ...]) -> None:
        """Write one value for each run to each variable, in the order given."""
        for name, values in columns.items():
            self[name].vindex[index] = values

    def scatter_rows(self, name: str, index: tuple[Indices, ...], rows: list[Row | None]) -> None:
        """Replace the row at each index, unless None is given for it."""
        array = self[name]
        for region, members, within in _by_chunk(array, index):
            block = array[region]
            for member, *at in zip(members, *within, strict=True):
                if (row := rows[member]) is not None:
                    target = block[tuple(at)]
                    target[:] = array.fill_value
                    target[row[0]] = row[1]
            array[region] = block


def _by_chunk(array: Any, index: tuple[Indices, ...]) -> Iterator[tuple[Any, Indices, Any]]:
    """Yield the region of each chunk that `index` touches, its members, and their places in it."""
    chunks = np.array(array.chunks[: len(index)])
    points = np.column_stack(index)
    corners = points // chunks * chunks
    keys = np.ravel_multi_index(tuple(corners.T), array.shape[: len(index)])
    for key in np.unique(keys):
        members = np.flatnonzero(keys == key)
        corner = corners[members[0]]
        region = tuple(map(slice, corner.tolist(), (corner + chunks).tolist()))
        yield region, members, tuple((points[members] - corner).T)


def _with_layout(attributes: Attributes, layout: Layout) -> Attributes:
    seeds = as_array(layout.seeds)
    stretches = np.split(seeds, np.flatnonzero(np.diff(seeds) != 1) + 1)
    axes = {"seed": [[int(each[0]), int(each[-1]) + 1] for each in stretches]} | layout.axes
    return attributes.replace(identity=layout.identity, axes=axes)


def _write_coordinate(
    group: zarr.Group, name: str, dims: tuple[str, ...], values: Any, attributes: Any = None
) -> None:
    text = isinstance(values[0], str)
    data = np.asarray(values, dtype=object if text else None)
    group.create_array(
        name,
        shape=data.shape,
        chunks=tuple(min(length, 2**20) for length in data.shape),
        dtype=str if text else data.dtype,
        dimension_names=dims,
        attributes=attributes,
        compressors=_COMPRESSOR,
        config=_KEEP_EMPTY,
    )[...] = data
