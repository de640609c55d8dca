"""Linear algebra that several families need.

Leading components come exactly from `principal_components`, or, where a guess is at hand and a few
steps will do, from `leading_axes`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from msbench._arrays import Floats
from msbench._jit import kernel

_STRIP = 32


def principal_components(centred: Floats, count: int) -> Floats:
    """Return the scores of up to `count` leading components, the largest first."""
    n_days, n_columns = centred.shape
    size = min(n_days, n_columns)
    gram = centred @ centred.T if n_days < n_columns else centred.T @ centred
    squares, vectors = eigh(gram, subset_by_index=(max(size - count, 0), size - 1))
    kept = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1]
    if n_days < n_columns:
        return vectors[:, kept] * np.sqrt(squares[kept])
    return centred @ vectors[:, kept]


def orthonormaliser(columns: Floats) -> Floats:
    """Return the matrix that makes `columns` orthonormal from the right; far quicker than QR.

    Matrices may be stacked.
    """
    lengths, turn = np.linalg.eigh(columns.mT @ columns)
    least = np.maximum(1e-13 * lengths[..., -1:], 1e-300)
    return turn / np.sqrt(np.maximum(lengths, least))[..., None, :]


def leading_axes(rows: Floats, guess: Floats, n_iter: int) -> tuple[Floats, Floats]:
    """Improve a guess at the leading eigenvectors of rows.T @ rows; return their values too."""
    if guess.shape[0] == guess.shape[1]:
        axes, n_iter = np.eye(len(guess)), 0
    else:
        axes = guess @ orthonormaliser(guess)
    for _ in range(n_iter):
        image = ((rows @ axes).T @ rows).T
        # Adding a little of the old axes keeps full rank when the rows span too few directions.
        axes = image + 1e-5 * np.abs(image).max() * axes
        axes = axes @ orthonormaliser(axes)
    scores = rows @ axes
    values, turn = np.linalg.eigh(scores.T @ scores)
    return axes @ turn[:, ::-1], np.maximum(values[::-1], 0)


@kernel
def mirror(matrix: NDArray[Any]) -> None:
    """Copy the lower triangle onto the upper, in strips that stay in the cache."""
    size = len(matrix)
    for left in range(0, size, _STRIP):
        right = min(left + _STRIP, size)
        # Unsigned indices spare Numba its check for negative ones.
        for i in range(np.uint64(right)):
            for j in range(max(np.uint64(left), i + np.uint64(1)), np.uint64(right)):
                matrix[i, j] = matrix[j, i]
