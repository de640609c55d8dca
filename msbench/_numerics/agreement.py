"""How well two labellings of the same days agree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench._arrays import Integers
from msbench.errors import InputError


def adjusted_rand(a: ArrayLike, b: ArrayLike) -> float:
    """Return the adjusted Rand index (Hubert and Arabie 1985): 1 if alike, about 0 by chance.

    Labels are names only; -1 is a label like any other.

    >>> adjusted_rand([0, 0, 1, 1], ["up", "up", "down", "down"])
    1.0
    """
    first, second = np.asarray(a), np.asarray(b)
    if first.ndim != 1 or first.shape != second.shape:
        raise InputError(
            f"give two label paths of one length; the shapes are {first.shape} and {second.shape}."
        )
    if first.size < 2:
        return 1.0
    first, second = _codes(first), _codes(second)
    both = _codes(first * (second.max() + 1) + second)
    in_first, in_second, in_both = map(_pairs_alike, (first, second, both))
    # Python's integers keep these products exact.
    n_pairs = first.size * (first.size - 1) // 2
    chance = in_first * in_second
    room = n_pairs * (in_first + in_second) - 2 * chance
    return 2 * (n_pairs * in_both - chance) / room if room else 1.0


def _codes(labels: NDArray[Any]) -> Integers:
    """Number the labels below the count of days, so that memory is linear however many differ."""
    if labels.dtype.kind in "iu":
        codes = labels.astype(np.int64)
        if codes.view(np.uint64).max() < labels.size:  # As unsigned, a negative label is huge.
            return codes
    if labels.dtype.kind == "f" and np.isnan(labels).any():
        raise InputError(f"the label of day {np.isnan(labels).argmax()} is missing (NaN).")
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)


def _pairs_alike(codes: Integers) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ sizes - codes.size) // 2
