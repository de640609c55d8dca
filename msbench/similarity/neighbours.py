"""Each row's nearest training rows, and the predictions they give."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.errors import InputError


@dataclass(frozen=True)
class Neighbours:
    """Each row's nearest training rows, the nearest first. The earlier row wins a tie.

    Parameters
    ----------
    rows : ndarray of int, shape (rows, k)
        Positions of training rows. A row with fewer than k neighbours is padded with -1.
    values : ndarray of shape (rows, k)
        Their proximities or their distances, and NaN where `rows` is padded.
    """

    rows: Integers
    values: Floats

    @classmethod
    def strongest(cls, blocks: Iterable[csr_array], k: int) -> Self:
        """Return the `k` entries of largest magnitude in each row of some sparse `blocks`."""
        return cls._pick(blocks, k, by_size=True)

    @classmethod
    def nearest(cls, blocks: Iterable[Floats], k: int) -> Self:
        """Return the `k` smallest distances in each row of some dense `blocks`."""
        return cls._pick(map(every_entry, blocks), k, by_size=False)

    @classmethod
    def _pick(cls, blocks: Iterable[csr_array], k: int, by_size: bool) -> Self:
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k = {k!r}: it should be a whole number of at least 1.")
        parts = (best(each.indptr, each.indices, each.data, int(k), by_size) for each in blocks)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def every_entry(block: Floats) -> csr_array:
    """Return a dense block as a sparse one, without the slow search for zeros."""
    n_rows, width = block.shape
    index = np.int32 if block.size < 2**31 else np.int64
    columns = np.tile(np.arange(width, dtype=index), n_rows)
    starts = width * np.arange(n_rows + 1, dtype=index)
    return csr_array((block.ravel(), columns, starts), block.shape)


def inverse_distance(distances: Floats) -> Floats:
    """Return weights that favour nearer rows. Exact matches share all the weight.

    >>> inverse_distance(np.array([[1.0, 2.0, np.nan], [0.0, 0.0, 1.0]])).tolist()
    [[1.0, 0.5, 0.0], [1.0, 1.0, 0.0]]
    """
    exact = distances < 1e-12
    inverse = np.nan_to_num(1 / np.where(exact, 1, distances))
    return np.where(exact.any(axis=1, keepdims=True), exact, inverse)


def vote(rows: Integers, weights: Floats, targets: Floats) -> Floats:
    """Return each row's weighted mean of `targets` (training rows, outputs).

    A row without neighbours gets the mean of all.
    """
    totals = weights.sum(axis=1, keepdims=True)
    sums = np.einsum("ik,iko->io", weights, targets[rows])
    fallback = np.tile(targets.mean(axis=0), (len(rows), 1))
    return np.divide(sums, totals, out=fallback, where=totals != 0)


@kernel
def best(
    starts: Integers, columns: Integers, values: Floats, k: int, by_size: bool
) -> tuple[Integers, Floats]:
    """Return the columns and values of each sparse row's k largest in size, or else smallest."""
    n_rows = len(starts) - 1
    picked, found = np.empty((n_rows, k), np.int64), np.empty((n_rows, k))
    scores, entries = np.empty(k + 1), np.empty(k + 1, np.uint64)
    one = np.uint64(1)  # Unsigned indices spare Numba its check for negative ones.
    for row in range(n_rows):
        kept, bar = 0, -np.inf
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            score = abs(values[entry]) if by_size else -values[entry]
            if score < bar:
                continue
            slot = np.uint64(kept)
            while slot and (
                scores[slot - one] < score
                or (scores[slot - one] == score and columns[entries[slot - one]] > columns[entry])
            ):
                scores[slot], entries[slot] = scores[slot - one], entries[slot - one]
                slot -= one
            scores[slot], entries[slot] = score, entry
            kept = min(kept + 1, k)
            if kept == k:
                bar = scores[k - 1]
        for place in range(k):
            picked[row, place] = columns[entries[place]] if place < kept else -1
            found[row, place] = values[entries[place]] if place < kept else np.nan
    return picked, found
