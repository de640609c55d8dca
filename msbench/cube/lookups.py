"""The tables of text that `reason` and `processor` index, which are private to each cube.

`xarray.concat` and `xarray.merge` keep one cube's tables for the codes of all. Each run's
`checksum`, whose halves hash its two texts, detects that.
"""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numpy.typing import NDArray

from msbench.cube.attributes import Attributes
from msbench.cube.status import LOOKUPS
from msbench.errors import InputError

_BITS = {"reason": 0x0000FFFF, "processor": 0x7FFF0000}
# Messages can hold a different number each time; past this many, only their kind is kept.
_MOST_TEXTS = 2000


class Table:
    """Gives each text a code, and keeps it."""

    def __init__(self, texts: Sequence[str] = ("",)) -> None:
        self.texts = list(texts)
        self._codes = {text: code for code, text in enumerate(texts)}

    def code(self, text: str) -> int:
        if text not in self._codes and len(self.texts) >= _MOST_TEXTS:
            kind = text.partition(":")[0] if len(self.texts) < 2 * _MOST_TEXTS else "Failure"
            text = f"{kind}: (too many different messages to keep; replay the run)"
        if text not in self._codes:
            self._codes[text] = len(self.texts)
            self.texts.append(text)
        return self._codes[text]


def _hashes(name: str, texts: Sequence[str]) -> NDArray[np.int32]:
    return np.array([zlib.crc32(text.encode()) & _BITS[name] for text in texts], dtype=np.int32)


def checksum(codes: Mapping[str, Any], tables: Mapping[str, Sequence[str]]) -> NDArray[np.int32]:
    """Return the checksums of runs, from their codes and the table of each of `LOOKUPS`."""
    first, second = (_hashes(n, tables[n]).take(codes[n], mode="clip") for n in LOOKUPS)
    return first | second


def stored_table(cube: xr.Dataset, name: str) -> list[str]:
    """Return a variable's table, unchecked. NetCDF turns a list of one text into that text."""
    texts = cube[name].attrs.get(LOOKUPS[name], "")
    return [texts] if isinstance(texts, str) else list(texts)


def table(cube: xr.Dataset, name: str) -> list[str]:
    """Return the texts that `reason` or `processor` indexes, or refuse if they are not its own."""
    texts = stored_table(cube, name)
    codes = cube[name].fillna(0).to_numpy().astype(np.int16, copy=False)
    on_disk = Path(cube.encoding.get("source", "")) / name
    if codes.max(initial=0) >= len(texts) and (on_disk / "zarr.json").exists():
        # The cube is being written, and its table has grown since it was opened.
        texts = list(zarr.open_array(on_disk, mode="r").attrs[LOOKUPS[name]])  # type: ignore[arg-type]
    own = codes.max(initial=0) < len(texts)
    if own and "checksum" in cube:
        dims = cube[name].dims
        found = cube["checksum"].fillna(0).transpose(*dims).to_numpy().astype(np.int32)
        # A run that is being written has its codes before its checksum.
        written = (cube["status"].transpose(*dims).to_numpy() > 0) & (codes > 0)
        own = not (written & (found & _BITS[name] != _hashes(name, texts)[codes])).any()
    elif own and name == "reason":
        # A selection has dropped the checksums, but the attributes say which runs the cube had.
        own = not ((codes > 0) & _is_foreign(cube, name)).any()
    if not own:
        raise InputError(
            f"this dataset's `{name}` has codes from another cube's table of {LOOKUPS[name]}, as "
            "after xarray's concat or merge. Join cubes with msbench.merge, which recodes them."
        )
    return texts


def _is_foreign(cube: xr.Dataset, name: str) -> NDArray[np.bool_]:
    """Mark the runs that lie outside the axes of the cube whose attributes the dataset has."""
    attributes = Attributes.read(cube.attrs)
    axes: dict[str, Any] = dict(attributes.axes)
    if names := attributes.identity.algorithm_names:
        axes["algorithm"] = names
    if "seed" in axes:
        axes["seed"] = np.concatenate([np.arange(*stretch) for stretch in axes["seed"]])
    foreign = xr.Variable(cube[name].dims, np.zeros(cube[name].shape, dtype=bool))
    for axis in axes.keys() & cube.indexes.keys() & set(foreign.dims):
        foreign = foreign | xr.Variable([axis], ~cube.indexes[axis].isin(axes[axis]))
    return foreign.to_numpy()


def messages(cube: xr.Dataset) -> list[str]:
    return table(cube, "reason") if "reason" in cube else [""]


def models(cube: xr.Dataset) -> list[str]:
    return table(cube, "processor") if "processor" in cube else [""]
