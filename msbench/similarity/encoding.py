"""Tables of mixed types, and their targets, as numbers."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from msbench._arrays import Floats, Integers
from msbench._numerics.splits import validation_folds
from msbench._text import fold
from msbench.errors import InputError

Problem = Literal["auto", "regression", "classification"]

MIN_ROWS = 10
MAX_CLASSES = 100


def as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.Series):
        raise InputError(
            "X must be a table; select one row as X.iloc[[i]], one column as X[[name]]."
        )
    if np.ndim(X) != 2 or 0 in np.shape(X):
        raise InputError(f"X must be a table with rows and columns, but has shape {np.shape(X)}.")
    frame = pd.DataFrame(X)
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"X has two columns named {repeated[0]!r}.")
    return frame


class Target:
    """A checked target. `matrix` is (rows, 1) values, or (rows, classes) indicators."""

    def __init__(self, y: ArrayLike, n_rows: int, problem: Problem = "auto") -> None:
        if np.ndim(y) != 1 or np.size(y) != n_rows:
            raise InputError(
                f"y must hold one value for each of {n_rows:,} rows, not {np.shape(y)}."
            )
        column = pd.Series(y).infer_objects()
        name = "the target" if column.name is None else f"the target {column.name!r}"
        if n_rows < MIN_ROWS:
            raise InputError(f"{n_rows} rows are too few to learn from; {MIN_ROWS} are needed.")
        if (missing := column.isna() | column.isin([np.inf, -np.inf])).any():
            raise InputError(f"{name} is missing in row {missing.idxmax()}; leave such rows out.")
        distinct, numeric = column.nunique(), column.dtype.kind in "iuf"
        if distinct == 1:
            raise InputError(
                f"{name} is constant ({column.iloc[0]}), so there is nothing to learn."
            )
        if column.dtype.kind in "mM" or (problem == "regression" and not numeric):
            raise InputError(f"{name} must hold numbers or classes, not {column.dtype} values.")
        self.classes: NDArray[Any] | None = None
        if problem == "regression" or (problem == "auto" and numeric and distinct > 2):
            self.values = column.to_numpy(float)
            self.matrix: Floats = self.values[:, None]
            return
        if distinct > min(MAX_CLASSES, n_rows / 2):
            raise InputError(
                f"{name} has {distinct:,} different values in {n_rows:,} rows, too many for "
                "classes. If it should be a number, correct the cells that are not."
            )
        self.values, classes = pd.factorize(column.to_numpy(), sort=True)
        self.classes = np.asarray(classes)
        self.matrix = np.eye(distinct)[self.values]

    @property
    def problem(self) -> Problem:
        return "regression" if self.classes is None else "classification"


class Columns:
    """The types, scales and categories of a training table, to apply to any rows."""

    def __init__(self, X: Any) -> None:
        frame = as_frame(X)
        self.names = frame.columns
        # Trees draw features by position, and the order of columns should change nothing.
        frame = frame[sorted(frame.columns, key=lambda name: fold(str(name)))]
        numbers = {name: _numbers(column) for name, column in frame.items()}
        self._scales = {
            name: (np.nanmedian(values), np.nanstd(values))
            for name, values in numbers.items()
            if values is not None and np.fmin.reduce(values) < np.fmax.reduce(values)
        }
        self._levels: dict[Any, dict[str, int]] = {}
        for name in (name for name in numbers if numbers[name] is None):
            rows, labels = _labels(frame[name])
            levels = {label: code for code, label in enumerate(dict.fromkeys(labels))}
            if len(levels) + (rows < 0).any() > 1:
                self._levels[name] = levels
        if not self._scales and not self._levels:
            raise InputError("every feature is constant, so no row is nearer than another.")
        self.n_levels = [len(found) for found in self._levels.values()]

    def named(self, X: Any) -> pd.DataFrame:
        """Return rows as a table; the columns of an array take the training names."""
        frame = as_frame(X)
        if not isinstance(X, pd.DataFrame) and frame.shape[1] == len(self.names):
            frame.columns = self.names
        return frame

    def split(self, X: Any) -> tuple[Floats, Integers]:
        """Return standardised numbers, NaN where missing, and the codes of the categories.

        A missing category has code -1, and one unseen in training -2.
        """
        frame = self.named(X)
        if absent := [name for name in (*self._scales, *self._levels) if name not in frame]:
            raise InputError(f"the rows lack the training column {absent[0]!r}.")
        numbers = np.empty((len(frame), len(self._scales)))
        for j, (name, (centre, spread)) in enumerate(self._scales.items()):
            if (values := _numbers(frame[name])) is None:
                raise InputError(f"column {name!r} holds text, but numbers or dates in training.")
            numbers[:, j] = np.clip((values - centre) / spread, -1e30, 1e30)
        codes = np.empty((len(frame), len(self._levels)), np.int64)
        for j, (name, levels) in enumerate(self._levels.items()):
            rows, labels = _labels(frame[name])
            codes[:, j] = np.array([*(levels.get(label, -2) for label in labels), -1])[rows]
        return numbers, codes

    def gaps(self, X: Any) -> pd.DataFrame:
        """Return whether each row lacks each feature that is used."""
        numbers, codes = self.split(X)
        missing = np.hstack([np.isnan(numbers), codes == -1])
        return pd.DataFrame(missing, columns=[*self._scales, *self._levels])


def _numbers(column: pd.Series) -> Floats | None:
    """Return a column as floats, or None if it holds categories."""
    if column.dtype == object:
        column = column.infer_objects()
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("date", "datetime", "datetime64"):
        column = days_since_1970(pd.to_datetime(column, cache=False))
    elif held == "timedelta64":
        column = column / pd.Timedelta(days=1)
    elif held not in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return np.full(len(column), np.nan) if column.isna().all() else None
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _labels(column: pd.Series) -> tuple[Integers, list[str]]:
    """Return each row's place among the values as spelled, or -1 if missing, and those values."""
    rows, distinct = column.factorize()
    words = (f"{v:.15g}" if isinstance(v, float) else str(v) for v in distinct.tolist())
    return rows, list(map(_folded, words))


_folded = lru_cache(2**16)(fold)


class TargetEncoder:
    """Replaces each category by its rows' mean target, net of what the numeric columns explain.

    An issuer is then encoded by its credit spread, whatever the maturities of its bonds.
    `training` holds the encoded training rows. None of them saw its own target: each was encoded
    from the other folds or, if dated, from earlier rows.
    """

    def __init__(
        self,
        X: Any,
        target: Target,
        rng: np.random.Generator,
        days: Floats | None = None,
        gap: float = 0,
    ) -> None:
        self.columns = Columns(X)
        numbers, codes = self.columns.split(X)
        # With two classes, the second indicator is redundant.
        outputs = target.matrix[:, 1:] if target.matrix.shape[1] == 2 else target.matrix
        curves = _curves(numbers) if codes.size else numbers[:, :0]
        self._effects = self._learn(codes, _unexplained(outputs, curves))
        encoded = np.zeros((len(codes), codes.shape[1] * outputs.shape[1]))
        for known, rest in validation_folds(len(codes), 10 if days is None else 30, rng, days, gap):
            effects = self._learn(codes[known], _unexplained(outputs[known], curves[known]))
            encoded[rest] = self._look_up(effects, codes[rest])
        self.training = np.hstack([numbers, encoded])

    def transform(self, X: Any) -> Floats:
        """Encode new rows. An unseen category counts as an average one."""
        numbers, codes = self.columns.split(X)
        return np.hstack([numbers, self._look_up(self._effects, codes)])

    def _learn(self, codes: Integers, centred: Floats) -> list[Floats]:
        """Return each level's effect, shrunk as far as one-way analysis of variance advises."""
        effects = []
        for column, n_levels in zip(codes.T, self.columns.n_levels, strict=True):
            slots = column % (n_levels + 2)  # the last two stand for unseen and missing
            counts = np.bincount(slots, minlength=n_levels + 2)[:, None]
            sums = np.column_stack([np.bincount(slots, each, n_levels + 2) for each in centred.T])
            explained = (sums**2 / np.maximum(counts, 1)).sum()
            present = np.count_nonzero(counts)
            within = ((centred**2).sum() - explained) / max(len(column) - present, 1)
            between = (explained - (present - 1) * within) / len(column)
            prior_rows = np.clip(within / max(between, 1e-12), 0.5, 20)
            effects.append(sums / (counts + prior_rows))
        return effects

    @staticmethod
    def _look_up(effects: list[Floats], codes: Integers) -> Floats:
        looked_up = [table[column] for table, column in zip(effects, codes.T, strict=True)]
        return np.hstack([np.empty((len(codes), 0)), *looked_up])


def _curves(numbers: Floats) -> Floats:
    """Return a basis for a smooth curve in each number: Legendre polynomials of its rank."""
    ranks = (2 * pd.DataFrame(numbers).rank(pct=True) - 1).fillna(0).to_numpy()
    return np.polynomial.legendre.legvander(ranks, 4)[:, :, 1:].reshape(len(numbers), -1)


def _unexplained(outputs: Floats, curves: Floats) -> Floats:
    """Return what is left of the standardised outputs after a ridge regression on the curves."""
    outputs, curves = outputs - outputs.mean(axis=0), curves - curves.mean(axis=0)
    outputs = outputs / (np.sqrt(outputs.var(axis=0).sum()) or 1)
    step = -(-len(curves) // 5000)
    sample = curves[::step]
    gram = sample.T @ sample + (1 + curves.shape[1] / 10) * np.eye(curves.shape[1])
    return outputs - curves @ np.linalg.solve(gram, sample.T @ outputs[::step])


def as_days(dates: ArrayLike | None, n_rows: int) -> Floats | None:
    """Return dates as days since 1970. Numbers are taken to be days already."""
    if dates is None:
        return None
    column = pd.Series(dates)
    if column.dtype.kind not in "iuf":
        try:
            column = days_since_1970(pd.to_datetime(column, format="ISO8601", utc=True))
        except (TypeError, ValueError):
            raise InputError("dates must be datetimes, or text such as 2020-01-31.") from None
    if len(column) != n_rows or column.isna().any():
        raise InputError(
            f"each of the {n_rows:,} rows needs a date, but {column.count():,} have one."
        )
    return column.to_numpy(float)


def days_since_1970(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz=dates.dt.tz)) / pd.Timedelta(days=1)
