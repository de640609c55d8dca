"""A forest on a table of mixed types, whose predictions are explained by training rows."""

from collections.abc import Callable, Iterator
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
from msbench.similarity.gaps import GapGroup, group_by_gaps, unusual_gaps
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
_ROWS_AT_A_TIME = 2000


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
    refit : predict new rows that lack what training rows have by trees fitted without it.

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
        refit: bool = True,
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
        self._given, self._gaps = (frame.copy(), days), self.encoder_.columns.gaps(frame)
        self._refits: dict[bytes, Self] = {}
        self.__dict__.pop("_errors", None)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each new row's value or class."""
        predicted = self._gather(X, lambda model, rows: model.model_.predict(model._encode(rows)))
        return predicted if self.classes_ is None else self.classes_[predicted]

    def predict_proba(self, X: Any) -> Floats:
        """Return each new row's probability of each of `classes_`."""
        check_is_fitted(self)
        if self.classes_ is None:
            raise InputError("a regression has no probabilities; set problem='classification'.")
        return self._gather(X, lambda model, rows: model.model_.predict_proba(model._encode(rows)))

    def by_gaps(self, X: Any) -> list[tuple[GapGroup, Self]]:
        """Group new rows by what they lack, and return each group with the model that predicts it.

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
        if self.method == "boosting":
            raise InputError("outlier scores need a forest or extra trees, not boosting.")
        return self._gather(
            X, lambda model, rows: model.weights_.outlier_scores(model._encode(rows))
        )

    def assess(self, X: Any = None) -> pd.DataFrame:
        """Return each row's prediction, and how far to trust it.

        `confidence_score` is the neighbours' mean held-out error, so lower is safer.
        `n_neighbours` carry 95% of the weight. `low` and `high` are the 5% and 95% points of
        their targets (NaN for boosting); classes get a `probability` instead.
        """

        def assessed(model: Self, rows: Any) -> pd.DataFrame:
            return pd.concat(map(model._assess, model._own_blocks(rows, "gap")))

        table = self._gather(X, assessed, pd.concat)
        return table.set_axis(self.index_ if X is None else as_frame(X).index)

    def explain(self, X: Any = None, *, rows: ArrayLike | None = None) -> list[Explanation]:
        """Return an explanation for each row, or for those at the positions `rows`."""
        weights = self.proximity(X, rows=rows)
        values = self.target_.values
        targets = values if self.classes_ is None else self.classes_[values]
        if X is None:
            summaries = self._assess(weights)
        else:
            summaries = self.assess(X).iloc[slice(None) if rows is None else np.asarray(rows)]
        explanations = []
        for row, summary in enumerate(summaries.itertuples()):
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

    def _gather(
        self, X: Any, answer: Callable[[Self, Any], Any], join: Callable[..., Any] = np.concatenate
    ) -> Any:
        """Return each row's answer from the model that suits its gaps."""
        check_is_fitted(self)
        if X is None:
            return answer(self, None)
        groups, frame = self.by_gaps(X), self.encoder_.columns.named(X)
        answers = join([answer(model, frame.iloc[group.rows]) for group, model in groups])
        return answers.take(np.argsort(np.concatenate([group.rows for group, _ in groups])), axis=0)

    def _blocks(self, X: Any, kind: Kind, diagonal: bool = True) -> Iterator[csr_array]:
        groups = [] if X is None else self.by_gaps(X)
        if len(groups) < 2:
            yield from (groups[0][1] if groups else self)._own_blocks(X, kind, diagonal)
            return
        frame = self.encoder_.columns.named(X)
        for start in range(0, len(frame), _ROWS_AT_A_TIME):
            places = []
            blocks: list[csr_array] = []
            for group, model in groups:
                rows = group.rows[(group.rows >= start) & (group.rows < start + _ROWS_AT_A_TIME)]
                if rows.size:
                    places.append(rows)
                    blocks += model._own_blocks(frame.iloc[rows], kind)
            yield vstack(blocks, format="csr")[np.argsort(np.concatenate(places))]

    def _own_blocks(self, X: Any, kind: Kind, diagonal: bool = True) -> Iterator[csr_array]:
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
