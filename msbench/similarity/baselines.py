"""Distances to compare learned similarity with."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from msbench._arrays import Floats, Integers
from msbench._jit import kernel
from msbench._parallel import one_blas_thread
from msbench._parameters import Count, Seed, check_parameters
from msbench.similarity._blocks import in_blocks
from msbench.similarity.encoding import Columns, Problem, Target, TargetEncoder, as_frame
from msbench.similarity.neighbours import Neighbours


class _Distance(BaseEstimator):
    numbers_: Floats
    codes_: Integers

    def distances(self, X: Any) -> Floats:
        """Return the distances from the rows of `X`, as an array of (rows, training rows)."""
        return np.concatenate(list(self._blocks(X)))

    def neighbours(self, X: Any, k: int = 20) -> Neighbours:
        """Return the `k` nearest training rows to each row of `X`, as `Neighbours`."""
        return Neighbours.nearest(self._blocks(X), k)

    def _blocks(self, X: Any) -> Iterator[Floats]:
        check_is_fitted(self)
        numbers, codes = self._split(X)
        for rows in in_blocks(np.arange(len(numbers)), len(self.numbers_)):
            yield self._between(numbers[rows], codes[rows])

    def _split(self, X: Any) -> tuple[Floats, Integers]:
        raise NotImplementedError

    def _between(self, numbers: Floats, codes: Integers) -> Floats:
        """Return Euclidean distances, as if the categories were one-hot columns."""
        squares = cdist(numbers, self.numbers_, "sqeuclidean")
        for new, old in zip(codes.T, self.codes_.T, strict=True):
            # An unseen category (-2) has no column of its own, so it differs in only one.
            squares += (new[:, None] != old) * np.where(new == -2, 1.0, 2.0)[:, None]
        return np.sqrt(squares, out=squares)


class Euclidean(_Distance):
    """Distance over standardised numbers and one-hot categories. A missing number is the median."""

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Store the table `X`, rows by features, and return the estimator. `y` is ignored."""
        self.columns_ = Columns(X)
        self.numbers_, self.codes_ = self._split(X)
        return self

    def _split(self, X: Any) -> tuple[Floats, Integers]:
        numbers, codes = self.columns_.split(X)
        return np.nan_to_num(numbers), codes


class Gower(_Distance):
    """Gower's (1971) mean, over the features both rows have, of a gap in ranges or a mismatch."""

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Store the table `X`, rows by features, and return the estimator. `y` is ignored."""
        self.columns_ = Columns(X)
        numbers, self.codes_ = self.columns_.split(X)
        self.ranges_ = np.nanmax(numbers, axis=0) - np.nanmin(numbers, axis=0)
        self.numbers_ = numbers / self.ranges_
        return self

    def _split(self, X: Any) -> tuple[Floats, Integers]:
        numbers, codes = self.columns_.split(X)
        return numbers / self.ranges_, codes

    def _between(self, numbers: Floats, codes: Integers) -> Floats:
        return gower(numbers, codes, self.numbers_.T.copy(), self.codes_.T.copy())


@kernel
def gower(numbers: Floats, codes: Integers, old_numbers: Floats, old_codes: Integers) -> Floats:
    """Measure numbers that are in units of their range. The old rows are features by rows."""
    distances = np.zeros((len(numbers), old_numbers.shape[1]))
    for i in range(len(numbers)):
        totals, shared = distances[i], np.zeros(old_numbers.shape[1])
        for feature in range(len(old_numbers)):
            value, old = numbers[i, feature], old_numbers[feature]
            for j in range(len(totals)):
                gap = abs(value - old[j])
                capped = 1.0 if gap > 1 else gap
                totals[j] += capped if gap == gap else 0.0
                shared[j] += 1.0 if gap == gap else 0.0
        for feature in range(len(old_codes)):
            code, others = codes[i, feature], old_codes[feature]
            for j in range(len(totals)):
                both = 1.0 if (others[j] != -1) & (code != -1) else 0.0
                totals[j] += both if others[j] != code else 0.0
                shared[j] += both
        for j in range(len(totals)):
            totals[j] = totals[j] / shared[j] if shared[j] else 1.0
    return distances


class Xing(_Distance):
    """The Mahalanobis metric of Xing, Ng, Jordan and Russell (2002), on target-encoded features.

    It keeps similar rows (one class, or adjacent targets) close while spreading the others.

    Parameters
    ----------
    n_pairs : int, default 5000
        The most pairs of similar rows, and of other rows, to learn from.
    max_iter : int, default 500
        The limit on iterations.
    problem : {"auto", "regression", "classification"}, default "auto"
        "auto" takes text, and numbers of two values, for classes.
    random_state : int or numpy.random.Generator, optional
        Seeds the pairs and the encoding of categories.

    Attributes
    ----------
    metric_ : ndarray of shape (encoded features, encoded features)
        The matrix of the metric.
    converged_ : bool
        False if `max_iter` stopped the search.
    """

    def __init__(
        self,
        n_pairs: Count = 5000,
        max_iter: Count = 500,
        problem: Problem = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.problem = problem
        self.random_state = random_state

    @one_blas_thread()
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from the table `X`, rows by features, and its targets `y`; return the estimator."""
        check_parameters(self)
        rng = np.random.default_rng(self.random_state)
        target = Target(y, len(as_frame(X)), self.problem)
        self.encoder_ = TargetEncoder(X, target, rng)
        features, values = np.nan_to_num(self.encoder_.training), target.values

        order = np.lexsort((rng.random(len(values)), values))
        similar = np.column_stack([order[:-1], order[1:]])
        if target.classes is not None:
            similar = similar[values[similar[:, 0]] == values[similar[:, 1]]]
        similar = rng.permutation(similar)[: self.n_pairs]
        others = np.vstack([order[[0, -1]], rng.integers(len(values), size=(self.n_pairs, 2))])
        others = others[values[others[:, 0]] != values[others[:, 1]]]

        self.factor_, self.converged_ = learn_metric(
            features[similar[:, 0]] - features[similar[:, 1]],
            features[others[:, 0]] - features[others[:, 1]],
            self.max_iter,
        )
        self.metric_ = self.factor_ @ self.factor_.T
        self.numbers_, self.codes_ = features @ self.factor_, np.empty((len(values), 0), np.int64)
        return self

    def _split(self, X: Any) -> tuple[Floats, Integers]:
        mapped = np.nan_to_num(self.encoder_.transform(X)) @ self.factor_
        return mapped, np.empty((len(mapped), 0), np.int64)


def learn_metric(similar: Floats, dissimilar: Floats, max_iter: int) -> tuple[Floats, bool]:
    """Return L, and whether the search converged, given the differences within pairs.

    A = LL' maximises the dissimilar pairs' mean distance while the similar pairs' mean squared
    distance is 1. Once their scatter is whitened, that constraint is trace(A) = 1.
    """
    scatter = similar.T @ similar / len(similar)
    ridge = 1e-6 * (np.mean(dissimilar**2) or 1)
    whiten = np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(len(scatter)))).T
    pairs = dissimilar @ whiten

    factor = np.eye(len(scatter)) / np.sqrt(len(scatter))
    for _ in range(max_iter):
        mapped = pairs @ factor
        lengths = np.sqrt(np.vecdot(mapped, mapped) + 1e-12)
        scaled = np.multiply(pairs, (lengths * len(pairs))[:, None] ** -0.5, out=mapped)
        gradient = scaled.T @ scaled
        # The objective is concave in A, so the gradient's top eigenvalue bounds what any other
        # metric could add. It is within tolerance if this difference is positive definite.
        if not lapack.dpotrf((1 + 2e-4) * lengths.mean() * np.eye(len(scatter)) - gradient)[1]:
            return whiten @ factor, True
        # It is convex in L, so moving to the unit gradient never lowers it.
        factor = gradient @ factor
        factor /= np.linalg.norm(factor) or 1
    return whiten @ factor, False
