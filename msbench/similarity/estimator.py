"""A forest on a table of mixed types, whose predictions are explained by training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from scipy.sparse import csr_array, vstack
from sklearn import ensemble
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from msbench import _options
from msbench._arrays import Floats
from msbench._numerics.splits import validation_folds
from msbench._options import Ensemble
from msbench._parameters import Count, NonNegative, Seed, check_parameters
from msbench.errors import InputError
from msbench.similarity.encoding import Problem, Target, TargetEncoder, as_days, as_frame
from msbench.similarity.neighbours import Neighbours
from msbench.similarity.proximities import BoostingWeights, Kind, Proximities

Share = Annotated[float, Field(gt=0, le=1)]

_MODELS = {
    ("forest", "regression"): ensemble.RandomForestRegressor,
    ("forest", "classification"): ensemble.RandomForestClassifier,
    ("extra-trees", "regression"): ensemble.ExtraTreesRegressor,
    ("extra-trees", "classification"): ensemble.ExtraTreesClassifier,
    ("boosting", "regression"): ensemble.GradientBoostingRegressor,
}
_COVERAGE = 0.95
_BOOSTING_DEPTH = 4


@dataclass(frozen=True)
class Explanation:
    """One prediction as weighted training rows.

    `neighbours` holds every row with any weight, heaviest first, under its training label. Its
    `contribution` column sums to the prediction or, for classes, to that class's probability.
    The first `n_neighbours` carry 95% of the weight.
    """

    prediction: Any
    confidence_score: float
    n_neighbours: int
    neighbours: pd.DataFrame

    def distribution(self) -> pd.Series:
        """Return the weight on each value of the target, in order."""
        return self.neighbours.groupby("target")["weight"].sum()


class ForestSimilarity(BaseEstimator):
    """Similarity learned from a target: rows are alike when trees put them in the same leaves.

    Numbers, dates, categories and missing values are all taken as they are. Where `X` is
    optional, None means the training rows, each predicted by the trees that left it out.

    Parameters
    ----------
    method : a random forest, extra trees, or gradient boosting (regression only).
    max_features : the share of features tried at each split.
    max_depth : None is unlimited for forests, and 4 for boosting.
    problem : "auto" classifies text, and numbers that take two values.
    gap : days until a target is known; rows that recent are not learned from, given `dates`.

    Attributes
    ----------
    model_ : the scikit-learn model, fitted on `encoder_.training`.
    classes_ : the classes, or None for a regression.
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
    ) -> None:
        self.method = method
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.problem = problem
        self.gap = gap
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, dates: ArrayLike | None = None) -> Self:
        """Fit. With `dates`, categories are encoded and errors measured from earlier rows only."""
        check_parameters(self)
        frame = as_frame(X)
        rng = np.random.default_rng(self.random_state)
        self.target_ = Target(y, len(frame), self.problem)
        if (self.method, self.target_.problem) not in _MODELS:
            raise InputError("boosting has no weights for classes; use a forest or extra trees.")
        self.classes_, self.index_ = self.target_.classes, frame.index
        days = as_days(dates, len(frame))
        self.encoder_ = TargetEncoder(frame, self.target_, rng, days, self.gap)
        training = self._complete(self.encoder_.training)
        self.model_ = self._new_model(int(rng.integers(2**31))).fit(training, self.target_.values)
        explainer = BoostingWeights if self.method == "boosting" else Proximities
        self.weights_: Any = explainer(self.model_, training, self.target_.values)
        refits = days is not None or self.method == "boosting"
        self._folds = validation_folds(len(frame), 5, rng, days, self.gap) if refits else []
        self.__dict__.pop("_errors", None)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each new row's value or class."""
        encoded = self._encode(X)
        predicted = self.model_.predict(encoded)
        return predicted if self.classes_ is None else self.classes_[predicted]

    def predict_proba(self, X: Any) -> Floats:
        """Return each new row's probability of each of `classes_`."""
        encoded = self._encode(X)
        if self.classes_ is None:
            raise InputError("a regression has no probabilities; set problem='classification'.")
        return self.model_.predict_proba(encoded)

    def proximity(
        self, X: Any = None, kind: Kind = "gap", *, rows: ArrayLike | None = None
    ) -> csr_array:
        """Return proximities as a sparse array, rows (all, or those at `rows`) by training rows."""
        if rows is None:
            return vstack(list(self._blocks(X, kind)), format="csr")
        wanted, order = np.unique(rows, return_inverse=True)
        parts, start = [], 0
        for block in self._blocks(X, kind):
            stop = start + block.shape[0]
            parts.append(block[wanted[(wanted >= start) & (wanted < stop)] - start])
            start = stop
        if wanted[0] < 0 or wanted[-1] >= start:
            raise InputError(f"rows must be positions from 0 to {start - 1}.")
        return vstack(parts, format="csr")[order]

    def neighbours(self, X: Any = None, k: int = 20, kind: Kind = "gap") -> Neighbours:
        """Return the positions of each row's k closest training rows, and their proximities."""
        return Neighbours.strongest(self._blocks(X, kind, diagonal=False), k)

    def outlier_scores(self, X: Any = None) -> Floats:
        """Return Breiman's outlier measure; 0 is typical, and above 10 is unusual."""
        encoded = self._encode(X)
        if self.method == "boosting":
            raise InputError("outlier scores need a forest or extra trees, not boosting.")
        return self.weights_.outlier_scores(encoded)

    def assess(self, X: Any = None) -> pd.DataFrame:
        """Return each row's prediction, and how far to trust it.

        `confidence_score` is the neighbours' mean held-out error, so lower is safer.
        `n_neighbours` carry 95% of the weight. `low` and `high` are the 5% and 95% points of
        their targets (NaN for boosting); classes get a `probability` instead.
        """
        parts = [self._assess(block) for block in self._blocks(X, "gap")]
        return pd.concat(parts).set_axis(self.index_ if X is None else as_frame(X).index)

    def explain(self, X: Any = None, *, rows: ArrayLike | None = None) -> list[Explanation]:
        """Return an explanation for each row, or for those at the positions `rows`."""
        weights = self.proximity(X, rows=rows)
        values = self.target_.values
        targets = values if self.classes_ is None else self.classes_[values]
        explanations = []
        for row, summary in enumerate(self._assess(weights).itertuples()):
            span = slice(*weights.indptr[row : row + 2])
            order = np.lexsort((weights.indices[span], -np.abs(weights.data[span])))
            rows, shares = weights.indices[span][order], weights.data[span][order]
            counted = (
                targets[rows] if self.classes_ is None else targets[rows] == summary.prediction
            )
            neighbours = pd.DataFrame(
                {"weight": shares, "target": targets[rows], "contribution": shares * counted},
                index=self.index_[rows],
            )
            explanations.append(
                Explanation(
                    summary.prediction, summary.confidence_score, summary.n_neighbours, neighbours
                )
            )
        return explanations

    def _new_model(self, seed: int) -> Any:
        own: dict[str, Any] = {"bootstrap": True, "max_depth": self.max_depth}
        if self.method == "boosting":
            own = {"max_depth": self.max_depth or _BOOSTING_DEPTH}
        return _MODELS[self.method, self.target_.problem](
            n_estimators=int(self.n_estimators),
            max_features=float(self.max_features),
            min_samples_leaf=int(self.min_samples_leaf),
            random_state=seed,
            **own,
        )

    def _encode(self, X: Any) -> Any:
        check_is_fitted(self)
        return None if X is None else self._complete(self.encoder_.transform(X))

    def _complete(self, encoded: Floats) -> Floats:
        """Boosting takes no NaN, so it gets the median and a flag."""
        if self.method != "boosting":
            return encoded
        patchy = np.isnan(self.encoder_.training).any(axis=0)
        return np.hstack([np.nan_to_num(encoded), np.isnan(encoded[:, patchy])])

    def _blocks(self, X: Any, kind: Kind, diagonal: bool = True) -> Iterator[csr_array]:
        encoded = self._encode(X)
        if self.method != "boosting":
            return self.weights_.blocks(encoded, kind, diagonal=diagonal)
        if kind != "gap":
            raise InputError(f"boosting has no {kind} proximity; use a forest or extra trees.")
        return self.weights_.blocks(encoded)

    @cached_property
    def _errors(self) -> Floats:
        """Return each training row's error when held out, NaN if it never was.

        Out-of-bag errors flatter rows that have near copies in time, so dated rows walk forward.
        """
        truth = self.target_.matrix
        predicted = np.full(truth.shape, np.nan)
        if self.method != "boosting":
            predicted = np.concatenate([block @ truth for block in self.weights_.blocks()])
            predicted[self.weights_.undefined_] = np.nan
        training = self._complete(self.encoder_.training)
        for known, rest in self._folds:
            model = clone(self.model_).fit(training[known], self.target_.values[known])
            if self.classes_ is None:
                predicted[rest, 0] = model.predict(training[rest])
            else:
                predicted[rest] = 0
                predicted[np.ix_(rest, model.classes_)] = model.predict_proba(training[rest])
        return errors(predicted, truth)

    def _assess(self, weights: csr_array) -> pd.DataFrame:
        sizes = abs(weights)
        known = ~np.isnan(self._errors)
        with np.errstate(invalid="ignore"):
            score = (sizes @ np.where(known, self._errors, 0)) / (sizes @ known.astype(float))
        defined = np.diff(weights.indptr) > 0
        counts, limits = np.zeros(len(defined), int), np.full((len(defined), 2), np.nan)
        has_interval = self.classes_ is None and self.method != "boosting"
        for row in np.flatnonzero(defined):
            span = slice(*weights.indptr[row : row + 2])
            shares = np.abs(weights.data[span])
            reached = np.sort(shares)[::-1].cumsum()
            counts[row] = np.searchsorted(reached, (_COVERAGE - 1e-12) * reached[-1]) + 1
            if has_interval:
                values = self.target_.values[weights.indices[span]]
                order = values.argsort()
                limits[row] = values[order[shares[order].cumsum().searchsorted([0.05, 0.95])]]

        outputs = np.where(defined[:, None], weights @ self.target_.matrix, np.nan)
        if self.classes_ is None:
            first = {"prediction": outputs[:, 0], "low": limits[:, 0], "high": limits[:, 1]}
        else:
            chosen = pd.Series(self.classes_[outputs.round(12).argmax(axis=1)]).where(defined)
            first = {"prediction": chosen, "probability": outputs.max(axis=1)}
        return pd.DataFrame(first | {"confidence_score": score, "n_neighbours": counts})


def errors(predicted: Floats, truth: Floats) -> Floats:
    """Return absolute errors or, for classes, the probability not given to the true one."""
    gaps = np.abs(predicted - truth).sum(axis=1)
    return gaps if truth.shape[1] == 1 else gaps / 2
