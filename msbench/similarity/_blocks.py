"""Work in blocks of rows, which bounds memory."""

import numpy as np
from numpy.typing import ArrayLike

from msbench._arrays import Indices
from msbench.errors import InputError

# Entries worked on at once.
BLOCK_ENTRIES = 500_000


def positions(rows: ArrayLike | None, n_rows: int) -> Indices:
    """Return checked positions of rows; None is all of them."""
    if rows is None:
        return np.arange(n_rows)
    wanted = np.ravel(rows)
    are_whole = wanted.size and wanted.dtype.kind in "iu"
    if not (are_whole and 0 <= wanted.min() <= wanted.max() < n_rows):
        raise InputError(f"rows must be positions from 0 to {n_rows - 1}.")
    return wanted.astype(np.intp)


def in_blocks(rows: Indices, entries: ArrayLike) -> list[Indices]:
    """Split rows, in order, given the entries that each needs."""
    filled = np.broadcast_to(entries, len(rows)).cumsum() // BLOCK_ENTRIES
    return np.split(rows, np.flatnonzero(np.diff(filled)) + 1)
