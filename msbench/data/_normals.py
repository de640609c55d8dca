"""NumPy's standard normals, bit for bit, and several times faster.

NumPy's ziggurat (Marsaglia and Tsang 2000) branches on each draw's random sign, and the wrong
guesses take most of its time; calling the bit generator takes half of the rest. Here the sign is
part of a table, and PCG64 (O'Neill 2014) part of the loop. The layers are NumPy's own, as Numba
ships them.
"""

from typing import Any

import numpy as np
from llvmlite.ir import IntType
from numba import uint64
from numba.extending import intrinsic
from numba.np.random import _constants as layers

from msbench._arrays import Floats, Integers
from msbench._jit import kernel

Words = tuple[np.uint64, ...]  # the high and low halves of PCG64's state, then of its increment

_HIGH, _LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)  # of its multiplier
_SIGNED_WIDTHS = np.concatenate([layers.wi_double, -layers.wi_double])
_CORES = layers.ki_double.astype(np.int64)
_HEIGHTS = layers.fi_double
_TAIL, _INVERSE_TAIL = layers.ziggurat_nor_r, layers.ziggurat_nor_inv_r


def normal_days(rng: np.random.Generator, means: Floats, scales: Floats, path: Integers) -> Floats:
    """Return `rng.standard_normal((days, assets)) * scales[path] + means[path]`."""
    if type(rng.bit_generator) is not np.random.PCG64:
        return rng.standard_normal((len(path), means.shape[1])) * scales[path] + means[path]
    saved: Any = rng.bit_generator.state
    words = [word for part in ("state", "inc") for word in divmod(saved["state"][part], 2**64)]
    days = np.empty((len(path), means.shape[1]))
    high, low, *_ = _fill(days, tuple(map(np.uint64, words)), means, scales, path)
    saved["state"]["state"] = int(high) << 64 | int(low)
    rng.bit_generator.state = saved
    return days


def _multiply_wide(typing: Any, first: Any, second: Any) -> Any:
    """Numba has no 128-bit integers, but LLVM does."""

    def build(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        product = builder.mul(*(builder.zext(factor, IntType(128)) for factor in factors))
        return builder.trunc(builder.lshr(product, IntType(128)(64)), IntType(64))

    return uint64(uint64, uint64), build


_high_product: Any = intrinsic(_multiply_wide)


@kernel
def _next(source: Words) -> tuple[np.uint64, Words]:
    high, low, more_high, more_low = source
    high = high * _LOW + low * _HIGH + _high_product(low, _LOW) + more_high
    low = low * _LOW + more_low
    high += np.uint64(low < more_low)
    folded, turn = high ^ low, high >> np.uint64(58)
    return folded >> turn | folded << (-turn & np.uint64(63)), (high, low, more_high, more_low)


@kernel
def _uniform(source: Words) -> tuple[float, Words]:
    bits, source = _next(source)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53, source


@kernel
def _fill(days: Floats, source: Words, means: Floats, scales: Floats, path: Integers) -> Words:
    for t in range(len(path)):
        state = np.uint64(path[t])
        for i in range(days.shape[1]):
            while True:
                word, source = _next(source)
                bits = np.int64(word)
                layer, across = bits & 255, (bits >> 9) & (2**52 - 1)
                z = across * _SIGNED_WIDTHS[bits & 511]
                if across < _CORES[layer]:
                    break
                if layer == 0:
                    z, source = _from_tail(source)
                    z = -z if across & 256 else z
                    break
                low, high = _HEIGHTS[layer], _HEIGHTS[layer - 1]
                up, source = _uniform(source)
                if (high - low) * up + low < np.exp(-0.5 * z * z):
                    break
            days[t, i] = z * scales[state, i] + means[state, i]
    return source


@kernel
def _from_tail(source: Words) -> tuple[float, Words]:
    while True:
        along, source = _uniform(source)
        up, source = _uniform(source)
        beyond = -_INVERSE_TAIL * np.log1p(-along)
        if -2 * np.log1p(-up) > beyond * beyond:
            return _TAIL + beyond, source
