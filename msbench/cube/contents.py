"""Reads a whole cube's layout and results, and writes a new cube from those of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from msbench._arrays import Mask
from msbench.cube import damage as damages
from msbench.cube.attributes import FORMAT, Attributes
from msbench.cube.damage import Damaged
from msbench.cube.growth import swap_in
from msbench.cube.layout import EVERYTHING, Layout, as_seeds
from msbench.cube.lookups import Table, checksum, stored_table, table
from msbench.cube.migration import migrate, with_equivalent_versions
from msbench.cube.opening import dataset, stored_paths
from msbench.cube.reader import Reader
from msbench.cube.status import DIGEST, LOOKUPS, Status
from msbench.cube.store import Store
from msbench.errors import InputError, argument

_LOST = "a part of its results was lost to damage"


def differ(name: str, one: Any, other: Any) -> Any:
    """Say where values of a variable differ by more than another processor's rounding."""
    relative, absolute = (1e-11, 1e-9) if name == DIGEST else (1e-6, 1e-12)
    return ~np.isclose(one, other, relative, absolute, equal_nan=True)


@dataclass(frozen=True)
class Contents:
    """A cube that has been read. `stale` says that the store must be written afresh."""

    cube: xr.Dataset
    paths: xr.Dataset | None
    attributes: Attributes
    layout: Layout
    status: NDArray[np.int8]
    stale: bool = False

    @classmethod
    def read(cls, path: Path, *, salvage: bool = False, check: bool = True) -> Self:
        """Refuse a damaged cube, or with `salvage` return what is left of it."""
        reader = Reader(path)
        damage = reader.damage() if check else {}
        if damage and not salvage:
            raise Damaged.of(path, damage)
        hidden = set(damages.keys(reader.root, damage))
        cube, *paths = (dataset(reader, group, without=hidden) for group in reader.groups)
        if damage:
            cube = _with_coordinates(cube, [name for name in damage if damage[name]], path)
            cube = _with_losses(cube, damages.lost_runs(reader.root, damage), "status" in damage)
        stale = bool(damage) or reader.format != FORMAT
        return cls._checked(cube, next(iter(paths), None), str(path), stale)

    @classmethod
    def of(cls, cube: xr.Dataset, name: str) -> Self:
        """Take an opened cube, or a selection that keeps its dimensions and variables."""
        if "msbench_format" not in cube.attrs:
            raise InputError(f"{name} is not an msbench cube.")
        paths, cube = stored_paths(cube), migrate(cube)
        # `where` leaves NaN for the runs that it drops.
        blanks = dict.fromkeys([*LOOKUPS, "checksum"], 0) | {"status": int(Status.SKIPPED)}
        masked = [key for key in blanks if key in cube and cube[key].dtype.kind == "f"]
        cube = cube.assign({key: cube[key].fillna(blanks[key]).astype(np.int32) for key in masked})
        contents = cls._checked(cube, paths, name, stale=False)
        for lookup in LOOKUPS:
            table(contents.cube, lookup)
        return contents

    @classmethod
    def _checked(cls, cube: xr.Dataset, paths: xr.Dataset | None, name: str, stale: bool) -> Self:
        attributes = Attributes.read(cube.attrs)
        identity = attributes.identity
        metrics = ["seconds", *identity.metrics]
        dims = tuple(map(str, cube["status"].dims)) if "status" in cube else ()
        labelled: dict[str, Any] = {"algorithm": identity.algorithms}
        labelled |= {"dataset": identity.datasets} if identity.datasets else {}
        if (
            not {*LOOKUPS, *metrics, *identity.daily, *dims} <= set(cube.variables)
            or dims[:1] + dims[-1:] != ("seed", "algorithm")
            or not {*attributes.scenario.grid, *labelled} <= set(dims)
            or not all(set(cube.indexes[dim]) <= set(labelled[dim]) for dim in labelled)
            or not all(cube.indexes[dim].is_unique and cube.sizes[dim] for dim in dims)
        ):
            raise InputError(f"{name} is only a part of an msbench cube, or a mix of several.")
        axes = {dim: cube[dim].to_numpy().tolist() for dim in dims[1:]}
        kept = {f"{dim}s": {k: labelled[dim][k] for k in axes[dim]} for dim in labelled}
        layout = Layout(
            seeds=as_seeds(cube["seed"].to_numpy()),
            axes=axes,
            identity=with_equivalent_versions(identity.replace(**kept)),
            metrics={name: _plain(cube[name].attrs) for name in metrics},
            steps=0 if paths is None else paths.sizes["step"],
            daily={name: _plain(cube[name].attrs) for name in identity.daily},
            dates=tuple(_numbers(cube["date"].variable).tolist()) if identity.daily else (),
        )
        status = cube["status"].to_numpy().astype(np.int8)
        return cls(cube, paths, attributes, layout, status, stale)

    def finished(self) -> Mask:
        """Mark the runs that were tried, including skipped ones that the algorithm declined."""
        declined = self.cube["reason"].to_numpy() > 0
        return (self.status != Status.PENDING) & ((self.status != Status.SKIPPED) | declined)

    def variable(self, name: str) -> xr.Variable | None:
        group, _, inside = name.rpartition("/")
        held = self.paths if group else self.cube
        return None if held is None or inside not in held.data_vars else held[inside].variable

    def aligned(self, values: NDArray[Any], layout: Layout) -> NDArray[Any]:
        """Return a value for each run with its axes in the order of another layout's."""
        return values.transpose([self.layout.dims.index(dim) for dim in layout.dims])


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    return {k: v.tolist() if isinstance(v, np.generic) else v for k, v in attributes.items()}


def _numbers(variable: xr.Variable) -> NDArray[Any]:
    values = variable.to_numpy()
    return values.astype("datetime64[ns]").view(np.int64) if values.dtype.kind == "M" else values


def _with_losses(cube: xr.Dataset, lost: Mask, status_lost: bool) -> xr.Dataset:
    """Give a result that lost a part a reason, so that it stays until `--retry` can redo it."""
    status, reason = cube["status"].to_numpy(), cube["reason"].to_numpy()
    ok = status == Status.OK
    for name in ["seconds", *Attributes.read(cube.attrs).identity.metrics] if status_lost else ():
        ok |= (status == Status.PENDING) & cube[name].notnull().to_numpy()
    texts = [*stored_table(cube, "reason"), _LOST]
    reason = np.where(lost, ok * (len(texts) - 1), reason)
    return cube.assign(
        status=cube["status"].copy(data=np.where(lost, ok, status)),
        reason=cube["reason"].copy(data=reason).assign_attrs(messages=texts),
    )


def _with_coordinates(cube: xr.Dataset, lost: list[str], path: Path) -> xr.Dataset:
    """Put back the axes that were lost. Other coordinates follow from the identity."""
    attributes = Attributes.read(cube.attrs)
    # Format 1 recorded only the latest grid, whose text values may have been reordered.
    grid = attributes.scenario.grid.items()
    known = {axis: v for axis, v in grid if len(v) == 1 or not isinstance(v[0], str)}
    known |= {"algorithm": list(attributes.identity.algorithms), "seed": [[0, cube.sizes["seed"]]]}
    known |= attributes.axes
    known["seed"] = np.concatenate([np.arange(*stretch) for stretch in known["seed"]]).tolist()
    for axis in set(lost) & set(cube["status"].dims):
        if len(known.get(axis, ())) != cube.sizes[axis]:
            raise Damaged(
                f"{path} is damaged: its axis `{axis}` is lost for good; "
                f"{argument('rerun', EVERYTHING)} starts afresh."
            )
        cube = cube.assign_coords({axis: known[axis]})
    if "date" in lost and attributes.identity.daily:
        cube = cube.drop_dims("date")
        cube.attrs["identity"] = attributes.identity.replace(daily=[]).model_dump()
    return cube


def rebuild(
    path: Path,
    layout: Layout,
    attributes: Attributes,
    status: NDArray[np.int8],
    sources: Sequence[tuple[Contents, Mask]],
) -> None:
    """Put a cube of this layout at `path`. Needs `sole_writer`.

    Each source's mask marks the runs, in the new layout, whose results are copied from it. Where
    masks overlap, the first source that has a value gives it.
    """

    def build(folder: Path) -> None:
        tables = {name: Table() for name in LOOKUPS}
        copies = [_Copy(contents, mask, layout, tables) for contents, mask in sources]
        texts = {name: tables[name].texts for name in LOOKUPS}
        store = Store.create(folder, path, layout, attributes, texts)
        store["status"][:] = status
        for name in layout.variables().keys() - {"status", "checksum"}:
            array = store[name]
            for seeds in _blocks(array, copies):
                block = np.full((seeds.stop - seeds.start, *array.shape[1:]), array.fill_value)
                for copy in reversed(copies):
                    copy.into(block, name, seeds)
                array[seeds] = block
        for seeds in _blocks(store["checksum"], copies):
            store["checksum"][seeds] = checksum({n: store[n][seeds] for n in LOOKUPS}, texts)
        store.consolidate()

    swap_in(path, build)


def reshape(path: Path, layout: Layout) -> None:
    """Give a cube another layout, with all of its results. Needs `sole_writer`."""
    stored = Contents.read(path, check=False)
    rebuild(path, layout, stored.attributes, stored.status, [(stored, stored.finished())])


def _blocks(array: Any, copies: list["_Copy"]) -> list[slice]:
    """Return the stretches of seeds, a chunk long, that have anything to copy."""
    n_seeds, step = array.shape[0], array.chunks[0]
    blocks = [slice(start, min(start + step, n_seeds)) for start in range(0, n_seeds, step)]
    return [seeds for seeds in blocks if any(copy.mask[seeds].any() for copy in copies)]


class _Copy:
    """Moves one cube's results to their places in another layout."""

    def __init__(
        self, source: Contents, mask: Mask, layout: Layout, tables: dict[str, Table]
    ) -> None:
        self.mask, self._source, self._variables = mask, source, layout.variables()
        self._places = dict(zip(layout.dims, layout.positions(source.layout), strict=True))
        self._places.setdefault("date", np.searchsorted(layout.dates, source.layout.dates))
        self._places["step"] = np.arange(source.layout.steps)
        self._codes = {
            name: np.array([table.code(text) for text in stored_table(source.cube, name)])
            for name, table in tables.items()
        }

    def into(self, block: NDArray[Any], name: str, seeds: slice) -> None:
        variable, dims = self._source.variable(name), self._variables[name].dims
        places = self._places["seed"]
        rows = np.flatnonzero((seeds.start <= places) & (places < seeds.stop))
        if variable is None or not rows.size:
            return
        chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
        values = _numbers(variable.isel(seed=chosen).compute().transpose(*dims))
        if name in self._codes:
            values = self._codes[name].take(values, mode="clip")
        index = [places[rows] - seeds.start, *(self._places[dim] for dim in dims[1:])]
        mask: Any = self.mask[seeds] if "algorithm" in dims else self.mask[seeds].any(axis=-1)
        mask = mask[np.ix_(*index[: mask.ndim])]
        mask = mask if mask.ndim == len(dims) else mask[..., None]
        if name not in self._codes:
            mask = mask & ~np.isnan(values) & (values != self._variables[name].fill)
        region = np.ix_(*index)
        block[region] = np.where(mask, values, block[region])
