"""Live evaluation: a method is fitted on the past, and labels each later row from rows up to it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from msbench._arrays import Floats, Integers
from msbench._clock import charged
from msbench._numerics.asking import Asking
from msbench._numerics.splits import walk_forward_folds
from msbench.engine.task import EvaluationScheme, Sample
from msbench.errors import InputError
from msbench.states.live import LiveFilter, signal_returns, training_returns
from msbench.tasks.states.answer import claims_states
from msbench.tasks.states.market import StatesInput, label_path


class Stretch(NamedTuple):
    """One refit: the rows that it serves, what it was fitted on, and the method's own result."""

    rows: slice
    training: pd.DataFrame
    result: Any
    states: LiveFilter


def refits(
    fit: Callable[[StatesInput], Any],
    market: StatesInput,
    returns: pd.DataFrame,
    evaluation: EvaluationScheme,
) -> Iterator[Stretch]:
    """Fit on all rows before each stretch. Dated returns are real ones, so they are cleaned."""
    numbers = range(len(returns))
    for past, rows in walk_forward_folds(numbers, numbers[evaluation.warm_up :: evaluation.refit]):
        training = returns.iloc[past]
        if isinstance(returns.index, pd.DatetimeIndex):
            training = training_returns(training, evaluation.warm_up)
        known = None if market.known is None else market.known.reindex(training.index)
        seen = replace(market, returns=_own_copy(training), known=known)
        with charged():
            result = fit(seen)
        fitted = on_frames(result, len(training), market.known)
        yield Stretch(rows, training, result, LiveFilter(fitted, training))


def signals_of(returns: pd.DataFrame) -> pd.DataFrame:
    return signal_returns(returns) if isinstance(returns.index, pd.DatetimeIndex) else returns


def on_frames(result: Any, n_rows: int, known: pd.DataFrame | None) -> SimpleNamespace:
    """Wrap a method's result with integer `labels_` and, if it has one, a filter of frames.

    Without `filter_proba`, that filter gives all the probability to the state from `predict`.
    """

    def on_frame(call: Callable[..., Any], returns: pd.DataFrame) -> Any:
        # Most calls are checks for look-ahead, so the filter decides which one is charged.
        return Asking(call).prepared(_own_copy(returns), known, returns.index)()

    fitted = SimpleNamespace(labels_=label_path(result))
    if len(fitted.labels_) != n_rows:
        raise InputError(f"the method gave {len(fitted.labels_):,} labels for {n_rows:,} days.")
    if hasattr(result, "filter_proba"):
        fitted.filter_proba = partial(on_frame, result.filter_proba)
    elif hasattr(result, "predict") and hasattr(result, "labels_"):
        # `predict` names the states as the method does, which may be by words or signs.
        states, first_days = np.unique(fitted.labels_, return_index=True)
        names, columns = np.ravel(result.labels_)[first_days], np.arange(states[-1] + 1)
        fitted.from_predict = True
        fitted.filter_proba = lambda returns: (
            (np.reshape(on_frame(result.predict, returns), (-1, 1)) == names)
            @ (states[:, None] == columns)
        )
    return fitted


def _own_copy(returns: pd.DataFrame) -> Floats:
    """Copy the rows, since a view's `base` would show a method the future."""
    return np.array(returns, order="C")


def evaluate(
    fit: Callable[[Any], Any], sample: Sample, evaluation: EvaluationScheme, sees_truth: bool
) -> dict[str, Any]:
    """Label every row after the warm-up, refitting as the evaluation says."""
    market, warm_up = sample.observed, evaluation.warm_up
    returns = pd.DataFrame(market.returns, sample.dates, copy=False)
    if len(returns) <= warm_up:
        raise InputError(
            f"a warm-up of {warm_up:,} rows leaves none of the market's {len(returns):,} to score; "
            "give more days, or lower warm_up in [evaluation]."
        )
    if sees_truth:
        return _answer(fit(sample).filter_proba(market.returns)[warm_up:], warm_up, [1], [1])

    signals, earlier = signals_of(returns), pd.Series(-1, returns.index)
    scored = np.zeros((len(returns) - warm_up, 0))
    own_filters, claims = [], []
    for rows, training, result, states in refits(fit, market, returns, evaluation):
        if rows.start == warm_up:
            earlier[training.index] = states.labels
        numbers = _numbered_as_before(states, earlier[training.index].to_numpy())
        scored = np.pad(scored, ((0, 0), (0, max(numbers.max() + 1 - scored.shape[1], 0))))
        stretch = scored[rows.start - warm_up : rows.stop - warm_up]
        stretch[:, numbers] = states.follow(signals, returns.index[rows])
        earlier.iloc[rows] = stretch.argmax(axis=1)
        own_filters.append(int(states.own))
        claims.append(int(claims_states(result, states.labels)))
    return _answer(scored, warm_up, own_filters, claims)


def _answer(scored: Floats, warm_up: int, own: list[int], claims: list[int]) -> dict[str, Any]:
    """`own` and `claims` have a 0 or 1 for each refit."""
    return {
        "labels": np.append(np.full(warm_up, -1), scored.argmax(axis=1)),
        "proba": np.pad(scored, ((warm_up, 0), (0, 0)), constant_values=np.nan),
        "first_scored": warm_up,
        "own_filter": np.mean(own),
        "claims_states": np.mean(claims),
    }


def _numbered_as_before(states: LiveFilter, earlier: Integers) -> Integers:
    """Number a refit's states to agree best with the labels already given to the same days."""
    n_states = len(states.transition)
    overlap = np.zeros((n_states, max(n_states, earlier.max() + 1)))
    both = (states.labels >= 0) & (earlier >= 0)
    np.add.at(overlap, (states.labels[both], earlier[both]), 1)
    return linear_sum_assignment(overlap, maximize=True)[1]
