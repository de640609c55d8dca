"""Gradient boosting's predictions as weighted sums of the training targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack
from sklearn.ensemble import GradientBoostingRegressor

from msbench._arrays import Integers
from msbench.errors import InputError
from msbench.similarity.neighbours import BLOCK_ENTRIES, Neighbours, boosting_weights
from msbench.similarity.proximities import check_model

_REQUIRED = {"loss": "squared_error", "subsample": 1.0, "init": None, "n_iter_no_change": None}


class BoostingWeights:
    """Weights on the rows that `model` was fitted on, `X` and `y`, that give its predictions.

    Rows sum to one, but are dense and may be negative. Each method takes new rows, or None for
    the training rows, whose fitted values lean on their own targets.
    """

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike) -> None:
        check_model(model, (GradientBoostingRegressor,), "GradientBoostingRegressor")
        for name, needed in _REQUIRED.items():
            if (value := getattr(model, name)) != needed:
                raise InputError(
                    f"weights cannot reproduce boosting with {name}={value!r}; use {needed!r}."
                )
        self.model = model
        self.targets_ = np.asarray(y, float).reshape(-1, 1)
        self._leaves = self._apply(X)
        width = self._leaves.max() + 1
        self._sizes = np.array([np.bincount(row, minlength=width) for row in self._leaves], float)
        recovered = self._weights(self._leaves[:, :20]) @ self.targets_[:, 0]
        slack = 1e-9 * np.abs(self.targets_).max()
        if not np.allclose(recovered, model.predict(X)[:20], rtol=0, atol=slack):
            raise InputError(
                "weights do not reproduce this model. Give the X and y that it was fitted on; "
                "sample_weight is not supported."
            )

    def matrix(self, X: ArrayLike | None = None) -> csr_array:
        """Return the weights, rows by training rows."""
        return vstack(list(self.blocks(X)), format="csr")

    def neighbours(self, X: ArrayLike | None = None, k: int = 20) -> Neighbours:
        """Return each row's k weights of largest magnitude."""
        return Neighbours.strongest(self.blocks(X), k)

    def blocks(self, X: ArrayLike | None = None) -> Iterator[csr_array]:
        """Yield the matrix a few rows at a time."""
        leaves = self._leaves if X is None else self._apply(X)
        step = max(1, BLOCK_ENTRIES // len(self.targets_))
        for start in range(0, leaves.shape[1], step):
            yield csr_array(self._weights(leaves[:, start : start + step]))

    def _apply(self, X: ArrayLike) -> Integers:
        rows = np.asarray(X, np.float32)
        return np.array([tree.apply(rows) for tree in self.model.estimators_[:, 0]], np.int64)

    def _weights(self, leaves: Integers) -> Any:
        rate = float(self.model.learning_rate)
        return boosting_weights(np.ascontiguousarray(leaves), self._leaves, self._sizes, rate)
