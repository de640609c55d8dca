"""Each row's nearest training rows, and the predictions they give."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.errors import InputError

# Entries worked on at once, which bounds memory.
BLOCK_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Neighbours:
    """Positions of training rows, nearest first, with their proximities or their distances.

    Both are (rows, k). A row with fewer than k neighbours is padded with -1 and NaN.
    """

    rows: Integers
    values: Floats

    @classmethod
    def strongest(cls, blocks: Iterable[csr_array], k: int) -> Self:
        """Return the entries of largest magnitude in each row."""
        return cls._stack(
            _pick(block.indptr, block.indices, block.data, np.abs(block.data), k)
            for block in blocks
        )

    @classmethod
    def nearest(cls, blocks: Iterable[Floats], k: int) -> Self:
        """Return the smallest distances in each row."""
        return cls._stack(
            _pick(
                np.arange(len(block) + 1) * block.shape[1],
                np.tile(np.arange(block.shape[1]), len(block)),
                block.ravel(),
                -block.ravel(),
                k,
            )
            for block in blocks
        )

    @classmethod
    def _stack(cls, parts: Iterable[tuple[Integers, Floats]]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _pick(
    starts: Integers, columns: Integers, values: Floats, scores: Floats, k: int
) -> tuple[Integers, Floats]:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k = {k!r}: it should be a whole number of at least 1.")
    columns = columns.astype(np.int64, copy=False)
    best = largest(starts.astype(np.int64), columns, scores, int(k))
    return np.append(columns, -1)[best], np.append(values, np.nan)[best]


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
def largest(starts: Integers, columns: Integers, scores: Floats, k: int) -> Integers:
    """Return the positions of each sparse row's k best scores, or -1. Lower columns win ties."""
    best = np.full((len(starts) - 1, k), -1, np.int64)
    for row in range(len(starts) - 1):
        kept = 0
        for entry in range(starts[row], starts[row + 1]):
            slot = kept
            while slot > 0:
                rival = best[row, slot - 1]
                if scores[rival] > scores[entry]:
                    break
                if scores[rival] == scores[entry] and columns[rival] < columns[entry]:
                    break
                if slot < k:
                    best[row, slot] = rival
                slot -= 1
            if slot < k:
                best[row, slot] = entry
                kept = min(kept + 1, k)
    return best


@kernel
def boosting_weights(query: Integers, training: Integers, sizes: Floats, rate: float) -> Floats:
    """Unroll boosting from its last tree. `query` and `training` are leaves, trees by rows."""
    n_trees, n_rows = training.shape
    weights = np.zeros((query.shape[1], n_rows))
    change = np.zeros(sizes.shape[1])
    for i in range(query.shape[1]):
        row = weights[i]
        for tree in range(n_trees - 1, -1, -1):
            change[:] = 0.0
            change[query[tree, i]] = 1.0
            for j in range(n_rows):
                change[training[tree, j]] -= row[j]
            for leaf in range(len(change)):
                change[leaf] *= rate / max(sizes[tree, leaf], 1.0)
            for j in range(n_rows):
                row[j] += change[training[tree, j]]
        rest = (1.0 - row.sum()) / n_rows
        for j in range(n_rows):
            row[j] += rest
    return weights
