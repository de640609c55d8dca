"""Gradient boosting's predictions as weights on the training rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench._parallel import in_threads
from msbench.errors import InputError
from msbench.similarity._blocks import BLOCK_ENTRIES, positions
from msbench.similarity._tree_kernels import Nodes
from msbench.similarity.neighbours import Neighbours, every_entry
from msbench.similarity.proximities import check_model
from msbench.similarity.trees import Boosting

_REQUIRED = {"loss": "squared_error", "subsample": 1.0, "init": None, "n_iter_no_change": None}
_TREES_IN_A_RUN = 6
# Blocks hold a multiple of this many rows, which leaves vector instructions no remainder.
_VECTOR_WIDTH = 32


class BoostingWeights:
    """Weights on a boosted model's training rows that give its predictions.

    Each row of weights sums to one, but is dense and may have negative entries. A training row's
    fitted value leans on its own target.

    Parameters
    ----------
    model : sklearn.ensemble.GradientBoostingRegressor
        A model of the squared error, fitted without `subsample`, `init`, early stopping or sample
        weights.
    X : array-like of shape (training rows, features)
        The rows that it was fitted on, in the same order.
    y : array-like of shape (training rows,)
        Their targets.
    n_jobs : int, default 1
        The threads that compute weights. Results do not depend on it.

    Attributes
    ----------
    targets_ : ndarray of shape (training rows, 1)
        The weights times these are the model's predictions.
    """

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike, *, n_jobs: int = 1) -> None:
        self.model, self.n_jobs = model, n_jobs
        if not isinstance(model, Boosting):
            check_model(model, ["GradientBoostingRegressor"], "GradientBoostingRegressor")
            for name, needed in _REQUIRED.items():
                if (value := getattr(model, name)) != needed:
                    raise InputError(
                        f"weights cannot reproduce boosting with {name}={value!r}; use {needed!r}."
                    )
        self.targets_, self._leaves = np.asarray(y, float).reshape(-1, 1), self._apply(X)
        if not isinstance(model, Boosting):
            recovered = self._weights(self._leaves[:, :20]) @ self.targets_[:, 0]
            slack = 1e-9 * np.abs(self.targets_).max()
            if not np.allclose(recovered, model.predict(X)[:20], rtol=0, atol=slack):
                raise InputError(
                    "weights do not reproduce this model. Give the X and y that it was fitted on; "
                    "sample_weight is not supported."
                )

    def matrix(self, X: ArrayLike | None = None) -> csr_array:
        """Return the weights.

        Parameters
        ----------
        X : array-like of shape (rows, features), optional
            New rows. The default is the training rows.

        Returns
        -------
        scipy.sparse.csr_array of shape (rows, training rows)
        """
        return vstack(list(self.blocks(X)), format="csr")

    def neighbours(self, X: ArrayLike | None = None, k: int = 20) -> Neighbours:
        """Return the `k` weights of largest magnitude in each row of `X`, as `Neighbours`."""
        return Neighbours.strongest(self.blocks(X), k)

    def blocks(
        self, X: ArrayLike | None = None, *, rows: ArrayLike | None = None
    ) -> Iterator[csr_array]:
        """Yield the `matrix` of `X`, or of those at the positions `rows`, a few rows at a time."""
        leaves = self._leaves if X is None else self._apply(X)
        wanted = positions(rows, leaves.shape[1])
        step = _VECTOR_WIDTH * max(BLOCK_ENTRIES // (_VECTOR_WIDTH * len(self.targets_)), 1)
        blocks = np.split(wanted, range(step, len(wanted), step))
        return in_threads(lambda at: every_entry(self._weights(leaves[:, at])), blocks, self.n_jobs)

    def _apply(self, X: ArrayLike) -> Nodes:
        """Return leaves, trees by rows."""
        model, rows = self.model, np.ascontiguousarray(X, np.float32)
        trees = model.trees_ if isinstance(model, Boosting) else model.estimators_[:, 0]
        return np.array([tree.apply(rows) for tree in trees], np.uint32)

    @cached_property
    def _runs(self) -> list[tuple[int, Nodes, Nodes, Floats, Floats]]:
        """Return runs of trees, the last first, each with the cells into which it parts the rows.

        Rows that share all leaves of a run gain the same weight from it. Cells are far fewer than
        rows, so the work is done on them.
        """
        width = self._leaves.max() + np.int64(1)
        runs = []
        for start in range(0, len(self._leaves), _TREES_IN_A_RUN):
            leaves = self._leaves[start : start + _TREES_IN_A_RUN]
            rows = leaves.T.copy().view(f"V{leaves.itemsize * len(leaves)}").ravel()
            _, firsts, cells, sizes = np.unique(rows, True, True, True)
            counts = np.array([np.bincount(each, minlength=width) for each in leaves])
            shares = self.model.learning_rate / np.maximum(counts, 1)
            of_cells = np.ascontiguousarray(leaves[:, firsts])
            runs.append((start, cells.astype(np.uint32), of_cells, sizes.astype(float), shares))
        return runs[::-1]

    def _weights(self, leaves: Nodes) -> Floats:
        weights = np.zeros((len(self.targets_), leaves.shape[1]))
        for start, *run in self._runs:
            unroll(weights, leaves[start : start + _TREES_IN_A_RUN].copy(), *run)
        weights += (1 - weights.sum(axis=0)) / len(weights)
        return weights.T


@kernel
def unroll(
    weights: Floats, asked: Nodes, cells: Nodes, leaves: Nodes, sizes: Floats, shares: Floats
) -> None:
    """Add a run of trees to the weights of those after it, training rows by rows asked about.

    A tree predicts its leaf's mean residual, which is linear in the targets. Working backwards,
    each tree adds weight on the query's leaf, and subtracts the weight that later trees put on each
    leaf, since they were fitted to its residuals. `asked` and `leaves` hold the leaves of the query
    rows and of the cells, and `shares` is the learning rate over each leaf's size.
    """
    width = np.uint64(weights.shape[1])
    totals = np.zeros((len(sizes), weights.shape[1]))
    gains = np.zeros(totals.shape)
    for row in range(len(cells)):
        cell = cells[row]
        for i in range(width):
            totals[cell, i] += weights[row, i]
    for tree in range(len(leaves) - 1, -1, -1):
        changes = np.zeros((shares.shape[1], weights.shape[1]))
        for i in range(width):
            changes[asked[tree, i], i] = 1
        for cell in range(len(sizes)):
            leaf, size = leaves[tree, cell], sizes[cell]
            for i in range(width):
                changes[leaf, i] -= totals[cell, i] + size * gains[cell, i]
        for cell in range(len(sizes)):
            leaf = leaves[tree, cell]
            share = shares[tree, leaf]
            for i in range(width):
                gains[cell, i] += share * changes[leaf, i]
    for row in range(len(cells)):
        cell = cells[row]
        for i in range(width):
            weights[row, i] += gains[cell, i]
