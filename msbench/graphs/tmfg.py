"""The triangulated maximally filtered graph (Massara, Di Matteo and Aste 2016).

It grows on integer weights, so that one vectorised maximum finds a gain and its vertex.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench._arrays import Floats, Integers, Singles
from msbench._jit import kernel
from msbench._numerics.linalg import mirror
from msbench.errors import InputError


def tmfg_edges(weights: ArrayLike) -> Integers:
    """Return the edges of the triangulated maximally filtered graph.

    Parameters
    ----------
    weights : array-like of shape (p, p)
        A symmetric matrix in which more means closer, such as the squared correlation.

    Returns
    -------
    ndarray of int, shape (3p - 6, 2)
        Sorted rows (i, j) with i < j. Up to four vertices are all joined.

    Examples
    --------
    >>> tmfg_edges(np.ones((3, 3))).tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    cliques = tmfg_cliques(symmetric_matrix(weights, "weights").copy())
    pairs = np.column_stack([cliques[:, :3].ravel(), cliques[:, 3].repeat(3)])
    return np.unique(np.sort(pairs[pairs[:, 0] >= 0], axis=1), axis=0)


def tmfg_cliques(weights: Floats) -> Integers:
    """Grow the TMFG of a checked matrix, which is overwritten.

    Each row is an insertion: a separator of three vertices, then the vertex joined to them. The
    first three rows have shorter separators, padded with -1. Weights count to about 14 digits of
    their range.
    """
    low, average, high = summary(weights)
    first = _first_clique(weights, average)
    return _grow(_to_integers(weights, low, high), first)


class ScatterTMFG:
    """Grows TMFGs straight from float32 sums of products, many times over in one buffer."""

    def __init__(self, n_assets: int) -> None:
        self._weights = np.empty((n_assets, n_assets), dtype=np.int32)

    def weigh(self, products: Singles, shift: Floats, units: Floats, *, absolute: bool) -> float:
        """Set the weights of the next graph, and return their mean over the pairs of assets.

        The scatter is the lower triangle of `products` less the outer product of `shift`. Scaled by
        `units` on both sides it lies within [-1, 1]; the weight is its square, or `absolute` value.
        """
        mean, self._average = _scatter_integers(
            products, shift.astype(np.float32), units.astype(np.float32), absolute, self._weights
        )
        return mean

    def cliques(self) -> Integers:
        """Return what `tmfg_cliques` does. This uses up the weights."""
        mirror(self._weights)
        return _grow(self._weights, _first_clique(self._weights, self._average))


def _first_clique(weights: NDArray[Any], average: float) -> Integers:
    """Return the four vertices with the largest sums of above-average weights."""
    return np.argsort(-_strengths(weights, average), kind="stable")[:4]


def symmetric_matrix(values: ArrayLike, name: str) -> Floats:
    """Return a finite, symmetric float64 matrix, or say why `values` is not one."""
    matrix = np.ascontiguousarray(values, dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(f"{name} must be a square matrix, got shape {matrix.shape}.")
    mismatch = _asymmetry(matrix)
    if not np.isfinite(mismatch + matrix.trace()) and not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{name}[{row}, {column}] is {matrix[row, column]}; it must be finite.")
    # The first test is free and nearly always enough; the second allows for float32 rounding.
    if mismatch > 1e-9 * abs(matrix.trace()):
        gaps = np.abs(matrix - matrix.T)
        if gaps.max() > 1e-6 * np.abs(matrix).max():
            row, column = np.unravel_index(gaps.argmax(), gaps.shape)
            raise InputError(
                f"{name} must be symmetric, but [{row}, {column}] is {matrix[row, column]:g} "
                f"and [{column}, {row}] is {matrix[column, row]:g}."
            )
    return matrix


@kernel
def _index_bits(n_vertices: int) -> int:
    """Return how many low bits of each integer weight stay zero, to carry a vertex's number."""
    bits = 1
    while 1 << bits < n_vertices:
        bits += 1
    return bits


@kernel
def _sortable(bits: int) -> int:
    """Map a float's bits to an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@kernel(reorder=True)
def summary(weights: Floats) -> tuple[float, float, float]:
    """Return the least, mean and greatest weight in one pass; only integer extremes vectorise."""
    values = weights.reshape(weights.size)
    bits = values.view(np.int64)
    total, low, high = 0.0, _sortable(bits[0]), _sortable(bits[0])
    for i in range(values.size):
        total += values[i]
        low, high = min(low, _sortable(bits[i])), max(high, _sortable(bits[i]))
    least, greatest = np.int64(_sortable(low)), np.int64(_sortable(high))
    return least.view(np.float64), total / values.size, greatest.view(np.float64)


@kernel(reorder=True)
def _strengths(weights: NDArray[Any], average: float) -> Floats:
    """Return each vertex's sum of above-average weights."""
    n_vertices = len(weights)
    sums = np.empty(n_vertices)
    for i in range(n_vertices):
        total = 0.0
        for j in range(n_vertices):
            weight = np.float64(weights[i, j])
            total += weight if weight > average else 0.0
        sums[i] = total
    return sums


@kernel
def _to_integers(weights: Floats, low: float, high: float) -> Integers:
    """Turn weights in [low, high] into integers below 2**60, in place. Ties stay ties."""
    n_vertices = len(weights)
    bits = _index_bits(n_vertices)
    scale = 2.0 ** (min(59 - bits, 51) - np.ceil(np.log2(high - low))) if high > low else 0.0
    integers = weights.view(np.int64)
    for i in range(n_vertices):
        for j in range(n_vertices):
            # Adding 2**52 leaves the rounded value in the low bits; unlike a cast, it vectorises.
            weights[i, j] = (weights[i, j] - low) * scale + 2.0**52
        for j in range(n_vertices):
            integers[i, j] = (integers[i, j] & (2**52 - 1)) << bits
    return integers


@kernel
def _scatter_integers(
    products: Singles, shift: Singles, units: Singles, absolute: bool, out: NDArray[np.int32]
) -> tuple[float, float]:
    """Fill the lower triangle of `out`; return the mean weight of a pair, and the mean integer."""
    n_assets = len(out)
    bits = _index_bits(n_assets)
    top = np.float32((1 << (29 - bits)) - 1)
    total = diagonal = 0
    for i in range(n_assets):
        own_shift, own_unit = shift[i], units[i]
        row_total = np.int32(0)
        for j in range(i + 1):
            value = (products[i, j] - own_shift * shift[j]) * (own_unit * units[j])
            weight = abs(value) if absolute else value * value
            level = np.int32(min(weight * top + np.float32(0.5), top))
            out[i, j] = level << bits
            row_total = np.int32(row_total + level)
        # Exactly 1 for a correlation, or rounding would decide ties for the first clique.
        own = out[i, i] >> bits if absolute else np.int32(top)
        total += int(row_total) - (out[i, i] >> bits)
        diagonal += int(own)
        out[i, i] = own << bits
    n_pairs = max(n_assets * (n_assets - 1) // 2, 1)
    return total / n_pairs / float(top), ((2 * total + diagonal) << bits) / n_assets**2


# Inlining these helpers would add atomic reference counts that cost as much as the scans.
@kernel
def _best_vertex(weights: NDArray[Any], a: int, b: int, c: int, tags: NDArray[Any]) -> int:
    """Return the largest gain of a face, with its vertex's tag."""
    narrow = weights.dtype.type  # Numba would otherwise widen 32-bit sums, halving the lanes
    best = narrow(-1)
    for v in range(tags.size):
        best = max(best, narrow(weights[a, v] + weights[b, v] + weights[c, v] + tags[v]))
    return best


@kernel
def _best_vertices(
    weights: NDArray[Any], a: int, b: int, c: int, new: int, tags: NDArray[Any]
) -> tuple[int, int, int]:
    """Do the same in one pass for the three faces in which `new` replaces a, b or c."""
    narrow = weights.dtype.type
    no_a = no_b = no_c = narrow(-1)
    for v in range(tags.size):
        shared = weights[new, v] + tags[v]
        no_a = max(no_a, narrow(shared + weights[b, v] + weights[c, v]))
        no_b = max(no_b, narrow(shared + weights[c, v] + weights[a, v]))
        no_c = max(no_c, narrow(shared + weights[a, v] + weights[b, v]))
    return no_a, no_b, no_c


@kernel
def _update_face(tree: Integers, best_gains: Integers, face: int, best: int, bits: int) -> None:
    """Record a face's best gain, and update the tournament tree from its leaf to the root."""
    n_leaves = best_gains.size
    best_gains[face] = best
    key = (best_gains[face] >> bits) * n_leaves + (n_leaves - 1 - face)
    node = np.uint64(n_leaves + face)
    while node > 1:
        tree[node] = key
        key = max(key, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)
    tree[1] = key


@kernel
def _drop_inserted(
    weights: NDArray[Any], tags: NDArray[Any], columns: Integers, last: int
) -> NDArray[Any]:
    """Move the columns of the vertices still outside to the left, and return their tags."""
    kept = np.empty(tags.size, dtype=np.uint32)
    n_kept = 0
    for column in range(tags.size):
        if tags[column] >= 0:
            kept[n_kept], tags[n_kept] = column, tags[column]
            columns[last - tags[n_kept]] = n_kept
            n_kept += 1
    for row in range(len(weights)):
        for column in range(n_kept):
            weights[row, column] = weights[row, kept[column]]
    return tags[:n_kept]


@kernel
def _grow(weights: NDArray[Any], first: Integers) -> Integers:
    """Return one row per insertion: the three vertices that were joined, then the new one.

    The graph starts from the (up to) four vertices `first`, whose missing parents are -1. Weights
    are int32 below 2**29 or int64 below 2**60, not negative, with `_index_bits` low bits zero.
    They are overwritten.
    """
    n_vertices = len(weights)
    cliques = np.full((n_vertices, 4), -1, dtype=np.int64)
    bits = _index_bits(n_vertices)
    last = (1 << bits) - 1
    # A tag puts a vertex's number in the low bits of its gain, so that the lowest wins a tie. The
    # tag of an inserted vertex is very negative, which rules it out.
    inside = np.iinfo(weights.dtype).min
    tags = np.empty(n_vertices, dtype=weights.dtype)
    columns = np.empty(n_vertices, dtype=np.int64)  # where each vertex's tag is; -1 once inside
    for v in range(n_vertices):
        tags[v], columns[v] = last - v, v
    for step in range(first.size):
        cliques[step, 3] = first[step]
        tags[first[step]], columns[first[step]] = inside, -1
        for slot in range(step):
            cliques[step, slot] = first[slot]
    if n_vertices <= 4:
        return cliques

    # A tournament over faces, on keys that pack a face's gain above its number.
    n_leaves = 2 << bits
    tree = np.full(2 * n_leaves, -1, dtype=np.int64)
    faces = np.empty((n_leaves, 3), dtype=np.int64)
    best_gains = np.empty(n_leaves, dtype=np.int64)
    for face in range(4):
        for slot in range(3):
            faces[face, slot] = first[slot + (slot >= 3 - face)]
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        _update_face(tree, best_gains, face, _best_vertex(weights, a, b, c, tags), bits)

    n_faces = step = 4
    while step < n_vertices:
        face = n_leaves - 1 - (tree[1] & (n_leaves - 1))
        vertex = last - (best_gains[face] & last)
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if columns[vertex] < 0:
            # Gains are updated lazily: this face's best vertex has since been inserted elsewhere.
            _update_face(tree, best_gains, face, _best_vertex(weights, a, b, c, tags), bits)
            continue
        cliques[step, 3], tags[columns[vertex]] = vertex, inside
        columns[vertex] = -1
        if tags.size > 32 and 2 * (n_vertices - step) < tags.size:
            tags = _drop_inserted(weights, tags, columns, last)
        for slot in range(3):
            corner = faces[face, slot]
            cliques[step, slot] = faces[n_faces, slot] = faces[n_faces + 1, slot] = corner
        bests = _best_vertices(weights, a, b, c, vertex, tags)
        for slot, new_face in enumerate((face, n_faces, n_faces + 1)):
            faces[new_face, slot] = vertex
            _update_face(tree, best_gains, new_face, bests[slot], bits)
        n_faces += 2
        step += 1
    return cliques


@kernel(reorder=True)
def _asymmetry(matrix: Floats) -> float:
    """Return the sum of absolute differences between the two triangles."""
    total = 0.0
    for i in range(len(matrix)):
        for j in range(i):
            total += abs(matrix[i, j] - matrix[j, i])
    return total
