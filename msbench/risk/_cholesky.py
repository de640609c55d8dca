"""Cholesky factors and solves, for use inside kernels. Matrices are square and row-major."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._arrays import Floats
from msbench._jit import kernel

_SMALL = 96  # LAPACK's blocks pay off only beyond this size
# A pivot under this share of its diagonal entry is rounding error.
_SINGULAR = 1e-13


@kernel(reorder=True)
def dot(first: Floats, second: Floats, size: int) -> float:
    """Return the inner product of the first `size` entries."""
    total = 0.0
    for k in range(size):
        total += first[k] * second[k]
    return total


@kernel
def factorise(matrix: Floats) -> NDArray[Any]:
    """Return the lower factor of `matrix`'s lower triangle; an empty one unless it is definite."""
    size = len(matrix)
    if size > _SMALL:
        try:
            root = np.linalg.cholesky(matrix)
        except Exception:
            return np.empty((0, 0))
    else:
        root = np.empty((size, size))
        for j in range(size):
            root[j, j] = np.sqrt(matrix[j, j] - dot(root[j], root[j], j))
            inverse = 1 / root[j, j]
            for i in range(j + 1, size):
                root[i, j] = (matrix[i, j] - dot(root[i], root[j], j)) * inverse
    for i in range(size):
        if not root[i, i] ** 2 > _SINGULAR * matrix[i, i]:
            return np.empty((0, 0))
    return root


@kernel
def whiten(root: Floats, vector: Floats) -> None:
    """Solve root @ x = vector, in place."""
    for i in range(len(root)):
        vector[i] = (vector[i] - dot(root[i], vector, i)) / root[i, i]


@kernel
def solve(root: Floats, vector: Floats) -> None:
    """Solve root @ root.T @ x = vector, in place."""
    whiten(root, vector)
    for i in range(len(root) - 1, -1, -1):
        vector[i] = value = vector[i] / root[i, i]
        for j in range(i):
            vector[j] -= value * root[i, j]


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
