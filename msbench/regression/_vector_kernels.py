"""Arithmetic on vectors. Loops only."""

from msbench._arrays import Floats, Integers
from msbench._jit import kernel


@kernel
def add_rows(
    sums: Floats, places: Integers, weights: Floats, matrix: Floats, rows: Integers
) -> None:
    """Do `sums[places] += weights @ matrix[rows]`, on as many columns as `sums` has.

    It takes four rows at a time, to store each sum less often. BLAS would need the rows copied side
    by side, which takes over twice as long.
    """
    in_fours = rows.size - rows.size % 4
    for a in range(0, in_fours, 4):
        p, q, r, s = matrix[rows[a]], matrix[rows[a + 1]], matrix[rows[a + 2]], matrix[rows[a + 3]]
        for k in range(places.size):
            total = sums[places[k]]
            w, x, y, z = weights[k, a], weights[k, a + 1], weights[k, a + 2], weights[k, a + 3]
            for j in range(total.size):
                total[j] += (w * p[j] + x * q[j]) + (y * r[j] + z * s[j])
    for a in range(in_fours, rows.size):
        for k in range(places.size):
            add(sums[places[k]], weights[k, a], matrix[rows[a]])


@kernel
def add(target: Floats, weight: float, source: Floats) -> None:
    for i in range(target.size):
        target[i] += weight * source[i]


@kernel
def multiply_factors(product: Floats, component: Floats, skipped_mode: int) -> None:
    """Set `product` to that of a component's factors, cell by cell, leaving one out."""
    for cell in range(component.shape[1]):
        product[cell] = 1.0
    for m in range(component.shape[0]):
        if m != skipped_mode:
            for cell in range(component.shape[1]):
                product[cell] *= component[m, cell]
