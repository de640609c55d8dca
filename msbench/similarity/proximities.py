"""Breiman, out-of-bag and GAP proximities of a scikit-learn forest, and boosting's weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, vstack
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench.errors import InputError, unknown
from msbench.similarity.neighbours import BLOCK_ENTRIES, Neighbours, boosting_weights

Kind = Literal["gap", "breiman", "oob"]

_FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_REQUIRED = {"loss": "squared_error", "subsample": 1.0, "init": None, "n_iter_no_change": None}


class Proximities:
    """How often rows share a leaf with the rows that `forest` was fitted on, `X` and `y`.

    Each method takes new rows, or None for the training rows. GAP weights times `targets_` give
    the forest's predictions for new rows, and its out-of-bag predictions for training rows
    (Rhodes, Cutler and Moon, 2023).

    Attributes
    ----------
    targets_ : (rows, 1) values, or (rows, classes) indicators.
    undefined_ : training rows that no tree left out. Their GAP rows are empty.
    """

    def __init__(
        self, forest: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> None:
        check_model(forest, _FORESTS, "random forests and extra trees")
        if forest.n_outputs_ > 1:
            raise InputError("a multi-output forest is not supported; fit one for each target.")
        self.forest = forest
        self._y, self._sample_weight = np.ravel(y), sample_weight
        self.targets_: Floats = (
            self._y[:, None] == forest.classes_ if is_classifier(forest) else self._y[:, None]
        ).astype(float)
        sizes = [tree.tree_.node_count for tree in forest.estimators_]
        self._offsets, self._n_nodes = np.cumsum([0, *sizes[:-1]]), sum(sizes)
        self._leaves = self._apply(X)
        self._draws = np.zeros(self._leaves.shape, np.int32)
        for tree, drawn in enumerate(forest.estimators_samples_):
            if drawn.max() >= len(self._y) or len(self._y) != len(self._leaves):
                raise InputError("X and y must be the rows that the forest was fitted on.")
            self._draws[:, tree] = np.bincount(drawn, minlength=len(self._y))
        self._left_out = self._draws == 0
        self.undefined_ = ~self._left_out.any(axis=1)
        self._probe = X[:100] if not hasattr(X, "iloc") else X.iloc[:100]  # type: ignore[index]

    def matrix(self, X: ArrayLike | None = None, kind: Kind = "gap") -> csr_array:
        """Return proximities as a sparse array, rows by training rows."""
        return vstack(list(self.blocks(X, kind)), format="csr")

    def neighbours(self, X: ArrayLike | None = None, k: int = 20, kind: Kind = "gap") -> Neighbours:
        """Return each row's k closest training rows. No training row is its own neighbour."""
        return Neighbours.strongest(self.blocks(X, kind, diagonal=False), k)

    def blocks(
        self, X: ArrayLike | None = None, kind: Kind = "gap", *, diagonal: bool = True
    ) -> Iterator[csr_array]:
        """Yield the matrix a few rows at a time, since large leaves make it nearly dense."""
        if kind not in get_args(Kind):
            raise unknown("proximity", kind, get_args(Kind))
        training = X is None
        if not self.forest.bootstrap and (kind == "oob" or (kind == "gap" and training)):
            raise InputError(
                f"bootstrap=False leaves no row out of bag, which {kind} proximities "
                f"{'of training rows ' * (kind == 'gap')}need."
            )
        members = self._gap_members if kind == "gap" else self._members(kind)
        leaves = self._leaves if X is None else self._apply(X)
        trees = self._left_out if training and kind != "breiman" else np.ones(leaves.shape, bool)
        entries = np.minimum(np.diff(members.indptr)[leaves].sum(axis=1), members.shape[1])
        edges = np.flatnonzero(np.diff(entries.cumsum() // BLOCK_ENTRIES)) + 1
        for start, stop in zip([0, *edges], [*edges, len(leaves)], strict=True):
            used = trees[start:stop]
            block = self._indicators(leaves[start:stop], used, np.ones(used.sum())) @ members
            rows = start + np.repeat(np.arange(stop - start), np.diff(block.indptr))
            if kind != "oob":
                block.data /= used.sum(axis=1)[rows - start]
            elif training:
                block.data /= self._left_out_together(rows, block.indices)
            else:
                block.data /= self._left_out.sum(axis=1)[block.indices]
            if training and kind != "gap":
                block.data[block.indices == rows] = 0
                own = np.arange(stop - start)
                ones = csr_array(
                    (np.full(len(own), float(diagonal)), (own, own + start)), block.shape
                )
                block = block + ones  # the sum also drops the zeros
            yield block

    def outlier_scores(self, X: ArrayLike | None = None, kind: Kind = "breiman") -> Floats:
        """Return Breiman's measure: how few close rows each has in its class, in robust units.

        New rows are judged within their predicted class; a regression has one class.
        """
        classes = self.targets_.argmax(axis=1)
        reference = self._remoteness(None, classes, classes, kind)
        own, raw = classes, reference
        if X is not None:
            if is_classifier(self.forest):
                own = self.forest.predict_proba(X).argmax(axis=1)
            else:
                own = np.zeros(np.shape(X)[0], int)
            raw = self._remoteness(X, own, classes, kind)
        scores = np.zeros(len(raw))
        for label in np.unique(own):
            peers = reference[classes == label]
            deviations = np.abs(peers - np.median(peers))
            spread = np.median(deviations) or deviations.mean() or np.median(peers)
            scores[own == label] = (raw[own == label] - np.median(peers)) / spread
        return scores

    def _remoteness(
        self, X: ArrayLike | None, own: Indices, classes: Indices, kind: Kind
    ) -> Floats:
        indicators = np.eye(self.targets_.shape[1])[classes]
        blocks = self.blocks(X, kind, diagonal=False)
        closeness = np.concatenate([block.power(2) @ indicators for block in blocks])
        return len(classes) / np.maximum(closeness[np.arange(len(own)), own], 1e-10)

    def _apply(self, X: ArrayLike) -> NDArray[np.int32]:
        leaves = self.forest.apply(X)
        leaves += self._offsets
        return np.ascontiguousarray(leaves, np.int32 if self._n_nodes < 2**31 else np.int64)

    def _indicators(self, leaves: NDArray[Any], used: Mask, values: Floats) -> csr_array:
        """Return rows by nodes, holding `values` at each row's leaf in the trees it uses."""
        starts = np.concatenate([[0], used.sum(axis=1).cumsum()])
        starts = starts.astype(leaves.dtype if starts[-1] < 2**31 else np.int64)
        return csr_array((values, leaves[used], starts), shape=(len(leaves), self._n_nodes))

    def _members(self, kind: Kind) -> csr_array:
        used = self._left_out if kind == "oob" else np.ones(self._leaves.shape, bool)
        return self._indicators(self._leaves, used, np.ones(used.sum())).T.tocsr()

    def _left_out_together(self, rows: NDArray[Any], columns: NDArray[Any]) -> Integers:
        counts = np.zeros(len(rows), np.int64)
        for bits in self._left_out_bits:
            counts += np.bitwise_count(bits[rows] & bits[columns])
        return counts

    @cached_property
    def _left_out_bits(self) -> NDArray[np.uint64]:
        padded = np.pad(self._left_out, ((0, 0), (0, -self._left_out.shape[1] % 64)))
        return np.packbits(padded, axis=1).view(np.uint64).T.copy()

    @cached_property
    def _gap_members(self) -> csr_array:
        """Return nodes by rows: each row's share in the value of each leaf."""
        _refuse_inexact(self.forest)
        trees = [tree.tree_ for tree in self.forest.estimators_]
        drawn = ~self._left_out
        members = self._indicators(self._leaves, drawn, self._draws[drawn].astype(float)).T.tocsr()
        is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
        totals = np.concatenate([tree.weighted_n_node_samples for tree in trees])
        # With bootstrap, scikit-learn may have spent the weights on the chance of being drawn.
        if not np.allclose(members.sum(axis=1)[is_leaf], totals[is_leaf], rtol=1e-9, atol=0):
            members.data *= self._row_weights()[members.indices]
            members.eliminate_zeros()
        sums = members.sum(axis=1)
        members.data /= np.repeat(sums, np.diff(members.indptr))

        recovered = (members @ self.targets_)[self._leaves[:100]].mean(axis=1)
        predict = getattr(self.forest, "predict_proba", self.forest.predict)
        expected = predict(self._probe).reshape(recovered.shape)
        if not (
            np.allclose(sums[is_leaf], totals[is_leaf], rtol=1e-9)
            and np.allclose(recovered, expected, rtol=0, atol=1e-9 * np.abs(self.targets_).max())
        ):
            raise InputError(
                "GAP weights do not reproduce this forest. Give the X, y and sample_weight that "
                "it was fitted on, in the same order."
            )
        return members

    def _row_weights(self) -> Floats:
        weights = np.ones(len(self._y))
        if self._sample_weight is not None:
            weights *= np.asarray(self._sample_weight, float)
        if getattr(self.forest, "class_weight", None) is not None:
            weights *= self.targets_ @ compute_class_weight(
                self.forest.class_weight,
                classes=self.forest.classes_,
                y=self._y,
                sample_weight=weights,
            )
        return weights


def check_model(model: Any, supported: tuple[type, ...], description: str) -> None:
    if not isinstance(model, supported):
        raise InputError(f"{type(model).__name__} is not supported here, only {description}.")
    if not hasattr(model, "estimators_"):
        raise InputError(f"fit the {type(model).__name__} first.")


def _refuse_inexact(forest: Any) -> None:
    if forest.criterion == "absolute_error":
        cause = "criterion='absolute_error', whose leaves hold medians"
    elif forest.monotonic_cst is not None and np.any(forest.monotonic_cst):
        cause = "monotonic_cst, which clips leaves"
    elif getattr(forest, "class_weight", None) == "balanced_subsample":
        cause = "class_weight='balanced_subsample', which differs by tree; use 'balanced'"
    else:
        return
    raise InputError(f"GAP weights cannot reproduce a forest with {cause}.")


class BoostingWeights:
    """Weights on the rows that `model` was fitted on, `X` and `y`, that give its predictions.

    Rows sum to one, but are dense and may be negative. Each method takes new rows, or None for
    the training rows, whose fitted values lean on their own targets.
    """

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike) -> None:
        check_model(model, (ensemble.GradientBoostingRegressor,), "GradientBoostingRegressor")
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
