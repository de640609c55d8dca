"""Arithmetic on vectors, in loops that the compiler vectorises."""

from msbench._arrays import Floats, Integers
from msbench._jit import kernel

SPARE_ROWS = 4


@kernel
def _tile_row(
    places: Integers, weights: Floats, k: int, a: int, last: int, spare: int
) -> tuple[int, float, float, float, float]:
    """Return the place of sum k and its weights on four rows from a, which are 0 past the ends."""
    if k >= places.size:
        return spare - k % 5, 0.0, 0.0, 0.0, 0.0
    return (
        places[k],
        weights[k, a],
        weights[k, a + 1] if a + 1 <= last else 0.0,
        weights[k, a + 2] if a + 2 <= last else 0.0,
        weights[k, a + 3] if a + 3 <= last else 0.0,
    )


@kernel
def add_rows(
    sums: Floats, places: Integers, weights: Floats, matrix: Floats, rows: Integers, width: int
) -> None:
    """Do `sums[places, :width] += weights @ matrix[rows, :width]`, reading `matrix` only once.

    This is most of a large sweep. It works on tiles of five sums by four rows, whose weights are
    tuples so that they stay in registers. `sums` must end in `SPARE_ROWS` unused rows, which fill
    out the last tile. BLAS would need the rows copied side by side, and was slower.
    """
    last, spare = rows.size - 1, len(sums)
    for a in range(0, rows.size, 4):
        p, q = matrix[rows[a]], matrix[rows[min(a + 1, last)]]
        r, s = matrix[rows[min(a + 2, last)]], matrix[rows[min(a + 3, last)]]
        for k in range(0, places.size, 5):
            tile = (
                _tile_row(places, weights, k, a, last, spare),
                _tile_row(places, weights, k + 1, a, last, spare),
                _tile_row(places, weights, k + 2, a, last, spare),
                _tile_row(places, weights, k + 3, a, last, spare),
                _tile_row(places, weights, k + 4, a, last, spare),
            )
            for j in range(width):
                pj, qj, rj, sj = p[j], q[j], r[j], s[j]
                for i in range(5):
                    place, w, x, y, z = tile[i]
                    sums[place, j] += (w * pj + x * qj) + (y * rj + z * sj)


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
