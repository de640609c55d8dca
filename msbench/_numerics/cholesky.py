"""Cholesky factors and solves, for use inside kernels. Matrices are square and row-major.

Numba offers no triangular solve, and a call to LAPACK costs more than a small matrix does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats
from msbench._jit import kernel

_SMALL = 48  # LAPACK's blocks pay off only beyond this size
# A pivot under this share of its diagonal entry is rounding error.
_SINGULAR = 1e-13


# Inlined, because passing a row to a call costs atomic reference counts.
@kernel(inline=True)
def dot(first: Floats, second: Floats, size: int) -> float:
    """Return the inner product of the first `size` entries, from four independent partial sums."""
    w = x = y = z = 0.0
    for k in range(size // 4):
        w += first[4 * k] * second[4 * k]
        x += first[4 * k + 1] * second[4 * k + 1]
        y += first[4 * k + 2] * second[4 * k + 2]
        z += first[4 * k + 3] * second[4 * k + 3]
    for k in range(size - size % 4, size):
        w += first[k] * second[k]
    return (w + x) + (y + z)


@kernel
def factorise_in_place(matrix: Floats) -> None:
    """Replace the lower triangle by its factor. Pivots lost to rounding are raised to a floor."""
    size = len(matrix)
    for j in range(size):
        pivot = matrix[j, j] - dot(matrix[j], matrix[j], j)
        matrix[j, j] = np.sqrt(max(pivot, _SINGULAR / 10 * matrix[j, j]))
        inverse = 1 / matrix[j, j]
        # Four rows at a time share their loads. Past the end, the last row is done again.
        for i in range(j + 1, size, 4):
            p, q = np.uint64(i), np.uint64(min(i + 1, size - 1))
            r, s = np.uint64(min(i + 2, size - 1)), np.uint64(min(i + 3, size - 1))
            w, x, y, z = matrix[p, j], matrix[q, j], matrix[r, j], matrix[s, j]
            for k in range(j):
                shared = matrix[j, k]
                w -= matrix[p, k] * shared
                x -= matrix[q, k] * shared
                y -= matrix[r, k] * shared
                z -= matrix[s, k] * shared
            matrix[p, j], matrix[q, j] = w * inverse, x * inverse
            matrix[r, j], matrix[s, j] = y * inverse, z * inverse


@kernel
def factorise(matrix: Floats) -> NDArray[Any]:
    """Return the lower factor of `matrix`'s lower triangle; an empty one unless it is definite."""
    if len(matrix) > _SMALL:
        try:
            root = np.linalg.cholesky(matrix)
        except Exception:
            return np.empty((0, 0))
    else:
        root = matrix.copy()
        factorise_in_place(root)
    for i in range(len(matrix)):
        if not root[i, i] ** 2 > _SINGULAR * matrix[i, i]:
            return np.empty((0, 0))
    return root


@kernel
def whiten(root: Floats, vector: Floats) -> None:
    """Solve root @ x = vector, in place."""
    for i in range(len(root)):
        vector[i] = (vector[i] - dot(root[i], vector, i)) / root[i, i]


@kernel
def back_substitute(root: Floats, vector: Floats) -> None:
    """Solve root.T @ x = vector, in place."""
    for i in range(len(root) - 1, -1, -1):
        vector[i] = value = vector[i] / root[i, i]
        for j in range(i):
            vector[j] -= value * root[i, j]


@kernel
def solve(root: Floats, vector: Floats) -> None:
    """Solve root @ root.T @ x = vector, in place."""
    whiten(root, vector)
    back_substitute(root, vector)


@kernel
def invert_transposed(root: Floats, out: Floats) -> None:
    """Write the upper triangle of the inverse of root.T."""
    for j in range(len(root)):
        column = out[j, j:]
        column[0] = 1 / root[j, j]
        for i in range(j + 1, len(root)):
            column[i - j] = -dot(root[i, j:], column, i - j) / root[i, i]


@kernel
def multiply(matrix: Floats, vector: Floats) -> Floats:
    """Multiply a vector by the symmetric matrix whose lower triangle is given."""
    product = np.zeros(len(vector))
    for i in range(len(vector)):
        row, value = matrix[i], vector[i]
        product[i] = dot(row, vector, i + 1)
        for j in range(i):
            product[j] += value * row[j]
    return product
