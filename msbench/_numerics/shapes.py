"""Check a saved model's arrays against a table of types and shapes, as kernels check no bounds."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench.errors import InputError

Arrays = dict[str, NDArray[Any]]
# Each array's type and dimensions. A dimension is a number, or a name that has one size throughout.
Shapes = Mapping[str, tuple[type, str]]


def read_arrays(
    saved: Mapping[str, ArrayLike],
    shapes: Shapes,
    sizes: dict[str, int],
    prefix: str = "",
    may_be_infinite: Collection[str] = (),
) -> Arrays:
    """Return checked copies of the arrays saved as `prefix` + name, and add to `sizes`.

    >>> sizes = {}
    >>> read_arrays({"x": [[1, 2]]}, {"x": (float, "1 assets")}, sizes), sizes
    ({'x': array([[1., 2.]])}, {'assets': 2})
    """
    arrays: Arrays = {}
    for name, (kind, dimensions) in shapes.items():
        key = prefix + name
        require(key in saved, key, "is missing")
        array = np.asarray(saved[key])
        require(np.can_cast(array.dtype, kind, "same_kind"), key, f"holds {array.dtype} values")
        fits = array.ndim == len(dimensions.split()) and all(
            size == (int(dimension) if dimension.isdigit() else sizes.setdefault(dimension, size))
            for dimension, size in zip(dimensions.split(), array.shape, strict=True)
        )
        require(fits, key, f"has shape {array.shape}, which does not fit the other arrays")
        if kind is float and name not in may_be_infinite:
            require(np.isfinite(array).all(), key, "is not finite")
        arrays[name] = array.astype(kind, order="C")
    return arrays


def require(holds: Any, name: str, fault: str) -> None:
    if not holds:
        raise InputError(f"the arrays are damaged, or of another kind of model: {name!r} {fault}.")
