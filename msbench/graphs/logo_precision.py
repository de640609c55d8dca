"""The sparse precision matrix of a TMFG (LoGo: Barfuss, Massara, Di Matteo and Aste 2016).

It is found as one small regression per vertex: on the three vertices that it was joined to.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench.errors import InputError
from msbench.graphs.tmfg import symmetric_matrix, tmfg_cliques


@dataclass(frozen=True)
class LoGoFactors:
    """A LoGo precision in factored form, which gives distances and determinants in linear time.

    Row i regresses asset `cliques[i, 3]` on the assets `cliques[i, :3]`, leaving the variance
    `residuals[i]`. A slot with no parent holds -1 and the slope 0.
    """

    cliques: Integers
    slopes: Floats
    residuals: Floats

    @classmethod
    def fit(cls, cliques: Integers, blocks: Floats) -> "LoGoFactors":
        """Fit from each clique's 4-by-4 covariance; `blocks` is overwritten."""
        return cls(cliques, *regress(blocks, cliques))

    def precision(self) -> sparse.csr_array:
        n_assets = len(self.cliques)
        parts = assemble(self.cliques, self.slopes, self.residuals)
        return sparse.csr_array(parts, shape=(n_assets, n_assets))


def logo(covariance: ArrayLike, weights: ArrayLike | None = None) -> sparse.csr_array:
    """Return the TMFG-LoGo precision: its inverse equals `covariance` on the graph's edges.

    Only blocks of four assets are inverted, so the covariance may come from fewer days than assets.
    Up to four assets give the full inverse.

    Parameters
    ----------
    covariance : array-like of shape (assets, assets)
        A symmetric matrix with a positive diagonal.
    weights : array-like of shape (assets, assets), optional
        The symmetric matrix on which the TMFG grows. The default is the squared correlation.

    Returns
    -------
    scipy.sparse.csr_array of shape (assets, assets)

    Examples
    --------
    >>> logo([[2.0, 1.0], [1.0, 1.0]]).toarray().round(12).tolist()
    [[1.0, -1.0], [-1.0, 2.0]]
    """
    matrix = symmetric_matrix(covariance, "covariance")
    variances = matrix.diagonal()
    if variances.min() <= 0:
        raise InputError(
            f"column {variances.argmin()} has variance {variances.min():g}; leave out constant "
            "columns, since a precision needs every variance to be positive."
        )
    if weights is None:
        closeness = squared_correlation(matrix)
    else:
        closeness = symmetric_matrix(weights, "weights").copy()
    if closeness.shape != matrix.shape:
        raise InputError(f"weights has shape {closeness.shape}, but covariance {matrix.shape}.")
    cliques = tmfg_cliques(closeness)
    factors = LoGoFactors.fit(cliques, clique_blocks(matrix, cliques))
    singular = ~(factors.residuals > 1e-12 * variances[cliques[:, 3]])
    if singular.any():
        clique = cliques[singular.argmax()]
        raise InputError(
            f"the covariance of columns {sorted(clique[clique >= 0].tolist())} is not positive "
            "definite: one repeats or combines the others, or there are fewer than five days."
        )
    return factors.precision()


@kernel
def regress(blocks: Floats, cliques: Integers) -> tuple[Floats, Floats]:
    """Return each vertex's three slopes and its residual variance.

    `blocks[i]` is the 4-by-4 covariance of the parents, then the vertex; it is overwritten. Slots
    without a parent get slope 0. No root is taken, so a block need not be positive definite.
    """
    n_vertices = len(blocks)
    slopes = np.zeros((n_vertices, 3))
    residuals = np.empty(n_vertices)
    for i in range(n_vertices):
        for pivot in range(3):
            if cliques[i, pivot] >= 0:
                for row in range(pivot + 1, 4):
                    factor = blocks[i, pivot, row] / blocks[i, pivot, pivot]
                    for column in range(row, 4):
                        blocks[i, row, column] -= factor * blocks[i, pivot, column]
        residuals[i] = blocks[i, 3, 3]
        for row in range(2, -1, -1):
            if cliques[i, row] >= 0:
                rest = blocks[i, row, 3]
                for column in range(row + 1, 3):
                    rest -= blocks[i, row, column] * slopes[i, column]
                slopes[i, row] = rest / blocks[i, row, row]
    return slopes, residuals


@kernel
def assemble(
    cliques: Integers, slopes: Floats, residuals: Floats
) -> tuple[Floats, Integers, Integers]:
    """Return the precision's values, columns and row starts, as compressed sparse rows."""
    n_vertices = len(cliques)
    steps = np.empty(n_vertices, dtype=np.int64)
    starts = np.zeros(n_vertices + 1, dtype=np.int64)
    # Laid out like `cliques`: each edge belongs to its later vertex, and slot 3 is the diagonal.
    entries = np.zeros((n_vertices, 4))
    for step in range(n_vertices):
        vertex = cliques[step, 3]
        steps[vertex] = step
        starts[vertex + 1] += 1
        entries[step, 3] = 1 / residuals[step]
        for slot in range(3):
            parent = cliques[step, slot]
            if parent < 0:
                continue
            starts[vertex + 1] += 1
            starts[parent + 1] += 1
            pull = slopes[step, slot] / residuals[step]
            entries[step, slot] = -pull
            for other in range(3):
                for position in range(4):
                    if cliques[steps[parent], position] == cliques[step, other]:
                        entries[steps[parent], position] += pull * slopes[step, other]

    for vertex in range(n_vertices):
        starts[vertex + 1] += starts[vertex]
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], dtype=np.int64)
    ends = starts.copy()
    for step in range(n_vertices):
        for slot in range(4):
            row, column = cliques[step, slot], cliques[step, 3]
            for _ in range(0 if row < 0 else 1 if row == column else 2):
                values[ends[row]], columns[ends[row]] = entries[step, slot], column
                ends[row] += 1
                row, column = column, row

    # The matrix is its own transpose, and transposing sorts each row.
    sorted_values, sorted_columns = np.empty_like(values), np.empty_like(columns)
    ends = starts.copy()
    for row in range(n_vertices):
        for entry in range(starts[row], starts[row + 1]):
            place = ends[columns[entry]]
            sorted_values[place], sorted_columns[place] = values[entry], row
            ends[columns[entry]] += 1
    return sorted_values, sorted_columns, starts


@kernel
def clique_blocks(covariance: Floats, cliques: Integers) -> Floats:
    blocks = np.empty((len(cliques), 4, 4))
    for i in range(len(cliques)):
        for row in range(4):
            for column in range(4):
                blocks[i, row, column] = covariance[cliques[i, row], cliques[i, column]]
    return blocks


@kernel
def squared_correlation(covariance: Floats) -> Floats:
    n_assets = len(covariance)
    inverse = np.empty(n_assets)
    for i in range(n_assets):
        inverse[i] = 1 / np.sqrt(covariance[i, i])
    squares = np.empty((n_assets, n_assets))
    for i in range(n_assets):
        for j in range(n_assets):
            correlation = covariance[i, j] * (inverse[i] * inverse[j])
            squares[i, j] = correlation * correlation
        squares[i, i] = 1  # exactly, or rounding would decide ties for the first clique
    return squares
