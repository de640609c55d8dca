"""A forest on a table of mixed types, whose predictions are explained by training rows."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from scipy.sparse import csr_array, vstack
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from msbench import _options
from msbench._arrays import Floats, Indices
from msbench._numerics.splits import validation_folds
from msbench._options import Ensemble
from msbench._parallel import in_threads, one_blas_thread
from msbench._parameters import Count, NonNegative, Seed, check_parameters
from msbench._progress import progress
from msbench.errors import InputError
from msbench.similarity._blocks import positions
from msbench.similarity.assessment import Explanation, assessed, errors, explained, likeliest
from msbench.similarity.boosting import BoostingWeights
from msbench.similarity.encoding import Problem, Target, TargetEncoder, as_days, as_frame
from msbench.similarity.gaps import GapGroup, group_by_gaps, unusual_gaps
from msbench.similarity.neighbours import Neighbours
from msbench.similarity.proximities import Kind, SharedLeaves
from msbench.similarity.trees import Boosting, Forest, Growth

Share = Annotated[float, Field(gt=0, le=1)]

_BOOSTING_DEPTH = 4
_ROWS_AT_A_TIME = 2000


class ForestSimilarity(BaseEstimator):
    """Similarity learned from a target: rows are alike when trees put them in the same leaves.

    Numbers, dates, categories and missing values are all taken as they are. In every method, `X` is
    a DataFrame or array of shape (rows, features). Where it is optional, the default is the
    training rows, each predicted by the trees that left it out. `rows` picks some of those rows by
    position, and the default is all.

    Parameters
    ----------
    method : {"forest", "extra-trees", "boosting"}, default "forest"
        A random forest, extra trees, or gradient boosting, which is for regression only.
    n_estimators : int, default 200
        The number of trees.
    max_features : float, default 0.5
        The share of the features that is tried at each split.
    min_samples_leaf : int, default 3
        The fewest distinct training rows in a leaf.
    max_depth : int, optional
        The greatest depth of a tree. The default is unlimited for forests, and 4 for boosting.
    problem : {"auto", "regression", "classification"}, default "auto"
        "auto" classifies text, and numbers that take two values.
    gap : float, default 0
        The days until a target is known. Given `dates`, rows that recent are not learned from when
        categories are encoded and errors measured.
    random_state : int or numpy.random.Generator, optional
        Seeds the folds and the trees.
    refit : bool, default True
        Whether new rows that lack what training rows have are predicted by trees fitted without it.
    n_jobs : int, default 1
        The threads that grow trees and compute proximities. Results do not depend on it.
    verbose : bool, default False
        Whether to show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,), or None
        The classes in order, or None for a regression.
    index_ : Index
        The labels of the training rows.
    """

    def __init__(
        self,
        method: Ensemble = _options.ENSEMBLE,
        n_estimators: Count = 200,
        max_features: Share = 0.5,
        min_samples_leaf: Count = 3,
        max_depth: Count | None = None,
        problem: Problem = "auto",
        gap: NonNegative = 0.0,
        random_state: Seed = None,
        refit: bool = True,
        n_jobs: Count = 1,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.problem = problem
        self.gap = gap
        self.random_state = random_state
        self.refit = refit
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, dates: ArrayLike | None = None) -> Self:
        """Learn from a table, and return the estimator.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, features)
            At least 10 rows.
        y : array-like of shape (rows,)
            Numbers or classes, none of them missing.
        dates : array-like of shape (rows,), optional
            Datetimes, ISO text or numbers of days. With them, categories are encoded and errors
            are measured from earlier rows only.
        """
        check_parameters(self)
        frame = as_frame(X)
        rng = np.random.default_rng(self.random_state)
        self.target_ = Target(y, len(frame), self.problem)
        if self.method == "boosting" and self.target_.classes is not None:
            raise InputError("boosting has no weights for classes; use a forest or extra trees.")
        self.classes_, self.index_ = self.target_.classes, frame.index
        days = as_days(dates, len(frame))
        with one_blas_thread():
            self.encoder_ = TargetEncoder(frame, self.target_, rng, days, self.gap)
        training = self._complete(self.encoder_.training)
        self._seed, targets = int(rng.integers(2**31)), self.target_.matrix
        with progress("Trees", self.n_estimators, show=self.verbose) as advance:
            self.model_ = self._new_model(self.n_jobs).fit(training, targets, advance)
        self.weights_: Any
        if isinstance(self.model_, Boosting):
            self.weights_ = BoostingWeights(self.model_, training, targets, n_jobs=self.n_jobs)
        else:
            draws, sizes = self.model_.draws_, [len(tree.values) for tree in self.model_.trees_]
            self.weights_ = SharedLeaves(self.model_, training, targets, draws, sizes, self.n_jobs)
        refits = days is not None or self.method == "boosting"
        self._folds = validation_folds(len(frame), 5, rng, days, self.gap) if refits else []
        self._given, self._gaps = (frame.copy(), days), self.encoder_.columns.gaps(frame)
        self._refits: dict[bytes, Self] = {}
        self.__dict__.pop("_errors", None)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the value or class of each row of `X`, as an array of shape (rows,)."""
        outputs = self._gather(X, lambda model, new, _: model.model_.outputs(new))
        return outputs[:, 0] if self.classes_ is None else self.classes_[likeliest(outputs)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of `classes_` for `X`, as an array of shape (rows, classes)."""
        check_is_fitted(self)
        if self.classes_ is None:
            raise InputError("a regression has no probabilities; set problem='classification'.")
        return self._gather(X, lambda model, new, _: model.model_.outputs(new))

    def by_gaps(self, X: Any) -> list[tuple[GapGroup, Self]]:
        """Group the rows of `X` by what they lack, and return pairs of a group and its model.

        A group has the positions of its `rows`, and the features that they are `lacking`.
        The models of the latest call are kept, so the same rows cost no further fit.
        """
        check_is_fitted(self)
        gaps = unusual_gaps(self._gaps, self.encoder_.columns.gaps(X)) & self.refit
        (training, days), values = self._given, self.target_.values
        y = values if self.classes_ is None else self.classes_[values]
        found, refits = [], {}
        for group in group_by_gaps(gaps):
            model = self
            if group.lacking:
                distinct = group.gaps.drop_duplicates()
                key = (distinct if len(distinct) == 1 else group.gaps).to_numpy().tobytes()
                if key not in self._refits:
                    unfitted = clone(self).set_params(refit=False, problem=self.target_.problem)
                    self._refits[key] = unfitted.fit(group.blank(training), y, days)
                model = refits[key] = self._refits[key]
            found.append((group, model))
        self._refits = refits or self._refits
        return found

    def proximity(
        self, X: Any = None, kind: Kind = "gap", *, rows: ArrayLike | None = None
    ) -> csr_array:
        """Return the proximities of `X`, or of its `rows`, to the training rows.

        Parameters
        ----------
        kind : {"gap", "breiman", "oob"}, default "gap"
            GAP weights times the training targets give the predictions. The others are shares of
            trees with a leaf in common, as in `Proximities.matrix`. Boosting has only "gap".

        Returns
        -------
        scipy.sparse.csr_array of shape (rows, training rows)
        """
        return vstack(list(self._blocks(X, kind, rows)), format="csr")

    def neighbours(
        self, X: Any = None, k: int = 20, kind: Kind = "gap", *, rows: ArrayLike | None = None
    ) -> Neighbours:
        """Return the `k` closest training rows to `X`, or to its `rows`, as `Neighbours`.

        `kind` is as for `proximity`, but the whole matrix is never held in memory.
        """
        return Neighbours.strongest(self._blocks(X, kind, rows, diagonal=False), k)

    def outlier_scores(self, X: Any = None) -> Floats:
        """Return Breiman's measure for `X`, shaped (rows,). Zero is typical, and 10 is unusual."""
        if self.method == "boosting":
            raise InputError("outlier scores need a forest or extra trees, not boosting.")
        return self._gather(X, lambda model, new, _: model.weights_.outlier_scores(new))

    def assess(self, X: Any = None, *, rows: ArrayLike | None = None) -> pd.DataFrame:
        """Return the predictions for `X`, or for its `rows`, and how far to trust them.

        Returns
        -------
        DataFrame
            It has the rows' labels and their `prediction`. `low` and `high` are the 5% and 95%
            points of the neighbours' targets, and NaN for boosting; classes get a `probability`
            instead. `confidence_score` is the neighbours' mean held-out error, so lower is safer.
            `n_neighbours` is how many carry 95% of the weight.
        """
        interval = self.method != "boosting"

        def judged(model: Self, new: Floats | None, at: Indices) -> pd.DataFrame:
            judge = partial(assessed, target=model.target_, misses=model._errors, interval=interval)
            blocks = self._shown(model._own_blocks(new, "gap", at), "Predictions", len(at))
            return pd.concat(in_threads(judge, blocks, self.n_jobs))

        table = self._gather(X, judged, rows, pd.concat)
        index = self.index_ if X is None else as_frame(X).index
        return table.set_axis(index if rows is None else index[positions(rows, len(index))])

    def explain(self, X: Any = None, *, rows: ArrayLike | None = None) -> list[Explanation]:
        """Return a list with an `Explanation` for each row of `X`, or for each of its `rows`."""
        weights, summaries = self.proximity(X, rows=rows), self.assess(X, rows=rows)
        return explained(weights, summaries, self.target_, self.index_)

    def _new_model(self, n_jobs: int) -> Forest | Boosting:
        boosted, random_cuts = self.method == "boosting", self.method == "extra-trees"
        depth = self.max_depth or (_BOOSTING_DEPTH if boosted else None)
        growth = Growth(self.max_features, self.min_samples_leaf, depth, random_cuts)
        return (Boosting if boosted else Forest)(growth, int(self.n_estimators), self._seed, n_jobs)

    def _complete(self, encoded: Floats) -> Floats:
        """Boosting takes no NaN, so it gets the median and a flag."""
        if self.method != "boosting":
            return encoded
        has_missing = np.isnan(self.encoder_.training).any(axis=0)
        return np.hstack([np.nan_to_num(encoded), np.isnan(encoded[:, has_missing])])

    def _parts(
        self, X: Any, rows: ArrayLike | None
    ) -> tuple[int, list[tuple[Self, Floats | None, Indices, Indices]]]:
        """Count the rows that are wanted, and assign them to the models that suit their gaps.

        Each model comes with the rows as it encodes them (None for its training rows), their
        positions among those, and their places among the wanted.
        """
        check_is_fitted(self)
        if X is None:
            wanted = positions(rows, len(self.index_))
            return len(wanted), [(self, None, wanted, np.arange(len(wanted)))]
        frame = self.encoder_.columns.named(X)
        wanted = positions(rows, len(frame))
        parts: list[tuple[Self, Floats | None, Indices, Indices]] = []
        groups = [(group.rows, own) for group, own in self.by_gaps(X)] if self.refit else []
        for members, model in groups or [(wanted, self)]:
            if (places := np.flatnonzero(np.isin(wanted, members))).size:
                new = model._complete(model.encoder_.transform(frame.iloc[wanted[places]]))
                parts.append((model, new, np.arange(len(new)), places))
        return len(wanted), parts

    def _gather(
        self,
        X: Any,
        answer: Callable[[Self, Any, Indices], Any],
        rows: ArrayLike | None = None,
        join: Callable[..., Any] = np.concatenate,
    ) -> Any:
        """Return each row's answer from the model that suits its gaps."""
        _, parts = self._parts(X, rows)
        answers = join([answer(model, new, at) for model, new, at, _ in parts])
        return answers.take(np.argsort(np.concatenate([places for *_, places in parts])), axis=0)

    def _blocks(
        self, X: Any, kind: Kind, rows: ArrayLike | None, diagonal: bool = True
    ) -> Iterator[csr_array]:
        n_rows, parts = self._parts(X, rows)

        def merged(start: int) -> csr_array:
            order = []
            blocks: list[csr_array] = []
            for model, new, _, places in parts:
                inside = (places >= start) & (places < start + _ROWS_AT_A_TIME)
                if new is not None and inside.any():
                    order.append(places[inside])
                    blocks += model._own_blocks(new[inside], kind)
            return vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]

        if len(parts) > 1:
            return self._shown(map(merged, range(0, n_rows, _ROWS_AT_A_TIME)), "Neighbours", n_rows)
        model, new, at, _ = parts[0]
        return self._shown(model._own_blocks(new, kind, at, diagonal), "Neighbours", n_rows)

    def _own_blocks(
        self, new: Floats | None, kind: Kind, rows: Indices | None = None, diagonal: bool = True
    ) -> Iterator[csr_array]:
        if self.method != "boosting":
            return self.weights_.blocks(new, kind, diagonal=diagonal, rows=rows)
        if kind != "gap":
            raise InputError(f"boosting has no {kind} proximity; use a forest or extra trees.")
        return self.weights_.blocks(new, rows=rows)

    def _shown(self, blocks: Iterator[csr_array], what: str, n_rows: int) -> Iterator[csr_array]:
        with progress(what, n_rows, show=self.verbose) as advance:
            for block in blocks:
                yield block
                advance(block.shape[0])

    @cached_property
    def _errors(self) -> Floats:
        """Return each training row's error when held out, NaN if it never was.

        Out-of-bag errors are too small where rows have near copies in time, so dated rows are
        tested walking forward instead.
        """
        truth = self.target_.matrix
        boosted = self.method == "boosting"
        predicted = np.full(truth.shape, np.nan) if boosted else self.weights_.out_of_bag()
        training = self._complete(self.encoder_.training)
        with progress("Held-out errors", len(self._folds), show=self.verbose) as advance:

            def held_out(fold: tuple[Indices, Indices]) -> Floats:
                known, rest = fold
                model = self._new_model(1).fit(training[known], truth[known], lambda _: None)
                return model.outputs(training[rest])

            found = in_threads(held_out, self._folds, self.n_jobs)
            for (_, rest), outputs in zip(self._folds, found, strict=True):
                predicted[rest] = outputs
                advance(1)
        return errors(predicted, truth)
