"""Exponentially weighted sums down the rows of a table."""

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel


@kernel
def past_sums(values: Floats, decays: Floats) -> Floats:
    """Return each row's sum of the earlier rows, weighted by the column's decay to their age.

    >>> past_sums(np.array([[4.0], [2.0], [9.0]]), np.array([0.5])).ravel().tolist()
    [0.0, 2.0, 2.0]
    """
    sums = np.zeros(values.shape)
    for t in range(1, len(values)):
        for j in range(len(decays)):
            sums[t, j] = decays[j] * (sums[t - 1, j] + values[t - 1, j])
    return sums
