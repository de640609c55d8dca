"""NumPy's standard normals, bit for bit, and several times faster.

NumPy's ziggurat (Marsaglia and Tsang 2000) branches on each draw's random sign, and the wrong
guesses take most of its time. Here the sign is part of a table. The layers are NumPy's own, as
Numba ships them.
"""

import numpy as np
from numba.np.random import _constants as layers
from numba.np.random.generator_core import next_double, next_uint64

from msbench._arrays import Floats, Integers
from msbench._jit import kernel

_SIGNED_WIDTHS = np.concatenate([layers.wi_double, -layers.wi_double])
_CORES = layers.ki_double.astype(np.int64)
_HEIGHTS = layers.fi_double
_TAIL, _INVERSE_TAIL = layers.ziggurat_nor_r, layers.ziggurat_nor_inv_r


@kernel
def normal_days(rng: np.random.Generator, means: Floats, scales: Floats, path: Integers) -> Floats:
    """Return `rng.standard_normal((days, assets)) * scales[path] + means[path]`."""
    source = rng.bit_generator
    days = np.empty((len(path), means.shape[1]))
    for t in range(len(path)):
        day, mean, scale = days[t], means[path[t]], scales[path[t]]
        for i in range(day.size):
            while True:
                bits = np.int64(next_uint64(source))
                layer, across = bits & 255, (bits >> 9) & (2**52 - 1)
                z = across * _SIGNED_WIDTHS[bits & 511]
                if across < _CORES[layer]:
                    break
                if layer == 0:
                    z = -_from_tail(source) if across & 256 else _from_tail(source)
                    break
                low, high = _HEIGHTS[layer], _HEIGHTS[layer - 1]
                if (high - low) * next_double(source) + low < np.exp(-0.5 * z * z):
                    break
            day[i] = z * scale[i] + mean[i]
    return days


@kernel
def _from_tail(source: np.random.BitGenerator) -> float:
    while True:
        beyond = -_INVERSE_TAIL * np.log1p(-next_double(source))
        if -2 * np.log1p(-next_double(source)) > beyond * beyond:
            return _TAIL + beyond
