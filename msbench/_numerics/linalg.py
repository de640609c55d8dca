"""Linear algebra that several families need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msbench._jit import kernel

_STRIP = 32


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
