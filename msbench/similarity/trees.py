"""Decision trees with exact splits, and the forests and boosting that are made of them.

The models are scikit-learn's: squared error or Gini impurity, and a learned side for missing
values. But each feature is sorted once for all trees, and a split only partitions the sorted
lists, where scikit-learn sorts again at every node.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msbench._arrays import Floats
from msbench._parallel import in_threads
from msbench.similarity._tree_kernels import Nodes, descend, grow


def _rounded(X: ArrayLike) -> NDArray[np.float32]:
    """Single precision keeps rounding errors of the encoding from deciding a split."""
    return np.array(X, np.float32, order="C")


class Sorted:
    """Training rows, with the order of each feature. Missing values come last."""

    def __init__(self, X: ArrayLike) -> None:
        self.rows = _rounded(X)
        self.columns = self.rows.T.copy()
        self.order = self.columns.argsort(axis=1, kind="stable").astype(np.uint32)


class Tree(NamedTuple):
    """Each node's test, its left child, which the right follows, and its mean outputs.

    A leaf sends every row to itself.
    """

    features: Nodes
    thresholds: Floats
    missing_right: NDArray[np.bool_]
    children: Nodes
    values: Floats

    def apply(self, X: ArrayLike) -> Nodes:
        return descend(np.ascontiguousarray(X, np.float32), *self[:4])


@dataclass(frozen=True)
class Growth:
    """How a tree grows. `random_cuts` tries one random threshold a feature, as extra trees do."""

    max_features: float = 1.0
    min_samples_leaf: int = 1
    max_depth: int | None = None
    random_cuts: bool = False

    def tree(
        self, data: Sorted, targets: Floats, rng: np.random.Generator, draws: Any = None
    ) -> Tree:
        """Fit (rows, 1) values or (rows, classes) indicators, each row counted `draws` times."""
        weights = np.ones(len(targets)) if draws is None else draws.astype(float)
        n_outputs = targets.shape[1]
        labels = targets[:, 0] if n_outputs == 1 else targets @ np.arange(float(n_outputs))
        limits = (
            max(int(self.max_features * len(data.columns)), 1),
            int(self.min_samples_leaf),
            int(self.max_depth or len(targets)),
        )
        rows = data.columns, data.order, np.array(labels), weights
        fields = grow(*rows, n_outputs, limits, self.random_cuts, rng)
        return Tree(*(field[: len(fields[-1])].copy() for field in fields))


@dataclass(eq=False)
class _Trees:
    growth: Growth
    n_trees: int
    seed: int
    n_jobs: int = 1

    def __post_init__(self) -> None:
        self.trees_: list[Tree] = []

    def apply(self, X: ArrayLike) -> Nodes:
        """Return each row's leaf in each tree, shaped (rows, trees)."""
        rows = _rounded(X)
        return np.array([tree.apply(rows) for tree in self.trees_]).T

    def _sum(self, X: ArrayLike) -> Any:
        leaves = self.apply(X).T
        return sum(tree.values[own] for tree, own in zip(self.trees_, leaves, strict=True))


class Forest(_Trees):
    """Trees on bootstrap samples. `draws_` counts each row in each sample, (rows, trees)."""

    def fit(self, X: ArrayLike, targets: Floats, advance: Callable[[int], None]) -> Self:
        data, n_rows = Sorted(X), len(targets)

        def grown(rng: np.random.Generator) -> tuple[Tree, Any]:
            draws = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
            return self.growth.tree(data, targets, rng, draws), draws

        streams = np.random.default_rng(self.seed).spawn(self.n_trees)
        self.trees_, self.draws_ = [], np.empty((n_rows, self.n_trees), np.uint8, order="F")
        for at, (tree, draws) in enumerate(in_threads(grown, streams, self.n_jobs)):
            self.trees_.append(tree)
            self.draws_[:, at] = draws
            advance(1)
        return self

    def outputs(self, X: ArrayLike) -> Floats:
        """Return values, (rows, 1), or probabilities, (rows, classes)."""
        return self._sum(X) / self.n_trees


class Boosting(_Trees):
    """Gradient boosting of the squared error."""

    learning_rate = 0.1

    def fit(self, X: ArrayLike, targets: Floats, advance: Callable[[int], None]) -> Self:
        data, rng = Sorted(X), np.random.default_rng(self.seed)
        self.trees_, self.mean_ = [], targets.mean()
        residuals = targets - self.mean_
        for _ in range(self.n_trees):
            tree = self.growth.tree(data, residuals, rng)
            residuals -= self.learning_rate * tree.values.take(tree.apply(data.rows), axis=0)
            self.trees_.append(tree)
            advance(1)
        return self

    def outputs(self, X: ArrayLike) -> Floats:
        """Return values, (rows, 1)."""
        return self.mean_ + self.learning_rate * self._sum(X)
