"""Arithmetic on vectors, in SIMD instructions. Loops only.

Most of a large sweep is `add_rows`. BLAS would need the rows copied side by side, and Numba does
not keep a block of sums in registers by itself, so the sums are held in a vector type of LLVM's.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from msbench._arrays import Floats, Integers
from msbench._jit import kernel

_INTERPRETED = bool(config.DISABLE_JIT)
_LANES = 16
_ROWS_AT_A_TIME = 64
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)


class _Strip(types.Type):
    """Neighbouring entries of a row."""


_STRIP = _Strip("strip")
register_model(_Strip)(lambda manager, strip: models.PrimitiveModel(manager, strip, _VECTOR))


def _repeat(builder: Any, value: Any) -> Any:
    lanes = ir.VectorType(ir.IntType(32), _LANES)
    vector = builder.insert_element(
        ir.VectorType(value.type, _LANES)(None), value, lanes.element(0)
    )
    return builder.shuffle_vector(vector, vector, lanes(None))


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the address, alignment and mask of `matrix[row, column : column + width]`."""
    kind, (matrix, row, column, width) = signature.args[0], args[:4]
    array = context.make_array(kind)(context, builder, matrix)
    address = cgutils.get_item_pointer(context, builder, kind, array, [row, column])
    lanes = ir.VectorType(width.type, _LANES)(list(range(_LANES)))
    mask = builder.icmp_signed("<", lanes, _repeat(builder, width))
    return [builder.bitcast(address, _VECTOR.as_pointer()), ir.IntType(32)(8), mask]


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _locate(context, builder, signature, args)
        return _call(builder, f"llvm.masked.load.v{_LANES}f64.p0", _VECTOR, [*place, _VECTOR(None)])

    return _STRIP(matrix, types.intp, types.intp, types.intp), build


@intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, width: Any, strip: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _locate(context, builder, signature, args)
        _call(builder, f"llvm.masked.store.v{_LANES}f64.p0", ir.VoidType(), [args[4], *place])
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, types.intp, strip), build


@intrinsic
def _multiply_add(_: Any, weight: Any, strip: Any, total: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [_repeat(builder, args[0]), *args[1:]]
        return _call(builder, f"llvm.fmuladd.v{_LANES}f64", _VECTOR, terms)

    return _STRIP(weight, strip, total), build


@kernel
def add_rows(
    sums: Floats, places: Integers, weights: Floats, matrix: Floats, rows: Integers, width: int
) -> None:
    """Do `sums[places, :width] += weights @ matrix[rows, :width]`, reading `matrix` only once."""
    if _INTERPRETED:
        sums[places, :width] += weights[: places.size] @ matrix[rows, :width]
        return
    last = places.size - 1
    for top in range(0, rows.size, _ROWS_AT_A_TIME):
        stop = min(top + _ROWS_AT_A_TIME, rows.size)
        for left in range(0, width, _LANES):
            count = width - left
            # Five sums at a time share their loads. Past the end, the last one stands in.
            for i in range(0, places.size, 5):
                o, p, q = np.uint64(i), np.uint64(min(i + 1, last)), np.uint64(min(i + 2, last))
                r, s = np.uint64(min(i + 3, last)), np.uint64(min(i + 4, last))
                v = _load(sums, places[o], left, count)
                w, x = _load(sums, places[p], left, count), _load(sums, places[q], left, count)
                y, z = _load(sums, places[r], left, count), _load(sums, places[s], left, count)
                for a in range(np.uint64(top), np.uint64(stop)):
                    if count >= _LANES:  # Some processors are slow to mask.
                        strip = _load(matrix, rows[a], left, _LANES)
                    else:
                        strip = _load(matrix, rows[a], left, count)
                    v = _multiply_add(weights[o, a], strip, v)
                    w = _multiply_add(weights[p, a], strip, w)
                    x = _multiply_add(weights[q, a], strip, x)
                    y = _multiply_add(weights[r, a], strip, y)
                    z = _multiply_add(weights[s, a], strip, z)
                _store(sums, places[o], left, count, v)
                _store(sums, places[p], left, count, w)
                _store(sums, places[q], left, count, x)
                _store(sums, places[r], left, count, y)
                _store(sums, places[s], left, count, z)


@kernel(reorder=True)
def add(target: Floats, weight: float, source: Floats) -> None:
    for i in range(target.size):
        target[i] += weight * source[i]


@kernel(reorder=True)
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel(reorder=True)
def multiply_factors(product: Floats, component: Floats, skipped_mode: int) -> None:
    """Set `product` to that of a component's factors, cell by cell, leaving one out."""
    for cell in range(component.shape[1]):
        product[cell] = 1.0
    for m in range(component.shape[0]):
        if m != skipped_mode:
            for cell in range(component.shape[1]):
                product[cell] *= component[m, cell]
