"""What passes between the generators, algorithms and metrics of the `states` task."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Integers
from msbench._clock import charged
from msbench._numerics.asking import Asking, dates_alone
from msbench._parameters import Auto
from msbench.data.market_model import Simulation, TrueModel
from msbench.engine.plugins import build_estimator, is_estimator
from msbench.engine.task import Sample
from msbench.errors import InputError


@dataclass(frozen=True)
class StatesInput:
    """All that an algorithm sees: returns (days by assets) and how many states to look for.

    `known` has the days' dates and covariates, for a method that asks.
    """

    returns: Any
    n_states: int | Auto
    known: pd.DataFrame | None = None

    def __deepcopy__(self, memo: Any) -> "StatesInput":
        """Each run of a plug-in gets a copy, and the default way is slower than a small run."""
        return StatesInput(copy.copy(self.returns), self.n_states, self.known)


@dataclass(frozen=True)
class TrueStates:
    """Each day's true state, -1 where unknown, and the model that drew the market, if any.

    A `stateless` market is there to draw false claims, so no accuracy is scored on it.
    """

    path: Integers
    model: TrueModel | None = None
    stateless: bool = False


def label_path(result: Any) -> Integers:
    """Return the labels of an estimator or a dict, or plain labels, as integers; -1 is no state.

    >>> label_path(["bull", "bear", "bull"]).tolist(), label_path([1.0, -1.0, 0.0]).tolist()
    ([1, 0, 1], [1, -1, 0])
    """
    if isinstance(result, dict):
        if "labels" not in result:
            raise InputError(f"a method's dict needs `labels`, but has {list(result)}.")
        result = result["labels"]
    try:
        labels = np.asarray(getattr(result, "labels_", result))
    except ValueError:
        raise InputError("expected one label per day, but got parts of unequal shapes.") from None
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not labels.size:
        found = f"an array of shape {labels.shape}" if labels.ndim else type(result).__name__
        raise InputError(f"expected one label per day, but got {found}.")
    if labels.dtype == np.int64 and labels.view(np.uint64).max() < labels.size:
        return np.ascontiguousarray(labels)  # the usual case; as unsigned, a negative is huge
    if labels.dtype.kind not in "iub" and (missing := pd.isna(labels)).any():
        raise InputError(
            f"the label of day {missing.argmax()} is missing (NaN or None); "
            "use -1 for a day with no state."
        )
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "US":
        return np.unique(labels, return_inverse=True)[1]
    if labels.dtype.kind not in "iubf":
        raise InputError(f"labels should be whole numbers or names, not {labels.dtype} values.")
    if (bad := (labels < -1) | np.isinf(labels) | (labels != np.floor(labels))).any():
        raise InputError(
            f"the label of day {bad.argmax()} is {labels[bad.argmax()]}; "
            "states are whole numbers from 0, and -1 is a day with no state."
        )
    if (labels == -1).any() and (np.abs(labels) == 1).all() and labels.max() == 1:
        return (labels > 0).astype(np.int64)  # signs: -1 is the down state
    return below_length(labels).astype(np.int64)


def below_length(path: Integers) -> Integers:
    """Renumber the states if any label reaches the path's length, as the scores index by label."""
    if path.max(initial=0) < len(path):
        return path
    return np.unique(np.append(path, -1), return_inverse=True)[1][:-1] - 1


def call_plugin(
    plugin: Any, market: StatesInput, rng: np.random.Generator, params: Mapping[str, Any]
) -> Any:
    """Run `plugin(returns, n_states, rng, **params)`, or fit an estimator class."""
    returns, known = market.returns, market.known
    if not is_estimator(plugin):
        others = dict(params)
        call = Asking(plugin, others.pop("n_states", market.n_states), rng, **others)
        return _with_labels(call(returns, known), len(returns))
    with charged():
        estimator = build_estimator(plugin, rng, params, n_states=market.n_states)
        if hasattr(estimator, "fit_predict"):
            labels = Asking(estimator.fit_predict)(returns, known)
        else:
            Asking(estimator.fit)(returns, known)
            labels = _labels_of(estimator, market)
    reported = ("converged_", "n_iter_", "discrete_", "filter_proba", "predict")
    return SimpleNamespace(
        labels_=labels,
        estimator=estimator,
        **{name: getattr(estimator, name) for name in reported if hasattr(estimator, name)},
    )


def _labels_of(estimator: Any, market: StatesInput) -> Any:
    if hasattr(estimator, "labels_"):
        return estimator.labels_
    if hasattr(estimator, "predict"):
        return Asking(estimator.predict)(market.returns, market.known)
    if hasattr(estimator, "filter_proba"):
        return np.argmax(Asking(estimator.filter_proba)(market.returns, market.known), axis=1)
    raise InputError(
        f"{type(estimator).__name__} gives no labels: it needs fit_predict, labels_, predict or "
        "filter_proba."
    )


def _with_labels(result: Any, n_days: int) -> Any:
    """Turn breakpoints, the rows at which segments end, into one label for each segment.

    >>> _with_labels([2, 5], 5).tolist(), _with_labels({"breakpoints": [1]}, 3)["labels"].tolist()
    ([0, 0, 1, 1, 1], [0, 1, 1])
    """
    if isinstance(result, Mapping):
        if "first_scored" in result:
            raise InputError("a method does not choose its scored days; rename `first_scored`.")
        if "breakpoints" in result and "labels" not in result:
            return {**result, "labels": _segments(result["breakpoints"], n_days)}
        return dict(result)
    is_short = isinstance(result, list | tuple) or getattr(result, "ndim", 0) == 1
    is_short = is_short and 0 < len(result) < n_days
    # As in ruptures, a short list that ends with the number of days holds breakpoints.
    if is_short and isinstance(last := list(result)[-1], int | np.integer) and last == n_days:
        return _segments(result, n_days)
    return result


def _segments(breakpoints: Any, n_days: int) -> Integers:
    ends = np.asarray(breakpoints, dtype=np.float64)
    inside = ((ends >= 0) & (ends <= n_days) & (ends == np.floor(ends))).all()
    if ends.ndim != 1 or not inside or (np.diff(ends) <= 0).any():
        raise InputError(f"breakpoints should be rising row numbers, up to {n_days}.")
    return np.searchsorted(ends[ends > 0], np.arange(n_days), side="right")


def as_sample(value: Any, params: Mapping[str, Any]) -> Sample:
    """Wrap a generator's `returns`, `(returns, path)` or Simulation."""
    if isinstance(value, Simulation):
        market = StatesInput(value.returns, value.model.chain.n_states)
        return Sample(market, TrueStates(value.path, value.model))
    expected = "a generator should return returns (days by assets) or a pair (returns, path)"
    if isinstance(value, tuple) and len(value) != 2:
        raise InputError(f"{expected}, but it returned {len(value)} values.")
    values, states = value if isinstance(value, tuple) else (value, None)
    try:
        returns = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}, but the returns are not numbers: {error}") from None
    if returns.ndim not in (1, 2) or not returns.size:
        raise InputError(f"{expected}, but the returns have shape {returns.shape}.")
    returns = returns.reshape(len(returns), -1)
    index = getattr(values, "index", None)
    known = dates_alone(index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else None)
    dates = None if known is None else known.index.to_numpy()
    if states is None:
        if "states" not in params:
            raise InputError("a generator that returns no path needs a `states` parameter.")
        return Sample(StatesInput(returns, params["states"], known), dates=dates)
    path = label_path(states)
    if len(path) != len(returns) or path.max() < 0:
        raise InputError(
            f"the generator returned {len(returns)} days of returns, but a path of {len(path)} "
            f"days, {np.sum(path >= 0)} of them with a state; time runs down the rows."
        )
    n_states = params.get("states", int(np.count_nonzero(np.bincount(path + 1)[1:])))
    return Sample(StatesInput(returns, n_states, known), TrueStates(path), dates)
