"""The similarity task: predict held-out rows from their nearest training rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import spearmanr

from msbench._arrays import Floats, Integers
from msbench._clock import charged
from msbench._options import DateOrder, DecimalMark
from msbench._parameters import Auto, Count, NonNegative, Whole
from msbench.data.bonds import simulate_bonds
from msbench.data.tables import read_table
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Algorithm, Generator, NotApplicable, Sample, Task
from msbench.errors import InputError
from msbench.similarity import Euclidean, ForestSimilarity, Gower, Neighbours, Xing
from msbench.similarity.assessment import errors
from msbench.similarity.encoding import Problem, Target, TargetEncoder, as_days, as_frame
from msbench.similarity.estimator import Share
from msbench.similarity.evaluation import KS, outputs, squared_errors, weighted_neighbours
from msbench.similarity.neighbours import vote
from msbench.similarity.proximities import Kind
from msbench.similarity.screening import ColumnRoles, assign_roles, screen_features
from msbench.tasks._files import DataFile
from msbench.tasks._generators import trial
from msbench.tasks._keyed import KEYED
from msbench.tasks._metrics import agreement, loss, size, success_rate

_TEST_SHARE = 0.2
_NEAREST = 5
_ENOUGH_TO_CHOOSE = 200


@dataclass(frozen=True)
class Split:
    """What an algorithm is given. Classes are numbered, and `targets` is `y` as a matrix."""

    X: pd.DataFrame
    y: Any
    targets: Floats
    new: pd.DataFrame
    days: Floats | None = None

    @property
    def problem(self) -> Problem:
        return "regression" if self.targets.shape[1] == 1 else "classification"


@dataclass(frozen=True)
class SimilarityTruth:
    """The new rows' targets and, where known, the values before noise of training and new rows."""

    targets: Floats
    fair: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Prediction:
    predicted: Floats
    nearest: Integers | None = None
    k: float = np.nan
    confidence_score: Floats | None = None


def bonds(
    rng: np.random.Generator,
    *,
    rows: Annotated[int, Field(ge=50, le=1_000_000)] = 2000,
    irrelevant: Annotated[Whole, Field(le=1000)] = 4,
    missing: Annotated[float, Field(ge=0, le=0.9)] = 0.05,
    noise: NonNegative = 0.15,
    target: Literal["yield", "tercile"] = "yield",
) -> Sample:
    """Simulated corporate bonds; predict the yield, or which third of the yields it is in."""
    market = simulate_bonds(rng, rows, irrelevant, missing, noise)
    y = market.yields if target == "yield" else pd.qcut(market.yields, 3, labels=False)
    problem: Problem = "auto" if target == "yield" else "classification"
    return _split(market.table, Target(y, rows, problem), np.arange(rows), fair=market.fair_yields)


def bundled(
    rng: np.random.Generator, *, table: Literal["diabetes", "wine", "breast_cancer"] = "diabetes"
) -> Sample:
    """A small real table that comes with scikit-learn."""
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{table}")(return_X_y=True, as_frame=True)
    target = Target(y, len(y), "regression" if table == "diabetes" else "classification")
    return _split(X, target, rng.permutation(len(y)))


def file(
    rng: np.random.Generator,
    *,
    path: Path,
    target: str,
    features: str = "",
    date_column: str | None = None,
    problem: Problem = "auto",
    table: str | int | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> Sample:
    """Your own table; each seed holds out a random fifth, or the latest fifth if it is dated."""
    reading = {"table": table, "date_order": date_order, "decimal": decimal, "encoding": encoding}
    source = DataFile.of(path, reading)
    frame, roles = _read(source, target, features, date_column)
    days = as_days(frame[roles.date] if roles.date else None, len(frame))
    order = rng.permutation(len(frame)) if days is None else np.argsort(days, kind="stable")
    labels = Target(frame[roles.target], len(frame), problem)
    known = _training_rows(order, days)
    seen = Target(labels.values[known], len(known), labels.problem)
    chosen, _ = screen_features(frame.iloc[known], seen, roles)
    return _split(frame[chosen], labels, order, days)


@lru_cache(maxsize=2)
def _read(
    source: DataFile, target: str, features: str, date_column: str | None
) -> tuple[pd.DataFrame, ColumnRoles]:
    frame = read_table(source.path, **source.reading)
    roles = assign_roles(frame, target, features, date=date_column)
    return frame.dropna(subset=roles.target), roles


def _training_rows(order: Integers, days: Floats | None) -> Integers:
    """Return the first four fifths of `order`, less any that share a date with the rest."""
    cut = round(len(order) * (1 - _TEST_SHARE))
    if days is not None:
        cut = int(np.searchsorted(days[order], days[order[cut]]))
    return order[:cut]


def _split(
    X: pd.DataFrame, target: Target, order: Integers, days: Floats | None = None, fair: Any = None
) -> Sample:
    known = _training_rows(order, days)
    new = order[len(known) :]
    observed = Split(
        X.take(known),
        target.values[known],
        target.matrix[known],
        X.take(new),
        None if days is None else days[known],
    )
    return Sample(
        observed,
        SimilarityTruth(target.matrix[new], None if fair is None else (fair[known], fair[new])),
    )


def _best_k(fit: Callable[[Split], Any], split: Split, kind: Kind) -> int:
    """Hold out fifths of the training rows (the latest only, if dated) until enough are scored."""
    n_rows = len(split.y)
    target, fifth = Target(split.y, n_rows, split.problem), round(n_rows * _TEST_SHARE)
    repeats = 1 if split.days is not None else min(5, -(-_ENOUGH_TO_CHOOSE // fifth))
    totals = np.zeros(len(KS))
    for repeat in range(repeats):
        inner = _split(split.X, target, np.roll(np.arange(n_rows), repeat * fifth), split.days)
        with charged():
            model = fit(inner.observed)
            rows, weights = weighted_neighbours(model, inner.observed.new, KS[-1], kind)
        votes = (vote(rows[:, :k], weights[:, :k], inner.observed.targets) for k in KS)
        totals += [squared_errors(each, inner.truth.targets).sum() for each in votes]
    return KS[totals.argmin()]


def _by_neighbours(
    fit: Callable[[Split], Any], split: Split, k: int | str, kind: Kind = "gap"
) -> Prediction:
    if isinstance(k, str):
        k = _best_k(fit, split, kind)
    with charged():
        model = fit(split)
        rows, weights = weighted_neighbours(model, split.new, max(k, _NEAREST), kind)
    scored = isinstance(model, ForestSimilarity) and kind == "gap"
    confidence = model.assess(split.new)["confidence_score"].to_numpy() if scored else None
    return Prediction(vote(rows[:, :k], weights[:, :k], split.targets), rows, k, confidence)


def _forest(
    split: Split,
    rng: np.random.Generator,
    *,
    kind: Kind = "gap",
    k: Count | Auto = "auto",
    trees: Literal["forest", "extra-trees"] = "forest",
    n_estimators: Count = 100,
    max_features: Share = 0.5,
    min_samples_leaf: Count = 3,
    max_depth: Count | None = None,
) -> Prediction:
    def fit(part: Split) -> ForestSimilarity:
        settings = trees, n_estimators, max_features, min_samples_leaf, max_depth, part.problem
        return ForestSimilarity(*settings, random_state=rng).fit(part.X, part.y, part.days)

    return _by_neighbours(fit, split, k, kind)


def _boosting(
    split: Split, rng: np.random.Generator, *, n_estimators: Count = 200, max_depth: Count = 4
) -> Prediction:
    if split.problem == "classification":
        raise NotApplicable("boosting has no weights for classes")
    model = ForestSimilarity(
        "boosting", n_estimators, max_depth=max_depth, problem="regression", random_state=rng
    ).fit(split.X, split.y, split.days)
    return Prediction(outputs(model, split.new, 1), model.neighbours(split.new, _NEAREST).rows)


def _euclidean(split: Split, rng: np.random.Generator, *, k: Count | Auto = "auto") -> Prediction:
    return _by_neighbours(lambda part: Euclidean().fit(part.X), split, k)


def _gower(split: Split, rng: np.random.Generator, *, k: Count | Auto = "auto") -> Prediction:
    return _by_neighbours(lambda part: Gower().fit(part.X), split, k)


def _xing(split: Split, rng: np.random.Generator, *, k: Count | Auto = "auto") -> Prediction:
    model = Xing(problem=split.problem, random_state=rng)
    return _by_neighbours(lambda part: model.fit(part.X, part.y), split, k)


def call_plugin(
    plugin: Any, split: Split, rng: np.random.Generator, params: Mapping[str, Any]
) -> Prediction:
    """Run `f(X, y, new, rng, **params)` for distances, or an estimator on encoded features."""
    if is_estimator(plugin):
        encoder = TargetEncoder(
            split.X, Target(split.y, len(split.y), split.problem), rng, split.days
        )
        known, new = np.nan_to_num(encoder.training), np.nan_to_num(encoder.transform(split.new))
        with charged():
            model = build_estimator(plugin, rng, params).fit(known, split.y)
            if split.problem == "regression":
                return Prediction(np.reshape(model.predict(new), (-1, 1)))
            one_hot = np.eye(split.targets.shape[1])
            if hasattr(model, "predict_proba"):
                return Prediction(model.predict_proba(new) @ one_hot[model.classes_])
            return Prediction(one_hot[model.predict(new)])

    class Distance:
        def __init__(self, part: Split) -> None:
            self.part = part

        def neighbours(self, new: pd.DataFrame, k: int) -> Neighbours:
            found = np.asarray(plugin(self.part.X, self.part.y, new, rng, **params), float)
            if found.shape != (len(new), len(self.part.X)) or not (found >= 0).all():
                raise InputError(
                    f"distances must be at least 0 and shaped (new rows, training rows) = "
                    f"({len(new)}, {len(self.part.X)}), but have shape {found.shape}."
                )
            return Neighbours.nearest([found], k)

    return _by_neighbours(Distance, split, "auto")


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap `(X, y)`. The last fifth of the rows is held out."""
    if not isinstance(value, tuple) or len(value) != 2:
        raise InputError("a similarity generator must return (X, y).")
    X = as_frame(value[0])
    return _split(X, Target(value[1], len(X)), np.arange(len(X)))


def score(answer: Prediction, sample: Sample, seconds: float) -> dict[str, Any]:
    truth, predicted = sample.truth, answer.predicted
    if predicted.shape != truth.targets.shape or not np.isfinite(predicted).all():
        raise InputError(f"predictions must be finite, one for each of {len(truth.targets)} rows.")
    rmse = np.sqrt(squared_errors(predicted, truth.targets).mean())
    naive = np.sqrt(squared_errors(sample.observed.targets.mean(axis=0), truth.targets).mean())
    misses = errors(predicted, truth.targets)
    scores = {"relative_rmse": rmse / naive, "rmse": rmse, "mae": misses.mean(), "k_used": answer.k}
    if sample.observed.problem == "classification":
        scores["accuracy"] = np.mean(predicted.argmax(axis=1) == truth.targets.argmax(axis=1))
    if truth.fair is not None and answer.nearest is not None:
        nearest = answer.nearest[:, :_NEAREST]
        gaps = np.abs(truth.fair[0][nearest] - truth.fair[1][:, None])
        scores["neighbour_gap"] = gaps[nearest >= 0].mean()
    if answer.confidence_score is not None and np.ptp(answer.confidence_score) * np.ptp(misses) > 0:
        scores["confidence_correlation"] = spearmanr(answer.confidence_score, misses).statistic
    return scores


TASK = Task(
    name="similarity",
    generators={
        "bonds": Generator(bonds, version=1, keyed=KEYED["bonds"]),
        "bundled": Generator(bundled, version=1, seeds_vary="sample", keyed=KEYED["bundled"]),
        "file": Generator(
            file,
            version=3,
            check=partial(trial, file),
            seeds_vary="sample",
            keyed=KEYED["similarity file"],
        ),
    },
    algorithms={
        "gap": Algorithm(
            _forest, 3, "Forest neighbours, weighted as the forest does", fixed={"kind": "gap"}
        ),
        "breiman": Algorithm(
            _forest, 3, "Neighbours by the share of leaves in common", fixed={"kind": "breiman"}
        ),
        "oob": Algorithm(_forest, 3, "The same, over out-of-bag trees", fixed={"kind": "oob"}),
        "boosting": Algorithm(_boosting, 3, "Gradient boosting, as weights on all training rows"),
        "euclidean": Algorithm(_euclidean, 1, "Standardised numbers and one-hot categories"),
        "gower": Algorithm(_gower, 1, "Gower's distance for mixed types and missing values"),
        "xing": Algorithm(_xing, 1, "Xing's learned Mahalanobis metric"),
    },
    metrics={
        "relative_rmse": loss("Held-out RMSE over that of the training mean"),
        "rmse": loss("Held-out root mean squared error"),
        "mae": loss("Held-out mean absolute error"),
        "accuracy": success_rate("Share of held-out rows in the right class"),
        "neighbour_gap": loss("Gap in true value to the five nearest rows"),
        "confidence_correlation": agreement("Rank correlation of confidence score and error"),
        "k_used": size("Neighbours that voted"),
    },
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
)
