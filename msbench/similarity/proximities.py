"""Breiman, out-of-bag and GAP proximities of a forest."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, vstack

from msbench._arrays import Floats, Indices, Integers, Mask
from msbench._parallel import in_threads
from msbench.errors import InputError, unknown
from msbench.similarity._blocks import in_blocks, positions
from msbench.similarity.neighbours import Neighbours

Kind = Literal["gap", "breiman", "oob"]

_FORESTS = (
    "RandomForestRegressor",
    "RandomForestClassifier",
    "ExtraTreesRegressor",
    "ExtraTreesClassifier",
)


class SharedLeaves:
    """Proximities in any forest that can `apply` itself to rows.

    `draws` counts each training row in each tree's sample, and `sizes` each tree's nodes.
    """

    def __init__(
        self,
        forest: Any,
        X: ArrayLike,
        targets: Floats,
        draws: NDArray[Any],
        sizes: Sequence[int],
        n_jobs: int,
    ) -> None:
        self.forest, self.targets_, self.n_jobs = forest, targets, n_jobs
        self._offsets, self._n_nodes = np.cumsum([0, *sizes[:-1]]), sum(sizes)
        self._leaves, self._draws = self._apply(X), np.ascontiguousarray(draws)
        self._left_out = self._draws == 0
        self._times_left_out = self._left_out.sum(axis=1)
        self.undefined_ = self._times_left_out == 0
        self._references: dict[Kind, Floats] = {}

    def matrix(self, X: ArrayLike | None = None, kind: Kind = "gap") -> csr_array:
        """Return the proximities.

        Parameters
        ----------
        X : array-like of shape (rows, features), optional
            New rows. The default is the training rows.
        kind : {"gap", "breiman", "oob"}, default "gap"
            GAP is a training row's share of the row's leaf, averaged over trees. Breiman's is the
            share of trees in which the two have the same leaf, and "oob" is the same over the
            trees that left out each training row of the two.

        Returns
        -------
        scipy.sparse.csr_array of shape (rows, training rows)
        """
        return vstack(list(self.blocks(X, kind)), format="csr")

    def neighbours(self, X: ArrayLike | None = None, k: int = 20, kind: Kind = "gap") -> Neighbours:
        """Return the `k` closest training rows to each row of `X` by `kind`, as `Neighbours`.

        No training row is its own neighbour.
        """
        return Neighbours.strongest(self.blocks(X, kind, diagonal=False), k)

    def blocks(
        self,
        X: ArrayLike | None = None,
        kind: Kind = "gap",
        *,
        diagonal: bool = True,
        rows: ArrayLike | None = None,
    ) -> Iterator[csr_array]:
        """Yield the `matrix` a few rows at a time, since large leaves make it nearly dense.

        Parameters
        ----------
        X, kind
            As for `matrix`.
        diagonal : bool, default True
            Whether a training row has the proximity 1 to itself. In GAP it never has.
        rows : array-like of int, optional
            The positions of the rows that are wanted. The default is all.

        Yields
        ------
        scipy.sparse.csr_array of shape (some rows, training rows)
        """
        if kind not in get_args(Kind):
            raise unknown("proximity", kind, get_args(Kind))
        training = X is None
        needs_out_of_bag = kind == "oob" or (kind == "gap" and training)
        if needs_out_of_bag and not getattr(self.forest, "bootstrap", True):
            raise InputError(
                f"bootstrap=False leaves no row out of bag, which {kind} proximities "
                f"{'of training rows ' * (kind == 'gap')}need."
            )
        members = self._gap_members if kind == "gap" else self._members(kind)
        leaves = self._leaves if X is None else self._apply(X)
        trees = self._left_out if training and kind != "breiman" else np.ones(leaves.shape, bool)

        def block_of(at: Indices) -> csr_array:
            used = trees[at]
            block = self._indicators(leaves[at], used) @ members
            lengths = np.diff(block.indptr)
            if kind != "oob":
                block.data /= used.sum(axis=1).repeat(lengths)
            elif training:
                block.data /= self._left_out_together(at.repeat(lengths), block.indices)
            else:
                block.data /= self._times_left_out[block.indices]
            if training and kind != "gap":
                block.data[block.indices == at.repeat(lengths)] = 0
                block.eliminate_zeros()
                if diagonal:
                    block += csr_array((np.ones(len(at)), (range(len(at)), at)), block.shape)
            return block

        wanted = positions(rows, len(leaves))
        entries = np.minimum(np.diff(members.indptr)[leaves[wanted]].sum(axis=1), members.shape[1])
        return in_threads(block_of, in_blocks(wanted, entries), self.n_jobs)

    def outlier_scores(self, X: ArrayLike | None = None, kind: Kind = "breiman") -> Floats:
        """Return Breiman's measure: how few close rows each has in its class, in robust units.

        Parameters
        ----------
        X : array-like of shape (rows, features), optional
            New rows, which are judged within their predicted class. The default is the training
            rows. A regression has one class.
        kind : {"gap", "breiman", "oob"}, default "breiman"
            The proximity that says what is close.

        Returns
        -------
        ndarray of shape (rows,)
            Zero is typical, and above 10 is unusual.
        """
        classes = self.targets_.argmax(axis=1)
        if kind not in self._references:
            self._references[kind] = self._remoteness(None, classes, classes, kind)
        own = classes
        raw = reference = self._references[kind]
        if X is not None:
            own = self._outputs(X).argmax(axis=1)
            raw = self._remoteness(X, own, classes, kind)
        scores = np.zeros(len(raw))
        for label in np.unique(own):
            peers = reference[classes == label]
            deviations = np.abs(peers - np.median(peers))
            spread = np.median(deviations) or deviations.mean() or np.median(peers)
            scores[own == label] = (raw[own == label] - np.median(peers)) / spread
        return scores

    def out_of_bag(self) -> Floats:
        """Return the training rows' out-of-bag predictions, shaped like `targets_`, or NaN."""
        sums = self._indicators(self._leaves, self._left_out) @ (self._gap_members @ self.targets_)
        with np.errstate(invalid="ignore"):
            return sums / self._times_left_out[:, None]

    def _outputs(self, X: ArrayLike) -> Floats:
        return self.forest.outputs(X)

    def _remoteness(
        self, X: ArrayLike | None, own: Indices, classes: Indices, kind: Kind
    ) -> Floats:
        indicators = np.eye(self.targets_.shape[1])[classes]
        blocks = self.blocks(X, kind, diagonal=False)
        closeness = np.concatenate([_squared(block) @ indicators for block in blocks])
        return len(classes) / np.maximum(closeness[np.arange(len(own)), own], 1e-10)

    def _apply(self, X: ArrayLike) -> NDArray[np.int32]:
        index = np.int32 if self._n_nodes < 2**31 else int
        leaves = np.array(self.forest.apply(X), index, order="C")
        leaves += self._offsets
        return leaves

    def _indicators(self, leaves: NDArray[Any], used: Mask, values: Any = None) -> csr_array:
        """Return rows by nodes, holding 1 or `values` at each row's leaf in the trees it uses."""
        starts = np.concatenate([[0], used.sum(axis=1).cumsum()])
        starts = starts.astype(leaves.dtype if starts[-1] < 2**31 else np.int64)
        values = np.ones(starts[-1]) if values is None else values.astype(float)
        return csr_array((values, leaves[used], starts), shape=(len(leaves), self._n_nodes))

    def _members(self, kind: Kind) -> csr_array:
        used = self._left_out if kind == "oob" else np.ones(self._leaves.shape, bool)
        return self._indicators(self._leaves, used).T.tocsr()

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
        drawn = ~self._left_out
        members = self._indicators(self._leaves, drawn, self._draws[drawn]).T.tocsr()
        return self._as_shares(members)

    def _as_shares(self, members: csr_array) -> csr_array:
        members.data /= members.sum(axis=1).repeat(np.diff(members.indptr))
        return members


def _squared(block: csr_array) -> csr_array:
    """Square in place: `power` would first sort each row."""
    block.data **= 2
    return block


class Proximities(SharedLeaves):
    """How often rows share a leaf with the training rows of a fitted scikit-learn forest.

    GAP weights times `targets_` give the forest's predictions for new rows, and its out-of-bag
    predictions for training rows (Rhodes, Cutler and Moon, 2023).

    Parameters
    ----------
    forest : fitted random forest or extra trees
        A regressor or classifier of scikit-learn, with one output.
    X : array-like of shape (training rows, features)
        The rows that it was fitted on, in the same order.
    y : array-like of shape (training rows,)
        Their targets.
    sample_weight : array-like of shape (training rows,), optional
        The weights that it was fitted with.
    n_jobs : int, default 1
        The threads that compute proximities. Results do not depend on it.

    Attributes
    ----------
    targets_ : ndarray of shape (training rows, 1) or (training rows, classes)
        The values, or indicators of the classes.
    undefined_ : ndarray of bool, shape (training rows,)
        The rows that no tree left out. Their GAP rows are empty.
    """

    def __init__(
        self,
        forest: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        n_jobs: int = 1,
    ) -> None:
        check_model(forest, _FORESTS, "random forests and extra trees")
        if forest.n_outputs_ > 1:
            raise InputError("a multi-output forest is not supported; fit one for each target.")
        self._y, self._sample_weight = np.ravel(y), sample_weight
        column, samples = self._y[:, None], forest.estimators_samples_
        if max(map(np.max, samples)) >= len(column) or len(column) != np.shape(X)[0]:
            raise InputError("X and y must be the rows that the forest was fitted on.")
        targets = column == forest.classes_ if hasattr(forest, "classes_") else column
        draws = np.array([np.bincount(each, minlength=len(column)) for each in samples], np.int32)
        sizes = [tree.tree_.node_count for tree in forest.estimators_]
        super().__init__(forest, X, targets.astype(float), draws.T, sizes, n_jobs)
        self._probe = X[:100] if not hasattr(X, "iloc") else X.iloc[:100]  # type: ignore[index]

    def _outputs(self, X: ArrayLike) -> Floats:
        predict = getattr(self.forest, "predict_proba", self.forest.predict)
        return predict(X).reshape(-1, self.targets_.shape[1])

    def _as_shares(self, members: csr_array) -> csr_array:
        _refuse_inexact(self.forest)
        trees = [tree.tree_ for tree in self.forest.estimators_]
        is_leaf = np.concatenate([tree.children_left < 0 for tree in trees])
        totals = np.concatenate([tree.weighted_n_node_samples for tree in trees])
        # With bootstrap, scikit-learn may apply the weights when it draws the samples. Only if it
        # did not are the leaves' totals still to be weighted.
        if not np.allclose(members.sum(axis=1)[is_leaf], totals[is_leaf], rtol=1e-9, atol=0):
            members.data *= self._row_weights()[members.indices]
            members.eliminate_zeros()
        sums = members.sum(axis=1)
        members = super()._as_shares(members)

        recovered = (members @ self.targets_)[self._leaves[:100]].mean(axis=1)
        slack = 1e-9 * np.abs(self.targets_).max()
        if not (
            np.allclose(sums[is_leaf], totals[is_leaf], rtol=1e-9)
            and np.allclose(recovered, self._outputs(self._probe), rtol=0, atol=slack)
        ):
            raise InputError(
                "GAP weights do not reproduce this forest. Give the X, y and sample_weight that "
                "it was fitted on, in the same order."
            )
        return members

    def _row_weights(self) -> Floats:
        from sklearn.utils.class_weight import compute_class_weight

        weights = np.ones(len(self._y))
        if self._sample_weight is not None:
            weights *= np.asarray(self._sample_weight, float)
        if (by_class := getattr(self.forest, "class_weight", None)) is not None:
            weights *= self.targets_ @ compute_class_weight(
                by_class, classes=self.forest.classes_, y=self._y, sample_weight=weights
            )
        return weights


def check_model(model: Any, supported: Sequence[str], description: str) -> None:
    from sklearn import ensemble

    if not isinstance(model, tuple(getattr(ensemble, name) for name in supported)):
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
