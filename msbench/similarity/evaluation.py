"""How well each notion of distance predicts held-out rows, and tuning of the forest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from msbench._arrays import Floats, Indices, Integers
from msbench._numerics.resampling import Interval, percentile_ends
from msbench._numerics.splits import validation_folds
from msbench._parallel import one_blas_thread
from msbench._progress import progress
from msbench.errors import InputError
from msbench.similarity.assessment import errors
from msbench.similarity.baselines import Euclidean, Gower, Xing
from msbench.similarity.encoding import MIN_ROWS, Target, as_days, as_frame
from msbench.similarity.estimator import ForestSimilarity
from msbench.similarity.neighbours import inverse_distance, vote
from msbench.similarity.proximities import Kind

KS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100)
FOREST_DISTANCES: dict[str, Kind] = {"GAP": "gap", "Breiman": "breiman", "Out-of-bag": "oob"}
_SEARCH = {
    "max_depth": [None, 6, 12, 20],
    "max_features": [0.2, 0.35, 0.5, 0.75, 1.0],
    "min_samples_leaf": [1, 2, 3, 5, 10, 20],
    "n_estimators": [100, 200, 400],
}
_RESAMPLES = 1000
_FOR_A_FOLD = {"refit": False, "verbose": False}


@dataclass(frozen=True)
class Evaluation:
    """Results on held-out rows. Errors of classes are measured on their probabilities.

    Parameters
    ----------
    squared_errors : DataFrame
        A row for each held-out row, and a column for each (distance, k). The model's own
        predictions are under ("Model", 0), and the training mean under ("Mean", 0).
    held_out : DataFrame
        Each row's `error`, `confidence_score` and `group`. Rows of one date form a group, and
        intervals resample groups.
    model : ForestSimilarity
        An unfitted model with the settings that were used.
    """

    squared_errors: pd.DataFrame
    held_out: pd.DataFrame
    model: ForestSimilarity

    @property
    def reference(self) -> str:
        """What the other distances are compared with, which is GAP or else the boosted model."""
        return "Model" if self.model.method == "boosting" else "GAP"

    def curves(self) -> pd.DataFrame:
        """Return a DataFrame of the `rmse` of each `distance` at each `k`."""
        return np.sqrt(self.squared_errors.mean()).rename("rmse").reset_index()

    def summary(self) -> pd.DataFrame:
        """Return each distance's RMSE at its best k, and its excess over GAP, with 95% intervals.

        Every distance picks its k on these same rows, which flatters all of them a little.

        Returns
        -------
        DataFrame
            A row for each distance, the best first, with `k`, `rmse`, `low`, `high`, `excess`,
            `excess_low` and `excess_high`.
        """
        best = self.squared_errors.mean().groupby(level="distance", sort=False).idxmin()
        squares = self.squared_errors[list(best)].to_numpy()
        rmse, draws = np.sqrt(squares.mean(axis=0)), np.sqrt(self._resample(squares))
        ours = best.index.get_loc(self.reference)
        table = pd.DataFrame({"k": [k or pd.NA for _, k in best], "rmse": rmse}, best.index)
        table[["low", "high"]] = percentile_ends(draws).T
        table["excess"] = rmse - rmse[ours]
        excesses = draws - draws[:, [ours]]
        table[["excess_low", "excess_high"]] = percentile_ends(excesses).T
        return table.astype({"k": "Int64"}).sort_values("rmse")

    def by_confidence(self) -> pd.DataFrame:
        """Return a DataFrame by decile of the score, the safest first.

        It has the mean `confidence_score`, the mean `error` with its 95% interval from `low` to
        `high`, and the number of `rows`.
        """
        rows = self.held_out
        decile = (rows["confidence_score"].rank(method="first") - 1) * 10 // len(rows) + 1
        inside = pd.get_dummies(decile.fillna(10).astype(int), dtype=float)
        sums = self._resample(np.hstack([inside.mul(rows["error"], axis=0), inside]))
        errors, shares = np.split(sums, 2, axis=1)
        means = np.divide(errors, shares, out=np.full_like(errors, np.nan), where=shares > 0)
        table = rows.groupby(inside.idxmax(axis=1))[["confidence_score", "error"]].mean()
        table[["low", "high"]] = np.nanquantile(means, [0.025, 0.975], axis=0).T
        return table.assign(rows=inside.sum().astype(int)).rename_axis("decile")

    def confidence_correlation(self) -> Interval:
        """Return the rank correlation of score and error, and the two ends of its 95% interval."""
        rows = self.held_out[["confidence_score", "error"]].fillna(np.inf)
        if rows.nunique().min() < 2:
            return Interval(np.nan, np.nan, np.nan)
        a, b = rows.rank(pct=True).to_numpy().T
        ma, mb, ab, aa, bb = self._resample(np.column_stack([a, b, a * b, a * a, b * b])).T
        draws = (ab - ma * mb) / np.sqrt(np.maximum((aa - ma**2) * (bb - mb**2), 1e-18))
        return Interval(float(np.corrcoef(a, b)[0, 1]), *percentile_ends(draws).tolist())

    @one_blas_thread()
    def _resample(self, values: Floats) -> Floats:
        """Return the columns' means in each bootstrap sample."""
        groups = pd.DataFrame(values).groupby(self.held_out["group"].to_numpy())
        sums = self._counts.astype(float) @ np.column_stack([groups.size(), groups.sum()])
        return sums[:, 1:] / sums[:, :1]

    @cached_property
    def _counts(self) -> NDArray[np.uint8]:
        """Return how often each bootstrap sample draws each group."""
        n, rng = self.held_out["group"].nunique(), np.random.default_rng(0)
        draws = (rng.integers(n, size=n) for _ in range(_RESAMPLES))
        return np.array([np.bincount(each, minlength=n).astype(np.uint8) for each in draws])


def weighted_neighbours(model: Any, X: Any, k: int, kind: Kind = "gap") -> tuple[Integers, Floats]:
    """Return the rows that vote, and their weights: GAP's own, or else inverse distances."""
    if not isinstance(model, ForestSimilarity):
        found = model.neighbours(X, k)
        return found.rows, inverse_distance(found.values)
    found = model.neighbours(X, k, kind)
    weights = np.nan_to_num(found.values) if kind == "gap" else inverse_distance(1 - found.values)
    return found.rows, weights


class _Folds:
    """A checked table, and those of its five `splits` that have enough to train on."""

    def __init__(self, model: ForestSimilarity, X: Any, y: ArrayLike, dates: Any) -> None:
        self.frame, self.rng = as_frame(X), np.random.default_rng(model.random_state)
        self.target = Target(y, len(self.frame), model.problem)
        self.days = as_days(dates, len(self.frame))
        splits = validation_folds(len(self.frame), 5, self.rng, self.days, model.gap)
        self.splits = [(known, rest) for known, rest in splits if self._can_train_on(known)]
        if not self.splits:
            what = "rows" if dates is None else "earlier dates"
            needs = f"training needs {MIN_ROWS} rows whose targets differ"
            raise InputError(f"too few {what} to hold any out: {needs}.")

    def training(self, rows: Indices) -> tuple[pd.DataFrame, Floats, Floats | None]:
        days = None if self.days is None else self.days[rows]
        return self.frame.iloc[rows], self.target.values[rows], days

    def _can_train_on(self, rows: Indices) -> bool:
        distinct = len(np.unique(self.target.values[rows]))
        learnable = self.target.classes is None or distinct <= len(rows) / 2
        return len(rows) >= MIN_ROWS and distinct > 1 and learnable


def evaluate(
    model: ForestSimilarity,
    X: Any,
    y: ArrayLike,
    *,
    dates: ArrayLike | None = None,
    n_trials: int = 0,
    max_rows: int = 5000,
    verbose: bool = False,
) -> Evaluation:
    """Compare distances by their k nearest neighbours on held-out folds, walking forward if dated.

    Nothing that is fitted or tuned sees a held-out row. Held-out rows have the table's own gaps, so
    no model is refitted for them.

    Parameters
    ----------
    model : ForestSimilarity
        The settings to test. Its `random_state` also seeds the folds.
    X : DataFrame or array of shape (rows, features)
        The table.
    y : array-like of shape (rows,)
        Numbers or classes.
    dates : array-like of shape (rows,), optional
        When each row was observed, which makes the folds walk forward.
    n_trials : int, default 0
        If positive, one fold (the latest) is held out, and `tune` tries this many settings on the
        rest.
    max_rows : int, default 5000
        Five folds are used, or fewer once this many rows have been held out.
    verbose : bool, default False
        Whether to show progress on standard error.

    Returns
    -------
    Evaluation
    """
    folds = _Folds(model, X, y, dates)
    model = clone(model).set_params(problem=folds.target.problem)
    splits = folds.splits[: 1 if n_trials else -(-max_rows // len(folds.splits[0][1]))]
    squares, held_out = [], []
    # Tuning shows its own bar, and two would overwrite each other.
    shown = verbose and not (n_trials and model.verbose)
    with progress("Held-out folds", len(splits), show=shown) as advance:
        for known, rest in splits:
            rest = np.sort(folds.rng.permutation(rest)[:max_rows])
            training, new = folds.training(known), folds.frame.iloc[rest]
            if n_trials:
                model, _ = tune(model, *training, n_trials=n_trials)
            fitted = clone(model).set_params(**_FOR_A_FOLD).fit(*training)
            found = _predictions(fitted, *training[:2], new, folds.target.matrix[known])
            truth = folds.target.matrix[rest]
            squares.append(pd.DataFrame({key: squared_errors(found[key], truth) for key in found}))
            columns = {
                "error": errors(found["Model", 0], truth),
                "confidence_score": fitted.assess(new)["confidence_score"].to_numpy(),
                "group": rest if folds.days is None else np.floor(folds.days[rest]),
            }
            held_out.append(pd.DataFrame(columns, new.index))
            advance(1)
    rows = pd.concat(held_out)
    if rows["group"].nunique() < 10:  # too few dates to resample
        rows["group"] = np.arange(len(rows))
    table = pd.concat(squares).set_axis(rows.index).rename_axis(columns=["distance", "k"])
    return Evaluation(table, rows, model)


def tune(
    model: ForestSimilarity,
    X: Any,
    y: ArrayLike,
    dates: ArrayLike | None = None,
    *,
    n_trials: int = 20,
) -> tuple[ForestSimilarity, pd.DataFrame]:
    """Find the settings of least error over five folds.

    Parameters
    ----------
    model : ForestSimilarity
        The first trial. The others draw its depth, leaf size, features and trees at random.
    X : DataFrame or array of shape (rows, features)
        The table.
    y : array-like of shape (rows,)
        Numbers or classes.
    dates : array-like of shape (rows,), optional
        When each row was observed, which makes the folds walk forward.
    n_trials : int, default 20
        The number of settings to try.

    Returns
    -------
    best : ForestSimilarity
        An unfitted copy of `model` with the best settings.
    trials : DataFrame
        The settings and `rmse` of each trial.
    """
    folds = _Folds(model, X, y, dates)
    frame, target, rng = folds.frame, folds.target, folds.rng
    trials = [{name: getattr(model, name) for name in _SEARCH}]
    if n_trials > 1:
        from sklearn.model_selection import ParameterSampler

        trials += ParameterSampler(_SEARCH, n_trials - 1, random_state=int(rng.integers(2**31)))
    scores = []
    with progress("Trials", len(trials), show=model.verbose) as advance:
        for trial in trials:
            squares = []
            for known, rest in folds.splits:
                fitted = clone(model).set_params(**trial, problem=target.problem, **_FOR_A_FOLD)
                fitted.fit(*folds.training(known))
                predicted = outputs(fitted, frame.iloc[rest], target.matrix.shape[1])
                squares.append(squared_errors(predicted, target.matrix[rest]))
            scores.append(np.sqrt(np.concatenate(squares).mean()))
            advance(1)
    best = clone(model).set_params(**trials[int(np.argmin(scores))])
    return best, pd.DataFrame(trials).assign(rmse=scores)


def squared_errors(predicted: Floats, truth: Floats) -> Floats:
    """Return squared errors or, for classes, half the Brier score, which runs from 0 to 1."""
    return ((predicted - truth) ** 2).sum(axis=1) / min(truth.shape[1], 2)


def outputs(fitted: ForestSimilarity, X: pd.DataFrame, width: int) -> Floats:
    """Return values, or probabilities over all classes, even those that training lacked."""
    if fitted.classes_ is None:
        return fitted.predict(X)[:, None]
    probabilities = np.zeros((len(X), width))
    probabilities[:, fitted.classes_] = fitted.predict_proba(X)
    return probabilities


def _predictions(
    fitted: ForestSimilarity, X: pd.DataFrame, y: ArrayLike, new: pd.DataFrame, targets: Floats
) -> dict[tuple[str, int], Floats]:
    predictions = {
        ("Model", 0): outputs(fitted, new, targets.shape[1]),
        ("Mean", 0): np.tile(targets.mean(axis=0), (len(new), 1)),
    }
    # Boosting's weights can be negative, so its largest cannot serve as nearest neighbours.
    kinds = {} if fitted.method == "boosting" else FOREST_DISTANCES
    voters = {name: weighted_neighbours(fitted, new, KS[-1], kind) for name, kind in kinds.items()}
    xing = Xing(problem=fitted.problem, random_state=fitted.random_state)
    for rival in (Euclidean(), Gower(), xing):
        voters[type(rival).__name__] = weighted_neighbours(rival.fit(X, y), new, KS[-1])
    for name, (rows, weights) in voters.items():
        for k in KS:
            predictions[name, k] = vote(rows[:, :k], weights[:, :k], targets)
    return predictions
